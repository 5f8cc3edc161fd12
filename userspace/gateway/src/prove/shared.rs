//! The totals that all threads keep together.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::memory::{MAX_PROOF_MEMORY, Memory};

/// Why this mode reset a flow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Refusal {
    /// Not TLS 1.3 as it can be proved.
    BadTls,
    EarlyData,
    /// No agent claimed it in time, or its agent has let go of it.
    Unclaimed,
    Unopened,
    /// A proof named a policy that is not valid for the flow, or no `prove` rule matches any more.
    StalePolicy,
    Overload,
    SessionEnded,
}

impl Refusal {
    const ALL: [Self; 7] = [
        Self::BadTls,
        Self::EarlyData,
        Self::Unclaimed,
        Self::Unopened,
        Self::StalePolicy,
        Self::Overload,
        Self::SessionEnded,
    ];

    pub fn counter(self) -> &'static str {
        match self {
            Self::BadTls => "reset_bad_tls",
            Self::EarlyData => "reset_early_data",
            Self::Unclaimed => "reset_unclaimed",
            Self::Unopened => "reset_unopened",
            Self::StalePolicy => "reset_stale_policy",
            Self::Overload => "reset_overload",
            Self::SessionEnded => "reset_session_ended",
        }
    }
}

/// The mode's counters and its overall memory account. Make one for the whole gateway.
#[derive(Debug)]
pub struct Shared {
    pub(super) openings_verified: AtomicU64,
    pub(super) records_verified: AtomicU64,
    pub(super) checks_failed: AtomicU64,
    resets: [AtomicU64; Refusal::ALL.len()],
    pub(super) proof_memory: Memory,
}

impl Default for Shared {
    fn default() -> Self {
        Self::with_memory_limit(MAX_PROOF_MEMORY)
    }
}

impl Shared {
    pub fn with_memory_limit(max_proof_memory: usize) -> Self {
        Self {
            openings_verified: AtomicU64::default(),
            records_verified: AtomicU64::default(),
            checks_failed: AtomicU64::default(),
            resets: Default::default(),
            proof_memory: Memory::new(max_proof_memory),
        }
    }

    /// Every counter by name, for `veilgate status`.
    pub fn counters(&self) -> Vec<(&'static str, u64)> {
        let mut counters = vec![
            ("openings_verified", self.openings_verified.load(Relaxed)),
            ("records_verified", self.records_verified.load(Relaxed)),
            ("checks_failed", self.checks_failed.load(Relaxed)),
            ("proof_memory_bytes", self.proof_memory.total() as u64),
        ];
        counters.extend(
            Refusal::ALL.map(|why| (why.counter(), self.resets[why as usize].load(Relaxed))),
        );
        counters
    }

    pub(super) fn count_reset(&self, why: Refusal) {
        self.resets[why as usize].fetch_add(1, Relaxed);
    }
}
