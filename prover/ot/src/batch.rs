//! A batch of correlations as a bit matrix: 128 rows, and a column for each correlation.

use std::cell::RefCell;
use std::ops::Deref;

use bytemuck::{Pod, Zeroable};

use crate::simd::{self, Factor, Kernel, Lanes, MAX_LANES, Sum};
use crate::{Block, Prg};

pub(crate) const ROWS: usize = 128;
pub(crate) const PANELS: usize = 64;
/// The blocks in one whole row.
pub(crate) const ROW_BLOCKS: usize = PANELS * MAX_LANES;

/// One row's share of a panel: a cache line.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub(crate) struct Line(pub(crate) [Block; MAX_LANES]);

/// 128-by-128 bit squares side by side, small enough to transpose in the first-level cache.
pub(crate) type Panel = [Line; ROWS];

/// Correlations: the sender's keys or the receiver's MACs. Wiped when dropped.
pub struct Batch(Vec<Panel>);

thread_local! {
    /// Wiped buffers. Fresh pages would cost more in faults than filling them does.
    static SPARE: RefCell<Vec<Vec<Panel>>> = const { RefCell::new(Vec::new()) };
}
const MAX_SPARE: usize = 8;

impl Batch {
    /// The last panel masks the consistency check, and is never handed out.
    pub const LEN: usize = (PANELS - 1) * MAX_LANES * ROWS;
    pub const BYTES: usize = PANELS * size_of::<Panel>();

    pub(crate) fn new() -> Self {
        Self(
            SPARE
                .with_borrow_mut(Vec::pop)
                .unwrap_or_else(|| bytemuck::zeroed_vec(PANELS)),
        )
    }

    pub(crate) fn panels(&mut self) -> &mut [Panel] {
        &mut self.0
    }

    pub(crate) fn hash_rows(&self, hash: &RowHash) -> [Block; ROWS] {
        simd::dispatch(HashRows {
            panels: &self.0,
            hash,
        })
    }

    /// Turns rows into correlations, with `lowest_bits` in place of the first row.
    pub(crate) fn transpose(&mut self, lowest_bits: &[Block]) {
        for (panel, bits) in self.0.iter_mut().zip(lowest_bits.as_chunks().0) {
            panel[0].0 = *bits;
            simd::dispatch(Transpose(panel));
        }
    }
}

impl Deref for Batch {
    type Target = [Block];

    fn deref(&self) -> &[Block] {
        &bytemuck::cast_slice(&self.0)[..Self::LEN]
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        let mut panels = std::mem::take(&mut self.0);
        bytemuck::fill_zeroes(&mut panels);
        zeroize::optimization_barrier(panels.as_slice());
        // While a thread ends there is no list left, and the buffer is simply freed.
        let _ = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            if spare.len() < MAX_SPARE {
                spare.push(panels);
            }
        });
    }
}

/// A linear universal hash of a row.
pub(crate) struct RowHash(pub(crate) [Block; ROW_BLOCKS]);

impl RowHash {
    pub(crate) fn new(seed: [u8; 16]) -> Self {
        let mut coefficients = [Block::ZERO; ROW_BLOCKS];
        Prg::new(seed).fill(&mut coefficients);
        // Whatever seed the sender picks, the discarded last block pads the hash of the choices.
        coefficients[ROW_BLOCKS - 1] = Block::ONE;
        Self(coefficients)
    }
}

struct HashRows<'a> {
    panels: &'a [Panel],
    hash: &'a RowHash,
}

impl Kernel for HashRows<'_> {
    type Output = [Block; ROWS];

    #[inline(always)]
    fn run<L: Lanes>(self) -> [Block; ROWS] {
        // A few panels at a time keep the sums in registers and the reads sequential.
        const AT_ONCE: usize = 4;
        let mut sums = [Sum::<L>::zero(); ROWS];
        let coefficients = self
            .hash
            .0
            .as_chunks::<MAX_LANES>()
            .0
            .as_chunks::<AT_ONCE>()
            .0;
        for (panels, coefficients) in self
            .panels
            .as_chunks::<AT_ONCE>()
            .0
            .iter()
            .zip(coefficients)
        {
            for lane in (0..MAX_LANES).step_by(L::COUNT) {
                for (row, sum) in sums.iter_mut().enumerate() {
                    for (panel, coefficient) in panels.iter().zip(coefficients) {
                        let coefficient = Factor::new(L::load(&coefficient[lane..]));
                        sum.add(coefficient, Factor::new(L::load(&panel[row].0[lane..])));
                    }
                }
            }
        }
        let mut hashes = [Block::ZERO; ROWS];
        for (hash, sum) in hashes.iter_mut().zip(&sums) {
            *hash = sum.total();
        }
        hashes
    }
}

/// Eklundh's transposition: for each power of two, exchange the off-diagonal squares of that size.
struct Transpose<'a>(&'a mut Panel);

impl Kernel for Transpose<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        for lane in (0..MAX_LANES).step_by(L::COUNT) {
            for first in 0..16 {
                let mut rows = load_rows::<L, 8>(&self.0[first..], 16, lane);
                exchange::<L, 8, 4, 64>(&mut rows);
                exchange::<L, 8, 2, 32>(&mut rows);
                exchange::<L, 8, 1, 16>(&mut rows);
                store_rows(rows, &mut self.0[first..], 16, lane);
            }
            for lines in self.0.as_chunks_mut::<16>().0 {
                let mut rows = load_rows::<L, 16>(lines, 1, lane);
                exchange::<L, 16, 8, 8>(&mut rows);
                exchange::<L, 16, 4, 4>(&mut rows);
                exchange::<L, 16, 2, 2>(&mut rows);
                exchange::<L, 16, 1, 1>(&mut rows);
                store_rows(rows, lines, 1, lane);
            }
        }
    }
}

#[inline(always)]
fn load_rows<L: Lanes, const N: usize>(lines: &[Line], stride: usize, lane: usize) -> [L; N] {
    let mut rows = [L::zero(); N];
    for (index, row) in rows.iter_mut().enumerate() {
        *row = L::load(&lines[index * stride].0[lane..]);
    }
    rows
}

#[inline(always)]
fn store_rows<L: Lanes, const N: usize>(
    rows: [L; N],
    lines: &mut [Line],
    stride: usize,
    lane: usize,
) {
    for (index, row) in rows.iter().enumerate() {
        row.store(&mut lines[index * stride].0[lane..]);
    }
}

/// Exchanges squares of `SIZE` bits between the rows that are `APART` in `rows`.
#[inline(always)]
fn exchange<L: Lanes, const N: usize, const APART: usize, const SIZE: i32>(rows: &mut [L; N]) {
    let low_columns = L::splat(const { Block::new(u128::MAX / ((1 << SIZE) + 1)) });
    for pair in 0..N / 2 {
        let upper = pair / APART * 2 * APART + pair % APART;
        let (a, b) = (rows[upper], rows[upper + APART]);
        (rows[upper], rows[upper + APART]) = if SIZE == 64 {
            (a.join_lows(b), a.join_highs(b))
        } else {
            let difference = (a.shift_halves_down(SIZE) ^ b) & low_columns;
            (a ^ difference.shift_halves_up(SIZE), b ^ difference)
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_that_is_never_handed_out_pads_the_hash() {
        assert_eq!(RowHash::new([9; 16]).0.last(), Some(&Block::ONE));
        assert!(Batch::new().len() <= (ROW_BLOCKS - MAX_LANES) * ROWS);
    }
}
