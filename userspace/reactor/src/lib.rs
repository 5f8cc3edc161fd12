//! The io_uring event loop, timers and TLS connections.
