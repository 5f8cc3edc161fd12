//! "This content is one whole DNS query with one question" (RFC 7858, RFC 1035 and RFC 6891).

use veilgate_circuit::numbers::{decrement_if, from_big_endian, widen};
use veilgate_circuit::select::{byte_at, value_at};
use veilgate_circuit::{Byte, Circuit, bits};

use crate::inner::Content;
use crate::names::{MAX_NAME, WireName};

/// The two-byte length, then the twelve-byte header.
const NAME_START: usize = 14;
const TYPE_AND_CLASS_LEN: usize = 4;
/// An OPT record starts with the root name and type 41.
const OPT_START: [u8; 3] = [0, 0, 41];
/// Its payload size and flags follow, then the length of its options, then those.
const OPT_FIXED_LEN: usize = 11;

/// `None` if the record is too short for any query.
pub(crate) fn queried_name<'a, C: Circuit>(
    c: &mut C,
    content: &'a Content<C::Bit>,
) -> Option<WireName<'a, C::Bit>> {
    let room = content
        .bytes
        .len()
        .checked_sub(NAME_START + TYPE_AND_CLASS_LEN)
        .filter(|&room| room > 0)?;
    let (header, question) = content.bytes.split_at(NAME_START);

    // The length prefix covers the rest of the content, exactly.
    let message_len: [C::Bit; 16] = from_big_endian(&header[..2]);
    let rest_len: [C::Bit; 16] = value_at(c, &content.len, |len| {
        usize::from((len as u16).wrapping_sub(2))
    });
    bits::assert_equal(c, &message_len, &rest_len);
    bits::assert_set(c, content.present[NAME_START]);

    // It is a standard query, with one question and at most one other record, an additional one.
    bits::assert_zero(c, &header[4][3..]);
    bits::assert_bytes(c, &header[6..13], &[0, 1, 0, 0, 0, 0, 0]);
    let [has_opt, ref more_records @ ..] = header[13];
    bits::assert_zero(c, more_records);

    let name = walk_labels(c, &question[..room.min(MAX_NAME)]);

    // That record is an OPT record, right after the question.
    let opt_start: Vec<C::Bit> = name.root.iter().map(|&root| c.and(root, has_opt)).collect();
    let opt_byte = |c: &mut C, offset: usize| {
        byte_at(
            c,
            &opt_start,
            question
                .get(1 + TYPE_AND_CLASS_LEN + offset..)
                .unwrap_or_default(),
        )
    };
    for (offset, &expected) in OPT_START.iter().enumerate() {
        let byte = opt_byte(c, offset);
        bits::assert_equal_if(
            c,
            has_opt,
            &byte,
            &bits::constant::<C, 8>(c, expected.into()),
        );
    }
    let options_len: [C::Bit; 16] = from_big_endian(&[
        opt_byte(c, OPT_FIXED_LEN - 2),
        opt_byte(c, OPT_FIXED_LEN - 1),
    ]);

    // Nothing else follows. The sum has a spare bit, so it cannot wrap around.
    let question_end = value_at(c, &name.root, |root| {
        NAME_START - 2 + root + 1 + TYPE_AND_CLASS_LEN
    });
    let opt_fixed_len = value_at(c, &[has_opt], |_| OPT_FIXED_LEN);
    let options_start: [C::Bit; 17] = c.add(&question_end, &opt_fixed_len);
    let end = c.add(&options_start, &widen(c, &options_len));
    bits::assert_equal(c, &end, &widen::<C, 17>(c, &message_len));
    Some(name)
}

/// Demands that `bytes` start with labels of at most 63 bytes, so no pointer, and then the root.
fn walk_labels<'a, C: Circuit>(c: &mut C, bytes: &'a [Byte<C::Bit>]) -> WireName<'a, C::Bit> {
    let mut name = WireName {
        bytes,
        in_label: Vec::new(),
        label_start: Vec::new(),
        root: Vec::new(),
    };
    let mut left_in_label = [c.constant(false); 6];
    let mut unfinished = c.constant(true);
    let mut at_length = c.constant(true);
    let mut in_label = c.constant(false);
    for byte in bytes {
        let (length, kind) = byte
            .split_first_chunk()
            .expect("a byte has more than six bits");
        bits::assert_zero_if(c, at_length, kind);
        let length: [C::Bit; 6] = bits::keep_if(c, at_length, length);
        bits::xor_into(c, &mut left_in_label, &length);

        // Count the next byte off, and undo that if the count was zero: it is then all ones.
        let label_ends = decrement_if(c, c.constant(true), &mut left_in_label);
        bits::xor_constant_if(c, label_ends, &mut left_in_label, 0b11_1111);
        let root = c.and(at_length, label_ends);
        name.in_label.push(in_label);
        name.label_start.push(c.xor(at_length, root));
        name.root.push(root);

        unfinished = c.xor(unfinished, root);
        in_label = c.not(label_ends);
        at_length = c.xor(unfinished, in_label);
    }
    bits::assert_zero(c, &[unfinished]);
    name
}
