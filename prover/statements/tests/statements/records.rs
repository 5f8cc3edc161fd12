use hickory_proto::op::{Message, MessageType, OpCode};
use veilgate_circuit::Plain;
use veilgate_statements::ClientKeys;
use veilgate_statements::names::{NameSet, NameTree};
use veilgate_statements::record::{Claim, Record};
use veilgate_tls::ContentType::{self, Alert, ApplicationData, Handshake as HandshakeType};
use veilgate_tls::{InnerPlaintext, Suite, TrafficKeys};

use crate::connection::Connection;
use crate::handshake::{Handshake, inner};

const KEY_UPDATE: [u8; 5] = [24, 0, 0, 1, 0];

fn wire(name: &str) -> Vec<u8> {
    let labels = name.split_terminator('.');
    labels
        .flat_map(|label| [&[label.len() as u8], label.as_bytes()].concat())
        .chain([0])
        .collect()
}

/// Blocks `blocked.test` and all below it, among `others` more names.
fn tree(others: usize) -> NameTree {
    let names: Vec<_> = (0..others)
        .map(|index| wire(&format!("ad{index}.example")))
        .chain([wire("blocked.test")])
        .collect();
    NameTree::new(
        NameSet::new(names.iter().map(|name| (&name[..], true, true))),
        [9; 32],
    )
}

fn query_claim(tree: &NameTree) -> Claim<'_> {
    Claim::Query {
        root: tree.root(),
        tree: Some(tree),
    }
}

fn message(name: &[u8], padding: Option<u8>) -> Vec<u8> {
    let opt = padding.map(|len| {
        [
            &[0, 0, 41, 4, 208, 0, 0, 0, 0, 0, len + 4, 0, 12, 0, len],
            &vec![0; len.into()][..],
        ]
        .concat()
    });
    [
        &[0xab, 0xcd, 1, 0, 0, 1, 0, 0, 0, 0, 0, opt.is_some().into()],
        name,
        &[0, 1, 0, 1],
        &opt.unwrap_or_default(),
    ]
    .concat()
}

fn framed(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u16).to_be_bytes(), message].concat()
}

fn query(name: &str) -> InnerPlaintext {
    inner(ApplicationData, &framed(&message(&wire(name), Some(20))), 0)
}

fn connect(suite: Suite) -> (Connection, TrafficKeys) {
    let handshake = Handshake::usual(suite);
    (
        Connection::open(&handshake.opening(&handshake.witness())).unwrap(),
        handshake.application_keys,
    )
}

#[test]
fn queries_key_updates_and_alerts_pass_on_every_engine_and_suite() {
    let tree = tree(140_000);
    let longest = format!("{0}.{0}.{0}.{1}", "x".repeat(63), "y".repeat(61));
    for suite in Suite::ALL {
        let (mut connection, mut keys) = connect(suite);
        for names in [
            ["Allowed.test", &longest, ""],
            ["blocked\x07.test", "notblocked.test", "ad140000.example"],
        ] {
            for (number, name) in (0..).zip(names) {
                assert!(
                    connection.send(
                        &keys.seal(number, &query(name)).unwrap(),
                        query_claim(&tree)
                    ),
                    "{name}"
                );
            }
            assert!(connection.send(
                &keys.seal(3, &inner(HandshakeType, &KEY_UPDATE, 2)).unwrap(),
                Claim::KeyUpdate
            ));
            keys = keys.next();
        }
        assert!(connection.send(
            &keys.seal(0, &inner(Alert, &[1, 0], 0)).unwrap(),
            Claim::Alert
        ));
        assert!(!connection.send(
            &keys.seal(1, &query("x.AD77777.example")).unwrap(),
            query_claim(&tree)
        ));
    }
}

#[test]
fn a_proof_under_another_policy_is_refused() {
    let (enforced, empty) = (tree(0), NameTree::new(NameSet::default(), [9; 32]));
    let (mut connection, keys) = connect(Suite::Aes128GcmSha256);
    let claim = Claim::Query {
        root: enforced.root(),
        tree: Some(&empty),
    };
    assert!(!connection.send(&keys.seal(0, &query("blocked.test")).unwrap(), claim));
}

struct InTheClear(ClientKeys<bool>, TrafficKeys);

impl InTheClear {
    fn new() -> Self {
        let handshake = Handshake::usual(Suite::ChaCha20Poly1305Sha256);
        Self(
            Plain::default()
                .evaluate(&handshake.opening(&handshake.witness()))
                .unwrap(),
            handshake.application_keys,
        )
    }

    fn passes(&self, number: u64, inner: &InnerPlaintext, claim: Claim) -> bool {
        let record = &self.1.seal(number, inner).unwrap();
        Plain::default()
            .evaluate(&Record {
                keys: &self.0,
                record,
                claim,
            })
            .is_some()
    }
}

#[test]
fn a_record_passes_only_as_what_it_is_and_at_its_own_number() {
    let (connection, tree) = (InTheClear::new(), tree(3));
    let contents = [
        query("ok.test").content,
        vec![1, 0],
        KEY_UPDATE.to_vec(),
        Vec::new(),
    ];
    let types = [
        ApplicationData,
        Alert,
        HandshakeType,
        ContentType::ChangeCipherSpec,
    ];
    for (kind, claim) in [query_claim(&tree), Claim::Alert, Claim::KeyUpdate]
        .into_iter()
        .enumerate()
    {
        for (content_kind, content) in contents.iter().enumerate() {
            for (type_kind, &content_type) in types.iter().enumerate() {
                for (number, padding) in [(0, 0), (0, 40), (1, 0)] {
                    let expected = kind == content_kind && kind == type_kind && number == 0;
                    assert_eq!(
                        connection.passes(number, &inner(content_type, content, padding), claim),
                        expected
                    );
                }
            }
        }
        // The real type is the last byte that is not zero, whatever comes before it.
        let disguised = [&contents[kind][..], &[types[kind] as u8, 0, 0]].concat();
        assert!(!connection.passes(0, &inner(ApplicationData, &disguised, 0), claim));
    }
    for content in [
        &[24, 0, 0, 1, 2][..],
        &[24, 0, 0, 2, 0],
        &[4, 0, 0, 1, 0],
        &[KEY_UPDATE, KEY_UPDATE].concat(),
    ] {
        assert!(!connection.passes(0, &inner(HandshakeType, content, 0), Claim::KeyUpdate));
    }
}

#[test]
fn anything_but_one_whole_allowed_query_is_refused() {
    let (connection, tree) = (InTheClear::new(), tree(3));
    let passes = |content: &[u8]| {
        [0, 70].map(|padding| {
            connection.passes(
                0,
                &inner(ApplicationData, content, padding),
                query_claim(&tree),
            )
        })
    };
    let (bare, with_opt) = (
        message(&wire("ok.test"), None),
        message(&wire("ok.test"), Some(3)),
    );
    let blocked = message(&wire("blocked.test"), None);
    let with_byte = |message: &[u8], place: usize, byte: u8| {
        framed(&[&message[..place], &[byte], &message[place + 1..]].concat())
    };
    assert_eq!(
        [passes(&framed(&bare)), passes(&framed(&with_opt))],
        [[true; 2]; 2]
    );
    // A dot or a length byte inside a label separates nothing.
    assert_eq!(
        passes(&framed(&message(b"\x0cblocked.test\0", None))),
        [true; 2]
    );
    assert_eq!(
        passes(&framed(&message(b"\x09x\x07blocked\x04test\0", None))),
        [true; 2]
    );

    let too_long = format!("{0}.{0}.{0}.{1}", "x".repeat(63), "y".repeat(62));
    let cheats = [
        ("a blocked name", framed(&blocked)),
        ("upper case", query("BLOCKED.Test").content),
        ("a subdomain", query("a.b.blocked.test").content),
        (
            "a subdomain with a zero byte",
            query("\0.blocked.test").content,
        ),
        ("two queries", [framed(&bare), framed(&blocked)].concat()),
        ("a tail in the message", framed(&[&bare[..], &[0]].concat())),
        (
            "a tail after the OPT record",
            framed(&[&with_opt[..], &[1]].concat()),
        ),
        (
            "the start of a longer message",
            framed(&with_opt)[..with_opt.len()].to_vec(),
        ),
        ("a cut question", framed(&bare[..bare.len() - 1])),
        ("a cut OPT record", framed(&with_opt[..with_opt.len() - 1])),
        ("a response", with_byte(&bare, 2, 0x80)),
        ("an update", with_byte(&bare, 2, 5 << 3)),
        ("two questions", with_byte(&with_opt, 5, 2)),
        ("no question", with_byte(&bare, 5, 0)),
        ("an answer", with_byte(&with_opt, 7, 1)),
        ("a missing additional record", with_byte(&bare, 11, 1)),
        (
            "an uncounted additional record",
            with_byte(&with_opt, 11, 0),
        ),
        ("two additional records", with_byte(&with_opt, 11, 3)),
        (
            "a signature in place of OPT",
            with_byte(&with_opt, bare.len() + 2, 250),
        ),
        ("a pointer", framed(&message(b"\x02ok\xc0", None))),
        (
            "a pointer that would read as a label",
            framed(&message(b"\xc1x\0", None)),
        ),
        ("an extended label", framed(&message(b"\x41x\0", None))),
        ("a name of 256 bytes", query(&too_long).content),
    ];
    for (cheat, content) in cheats {
        assert_eq!(passes(&content), [false; 2], "{cheat}");
    }
}

#[test]
fn what_passes_is_an_allowed_query_to_a_real_parser() {
    let (connection, tree) = (InTheClear::new(), tree(0));
    let rng = &mut fastrand::Rng::with_seed(7);
    let mut passed = 0;
    for _ in 0..600 {
        let name = ["blocked.test", "xblocked.test", "a.blocked.tesu"][rng.usize(..3)];
        let mut content = framed(&message(&wire(name), None));
        for _ in 0..rng.usize(1..3) {
            let place = rng.usize(..content.len());
            content[place] =
                [rng.u8(..), rng.u8(..12), content[place] ^ 0x20, b't'][rng.usize(..4)];
        }
        if connection.passes(0, &inner(ApplicationData, &content, 0), query_claim(&tree)) {
            let parsed = Message::from_vec(&content[2..]).unwrap();
            assert_eq!(
                (
                    parsed.metadata.message_type,
                    parsed.metadata.op_code,
                    parsed.queries.len()
                ),
                (MessageType::Query, OpCode::Query, 1)
            );
            let name = parsed.queries[0].name().to_lowercase();
            assert!(
                !name.iter().rev().take(2).eq([&b"test"[..], b"blocked"]),
                "{name}"
            );
            passed += 1;
        }
    }
    assert!(passed > 100, "{passed} passed");
}
