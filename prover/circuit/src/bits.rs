//! Making, reading, combining and constraining bits and bytes.

use std::array;

use crate::{Byte, Circuit};

#[inline]
pub fn constant<C: Circuit, const N: usize>(c: &C, value: u64) -> [C::Bit; N] {
    array::from_fn(|bit| c.constant(value >> bit & 1 == 1))
}

#[inline]
pub fn witness<C: Circuit, const N: usize>(c: &mut C, value: u64) -> [C::Bit; N] {
    array::from_fn(|bit| c.witness(value >> bit & 1 == 1))
}

/// The prover's view of a number of at most 64 bits.
#[inline]
pub fn peek<C: Circuit>(c: &C, number: &[C::Bit]) -> u64 {
    number.iter().enumerate().fold(0, |value, (place, &bit)| {
        value | u64::from(c.peek(bit)) << place
    })
}

pub fn constant_bytes<C: Circuit>(c: &C, bytes: &[u8]) -> Vec<Byte<C::Bit>> {
    bytes.iter().map(|&byte| constant(c, byte.into())).collect()
}

/// `len` witness bytes. Those that `known` lacks, as at a verifier, count as zeros.
pub fn witness_bytes<C: Circuit>(c: &mut C, known: &[u8], len: usize) -> Vec<Byte<C::Bit>> {
    (0..len)
        .map(|index| witness(c, known.get(index).copied().unwrap_or(0).into()))
        .collect()
}

pub fn peek_bytes<C: Circuit>(c: &C, bytes: &[Byte<C::Bit>]) -> Vec<u8> {
    bytes.iter().map(|byte| peek(c, byte) as u8).collect()
}

#[inline(always)]
pub fn xor<C: Circuit, const N: usize>(c: &mut C, a: &[C::Bit; N], b: &[C::Bit; N]) -> [C::Bit; N] {
    let mut sum = *a;
    xor_into(c, &mut sum, b);
    sum
}

/// Changes as many bits of `target` as `other` has.
#[inline(always)]
pub fn xor_into<C: Circuit>(c: &mut C, target: &mut [C::Bit], other: &[C::Bit]) {
    for (target, &other) in target.iter_mut().zip(other) {
        *target = c.xor(*target, other);
    }
}

/// XORs a public number into `target` if `condition` holds.
#[inline(always)]
pub fn xor_constant_if<C: Circuit>(
    c: &mut C,
    condition: C::Bit,
    target: &mut [C::Bit],
    mut value: u64,
) {
    while value != 0 {
        let place = value.trailing_zeros() as usize;
        target[place] = c.xor(target[place], condition);
        value &= value - 1;
    }
}

/// XORs public bytes into `target`.
pub fn xor_public<C: Circuit>(c: &mut C, target: &mut [Byte<C::Bit>], public: &[u8]) {
    for (target, &byte) in target.iter_mut().zip(public) {
        xor_into(c, target, &constant::<C, 8>(c, byte.into()));
    }
}

/// Whether an odd number of `bits` is set.
pub fn parity<C: Circuit>(c: &mut C, bits: &[C::Bit]) -> C::Bit {
    bits.iter()
        .fold(c.constant(false), |sum, &bit| c.xor(sum, bit))
}

#[inline]
pub fn or<C: Circuit>(c: &mut C, a: C::Bit, b: C::Bit) -> C::Bit {
    let (either, both) = (c.xor(a, b), c.and(a, b));
    c.xor(either, both)
}

/// Whether any of one or more bits is set.
#[inline]
pub fn any<C: Circuit>(c: &mut C, bits: &[C::Bit]) -> C::Bit {
    bits[1..].iter().fold(bits[0], |any, &bit| or(c, any, bit))
}

/// `bits` if `condition` holds, else zeros.
#[inline]
pub fn keep_if<C: Circuit, const N: usize>(
    c: &mut C,
    condition: C::Bit,
    bits: &[C::Bit; N],
) -> [C::Bit; N] {
    array::from_fn(|index| c.and(condition, bits[index]))
}

/// Overwrites `target` with `replacement` if `condition` holds.
pub fn replace_if<C: Circuit>(
    c: &mut C,
    condition: C::Bit,
    target: &mut [C::Bit],
    replacement: &[C::Bit],
) {
    assert_eq!(target.len(), replacement.len());
    for (target, &replacement) in target.iter_mut().zip(replacement) {
        let difference = c.xor(*target, replacement);
        let change = c.and(condition, difference);
        *target = c.xor(*target, change);
    }
}

/// Exchanges `a` and `b` if `condition` holds.
pub fn swap_if<C: Circuit>(c: &mut C, condition: C::Bit, a: &mut [C::Bit], b: &mut [C::Bit]) {
    xor_into(c, b, a);
    for (a, difference) in a.iter_mut().zip(b) {
        let change = c.and(condition, *difference);
        *a = c.xor(*a, change);
        *difference = c.xor(*difference, *a);
    }
}

pub fn assert_set<C: Circuit>(c: &mut C, bit: C::Bit) {
    c.assert_and(bit, bit, c.constant(true));
}

pub fn assert_zero<C: Circuit>(c: &mut C, bits: &[C::Bit]) {
    assert_zero_if(c, c.constant(true), bits);
}

#[inline]
pub fn assert_zero_if<C: Circuit>(c: &mut C, condition: C::Bit, bits: &[C::Bit]) {
    for &bit in bits {
        c.assert_and(condition, bit, c.constant(false));
    }
}

pub fn assert_equal<C: Circuit>(c: &mut C, a: &[C::Bit], b: &[C::Bit]) {
    assert_equal_if(c, c.constant(true), a, b);
}

#[inline]
pub fn assert_equal_if<C: Circuit>(c: &mut C, condition: C::Bit, a: &[C::Bit], b: &[C::Bit]) {
    assert_eq!(a.len(), b.len());
    for (&a, &b) in a.iter().zip(b) {
        let difference = c.xor(a, b);
        c.assert_and(condition, difference, c.constant(false));
    }
}

pub fn assert_bytes<C: Circuit>(c: &mut C, bytes: &[Byte<C::Bit>], expected: &[u8]) {
    let expected = constant_bytes(c, expected);
    assert_equal(c, bytes.as_flattened(), expected.as_flattened());
}
