//! Every bound and timeout of the gate.

use std::time::Duration;

/// How far a sender may run ahead of its peer's acknowledgements: Linux's largest default send
/// buffer.
pub(crate) const WINDOW: u64 = 4 << 20;
/// Separate runs of bytes in one direction.
pub(crate) const MAX_RUNS: usize = 512;
/// Runs that wait to leave in one direction. Each waiting record's guard may be one.
pub(crate) const MAX_QUEUED: usize = 2 * MAX_WAITING;
/// Records of one direction that are shown and not yet passed. Later ones wait unseen.
pub(crate) const MAX_WAITING: usize = 1024;
/// A client that holds less than this may use the last quarter of the memory.
pub(crate) const MODEST_MEMORY: usize = 256 << 10;

/// How long everything behind an unanswered record is held with it: well short of the 200 ms after
/// which a Linux sender retransmits.
pub(crate) const PATIENCE: Duration = Duration::from_millis(100);
pub(crate) const VERDICT_TIMEOUT: Duration = Duration::from_secs(10);
pub(crate) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);
/// Longer than a SYN and its answer can be under way.
pub(crate) const QUARANTINE: Duration = Duration::from_secs(10);
/// Silence allowed to a flow that has bytes outstanding or has begun to close.
pub(crate) const STALL_TIMEOUT: Duration = Duration::from_secs(2 * 60);
/// Silence allowed to any other flow: enough for TCP's two-hourly keepalive.
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_secs(124 * 60);
/// How often the gate checks that the server still answers. Three of these are less than the 300 s
/// to which a client can cut the life of Linux's NAT mapping, with a zero window for one.
pub(crate) const ROLL_CALL: Duration = Duration::from_secs(90);
/// The same after a FIN, when the client can cut it to 30 s.
pub(crate) const CLOSING_ROLL_CALL: Duration = Duration::from_secs(8);
/// How soon after a flow's last segment the gate looks for the acknowledgements that it awaits.
pub(crate) const SWEEP_DELAY: Duration = Duration::from_millis(250);

/// What one gate may hold. A client is one IP address.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub flows: usize,
    pub flows_per_client: usize,
    /// Bytes of stream buffers.
    pub memory: usize,
    pub memory_per_client: usize,
}

impl Limits {
    /// One gate's part of `flows` flows and `memory` bytes that `gates` gates share.
    pub fn share(flows: usize, memory: usize, gates: usize) -> Self {
        Self {
            flows: flows / gates,
            flows_per_client: flows / gates / 16,
            memory: memory / gates,
            memory_per_client: memory / gates / 8,
        }
    }
}
