//! A client that tries to get blocked names past the gateway.

fn main() {}
