//! The client's agent and its DNS stub.

pub mod enrolment;
pub mod link;

mod dns;
