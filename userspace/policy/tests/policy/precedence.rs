//! Conflicts between files, and random lists against a naive reading of the manual.

use fastrand::Rng;
use veilgate_policy::Lists;

use crate::{Folder, Resolved, assert_lists};

#[test]
fn an_allowlist_in_any_format_beats_any_block() {
    let blocklists = [
        "||a.test^$important\n||x.ok.a.test^$important\n||ok.a.test^$badfilter",
        "*.a.test CNAME .",
    ];
    for subtree in [
        "ok.a.test",
        "*.ok.a.test",
        "||ok.a.test^",
        "@@||ok.a.test^",
        "server=/ok.a.test/#",
        "local-zone: ok.a.test static",
    ] {
        assert_lists(
            &blocklists,
            &[subtree],
            "a.test x.a.test",
            "ok.a.test x.ok.a.test",
        );
    }
    for exact in ["0.0.0.0 ok.a.test", "ok.a.test CNAME rpz-passthru."] {
        assert_lists(&blocklists, &[exact], "x.ok.a.test", "ok.a.test");
    }
}

#[test]
fn exceptions_reach_as_far_as_in_their_own_software() {
    let (passthru, zone) = ("*.a.test CNAME rpz-passthru.", "x.a.test CNAME .");
    assert_lists(&[passthru, zone], &[], "", "x.a.test");
    assert_lists(&[zone, passthru], &[], "x.a.test", "");
    assert_lists(&[passthru, "x.a.test"], &[], "x.a.test", "");
    assert_lists(
        &["local=/a.test/", "server=/x.a.test/#"],
        &[],
        "a.test",
        "x.a.test",
    );
    assert_lists(&["a.test", "server=/x.a.test/#"], &[], "x.a.test", "");
    assert_lists(
        &[zone, "0.0.0.0 y.a.test", "local=/a.test/", "@@||a.test^"],
        &[],
        "",
        "a.test x.a.test y.a.test",
    );
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Block,
    Except,
    ImportantBlock,
    ImportantExcept,
    ServerBlock,
    ServerExcept,
    ZoneBlock,
    ZoneExcept,
    Badfilter,
}
use Kind::*;

/// A line with `N` for its name, its kind, and whether it covers the name and those below.
type Template = (&'static str, Kind, bool, bool);

const LIST: &[Template] = &[
    ("N", Block, true, true),
    ("0.0.0.0 N", Block, true, false),
    ("||N^", Block, true, true),
    ("|N^", Block, true, false),
    ("||*.N^", Block, false, true),
    ("@@||N^", Except, true, true),
    ("@@|N^", Except, true, false),
    ("||N^$important", ImportantBlock, true, true),
    ("@@||N^$important", ImportantExcept, true, true),
    ("||N^$badfilter", Badfilter, false, false),
    ("@@||N^$badfilter", Badfilter, false, false),
    ("address=/N/#", ServerBlock, true, true),
    ("address=/*.N/#", ServerBlock, false, true),
    ("server=/N/#", ServerExcept, true, true),
    ("server=/*.N/#", ServerExcept, false, true),
    ("local-data: \"N A 0.0.0.0\"", ServerBlock, true, false),
    ("local-zone: N transparent", ServerExcept, true, true),
];
const ZONE: &[Template] = &[
    ("N CNAME .", ZoneBlock, true, false),
    ("*.N CNAME .", ZoneBlock, false, true),
    ("N CNAME rpz-passthru.", ZoneExcept, true, false),
    ("*.N CNAME rpz-passthru.", ZoneExcept, false, true),
];

struct Line {
    text: String,
    name: String,
    template: Template,
    file: usize,
}

impl Line {
    fn covers(&self, name: &str) -> bool {
        let (_, _, itself, below) = self.template;
        itself && name == self.name || below && name.ends_with(&format!(".{}", self.name))
    }
}

fn naive_blocks(blocking: &[Line], allowing: &[Line], name: &str) -> bool {
    let cancelled = |line: &Line| {
        blocking
            .iter()
            .any(|other| other.text == format!("{}$badfilter", line.text))
    };
    let matching: Vec<_> = blocking
        .iter()
        .filter(|line| line.covers(name) && !cancelled(line))
        .collect();
    let of = |kind| matching.iter().filter(move |line| line.template.1 == kind);
    let any = |kind| of(kind).next().is_some();
    if allowing.iter().any(|line| line.covers(name)) || any(ImportantExcept) {
        return false;
    }
    if any(ImportantBlock) || any(Except) {
        return any(ImportantBlock);
    }
    let specificity = |line: &&Line| (line.name.len(), line.template.2 != line.template.3);
    let nearest = |kind, file: Option<usize>| {
        of(kind)
            .filter(|line| file.is_none_or(|file| line.file == file))
            .map(specificity)
            .max()
    };
    let wins = |block, except, file| {
        nearest(block, file).is_some() && nearest(block, file) >= nearest(except, file)
    };
    let first_zone = of(ZoneBlock)
        .chain(of(ZoneExcept))
        .map(|line| line.file)
        .min();
    any(Block) || wins(ServerBlock, ServerExcept, None) || wins(ZoneBlock, ZoneExcept, first_zone)
}

/// Few labels, so that rules collide; some are prefixes of others, or outgrow a round of the sort.
fn random_name(random: &mut Rng) -> String {
    let labels = [
        "a",
        "ab",
        "long-label-over-eight-1",
        "long-label-over-eight-2",
    ];
    (0..random.usize(1..5))
        .map(|_| format!("{}.", labels[random.usize(..4)]))
        .collect::<String>()
        + "test"
}

/// Returns the lines and the text of each file.
fn random_files(
    random: &mut Rng,
    files: usize,
    most_lines: usize,
    badfilter: bool,
) -> (Vec<Line>, Vec<String>) {
    let mut lines = Vec::new();
    let mut texts = vec![String::new(); files];
    for (file, all) in texts.iter_mut().enumerate() {
        let templates = if random.bool() { LIST } else { ZONE };
        let templates: Vec<_> = templates
            .iter()
            .filter(|template| badfilter || template.1 != Badfilter)
            .collect();
        for _ in 0..random.usize(1..=most_lines) {
            let (template, name) = (**random.choice(&templates).unwrap(), random_name(random));
            let text = template.0.replacen('N', &name, 1);
            *all += &format!("{text}\n");
            lines.push(Line {
                text,
                name,
                template,
                file,
            });
        }
    }
    (lines, texts)
}

#[test]
fn explain_and_resolve_agree_with_a_naive_reference() {
    let folder = Folder::new();
    let mut outcomes = [0; 2];
    for seed in 0..400 {
        let random = &mut Rng::with_seed(seed);
        let (blocking, blocklists) = random_files(random, 1 + seed as usize % 4, 60, true);
        let (allowing, allowlists) = random_files(random, seed as usize % 3, 3, false);
        let files = folder.lists(
            &blocklists,
            &allowlists.iter().map(String::as_str).collect::<Vec<_>>(),
        );
        let lists = Lists::load(&files).unwrap();
        let resolved = Resolved::new(&Lists::load(&files).unwrap().resolve());
        for _ in 0..100 {
            let text = if random.bool() { "x." } else { "" }.to_owned() + &random_name(random);
            let (name, expected) = (
                text.parse().unwrap(),
                naive_blocks(&blocking, &allowing, &text),
            );
            let verdict = lists.explain(&name);
            assert_eq!(verdict.blocked, expected, "explain: {text}, seed {seed}");
            assert_eq!(
                resolved.blocks(&name),
                expected,
                "resolve: {text}, seed {seed}"
            );
            outcomes[usize::from(expected)] += 1;

            // The line named must be one that covers the name and says so.
            let Some((path, number)) = verdict.place else {
                assert!(!expected && !allowing.iter().any(|line| line.covers(&text)));
                continue;
            };
            let is_blocklist = files.blocklists.iter().any(|file| file == path);
            let (paths, lines) = if is_blocklist {
                (&files.blocklists, &blocking)
            } else {
                (&files.allowlists, &allowing)
            };
            let line = lines
                .iter()
                .filter(|line| paths[line.file] == path)
                .nth(number as usize - 1)
                .unwrap();
            let blocks = is_blocklist
                && matches!(
                    line.template.1,
                    Block | ImportantBlock | ServerBlock | ZoneBlock
                );
            assert!(
                line.covers(&text) && blocks == expected,
                "{text} by {}, seed {seed}",
                line.text
            );
        }
    }
    assert!(
        outcomes.iter().all(|&count| count > 10_000),
        "lopsided test: {outcomes:?}"
    );
}

#[test]
fn a_list_large_enough_for_several_threads() {
    let mut numbers: Vec<u32> = (0..20_000).collect();
    Rng::with_seed(1).shuffle(&mut numbers);
    let list: String = numbers
        .iter()
        .map(|n| format!("@@||host{n}.example.test^\n"))
        .collect();
    let folder = Folder::new();
    let files = folder.lists(&["*.test", &list], &[]);
    let lists = Lists::load(&files).unwrap();
    for (n, line) in numbers.iter().zip(1..) {
        let verdict = lists.explain(&format!("x.host{n}.example.test").parse().unwrap());
        assert_eq!(
            (verdict.blocked, verdict.place),
            (false, Some((&*files.blocklists[1], line)))
        );
    }
    // An exception has an entry only if its part of the table knew of the block above it.
    assert_eq!(Resolved::new(&lists.resolve()).0.len(), 1 + numbers.len());
}
