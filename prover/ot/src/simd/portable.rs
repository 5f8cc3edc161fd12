//! The backend for processors without carry-less multiplication. It has no secret branches.

use std::ops::{BitAnd, BitXor};

use super::Lanes;
use crate::Block;

#[derive(Clone, Copy)]
pub(super) struct Portable(u64, u64);

impl Portable {
    fn from_u128(value: u128) -> Self {
        Self(value as u64, (value >> 64) as u64)
    }
}

/// Integer multiplication on every fifth bit: at most 13 ones meet in a column, so their carries
/// never reach the next column that is kept.
fn carryless_product(left: u64, right: u64) -> u128 {
    const EVERY_FIFTH: u128 = 0x2108_4210_8421_0842_1084_2108_4210_8421;
    let part = |value: u64, phase: usize| u128::from(value & (EVERY_FIFTH << phase) as u64);
    let mut product = 0;
    for phase in 0..5 {
        let terms = (0..5).map(|i| part(left, i) * part(right, (5 + phase - i) % 5));
        product |= terms.fold(0, BitXor::bitxor) & EVERY_FIFTH << phase;
    }
    product
}

impl BitXor for Portable {
    type Output = Self;

    #[inline]
    fn bitxor(self, other: Self) -> Self {
        Self(self.0 ^ other.0, self.1 ^ other.1)
    }
}

impl BitAnd for Portable {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0, self.1 & other.1)
    }
}

impl Lanes for Portable {
    const COUNT: usize = 1;

    #[inline]
    fn load(blocks: &[Block]) -> Self {
        Self::splat(blocks[0])
    }

    #[inline]
    fn store(self, blocks: &mut [Block]) {
        blocks[0] = Block::new(u128::from(self.0) | u128::from(self.1) << 64);
    }

    #[inline]
    fn splat(block: Block) -> Self {
        Self::from_u128(block.to_u128())
    }

    fn multiply_lows(self, other: Self) -> Self {
        Self::from_u128(carryless_product(self.0, other.0))
    }

    fn multiply_highs(self, other: Self) -> Self {
        Self::from_u128(carryless_product(self.1, other.1))
    }

    #[inline]
    fn join_lows(self, other: Self) -> Self {
        Self(self.0, other.0)
    }

    #[inline]
    fn join_highs(self, other: Self) -> Self {
        Self(self.1, other.1)
    }

    #[inline]
    fn swap_halves(self) -> Self {
        Self(self.1, self.0)
    }

    #[inline]
    fn shift_halves_up(self, bits: i32) -> Self {
        Self(self.0 << bits, self.1 << bits)
    }

    #[inline]
    fn shift_halves_down(self, bits: i32) -> Self {
        Self(self.0 >> bits, self.1 >> bits)
    }

    #[inline]
    fn spread_lowest_bit(self) -> Self {
        let mask = (self.0 & 1).wrapping_neg();
        Self(mask, mask)
    }
}
