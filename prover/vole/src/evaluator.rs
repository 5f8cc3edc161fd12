//! The [`Circuit`] that prover and verifier share.
//!
//! Constraints queue up and are tallied a few hundred at a time, each lot under weights hashed from
//! all that came before: the session and its history, the public inputs and the masked witness so
//! far. Memory therefore does not grow with the statement.

use bytemuck::{Pod, Zeroable};
use veilgate_circuit::{Byte, Circuit, aes, bits, select};
use veilgate_ot::simd::{self, MAX_LANES};
use veilgate_ot::{Block, Prg, SessionId};

use crate::checks::{AndGates, Element, Queue, Tally};
use crate::pool::{self, Pool};
use crate::sbox::Sboxes;
use crate::witness::Side;

/// A committed bit: the prover's MAC, whose lowest bit is the value, or the verifier's key.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(transparent)]
pub struct Bit(Block);

impl zeroize::DefaultIsZeroes for Bit {}

/// The correlations that hide the prover's tally.
pub(crate) const MASK_CORRELATIONS: usize = 128;

const GATE_GROUPS: usize = 256;
const SBOX_GROUPS: usize = 64;

pub(crate) struct Evaluator<'a, S> {
    side: S,
    correlations: pool::Reader<'a>,
    transcript: blake3::Hasher,
    gates: Queue<3, GATE_GROUPS>,
    sboxes: Queue<16, SBOX_GROUPS>,
    weights: Vec<[Block; MAX_LANES]>,
    tally: Tally,
}

pub(crate) struct Finished<S> {
    pub(crate) side: S,
    pub(crate) correlations: usize,
    pub(crate) tally: Tally,
}

impl<'a, S: Side> Evaluator<'a, S> {
    pub(crate) fn new(side: S, session: &SessionId, pool: &'a Pool) -> Self {
        let mut transcript = blake3::Hasher::new_derive_key("veilgate vole proof 1");
        transcript
            .update(session)
            .update(pool.history())
            .update(&pool.position().to_le_bytes());
        Self {
            side,
            correlations: pool.reader(),
            transcript,
            gates: Queue::new(),
            sboxes: Queue::new(),
            weights: vec![[Block::ZERO; MAX_LANES]; GATE_GROUPS.max(SBOX_GROUPS)],
            tally: Tally::default(),
        }
    }

    pub(crate) fn finish(mut self) -> Finished<S> {
        self.tally_gates();
        self.tally_sboxes();
        let mask = Element::pack(&[(); MASK_CORRELATIONS].map(|()| self.correlations.next()));
        self.tally ^= Tally {
            constant: mask.wire,
            linear: mask.value,
            violated: false,
        };
        Finished {
            side: self.side,
            correlations: self.correlations.used(),
            tally: self.tally,
        }
    }

    /// A random value that no wire made so far can depend on.
    pub(crate) fn challenge(&mut self) -> [u8; 16] {
        self.side.absorb_into(&mut self.transcript);
        let digest = self.transcript.finalize();
        // Chaining keeps the hasher small, and two challenges in a row apart.
        self.transcript = blake3::Hasher::new_keyed(digest.as_bytes());
        digest.as_bytes().as_chunks().0[0]
    }

    #[inline(never)]
    fn tally_gates(&mut self) {
        let generator = Prg::new(self.challenge());
        let groups = self.gates.drain();
        generator.fill(self.weights[..groups.len()].as_flattened_mut());
        self.tally ^= simd::dispatch(AndGates {
            groups,
            weights: &self.weights,
        });
    }

    #[inline(never)]
    fn tally_sboxes(&mut self) {
        let generator = Prg::new(self.challenge());
        let groups = self.sboxes.drain();
        generator.fill(self.weights[..groups.len()].as_flattened_mut());
        let weights = &self.weights;
        self.tally ^= match S::KNOWS_VALUES {
            true => simd::dispatch(Sboxes::<true> { groups, weights }),
            false => simd::dispatch(Sboxes::<false> { groups, weights }),
        };
    }

    /// Demands `Σ left·right = total`.
    fn assert_products(&mut self, products: &[(Element, Element)], total: Element) {
        let weight = Block::from_bytes(self.challenge());
        let Tally {
            constant,
            linear,
            violated,
        } = Element::tally_products(products, total);
        self.tally ^= Tally {
            constant: constant * weight,
            linear: linear * weight,
            violated,
        };
    }
}

impl<S: Side> Circuit for Evaluator<'_, S> {
    type Bit = Bit;

    fn bind(&mut self, public: &[u8]) {
        self.transcript
            .update(&(public.len() as u64).to_le_bytes())
            .update(public);
    }

    #[inline(always)]
    fn constant(&self, value: bool) -> Bit {
        Bit(self.side.one() & Block::mask(value))
    }

    #[inline(always)]
    fn witness(&mut self, value: bool) -> Bit {
        Bit(self
            .side
            .commit(self.correlations.next(), Block::mask(value)))
    }

    #[inline(always)]
    fn peek(&self, bit: Bit) -> bool {
        S::KNOWS_VALUES && bit.0.lowest_bit()
    }

    #[inline(always)]
    fn xor(&mut self, a: Bit, b: Bit) -> Bit {
        Bit(a.0 ^ b.0)
    }

    #[inline(always)]
    fn assert_and(&mut self, a: Bit, b: Bit, product: Bit) {
        if self.gates.push([a.0, b.0, product.0]) {
            self.tally_gates();
        }
    }

    #[inline(always)]
    fn and(&mut self, a: Bit, b: Bit) -> Bit {
        let product = Bit(self.side.commit(self.correlations.next(), a.0 & b.0));
        self.assert_and(a, b, product);
        product
    }

    #[inline]
    fn sbox(&mut self, input: &Byte<Bit>) -> Byte<Bit> {
        let input: &[Block; 8] = bytemuck::cast_ref(input);
        let output = self.side.commit_sbox(self.correlations.next_eight(), input);
        if self.sboxes.push(bytemuck::cast([*input, output])) {
            self.tally_sboxes();
        }
        let constant = bits::constant(self, aes::SBOX_CONSTANT.into());
        bits::xor(self, &output.map(Bit), &constant)
    }

    /// Commits the result, and compares both as polynomials at a random point `r`:
    /// `bytes(r) = r^k · stripped(r)`.
    fn strip_zeros(&mut self, bytes: &[Byte<Bit>], count: &[Bit]) -> Vec<Byte<Bit>> {
        let dropped: usize = count
            .iter()
            .enumerate()
            .map(|(place, &bit)| place * usize::from(self.peek(bit)))
            .sum();
        let known = bits::peek_bytes(self, bytes);
        let stripped =
            bits::witness_bytes(self, known.get(dropped..).unwrap_or_default(), bytes.len());

        let point = Block::from_bytes(self.challenge());
        let powers = std::iter::successors(Some(Block::ONE), |&power| Some(power * point));
        let powers: Vec<Block> = powers.take(bytes.len() + 1).collect();
        let eight_multiples = |&power| {
            std::iter::successors(Some(power), |power: &Block| Some(power.times_x())).take(8)
        };
        let of_bits: Vec<Block> = powers.iter().flat_map(eight_multiples).collect();
        let at_point = |bits: &[Bit], powers: &[Block]| {
            Element::weigh(bytemuck::cast_slice(bits), bytemuck::cast_slice(powers))
        };
        let product = (
            at_point(count, &powers),
            at_point(stripped.as_flattened(), &of_bits),
        );
        self.assert_products(&[product], at_point(bytes.as_flattened(), &of_bits));
        stripped
    }

    /// Reads the table as a square: a marker for the column picks from every row for free, and one
    /// for the row picks among those.
    fn assert_table_entry(&mut self, table: &[[u8; 16]], index: &[Bit], value: &[Byte<Bit>; 16]) {
        let (column, row) = index.split_at(index.len().div_ceil(2));
        let (column, row) = (select::marker(self, column), select::marker(self, row));
        let products = row
            .iter()
            .zip(table.chunks(column.len()))
            .map(|(&marked, entries)| {
                let marked = Element {
                    wire: marked.0,
                    value: marked.0 & Block::ONE,
                };
                (
                    marked,
                    Element::weigh(bytemuck::cast_slice(&column), entries),
                )
            });
        self.assert_products(
            &products.collect::<Vec<_>>(),
            Element::pack(bytemuck::cast_slice(value)),
        );
    }
}
