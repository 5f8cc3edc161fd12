//! What an agent proves about a TLS 1.3 connection, written once for every engine.
//!
//! [`opening::Opening`] commits the client's traffic keys, and shows that the handshake on the wire
//! produced them. Each [`record::Record`] is then decrypted under those keys and checked.

mod cipher;
mod dot;
mod inner;
pub mod names;
pub mod opening;
pub mod record;
mod schedule;

pub use record::ClientKeys;
