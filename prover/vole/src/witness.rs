//! The masked witness: the one part of a proof that the prover writes and the verifier reads.

use veilgate_ot::Block;

use crate::sbox;

pub(crate) trait Side {
    /// The prover's bits carry their values; the verifier's all read as zero.
    const KNOWS_VALUES: bool;

    /// The wire of the constant 1.
    fn one(&self) -> Block;

    /// Commits the lowest bit of `value` with a fresh correlation.
    fn commit(&mut self, correlation: Block, value: Block) -> Block;

    /// Commits the S-box's output for `input`, less its constant.
    fn commit_sbox(&mut self, correlations: [Block; 8], input: &[Block; 8]) -> [Block; 8];

    /// Pads the witness to a whole word, and hashes what is new since the last call.
    fn absorb_into(&mut self, transcript: &mut blake3::Hasher);
}

/// Bits travel in 32-bit words, so that a 64-bit register always has room for one more byte.
const WORD_BITS: u32 = 32;

#[derive(Default)]
pub(crate) struct Writer {
    bytes: Vec<u8>,
    absorbed: usize,
    pending: u64,
    pending_bits: u32,
}

impl From<Writer> for Vec<u8> {
    fn from(writer: Writer) -> Self {
        writer.bytes
    }
}

impl Writer {
    #[inline(always)]
    fn write(&mut self, value: u8, bits: u32) {
        self.pending |= u64::from(value) << self.pending_bits;
        self.pending_bits += bits;
        if self.pending_bits >= WORD_BITS {
            self.write_word();
        }
    }

    #[inline]
    fn write_word(&mut self) {
        self.bytes
            .extend_from_slice(&(self.pending as u32).to_le_bytes());
        self.pending >>= WORD_BITS;
        self.pending_bits = self.pending_bits.saturating_sub(WORD_BITS);
    }
}

#[inline(always)]
fn lowest_bits(blocks: &[Block; 8]) -> u8 {
    (0..8).fold(0, |byte, place| {
        byte | u8::from(blocks[place].lowest_bit()) << place
    })
}

impl Side for Writer {
    const KNOWS_VALUES: bool = true;

    #[inline(always)]
    fn one(&self) -> Block {
        Block::ONE
    }

    #[inline(always)]
    fn commit(&mut self, correlation: Block, value: Block) -> Block {
        let masked = (correlation ^ value) & Block::ONE;
        self.write(masked.lowest_bit().into(), 1);
        correlation ^ masked
    }

    #[inline(always)]
    fn commit_sbox(&mut self, correlations: [Block; 8], input: &[Block; 8]) -> [Block; 8] {
        let masked = sbox::smeared_inverse(lowest_bits(input)) ^ lowest_bits(&correlations);
        self.write(masked, 8);
        add_masked(correlations, masked, &[Block::ZERO, Block::ONE])
    }

    fn absorb_into(&mut self, transcript: &mut blake3::Hasher) {
        if self.pending_bits > 0 {
            self.write_word();
        }
        transcript.update(&self.bytes[self.absorbed..]);
        self.absorbed = self.bytes.len();
    }
}

/// Masked bits are public, so they may choose an address.
#[inline(always)]
fn add_masked(mut correlations: [Block; 8], masked: u8, constants: &[Block; 2]) -> [Block; 8] {
    for (place, correlation) in correlations.iter_mut().enumerate() {
        *correlation ^= constants[usize::from(masked >> place & 1)];
    }
    correlations
}

pub(crate) struct Reader<'a> {
    bytes: &'a [u8],
    /// The keys of the constants 0 and 1.
    constants: [Block; 2],
    read: usize,
    absorbed: usize,
    pending: u64,
    pending_bits: u32,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(bytes: &'a [u8], delta: Block) -> Self {
        let constants = [Block::ZERO, delta ^ Block::ONE];
        Self {
            bytes,
            constants,
            read: 0,
            absorbed: 0,
            pending: 0,
            pending_bits: 0,
        }
    }

    /// Whether the statement took exactly the bytes that the proof has.
    pub(crate) fn read_exactly_all(&self) -> bool {
        self.read == self.bytes.len()
    }

    #[inline(always)]
    fn read(&mut self, bits: u32) -> u8 {
        if self.pending_bits < bits {
            let word = self.bytes.get(self.read..).and_then(<[u8]>::first_chunk);
            self.pending |=
                u64::from(word.map_or(0, |word| u32::from_le_bytes(*word))) << self.pending_bits;
            self.pending_bits += WORD_BITS;
            self.read += 4;
        }
        let value = self.pending & ((1 << bits) - 1);
        self.pending >>= bits;
        self.pending_bits -= bits;
        value as u8
    }
}

impl Side for Reader<'_> {
    const KNOWS_VALUES: bool = false;

    #[inline(always)]
    fn one(&self) -> Block {
        self.constants[1]
    }

    #[inline(always)]
    fn commit(&mut self, correlation: Block, _value: Block) -> Block {
        correlation ^ self.constants[usize::from(self.read(1))]
    }

    #[inline(always)]
    fn commit_sbox(&mut self, correlations: [Block; 8], _input: &[Block; 8]) -> [Block; 8] {
        add_masked(correlations, self.read(8), &self.constants)
    }

    fn absorb_into(&mut self, transcript: &mut blake3::Hasher) {
        (self.pending, self.pending_bits) = (0, 0);
        transcript.update(self.bytes.get(self.absorbed..self.read).unwrap_or_default());
        self.absorbed = self.read;
    }
}
