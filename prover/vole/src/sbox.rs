//! The AES S-box in eight committed bits and one constraint.
//!
//! AES's field is a subfield of GF(2^128), and squaring is linear in a byte's bits. So the input `x`,
//! its inverse `y` and their squares are all free, and `x²·y = x` and `x·y² = y` have degree two.
//! The second equation is multiplied by an element `t` outside the subfield and added to the first.

use std::array;
use std::sync::LazyLock;

use veilgate_circuit::aes;
use veilgate_ot::Block;
use veilgate_ot::simd::{Factor, Kernel, Lanes, MAX_LANES, Sum};

use crate::checks::{Group, Tally};

/// A root of AES's polynomial `z^8 + z^4 + z^3 + z + 1` in GF(2^128).
const ROOT: Block = Block::new(0x053d_8555_a997_9a1c_a13f_e8ac_5560_ce0d);

/// The S-box less its constant, in four cache lines.
#[repr(align(64))]
struct Table([[u8; 64]; 4]);

static TABLE: Table = {
    let mut table = [[0; 64]; 4];
    let mut input = 0;
    while input < 256 {
        table[input / 64][input % 64] = aes::smear(aes::invert(input as u8));
        input += 1;
    }
    Table(table)
};

/// Touches every line of the table, so that the cache does not learn the input.
#[inline(always)]
pub(crate) fn smeared_inverse(input: u8) -> u8 {
    let candidates = TABLE.0.each_ref().map(|line| line[usize::from(input % 64)]);
    (u32::from_le_bytes(candidates) >> (input / 64 * 8)) as u8
}

fn embed(byte: u8) -> Block {
    (0..8).rev().fold(Block::ZERO, |sum, bit| {
        (sum * ROOT) ^ Block::new((byte >> bit & 1).into())
    })
}

/// What each of a byte's bits adds to an element, and to its square.
type Coefficients = [[Block; 2]; 8];

/// For the input's bits: `x` and `x²`. For the output's: `y` and `t·y²`.
static COEFFICIENTS: LazyLock<[Coefficients; 2]> = LazyLock::new(|| {
    let with_square = |byte| [embed(byte), embed(byte) * embed(byte)];
    let input = array::from_fn(|bit| with_square(1 << bit));
    let output = array::from_fn(|bit| {
        let unsmeared = (0..=255)
            .find(|&y| aes::smear(y) == 1 << bit)
            .expect("smear is invertible");
        let [y, square] = with_square(unsmeared);
        [y, square.times_x()]
    });
    [input, output]
});

/// Tallies groups of eight input wires and eight output wires.
pub(crate) struct Sboxes<'a, const KNOWS_VALUES: bool> {
    pub(crate) groups: &'a [Group<16>],
    pub(crate) weights: &'a [[Block; MAX_LANES]],
}

impl<const KNOWS_VALUES: bool> Kernel for Sboxes<'_, KNOWS_VALUES> {
    type Output = Tally;

    #[inline(always)]
    fn run<L: Lanes>(self) -> Tally {
        let mut coefficients = [[[(L::zero(), Factor::new(L::zero())); 2]; 8]; 2];
        let blocks = COEFFICIENTS.as_flattened().as_flattened();
        for (target, &block) in coefficients
            .as_flattened_mut()
            .as_flattened_mut()
            .iter_mut()
            .zip(blocks)
        {
            *target = (L::splat(block), Factor::new(L::splat(block)));
        }
        let [mut constant, mut linear, mut linear_times_t] = [Sum::<L>::zero(); 3];
        for (group, weights) in self.groups.iter().zip(self.weights) {
            for lane in (0..MAX_LANES).step_by(L::COUNT) {
                let weight = Factor::new(L::load(&weights[lane..]));
                let [x, x_squared] = lift(&group.0[..8], lane, &coefficients[0]);
                let [y, t_y_squared] = lift(&group.0[8..], lane, &coefficients[1]);
                let (mut products, mut cross_terms) = (Sum::zero(), Sum::zero());
                for (left, right) in [(x_squared, y), (x, t_y_squared)] {
                    products.add(Factor::new(left.wire), Factor::new(right.wire));
                    if KNOWS_VALUES {
                        cross_terms.add(Factor::new(left.value), Factor::new(right.wire));
                        cross_terms.add(Factor::new(right.value), Factor::new(left.wire));
                    }
                }
                let cross_terms = if KNOWS_VALUES {
                    cross_terms.reduce()
                } else {
                    L::zero()
                };
                constant.add(weight, Factor::new(products.reduce()));
                linear.add(weight, Factor::new(cross_terms ^ x.wire));
                linear_times_t.add(weight, Factor::new(y.wire));
            }
        }
        let linear = linear.total() ^ linear_times_t.total().times_x();
        Tally {
            constant: constant.total(),
            linear,
            violated: false,
        }
    }
}

#[derive(Clone, Copy)]
struct Lifted<L> {
    wire: L,
    value: L,
}

#[inline(always)]
fn lift<L: Lanes>(
    bits: &[[Block; MAX_LANES]],
    lane: usize,
    coefficients: &[[(L, Factor<L>); 2]; 8],
) -> [Lifted<L>; 2] {
    let (mut wires, mut values) = ([Sum::<L>::zero(); 2], [L::zero(); 2]);
    for (bit, coefficients) in bits.iter().zip(coefficients) {
        let bit = L::load(&bit[lane..]);
        for power in 0..2 {
            wires[power].add(Factor::new(bit), coefficients[power].1);
            values[power] = values[power] ^ (bit.spread_lowest_bit() & coefficients[power].0);
        }
    }
    [
        Lifted {
            wire: wires[0].reduce(),
            value: values[0],
        },
        Lifted {
            wire: wires[1].reduce(),
            value: values[1],
        },
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_constraint_holds_for_the_sbox_and_nothing_else() {
        let lift = |byte: u8, side: usize, power: usize| {
            let set = (0..8).filter(|bit| byte >> bit & 1 == 1);
            set.fold(Block::ZERO, |sum, bit| sum ^ COEFFICIENTS[side][bit][power])
        };
        for input in 0..=255 {
            let (x, x_squared) = (lift(input, 0, 0), lift(input, 0, 1));
            for output in 0..=255 {
                let (y, t_y_squared) = (lift(output, 1, 0), lift(output, 1, 1));
                let holds = (x_squared * y) ^ (x * t_y_squared) == x ^ y.times_x();
                assert_eq!(holds, output == smeared_inverse(input), "{input} {output}");
            }
        }
    }
}
