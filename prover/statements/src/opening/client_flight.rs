//! "These records are whole handshake messages, and the first Finished ends the last record."
//!
//! The server changes keys after that Finished. Messages are followed by their lengths, as the
//! server follows them, so bytes that only look like a Finished count for nothing.

use veilgate_circuit::numbers::{decrement_if, equals};
use veilgate_circuit::{Byte, Circuit, Wire, bits};
use veilgate_tls::ContentType;

use super::FINISHED;
use crate::cipher::Cipher;
use crate::inner::Content;

pub(super) fn assert_complete<C: Circuit>(
    c: &mut C,
    cipher: &Cipher<C::Bit>,
    ciphertexts: &[&[u8]],
) {
    let mut parser = Parser::new(c);
    for (number, ciphertext) in (0..).zip(ciphertexts) {
        let plaintext = cipher.decrypt(c, number, ciphertext);
        let content = Content::of_type(c, plaintext, ContentType::Handshake);
        // An empty record after the Finished would shift the record numbers.
        bits::assert_zero(c, &content.len[..1]);
        for (&present, byte) in content.present.iter().zip(&content.bytes) {
            parser.read_if(c, present, byte);
        }
    }
    bits::assert_set(c, parser.done);
}

struct Parser<B> {
    /// Marks what comes next: the type, one of the three length bytes, or the body.
    next: [B; 5],
    left_in_body: [B; 16],
    in_finished: B,
    done: B,
}

impl<B: Wire> Parser<B> {
    fn new<C: Circuit<Bit = B>>(c: &C) -> Self {
        let no = c.constant(false);
        Self {
            next: bits::constant(c, 1),
            left_in_body: [no; 16],
            in_finished: no,
            done: no,
        }
    }

    fn read_if<C: Circuit<Bit = B>>(&mut self, c: &mut C, present: B, byte: &Byte<B>) {
        bits::assert_zero_if(c, present, &[self.done]);
        let read = bits::keep_if(c, present, &self.next);
        let [at_type, at_high, at_middle, at_low, in_body] = read;

        let is_finished = equals(c, byte, FINISHED.into());
        let starts_finished = c.and(at_type, is_finished);
        self.in_finished = c.xor(self.in_finished, starts_finished);

        // No message fills 64 KB, as the flight is shorter than that.
        bits::assert_zero_if(c, at_high, byte);
        let length = [
            bits::keep_if(c, at_low, byte),
            bits::keep_if(c, at_middle, byte),
        ];
        bits::xor_into(c, &mut self.left_in_body, length.as_flattened());
        decrement_if(c, in_body, &mut self.left_in_body);

        let past_header = c.xor(at_low, in_body);
        let nothing_left = equals(c, &self.left_in_body, 0);
        let ends = c.and(past_header, nothing_left);
        let continues = c.xor(past_header, ends);
        bits::xor_into(c, &mut self.next, &read);
        bits::xor_into(
            c,
            &mut self.next,
            &[ends, at_type, at_high, at_middle, continues],
        );

        let ends_finished = c.and(ends, self.in_finished);
        self.done = c.xor(self.done, ends_finished);
    }
}
