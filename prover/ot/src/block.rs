//! 128 bits, which are also an element of GF(2^128).

use std::ops::{BitAnd, BitXor, BitXorAssign, Mul};

use bytemuck::{Pod, Zeroable};
use wide::u64x2;

use crate::simd::{self, Factor, Kernel, Lanes, Sum};

/// Bit `i` is the coefficient of `x^i`, modulo `x^128 + x^7 + x^2 + x + 1`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Block(u64x2);

impl zeroize::DefaultIsZeroes for Block {}

impl Block {
    pub const ZERO: Self = Self::new(0);
    pub const ONE: Self = Self::new(1);

    #[inline(always)]
    pub const fn new(value: u128) -> Self {
        Self(u64x2::new([value as u64, (value >> 64) as u64]))
    }

    #[inline(always)]
    pub fn to_u128(self) -> u128 {
        let [low, high] = self.0.to_array();
        u128::from(low) | u128::from(high) << 64
    }

    pub fn from_bytes(bytes: [u8; 16]) -> Self {
        Self::new(u128::from_le_bytes(bytes))
    }

    pub fn to_bytes(self) -> [u8; 16] {
        self.to_u128().to_le_bytes()
    }

    #[inline(always)]
    pub fn lowest_bit(self) -> bool {
        self.0.to_array()[0] & 1 == 1
    }

    /// All ones or all zeros, for choosing without a branch.
    #[inline(always)]
    pub fn mask(bit: bool) -> Self {
        Self(u64x2::splat(u64::from(bit).wrapping_neg()))
    }

    /// The product with `x`.
    pub fn times_x(self) -> Self {
        let value = self.to_u128();
        Self::new((value << 1) ^ ((value >> 127) * simd::REDUCTION))
    }

    /// The sum of the products of two equally long slices.
    pub fn dot(left: &[Self], right: &[Self]) -> Self {
        assert_eq!(left.len(), right.len());
        simd::dispatch(Dot(left, right))
    }
}

struct Dot<'a>(&'a [Block], &'a [Block]);

impl Kernel for Dot<'_> {
    type Output = Block;

    #[inline(always)]
    fn run<L: Lanes>(self) -> Block {
        let mut sum = Sum::<L>::zero();
        for (left, right) in self.0.chunks(L::COUNT).zip(self.1.chunks(L::COUNT)) {
            sum.add(
                Factor::new(L::load_padded(left)),
                Factor::new(L::load_padded(right)),
            );
        }
        sum.total()
    }
}

impl Mul for Block {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        Self::dot(&[self], &[other])
    }
}

impl BitXor for Block {
    type Output = Self;

    #[inline(always)]
    fn bitxor(self, other: Self) -> Self {
        Self(self.0 ^ other.0)
    }
}

impl BitXorAssign for Block {
    #[inline(always)]
    fn bitxor_assign(&mut self, other: Self) {
        self.0 ^= other.0;
    }
}

impl BitAnd for Block {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shift_and_add(mut left: Block, right: Block) -> Block {
        let mut product = Block::ZERO;
        for bit in 0..128 {
            product ^= left & Block::mask(right.to_u128() >> bit & 1 == 1);
            left = left.times_x();
        }
        product
    }

    #[test]
    fn every_backend_multiplies_like_the_schoolbook() {
        let mut blocks = [Block::ZERO; 22];
        crate::Prg::new([7; 16]).fill(&mut blocks);
        let (left, right) = blocks.split_at(11);
        let products = left.iter().zip(right).map(|(&a, &b)| shift_and_add(a, b));
        let expected = products.fold(Block::ZERO, BitXor::bitxor);
        simd::on_each_backend(|| assert_eq!(Block::dot(left, right), expected));
    }
}
