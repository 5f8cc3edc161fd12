//! The SSE, AVX2 and AVX-512 backends.
//!
//! Intrinsics are unsafe only where the processor lacks them. The vector types are private, and
//! reach a kernel only through [`run`], after their features have been detected.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::ops::{BitAnd, BitXor};

use super::{Kernel, Lanes};
use crate::Block;

macro_rules! backend {
    (
        $name:ident($vector:ty; $count:literal), $entry:ident, $features:literal,
        $xor:ident, $and:ident, $multiply:ident, $lows:ident, $highs:ident,
        $shuffle:ident, $up:ident, $down:ident, $subtract:ident
    ) => {
        #[derive(Clone, Copy)]
        struct $name($vector);

        #[target_feature(enable = $features)]
        fn $entry<K: Kernel>(kernel: K) -> K::Output {
            kernel.run::<$name>()
        }

        impl BitXor for $name {
            type Output = Self;

            #[inline(always)]
            fn bitxor(self, other: Self) -> Self {
                Self(intrinsic!($xor(self.0, other.0)))
            }
        }

        impl BitAnd for $name {
            type Output = Self;

            #[inline(always)]
            fn bitand(self, other: Self) -> Self {
                Self(intrinsic!($and(self.0, other.0)))
            }
        }

        impl Lanes for $name {
            const COUNT: usize = $count;

            #[inline(always)]
            fn load(blocks: &[Block]) -> Self {
                let source = blocks[..$count].as_ptr().cast::<$vector>();
                // SAFETY: the slice is as long as the vector, and any bits are a valid vector.
                Self(unsafe { source.read_unaligned() })
            }

            #[inline(always)]
            fn store(self, blocks: &mut [Block]) {
                let target = blocks[..$count].as_mut_ptr().cast::<$vector>();
                // SAFETY: the slice is as long as the vector, and any bits are valid blocks.
                unsafe { target.write_unaligned(self.0) }
            }

            #[inline(always)]
            fn splat(block: Block) -> Self {
                Self::load(&[block; $count])
            }

            #[inline(always)]
            fn multiply_lows(self, other: Self) -> Self {
                Self(intrinsic!($multiply::<0x00>(self.0, other.0)))
            }

            #[inline(always)]
            fn multiply_highs(self, other: Self) -> Self {
                Self(intrinsic!($multiply::<0x11>(self.0, other.0)))
            }

            #[inline(always)]
            fn join_lows(self, other: Self) -> Self {
                Self(intrinsic!($lows(self.0, other.0)))
            }

            #[inline(always)]
            fn join_highs(self, other: Self) -> Self {
                Self(intrinsic!($highs(self.0, other.0)))
            }

            #[inline(always)]
            fn swap_halves(self) -> Self {
                Self(intrinsic!($shuffle::<0b01_00_11_10>(self.0)))
            }

            #[inline(always)]
            fn shift_halves_up(self, bits: i32) -> Self {
                Self(intrinsic!($up(self.0, _mm_cvtsi32_si128(bits))))
            }

            #[inline(always)]
            fn shift_halves_down(self, bits: i32) -> Self {
                Self(intrinsic!($down(self.0, _mm_cvtsi32_si128(bits))))
            }

            #[inline(always)]
            fn spread_lowest_bit(self) -> Self {
                let bit = self & Self::splat(Block::ONE);
                Self(intrinsic!($shuffle::<0>($subtract(Self::zero().0, bit.0))))
            }
        }
    };
}

backend!(
    Sse(__m128i; 1), run_sse, "pclmulqdq",
    _mm_xor_si128, _mm_and_si128, _mm_clmulepi64_si128, _mm_unpacklo_epi64, _mm_unpackhi_epi64,
    _mm_shuffle_epi32, _mm_sll_epi64, _mm_srl_epi64, _mm_sub_epi32
);
backend!(
    Avx2(__m256i; 2), run_avx2, "avx2,vpclmulqdq",
    _mm256_xor_si256, _mm256_and_si256, _mm256_clmulepi64_epi128, _mm256_unpacklo_epi64,
    _mm256_unpackhi_epi64, _mm256_shuffle_epi32, _mm256_sll_epi64, _mm256_srl_epi64,
    _mm256_sub_epi32
);
backend!(
    Avx512(__m512i; 4), run_avx512, "avx512f,vpclmulqdq",
    _mm512_xor_si512, _mm512_and_si512, _mm512_clmulepi64_epi128, _mm512_unpacklo_epi64,
    _mm512_unpackhi_epi64, _mm512_shuffle_epi32, _mm512_sll_epi64, _mm512_srl_epi64,
    _mm512_sub_epi32
);

/// Hands the kernel back if no backend within `lane_limit` can run here.
#[inline]
pub(super) fn run<K: Kernel>(kernel: K, lane_limit: usize) -> Result<K::Output, K> {
    let wide = is_x86_feature_detected!("vpclmulqdq");
    if lane_limit >= Avx512::COUNT && wide && is_x86_feature_detected!("avx512f") {
        Ok(intrinsic!(run_avx512(kernel)))
    } else if lane_limit >= Avx2::COUNT && wide && is_x86_feature_detected!("avx2") {
        Ok(intrinsic!(run_avx2(kernel)))
    } else if lane_limit >= Sse::COUNT && is_x86_feature_detected!("pclmulqdq") {
        Ok(intrinsic!(run_sse(kernel)))
    } else {
        Err(kernel)
    }
}
