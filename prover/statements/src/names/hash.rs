//! The tree's hash, in the clear and in the circuit: Davies–Meyer on AES.
//!
//! The gateway builds the tree, so an agent gains only from a second preimage. A salt, new for each
//! tree, goes into every cipher key, so a list's author cannot plant a collision. A leaf is a chain
//! of AES-256 steps from its last chunk to its first, which lets a proof skip the chunks that its
//! name cannot reach. A node is one AES-128 step. The depth is fixed, so neither can
//! pass for the other. Any leaf will do as a target: among `n`, a forgery takes `2^128 / n` tries.

use std::array;

use aes::cipher::consts::U16;
use aes::cipher::{BlockCipherEncrypt, KeyInit};
use aes::{Aes128Enc, Aes256Enc};
use veilgate_circuit::aes::{RoundKeys, State};
use veilgate_circuit::{Byte, Circuit, bits};

use super::MAX_NAME;
use super::leaf::RANGES_LEN;

pub(super) type Digest = [u8; 16];

pub(super) const CHUNK_LEN: usize = 32;
const LEAF_CHUNKS: usize = (RANGES_LEN + MAX_NAME).div_ceil(CHUNK_LEN);
pub(super) const LEAF_LEN: usize = LEAF_CHUNKS * CHUNK_LEN;
const MAX_LEVELS: usize = 32;

#[derive(Clone)]
pub(super) struct TreeHash {
    chunk_salts: [[u8; CHUNK_LEN]; LEAF_CHUNKS],
    level_salts: [Digest; MAX_LEVELS],
    /// The state of a leaf that has only zeros from each chunk on.
    zero_tails: [Digest; LEAF_CHUNKS + 1],
}

impl TreeHash {
    pub(super) fn new(salt: &[u8; 32]) -> Self {
        let mut hash = Self {
            chunk_salts: Default::default(),
            level_salts: Default::default(),
            zero_tails: Default::default(),
        };
        let mut salts = blake3::Hasher::new_derive_key("veilgate name tree salts 1")
            .update(salt)
            .finalize_xof();
        salts.fill(hash.chunk_salts.as_flattened_mut());
        salts.fill(hash.level_salts.as_flattened_mut());
        for chunk in (0..LEAF_CHUNKS).rev() {
            hash.zero_tails[chunk] = step::<Aes256Enc, _>(
                &[0; CHUNK_LEN],
                &hash.chunk_salts[chunk],
                hash.zero_tails[chunk + 1],
            );
        }
        hash
    }

    /// The state once all chunks from `first` on are hashed. The leaf is zero from `used` bytes on.
    pub(super) fn leaf_from(&self, leaf: &[u8; LEAF_LEN], used: usize, first: usize) -> Digest {
        let end = used.div_ceil(CHUNK_LEN).max(first);
        (first..end)
            .rev()
            .fold(self.zero_tails[end], |state, chunk| {
                step::<Aes256Enc, _>(&leaf.as_chunks().0[chunk], &self.chunk_salts[chunk], state)
            })
    }

    pub(super) fn node(&self, level: usize, left: &Digest, right: Digest) -> Digest {
        step::<Aes128Enc, _>(left, &self.level_salts[level], right)
    }

    /// A leaf's digest, from its first whole chunks and the state of the rest.
    pub(super) fn leaf_in<C: Circuit>(
        &self,
        c: &mut C,
        head: &[Byte<C::Bit>],
        rest: State<C::Bit>,
    ) -> State<C::Bit> {
        let chunks = head.chunks(CHUNK_LEN).zip(&self.chunk_salts);
        chunks
            .rev()
            .fold(rest, |state, (chunk, salt)| step_in(c, chunk, salt, &state))
    }

    pub(super) fn node_in<C: Circuit>(
        &self,
        c: &mut C,
        level: usize,
        left: &State<C::Bit>,
        right: &State<C::Bit>,
    ) -> State<C::Bit> {
        step_in(c, left, &self.level_salts[level], right)
    }
}

fn step<A, const N: usize>(key: &[u8; N], salt: &[u8; N], state: Digest) -> Digest
where
    A: KeyInit + BlockCipherEncrypt<BlockSize = U16>,
{
    let key: [u8; N] = array::from_fn(|index| key[index] ^ salt[index]);
    let mut block = state.into();
    A::new_from_slice(&key)
        .expect("the key has the cipher's length")
        .encrypt_block(&mut block);
    array::from_fn(|index| block[index] ^ state[index])
}

fn step_in<C: Circuit>(
    c: &mut C,
    key: &[Byte<C::Bit>],
    salt: &[u8],
    state: &State<C::Bit>,
) -> State<C::Bit> {
    let mut key = key.to_vec();
    bits::xor_public(c, &mut key, salt);
    let mut block = RoundKeys::new(c, &key).encrypt(c, state);
    bits::xor_into(c, block.as_flattened_mut(), state.as_flattened());
    block
}
