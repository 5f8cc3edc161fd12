//! The gateway's end of the control channel.
//!
//! The [`Door`], on the main thread, takes connections as far as their hello and checks their keys.
//! Each one that it admits moves to an [`AgentThread`], so strangers cost those threads nothing.

mod agents;
mod clerk;
mod counters;
mod crowd;
mod door;
mod listeners;
mod rate;
mod roster;

pub(crate) use agents::{AgentThread, ToAgents};
pub(crate) use clerk::Clerk;
pub(crate) use counters::Counters;
pub(crate) use door::{Door, ToDoor};
pub(crate) use listeners::Listeners;
