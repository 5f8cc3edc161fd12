//! Sets of allowed names, and the proof that a hidden name is in one.
//!
//! Names become *keys*, in whose order every subtree is an interval (`key`). Any mix of blocks and
//! exceptions is then a set of allowed intervals, which are packed into *leaves* (`leaf`). A Merkle
//! tree commits to the leaves (`tree`, `hash`), and the proof shows a leaf that holds the name
//! (`membership`).

mod hash;
mod key;
mod leaf;
mod membership;
mod set;
mod tree;

pub(crate) use key::WireName;
pub(crate) use membership::assert_allowed;
pub use set::{DecodeError, NameSet};
pub use tree::{NameTree, TreeRoot};

/// The longest name in wire format, root included.
pub const MAX_NAME: usize = 255;
