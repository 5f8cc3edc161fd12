//! TCP reassembly, the gate and the Mode trait.
//!
//! A TLS receiver acts on a record only once it has all of it, in order. So the [`Gate`] keeps one
//! invariant: **the contiguous prefix of released bytes never reaches the end of an unapproved
//! record.** Segments and the time go in, a [`Mode`] judges the records, and byte ranges come out
//! through a [`Wire`]. Nothing here does I/O or reads a clock.

mod flow;
mod gate;
mod half;
mod ledger;
mod limits;
mod mode;
mod quarantine;
mod ranges;
mod reassembly;
mod records;
mod wire;

pub use gate::Gate;
pub use half::Position;
pub use limits::Limits;
pub use mode::{Answer, Answers, CloseReason, Direction, FlowId, FlowInfo, Mode};
pub use wire::{Disposition, FlowKey, Progress, Segment, Wire};
