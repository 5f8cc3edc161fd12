//! What the packet workers tell `veilgate status`.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use veilgate_stream::{CloseReason, Disposition};

/// Shared by all workers.
#[derive(Default)]
pub struct Counters {
    flows: AtomicU64,
    buffered_bytes: AtomicU64,
    dropped_segments: AtomicU64,
    refused_segments: AtomicU64,
    datapath_errors: AtomicU64,
    closed: [AtomicU64; CloseReason::ALL.len()],
}

impl Counters {
    /// Every counter by name. `flows` and `buffered_bytes` are levels; the rest only grow.
    pub fn read(&self) -> Vec<(&'static str, u64)> {
        let general = [
            ("flows", &self.flows),
            ("buffered_bytes", &self.buffered_bytes),
            ("dropped_segments", &self.dropped_segments),
            ("refused_segments", &self.refused_segments),
            ("datapath_errors", &self.datapath_errors),
        ];
        let closed = CloseReason::ALL.map(|reason| (reason.name(), &self.closed[reason as usize]));
        let all = general.into_iter().chain(closed);
        all.map(|(name, count)| (name, count.load(Relaxed)))
            .collect()
    }

    pub(super) fn count_segment(&self, disposition: Disposition) {
        match disposition {
            Disposition::Dropped => self.dropped_segments.fetch_add(1, Relaxed),
            Disposition::Refuse => self.refused_segments.fetch_add(1, Relaxed),
            _ => return,
        };
    }

    pub(super) fn count_error(&self) {
        self.datapath_errors.fetch_add(1, Relaxed);
    }

    pub(super) fn count_close(&self, reason: CloseReason) {
        self.closed[reason as usize].fetch_add(1, Relaxed);
    }

    pub(super) fn usage(&self) -> Usage<'_> {
        Usage {
            counters: self,
            flows: 0,
            bytes: 0,
        }
    }
}

/// One worker's part of the levels.
pub(super) struct Usage<'a> {
    counters: &'a Counters,
    flows: usize,
    bytes: usize,
}

impl Usage<'_> {
    pub fn set(&mut self, flows: usize, bytes: usize) {
        let adjust = |level: &AtomicU64, own: &mut usize, new: usize| {
            let old = std::mem::replace(own, new);
            if old != new {
                level.fetch_add((new as u64).wrapping_sub(old as u64), Relaxed);
            }
        };
        adjust(&self.counters.flows, &mut self.flows, flows);
        adjust(&self.counters.buffered_bytes, &mut self.bytes, bytes);
    }
}
