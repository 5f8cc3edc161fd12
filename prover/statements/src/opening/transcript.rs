//! The end of a transcript whose content and length are both secret.
//!
//! The prover gives the hash state after the last whole block, and the bytes since. The padding is
//! computed here, so another state, tail or length with the same digest would be a collision of the
//! compression function.

use veilgate_circuit::numbers::{to_big_endian, widen};
use veilgate_circuit::select::{before, marker, position_bits, shift, value_at};
use veilgate_circuit::sha2::Hash;
use veilgate_circuit::{Byte, Circuit, Plain, Wiped, Wire, bits};

/// Enough for the length in bits of two hellos and a flight of any allowed size.
const LENGTH_BITS: usize = 32;

#[derive(Default)]
pub(super) struct TranscriptEnd {
    state: Vec<u8>,
    tail: Vec<u8>,
    len: usize,
}

impl TranscriptEnd {
    pub(super) fn of(hash: Hash, transcript: &[u8]) -> Self {
        // Hash libraries hide their state, and the gadget is quick enough in the clear.
        let c = &mut Plain::default();
        let blocks = transcript.chunks_exact(hash.block_len());
        let tail = blocks.remainder().to_vec();
        let initial = Wiped::new(bits::constant_bytes(c, &hash.initial_state()));
        let state = blocks.fold(initial, |state, block| {
            hash.compress(c, &state, &bits::constant_bytes(c, block))
        });
        Self {
            state: bits::peek_bytes(c, &state),
            tail,
            len: transcript.len(),
        }
    }
}

pub(super) struct Transcript<B> {
    hash: Hash,
    state: Vec<Byte<B>>,
    /// One block, with zeros after the transcript's end.
    tail: Vec<Byte<B>>,
    /// Marks the tail's length.
    tail_len: Vec<B>,
    /// The whole transcript's length in bytes.
    len: [B; LENGTH_BITS - 3],
}

impl<B: Wire> Transcript<B> {
    pub(super) fn new<C: Circuit<Bit = B>>(c: &mut C, hash: Hash, known: &TranscriptEnd) -> Self {
        let state = bits::witness_bytes(c, &known.state, hash.state_len());
        let tail = bits::witness_bytes(c, &known.tail, hash.block_len());
        let len: [B; LENGTH_BITS - 3] = bits::witness(c, known.len as u64);
        let tail_len = marker(c, &len[..position_bits(hash.block_len())]);
        for (present, byte) in before(c, &tail_len).into_iter().zip(&tail) {
            let absent = c.not(present);
            bits::assert_zero_if(c, absent, byte);
        }
        Self {
            hash,
            state,
            tail,
            tail_len,
            len,
        }
    }

    /// The digest of the transcript and `message`, which is short enough to pad within one block.
    pub(super) fn hash_with<C: Circuit<Bit = B>>(
        &self,
        c: &mut C,
        message: &[Byte<B>],
    ) -> Wiped<B> {
        let block_len = self.hash.block_len();
        assert!(message.len() <= self.hash.max_in_last_block());

        // The message and the padding's first byte go right after the tail.
        let mut blocks = [message, &[bits::constant(c, 0x80)]].concat();
        blocks.resize(2 * block_len, [c.constant(false); 8]);
        blocks.reverse();
        shift(c, &mut blocks, &self.len[..position_bits(block_len)]);
        blocks.reverse();
        bits::xor_into(c, blocks.as_flattened_mut(), self.tail.as_flattened());

        // The length in bits ends the first block if there is room, else the second.
        let len = c.add(&self.len, &bits::constant(c, message.len() as u64));
        let mut bit_len: [B; LENGTH_BITS] = widen(c, &len);
        bit_len.rotate_right(3);
        let [fits] = value_at(c, &self.tail_len, |tail| {
            usize::from(tail + message.len() <= self.hash.max_in_last_block())
        });
        for (block, bit_len) in blocks
            .chunks_mut(block_len)
            .zip([bits::keep_if(c, fits, &bit_len), bit_len])
        {
            for (byte, digit) in block[block_len - LENGTH_BITS / 8..]
                .iter_mut()
                .zip(to_big_endian(&bit_len))
            {
                bits::xor_into(c, byte, &digit);
            }
        }

        let after_one = self.hash.compress(c, &self.state, &blocks[..block_len]);
        let mut digest = self.hash.compress(c, &after_one, &blocks[block_len..]);
        bits::replace_if(c, fits, digest.as_flattened_mut(), after_one.as_flattened());
        digest.truncate(self.hash.digest_len());
        digest
    }
}

#[cfg(test)]
mod tests {
    use veilgate_tls::Suite;

    use super::*;
    use crate::schedule::hash_of;

    #[test]
    fn every_tail_length_hashes_as_openssl_does() {
        for suite in [Suite::Aes128GcmSha256, Suite::Aes256GcmSha384] {
            let hash = hash_of(suite);
            let text: Vec<u8> = (0..400).map(|index| (index * 7 + 1) as u8).collect();
            for len in hash.block_len()..2 * hash.block_len() {
                let c = &mut Plain::default();
                let transcript = Transcript::new(c, hash, &TranscriptEnd::of(hash, &text[..len]));
                for more in [0, 4 + suite.hash_len()] {
                    let digest =
                        transcript.hash_with(c, &bits::constant_bytes(c, &text[len..len + more]));
                    assert_eq!(
                        bits::peek_bytes(c, &digest),
                        suite.hash(&text[..len + more]),
                        "{len}+{more}"
                    );
                }
                assert!(c.satisfied());
            }
        }
    }

    #[test]
    fn bytes_past_the_end_cannot_alter_the_message_that_follows() {
        let mut end = TranscriptEnd::of(Hash::Sha256, &[1; 70]);
        end.tail.push(1);
        let c = &mut Plain::default();
        Transcript::new(c, Hash::Sha256, &end);
        assert!(!c.satisfied());
    }
}
