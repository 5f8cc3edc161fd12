use std::collections::BTreeMap;

use veilgate_circuit::Plain;

use super::*;
use crate::names::{DecodeError, NameSet, key};

type Labels = Vec<Vec<u8>>;
type Entries = BTreeMap<Labels, (bool, bool)>;

fn wire(labels: &[Vec<u8>]) -> Vec<u8> {
    labels
        .iter()
        .flat_map(|label| [&[label.len() as u8], &label[..]].concat())
        .chain([0])
        .collect()
}

fn labels(name: &str) -> Labels {
    name.split_terminator('.').map(Vec::from).collect()
}

fn set_of(entries: &Entries) -> NameSet {
    let wires: Vec<_> = entries
        .iter()
        .map(|(name, &verdicts)| (wire(name), verdicts))
        .collect();
    NameSet::new(
        wires
            .iter()
            .map(|(name, (itself, below))| (&name[..], *itself, *below)),
    )
}

fn reference_allows(entries: &Entries, name: &[Vec<u8>]) -> bool {
    let name: Labels = name
        .iter()
        .map(|label| label.to_ascii_lowercase())
        .collect();
    let nearest = (0..=name.len()).find_map(|skip| Some((skip, entries.get(&name[skip..])?)));
    !nearest.is_some_and(|(skip, &(itself, below))| if skip == 0 { itself } else { below })
}

/// Few letters, so that names share prefixes. They include those next to the separator and padding.
fn random_name(rng: &mut fastrand::Rng, alphabet: &[u8]) -> Labels {
    let depth = rng.usize(0..5);
    (0..depth)
        .map(|_| {
            (0..rng.usize(1..3))
                .map(|_| alphabet[rng.usize(..alphabet.len())])
                .collect()
        })
        .collect()
}

fn padded_key(name: &[Vec<u8>], len: usize) -> Vec<u8> {
    let mut key = Vec::new();
    key::append(&wire(name), &mut key).unwrap();
    key.resize(len, 0);
    key
}

fn proves(mut c: Plain, key: &[u8], tree: &NameTree, path: &Path) -> (bool, usize) {
    let key = bits::constant_bytes(&c, key);
    assert_in_leaf(&mut c, &key, tree.root(), path);
    (c.satisfied(), c.witnesses())
}

#[test]
fn random_sets_allow_what_their_entries_say() {
    for seed in 0..400 {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let alphabet = [&b"ab"[..], b"a@", b"bc\x01", b"\x00\xbd."][seed as usize % 4];
        let entries: Entries = (0..rng.usize(0..40))
            .map(|_| (random_name(rng, alphabet), (rng.bool(), rng.bool())))
            .collect();
        let set = NameSet::decode(&set_of(&entries).encode(), u32::MAX).unwrap();
        let tree = NameTree::with_table_limit(set, [seed as u8; 32], 4);
        let wider = [alphabet, b"ABC"].concat();
        for round in 0..300 {
            let name = random_name(rng, if round % 2 == 0 { alphabet } else { &wider });
            let allowed = reference_allows(&entries, &name);
            assert_eq!(tree.allows(&wire(&name)), allowed, "seed {seed}: {name:?}");
            if round < 3 {
                let key = padded_key(&name, 16);
                let path = tree.path(&key, chunks_for(16));
                assert_eq!(
                    proves(Plain::default(), &key, &tree, &path).0,
                    allowed,
                    "seed {seed}: {name:?}"
                );
            }
        }
    }
}

fn small_tree() -> NameTree {
    let entries = [
        ("a.com", (true, true)),
        ("ok.a.com", (false, false)),
        ("b.com", (true, false)),
        ("net", (false, true)),
    ];
    NameTree::with_table_limit(
        set_of(
            &entries
                .map(|(name, verdicts)| (labels(name), verdicts))
                .into(),
        ),
        [1; 32],
        2,
    )
}

#[test]
fn no_leaf_proves_a_blocked_name() {
    let tree = small_tree();
    for name in ["a.com", "x.a.com", "b.com", "x.net"] {
        for position in 0..10 {
            let path = tree.path_at(position, 1);
            assert!(
                !proves(
                    Plain::default(),
                    &padded_key(&labels(name), 16),
                    &tree,
                    &path
                )
                .0,
                "{name} at {position}"
            );
        }
    }
}

#[test]
fn an_invented_leaf_is_refused() {
    let (tree, everything) = (small_tree(), NameTree::new(NameSet::default(), [1; 32]));
    let key = padded_key(&labels("a.com"), 16);
    let invented = everything.path(&key, 1);
    assert!(proves(Plain::default(), &key, &everything, &invented).0);
    let path = Path {
        leaf: invented.leaf,
        ..tree.path(&key, 1)
    };
    assert!(!proves(Plain::default(), &key, &tree, &path).0);
}

#[test]
fn the_rank_admits_no_other_witness() {
    for (key, pivot) in [
        (&b"abcx\0"[..], &b"abcdx"[..]),
        (b"a\0\0\0\0", b"a\x01\0\0\0"),
        (b"zzzz\0", b"azzzz"),
    ] {
        let satisfied = |c: &mut Plain| {
            rank(
                c,
                &bits::constant_bytes(c, key),
                &bits::constant_bytes(c, pivot),
            );
            c.satisfied()
        };
        let honest = &mut Plain::default();
        assert!(satisfied(honest));
        assert!((0..honest.witnesses()).all(|index| !satisfied(&mut Plain::flipping(index))));
    }
}

#[test]
fn the_longest_names_are_exact() {
    let long = |first: &str| {
        labels(&format!(
            "{first}{}.{1}.{1}.{1}",
            "x".repeat(60),
            "y".repeat(63)
        ))
    };
    assert_eq!(wire(&long("a")).len(), 255);
    let tree = NameTree::new(set_of(&[(long("b"), (true, true))].into()), [2; 32]);
    for (name, allowed) in [
        (long("a"), true),
        (long("b"), false),
        (long("B"), false),
        (long("d"), true),
        (long(""), true),
    ] {
        assert_eq!(tree.allows(&wire(&name)), allowed);
        let key = padded_key(&name, 255);
        assert_eq!(
            proves(
                Plain::default(),
                &key,
                &tree,
                &tree.path(&key, chunks_for(255))
            )
            .0,
            allowed
        );
    }
    // A short name's proof skips most of that entry's leaf.
    let key = padded_key(&labels("com"), 8);
    assert!(proves(Plain::default(), &key, &tree, &tree.path(&key, 1)).0);
    assert!(!tree.allows(&wire(&long("aa"))), "256 bytes is no name");
}

#[test]
fn what_is_not_one_name_is_not_allowed() {
    let tree = NameTree::new(NameSet::default(), [0; 32]);
    assert!(tree.allows(b"\x01a\0") && tree.allows(b"\0"));
    for wire in [&b""[..], b"\x01a", b"\x02a\0", b"\x01a\0\0", b"\xc0\x0c\0"] {
        assert!(!tree.allows(wire), "{wire:?}");
    }
}

#[test]
fn the_digest_covers_salt_and_entries() {
    let digest = |name: &str, salt| {
        NameTree::new(set_of(&[(labels(name), (true, true))].into()), [salt; 32])
            .root()
            .digest()
    };
    assert_eq!(digest("a.com", 1), digest("A.com", 1));
    assert_ne!(digest("a.com", 1), digest("a.com", 2));
    assert_ne!(digest("a.com", 1), digest("b.com", 1));
}

#[test]
fn a_damaged_download_is_refused_or_still_a_set() {
    let encoded = small_tree().set().encode();
    let mut refused = 0;
    for place in 0..encoded.len() {
        for byte in 0..=255 {
            let mut damaged = encoded.clone();
            damaged[place] = byte;
            match NameSet::decode(&damaged, u32::MAX) {
                Ok(set) => assert_eq!(NameTree::new(set, [0; 32]).set().encode(), damaged),
                Err(_) => refused += 1,
            }
        }
    }
    assert!(refused > 256 * 12);
    let twice = [3, 0, 2, 9, 1, 3, 2, 0];
    assert_eq!(
        NameSet::decode(&twice, u32::MAX).err(),
        Some(DecodeError::Malformed(1))
    );
    assert_eq!(
        NameSet::decode(&twice[..4], u32::MAX).err(),
        Some(DecodeError::Malformed(0))
    );
}

#[test]
fn a_download_cannot_unpack_past_its_budget() {
    let tree = small_tree();
    let (encoded, needed) = (tree.set().encode(), tree.set().tree_memory() as u32);
    assert!(NameSet::decode(&encoded, needed).is_ok());
    assert_eq!(
        NameSet::decode(&encoded, needed - 1).err(),
        Some(DecodeError::TooLarge)
    );
}
