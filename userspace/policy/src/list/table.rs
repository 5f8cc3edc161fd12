//! The rules of all files, sorted by name. Names share one buffer.

use rayon::prelude::*;

use super::name;
use super::precedence::Effect;

const MAX_RULES: usize = 50_000_000;
const MAX_KEY_BYTES: usize = 2 << 30;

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

    /// The rules for exactly this key. The table must be sorted.
    pub(super) fn rules_for(&self, key: &[u8]) -> &[Rule] {
        let rest = &self.rules[self
            .rules
            .partition_point(|rule| rule.key(&self.keys) < key)..];
        &rest[..rest.partition_point(|rule| rule.key(&self.keys) == key)]
    }

    /// Each key with its rules, a name directly before its descendants. The table must be sorted.
    pub(super) fn by_name(&self) -> impl Iterator<Item = (&[u8], &[Rule])> {
        self.rules
            .chunk_by(|a, b| a.key(&self.keys) == b.key(&self.keys))
            .map(|rules| (rules[0].key(&self.keys), rules))
    }
}

/// Sorts rules whose keys agree before `offset`, eight bytes at a time. Comparing whole keys
/// would miss the cache on each comparison; this misses it once a rule in each round.
fn sort_from(offset: usize, rules: &mut [Rule], keys: &[u8]) {
    const WINDOW: usize = size_of::<u64>();
    const FITS_IN_CACHE: usize = 32;
    if rules.len() <= FITS_IN_CACHE {
        return rules.sort_unstable_by_key(|rule| rule.key(keys));
    }
    for rule in rules.iter_mut() {
        let rest = &rule.key(keys)[offset..];
        rule.window =
            u64::from_be_bytes(std::array::from_fn(|i| rest.get(i).copied().unwrap_or(0)));
    }
    rules.par_sort_unstable_by_key(|rule| rule.window);
    // No key holds a zero, so a window that ends in one has reached the end of its key.
    rules
        .par_chunk_by_mut(|a, b| a.window == b.window)
        .filter(|ties| ties[0].window as u8 != 0)
        .for_each(|ties| sort_from(offset + WINDOW, ties, keys));
}
