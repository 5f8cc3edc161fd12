//! 4-tuples that may not start another flow yet.
//!
//! A server that uses SYN cookies answers every SYN. A client could send two with different initial
//! numbers, complete the first handshake, and abandon it where only the gate notices. The second
//! answer, still on its way, would then start a flow whose stream is not the one the server reads.

use std::collections::{HashSet, VecDeque};
use std::time::Instant;

use crate::limits::QUARANTINE;
use crate::{FlowId, FlowKey};

#[derive(Default)]
pub(crate) struct Quarantine {
    keys: HashSet<FlowKey>,
    oldest_first: VecDeque<(Instant, FlowKey, FlowId)>,
}

impl Quarantine {
    pub fn add(&mut self, key: FlowKey, flow: FlowId, now: Instant) {
        self.keys.insert(key);
        self.oldest_first.push_back((now + QUARANTINE, key, flow));
    }

    pub fn holds(&self, key: &FlowKey) -> bool {
        self.keys.contains(key)
    }

    /// Lets out one whose time is up.
    pub fn discharge(&mut self, now: Instant) -> Option<(FlowKey, FlowId)> {
        let &(_, key, flow) = self.oldest_first.front().filter(|first| first.0 <= now)?;
        self.oldest_first.pop_front();
        self.keys.remove(&key);
        Some((key, flow))
    }
}
