//! `veilgate check`, `explain` and `sign`, run as a user runs them.

use std::fs;
use std::process::Command;

use tempfile::TempDir;
use veilgate_policy::{ListFiles, Lists, Name};
use veilgate_statements::names::{NameSet, NameTree};

const RULE: &str = "[[rule]]\nmode = 'prove'\nprotocol = 'dot'\n";

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        fs::write(folder.path().join(name), text).unwrap();
    }
    folder
}

/// Standard output on success, standard error on failure.
fn veilgate(folder: &TempDir, arguments: &str) -> Result<String, String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_veilgate"));
    let output = command
        .current_dir(folder)
        .args(arguments.split(' '))
        .output()
        .unwrap();
    match output.status.code() {
        Some(0) => Ok(String::from_utf8(output.stdout).unwrap()),
        Some(1 | 2) => Err(String::from_utf8(output.stderr).unwrap()),
        _ => panic!("crashed: {output:?}"),
    }
}

#[test]
fn explain_prints_a_line_for_each_name() {
    let folder = folder(&[
        ("ads", "! ads\n||a.test^\n@@||ok.a.test^"),
        ("hosts", "0.0.0.0 bücher.test"),
        ("allow", "mine.a.test"),
    ]);
    let lists = "explain --list ads --list hosts --allow allow";
    assert_eq!(
        veilgate(
            &folder,
            &format!("{lists} X.A.test. ok.a.test mine.a.test bücher.test b.test")
        )
        .unwrap(),
        "X.A.test. blocked ads:2\nok.a.test allowed ads:3\nmine.a.test allowed allow:1\n\
         bücher.test blocked hosts:1\nb.test allowed\n"
    );
    assert_eq!(
        veilgate(&folder, &format!("{lists} a.test \x1b[2J")).unwrap_err(),
        "veilgate: not a domain name: \"\\u{1b}[2J\"\n"
    );
    assert!(
        veilgate(&folder, "explain a.test")
            .unwrap_err()
            .contains("--list")
    );
}

#[test]
fn explain_takes_a_rule_of_a_configuration() {
    let one = format!(
        "[gateway]\nlan = ['br0']\n{RULE}name = 'one'\nto.ports = [853]\nblocklists = ['a']\n"
    );
    let two = format!("{one}{RULE}name = 'two'\nto.ports = [8853]\nblocklists = ['b']\n");
    let folder = folder(&[
        ("one.toml", &one),
        ("two.toml", &two),
        ("a", "a.test"),
        ("b", "b.test"),
    ]);
    let explain = |options| {
        veilgate(
            &folder,
            &format!("explain --config {options} a.test b.test"),
        )
    };
    assert_eq!(
        explain("one.toml").unwrap(),
        "a.test blocked a:1\nb.test allowed\n"
    );
    assert_eq!(
        explain("two.toml --rule two").unwrap(),
        "a.test allowed\nb.test blocked b:1\n"
    );
    for options in ["two.toml", "two.toml --rule three"] {
        assert!(
            explain(options)
                .unwrap_err()
                .contains("--rule \"one\" or \"two\"")
        );
    }
}

#[test]
fn check_reports_a_list_or_an_address_file() {
    let folder = folder(&[
        (
            "ads",
            "||a.test^\n@@||ok.a.test^\nb.test##.ad\nc.test##.ad\n\x1b[1m x",
        ),
        ("doh", "192.0.2.1\n::1"),
    ]);
    assert_eq!(
        veilgate(&folder, "check ads").unwrap(),
        "ads: Adblock format, 2 rules (1 blocking, 1 allowing), 3 lines skipped\n  \
         1 skipped, such as ads:5: not a domain name: \"\\u{1b}[1m x\"\n  \
         2 skipped, such as ads:3: a cosmetic rule, for browsers: \"b.test##.ad\"\n"
    );
    assert!(
        veilgate(&folder, "check doh")
            .unwrap()
            .starts_with("doh: 2 addresses")
    );
}

#[test]
fn check_reads_the_files_that_a_configuration_names() {
    let gateway = format!(
        "[gateway]\nlan = ['br0']\n{RULE}name = 'dns'\nto.ports = [853]\nblocklists = ['ads']"
    );
    let agent = "[agent]\ngateway = '::1'\n[dns]\nresolvers = [{ address = '::1', name = 'a' }]\nca_file = 'ca.pem'";
    let folder = folder(&[
        ("gateway.toml", &gateway),
        ("ads", "<html>"),
        ("agent.toml", agent),
    ]);
    assert!(
        veilgate(&folder, "check gateway.toml")
            .unwrap_err()
            .starts_with("veilgate: rule \"dns\": ads:1: an HTML page")
    );
    assert!(
        veilgate(&folder, "check agent.toml")
            .unwrap_err()
            .contains("`ca_file` ca.pem: No such file")
    );
    fs::write(folder.path().join("ads"), "a.test").unwrap();
    assert!(
        veilgate(&folder, "check gateway.toml")
            .unwrap()
            .contains("blocklist ads: plain names format, 1 rule ")
    );
}

/// The key of RFC 8032's first test.
const KEY: &str = "-----BEGIN PRIVATE KEY-----
MC4CAQAwBQYDK2VwBCIEIJ1hsZ3v/VpguoRK9JLsLMREScVpezJpGXA7rAMcrn9g
-----END PRIVATE KEY-----
";
const PUBLIC_KEY: &str = "-----BEGIN PUBLIC KEY-----
MCowBQYDK2VwAyEA11qYAYKxCrfVS/7TyWQHOg7hcvPapiMlrwIaaPcHURo=
-----END PUBLIC KEY-----
";
/// Its signature on `a.test`, in format version 1.
const SIGNATURE: &str = r#"version = 1
publisher = "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a"
names = "875fde3662e711efd851c5ec08d32492731443586569253f23cea5390f1e8c79"
signature = "eba0a063214b2f4931db5c94dd9742273300f302e152f4596800d781e8cf95720617dc5c14d65d183c44cffb9bacede2b3dff1c7d6b8d9a32bc5345f73ae730a"
"#;

fn as_saved_on_windows(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

#[test]
fn a_signature_is_for_the_names_however_they_are_written() {
    let folder = folder(&[
        ("key", &as_saved_on_windows(KEY)),
        ("public", PUBLIC_KEY),
        ("plain", "a.test"),
        ("adblock", "! ads\n||A.test^"),
    ]);
    for list in ["plain", "adblock"] {
        let signature = veilgate(&folder, &format!("sign --key key --list {list}"));
        assert_eq!(signature.unwrap(), SIGNATURE);
    }
    let error = veilgate(&folder, "sign --key public --list plain").unwrap_err();
    assert!(
        error.contains("public: not an Ed25519 private key"),
        "{error}"
    );
}

#[test]
fn check_holds_a_signature_against_the_lists() {
    let gateway = format!(
        "[gateway]\nlan = ['br0']\n{RULE}name = 'dns'\nto.ports = [853]\nblocklists = ['ads']\nsignature = 'sig'"
    );
    let check = |list, signature: &str| {
        let files = [
            ("gateway.toml", &*gateway),
            ("ads", list),
            ("sig", signature),
        ];
        veilgate(&folder(&files), "check gateway.toml")
    };
    let report = check("a.test", &as_saved_on_windows(SIGNATURE)).unwrap();
    assert!(report.contains("signed by publisher d75a980182b10ab7"));
    for (list, signature, complaint) in [
        ("b.test", SIGNATURE, "sig: the lists have changed since"),
        ("a.test", &SIGNATURE.replace("d75a", "d75b"), "damaged"),
        ("a.test", "", "not a signature"),
        ("a.test", "version = 2", "format version 2"),
    ] {
        let error = check(list, signature).unwrap_err();
        assert!(error.contains(complaint), "{error}");
    }
}

#[test]
fn check_reads_an_agents_publisher_key() {
    let agent = "[agent]\ngateway = '::1'\npublisher_key = 'key'\n[dns]\nresolvers = [{ address = '::1', name = 'a' }]";
    let check = |key| {
        veilgate(
            &folder(&[("agent.toml", agent), ("key", key)]),
            "check agent.toml",
        )
    };
    assert!(check(PUBLIC_KEY).unwrap().contains("d75a980182b10ab7"));
    assert!(
        check(KEY)
            .unwrap_err()
            .contains("not an Ed25519 public key")
    );
}

#[test]
fn the_example_is_valid() {
    let folder = folder(&[]);
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/dns-filter");
    std::os::unix::fs::symlink(example, folder.path().join("example")).unwrap();
    for daemon in ["gateway", "agent"] {
        let output = veilgate(&folder, &format!("check example/{daemon}.toml")).unwrap();
        assert!(
            output.ends_with(&format!("valid {daemon} configuration\n")),
            "{output}"
        );
    }
}

#[test]
fn the_tree_agrees_with_explain() {
    let forms = [
        "N",
        "0.0.0.0 N",
        "||*.N^",
        "@@|N^",
        "@@||N^",
        "|N^$important",
        "local=/N/",
        "server=/N/#",
        "server=/*.N/#",
    ];
    let mut random = fastrand::Rng::with_seed(1);
    let random_name = |random: &mut fastrand::Rng| {
        let labels = (0..random.usize(1..5)).map(|_| ["a.", "a-.", "ab.", "b."][random.usize(..4)]);
        labels.collect::<String>() + "test"
    };
    let mut verdicts = [0; 2];
    for _ in 0..20 {
        let line =
            |_| forms[random.usize(..forms.len())].replace('N', &random_name(&mut random)) + "\n";
        let folder = folder(&[("list", &(0..50).map(line).collect::<String>())]);
        let files = ListFiles {
            blocklists: vec![folder.path().join("list")],
            allowlists: Vec::new(),
        };
        let tree = NameTree::new(
            NameSet::new(Lists::load(&files).unwrap().resolve().iter()),
            [7; 32],
        );

        let names: Vec<_> = (0..300).map(|_| random_name(&mut random)).collect();
        let output =
            veilgate(&folder, &format!("explain --list list {}", names.join(" "))).unwrap();
        for (name, line) in names.iter().zip(output.lines()) {
            let allowed = line.starts_with(&format!("{name} allowed"));
            assert_eq!(
                tree.allows(&name.parse::<Name>().unwrap().to_wire()),
                allowed,
                "{line}"
            );
            verdicts[usize::from(allowed)] += 1;
        }
    }
    assert!(
        verdicts.iter().all(|&count| count > 1000),
        "lopsided test: {verdicts:?}"
    );
}
