//! Decides when a connection gets a probe, when it is dead and when to close it.
//!
//! Opening a proven connection costs as much as dozens of queries, so it is kept open between
//! them. Each probe costs a proof too, so probes are as far apart as the resolver tolerates.

use std::time::{Duration, Instant};

/// Assumed until the resolver shows otherwise. The least patient public resolvers allow this.
const ASSUMED_LIMIT: Duration = Duration::from_secs(10);
/// A resolver with less patience than this does not want idle connections.
const MIN_LIMIT: Duration = Duration::from_secs(1);

/// How long one resolver leaves a silent connection open.
pub(super) struct IdleLimit {
    announced: Option<Duration>,
    /// The last two measurements. The longer counts, so that one restart is not taken for a
    /// short limit.
    measured: [Duration; 2],
}

impl Default for IdleLimit {
    fn default() -> Self {
        Self {
            announced: None,
            measured: [ASSUMED_LIMIT; 2],
        }
    }
}

impl IdleLimit {
    /// Takes the value of an edns-tcp-keepalive option (RFC 7828).
    pub fn announce(&mut self, limit: Duration) {
        if self.announced.replace(limit) != Some(limit) {
            self.measured = [limit; 2];
        }
    }

    fn measure(&mut self, silence: Duration) {
        self.measured = [self.measured[1], silence];
    }

    fn get(&self) -> Duration {
        self.measured[0].max(self.measured[1])
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Due {
    Probe,
    /// The resolver has stopped answering.
    Dead,
    /// The idle period is over.
    Close,
}

/// The time for which a connection is wanted: from a client's last query until `end`.
#[derive(Clone, Copy)]
pub(super) struct IdlePeriod {
    pub start: Instant,
    pub length: Duration,
}

impl IdlePeriod {
    pub fn end(self) -> Instant {
        self.start + self.length
    }
}

/// How far the queries since the resolver last spoke have got.
#[derive(Clone, Copy)]
struct Wait {
    /// When the first record went out.
    began: Instant,
    is_for_probe: bool,
    /// When the proof followed that record, or the probe. Only then can the resolver be late.
    proved: Option<Instant>,
}

/// The traffic history of one connection.
pub(super) struct Keepalive {
    heard: Instant,
    wait: Option<Wait>,
    /// Since `heard`. The policy may allow no probe.
    probe_requested: bool,
    longest_silence: Duration,
}

impl Keepalive {
    pub fn new(now: Instant) -> Self {
        Self {
            heard: now,
            wait: None,
            probe_requested: false,
            longest_silence: Duration::ZERO,
        }
    }

    /// A query's record is on its way.
    pub fn sent(&mut self, is_probe: bool, now: Instant) {
        if is_probe || self.wait.is_none() {
            self.wait = Some(Wait {
                began: self.wait.map_or(now, |wait| wait.began),
                is_for_probe: is_probe,
                proved: None,
            });
        }
    }

    /// No record waits for its proof.
    pub fn proved(&mut self, now: Instant) {
        if let Some(wait) = &mut self.wait {
            wait.proved.get_or_insert(now);
        }
    }

    pub fn heard(&mut self, now: Instant) {
        *self = Self {
            longest_silence: self.longest_silence.max(self.silence(now)),
            ..Self::new(now)
        };
    }

    pub fn probe_requested(&mut self) {
        self.probe_requested = true;
    }

    pub fn answer_due_since(&self) -> Option<Instant> {
        self.wait?.proved
    }

    fn silence(&self, now: Instant) -> Duration {
        let end = self.wait.map_or(now, |wait| wait.began);
        end.duration_since(self.heard)
    }

    /// What must happen next if nothing else does, and when. A probe has `patience` to be answered.
    pub fn next(
        &self,
        limit: &IdleLimit,
        period: IdlePeriod,
        patience: Duration,
    ) -> Option<(Instant, Due)> {
        let Some(wait) = self.wait else {
            return Some(self.next_when_idle(limit, period));
        };
        // One slow name looks like a dead connection. A probe tells them apart.
        let (delay, due) = match (wait.is_for_probe, self.probe_requested) {
            (true, _) => (patience, Due::Dead),
            (false, false) => (patience / 2, Due::Probe),
            (false, true) => (patience * 2, Due::Dead),
        };
        Some((wait.proved? + delay, due))
    }

    fn next_when_idle(&self, limit: &IdleLimit, period: IdlePeriod) -> (Instant, Due) {
        if limit.get() < MIN_LIMIT {
            return (self.heard, Due::Close);
        }
        let probe = self.heard + limit.get() * 4 / 5;
        if probe < period.end() && !self.probe_requested {
            (probe, Due::Probe)
        } else if limit.announced == Some(limit.get()) {
            (period.end(), Due::Close)
        } else {
            // The connection is no longer needed, so trying a long silence on it is free.
            (period.end() + period.length / 5, Due::Close)
        }
    }

    /// Learns from a connection that the resolver closed or stopped answering.
    pub fn lost(&self, limit: &mut IdleLimit, now: Instant) {
        let silence = self.silence(now);
        // If it put up with a longer silence before, silence was not the reason.
        if silence > self.longest_silence.max(MIN_LIMIT) {
            limit.measure(silence);
        }
    }

    /// Learns from a connection that was still open when the stub closed it.
    pub fn closed(&self, limit: &mut IdleLimit, now: Instant) {
        if self.silence(now) > limit.get().max(MIN_LIMIT) {
            limit.measure(self.silence(now));
        }
    }
}

#[cfg(test)]
mod tests;
