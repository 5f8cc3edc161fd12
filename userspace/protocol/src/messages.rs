//! What the two ends say. The agent sends a [`Hello`] and the gateway an [`Answer`]. After a
//! welcome, both send [`ToGateway`] and [`ToAgent`] as they please.

use serde::{Deserialize, Serialize};

use crate::{Secret, prove};

/// Raise it with any change to a message or to what a proof means.
pub const VERSION: u16 = 1;

#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    /// Comes first in every version.
    pub version: u16,
    /// Asks to enrol the key that the agent used for TLS.
    pub secret: Option<Secret>,
}

/// Every version encodes `Refused(Refusal::Version { .. })` alike.
#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Answer {
    Refused(Refusal),
    Welcome,
}

/// Why the gateway will not start a session, or ends one. The texts are for the agent's user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error(
        "it speaks protocol version {gateway} and the agent {agent}: install the same release on both"
    )]
    Version { gateway: u16, agent: u16 },
    #[error("this agent is not enrolled: configure a new token from `veilgate token`")]
    NotEnrolled,
    #[error("the token is wrong, used up or expired: get a new one with `veilgate token`")]
    BadToken,
    #[error("this agent must wait {milliseconds} ms before it starts over")]
    TooSoon { milliseconds: u32 },
    #[error("the gateway is overloaded")]
    Busy,
    #[error(
        "another connection with this agent's key took over; if this repeats, two hosts share a state directory"
    )]
    Replaced,
    #[error("the agent sent a malformed or oversized message")]
    Malformed,
    #[error("a proof or a check failed")]
    FailedCheck,
    #[error("the agent went past a limit or broke the protocol: see the gateway's log")]
    Misbehaved,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToGateway {
    Prove(prove::ToGateway),
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToAgent {
    /// The session's last message.
    Refused(Refusal),
    Prove(prove::ToAgent),
}
