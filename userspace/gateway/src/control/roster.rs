//! Which agent keys have a session, on which thread, and when each may start another.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use veilgate_protocol::{Fingerprint, Refusal};

use super::rate::RateLimit;
use crate::prove::{MAX_SESSIONS, SessionId};

/// Each session costs the gateway a set-up of the proof engine.
const STARTS_AT_ONCE: u32 = 10;
const START_INTERVAL: Duration = Duration::from_secs(1);
/// Each failed check doubles the wait.
const FIRST_PENALTY: Duration = Duration::from_secs(1);
const LONGEST_PENALTY: Duration = Duration::from_secs(60);
const FORGIVEN_AFTER: Duration = Duration::from_secs(600);

struct Entry {
    session: Option<SessionId>,
    starts: RateLimit,
    /// The last failed check, and how long it bars the key.
    penalty: Option<(Instant, Duration)>,
}

/// It has an entry only for keys that were enrolled, which bounds it.
pub(super) struct Roster {
    entries: HashMap<Fingerprint, Entry>,
    /// How many sessions each agent thread has.
    loads: Vec<usize>,
    last_serial: u64,
}

fn too_soon(wait: Duration) -> Refusal {
    Refusal::TooSoon {
        milliseconds: wait.as_millis() as u32 + 1,
    }
}

impl Roster {
    pub fn new(threads: usize) -> Self {
        Self {
            entries: HashMap::new(),
            loads: vec![0; threads],
            last_serial: 0,
        }
    }

    pub fn sessions(&self) -> usize {
        self.loads.iter().sum()
    }

    /// Returns a new session, and the key's earlier one, which the caller must end. The newer one
    /// wins because an agent that has crashed or moved cannot close its old connection.
    pub fn admit(
        &mut self,
        key: Fingerprint,
        now: Instant,
    ) -> Result<(SessionId, Option<SessionId>), Refusal> {
        let full = self.sessions() >= MAX_SESSIONS;
        let entry = self.entries.entry(key).or_insert_with(|| Entry {
            session: None,
            starts: RateLimit::new(STARTS_AT_ONCE, START_INTERVAL, now),
            penalty: None,
        });
        if let Some((failed, length)) = entry.penalty
            && now < failed + length
        {
            return Err(too_soon(failed + length - now));
        }
        if full && entry.session.is_none() {
            return Err(Refusal::Busy);
        }
        entry.starts.take(now).map_err(too_soon)?;
        let thread = (0..self.loads.len())
            .min_by_key(|&thread| self.loads[thread])
            .unwrap_or(0);
        self.loads[thread] += 1;
        self.last_serial += 1;
        let session = SessionId {
            thread,
            serial: self.last_serial,
        };
        Ok((session, entry.session.replace(session)))
    }

    /// Notes the end of a session. After a failed check it returns any session that the key has
    /// started meanwhile, which the caller must end: connecting early is no way round the wait.
    pub fn ended(
        &mut self,
        key: Fingerprint,
        session: SessionId,
        failed_check: bool,
        now: Instant,
    ) -> Option<SessionId> {
        self.loads[session.thread] -= 1;
        let entry = self.entries.get_mut(&key)?;
        entry.session.take_if(|current| *current == session);
        if !failed_check {
            return None;
        }
        let length = match entry.penalty {
            Some((failed, length)) if now < failed + FORGIVEN_AFTER => {
                LONGEST_PENALTY.min(2 * length)
            }
            _ => FIRST_PENALTY,
        };
        entry.penalty = Some((now, length));
        entry.session.take()
    }
}

#[cfg(test)]
mod tests;
