//! SHA-256 and SHA-384 (FIPS 180-4), and HMAC (RFC 2104). A hash state is its big-endian bytes.

use std::array;

use crate::numbers::{from_big_endian, majority, to_big_endian};
use crate::{Byte, Circuit, Wiped, Wire, bits};

mod constants;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hash {
    Sha256,
    Sha384,
}

impl Hash {
    pub fn digest_len(self) -> usize {
        match self {
            Self::Sha256 => 32,
            Self::Sha384 => 48,
        }
    }

    pub fn block_len(self) -> usize {
        match self {
            Self::Sha256 => 64,
            Self::Sha384 => 128,
        }
    }

    pub fn state_len(self) -> usize {
        self.block_len() / 2
    }

    /// The longest message that leaves room in its block for the padding.
    pub fn max_in_last_block(self) -> usize {
        self.block_len() - self.block_len() / 8 - 1
    }

    pub fn initial_state(self) -> Vec<u8> {
        let words = match self {
            Self::Sha256 => &constants::INITIAL[..8],
            Self::Sha384 => &constants::INITIAL[8..],
        };
        words
            .iter()
            .flat_map(|word| word.to_be_bytes().into_iter().take(self.state_len() / 8))
            .collect()
    }

    pub fn compress<C: Circuit>(
        self,
        c: &mut C,
        state: &[Byte<C::Bit>],
        block: &[Byte<C::Bit>],
    ) -> Wiped<C::Bit> {
        assert_eq!(
            (state.len(), block.len()),
            (self.state_len(), self.block_len())
        );
        match self {
            Self::Sha256 => SHA256.compress(c, state, block),
            Self::Sha384 => SHA512.compress(c, state, block),
        }
    }

    /// The digest of one block, which gave `state`, and then `message`.
    fn finish_after_block<C: Circuit>(
        self,
        c: &mut C,
        state: &[Byte<C::Bit>],
        message: &[Byte<C::Bit>],
    ) -> Wiped<C::Bit> {
        let block_len = self.block_len();
        let padded_len =
            (message.len() + block_len - self.max_in_last_block()).next_multiple_of(block_len);
        let mut padding = vec![0; padded_len - message.len() - 8];
        padding[0] = 0x80;
        padding.extend((8 * (block_len + message.len()) as u64).to_be_bytes());
        let padded = Wiped::new([message, &bits::constant_bytes(c, &padding)].concat());
        let mut digest = padded
            .chunks(block_len)
            .fold(Wiped::new(state.to_vec()), |state, block| {
                self.compress(c, &state, block)
            });
        digest.truncate(self.digest_len());
        digest
    }
}

/// An HMAC key, with both of its pads hashed once for all messages.
pub struct Hmac<B: Wire> {
    hash: Hash,
    inner: Wiped<B>,
    outer: Wiped<B>,
}

impl<B: Wire> Hmac<B> {
    /// The key must fit in one block.
    pub fn new<C: Circuit<Bit = B>>(c: &mut C, hash: Hash, key: &[Byte<B>]) -> Self {
        assert!(key.len() <= hash.block_len());
        let initial = bits::constant_bytes(c, &hash.initial_state());
        let [inner, outer] = [0x36, 0x5c].map(|pad| {
            let mut block = Wiped::new(bits::constant_bytes(c, &vec![pad; hash.block_len()]));
            bits::xor_into(c, block.as_flattened_mut(), key.as_flattened());
            hash.compress(c, &initial, &block)
        });
        Self { hash, inner, outer }
    }

    pub fn mac<C: Circuit<Bit = B>>(&self, c: &mut C, message: &[Byte<B>]) -> Wiped<B> {
        let inner = self.hash.finish_after_block(c, &self.inner, message);
        self.hash.finish_after_block(c, &self.outer, &inner)
    }
}

/// The compression function on words of `W` bits.
struct Family<const W: usize> {
    rounds: usize,
    /// Σ0 and Σ1: three rotations each.
    big_sigma: [[usize; 3]; 2],
    /// σ0 and σ1: two rotations and a shift each.
    small_sigma: [[usize; 3]; 2],
}

const SHA256: Family<32> = Family {
    rounds: 64,
    big_sigma: [[2, 13, 22], [6, 11, 25]],
    small_sigma: [[7, 18, 3], [17, 19, 10]],
};
const SHA512: Family<64> = Family {
    rounds: 80,
    big_sigma: [[28, 34, 39], [14, 18, 41]],
    small_sigma: [[1, 8, 7], [19, 61, 6]],
};

impl<const W: usize> Family<W> {
    fn compress<C: Circuit>(
        &self,
        c: &mut C,
        state: &[Byte<C::Bit>],
        block: &[Byte<C::Bit>],
    ) -> Wiped<C::Bit> {
        let start: [[C::Bit; W]; 8] =
            array::from_fn(|word| from_big_endian(&state[word * W / 8..][..W / 8]));
        let mut schedule: [[C::Bit; W]; 16] =
            array::from_fn(|word| from_big_endian(&block[word * W / 8..][..W / 8]));
        let mut words = start;
        for round in 0..self.rounds {
            if round >= 16 {
                let back = |steps: usize| &schedule[(round - steps) % 16];
                let early = sigma(c, back(15), self.small_sigma[0], true);
                let late = sigma(c, back(2), self.small_sigma[1], true);
                schedule[round % 16] = sum(c, back(16), [&early, back(7), &late]);
            }
            // The variables stay in place, and their names move on by one each round.
            let place = |variable: usize| (variable + 8 - round % 8) % 8;
            let [a, b, third, d, e, f, g, h] = array::from_fn(|variable| &words[place(variable)]);
            let mut choice = *g;
            for bit in 0..W {
                bits::replace_if(c, e[bit], &mut choice[bit..=bit], &f[bit..=bit]);
            }
            let constant = bits::constant(c, constants::ROUND[round] >> (64 - W));
            let mixed_e = sigma(c, e, self.big_sigma[1], false);
            let first = sum(c, h, [&mixed_e, &choice, &constant, &schedule[round % 16]]);
            let vote = array::from_fn(|bit| majority(c, a[bit], b[bit], third[bit]));
            let mixed_a = sigma(c, a, self.big_sigma[0], false);
            words[place(3)] = c.add(d, &first);
            words[place(7)] = sum(c, &first, [&mixed_a, &vote]);
        }
        let mut next = Wiped::new(Vec::with_capacity(W));
        for (word, start) in words.iter().zip(&start) {
            next.extend(to_big_endian(&c.add(word, start)));
        }
        next
    }
}

fn sum<C: Circuit, const W: usize, const N: usize>(
    c: &mut C,
    first: &[C::Bit; W],
    rest: [&[C::Bit; W]; N],
) -> [C::Bit; W] {
    let mut sum = c.add(first, rest[0]);
    for term in &rest[1..] {
        sum = c.add(&sum, term);
    }
    sum
}

/// The XOR of three rotations to the right, of which the last may be a shift.
fn sigma<C: Circuit, const W: usize>(
    c: &mut C,
    word: &[C::Bit; W],
    [first, second, last]: [usize; 3],
    shifts: bool,
) -> [C::Bit; W] {
    let mut mixed = array::from_fn(|bit| c.xor(word[(bit + first) % W], word[(bit + second) % W]));
    bits::xor_into(c, &mut mixed, &word[last..]);
    if !shifts {
        bits::xor_into(c, &mut mixed[W - last..], word);
    }
    mixed
}
