//! `Flows`, `Session` and the agent's `Prover` together in memory, with the real proof engine and
//! OpenSSL at both ends of each connection.

mod cheats;
mod honest;
mod limits;
mod memory;
mod policies;
mod rig;
mod signatures;
mod wire;
