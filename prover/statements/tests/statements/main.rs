//! The statements on each engine, over handshakes that are made here and over published ones.

mod connection;
mod handshake;
mod opening;
mod records;
mod rfc8448;
