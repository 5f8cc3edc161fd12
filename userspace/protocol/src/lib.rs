//! Control-channel messages.
