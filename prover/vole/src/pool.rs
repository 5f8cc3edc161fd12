//! Checked correlations, which both sides use up in the same order.

use std::collections::VecDeque;
use std::sync::Arc;

use veilgate_ot::{Batch, Block};

#[derive(Default)]
pub(crate) struct Pool {
    batches: VecDeque<Arc<Batch>>,
    /// How much of the first batch is gone.
    start: usize,
    /// How many correlations the session has used.
    position: u64,
    /// A hash of every batch's challenge and every masked witness so far. A committed bit is a
    /// correlation's bit plus a masked one, and neither may be chosen once the weights are known.
    history: [u8; 32],
}

impl Pool {
    /// The prover can choose a batch's bits, but only before it sees the batch's `challenge`.
    pub(crate) fn push(&mut self, batch: Batch, challenge: [u8; 16]) {
        self.record(0, &challenge);
        self.batches.push_back(Arc::new(batch));
    }

    pub(crate) fn available(&self) -> usize {
        self.batches.len() * Batch::LEN - self.start
    }

    pub(crate) fn batches(&self) -> usize {
        self.batches.len()
    }

    pub(crate) fn position(&self) -> u64 {
        self.position
    }

    pub(crate) fn history(&self) -> &[u8; 32] {
        &self.history
    }

    fn record(&mut self, kind: u8, bytes: &[u8]) {
        let mut hasher = blake3::Hasher::new_keyed(&self.history);
        self.history = hasher.update(&[kind]).update(bytes).finalize().into();
    }

    /// Removes the next `count` correlations, which must be available. The result begins with them.
    pub(crate) fn take(&mut self, count: usize, witness: &[u8]) -> Self {
        let end = self.start + count;
        let batches = self
            .batches
            .range(..end.div_ceil(Batch::LEN))
            .cloned()
            .collect();
        let taken = Self { batches, ..*self };
        self.batches.drain(..end / Batch::LEN);
        self.start = end % Batch::LEN;
        self.position += count as u64;
        self.record(1, witness);
        taken
    }

    pub(crate) fn reader(&self) -> Reader<'_> {
        Reader {
            pool: self,
            next_batch: 0,
            rest: [].iter(),
            opened: 0,
        }
    }
}

/// Reads a pool without changing it. Past the end it yields zeros, and its caller must notice.
pub(crate) struct Reader<'a> {
    pool: &'a Pool,
    next_batch: usize,
    rest: std::slice::Iter<'a, Block>,
    opened: usize,
}

impl Reader<'_> {
    #[inline(always)]
    pub(crate) fn next(&mut self) -> Block {
        loop {
            match self.rest.next() {
                Some(&correlation) => return correlation,
                None => self.open_next_batch(),
            }
        }
    }

    #[inline(always)]
    pub(crate) fn next_eight(&mut self) -> [Block; 8] {
        match self.rest.as_slice().split_first_chunk() {
            Some((eight, rest)) => {
                self.rest = rest.iter();
                *eight
            }
            None => self.eight_across_batches(),
        }
    }

    pub(crate) fn used(&self) -> usize {
        self.opened - self.rest.len()
    }

    #[cold]
    fn eight_across_batches(&mut self) -> [Block; 8] {
        std::array::from_fn(|_| self.next())
    }

    #[cold]
    fn open_next_batch(&mut self) {
        static ZEROS: [Block; 256] = [Block::ZERO; 256];
        let start = if self.next_batch == 0 {
            self.pool.start
        } else {
            0
        };
        self.rest = self
            .pool
            .batches
            .get(self.next_batch)
            .map_or(&ZEROS[..], |batch| &batch[start..])
            .iter();
        self.next_batch += 1;
        self.opened += self.rest.len();
    }
}
