//! Recent answers, bounded in number and in bytes. The least recently used goes first.

use std::time::{Duration, Instant};

use lru::LruCache;

use super::answer::Answer;
use super::query::Question;

/// The average size of an entry that the byte bound allows for.
const BYTES_PER_ENTRY: usize = 1024;

pub(super) struct Cache {
    entries: LruCache<Question, (Answer, Instant)>,
    capacity: usize,
    bytes: usize,
    /// Added to every `Instant`, because TTLs run on while the machine sleeps.
    pub time_suspended: Duration,
}

impl Cache {
    pub fn new(capacity: usize) -> Self {
        Self {
            entries: LruCache::unbounded(),
            capacity,
            bytes: 0,
            time_suspended: Duration::ZERO,
        }
    }

    /// An answer that is still alive, and its age in seconds.
    pub fn get(&mut self, question: &Question, now: Instant) -> Option<(&Answer, u32)> {
        let (answer, arrived) = self.entries.get(question)?;
        let age = (now + self.time_suspended).duration_since(*arrived);
        let age = u32::try_from(age.as_secs()).ok()?;
        (age < answer.lifetime).then_some((answer, age))
    }

    pub fn insert(&mut self, question: Question, answer: Answer, now: Instant) {
        if answer.lifetime == 0 {
            return;
        }
        self.bytes += answer.memory();
        let entry = (answer, now + self.time_suspended);
        if let Some((replaced, _)) = self.entries.put(question, entry) {
            self.bytes -= replaced.memory();
        }
        while (self.entries.len() > self.capacity
            || self.bytes > self.capacity.saturating_mul(BYTES_PER_ENTRY))
            && let Some((_, (evicted, _))) = self.entries.pop_lru()
        {
            self.bytes -= evicted.memory();
        }
    }
}
