use std::time::{Duration, Instant};

/// Allows a burst at once, and after that one for each interval.
pub(super) struct RateLimit {
    burst: u32,
    interval: Duration,
    /// When the whole burst will be available again.
    full_at: Instant,
}

impl RateLimit {
    pub fn new(burst: u32, interval: Duration, now: Instant) -> Self {
        Self {
            burst,
            interval,
            full_at: now,
        }
    }

    /// Takes one, or tells how long it is until there is one.
    pub fn take(&mut self, now: Instant) -> Result<(), Duration> {
        let full_at = self.full_at.max(now) + self.interval;
        let wait = (full_at - now).saturating_sub(self.burst * self.interval);
        if !wait.is_zero() {
            return Err(wait);
        }
        self.full_at = full_at;
        Ok(())
    }
}
