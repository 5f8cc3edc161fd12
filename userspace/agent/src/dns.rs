//! The stub's DNS logic. It does no I/O and reads no clock.

mod answer;
mod cache;
mod lookups;
mod query;
mod wire;

#[cfg(test)]
mod tests;

pub(crate) use answer::Failure;
pub(crate) use lookups::{Lookups, Policy};
pub(crate) use query::Transport;
pub(crate) use wire::{Frames, framed};
