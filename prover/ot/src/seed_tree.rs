//! Turns [`DEPTH`] base OTs into [`LEAVES`] generators, of which the sender knows all but one.
//!
//! Leaf `x`'s bit `b` is the side taken at level `b`. The receiver commits to every leaf, so it
//! cannot make the leaves that the sender recovers depend on which one is missing.

use subtle::{Choice, ConditionallySelectable, ConstantTimeEq};
use zeroize::Zeroizing;

use crate::{Block, Error, Prg, SessionId, oracle, random};

/// SoftSpoken's `k`.
pub(crate) const DEPTH: usize = 4;
pub(crate) const LEAVES: usize = 1 << DEPTH;
const SUMS_BYTES: usize = DEPTH * 2 * 16;
const COMMITMENT_BYTES: usize = 32;
pub(crate) const MESSAGE_BYTES: usize = SUMS_BYTES + LEAVES * COMMITMENT_BYTES;

pub(crate) type Generators = [Prg; LEAVES];

pub(crate) struct SeedTree<'a> {
    pub(crate) session: &'a SessionId,
    pub(crate) index: usize,
}

impl SeedTree<'_> {
    /// Grows a random tree. `keys` holds both keys of each level's base OT.
    pub(crate) fn plant(&self, keys: &[Block], message: &mut Vec<u8>) -> Generators {
        let mut nodes = Zeroizing::new([Block::ZERO; LEAVES]);
        nodes[0] = Block::from_bytes(random());
        for level in 0..DEPTH {
            let width = 1 << level;
            self.grow(&mut nodes, width, false);
            for (side, key) in nodes.chunks(width).zip(&keys[2 * level..][..2]) {
                message.extend(sum(*key, side).to_bytes());
            }
        }
        message.extend(nodes.iter().flat_map(|&leaf| self.commitment(leaf)));
        self.generators(&nodes)
    }

    /// Recovers every leaf but `missing`, given for each level the key of the side away from it.
    /// Leaf `x` lands at `x ^ missing`, so no address depends on the secret. Entry 0 is junk.
    pub(crate) fn recover(
        &self,
        missing: u8,
        keys: &[Block],
        message: &[u8; MESSAGE_BYTES],
    ) -> Result<Generators, Error> {
        let (sums, commitments) = message.split_at(SUMS_BYTES);
        let sums = sums.as_chunks::<16>().0;
        let mut nodes = Zeroizing::new([Block::ZERO; LEAVES]);
        for level in 0..DEPTH {
            let width = 1 << level;
            let goes_right = missing >> level & 1 == 1;
            self.grow(&mut nodes, width, goes_right);
            let [left, right] = [0, 1].map(|side| Block::from_bytes(sums[2 * level + side]));
            let away = right ^ (Block::mask(goes_right) & (left ^ right));
            nodes[width] = sum(away ^ keys[level], &nodes[width + 1..2 * width]);
        }
        let mut consistent = Choice::from(1);
        for (place, &leaf) in (0u8..).zip(nodes.iter()).skip(1) {
            let expected = self.commitment(leaf);
            let mut matches = Choice::from(0);
            for (number, commitment) in (0u8..).zip(commitments.chunks(COMMITMENT_BYTES)) {
                matches.conditional_assign(
                    &commitment.ct_eq(&expected),
                    number.ct_eq(&(place ^ missing)),
                );
            }
            consistent &= matches;
        }
        bool::from(consistent)
            .then(|| self.generators(&nodes))
            .ok_or(Error::InconsistentSeeds)
    }

    /// Replaces the first `width` nodes by their children, with the sides exchanged if `mirrored`.
    fn grow(&self, nodes: &mut [Block; LEAVES], width: usize, mirrored: bool) {
        for place in 0..width {
            let parent = nodes[place].to_bytes();
            for (child, side) in [(place, mirrored), (place + width, !mirrored)] {
                let seed = oracle(
                    "tree node",
                    self.session,
                    self.index,
                    &[&parent, &[side as u8]],
                );
                nodes[child] = Block::from_bytes(seed);
            }
        }
    }

    fn commitment(&self, leaf: Block) -> [u8; COMMITMENT_BYTES] {
        oracle(
            "leaf commitment",
            self.session,
            self.index,
            &[&leaf.to_bytes()],
        )
    }

    fn generators(&self, leaves: &[Block; LEAVES]) -> Generators {
        leaves.map(|leaf| {
            Prg::new(oracle(
                "leaf seed",
                self.session,
                self.index,
                &[&leaf.to_bytes()],
            ))
        })
    }
}

fn sum(first: Block, rest: &[Block]) -> Block {
    rest.iter().fold(first, |sum, &node| sum ^ node)
}
