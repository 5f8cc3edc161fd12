//! A set of stream offsets.

use std::ops::Range;

/// Sorted runs that neither overlap nor touch.
#[derive(Debug, Default)]
pub(crate) struct Ranges(Vec<Range<u64>>);

impl Ranges {
    pub fn runs(&self) -> &[Range<u64>] {
        &self.0
    }

    pub fn memory(&self) -> usize {
        self.0.capacity() * size_of::<Range<u64>>()
    }

    pub fn shrink(&mut self) {
        self.0.shrink_to_fit();
    }

    /// Whether inserting `range` would extend a run rather than add one.
    pub fn touches(&self, range: &Range<u64>) -> bool {
        !self.touching(range).is_empty()
    }

    pub fn insert(&mut self, range: Range<u64>) {
        if range.is_empty() {
            return;
        }
        let touching = self.touching(&range);
        let merged = self.0[touching.clone()].iter().fold(range, |merged, run| {
            merged.start.min(run.start)..merged.end.max(run.end)
        });
        self.0.splice(touching, [merged]);
    }

    pub fn remove(&mut self, range: Range<u64>) {
        let touching = self.touching(&range);
        if let (Some(run), false) = (self.0[touching.clone()].first(), range.is_empty()) {
            let rest = [
                run.start..range.start,
                range.end..self.0[touching.end - 1].end,
            ];
            self.0
                .splice(touching, rest.into_iter().filter(|run| !run.is_empty()));
        }
    }

    /// The parts of `range` that are in the set, in order.
    pub fn within(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let first = self.0.partition_point(|run| run.end <= range.start);
        self.0[first..]
            .iter()
            .map(move |run| run.start.max(range.start)..run.end.min(range.end))
            .take_while(|part| !part.is_empty())
    }

    /// The parts of `range` that are not in the set, in order.
    pub fn missing(&self, range: Range<u64>) -> impl Iterator<Item = Range<u64>> {
        let (mut next, end) = (range.start, range.end);
        self.within(range)
            .chain(std::iter::once(end..end))
            .map(move |part| std::mem::replace(&mut next, part.end)..part.start)
            .filter(|gap| !gap.is_empty())
    }

    /// The greatest member below `end`.
    pub fn last_below(&self, end: u64) -> Option<u64> {
        let count = self.0.partition_point(|run| run.start < end);
        self.0[..count].last().map(|run| run.end.min(end) - 1)
    }

    fn touching(&self, range: &Range<u64>) -> Range<usize> {
        self.0.partition_point(|run| run.end < range.start)
            ..self.0.partition_point(|run| run.start <= range.end)
    }
}

impl Extend<Range<u64>> for Ranges {
    fn extend<I: IntoIterator<Item = Range<u64>>>(&mut self, ranges: I) {
        ranges.into_iter().for_each(|range| self.insert(range));
    }
}

impl FromIterator<Range<u64>> for Ranges {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut set = Self::default();
        set.extend(ranges);
        set
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn agrees_with_a_set_of_numbers() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let (mut ranges, mut model) = (Ranges::default(), BTreeSet::new());
            for _ in 0..12 {
                let start = rng.u64(..60);
                let added = start..start + rng.u64(..8);
                ranges.insert(added.clone());
                model.extend(added);
                let start = rng.u64(..60);
                let removed = start..start + rng.u64(..8);
                ranges.remove(removed.clone());
                model.retain(|offset| !removed.contains(offset));
                assert!(ranges.runs().windows(2).all(|w| w[0].end < w[1].start));

                let probe = rng.u64(..70)..rng.u64(..70);
                let (inside, outside): (Vec<_>, Vec<_>) =
                    probe.clone().partition(|offset| model.contains(offset));
                assert!(ranges.within(probe.clone()).flatten().eq(inside));
                assert!(ranges.missing(probe.clone()).flatten().eq(outside));
                let last = model.range(..probe.end).next_back().copied();
                assert_eq!(ranges.last_below(probe.end), last);
            }
        }
    }
}
