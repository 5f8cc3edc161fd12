//! AES-128 and AES-256 encryption (FIPS 197).

use std::array;

use crate::{Byte, Circuit, Wiped, Wire, bits};

pub const BLOCK_LEN: usize = 16;
/// The constant of the S-box's affine map.
pub const SBOX_CONSTANT: u8 = 0x63;

/// A block, column by column.
pub type State<B> = [Byte<B>; BLOCK_LEN];

/// The product in AES's field.
pub const fn multiply(mut a: u8, b: u8) -> u8 {
    let (mut product, mut bit) = (0, 0);
    while bit < 8 {
        product ^= a * (b >> bit & 1);
        a = (a << 1) ^ ((a >> 7) * 0x1b);
        bit += 1;
    }
    product
}

/// The inverse in AES's field, as the 254th power, so that zero stays zero.
pub const fn invert(value: u8) -> u8 {
    let (mut power, mut step) = (1, 0);
    while step < 7 {
        power = multiply(power, value);
        power = multiply(power, power);
        step += 1;
    }
    power
}

/// The linear part of the S-box's affine map.
pub const fn smear(value: u8) -> u8 {
    value
        ^ value.rotate_left(1)
        ^ value.rotate_left(2)
        ^ value.rotate_left(3)
        ^ value.rotate_left(4)
}

/// `y` is the inverse of `x`, or both are zero, exactly if `x·y·x = x` and `x·y·y = y`.
pub(crate) fn sbox_by_gates<C: Circuit>(c: &mut C, x: &Byte<C::Bit>) -> Byte<C::Bit> {
    let y = bits::witness(c, invert(bits::peek(c, x) as u8).into());
    let product = multiply_wires(c, x, &y);
    // The product is 0 or 1, which turns each equation into one gate a bit.
    bits::assert_zero(c, &product[1..]);
    for &bit in x.iter().chain(&y) {
        c.assert_and(product[0], bit, bit);
    }
    let mut output = bits::constant(c, SBOX_CONSTANT.into());
    for (place, &bit) in y.iter().enumerate() {
        bits::xor_constant_if(c, bit, &mut output, smear(1 << place).into());
    }
    output
}

fn multiply_wires<C: Circuit>(c: &mut C, a: &Byte<C::Bit>, b: &Byte<C::Bit>) -> Byte<C::Bit> {
    b.iter().rev().fold([c.constant(false); 8], |sum, &bit| {
        let (doubled, term) = (double(c, &sum), bits::keep_if(c, bit, a));
        bits::xor(c, &doubled, &term)
    })
}

#[inline(always)]
fn double<C: Circuit>(c: &mut C, a: &Byte<C::Bit>) -> Byte<C::Bit> {
    let top = a[7];
    [
        top,
        c.xor(a[0], top),
        a[1],
        c.xor(a[2], top),
        c.xor(a[3], top),
        a[4],
        a[5],
        a[6],
    ]
}

pub struct RoundKeys<B: Wire>(Wiped<B>);

/// The S-box outputs of the first two rounds, which similar blocks share in part.
type EarlyRounds<B> = [State<B>; 2];

impl<B: Wire> RoundKeys<B> {
    /// Expands a key of 16 or 32 bytes.
    pub fn new<C: Circuit<Bit = B>>(c: &mut C, key: &[Byte<B>]) -> Self {
        assert!(matches!(key.len(), 16 | 32));
        let len = BLOCK_LEN * (key.len() / 4 + 7);
        let mut bytes = Wiped::new(Vec::with_capacity(len));
        bytes.extend_from_slice(key);
        let mut round_constant = 1;
        for start in (key.len()..len).step_by(4) {
            let previous = &bytes[start - 4..];
            let mut word = [previous[0], previous[1], previous[2], previous[3]];
            if start % BLOCK_LEN == 0 {
                word.iter_mut().for_each(|byte| *byte = c.sbox(byte));
            }
            if start % key.len() == 0 {
                word.rotate_left(1);
                bits::xor_public(c, &mut word, &[round_constant]);
                round_constant = multiply(round_constant, 2);
            }
            bits::xor_into(
                c,
                word.as_flattened_mut(),
                bytes[start - key.len()..].as_flattened(),
            );
            bytes.extend_from_slice(&word);
        }
        Self(bytes)
    }

    pub fn encrypt<C: Circuit<Bit = B>>(&self, c: &mut C, block: &State<B>) -> State<B> {
        self.encrypt_sharing(c, block, u16::MAX, &mut [*block; 2])
    }

    /// The key stream for a 12-byte nonce and big-endian counters from `first` on, as in GCM.
    pub fn counter_stream<C: Circuit<Bit = B>>(
        &self,
        c: &mut C,
        nonce: &[Byte<B>; 12],
        first: u32,
        len: usize,
    ) -> Vec<Byte<B>> {
        let mut block = [nonce[0]; BLOCK_LEN];
        block[..12].copy_from_slice(nonce);
        let mut early = [block; 2];
        let mut stream = Vec::with_capacity(len.next_multiple_of(BLOCK_LEN));
        for counter in (first..).take(len.div_ceil(BLOCK_LEN)) {
            block[12..].copy_from_slice(&bits::constant_bytes(c, &counter.to_be_bytes()));
            let only_last_byte_changed = counter != first && counter % 256 != 0;
            let changed = if only_last_byte_changed {
                1 << 15
            } else {
                u16::MAX
            };
            stream.extend_from_slice(&self.encrypt_sharing(c, &block, changed, &mut early));
        }
        stream.truncate(len);
        stream
    }

    /// `changed` has a bit for each byte that differs from the block that `early` came from.
    fn encrypt_sharing<C: Circuit<Bit = B>>(
        &self,
        c: &mut C,
        block: &State<B>,
        mut changed: u16,
        early: &mut EarlyRounds<B>,
    ) -> State<B> {
        let keys: &[State<B>] = self.0.as_chunks().0;
        let mut state = *block;
        bits::xor_into(c, state.as_flattened_mut(), keys[0].as_flattened());
        let mut late = state;
        for (round, key) in keys[1..].iter().enumerate() {
            // Two rounds spread any change over the whole block.
            let substituted = early.get_mut(round).unwrap_or(&mut late);
            for place in (0..BLOCK_LEN).filter(|place| changed >> place & 1 == 1) {
                substituted[place] = c.sbox(&state[place]);
            }
            let mut spread = 0;
            for column in 0..4 {
                let sources: [usize; 4] = array::from_fn(|row| (4 * column + 5 * row) % BLOCK_LEN);
                if sources.iter().any(|source| changed >> source & 1 == 1) {
                    spread |= 0xf << (4 * column);
                }
                let shifted = sources.map(|source| &substituted[source]);
                let (target, key) = (&mut state[4 * column..][..4], &key[4 * column..][..4]);
                if round + 2 == keys.len() {
                    (0..4).for_each(|row| target[row] = bits::xor(c, shifted[row], &key[row]));
                } else {
                    mix_column_and_add_key(c, shifted, key, target);
                }
            }
            changed = spread;
        }
        state
    }
}

#[inline(always)]
fn mix_column_and_add_key<C: Circuit>(
    c: &mut C,
    column: [&Byte<C::Bit>; 4],
    key: &[Byte<C::Bit>],
    target: &mut [Byte<C::Bit>],
) {
    for row in 0..4 {
        let [own, next, opposite, previous] = [0, 1, 2, 3].map(|step| column[(row + step) % 4]);
        let pair = bits::xor(c, own, next);
        let mut mixed = double(c, &pair);
        for other in [next, opposite, previous, &key[row]] {
            bits::xor_into(c, &mut mixed, other);
        }
        target[row] = mixed;
    }
}
