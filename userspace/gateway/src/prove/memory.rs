//! The bound on what all sessions hold in correlations and waiting proofs. It falls on whoever
//! holds the most, so a session is never ended for holding an equal share or less.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::messages::SessionId;
use super::session::SessionError;

pub(super) const MAX_PROOF_MEMORY: usize = 2 << 30;
/// Room for an idle agent's stock of correlations, and a third as much towards openings.
pub const EQUAL_SHARE: usize = 4 << 20;
pub const MAX_SESSIONS: usize = MAX_PROOF_MEMORY / EQUAL_SHARE;

#[derive(Debug)]
struct Budget {
    limit: usize,
    total: usize,
    shares: BTreeSet<(usize, SessionId)>,
}

#[derive(Clone, Debug)]
pub(super) struct Memory(Arc<Mutex<Budget>>);

impl Memory {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Mutex::new(Budget {
            limit,
            total: 0,
            shares: BTreeSet::new(),
        })))
    }

    pub fn total(&self) -> usize {
        self.lock().total
    }

    pub fn share(&self, session: SessionId) -> Share {
        self.lock().shares.insert((0, session));
        Share {
            memory: self.clone(),
            session,
            bytes: 0,
        }
    }

    fn lock(&self) -> MutexGuard<'_, Budget> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One session's part of the budget, given back when dropped.
pub(super) struct Share {
    memory: Memory,
    session: SessionId,
    bytes: usize,
}

impl Share {
    /// Returns another session if that must end to make room. Its share is void from now on.
    pub fn resize(&mut self, bytes: usize) -> Result<Option<SessionId>, SessionError> {
        let mut budget = self.memory.lock();
        if !budget.remove(self.bytes, self.session) {
            return Err(SessionError::Evicted);
        }
        let mut evicted = None;
        // One larger share always makes enough room, so nobody is ended in vain.
        if budget.total + bytes > budget.limit {
            let larger = budget.shares.last().filter(|(most, _)| *most > bytes);
            let &(most, session) = larger.ok_or(SessionError::Evicted)?;
            budget.remove(most, session);
            evicted = Some(session);
        }
        self.bytes = bytes;
        budget.total += bytes;
        budget.shares.insert((bytes, self.session));
        Ok(evicted)
    }
}

impl Budget {
    fn remove(&mut self, bytes: usize, session: SessionId) -> bool {
        let was_held = self.shares.remove(&(bytes, session));
        if was_held {
            self.total -= bytes;
        }
        was_held
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.memory.lock().remove(self.bytes, self.session);
    }
}
