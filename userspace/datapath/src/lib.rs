//! The kernel half of the gateway and its user-space ends.
//!
//! [`Datapath::attach`] puts the BPF programs on the LAN devices and returns one [`Port`] for each
//! packet worker. A port yields the [`Packet`]s that the kernel parked, and sends on what the gate
//! approves. A parked packet that is never sent on is dropped. The programs outlive the process,
//! so in-scope traffic stays blocked until [`detach`].

mod conntrack;
mod datapath;
mod envelope;
mod error;
mod hooks;
mod netlink;
mod packet;
mod pins;
mod port;
mod programs;
mod rules;
mod skeleton;
mod tap;

pub use datapath::{Counters, Datapath, MAX_WORKERS, Settings, detach};
pub use envelope::Envelope;
pub use error::Error;
pub use hooks::Xdp;
pub use packet::{Direction, Flags, FlowKey, Packet};
pub use port::{MAX_FLOWS, Port, Progress};
pub use rules::{Action, MAX_PREFIXES, MAX_RULES, Rule};
