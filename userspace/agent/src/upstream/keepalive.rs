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

/// The traffic history of one connection.
pub(super) struct Keepalive {
    /// How long a probe may go unanswered.
    patience: Duration,
    heard: Instant,
    /// When the first query since `heard` went out.
    unanswered: Option<Instant>,
    /// Since `heard`: whether a probe was called for, and when one went out.
    probe_requested: bool,
    probe_sent: Option<Instant>,
    longest_silence: Duration,
}

impl Keepalive {
    pub fn new(patience: Duration, now: Instant) -> Self {
        Self {
            patience,
            heard: now,
            unanswered: None,
            probe_requested: false,
            probe_sent: None,
            longest_silence: Duration::ZERO,
        }
    }

    /// A query is on its way.
    pub fn sent(&mut self, is_probe: bool, now: Instant) {
        self.unanswered.get_or_insert(now);
        if is_probe {
            self.probe_sent.get_or_insert(now);
        }
    }

    pub fn heard(&mut self, now: Instant) {
        *self = Self {
            longest_silence: self.longest_silence.max(self.silence(now)),
            ..Self::new(self.patience, now)
        };
    }

    pub fn probe_requested(&mut self) {
        self.probe_requested = true;
    }

    /// When the oldest query that nothing has followed went out.
    pub fn unanswered_since(&self) -> Option<Instant> {
        self.unanswered
    }

    fn silence(&self, now: Instant) -> Duration {
        self.unanswered.unwrap_or(now).duration_since(self.heard)
    }

    /// What must happen next if nothing else does, and when.
    pub fn next(&self, limit: &IdleLimit, period: IdlePeriod) -> (Instant, Due) {
        if let Some(probed) = self.probe_sent {
            return (probed + self.patience, Due::Dead);
        }
        if let Some(asked) = self.unanswered {
            // One slow name looks like a dead connection. A probe tells them apart.
            return match self.probe_requested {
                false => (asked + self.patience / 2, Due::Probe),
                true => (asked + self.patience * 2, Due::Dead),
            };
        }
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
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);
    const PATIENCE: Duration = Duration::from_secs(2);

    #[derive(Debug, PartialEq)]
    struct Outcome {
        probes: u32,
        reopenings: u32,
        closed_after: u64,
    }

    /// Plays five idle minutes against a resolver that closes after `tolerated` silent seconds.
    fn idle(limit: &mut IdleLimit, tolerated: u32) -> Outcome {
        let start = Instant::now();
        let period = IdlePeriod {
            start,
            length: 300 * SECOND,
        };
        let mut connection = Keepalive::new(PATIENCE, start);
        let (mut probes, mut reopenings) = (0, 0);
        let end = loop {
            let (at, due) = connection.next(limit, period);
            let cut = connection.heard + tolerated * SECOND;
            if cut <= at {
                connection.lost(limit, cut);
                if cut >= period.end() {
                    break cut;
                }
                reopenings += 1;
                connection = Keepalive::new(PATIENCE, cut);
            } else if due == Due::Probe {
                probes += 1;
                connection.sent(true, at);
                connection.heard(at);
            } else {
                assert_eq!(due, Due::Close);
                connection.closed(limit, at);
                break at;
            }
        };
        Outcome {
            probes,
            reopenings,
            closed_after: (end - start).as_secs(),
        }
    }

    fn outcome(probes: u32, reopenings: u32, closed_after: u64) -> Outcome {
        Outcome {
            probes,
            reopenings,
            closed_after,
        }
    }

    #[test]
    fn a_ten_second_resolver_never_gets_to_close_early() {
        let mut limit = IdleLimit::default();
        assert_eq!(idle(&mut limit, 10), outcome(37, 0, 306));
        assert_eq!(idle(&mut limit, 10), outcome(37, 0, 306));
    }

    #[test]
    fn a_longer_limit_is_learnt_without_losing_the_connection() {
        let mut limit = IdleLimit::default();
        assert_eq!(idle(&mut limit, 30), outcome(37, 0, 326));
        assert_eq!(idle(&mut limit, 30), outcome(12, 0, 318));

        let mut limit = IdleLimit::default();
        assert_eq!(idle(&mut limit, 3600), outcome(37, 0, 360));
        assert_eq!(idle(&mut limit, 3600), outcome(5, 0, 360));
    }

    #[test]
    fn a_shorter_limit_is_learnt_from_two_closes() {
        let mut limit = IdleLimit::default();
        assert_eq!(idle(&mut limit, 5).reopenings, 2);
        assert_eq!(idle(&mut limit, 5).reopenings, 0);
    }

    #[test]
    fn an_announced_limit_is_used_at_once_but_not_blindly() {
        let mut limit = IdleLimit::default();
        limit.announce(120 * SECOND);
        assert_eq!(idle(&mut limit, 120), outcome(3, 0, 300));
        assert_eq!(idle(&mut limit, 20).reopenings, 2);
        limit.announce(120 * SECOND);
        assert_eq!(idle(&mut limit, 20).reopenings, 0);
    }

    #[test]
    fn an_announced_zero_closes_at_once() {
        let mut limit = IdleLimit::default();
        limit.announce(Duration::ZERO);
        assert_eq!(idle(&mut limit, 10), outcome(0, 0, 0));
    }

    #[test]
    fn restarts_are_not_taken_for_a_short_limit() {
        let (mut limit, start) = (IdleLimit::default(), Instant::now());
        let mut connection = Keepalive::new(PATIENCE, start);
        connection.sent(true, start + 8 * SECOND);
        connection.heard(start + 8 * SECOND);
        for _ in 0..3 {
            connection.lost(&mut limit, start + 11 * SECOND);
        }
        assert_eq!(limit.get(), ASSUMED_LIMIT);
    }

    #[test]
    fn a_slow_answer_is_met_with_a_probe_and_only_its_silence_is_fatal() {
        let (limit, start) = (IdleLimit::default(), Instant::now());
        let period = IdlePeriod {
            start,
            length: 300 * SECOND,
        };
        let mut connection = Keepalive::new(PATIENCE, start);
        connection.sent(false, start);
        assert_eq!(
            connection.next(&limit, period),
            (start + SECOND, Due::Probe)
        );
        connection.probe_requested();
        connection.sent(true, start + SECOND);
        assert_eq!(
            connection.next(&limit, period),
            (start + 3 * SECOND, Due::Dead)
        );
        connection.heard(start + SECOND);
        assert_eq!(
            connection.next(&limit, period),
            (start + 9 * SECOND, Due::Probe)
        );
    }
}
