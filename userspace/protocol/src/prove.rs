//! The messages of `prove` mode, and the limits that both ends must agree on.
//!
//! Each end must deliver its messages in the order in which it made them.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::Signature;

/// The most resolvers that an agent may watch.
pub const MAX_RESOLVERS: usize = 16;
/// The most flows that an agent may have claimed at once.
pub const MAX_FLOWS: usize = 64;
/// The most proofs for one flow that may be sent and not yet counted by [`ToAgent::Settled`].
pub const PROOF_WINDOW: u64 = 16;
/// The most records of one flow that may wait for their proofs.
pub const MAX_BACKLOG: usize = 256;
/// The most bytes of encoded policy that an agent takes, for all its resolvers together.
pub const MAX_POLICY: u64 = 512 << 20;
/// The most memory that those policies may take as trees.
pub const MAX_TREE_MEMORY: u32 = 2 << 30;
/// The size of every [`ToAgent::Chunk`] but a policy's last.
pub const CHUNK: usize = 32 << 10;

/// Identifies a policy: its names and the salt of its tree.
pub type Digest = [u8; 32];

/// The agent's name for one of its connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FlowTag(pub u64);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToGateway {
    /// Asks for the policies towards these resolvers, now and when they change. Sent once.
    Watch { resolvers: Vec<SocketAddr> },
    /// Asks for one chunk of a policy on offer.
    Fetch { policy: Digest, offset: u64 },
    /// No later proof names a policy from before the offers with this serial.
    Switched { serial: u64 },
    /// The proof engine's own bytes.
    Engine(#[serde(with = "serde_bytes")] Vec<u8>),
    /// The connection with this hello hash is the agent's. `resolver` indexes the watched ones.
    Claim {
        flow: FlowTag,
        resolver: u8,
        #[serde(with = "serde_bytes")]
        hello_hash: Vec<u8>,
    },
    /// A flow's first proof, about its handshake.
    Opening {
        flow: FlowTag,
        shape: OpeningShape,
        #[serde(with = "serde_bytes")]
        proof: Vec<u8>,
    },
    /// The proof for the flow's next client record.
    Record {
        flow: FlowTag,
        kind: RecordKind,
        #[serde(with = "serde_bytes")]
        proof: Vec<u8>,
    },
    /// No more proofs will come for the flow.
    Close { flow: FlowTag },
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ToAgent {
    Offers(Offers),
    Chunk {
        policy: Digest,
        offset: u64,
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
    },
    /// The proof engine's own bytes.
    Engine(#[serde(with = "serde_bytes")] Vec<u8>),
    /// No flow that waits for proofs has the claimed hash, so the connection needs none.
    NotPoliced {
        flow: FlowTag,
    },
    /// This many of the flow's proofs have been verified in all.
    Settled {
        flow: FlowTag,
        proofs: u64,
    },
    /// The flow has ended or was reset.
    Gone {
        flow: FlowTag,
    },
}

/// Which of a flow's first encrypted records an opening is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct OpeningShape {
    pub server_records: u16,
    pub client_records: u16,
    /// Over how many records the server spread its Finished.
    pub finished_pieces: u8,
}

/// What a record is claimed to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RecordKind {
    Query { policy: Digest },
    Alert,
    KeyUpdate,
}

/// The policies now in force for an agent.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Offers {
    /// Counts the gateway's reloads during the session.
    pub serial: u64,
    /// One for each watched resolver; `None` where no `prove` rule applies.
    pub policies: Vec<Option<Offer>>,
    /// Whether the policies offered before stay valid while the agent switches.
    pub grace: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Offer {
    pub digest: Digest,
    pub salt: [u8; 32],
    /// The length of the encoded name set.
    pub size: u64,
    pub signature: Option<Signature>,
}
