//! Hand-made hellos and records: what the observer takes, and what it refuses.

use veilgate_tls::ContentType::{Alert, ApplicationData, ChangeCipherSpec, Handshake};
use veilgate_tls::Side::{Client, Server};
use veilgate_tls::hello::MAX_HELLO;
use veilgate_tls::record::{self, frame};
use veilgate_tls::{Error, Observed, Observer, Side, Suite};

type Extension<'a> = (u16, &'a [u8]);
type Step = (Side, Vec<u8>);

const OFFERS_1_3: Extension = (43, &[4, 3, 4, 3, 3]);
const PICKS_1_3: Extension = (43, &[3, 4]);

fn vector(width: usize, bytes: &[u8]) -> Vec<u8> {
    [
        &bytes.len().to_be_bytes()[size_of::<usize>() - width..],
        bytes,
    ]
    .concat()
}

fn hello(kind: u8, random: [u8; 32], choices: &[u8], extensions: &[Extension]) -> Vec<u8> {
    let list: Vec<u8> = extensions
        .iter()
        .flat_map(|(kind, body)| [&kind.to_be_bytes()[..], &vector(2, body)].concat())
        .collect();
    let body = [
        &[3, 3][..],
        &random,
        &vector(1, b"session"),
        choices,
        &vector(2, &list),
    ]
    .concat();
    [vec![kind], vector(3, &body)].concat()
}

fn client_hello(extensions: &[Extension]) -> Vec<u8> {
    hello(
        1,
        [1; 32],
        &[0, 8, 0x0a, 0x0a, 0x13, 1, 0x13, 2, 0x13, 4, 1, 0],
        extensions,
    )
}

fn server_hello(suite: u8) -> Vec<u8> {
    hello(2, [2; 32], &[0x13, suite, 0], &[PICKS_1_3])
}

fn offer() -> Step {
    (Client, frame(Handshake, &client_hello(&[OFFERS_1_3])))
}

fn answer(suite: u8) -> Step {
    (Server, frame(Handshake, &server_hello(suite)))
}

fn retry() -> Step {
    let random = openssl::sha::sha256(b"HelloRetryRequest");
    (
        Server,
        frame(Handshake, &hello(2, random, &[0x13, 1, 0], &[PICKS_1_3])),
    )
}

fn change(side: Side) -> Step {
    (side, frame(ChangeCipherSpec, &[1]))
}

fn alert(side: Side) -> Step {
    (side, frame(Alert, &[2, 40]))
}

fn encrypted(side: Side) -> Step {
    (side, frame(ApplicationData, &[7; 17]))
}

/// The outcome of the last step. All the others must be taken.
fn last(steps: &[Step]) -> Result<Observed, Error> {
    let mut observer = Observer::new();
    let ((side, record), before) = steps.split_last().unwrap();
    for (side, record) in before {
        observer.observe(*side, record).unwrap();
    }
    observer.observe(*side, record)
}

fn first_hello(message: &[u8]) -> Result<Observed, Error> {
    last(&[(Client, frame(Handshake, message))])
}

#[test]
fn large_hellos_may_be_cut_anywhere() {
    let (hybrid_share, grease_ech) = ((51, &[5; 1258][..]), (0xfe0d, &[6; 218][..]));
    let offer = client_hello(&[(0x0a0a, &[]), OFFERS_1_3, hybrid_share, grease_ech]);
    for size in [1, 3, 700] {
        let steps: Vec<Step> = [(Client, &offer), (Server, &server_hello(2))]
            .iter()
            .flat_map(|&(side, message)| {
                message
                    .chunks(size)
                    .map(move |piece| (side, frame(Handshake, piece)))
            })
            .collect();
        assert_eq!(last(&steps[..1]), Ok(Observed::HelloFragment));
        let Ok(Observed::Hellos(hellos)) = last(&steps) else {
            panic!("pieces of {size}")
        };
        assert_eq!(hellos.suite, Suite::Aes256GcmSha384);
        assert_eq!(hellos.transcript, [offer.clone(), server_hello(2)].concat());
    }
}

#[test]
fn client_hellos_are_parsed_strictly() {
    let good = client_hello(&[OFFERS_1_3]);
    assert_eq!(first_hello(&good), Ok(Observed::Hello));
    let compressing = hello(1, [1; 32], &[0, 2, 0x13, 1, 2, 1, 0], &[OFFERS_1_3]);
    let stuffed = [vec![1], vector(3, &[&good[4..], &[0]].concat())].concat();
    for (message, error) in [
        (client_hello(&[OFFERS_1_3, (42, &[])]), Error::EarlyData),
        (client_hello(&[]), Error::Version),
        (client_hello(&[(43, &[2, 3, 3])]), Error::Version),
        (client_hello(&[(43, &[3, 3, 4, 0])]), Error::MalformedHello),
        (
            client_hello(&[OFFERS_1_3, (0, b"a"), (0, b"b")]),
            Error::DuplicateExtension(0),
        ),
        ([&good[..], &[0]].concat(), Error::TrailingBytes),
        (stuffed, Error::TrailingBytes),
        (compressing, Error::MalformedHello),
        (server_hello(1), Error::MalformedHello),
        (
            client_hello(&[OFFERS_1_3, (21, &[0; MAX_HELLO])])[..4].to_vec(),
            Error::HelloTooLong,
        ),
    ] {
        assert_eq!(first_hello(&message), Err(error));
    }
}

#[test]
fn no_damage_to_a_hello_panics() {
    for (before, (side, record)) in [(vec![], offer()), (vec![offer()], answer(1))] {
        for at in 0..record.len() {
            let cut = (side, record[..at].to_vec());
            assert!(last(&[&before[..], &[cut]].concat()).is_err());
            for byte in [0, 1, 0x7f, 0xff] {
                let mut damaged = record.clone();
                damaged[at] = byte;
                let _ = last(&[&before[..], &[(side, damaged)]].concat());
            }
        }
    }
}

#[test]
fn the_server_must_answer_the_offer() {
    assert_eq!(last(&[offer(), answer(3)]), Err(Error::HelloMismatch));
    assert_eq!(
        last(&[offer(), answer(4)]),
        Err(Error::UnsupportedSuite(0x1304))
    );
    assert_eq!(
        last(&[offer(), retry(), offer(), answer(2)]),
        Err(Error::HelloMismatch)
    );
    assert_eq!(
        last(&[offer(), retry(), offer(), retry()]),
        Err(Error::HelloMismatch)
    );
    let (_, mut other_session) = answer(1);
    other_session[5 + 4 + 2 + 32 + 1] ^= 1;
    assert_eq!(
        last(&[offer(), (Server, other_session)]),
        Err(Error::HelloMismatch)
    );
}

#[test]
fn a_second_hello_is_checked_like_the_first() {
    let early = (
        Client,
        frame(Handshake, &client_hello(&[OFFERS_1_3, (42, &[])])),
    );
    assert_eq!(last(&[offer(), retry(), early]), Err(Error::EarlyData));
}

#[test]
fn compatibility_records_and_plain_alerts_are_taken() {
    let steps = [
        offer(),
        retry(),
        change(Server),
        change(Client),
        offer(),
        answer(1),
        encrypted(Server),
        alert(Client),
    ];
    assert_eq!(last(&steps), Ok(Observed::Alert));
    assert_eq!(last(&[offer(), alert(Server)]), Ok(Observed::Alert));
    assert_eq!(
        last(&[offer(), answer(1), change(Client), encrypted(Client)]),
        Ok(Observed::Encrypted)
    );
}

#[test]
fn records_out_of_place_are_refused() {
    let half_a_hello = (Client, frame(Handshake, &[1, 0]));
    let mut old_version = encrypted(Client);
    old_version.1[2] = 1;
    for steps in [
        vec![answer(1)],
        vec![change(Client)],
        vec![offer(), offer()],
        vec![offer(), change(Server)],
        vec![offer(), encrypted(Client)],
        vec![offer(), retry(), encrypted(Client)],
        vec![offer(), retry(), half_a_hello.clone(), change(Client)],
        vec![half_a_hello, alert(Client)],
        vec![offer(), change(Client), change(Client)],
        vec![offer(), change(Client), retry(), offer(), change(Client)],
        vec![offer(), (Client, frame(ChangeCipherSpec, &[1, 1]))],
        vec![offer(), (Client, frame(ChangeCipherSpec, &[2]))],
        vec![offer(), (Client, frame(Alert, &[1, 0, 1, 0]))],
        vec![offer(), alert(Client), alert(Client)],
        vec![offer(), answer(1), alert(Client), encrypted(Client)],
        vec![offer(), answer(1), offer()],
        vec![offer(), answer(1), encrypted(Client), change(Client)],
        vec![offer(), answer(1), encrypted(Client), alert(Client)],
        vec![
            offer(),
            answer(1),
            (Client, frame(ApplicationData, &[7; 16])),
        ],
        vec![offer(), answer(1), old_version],
    ] {
        assert!(
            matches!(last(&steps), Err(Error::Unexpected(..))),
            "{steps:?}"
        );
    }
}

#[test]
fn nothing_is_taken_after_an_error() {
    let mut observer = Observer::new();
    assert!(observer.observe(Client, &encrypted(Client).1).is_err());
    assert!(observer.observe(Client, &offer().1).is_err());
}

#[test]
fn framing_knows_the_limits() {
    assert_eq!(record::first(b"GET / HTTP/1.1"), Err(Error::NotTls));
    assert_eq!(record::first(&[23, 3, 3, 0, 0]), Err(Error::RecordLength));
    assert_eq!(
        record::first(&[22, 3, 3, 0x40, 1]),
        Err(Error::RecordLength)
    );
    assert_eq!(
        record::first(&[23, 3, 3, 0x41, 1]),
        Err(Error::RecordLength)
    );
    assert_eq!(record::first(&[23, 3, 3, 0x41, 0]), Ok(None));
    assert_eq!(
        record::first(&[20, 3, 1, 0, 1, 1, 23]),
        Ok(Some(&[20, 3, 1, 0, 1, 1][..]))
    );
}
