//! Fetches one policy and turns it into a tree.

use veilgate_protocol::prove::{CHUNK, Digest, Offer, ToGateway};
use veilgate_statements::names::{NameSet, NameTree};

use super::Error;

/// The most bytes asked for and not yet here, and so the most that can delay another message.
const WINDOW: u64 = 4 * CHUNK as u64;

pub struct Download {
    pub offer: Offer,
    bytes: Vec<u8>,
    requested: u64,
}

impl Download {
    pub fn new(offer: Offer) -> Self {
        Self {
            offer,
            bytes: Vec::new(),
            requested: 0,
        }
    }

    pub fn next_request(&mut self) -> Option<ToGateway> {
        let offset = self.requested;
        if offset >= self.offer.size.min(self.received() + WINDOW) {
            return None;
        }
        self.requested += CHUNK as u64;
        Some(ToGateway::Fetch {
            policy: self.offer.digest,
            offset,
        })
    }

    /// Ignores a chunk that is not the next, such as one for a download that was abandoned.
    pub fn add(&mut self, policy: &Digest, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        if *policy != self.offer.digest || offset != self.received() {
            return Ok(());
        }
        if bytes.len() as u64 != (self.offer.size - offset).min(CHUNK as u64) {
            return Err(Error::Protocol("a chunk of the policy has the wrong size"));
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    pub fn is_complete(&self) -> bool {
        self.received() == self.offer.size
    }

    fn received(&self) -> u64 {
        self.bytes.len() as u64
    }
}

/// The slow part of a change of policy.
pub struct TreeJob {
    pub(super) download: Box<Download>,
    /// The memory that the other policies on offer have left.
    pub(super) budget: u32,
}

/// The result of a [`TreeJob`].
pub struct BuiltTree(pub(super) Result<NameTree, Error>);

impl TreeJob {
    /// Builds the tree and checks it against the offer. A large policy takes seconds.
    pub fn run(self) -> BuiltTree {
        let Download { offer, bytes, .. } = *self.download;
        if offer
            .signature
            .is_some_and(|signature| !signature.covers(&bytes))
        {
            return BuiltTree(Err(Error::FalseSignature));
        }
        let set = NameSet::decode(&bytes, self.budget).ok();
        drop(bytes);
        let tree = set.map(|set| NameTree::new(set, offer.salt));
        BuiltTree(
            tree.filter(|tree| tree.root().digest() == offer.digest)
                .ok_or(Error::WrongPolicy),
        )
    }
}
