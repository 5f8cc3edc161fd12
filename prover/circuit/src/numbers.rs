//! Arithmetic and comparison.

use std::array;

use crate::{Byte, Circuit, bits};

/// The number that `bytes` spell, most significant byte first.
#[inline]
pub fn from_big_endian<B: Copy, const N: usize>(bytes: &[Byte<B>]) -> [B; N] {
    assert_eq!(8 * bytes.len(), N);
    array::from_fn(|bit| bytes[bytes.len() - 1 - bit / 8][bit % 8])
}

pub fn to_big_endian<B: Copy>(number: &[B]) -> impl Iterator<Item = Byte<B>> {
    number.as_chunks().0.iter().rev().copied()
}

pub fn widen<C: Circuit, const N: usize>(c: &C, number: &[C::Bit]) -> [C::Bit; N] {
    let mut wide = [c.constant(false); N];
    wide[..number.len()].copy_from_slice(number);
    wide
}

/// The value of at least two of the three.
#[inline(always)]
pub fn majority<C: Circuit>(c: &mut C, a: C::Bit, b: C::Bit, third: C::Bit) -> C::Bit {
    let (a_differs, b_differs) = (c.xor(a, third), c.xor(b, third));
    let outvoted = c.and(a_differs, b_differs);
    c.xor(third, outvoted)
}

#[inline]
pub(crate) fn add_by_gates<C: Circuit, const N: usize>(
    c: &mut C,
    a: &[C::Bit; N],
    b: &[C::Bit; N],
) -> [C::Bit; N] {
    let mut sum = bits::xor(c, a, b);
    let mut carry = c.constant(false);
    for place in 1..N {
        carry = majority(c, a[place - 1], b[place - 1], carry);
        sum[place] = c.xor(sum[place], carry);
    }
    sum
}

pub(crate) fn less_than_by_gates<C: Circuit>(c: &mut C, a: &[C::Bit], b: &[C::Bit]) -> C::Bit {
    assert_eq!(a.len(), b.len());
    a.iter().zip(b).fold(c.constant(false), |borrow, (&a, &b)| {
        let not_a = c.not(a);
        majority(c, not_a, b, borrow)
    })
}

/// Subtracts one if `condition` holds, and returns whether that wrapped around.
#[inline]
pub fn decrement_if<C: Circuit>(c: &mut C, condition: C::Bit, number: &mut [C::Bit]) -> C::Bit {
    number.iter_mut().fold(condition, |borrow, bit| {
        *bit = c.xor(*bit, borrow);
        c.and(*bit, borrow)
    })
}

pub fn equals<C: Circuit, const N: usize>(c: &mut C, number: &[C::Bit; N], value: u64) -> C::Bit {
    let difference = bits::xor(c, number, &bits::constant(c, value));
    let differs = bits::any(c, &difference);
    c.not(differs)
}
