//! The NEON backend, for arm64 processors with PMULL.
//!
//! Intrinsics are unsafe only where the processor lacks them. The vector type is private, and
//! reaches a kernel only through [`run`], after the feature has been detected.
#![allow(unsafe_code)]

use std::arch::aarch64::*;
use std::arch::is_aarch64_feature_detected;
use std::ops::{BitAnd, BitXor};

use super::{Kernel, Lanes};
use crate::Block;

#[derive(Clone, Copy)]
struct Neon(uint64x2_t);

impl BitXor for Neon {
    type Output = Self;

    #[inline(always)]
    fn bitxor(self, other: Self) -> Self {
        Self(intrinsic!(veorq_u64(self.0, other.0)))
    }
}

impl BitAnd for Neon {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(intrinsic!(vandq_u64(self.0, other.0)))
    }
}

/// The `aes` feature includes PMULL.
#[inline]
#[target_feature(enable = "aes")]
fn multiply<const HALF: i32>(left: Neon, right: Neon) -> Neon {
    let [left, right] = [
        vgetq_lane_u64::<HALF>(left.0),
        vgetq_lane_u64::<HALF>(right.0),
    ];
    Neon(bytemuck::cast(vmull_p64(left, right)))
}

impl Lanes for Neon {
    const COUNT: usize = 1;

    #[inline(always)]
    fn load(blocks: &[Block]) -> Self {
        Self::splat(blocks[0])
    }

    #[inline(always)]
    fn store(self, blocks: &mut [Block]) {
        blocks[0] = bytemuck::cast(self.0);
    }

    #[inline(always)]
    fn splat(block: Block) -> Self {
        Self(bytemuck::cast(block))
    }

    #[inline(always)]
    fn multiply_lows(self, other: Self) -> Self {
        intrinsic!(multiply::<0>(self, other))
    }

    #[inline(always)]
    fn multiply_highs(self, other: Self) -> Self {
        intrinsic!(multiply::<1>(self, other))
    }

    #[inline(always)]
    fn join_lows(self, other: Self) -> Self {
        Self(intrinsic!(vzip1q_u64(self.0, other.0)))
    }

    #[inline(always)]
    fn join_highs(self, other: Self) -> Self {
        Self(intrinsic!(vzip2q_u64(self.0, other.0)))
    }

    #[inline(always)]
    fn swap_halves(self) -> Self {
        Self(intrinsic!(vextq_u64::<1>(self.0, self.0)))
    }

    #[inline(always)]
    fn shift_halves_up(self, bits: i32) -> Self {
        Self(intrinsic!(vshlq_u64(self.0, vdupq_n_s64(bits.into()))))
    }

    #[inline(always)]
    fn shift_halves_down(self, bits: i32) -> Self {
        self.shift_halves_up(-bits)
    }

    #[inline(always)]
    fn spread_lowest_bit(self) -> Self {
        Self(intrinsic!(vtstq_u64(
            self.join_lows(self).0,
            vdupq_n_u64(1)
        )))
    }
}

#[target_feature(enable = "aes")]
fn run_neon<K: Kernel>(kernel: K) -> K::Output {
    kernel.run::<Neon>()
}

/// Hands the kernel back if this backend is past `lane_limit` or cannot run here.
#[inline]
pub(super) fn run<K: Kernel>(kernel: K, lane_limit: usize) -> Result<K::Output, K> {
    if lane_limit >= Neon::COUNT && is_aarch64_feature_detected!("aes") {
        Ok(intrinsic!(run_neon(kernel)))
    } else {
        Err(kernel)
    }
}
