//! Enforces policy on TLS traffic without breaking the encryption.

fn main() {}
