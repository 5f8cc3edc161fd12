//! Tests of the crate through its public interface, on real files.

mod config;
mod files;
mod formats;
mod precedence;

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use tempfile::TempDir;
use veilgate_policy::{Entries, ListFiles, Lists, Name};

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        fs::write(&path, content).unwrap();
        path
    }

    /// Writes the lists as `block0`, `block1`, ... and `allow0`, ...
    fn lists(&self, blocklists: &[impl AsRef<[u8]>], allowlists: &[&str]) -> ListFiles {
        ListFiles {
            blocklists: (0..)
                .zip(blocklists)
                .map(|(i, list)| self.write(&format!("block{i}"), list))
                .collect(),
            allowlists: (0..)
                .zip(allowlists)
                .map(|(i, list)| self.write(&format!("allow{i}"), list))
                .collect(),
        }
    }

    /// A message without the folder's random path.
    fn shorten(&self, message: impl ToString) -> String {
        message
            .to_string()
            .replace(&format!("{}/", self.0.path().display()), "")
    }
}

fn load(list: impl AsRef<[u8]>) -> Result<Lists, String> {
    let folder = Folder::new();
    Lists::load(&folder.lists(&[list], &[])).map_err(|error| folder.shorten(error))
}

/// Resolved entries, read by their documented meaning.
#[derive(Debug, PartialEq)]
struct Resolved(HashMap<Vec<u8>, (bool, bool)>);

impl Resolved {
    fn new(entries: &Entries) -> Self {
        let map: HashMap<_, _> = entries
            .iter()
            .map(|(name, itself, below)| (name.to_vec(), (itself, below)))
            .collect();
        assert_eq!(map.len(), entries.iter().count(), "a name has two entries");
        Self(map)
    }

    fn blocks(&self, name: &Name) -> bool {
        let wire = name.to_wire();
        if let Some(&(itself, _)) = self.0.get(&wire) {
            return itself;
        }
        let mut ancestor = &wire[..];
        while ancestor != [0] {
            ancestor = &ancestor[1 + usize::from(ancestor[0])..];
            if let Some(&(_, below)) = self.0.get(ancestor) {
                return below;
            }
        }
        false
    }
}

/// Checks names, separated by spaces, against both `explain` and the resolved entries.
#[track_caller]
fn assert_lists(blocklists: &[&str], allowlists: &[&str], blocked: &str, allowed: &str) {
    let folder = Folder::new();
    let files = folder.lists(blocklists, allowlists);
    let lists = Lists::load(&files).unwrap();
    let resolved = Resolved::new(&Lists::load(&files).unwrap().resolve());
    for (names, expected) in [(blocked, true), (allowed, false)] {
        for text in names.split_whitespace() {
            let name = text.parse().unwrap();
            assert_eq!(
                lists.explain(&name).blocked,
                expected,
                "explain: {text} under {blocklists:?}"
            );
            assert_eq!(
                resolved.blocks(&name),
                expected,
                "resolve: {text} under {blocklists:?}"
            );
        }
    }
}

#[track_caller]
fn assert_list(list: &str, blocked: &str, allowed: &str) {
    assert_lists(&[list], &[], blocked, allowed);
}

#[track_caller]
fn assert_starts(message: &str, start: &str) {
    assert!(
        message.starts_with(start),
        "expected {start:?}, got {message:?}"
    );
}
