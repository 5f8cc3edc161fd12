//! TCP reassembly, the gate and the Mode trait.

mod mode;

pub use mode::{Answer, Answers, CloseReason, Direction, FlowId, FlowInfo, Mode};
