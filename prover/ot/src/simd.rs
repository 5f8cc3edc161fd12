//! Vectors of [`Block`]s. A [`Kernel`] is written once, and runs on the widest vectors that the
//! processor turns out to have.

use std::cell::Cell;
use std::ops::{BitAnd, BitXor};

use crate::Block;

#[cfg(any(target_arch = "aarch64", target_arch = "x86_64"))]
macro_rules! intrinsic {
    ($call:expr) => {
        // SAFETY: a backend's code runs only after its features have been detected.
        unsafe { $call }
    };
}

#[cfg(any(target_arch = "aarch64", target_arch = "x86_64"))]
#[cfg_attr(target_arch = "aarch64", path = "simd/arm.rs")]
#[cfg_attr(target_arch = "x86_64", path = "simd/x86.rs")]
mod native;
mod portable;

/// The most blocks that any vector holds. Every lane count divides it.
pub const MAX_LANES: usize = 4;

/// `x^128`, reduced.
pub(crate) const REDUCTION: u128 = 0x87;

/// Blocks side by side, each made of a low and a high 64-bit half.
pub trait Lanes: Copy + BitXor<Output = Self> + BitAnd<Output = Self> {
    const COUNT: usize;

    /// The first `COUNT` blocks.
    fn load(blocks: &[Block]) -> Self;
    fn store(self, blocks: &mut [Block]);
    fn splat(block: Block) -> Self;
    /// The carry-less product of the low halves.
    fn multiply_lows(self, other: Self) -> Self;
    fn multiply_highs(self, other: Self) -> Self;
    /// The low half of `self`, then that of `other`.
    fn join_lows(self, other: Self) -> Self;
    fn join_highs(self, other: Self) -> Self;
    fn swap_halves(self) -> Self;
    fn shift_halves_up(self, bits: i32) -> Self;
    fn shift_halves_down(self, bits: i32) -> Self;
    /// Each block's lowest bit, repeated over the block.
    fn spread_lowest_bit(self) -> Self;

    #[inline(always)]
    fn zero() -> Self {
        Self::splat(Block::ZERO)
    }

    /// Like `load`, with zeros for missing blocks.
    #[inline(always)]
    fn load_padded(blocks: &[Block]) -> Self {
        if blocks.len() >= Self::COUNT {
            return Self::load(blocks);
        }
        let mut padded = [Block::ZERO; MAX_LANES];
        padded[..blocks.len()].copy_from_slice(blocks);
        Self::load(&padded)
    }

    /// The XOR of all lanes.
    #[inline(always)]
    fn fold(self) -> Block {
        let mut blocks = [Block::ZERO; MAX_LANES];
        self.store(&mut blocks);
        blocks.into_iter().fold(Block::ZERO, BitXor::bitxor)
    }
}

/// A field element per lane, ready for Karatsuba multiplication.
#[derive(Clone, Copy)]
pub struct Factor<L> {
    value: L,
    halves_added: L,
}

impl<L: Lanes> Factor<L> {
    #[inline(always)]
    pub fn new(value: L) -> Self {
        Self {
            value,
            halves_added: value ^ value.swap_halves(),
        }
    }
}

/// A sum of products per lane, reduced only when it is read.
#[derive(Clone, Copy)]
pub struct Sum<L> {
    low: L,
    middle: L,
    high: L,
}

impl<L: Lanes> Sum<L> {
    #[inline(always)]
    pub fn zero() -> Self {
        Self {
            low: L::zero(),
            middle: L::zero(),
            high: L::zero(),
        }
    }

    #[inline(always)]
    pub fn add(&mut self, left: Factor<L>, right: Factor<L>) {
        self.low = self.low ^ left.value.multiply_lows(right.value);
        self.high = self.high ^ left.value.multiply_highs(right.value);
        self.middle = self.middle ^ left.halves_added.multiply_lows(right.halves_added);
    }

    #[inline(always)]
    pub fn reduce(self) -> L {
        let reduction = L::splat(Block::new(REDUCTION << 64 | REDUCTION));
        let middle = self.middle ^ self.low ^ self.high ^ self.high.multiply_highs(reduction);
        let overflow = self.high ^ middle.join_highs(L::zero());
        self.low ^ L::zero().join_lows(middle) ^ overflow.multiply_lows(reduction)
    }

    /// The sum over all lanes.
    #[inline(always)]
    pub fn total(self) -> Block {
        self.reduce().fold()
    }
}

/// A computation for any vector width.
///
/// `run` and all that it calls must be `#[inline(always)]`, and must keep vectors out of closures:
/// only inlined code is compiled for the chosen instructions.
pub trait Kernel {
    type Output;

    fn run<L: Lanes>(self) -> Self::Output;
}

thread_local! {
    static LANE_LIMIT: Cell<usize> = const { Cell::new(MAX_LANES) };
}

#[inline]
pub fn dispatch<K: Kernel>(kernel: K) -> K::Output {
    #[cfg(any(target_arch = "aarch64", target_arch = "x86_64"))]
    let kernel = match native::run(kernel, LANE_LIMIT.get()) {
        Ok(output) => return output,
        Err(kernel) => kernel,
    };
    kernel.run::<portable::Portable>()
}

/// Runs `test` once for each backend that this processor can use.
pub fn on_each_backend(mut test: impl FnMut()) {
    for limit in [0, 1, 2, MAX_LANES] {
        LANE_LIMIT.set(limit);
        test();
    }
}
