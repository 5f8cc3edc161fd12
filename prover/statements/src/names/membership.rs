//! "The tree has a leaf that holds this name."

use std::array;

use veilgate_circuit::aes::State;
use veilgate_circuit::select::{before, byte_at, marker, position_bits};
use veilgate_circuit::{Byte, Circuit, bits};

use super::hash::{CHUNK_LEN, Digest};
use super::key::WireName;
use super::leaf::{RANGES_LEN, RANK_BITS};
use super::tree::{NameTree, Path, TreeRoot};

/// Only the prover has the `tree`.
pub(crate) fn assert_allowed<C: Circuit>(
    c: &mut C,
    name: &WireName<C::Bit>,
    root: &TreeRoot,
    tree: Option<&NameTree>,
) {
    let key = name.key(c);
    let path = tree.map(|tree| tree.path(&bits::peek_bytes(c, &key), chunks_for(key.len())));
    assert_in_leaf(c, &key, root, &path.unwrap_or_default());
}

/// A key differs from any pivot by its first zero at the latest, so the rest does not matter.
fn chunks_for(key_len: usize) -> usize {
    (RANGES_LEN + key_len).div_ceil(CHUNK_LEN)
}

fn assert_in_leaf<C: Circuit>(c: &mut C, key: &[Byte<C::Bit>], root: &TreeRoot, path: &Path) {
    let leaf = bits::witness_bytes(c, &path.leaf, chunks_for(key.len()) * CHUNK_LEN);
    let (ranges, pivot) = leaf.split_at(RANGES_LEN);

    let rank = rank(c, key, pivot);
    let ranks = ranges.as_flattened().as_chunks::<RANK_BITS>().0;
    let [misses_first, misses_second] = [0, 2].map(|low| {
        let (too_low, too_high) = (
            c.less_than(&rank, &ranks[low]),
            c.less_than(&ranks[low + 1], &rank),
        );
        bits::or(c, too_low, too_high)
    });
    bits::assert_zero_if(c, misses_first, &[misses_second]);

    let rest = witness_digest(c, Some(&path.rest));
    let mut node = root.hash.leaf_in(c, &leaf, rest);
    for level in 0..root.depth {
        let mut other = witness_digest(c, path.siblings.get(level));
        let is_right = c.witness(path.position >> level & 1 == 1);
        bits::swap_if(
            c,
            is_right,
            node.as_flattened_mut(),
            other.as_flattened_mut(),
        );
        node = root.hash.node_in(c, level, &node, &other);
    }
    let levels = root.depth..root.depth + position_bits(root.table.len());
    let index: Vec<C::Bit> = levels
        .map(|level| c.witness(path.position >> level & 1 == 1))
        .collect();
    c.assert_table_entry(&root.table, &index, &node);
}

/// The rank of `key`, from its first difference from `pivot`.
fn rank<C: Circuit>(c: &mut C, key: &[Byte<C::Bit>], pivot: &[Byte<C::Bit>]) -> Vec<C::Bit> {
    let shared = key
        .iter()
        .zip(pivot)
        .take_while(|(a, b)| bits::peek(c, *a) == bits::peek(c, *b))
        .count();
    let width = position_bits(key.len());
    let mut place: Byte<C::Bit> = array::from_fn(|bit| match bit < width {
        true => c.witness(shared >> bit & 1 == 1),
        false => c.constant(false),
    });
    let marker = &marker(c, &place[..width])[..key.len()];
    for ((earlier, own), other) in before(c, marker).into_iter().zip(key).zip(pivot) {
        bits::assert_equal_if(c, earlier, own, other);
    }
    // A place past the key marks nothing, and yields two equal bytes.
    let (own, other) = (byte_at(c, marker, key), byte_at(c, marker, pivot));
    let (below, above) = (c.less_than(&own, &other), c.less_than(&other, &own));
    let differs = c.xor(below, above);
    bits::assert_set(c, differs);

    bits::xor_constant_if(c, above, &mut place, 0xff);
    [&own[..], &place, &[above]].concat()
}

fn witness_digest<C: Circuit>(c: &mut C, known: Option<&Digest>) -> State<C::Bit> {
    array::from_fn(|index| bits::witness(c, known.map_or(0, |digest| digest[index].into())))
}

#[cfg(test)]
mod tests;
