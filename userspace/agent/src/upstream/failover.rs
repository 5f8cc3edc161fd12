//! Chooses which resolver to try, and when.

use std::time::{Duration, Instant};

/// A failed resolver is passed over for this long, doubled by each further failure.
const BACK_OFF: Duration = Duration::from_secs(30);
const MAX_BACK_OFF: Duration = Duration::from_secs(3600);
/// The same for the pause between attempts while every resolver is failing.
const PAUSE: Duration = Duration::from_millis(100);
const MAX_PAUSE: Duration = Duration::from_secs(1);
/// The same for the wait for a handshake or a probe's answer. It starts short enough to leave a
/// query time for a second resolver, and grows in case the network is merely slow.
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_PATIENCE: Duration = Duration::from_secs(8);
/// How many times each resolver is tried before waiting queries fail.
const ROUNDS: usize = 3;

#[derive(Clone, Copy, Default)]
struct Health {
    failures: u32,
    last_failure: Option<Instant>,
}

pub(super) struct Failover {
    /// In order of preference.
    resolvers: Vec<Health>,
    failures_in_a_row: usize,
}

pub(super) struct Attempt {
    pub resolver: usize,
    pub not_before: Instant,
    pub patience: Duration,
}

impl Failover {
    pub fn new(resolvers: usize) -> Self {
        Self {
            resolvers: vec![Health::default(); resolvers],
            failures_in_a_row: 0,
        }
    }

    pub fn next(&self, now: Instant) -> Attempt {
        let rounds = self.resolvers.iter().map(|health| health.failures).min();
        let patience = doubled(PATIENCE, rounds.unwrap_or(0), MAX_PATIENCE);
        let mut longest_ago: Option<(Instant, usize)> = None;
        for (resolver, health) in self.resolvers.iter().enumerate() {
            match health.last_failure {
                Some(at) if now < at + doubled(BACK_OFF, health.failures - 1, MAX_BACK_OFF) => {
                    longest_ago = longest_ago.into_iter().chain([(at, resolver)]).min();
                }
                _ => {
                    return Attempt {
                        resolver,
                        not_before: now,
                        patience,
                    };
                }
            }
        }
        let (failed, resolver) = longest_ago.expect("there is at least one resolver");
        let pause = doubled(PAUSE, self.resolvers[resolver].failures - 1, MAX_PAUSE);
        Attempt {
            resolver,
            not_before: failed + pause,
            patience,
        }
    }

    /// Returns whether the resolver had failed before.
    pub fn answered(&mut self, resolver: usize) -> bool {
        self.failures_in_a_row = 0;
        std::mem::take(&mut self.resolvers[resolver]).failures > 0
    }

    /// Returns whether the resolver had failed before.
    pub fn failed(&mut self, resolver: usize, now: Instant) -> bool {
        self.failures_in_a_row += 1;
        let health = &mut self.resolvers[resolver];
        health.failures = health.failures.saturating_add(1);
        health.last_failure.replace(now).is_some()
    }

    /// Whether the last failure ended a round that leaves no hope for waiting queries.
    pub fn is_hopeless(&self) -> bool {
        let count = self.resolvers.len();
        self.failures_in_a_row >= ROUNDS * count && self.failures_in_a_row.is_multiple_of(count)
    }
}

fn doubled(base: Duration, times: u32, max: Duration) -> Duration {
    base.saturating_mul(2u32.saturating_pow(times)).min(max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_resolver_is_passed_over_for_longer_each_time() {
        let (mut failover, mut now) = (Failover::new(2), Instant::now());
        for seconds in [30, 60, 120, 240, 480, 960, 1920, 3600, 3600] {
            assert_eq!(failover.next(now).resolver, 0);
            assert_eq!(failover.next(now).patience, PATIENCE);
            failover.failed(0, now);
            assert_eq!(failover.next(now).not_before, now);
            failover.answered(1);
            now += Duration::from_secs(seconds);
            assert_eq!(failover.next(now - PAUSE).resolver, 1);
        }
    }

    #[test]
    fn when_all_fail_they_take_turns_at_a_falling_pace() {
        let (mut failover, start) = (Failover::new(2), Instant::now());
        let (mut now, mut attempts) = (start, Vec::new());
        for _ in 0..14 {
            let attempt = failover.next(now);
            now = attempt.not_before;
            failover.failed(attempt.resolver, now);
            attempts.push((
                attempt.resolver,
                (now - start).as_millis(),
                failover.is_hopeless(),
            ));
        }
        let expected = [0, 100, 300, 700, 1500, 2500, 3500]
            .into_iter()
            .flat_map(|at| [(0, at, false), (1, at, at >= 300)]);
        assert_eq!(attempts, expected.collect::<Vec<_>>());
        assert_eq!(failover.next(now).patience, MAX_PATIENCE);

        assert!(failover.answered(1));
        let attempt = failover.next(now);
        assert_eq!((attempt.resolver, attempt.patience), (1, PATIENCE));
        assert!(!failover.is_hopeless());
    }
}
