//! Blocklists and allowlists: which names they block, and on the word of which line.

pub(crate) mod name;
mod precedence;
mod reader;
pub(crate) mod report;
mod syntax;
mod table;

use std::fmt;
use std::path::Path;

use self::name::Name;
use self::precedence::Leaders;
use self::reader::Role;
use self::report::Report;
use self::table::Table;
use crate::{Error, ListFiles, Printable};

const MAX_FILES: usize = 1000;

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
    packed: Vec<u8>,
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
        let (mut itself, mut below) = Default::default();
        for key in name.ancestry() {
            (itself, below) = Leaders::descend(below, self.table.rules_for(key));
        }
        let winner = Leaders::winner(&itself);
        Verdict {
            blocked: itself.blocked(),
            place: winner.map(|rule| {
                (
                    self.reports[usize::from(rule.file)].path.as_path(),
                    rule.line,
                )
            }),
        }
    }

    /// Decides every name, and frees the rules.
    pub fn resolve(self) -> Entries {
        let mut packed = Vec::new();
        let mut ancestors: Vec<(&[u8], Leaders)> = Vec::new();
        for (key, rules) in self.table.by_name() {
            while ancestors
                .pop_if(|(ancestor, _)| !key.starts_with(ancestor))
                .is_some()
            {}
            let inherited = ancestors
                .last()
                .map(|&(_, below)| below)
                .unwrap_or_default();
            let (itself, below) = Leaders::descend(inherited, rules);
            let blocked = [itself.blocked(), below.blocked()];
            if blocked != [inherited.blocked(); 2] {
                packed.extend([blocked[0].into(), blocked[1].into(), key.len() as u8 + 1]);
                name::push_wire(key, &mut packed);
            }
            ancestors.push((key, below));
        }
        Entries { packed }
    }
}

impl Entries {
    /// Distinct `(name, blocked itself, blocked below)`, the name in lower-case wire format with its
    /// root byte. A name with no entry takes `blocked below` of its nearest ancestor that has one,
    /// and is allowed if there is none.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], bool, bool)> {
        let mut rest = &self.packed[..];
        std::iter::from_fn(move || {
            let (&[itself, below, length], tail) = rest.split_first_chunk()?;
            let name;
            (name, rest) = tail.split_at(length.into());
            Some((name, itself == 1, below == 1))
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
