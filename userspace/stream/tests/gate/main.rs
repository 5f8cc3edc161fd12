//! The gate, driven through its public interface.

mod answers;
mod bounds;
mod closing;
mod handshake;
mod properties;
mod release;
mod rig;
