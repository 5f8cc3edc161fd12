//! Constraints that wait for their challenge, and the arithmetic that folds them into a [`Tally`].
//!
//! With `K = M + v·Δ`, the constraint `a·b = c` gives
//! `Ka·Kb + Kc·Δ = Ma·Mb + (a·Mb + b·Ma + Mc)·Δ + (a·b + c)·Δ²`. Each side tallies the first two
//! coefficients under random weights. The verifier's values all read as zero, so the same code gives
//! it `Ka·Kb` and `Kc`. The two tallies then agree at Δ only if the last coefficient is zero.

use std::ops::BitXorAssign;

use veilgate_ot::Block;
use veilgate_ot::simd::{self, Factor, Kernel, Lanes, MAX_LANES, Sum};

/// A polynomial `constant + linear·Δ`.
#[derive(Clone, Copy, Default)]
pub(crate) struct Tally {
    pub(crate) constant: Block,
    pub(crate) linear: Block,
    /// Whether the prover has met a constraint that does not hold.
    pub(crate) violated: bool,
}

impl BitXorAssign for Tally {
    fn bitxor_assign(&mut self, other: Self) {
        self.constant ^= other.constant;
        self.linear ^= other.linear;
        self.violated |= other.violated;
    }
}

/// Constraints on `WIRES` wires each, laid out for vector loads. Wiped when dropped.
pub(crate) struct Queue<const WIRES: usize, const GROUPS: usize> {
    groups: Box<[Group<WIRES>; GROUPS]>,
    len: usize,
}

/// One constraint in each lane. Not aligned to a cache line: glibc seldom reuses freed memory for
/// an aligned allocation, so the heap would grow with every proof.
#[derive(Clone, Copy)]
pub(crate) struct Group<const WIRES: usize>(pub(crate) [[Block; MAX_LANES]; WIRES]);

impl<const WIRES: usize> Group<WIRES> {
    const EMPTY: Self = Self([[Block::ZERO; MAX_LANES]; WIRES]);
}

impl<const WIRES: usize, const GROUPS: usize> Queue<WIRES, GROUPS> {
    pub(crate) const CAPACITY: usize = GROUPS * MAX_LANES;

    pub(crate) fn new() -> Self {
        Self {
            groups: Box::new([Group::EMPTY; GROUPS]),
            len: 0,
        }
    }

    /// Returns whether the queue is now full.
    #[inline(always)]
    pub(crate) fn push(&mut self, wires: [Block; WIRES]) -> bool {
        let group = &mut self.groups[self.len / MAX_LANES % GROUPS];
        for (lanes, wire) in group.0.iter_mut().zip(wires) {
            lanes[self.len % MAX_LANES] = wire;
        }
        self.len += 1;
        self.len == Self::CAPACITY
    }

    /// Empties the queue. The last group is filled up with zeros, which satisfy every constraint.
    pub(crate) fn drain(&mut self) -> &[Group<WIRES>] {
        while !self.len.is_multiple_of(MAX_LANES) {
            self.push([Block::ZERO; WIRES]);
        }
        &self.groups[..std::mem::take(&mut self.len) / MAX_LANES]
    }
}

impl<const WIRES: usize, const GROUPS: usize> Drop for Queue<WIRES, GROUPS> {
    fn drop(&mut self) {
        self.groups.fill(Group::EMPTY);
        zeroize::optimization_barrier(&*self.groups);
    }
}

/// Tallies `a AND b = c` for groups of wires `[a, b, c]`.
pub(crate) struct AndGates<'a> {
    pub(crate) groups: &'a [Group<3>],
    pub(crate) weights: &'a [[Block; MAX_LANES]],
}

impl Kernel for AndGates<'_> {
    type Output = Tally;

    #[inline(always)]
    fn run<L: Lanes>(self) -> Tally {
        let (mut constant, mut linear) = (Sum::<L>::zero(), Sum::<L>::zero());
        let mut all_hold = L::splat(Block::ONE);
        for (Group([a, b, c]), weights) in self.groups.iter().zip(self.weights) {
            for lane in (0..MAX_LANES).step_by(L::COUNT) {
                let (a, b, c) = (
                    L::load(&a[lane..]),
                    L::load(&b[lane..]),
                    L::load(&c[lane..]),
                );
                let weight = Factor::new(L::load(&weights[lane..]));
                let mut product = Sum::zero();
                product.add(Factor::new(a), Factor::new(b));
                constant.add(weight, Factor::new(product.reduce()));
                linear.add(
                    weight,
                    Factor::new((a.spread_lowest_bit() & b) ^ (b.spread_lowest_bit() & a) ^ c),
                );
                all_hold = all_hold ^ (all_hold & ((a & b) ^ c));
            }
        }
        let mut lanes = [Block::ONE; MAX_LANES];
        all_hold.store(&mut lanes);
        Tally {
            constant: constant.total(),
            linear: linear.total(),
            violated: lanes.contains(&Block::ZERO),
        }
    }
}

/// A committed element of GF(2^128): its MAC or key, and its value as this side sees it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Element {
    pub(crate) wire: Block,
    pub(crate) value: Block,
}

impl Element {
    /// The sum of the public `coefficients` whose bit is set. Surplus on either side is ignored.
    pub(crate) fn weigh(bits: &[Block], coefficients: &[[u8; 16]]) -> Self {
        simd::dispatch(Weigh { bits, coefficients })
    }

    /// The element that 128 bits spell.
    pub(crate) fn pack(bits: &[Block]) -> Self {
        Self::weigh(
            bits,
            &std::array::from_fn::<_, 128, _>(|place| (1u128 << place).to_le_bytes()),
        )
    }

    /// The tally of `Σ left·right = total`, before its weight.
    pub(crate) fn tally_products(products: &[(Self, Self)], total: Self) -> Tally {
        let column =
            |pick: fn(&(Self, Self)) -> Block| products.iter().map(pick).collect::<Vec<_>>();
        let (left_wires, left_values) = (column(|pair| pair.0.wire), column(|pair| pair.0.value));
        let (right_wires, right_values) = (column(|pair| pair.1.wire), column(|pair| pair.1.value));
        Tally {
            constant: Block::dot(&left_wires, &right_wires),
            linear: Block::dot(&left_values, &right_wires)
                ^ Block::dot(&right_values, &left_wires)
                ^ total.wire,
            violated: Block::dot(&left_values, &right_values) != total.value,
        }
    }
}

struct Weigh<'a> {
    bits: &'a [Block],
    coefficients: &'a [[u8; 16]],
}

impl Kernel for Weigh<'_> {
    type Output = Element;

    #[inline(always)]
    fn run<L: Lanes>(self) -> Element {
        let len = self.bits.len().min(self.coefficients.len());
        let (bits, last_bits) = self.bits[..len].as_chunks::<MAX_LANES>();
        let (coefficients, last_coefficients) = self.coefficients[..len].as_chunks::<MAX_LANES>();
        let mut last = ([Block::ZERO; MAX_LANES], [[0; 16]; MAX_LANES]);
        last.0[..last_bits.len()].copy_from_slice(last_bits);
        last.1[..last_bits.len()].copy_from_slice(last_coefficients);
        let (mut wire, mut value) = (Sum::<L>::zero(), L::zero());
        for (bits, coefficients) in bits.iter().zip(coefficients).chain([(&last.0, &last.1)]) {
            let coefficients: [Block; MAX_LANES] = bytemuck::cast(*coefficients);
            for lane in (0..MAX_LANES).step_by(L::COUNT) {
                let (bit, coefficient) = (L::load(&bits[lane..]), L::load(&coefficients[lane..]));
                wire.add(Factor::new(bit), Factor::new(coefficient));
                value = value ^ (bit.spread_lowest_bit() & coefficient);
            }
        }
        Element {
            wire: wire.total(),
            value: value.fold(),
        }
    }
}
