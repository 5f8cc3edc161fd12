//! The client's agent and its DNS stub.
//!
//! [`run`] is the daemon. The public modules are the parts that another client of the gateway needs.

mod clients;
mod daemon;
mod dns;
pub mod enrolment;
mod error;
pub mod link;
pub mod prove;
mod upstream;

pub use daemon::run;
pub use error::Error;
