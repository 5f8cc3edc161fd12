//! Allowed intervals, packed so that a proof hashes and compares one long string instead of two.
//!
//! A leaf has a *pivot*: an entry's key and one more separator, which no name's key starts with.
//! So every key differs from the pivot somewhere, and the side, place and byte of that first
//! difference give its *rank*, which never falls as keys rise. An interval whose ends leave the
//! pivot by one last byte is exactly a range of ranks. Any interval is at most two such pieces.

use super::key::SEPARATOR;
use super::set::NameSet;

/// A byte, eight bits of place (inverted above the pivot), and whether the key is above the pivot.
pub(super) const RANK_BITS: usize = 17;
const ABOVE: u32 = 1 << 16;
const MAX_RANK: u32 = (1 << RANK_BITS) - 1;

/// Two ranges of ranks, ends included, packed in this many bytes before the pivot.
pub(super) const RANGES_LEN: usize = (4 * RANK_BITS).div_ceil(8);
const NO_RANKS: [u32; 2] = [MAX_RANK, 0];

/// A string that is `head`, then `last`, then zeros.
#[derive(Clone, Copy)]
pub(super) struct Point<'a> {
    head: &'a [u8],
    last: u8,
}

impl<'a> Point<'a> {
    pub(super) fn key(key: &'a [u8]) -> Self {
        Self { head: key, last: 0 }
    }

    /// After the name with this key, and before all names below it.
    fn pivot(key: &'a [u8]) -> Self {
        Self {
            head: key,
            last: SEPARATOR,
        }
    }

    /// After all names below this one, unless that is the root.
    fn after_subtree(key: &'a [u8]) -> Option<Self> {
        Some(Self {
            head: key.split_last()?.1,
            last: SEPARATOR + 1,
        })
    }

    /// Without the zeros.
    fn len(self) -> usize {
        self.head.len() + usize::from(self.last != 0)
    }

    fn at(self, place: usize) -> u8 {
        self.head
            .get(place)
            .copied()
            .unwrap_or(if place == self.head.len() {
                self.last
            } else {
                0
            })
    }

    fn first_difference(self, other: Self) -> Option<usize> {
        let shared = self
            .head
            .iter()
            .zip(other.head)
            .take_while(|(a, b)| a == b)
            .count();
        (shared..self.len().max(other.len())).find(|&place| self.at(place) != other.at(place))
    }

    /// The rank, and whether this is the lowest string to have it.
    fn rank(self, pivot: Self) -> (u32, bool) {
        let Some(place) = self.first_difference(pivot) else {
            return (ABOVE, true);
        };
        let byte = self.at(place);
        let side_and_place = if byte > pivot.at(place) {
            ABOVE | (255 - place as u32) << 8
        } else {
            (place as u32) << 8
        };
        (side_and_place | u32::from(byte), self.len() <= place + 1)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Leaf {
    /// The entry that gives the pivot.
    entry: u32,
    ranges: [[u32; 2]; 2],
}

impl Leaf {
    pub(super) fn allows(&self, set: &NameSet, key: Point) -> bool {
        let (rank, _) = key.rank(self.pivot(set));
        self.ranges
            .iter()
            .any(|&[low, high]| (low..=high).contains(&rank))
    }

    pub(super) fn ends_before(&self, set: &NameSet, key: Point) -> bool {
        key.rank(self.pivot(set)).0 > self.ranges[0][1].max(self.ranges[1][1])
    }

    /// Writes the ranges and the pivot over zeros, and returns their length.
    pub(super) fn write(&self, set: &NameSet, bytes: &mut [u8]) -> usize {
        let ranks = self.ranges.as_flattened().iter().rev();
        let packed = ranks.fold(0u128, |packed, &rank| {
            packed << RANK_BITS | u128::from(rank)
        });
        let pivot = self.pivot(set);
        bytes[..RANGES_LEN].copy_from_slice(&packed.to_le_bytes()[..RANGES_LEN]);
        bytes[RANGES_LEN..][..pivot.head.len()].copy_from_slice(pivot.head);
        bytes[RANGES_LEN + pivot.head.len()] = pivot.last;
        RANGES_LEN + pivot.len()
    }

    fn pivot<'a>(&self, set: &'a NameSet) -> Point<'a> {
        Point::pivot(set.entry(self.entry as usize).key)
    }
}

/// A point at which the verdict may change, and the entry that causes it.
#[derive(Clone, Copy)]
struct Cut<'a> {
    point: Point<'a>,
    entry: usize,
}

/// The leaves that cover exactly the allowed keys, in order.
pub(super) fn leaves_of(set: &NameSet) -> Vec<Leaf> {
    let start = Cut {
        point: Point::key(&[]),
        entry: 0,
    };
    let mut packer = Packer {
        set,
        leaves: Vec::with_capacity(set.len() + 1),
        allowed_since: Some(start),
    };
    let mut ancestors: Vec<usize> = Vec::new();
    for index in 0..=set.len() {
        // The root that follows the last entry closes every open subtree.
        let entry = set.entry(index);
        while let Some(ancestor) =
            ancestors.pop_if(|ancestor| !entry.key.starts_with(set.entry(*ancestor).key))
        {
            let blocked = ancestors
                .last()
                .is_some_and(|&parent| set.entry(parent).blocked_below);
            if let Some(point) = Point::after_subtree(set.entry(ancestor).key) {
                packer.cut(
                    Cut {
                        point,
                        entry: ancestor,
                    },
                    blocked,
                );
            }
        }
        if index < set.len() {
            packer.cut(
                Cut {
                    point: Point::key(entry.key),
                    entry: index,
                },
                entry.blocked_itself,
            );
            packer.cut(
                Cut {
                    point: Point::pivot(entry.key),
                    entry: index,
                },
                entry.blocked_below,
            );
            ancestors.push(index);
        }
    }
    if let Some(start) = packer.allowed_since {
        packer.add(start.entry, start.point, None);
    }
    packer.leaves
}

struct Packer<'a> {
    set: &'a NameSet,
    leaves: Vec<Leaf>,
    allowed_since: Option<Cut<'a>>,
}

impl<'a> Packer<'a> {
    fn cut(&mut self, cut: Cut<'a>, blocked_after: bool) {
        if !blocked_after {
            self.allowed_since.get_or_insert(cut);
        } else if let Some(start) = self.allowed_since.take() {
            self.add_interval(start, cut);
        }
    }

    fn add_interval(&mut self, start: Cut<'a>, end: Cut<'a>) {
        let Some(place) = start.point.first_difference(end.point) else {
            return;
        };
        // The shortest string above `start` and not above `end` suits the pivots of both, unless
        // `start` is a prefix of `end`. Then `start` itself suits that of `end`.
        let mut middle = start.point;
        if place < start.point.len() {
            middle = Point {
                head: &end.point.head[..place],
                last: end.point.at(place),
            };
            self.add(start.entry, start.point, Some(middle));
        }
        self.add(end.entry, middle, Some(end.point));
    }

    /// Adds the keys from `start` up to, but without, `end`.
    fn add(&mut self, entry: usize, start: Point, end: Option<Point>) {
        let pivot = Point::pivot(self.set.entry(entry).key);
        let exact_rank = |point: Point| {
            let (rank, exact) = point.rank(pivot);
            assert!(
                exact,
                "an interval's end must leave its pivot by its last byte"
            );
            rank
        };
        let (low, past) = (exact_rank(start), end.map_or(MAX_RANK + 1, exact_rank));
        if low == past {
            return;
        }
        let (entry, range) = (entry as u32, [low, past - 1]);
        match self.leaves.last_mut() {
            Some(last) if last.entry == entry && last.ranges[1] == NO_RANKS => {
                last.ranges[1] = range
            }
            _ => self.leaves.push(Leaf {
                entry,
                ranges: [range, NO_RANKS],
            }),
        }
    }
}
