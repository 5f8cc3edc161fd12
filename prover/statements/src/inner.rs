//! A record's plaintext: content, one type byte, then zeros (RFC 8446, section 5.2).

use veilgate_circuit::{Byte, Circuit, Wire, bits};
use veilgate_tls::ContentType;

/// Content of a secret length.
pub(crate) struct Content<B> {
    /// As many bytes as the content could have.
    pub(crate) bytes: Vec<Byte<B>>,
    /// For each byte, whether it belongs to the content.
    pub(crate) present: Vec<B>,
    /// Marks the content's length, from zero to `bytes.len()`.
    pub(crate) len: Vec<B>,
}

impl<B: Wire> Content<B> {
    /// Demands that `plaintext`, which is not empty, has the given type.
    pub(crate) fn of_type<C: Circuit<Bit = B>>(
        c: &mut C,
        mut plaintext: Vec<Byte<B>>,
        content_type: ContentType,
    ) -> Self {
        let known_len = plaintext
            .iter()
            .rposition(|byte| bits::peek(c, byte) != 0)
            .unwrap_or(0);
        let mut present: Vec<B> = (1..plaintext.len())
            .map(|end| c.witness(end <= known_len))
            .collect();
        present.push(c.constant(false));

        let mut len = Vec::with_capacity(plaintext.len());
        let mut previous = c.constant(true);
        for (&here, byte) in present.iter().zip(&plaintext) {
            // The content has no holes. Its type follows it, and only zeros follow the type.
            c.assert_and(here, previous, here);
            let ends_here = c.xor(previous, here);
            let mut difference = *byte;
            bits::xor_constant_if(c, ends_here, &mut difference, content_type as u64);
            let absent = c.not(here);
            bits::assert_zero_if(c, absent, &difference);
            len.push(ends_here);
            previous = here;
        }
        plaintext.pop();
        present.pop();
        Self {
            bytes: plaintext,
            present,
            len,
        }
    }

    /// Demands exactly `len` bytes, and returns them unless the record is too short for that.
    pub(crate) fn exactly<C: Circuit<Bit = B>>(&self, c: &mut C, len: usize) -> Option<&[Byte<B>]> {
        bits::assert_set(c, *self.len.get(len)?);
        Some(&self.bytes[..len])
    }
}
