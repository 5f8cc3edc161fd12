//! What packet workers and agent threads tell each other. Their hosts only carry it.

use std::net::{IpAddr, SocketAddr};

use veilgate_protocol::prove::FlowTag;
use veilgate_stream::FlowId;
use veilgate_tls::{Side, Suite};

use super::shared::Refusal;

/// The address of a session. It must never be used for a second one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId {
    /// The index of the agent thread that hosts the session.
    pub thread: usize,
    pub serial: u64,
}

/// From a session to a worker's [`Flows`](super::Flows).
#[derive(Clone, Debug)]
pub struct ToFlows(pub(super) Order);

#[derive(Clone, Debug)]
pub(super) enum Order {
    Claim {
        session: SessionId,
        tag: FlowTag,
        hello_hash: Vec<u8>,
    },
    /// The flow's oldest `records` held client records are proved. The first such order for a flow
    /// is its opening.
    Approve {
        flow: FlowId,
        records: usize,
    },
    Reset {
        flow: FlowId,
        why: Refusal,
    },
    SessionEnded(SessionId),
}

/// From a worker to a [`Session`](super::Session). Drop it if that session has ended.
#[derive(Debug)]
pub struct ToSession {
    pub(super) tag: FlowTag,
    pub(super) report: Report,
}

#[derive(Debug)]
pub(super) enum Report {
    NotFound,
    Found(Sighting),
    /// The side's next encrypted record, as it was on the wire.
    Record {
        place: Place,
        side: Side,
        record: Vec<u8>,
    },
    Closed {
        place: Place,
    },
}

/// What a worker knows of a claimed flow.
#[derive(Debug)]
pub(super) struct Sighting {
    pub place: Place,
    pub route: Route,
    pub suite: Suite,
    pub hello_hash: Vec<u8>,
}

/// Where a flow lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub worker: usize,
    pub flow: FlowId,
}

/// What the rules look at to choose a flow's policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Route {
    pub client: IpAddr,
    pub server: SocketAddr,
}
