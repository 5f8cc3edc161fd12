//! Files as people save them, and as failed downloads leave them.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use veilgate_policy::{ListFiles, Lists};

use crate::{Folder, Resolved, assert_lists, assert_starts, load};

/// Each blocks `b.test` on its third line.
const SAMPLES: [&str; 6] = [
    "0.0.0.0 a.test\n# comment\n0.0.0.0 b.test\n",
    "bücher.test\n\n*.b.test\n",
    "||a.test^\n@@||ok.a.test^\n||b.test^$important\n",
    "address=/a.test/#\nserver=/ok.a.test/#\nlocal=/b.test/\n",
    "server:\nlocal-data: \"a.test A 0.0.0.0\"\nlocal-zone: \"b.test\" static\n",
    "$ORIGIN rpz.example.\n@ SOA a. b. (1 1 1 1 1)\nb.test CNAME .\n*.b.test CNAME rpz-passthru.\n",
];

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn utf16(text: &str, to_bytes: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{text}")
        .encode_utf16()
        .flat_map(to_bytes)
        .collect()
}

#[track_caller]
fn assert_refused(list: impl AsRef<[u8]>, start: &str) {
    assert_starts(&load(list).err().expect("accepted"), start);
}

#[test]
fn the_way_a_list_is_saved_changes_nothing() {
    for sample in SAMPLES {
        let expected = Resolved::new(&load(sample).unwrap().resolve());
        let (head, tail) = sample.as_bytes().split_at(9);
        let variants: [Vec<u8>; 13] = [
            sample.replace('\n', "\r\n").into(),
            sample.replace('\n', "\r").into(),
            sample.replace('\n', " \t\n  ").into(),
            sample.replace(' ', "\u{a0}").into(),
            sample.replace('\n', "\n\u{feff}").into(),
            sample.trim_end().into(),
            sample.to_uppercase().into(),
            format!("\u{feff}{sample}").into(),
            [sample.as_bytes(), b"# Latin-1: caf\xe9\n"].concat(),
            utf16(sample, u16::to_le_bytes),
            utf16(sample, u16::to_be_bytes),
            gzip(&utf16(sample, u16::to_le_bytes)),
            [gzip(head), gzip(tail)].concat(),
        ];
        for variant in variants {
            let shown = String::from_utf8_lossy(&variant);
            let lists = load(&variant).unwrap();
            assert_eq!(
                lists.explain(&"b.test".parse().unwrap()).place.unwrap().1,
                3,
                "{shown:?}"
            );
            assert!(lists.reports()[0].skipped.is_empty(), "{shown:?}");
            assert_eq!(Resolved::new(&lists.resolve()), expected, "{shown:?}");
        }
    }
}

#[test]
fn line_numbers_hold_where_a_block_splits_a_crlf() {
    for shift in ["", " ", "  "] {
        let lists = load(format!("{shift}{}a.test", "#\r\n".repeat(100_000))).unwrap();
        assert_eq!(
            lists.explain(&"a.test".parse().unwrap()).place.unwrap().1,
            100_001
        );
    }
}

#[test]
fn a_failed_download_is_an_error() {
    assert_refused(
        "\n<!DOCTYPE html>\n<p>\nexample.test\n</p>",
        "block0:2: an HTML page",
    );
    assert_refused(
        gzip(b"<HTML><body>404</body></HTML>"),
        "block0:1: an HTML page",
    );
    assert_refused(
        "HTTP/1.1 404 Not Found\r\n\r\n<html>\nexample.test",
        "block0:3: an HTML page",
    );
    assert_refused("<?xml version=\"1.0\"?><Error/>", "block0:1: an HTML page");
    assert_refused(
        "404: Not Found",
        "block0:1: not a domain name: \"404: Not Found\"",
    );
    assert_refused(
        "{\n\"message\": \"Not Found\"\n}",
        "block0:1: not a domain name",
    );
    assert_refused("Forbidden\n", "block0: one word");
    assert_refused(" \n", "block0: empty");
    assert_refused(b"PK\x03\x04\x14\0\0\0", "block0: not a text file");
    let whole = gzip("a.test\nb.test\n".as_bytes());
    assert!(
        load(&whole[..whole.len() - 6])
            .err()
            .unwrap()
            .contains("cut short")
    );
}

#[test]
fn a_file_of_another_kind_is_an_error() {
    assert_refused("192.0.2.1\n192.0.2.2\n", "block0:1: an IP address");
    assert_refused("# list\nhttps://a.test/list.txt\n", "block0:2: a URL");
    assert_refused(
        "127.0.0.1 localhost\n192.0.2.1 a.test\n",
        "block0:2: gives a name a real address",
    );
    let missing = ListFiles {
        blocklists: vec!["no/such\nfile".into()],
        allowlists: vec![],
    };
    assert_starts(
        &Lists::load(&missing).err().unwrap().to_string(),
        "no/such\\nfile: No such file",
    );
}

#[test]
fn a_list_may_be_meant_to_hold_no_rule() {
    let blocklists = [
        "# none yet",
        "127.0.0.1 localhost",
        "a.test##.ad",
        "@ SOA a. b. 1 1 1 1 1",
    ];
    assert_lists(&blocklists, &[""], "", "a.test localhost");
}

#[test]
fn input_past_a_limit_is_refused() {
    assert_refused(
        format!("a.test\n{}", "x".repeat(3 << 20)),
        "block0:2: line longer than the limit",
    );
    let megabyte = gzip(format!("#{}\n", "x".repeat(1_000_000)).as_bytes());
    assert_refused(
        megabyte.repeat(100),
        "block0: expands past the limit of 16 MiB",
    );

    let folder = Folder::new();
    let files = folder.lists(&["a.test"], &[]);
    let many = ListFiles {
        blocklists: vec![files.blocklists[0].clone(); 1001],
        allowlists: vec![],
    };
    assert_starts(
        &folder.shorten(Lists::load(&many).err().unwrap()),
        "block0: more than the limit of 1000",
    );
    std::fs::File::create(&files.blocklists[0])
        .unwrap()
        .set_len(3 << 30)
        .unwrap();
    assert_starts(
        &folder.shorten(Lists::load(&files).err().unwrap()),
        "block0: larger than the limit",
    );
}
