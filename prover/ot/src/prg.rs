//! AES in counter mode, as a generator of pseudorandom blocks.

use aes::Aes128Enc;
use aes::cipher::{Array, BlockCipherEncrypt, KeyInit};

use crate::Block;

pub struct Prg(Aes128Enc);

impl Prg {
    pub fn new(seed: [u8; 16]) -> Self {
        Self(Aes128Enc::new(&seed.into()))
    }

    /// Writes the stream's first blocks.
    pub fn fill(&self, output: &mut [Block]) {
        count_from(0, output);
        self.0.encrypt_blocks(as_cipher_blocks(output));
    }

    /// Like `fill`, with counters that many generators share.
    pub(crate) fn fill_at(&self, counters: &[Block], output: &mut [Block]) {
        let counters = Array::cast_slice_from_core(bytemuck::cast_slice(counters));
        self.0
            .encrypt_blocks_b2b(counters, as_cipher_blocks(output))
            .expect("one counter for each block");
    }
}

pub(crate) fn count_from(first: u128, counters: &mut [Block]) {
    for (counter, number) in counters.iter_mut().zip(first..) {
        *counter = Block::new(number);
    }
}

fn as_cipher_blocks(blocks: &mut [Block]) -> &mut [aes::Block] {
    Array::cast_slice_from_core_mut(bytemuck::cast_slice_mut(blocks))
}
