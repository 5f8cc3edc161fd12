//! The rules of all files, sorted by name. Names share one buffer.

use std::hint::black_box;

use rayon::prelude::*;

use super::name;
use super::precedence::Effect;

const MAX_RULES: usize = 50_000_000;
const MAX_KEY_BYTES: usize = 2 << 30;
const FETCH_AHEAD: usize = 128;

/// One name on one line of a list.
pub(super) struct Rule {
    /// The eight bytes of the key that the sort is looking at.
    window: u64,
    key_start: u32,
    /// Among a name's ancestors, the longer key is the nearer one.
    pub(super) key_length: u8,
    pub(super) effect: Effect,
    pub(super) file: u16,
    pub(super) line: u32,
}

/// Filled, then sorted, and only then read.
#[derive(Default)]
pub(super) struct Table {
    keys: Vec<u8>,
    rules: Vec<Rule>,
}

impl Rule {
    fn key<'a>(&self, keys: &'a [u8]) -> &'a [u8] {
        &keys[self.key_start as usize..][..self.key_length.into()]
    }
}

impl Table {
    /// Adds a rule, unless `name` is not a domain name.
    pub(super) fn push(&mut self, name: &str, effect: Effect, file: u16, line: u32) -> Option<()> {
        let start = self.keys.len();
        name::push_key(name, &mut self.keys)?;
        let key_length = (self.keys.len() - start) as u8;
        self.rules.push(Rule {
            window: 0,
            key_start: start as u32,
            key_length,
            effect,
            file,
            line,
        });
        Some(())
    }

    /// To be called after each line, which keeps the offsets within 32 bits.
    pub(super) fn check_size(&self) -> Result<(), String> {
        if self.rules.len() > MAX_RULES || self.keys.len() > MAX_KEY_BYTES {
            let gib = MAX_KEY_BYTES >> 30;
            return Err(format!(
                "the lists together pass the limit of {MAX_RULES} rules or {gib} GiB of names"
            ));
        }
        Ok(())
    }

    pub(super) fn sort(&mut self) {
        sort_from(0, &mut self.rules, &self.keys);
    }

    fn position(&self, key: &[u8]) -> usize {
        self.rules
            .partition_point(|rule| rule.key(&self.keys) < key)
    }

    /// The rules for exactly this key.
    pub(super) fn rules_for(&self, key: &[u8]) -> &[Rule] {
        let rest = &self.rules[self.position(key)..];
        &rest[..rest.partition_point(|rule| rule.key(&self.keys) == key)]
    }

    /// One of `count` runs of about equal size that make up the table: each key with its rules,
    /// a name directly before its descendants.
    pub(super) fn part(
        &self,
        index: usize,
        count: usize,
    ) -> impl Iterator<Item = (&[u8], &[Rule])> {
        let edge = |index: usize| match self.rules.get(self.rules.len() * index / count) {
            Some(rule) => self.position(rule.key(&self.keys)),
            None => self.rules.len(),
        };
        let mut rest = &self.rules[edge(index)..edge(index + 1)];
        let mut fetched = 0_usize;
        std::iter::from_fn(move || {
            if fetched == 0 {
                // Touching a batch of keys lets their cache misses overlap.
                let ahead = rest.iter().take(FETCH_AHEAD);
                black_box(ahead.fold(0, |sum, rule| {
                    let key = rule.key(&self.keys);
                    sum ^ key[0] ^ key[key.len() - 1]
                }));
                fetched = FETCH_AHEAD;
            }
            let key = rest.first()?.key(&self.keys);
            let length = 1 + rest[1..]
                .iter()
                .take_while(|rule| rule.key(&self.keys) == key)
                .count();
            fetched = fetched.saturating_sub(length);
            Some((key, rest.split_off(..length)?))
        })
    }
}

/// Sorts rules whose keys agree before `offset`, eight bytes at a time. Comparing whole keys
/// would miss the cache on each comparison; this misses it once a rule in each round.
fn sort_from(offset: usize, rules: &mut [Rule], keys: &[u8]) {
    const WINDOW: usize = size_of::<u64>();
    const WORTH_THREADS: usize = 4096;
    for rule in rules.iter_mut() {
        let rest = &rule.key(keys)[offset..];
        let padded = || std::array::from_fn(|i| rest.get(i).copied().unwrap_or(0));
        rule.window = u64::from_be_bytes(rest.first_chunk().copied().unwrap_or_else(padded));
    }
    let tie = |a: &Rule, b: &Rule| a.window == b.window;
    let break_ties = |ties: &mut [Rule]| {
        // No key holds a zero, so a window that ends in one has reached the end of its key.
        if ties.len() > 1 && ties[0].window as u8 != 0 {
            sort_from(offset + WINDOW, ties, keys);
        }
    };
    if rules.len() < WORTH_THREADS {
        rules.sort_unstable_by_key(|rule| rule.window);
        rules.chunk_by_mut(tie).for_each(break_ties);
    } else {
        rules.par_sort_unstable_by_key(|rule| rule.window);
        rules.par_chunk_by_mut(tie).for_each(break_ties);
    }
}
