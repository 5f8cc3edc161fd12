//! A reproducible list of distinct names, shaped like the lists that people download.

use std::collections::HashSet;
use std::io::{BufWriter, Write, stdout};

use fastrand::Rng;

const MAX_NAME: usize = 253;
const MAX_LABEL: usize = 63;

/// Each suffix with its share in percent.
const SUFFIXES: [(&str, u32); 18] = [
    ("com", 46),
    ("net", 9),
    ("xyz", 5),
    ("top", 5),
    ("org", 4),
    ("ru", 4),
    ("info", 3),
    ("shop", 3),
    ("online", 3),
    ("site", 3),
    ("de", 2),
    ("cn", 2),
    ("io", 2),
    ("co.uk", 2),
    ("com.br", 2),
    ("click", 2),
    ("pl", 2),
    ("xn--p1ai", 1),
];
const COMMON_LABELS: [&str; 8] = [
    "www", "ads", "cdn", "api", "track", "metrics", "static", "mail",
];
/// Domains that many entries share, as hosting services' are. None is an entry itself.
const SHARED_DOMAINS: usize = 2_000;

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = 2_000_000)]
    entries: usize,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let mut output = BufWriter::new(stdout().lock());
    for name in Names::new().take(args.entries) {
        writeln!(output, "{name}")?;
    }
    Ok(output.flush()?)
}

/// Names in no order, none of them at or below another, so that each one costs the tree an entry.
struct Names {
    rng: Rng,
    shared: Vec<String>,
    taken: HashSet<String>,
}

impl Names {
    fn new() -> Self {
        let mut names = Self {
            rng: Rng::with_seed(1),
            shared: Vec::new(),
            taken: HashSet::new(),
        };
        names.shared = (0..SHARED_DOMAINS).map(|_| names.domain()).collect();
        names
    }

    fn domain(&mut self) -> String {
        let mut draw = self.rng.u32(..100) as i32;
        let suffix = SUFFIXES.iter().find(|(_, share)| {
            draw -= *share as i32;
            draw < 0
        });
        self.fresh_child(suffix.expect("the shares add up to 100").0)
    }

    fn fresh_child(&mut self, parent: &str) -> String {
        loop {
            let length = self.rng.usize(4..=10) + self.rng.usize(..=10);
            let name = format!("{}.{parent}", self.word(length));
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
    }

    fn word(&mut self, length: usize) -> String {
        let letters: [&[u8]; 2] = [b"bcdfghjklmnprstvwxz", b"aeiouaeiouy0123"];
        (0..length)
            .map(|at| letters[at % 2])
            .map(|letters| char::from(letters[self.rng.usize(..letters.len())]))
            .collect()
    }

    fn lengthened(&mut self, mut name: String, length: usize) -> String {
        while name.len() + 2 <= length {
            name = format!(
                "{}.{name}",
                self.word(MAX_LABEL.min(length - name.len() - 1))
            );
        }
        name
    }
}

impl Iterator for Names {
    type Item = String;

    fn next(&mut self) -> Option<String> {
        Some(match self.rng.u32(..1000) {
            0..550 => self.domain(),
            550..750 => {
                let label = COMMON_LABELS[self.rng.usize(..COMMON_LABELS.len())];
                format!("{label}.{}", self.domain())
            }
            750..950 => {
                let parent = self.shared[self.rng.usize(..SHARED_DOMAINS)].clone();
                self.fresh_child(&parent)
            }
            draw => {
                let length = self
                    .rng
                    .usize(if draw < 999 { 30..=70 } else { 100..=MAX_NAME });
                let domain = self.domain();
                self.lengthened(domain, length)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_is_valid_and_adds_to_the_list() {
        let names: HashSet<String> = Names::new().take(50_000).collect();
        assert_eq!(names.len(), 50_000);
        for name in &names {
            assert!(name.len() <= MAX_NAME, "{name}");
            assert!(
                name.split('.')
                    .all(|label| (1..=MAX_LABEL).contains(&label.len()))
            );
            let mut parents = name.match_indices('.').map(|(dot, _)| &name[dot + 1..]);
            assert!(!parents.any(|parent| names.contains(parent)), "{name}");
        }
        let mean = names.iter().map(String::len).sum::<usize>() / names.len();
        assert!((18..=26).contains(&mean), "mean length {mean}");
        assert!(names.iter().any(|name| name.len() > 240));
    }
}
