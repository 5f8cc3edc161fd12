//! The kernel half of the gateway and its user-space ends.
//!
//! [`Datapath::attach`] puts the BPF programs on the LAN devices and returns one [`Port`] for each
//! packet worker. A port yields the [`Packet`]s that the kernel parked, and sends on what the gate
//! approves. A parked packet that is never sent on is dropped. The programs outlive the process,
//! so in-scope traffic stays blocked until [`detach`].

mod datapath;
mod packet;
mod port;
mod rules;

pub use datapath::{Counters, Datapath, Error, Settings, Xdp, detach};
pub use packet::{Direction, Envelope, Flags, FlowKey, Packet};
pub use port::{MAX_FLOWS, Port, Progress};
pub use rules::{Action, Rule};
