//! Reading and moving data at secret positions.
//!
//! A position is a binary number, or a *marker*: a bit for each place, of which at most one is set.

use crate::{Byte, Circuit, bits};

/// The marker of a binary `position`, over all `2^position.len()` places.
pub fn marker<C: Circuit>(c: &mut C, position: &[C::Bit]) -> Vec<C::Bit> {
    let mut marker = Vec::with_capacity(1 << position.len());
    marker.push(c.constant(true));
    for &bit in position {
        for place in 0..marker.len() {
            let upper = c.and(marker[place], bit);
            marker[place] = c.xor(marker[place], upper);
            marker.push(upper);
        }
    }
    marker
}

/// For each place, whether the marked one comes later.
pub fn before<C: Circuit>(c: &mut C, marker: &[C::Bit]) -> Vec<C::Bit> {
    let mut later = c.constant(false);
    let mut before = marker.to_vec();
    for place in before.iter_mut().rev() {
        (*place, later) = (later, c.xor(later, *place));
    }
    before
}

/// `value` of the marked place, or zero if none is marked.
pub fn value_at<C: Circuit, const N: usize>(
    c: &mut C,
    marker: &[C::Bit],
    value: impl Fn(usize) -> usize,
) -> [C::Bit; N] {
    let mut number = [c.constant(false); N];
    for (place, &marked) in marker.iter().enumerate() {
        bits::xor_constant_if(c, marked, &mut number, value(place) as u64);
    }
    number
}

/// The marked byte, or zero if none of `bytes` is marked.
pub fn byte_at<C: Circuit>(c: &mut C, marker: &[C::Bit], bytes: &[Byte<C::Bit>]) -> Byte<C::Bit> {
    let marker = &marker[..marker.len().min(bytes.len())];
    let places = marker.iter().zip(bytes);
    let value = places.clone().fold(0, |value, (&marked, byte)| {
        value | (u64::from(c.peek(marked)) * bits::peek(c, byte))
    });
    let chosen = bits::witness(c, value);
    for (&marked, byte) in places {
        bits::assert_equal_if(c, marked, byte, &chosen);
    }
    let any = bits::parity(c, marker);
    let none = c.not(any);
    bits::assert_zero_if(c, none, &chosen);
    chosen
}

/// Row `index` of a public table, filled up with zeros to `width` bytes. Rows past the end are zero.
pub fn look_up<'a, C: Circuit>(
    c: &mut C,
    rows: impl Iterator<Item = &'a [u8]>,
    width: usize,
    index: &[C::Bit],
) -> Vec<Byte<C::Bit>> {
    let mut chosen = vec![[c.constant(false); 8]; width];
    for (marked, row) in marker(c, index).into_iter().zip(rows) {
        for (target, &byte) in chosen.iter_mut().zip(row) {
            bits::xor_constant_if(c, marked, target, byte.into());
        }
    }
    chosen
}

/// Drops a binary `count` of leading bytes, and appends as many zeros.
pub fn shift<C: Circuit>(c: &mut C, bytes: &mut [Byte<C::Bit>], count: &[C::Bit]) {
    for (stage, &moves) in count.iter().enumerate() {
        for place in 0..bytes.len() {
            let later = bytes
                .get(place + (1 << stage))
                .copied()
                .unwrap_or([c.constant(false); 8]);
            bits::replace_if(c, moves, &mut bytes[place], &later);
        }
    }
}

pub(crate) fn strip_zeros_by_gates<C: Circuit>(
    c: &mut C,
    bytes: &[Byte<C::Bit>],
    count: &[C::Bit],
) -> Vec<Byte<C::Bit>> {
    for (dropped, byte) in before(c, count).into_iter().zip(bytes) {
        bits::assert_zero_if(c, dropped, byte);
    }
    let binary: [C::Bit; 32] = value_at(c, count, |place| place);
    let mut stripped = bytes.to_vec();
    shift(c, &mut stripped, &binary[..position_bits(count.len())]);
    stripped
}

/// The width of a binary position among `places`.
pub fn position_bits(places: usize) -> usize {
    places.next_power_of_two().ilog2() as usize
}
