//! Blocklists and allowlists: which names they block, and on the word of which line.

pub(crate) mod name;
mod precedence;
mod reader;
pub(crate) mod report;
mod syntax;
mod table;

use std::fmt;
use std::path::Path;

use rayon::prelude::*;

use self::name::Name;
use self::precedence::Leaders;
use self::reader::Role;
use self::report::Report;
use self::table::{Rule, Table};
use crate::{Error, ListFiles, Printable};

const MAX_FILES: usize = 1000;
/// The pieces in which the table is resolved, side by side.
const PARTS: usize = 32;

/// The rules of a set of list files.
pub struct Lists {
    table: Table,
    reports: Vec<Report>,
}

/// What the lists say about one name. Prints as `blocked FILE:LINE`, `allowed FILE:LINE` or `allowed`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verdict<'a> {
    pub blocked: bool,
    /// The file and line of the rule that decides, if any rule covers the name.
    pub place: Option<(&'a Path, u32)>,
}

/// The lists with all precedence resolved.
pub struct Entries {
    /// For each entry: blocked itself, blocked below, the name's length, the name.
    parts: Vec<Vec<u8>>,
}

impl Lists {
    /// Reads the files. Takes time in proportion to their size.
    pub fn load(files: &ListFiles) -> Result<Self, Error> {
        let blocklists = files.blocklists.iter().map(|path| (path, Role::Block));
        let allowlists = files.allowlists.iter().map(|path| (path, Role::Allow));
        let mut table = Table::default();
        let mut reports = Vec::new();
        for (index, (path, role)) in blocklists.chain(allowlists).enumerate() {
            if index == MAX_FILES {
                return Err(Error::in_file(
                    path,
                    format!("more than the limit of {MAX_FILES} lists: join some"),
                ));
            }
            reports.push(reader::read(path, index as u16, role, &mut table)?);
        }
        table.sort();
        Ok(Self { table, reports })
    }

    /// What was found in each file: the blocklists in order, then the allowlists.
    pub fn reports(&self) -> &[Report] {
        &self.reports
    }

    /// Decides one name.
    pub fn explain(&self, name: &Name) -> Verdict<'_> {
        let key = &name.key[..];
        let inherited = Lineage::above(key, &self.table).inherited(key);
        let (itself, _) = inherited.descend(self.table.rules_for(key));
        let place = |rule: &Rule| {
            (
                self.reports[usize::from(rule.file)].path.as_path(),
                rule.line,
            )
        };
        Verdict {
            blocked: itself.blocked(),
            place: itself.winner().map(place),
        }
    }

    /// Decides every name, and frees the rules.
    pub fn resolve(self) -> Entries {
        Entries {
            parts: (0..PARTS)
                .into_par_iter()
                .map(|part| self.resolve_part(part))
                .collect(),
        }
    }

    fn resolve_part(&self, part: usize) -> Vec<u8> {
        let mut packed = Vec::new();
        let mut lineage = None;
        for (key, rules) in self.table.part(part, PARTS) {
            let lineage = lineage.get_or_insert_with(|| Lineage::above(key, &self.table));
            let inherited = lineage.inherited(key);
            let (itself, below) = inherited.descend(rules);
            lineage.0.push((key, below));
            let blocked = [itself.blocked(), below.blocked()];
            if blocked != [inherited.blocked(); 2] {
                packed.extend([blocked[0].into(), blocked[1].into(), key.len() as u8 + 1]);
                name::push_wire(key, &mut packed);
            }
        }
        packed.shrink_to_fit();
        packed
    }
}

/// Names from the top down, each with what its descendants inherit.
struct Lineage<'a>(Vec<(&'a [u8], Leaders<'a>)>);

impl<'a> Lineage<'a> {
    fn above(key: &'a [u8], table: &'a Table) -> Self {
        let mut below = Leaders::default();
        let step = |ancestor| {
            (_, below) = below.descend(table.rules_for(ancestor));
            (ancestor, below)
        };
        Self(name::ancestors(key).map(step).collect())
    }

    /// Climbs to the nearest ancestor of `key`.
    fn inherited(&mut self, key: &[u8]) -> Leaders<'a> {
        while self.0.pop_if(|(name, _)| !key.starts_with(name)).is_some() {}
        self.0.last().map(|&(_, below)| below).unwrap_or_default()
    }
}

impl Entries {
    /// Distinct `(name, blocked itself, blocked below)`, the name in lower-case wire format with its
    /// root byte. A name with no entry takes `blocked below` of its nearest ancestor that has one,
    /// and is allowed if there is none.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], bool, bool)> {
        self.parts.iter().map(Vec::as_slice).flat_map(|mut rest| {
            std::iter::from_fn(move || {
                let (&[itself, below, length], tail) = rest.split_first_chunk()?;
                let name;
                (name, rest) = tail.split_at(length.into());
                Some((name, itself == 1, below == 1))
            })
        })
    }
}

impl fmt::Display for Verdict<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.blocked { "blocked" } else { "allowed" })?;
        self.place.map_or(Ok(()), |(path, line)| {
            write!(f, " {}:{line}", Printable(path.display()))
        })
    }
}
