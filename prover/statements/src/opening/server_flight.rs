//! "The server's flight decrypts to this `verify_data` somewhere."
//!
//! Where is secret, since it would show how the server pads. Each piece is a window on one record.
//! All choices of up to four windows and their seams make fewer than 2^104 strings, so hitting one
//! with a MAC of 256 bits or more takes the real key and the real transcript.

use veilgate_circuit::select::{before, look_up, marker, position_bits, shift};
use veilgate_circuit::{Byte, Circuit, bits};
use veilgate_tls::Suite;

use crate::cipher::{Cipher, block_len};

/// A row starts with its record's number and its first block's, in two little-endian bytes each.
const ROW_HEADER_LEN: usize = 4;

/// Where a run of the `verify_data` lies.
#[derive(Clone, Copy, Default)]
pub(super) struct Piece {
    /// Its start within the `verify_data`.
    pub(super) start: usize,
    pub(super) record: usize,
    pub(super) offset: usize,
}

/// The flight as a public table, with a row for each key stream block. A row holds enough
/// ciphertext for a window that starts anywhere in that block.
pub(super) struct Flight {
    block_len: usize,
    blocks_per_row: usize,
    rows: Vec<Vec<u8>>,
    /// The first row of each record.
    record_rows: Vec<usize>,
}

impl Flight {
    pub(super) fn new(suite: Suite, ciphertexts: &[&[u8]]) -> Self {
        let block_len = block_len(suite);
        let blocks_per_row = (block_len - 1 + suite.hash_len()).div_ceil(block_len);
        let mut flight = Self {
            block_len,
            blocks_per_row,
            rows: Vec::new(),
            record_rows: Vec::new(),
        };
        for (number, ciphertext) in (0u16..).zip(ciphertexts) {
            flight.record_rows.push(flight.rows.len());
            for (block, start) in (0u16..).zip((0..ciphertext.len()).step_by(block_len)) {
                let end = ciphertext.len().min(start + blocks_per_row * block_len);
                flight.rows.push(
                    [
                        &number.to_le_bytes(),
                        &block.to_le_bytes(),
                        &ciphertext[start..end],
                    ]
                    .concat(),
                );
            }
        }
        flight
    }

    pub(super) fn assert_holds<C: Circuit>(
        &self,
        c: &mut C,
        cipher: &Cipher<C::Bit>,
        verify_data: &[Byte<C::Bit>],
        pieces: u8,
        known: &[Piece],
    ) {
        let len = verify_data.len();
        // Spare pieces repeat the last one.
        let piece = |index: usize| {
            known
                .get(index)
                .or(known.last())
                .copied()
                .unwrap_or_default()
        };
        let mut found = self.window(c, cipher, len, piece(0));
        for piece in (1..pieces.into()).map(piece) {
            let window = self.window(c, cipher, len, piece);
            let seam: [C::Bit; 6] = bits::witness(c, piece.start as u64);
            let seam = marker(c, &seam);
            for ((earlier, found), byte) in
                before(c, &seam).into_iter().zip(&mut found).zip(&window)
            {
                let in_piece = c.not(earlier);
                bits::replace_if(c, in_piece, found, byte);
            }
        }
        bits::assert_equal(c, found.as_flattened(), verify_data.as_flattened());
    }

    /// `len` bytes of plaintext, placed so that the piece lies where it does in the `verify_data`.
    fn window<C: Circuit>(
        &self,
        c: &mut C,
        cipher: &Cipher<C::Bit>,
        len: usize,
        piece: Piece,
    ) -> Vec<Byte<C::Bit>> {
        let index = self
            .record_rows
            .get(piece.record)
            .map_or(0, |first| first + piece.offset / self.block_len);
        let index: Vec<C::Bit> = (0..position_bits(self.rows.len()))
            .map(|bit| c.witness(index >> bit & 1 == 1))
            .collect();
        let width = ROW_HEADER_LEN + self.blocks_per_row * self.block_len;
        let row = look_up(c, self.rows.iter().map(Vec::as_slice), width, &index);
        let (header, ciphertext) = row.split_at(ROW_HEADER_LEN);
        let (number, first_block) = header.as_flattened().split_at(16);
        let mut plaintext = cipher.stream_at(c, number, first_block, self.blocks_per_row);
        bits::xor_into(c, plaintext.as_flattened_mut(), ciphertext.as_flattened());

        // A later piece's window starts before its record does.
        let mut window = [vec![[c.constant(false); 8]; len], plaintext].concat();
        let distance: [C::Bit; 7] = bits::witness(
            c,
            (len + piece.offset % self.block_len).saturating_sub(piece.start) as u64,
        );
        shift(c, &mut window, &distance);
        window.truncate(len);
        window
    }
}
