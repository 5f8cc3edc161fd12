//! The client's agent and its DNS stub.
