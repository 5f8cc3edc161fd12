//! The gateway daemon.
//!
//! | Thread | Work |
//! |---|---|
//! | main | signals, `status` and `reload`, and control connections until they are admitted |
//! | packet workers | the gate, each for its share of the flows |
//! | agent threads | admitted agents: their messages and the verifying of their proofs |
//! | clerk, loader | what would stall a loop: the enrolment file, and the lists |

pub mod admin;
mod control;
mod daemon;
pub mod enrolment;
mod error;
pub mod prove;
mod reload;
mod threads;
mod worker;

pub use daemon::run;
pub use error::Error;
