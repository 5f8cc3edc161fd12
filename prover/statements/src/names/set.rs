//! A set of names as sorted entries, and the form in which agents download it.

use rayon::prelude::*;

use super::hash::Digest;
use super::key;
use super::leaf::Leaf;

/// What an entry takes in a tree beside its key: its end and flags, a leaf and two digests.
const ENTRY_BYTES: usize = 5 + size_of::<Leaf>() + 2 * size_of::<Digest>();

const BLOCKED_ITSELF: u8 = 1;
const BLOCKED_BELOW: u8 = 2;

/// A name with no entry takes the `blocked_below` of its nearest ancestor with one, or is allowed.
#[derive(Default)]
pub struct NameSet {
    /// All keys, back to back, in order.
    keys: Vec<u8>,
    ends: Vec<u32>,
    flags: Vec<u8>,
}

#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub(super) key: &'a [u8],
    pub(super) blocked_itself: bool,
    pub(super) blocked_below: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the name set is malformed at entry {0}")]
    Malformed(usize),
    #[error("the name set unpacks to more memory than it may take")]
    TooLarge,
}

/// An entry while it is being sorted. Its first bytes settle most comparisons without a cache miss.
struct Unsorted {
    head: u64,
    neck: u16,
    start: u32,
    len: u8,
    flags: u8,
}

impl NameSet {
    /// Takes distinct names in wire format, each with whether it is blocked itself and below.
    ///
    /// # Panics
    /// If a name is not in wire format, or all of them together take 4 GB.
    pub fn new<'a>(entries: impl Iterator<Item = (&'a [u8], bool, bool)>) -> Self {
        let mut keys = Vec::new();
        let mut unsorted = Vec::with_capacity(entries.size_hint().0);
        for (name, itself, below) in entries {
            let start = keys.len();
            key::append(name, &mut keys).expect("entries are names in wire format");
            let len = keys.len() - start;
            let mut first = [0; 16];
            first[..len.min(16)].copy_from_slice(&keys[start..start + len.min(16)]);
            let first = u128::from_be_bytes(first);
            unsorted.push(Unsorted {
                head: (first >> 64) as u64,
                neck: (first >> 48) as u16,
                start: u32::try_from(keys.len()).expect("names take less than 4 GB") - len as u32,
                len: len as u8,
                flags: (u8::from(itself) * BLOCKED_ITSELF) | (u8::from(below) * BLOCKED_BELOW),
            });
        }
        let key = |entry: &Unsorted| &keys[entry.start as usize..][..entry.len.into()];
        unsorted.par_sort_unstable_by(|a, b| {
            (a.head, a.neck)
                .cmp(&(b.head, b.neck))
                .then_with(|| key(a).cmp(key(b)))
        });
        unsorted.dedup_by(|a, b| a.head == b.head && a.neck == b.neck && key(a) == key(b));

        let mut set = Self {
            keys: Vec::with_capacity(keys.len()),
            ends: Vec::with_capacity(unsorted.len()),
            flags: Vec::with_capacity(unsorted.len()),
        };
        unsorted
            .iter()
            .for_each(|entry| set.push(key(entry), entry.flags));
        set
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// About how many bytes the set takes together with its tree.
    pub fn tree_memory(&self) -> usize {
        self.keys.len() + self.len() * ENTRY_BYTES
    }

    /// For each entry: its flags, how many bytes its key shares with the one before, how many
    /// follow, and those. Equal sets have equal encodings.
    pub fn encode(&self) -> Vec<u8> {
        let mut encoded = Vec::with_capacity(self.keys.len() + 3 * self.len());
        let mut previous: &[u8] = &[];
        for (index, &flags) in self.flags.iter().enumerate() {
            let key = self.entry(index).key;
            let shared = key.iter().zip(previous).take_while(|(a, b)| a == b).count();
            encoded.extend([flags, shared as u8, (key.len() - shared) as u8]);
            encoded.extend_from_slice(&key[shared..]);
            previous = key;
        }
        encoded.shrink_to_fit();
        encoded
    }

    /// Refuses a set whose [`Self::tree_memory`] is over `budget`: a download can unpack 60-fold.
    pub fn decode(mut encoded: &[u8], budget: u32) -> Result<Self, DecodeError> {
        let mut set = Self::default();
        let mut key = Vec::new();
        while !encoded.is_empty() {
            let malformed = DecodeError::Malformed(set.len());
            let (&[flags, shared, fresh], rest) = encoded.split_first_chunk().ok_or(malformed)?;
            let (fresh, rest) = rest.split_at_checked(fresh.into()).ok_or(malformed)?;
            let replaced = key.get(usize::from(shared)..).ok_or(malformed)?;
            let in_order = set.is_empty() || fresh.first() > replaced.first();
            key.truncate(shared.into());
            key.extend_from_slice(fresh);
            if !in_order || flags > BLOCKED_ITSELF | BLOCKED_BELOW || !key::is_well_formed(&key) {
                return Err(malformed);
            }
            if set.tree_memory() + key.len() + ENTRY_BYTES > budget as usize {
                return Err(DecodeError::TooLarge);
            }
            set.push(&key, flags);
            encoded = rest;
        }
        Ok(set)
    }

    fn push(&mut self, key: &[u8], flags: u8) {
        self.keys.extend_from_slice(key);
        self.ends.push(self.keys.len() as u32);
        self.flags.push(flags);
    }

    /// Past the last entry comes the root, which blocks nothing: an empty set needs a pivot too.
    pub(super) fn entry(&self, index: usize) -> Entry<'_> {
        let start = index
            .checked_sub(1)
            .map_or(0, |previous| self.ends[previous] as usize);
        let end = self.ends.get(index).map_or(start, |&end| end as usize);
        let flags = self.flags.get(index).copied().unwrap_or(0);
        Entry {
            key: &self.keys[start..end],
            blocked_itself: flags & BLOCKED_ITSELF != 0,
            blocked_below: flags & BLOCKED_BELOW != 0,
        }
    }
}
