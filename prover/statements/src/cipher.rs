//! Record decryption in the circuit (RFC 8446, sections 5.2 and 5.3).
//!
//! Tags are not proved. A server ends the connection at a wrong one, unless it is skipping early
//! data, and a hello that offers early data never gets this far.

use std::array;

use veilgate_circuit::aes::{self, RoundKeys};
use veilgate_circuit::numbers::{to_big_endian, widen};
use veilgate_circuit::{Byte, Circuit, Unprovable, Wiped, Wire, bits, chacha};
use veilgate_tls::{ContentType, IV_LEN, Suite, TAG_LEN, record};
use zeroize::Zeroizing;

/// What lies between an encrypted record's header and its tag: at least the content type.
pub(crate) fn ciphertext(record: &[u8]) -> Result<&[u8], Unprovable> {
    match record::split(record) {
        Ok((header, body))
            if header.content_type == ContentType::ApplicationData && body.len() > TAG_LEN =>
        {
            Ok(&body[..body.len() - TAG_LEN])
        }
        _ => Err(Unprovable("not one encrypted record")),
    }
}

/// The length of a key stream block.
pub(crate) fn block_len(suite: Suite) -> usize {
    match suite {
        Suite::Aes128GcmSha256 | Suite::Aes256GcmSha384 => aes::BLOCK_LEN,
        Suite::ChaCha20Poly1305Sha256 => chacha::BLOCK_LEN,
    }
}

pub(crate) struct Cipher<B: Wire> {
    key: Key<B>,
    iv: Zeroizing<[Byte<B>; IV_LEN]>,
}

enum Key<B: Wire> {
    Aes(RoundKeys<B>),
    ChaCha(Wiped<B>),
}

impl<B: Wire> Cipher<B> {
    pub(crate) fn new<C: Circuit<Bit = B>>(
        c: &mut C,
        suite: Suite,
        key: Wiped<B>,
        iv: &[Byte<B>],
    ) -> Self {
        let key = match suite {
            Suite::Aes128GcmSha256 | Suite::Aes256GcmSha384 => Key::Aes(RoundKeys::new(c, &key)),
            Suite::ChaCha20Poly1305Sha256 => Key::ChaCha(key),
        };
        Self {
            key,
            iv: Zeroizing::new(array::from_fn(|index| iv[index])),
        }
    }

    pub(crate) fn decrypt<C: Circuit<Bit = B>>(
        &self,
        c: &mut C,
        number: u64,
        ciphertext: &[u8],
    ) -> Vec<Byte<B>> {
        let nonce = self.nonce(c, &bits::constant::<C, 64>(c, number));
        let mut stream = match &self.key {
            Key::Aes(keys) => {
                keys.counter_stream(c, &nonce, self.first_counter(), ciphertext.len())
            }
            Key::ChaCha(key) => (self.first_counter()..)
                .take(ciphertext.len().div_ceil(chacha::BLOCK_LEN))
                .flat_map(|counter| {
                    chacha::block(c, key, &bits::constant(c, counter.into()), &nonce)
                })
                .take(ciphertext.len())
                .collect(),
        };
        bits::xor_public(c, &mut stream, ciphertext);
        stream
    }

    /// The key stream of a secret record `number`, for `blocks` blocks from a secret one on.
    pub(crate) fn stream_at<C: Circuit<Bit = B>>(
        &self,
        c: &mut C,
        number: &[B],
        first_block: &[B],
        blocks: usize,
    ) -> Vec<Byte<B>> {
        let nonce = self.nonce(c, number);
        let mut stream = Vec::new();
        for step in (self.first_counter()..).take(blocks) {
            let counter: [B; 32] = c.add(&widen(c, first_block), &bits::constant(c, step.into()));
            match &self.key {
                Key::Aes(keys) => {
                    let block: Vec<_> = nonce.into_iter().chain(to_big_endian(&counter)).collect();
                    stream.extend(keys.encrypt(c, &block.as_chunks().0[0]));
                }
                Key::ChaCha(key) => stream.extend(chacha::block(c, key, &counter, &nonce)),
            }
        }
        stream
    }

    /// Lower counters make the tag.
    fn first_counter(&self) -> u32 {
        match self.key {
            Key::Aes(_) => 2,
            Key::ChaCha(_) => 1,
        }
    }

    fn nonce<C: Circuit<Bit = B>>(&self, c: &mut C, number: &[B]) -> [Byte<B>; IV_LEN] {
        let mut nonce = *self.iv;
        for (byte, digit) in nonce.iter_mut().rev().zip(number.chunks(8)) {
            bits::xor_into(c, byte, digit);
        }
        nonce
    }
}
