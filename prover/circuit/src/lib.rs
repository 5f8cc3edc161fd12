//! Statements are ordinary Rust, generic over [`Circuit`]. Each proof engine implements the trait.
//!
//! A statement must make the same calls in the same order on both sides: its shape may depend on
//! public values alone. Numbers are slices of bits, least significant first.

pub mod aes;
pub mod bits;
pub mod chacha;
pub mod numbers;
mod plain;
pub mod select;
pub mod sha2;

pub use plain::Plain;

/// Eight wires, least significant first.
pub type Byte<B> = [B; 8];

/// Bytes that are wiped when dropped, since a prover's wires hold their values.
pub type Wiped<B> = zeroize::Zeroizing<Vec<Byte<B>>>;

/// What a circuit's bits are made of. They may hold secrets, so they can be wiped.
pub trait Wire: Copy + zeroize::Zeroize {}

impl<B: Copy + zeroize::Zeroize> Wire for B {}

pub trait Circuit: Sized {
    type Bit: Wire;

    /// Ties the proof to a public input. Call it before the first witness that could depend on it.
    fn bind(&mut self, public: &[u8]);

    fn constant(&self, value: bool) -> Self::Bit;

    /// A bit of the prover's choice, which nothing constrains yet. Verifiers ignore `value`.
    fn witness(&mut self, value: bool) -> Self::Bit;

    /// What the prover knows of `bit`, for computing witnesses. Verifiers get `false`.
    fn peek(&self, bit: Self::Bit) -> bool;

    fn xor(&mut self, a: Self::Bit, b: Self::Bit) -> Self::Bit;

    /// Demands `a AND b = product`. Cheaper than `and`, since it needs no witness.
    fn assert_and(&mut self, a: Self::Bit, b: Self::Bit, product: Self::Bit);

    #[inline]
    fn and(&mut self, a: Self::Bit, b: Self::Bit) -> Self::Bit {
        let product = self.witness(self.peek(a) & self.peek(b));
        self.assert_and(a, b, product);
        product
    }

    #[inline]
    fn not(&mut self, bit: Self::Bit) -> Self::Bit {
        self.xor(bit, self.constant(true))
    }

    // An engine may replace the methods below with tricks of its own that mean the same.

    /// The AES S-box.
    fn sbox(&mut self, input: &Byte<Self::Bit>) -> Byte<Self::Bit> {
        aes::sbox_by_gates(self, input)
    }

    /// The sum modulo `2^N`.
    #[inline]
    fn add<const N: usize>(&mut self, a: &[Self::Bit; N], b: &[Self::Bit; N]) -> [Self::Bit; N] {
        numbers::add_by_gates(self, a, b)
    }

    /// Whether `a < b`, for numbers of one width.
    fn less_than(&mut self, a: &[Self::Bit], b: &[Self::Bit]) -> Self::Bit {
        numbers::less_than_by_gates(self, a, b)
    }

    /// Drops `k` leading bytes, which must be zero, and appends as many zeros. The caller ensures
    /// that exactly one bit of `count` is set: number `k`, at most `bytes.len()`.
    fn strip_zeros(
        &mut self,
        bytes: &[Byte<Self::Bit>],
        count: &[Self::Bit],
    ) -> Vec<Byte<Self::Bit>> {
        select::strip_zeros_by_gates(self, bytes, count)
    }

    /// Demands that `value` is entry `index` of a public table, or zero if it has no such entry.
    fn assert_table_entry(
        &mut self,
        table: &[[u8; 16]],
        index: &[Self::Bit],
        value: &[Byte<Self::Bit>; 16],
    ) {
        let entry = select::look_up(self, table.iter().map(|row| &row[..]), 16, index);
        bits::assert_equal(self, entry.as_flattened(), value.as_flattened());
    }
}

/// Something to prove. It may hold wires that an earlier proof committed.
pub trait Statement<B: Wire> {
    /// Wires that stay committed, for later statements.
    type Output;

    fn run<C: Circuit<Bit = B>>(&self, circuit: &mut C) -> Result<Self::Output, Unprovable>;
}

/// The public inputs alone show that a statement is false.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Unprovable(pub &'static str);
