//! The Merkle tree over a set's leaves. It stops at a public table instead of a single root.

use std::sync::Arc;

use rayon::prelude::*;

use super::hash::{Digest, LEAF_LEN, TreeHash};
use super::key;
use super::leaf::{Leaf, Point, leaves_of};
use super::set::NameSet;

/// Reading a table of this size obliviously costs about as much as one more level would.
const MAX_TABLE_LEN: usize = 1 << 15;

/// Stands in for a node that the tree lacks. Nobody can find a preimage for it.
const MISSING: Digest = [0; 16];

/// All that a verifier needs of a tree.
#[derive(Clone)]
pub struct TreeRoot {
    salt: [u8; 32],
    digest: [u8; 32],
    pub(super) hash: TreeHash,
    /// The levels between a leaf and the table.
    pub(super) depth: usize,
    pub(super) table: Arc<[Digest]>,
}

impl TreeRoot {
    /// Names the policy: it covers the salt, the depth and the table.
    pub fn digest(&self) -> [u8; 32] {
        self.digest
    }

    pub fn salt(&self) -> [u8; 32] {
        self.salt
    }
}

pub struct NameTree {
    set: NameSet,
    leaves: Vec<Leaf>,
    /// The digests of each level below the table, from the leaves up.
    levels: Vec<Vec<Digest>>,
    root: TreeRoot,
}

/// The prover's way from a leaf to the table.
#[derive(Default)]
pub(super) struct Path {
    pub(super) leaf: Vec<u8>,
    /// The hash state of the chunks that the proof skips.
    pub(super) rest: Digest,
    pub(super) position: u64,
    pub(super) siblings: Vec<Digest>,
}

impl NameTree {
    /// `salt` must be random, and drawn after the set was fixed. This uses every core.
    pub fn new(set: NameSet, salt: [u8; 32]) -> Self {
        Self::with_table_limit(set, salt, MAX_TABLE_LEN)
    }

    pub(super) fn with_table_limit(set: NameSet, salt: [u8; 32], limit: usize) -> Self {
        let hash = TreeHash::new(&salt);
        let leaves = leaves_of(&set);
        let mut top: Vec<Digest> = leaves
            .par_iter()
            .map(|leaf| {
                let mut bytes = [0; LEAF_LEN];
                let used = leaf.write(&set, &mut bytes);
                hash.leaf_from(&bytes, used, 0)
            })
            .collect();
        let mut levels = Vec::new();
        while top.len() > limit {
            let parent = |pair: &[Digest]| {
                hash.node(levels.len(), &pair[0], *pair.get(1).unwrap_or(&MISSING))
            };
            let parents = top.par_chunks(2).map(parent).collect();
            levels.push(std::mem::replace(&mut top, parents));
        }
        let depth = levels.len();
        let mut digest = blake3::Hasher::new_derive_key("veilgate name tree 1");
        digest
            .update(&salt)
            .update(&[depth as u8])
            .update(top.as_flattened());
        let root = TreeRoot {
            salt,
            digest: digest.finalize().into(),
            hash,
            depth,
            table: top.into(),
        };
        Self {
            set,
            leaves,
            levels,
            root,
        }
    }

    pub fn root(&self) -> &TreeRoot {
        &self.root
    }

    pub fn set(&self) -> &NameSet {
        &self.set
    }

    /// Whether `wire_name` is exactly one name, in any letter case, and is allowed.
    pub fn allows(&self, wire_name: &[u8]) -> bool {
        let mut key = Vec::with_capacity(wire_name.len());
        key::append(wire_name, &mut key).is_some() && {
            let key = Point::key(&key);
            self.leaves
                .get(self.position(key))
                .is_some_and(|leaf| leaf.allows(&self.set, key))
        }
    }

    /// The only leaf that could hold `key`.
    fn position(&self, key: Point) -> usize {
        self.leaves
            .partition_point(|leaf| leaf.ends_before(&self.set, key))
    }

    /// For a proof that hashes the first `chunks` chunks of the leaf.
    pub(super) fn path(&self, key: &[u8], chunks: usize) -> Path {
        self.path_at(self.position(Point::key(key)), chunks)
    }

    pub(super) fn path_at(&self, position: usize, chunks: usize) -> Path {
        let mut leaf = [0; LEAF_LEN];
        let used = self
            .leaves
            .get(position)
            .map_or(0, |found| found.write(&self.set, &mut leaf));
        let sibling = |(height, level): (usize, &Vec<Digest>)| {
            *level.get(position >> height ^ 1).unwrap_or(&MISSING)
        };
        Path {
            leaf: leaf.to_vec(),
            rest: self.root.hash.leaf_from(&leaf, used, chunks),
            position: position as u64,
            siblings: self.levels.iter().enumerate().map(sibling).collect(),
        }
    }
}
