//! What happens to a flow while the gate sees none of its segments.

use std::time::{Duration, Instant};

use super::Flow;
use crate::half::Half;
use crate::limits::{HANDSHAKE_TIMEOUT, IDLE_TIMEOUT, STALL_TIMEOUT, SWEEP_DELAY};
use crate::{CloseReason, Direction, Wire};

impl<E: Clone> Flow<E> {
    /// When [`Self::expire`] or [`Self::release`] next has work.
    pub fn deadline(&self) -> Instant {
        let verdicts = self.halves().filter_map(Half::deadline);
        verdicts
            .chain(self.next_roll_call())
            .fold(self.next_sweep(), Instant::min)
    }

    /// Applies the timeouts, and catches up with what the wire has seen and the gate has not.
    pub fn expire<W: Wire<Envelope = E>>(
        &mut self,
        now: Instant,
        wire: &mut W,
    ) -> Result<(), CloseReason> {
        if self.halves().any(|half| half.verdict_overdue(now)) {
            return Err(CloseReason::VerdictTimeout);
        }
        let halves = self.ends.iter_mut().filter_map(|end| end.half.as_mut());
        halves
            .filter(|half| !half.keeps_bytes())
            .for_each(Half::shrink);
        if self.next_roll_call().is_some_and(|due| now >= due) {
            self.call_roll(now, wire)?;
        }
        if now < self.next_sweep() {
            return Ok(());
        }
        if !self.is_open() {
            return Err(CloseReason::Idle);
        }
        self.last_sweep = now;
        let progress = wire.progress(&self.key);
        let mut finished = true;
        for direction in Direction::BOTH {
            let ack = progress[direction.reverse() as usize].ack;
            self.acknowledge(direction, ack, wire)?;
            finished &= ack.is_some() && ack == self.end(direction).fin_ack;
            if let Some(half) = self.half(direction) {
                half.shrink();
            }
        }
        // The server's include its answers to the gate's own probes.
        let packets = progress[Direction::ToServer as usize].packets;
        if std::mem::replace(&mut self.packets, packets) != packets {
            self.last_active = now;
        }
        if finished {
            Err(CloseReason::Finished)
        } else if now >= self.last_active + self.timeout() {
            Err(CloseReason::Idle)
        } else {
            Ok(())
        }
    }

    fn next_sweep(&self) -> Instant {
        let timeout = self.last_active + self.timeout();
        if !self.both_sent_fin() && !self.halves().any(Half::keeps_bytes) {
            return timeout;
        }
        // Each look that finds the flow silent doubles the wait for the next.
        let silence = self.last_sweep.saturating_duration_since(self.last_active);
        timeout.min(self.last_active + SWEEP_DELAY.max(2 * silence))
    }

    fn timeout(&self) -> Duration {
        if !self.is_open() {
            HANDSHAKE_TIMEOUT
        } else if self.is_closing() || self.halves().any(Half::keeps_bytes) {
            STALL_TIMEOUT
        } else {
            IDLE_TIMEOUT
        }
    }
}
