use veilgate_circuit::Plain;
use veilgate_circuit::sha2::Hash;
use veilgate_statements::ClientKeys;
use veilgate_statements::opening::{
    MAX_CLIENT_FLIGHT, MAX_SERVER_FLIGHT, Opening, OpeningWitness, WitnessError,
};
use veilgate_statements::record::{Claim, Record};
use veilgate_tls::ContentType::{Alert, ApplicationData, Handshake as HandshakeType};
use veilgate_tls::{InnerPlaintext, Suite};

use crate::connection::Connection;
use crate::handshake::{Handshake, inner, message};

fn alert(handshake: &Handshake) -> Vec<u8> {
    handshake
        .application_keys
        .seal(0, &inner(Alert, &[1, 0], 16))
        .unwrap()
}

fn are_the_real_keys(keys: &ClientKeys<bool>, handshake: &Handshake) -> bool {
    Plain::default()
        .evaluate(&Record {
            keys,
            record: &alert(handshake),
            claim: Claim::Alert,
        })
        .is_some()
}

fn opens_in_the_clear(handshake: &Handshake) -> bool {
    let keys = Plain::default().evaluate(&handshake.opening(&handshake.witness()));
    keys.inspect(|keys| assert!(are_the_real_keys(keys, handshake)))
        .is_some()
}

#[test]
fn every_suite_opens_on_every_engine() {
    for suite in Suite::ALL {
        let handshake = Handshake::new(suite, 700, &[400, 9], 33);
        let mut connection = Connection::open(&handshake.opening(&handshake.witness())).unwrap();
        assert!(connection.send(&alert(&handshake), Claim::Alert));
    }
}

#[test]
fn split_and_padded_flights_open() {
    for suite in Suite::ALL {
        let len = suite.hash_len();
        let layouts: [&[usize]; 7] = [
            &[],
            &[len + 4],
            &[len + 2],
            &[len],
            &[len - 1],
            &[1],
            &[len + 1, 20, 19, 3],
        ];
        for (index, cuts) in layouts.into_iter().enumerate() {
            assert!(
                opens_in_the_clear(&Handshake::new(suite, 21 * index, cuts, 45 * (index % 3))),
                "{suite:?} {cuts:?}"
            );
        }
    }
    let mut with_ticket = Handshake::usual(Suite::Aes128GcmSha256);
    with_ticket.server_records.push(alert(&with_ticket));
    assert!(opens_in_the_clear(&with_ticket));
}

#[test]
fn the_shape_shows_neither_padding_nor_transcript_length() {
    let cost = |certificate_len, padding| {
        let mut handshake = Handshake::new(Suite::Aes128GcmSha256, certificate_len, &[], padding);
        handshake.client_sends(&[inner(HandshakeType, &message(20, &[0; 32]), 0)]);
        veilgate_vole::cost(&handshake.opening(&handshake.witness()))
    };
    assert_eq!(cost(300, 0), cost(270, 30));
}

#[test]
fn another_secret_or_transcript_is_refused() {
    let real = Handshake::usual(Suite::Aes128GcmSha256);
    let other_transcript = Handshake::new(Suite::Aes128GcmSha256, 299, &[], 1);
    assert!(Connection::open(&real.opening(&other_transcript.witness())).is_none());

    let witness = real.witness();
    assert!(
        Connection::open(&Opening {
            hello_hash: &[0; 32],
            ..real.opening(&witness)
        })
        .is_none()
    );
    assert!(Connection::open(&real.opening(&OpeningWitness::default())).is_none());
    assert_eq!(
        OpeningWitness::new(&real.hellos, &[0; 32], &real.server_records).err(),
        Some(WitnessError::NoFinished)
    );
}

#[test]
fn every_byte_of_the_servers_mac_counts() {
    let mut handshake = Handshake::usual(Suite::Aes128GcmSha256);
    let witness = handshake.witness();
    let end = handshake.server_records[0].len() - 17;
    for place in end - 32..end {
        handshake.server_records[0][place] ^= 1;
        assert!(
            Plain::default()
                .evaluate(&handshake.opening(&witness))
                .is_none(),
            "byte {place}"
        );
        handshake.server_records[0][place] ^= 1;
    }
}

#[test]
fn a_lie_about_a_free_witness_never_yields_other_keys() {
    let handshake = Handshake::usual(Suite::Aes128GcmSha256);
    let witness = handshake.witness();
    // The secret comes first. The hash state, tail and length follow six compressions later.
    let c = &mut Plain::default();
    Hash::Sha256.compress(c, &[[false; 8]; 32], &[[false; 8]; 64]);
    let transcript = 256 + 6 * c.witnesses();
    for lie in (0..256)
        .step_by(51)
        .chain((transcript..transcript + 797).step_by(13))
    {
        let keys = Plain::flipping(lie).evaluate(&handshake.opening(&witness));
        assert!(keys.is_none(), "bit {lie}");
    }
}

fn with_client_flight(records: &[InnerPlaintext]) -> Handshake {
    let mut handshake = Handshake::usual(Suite::Aes128GcmSha256);
    handshake.client_sends(records);
    handshake
}

#[test]
fn a_client_certificate_may_be_split_anywhere() {
    let flight = [
        message(11, &[20; 300]),
        message(15, &[]),
        message(20, &[7; 32]),
    ]
    .concat();
    for size in [3, 101, 305, 400] {
        let records: Vec<_> = flight
            .chunks(size)
            .map(|part| inner(HandshakeType, part, size % 4))
            .collect();
        assert!(
            opens_in_the_clear(&with_client_flight(&records)),
            "records of {size}"
        );
    }
}

#[test]
fn a_client_flight_that_would_shift_the_record_numbers_is_refused() {
    let finished = message(20, &[7; 32]);
    let handshake = |content: &[u8]| inner(HandshakeType, content, 0);
    let certificate = message(11, &[&finished[..], &[0; 9]].concat());
    let flights = [
        (
            "a decoy that ends a record inside a certificate",
            vec![handshake(&certificate[..40])],
        ),
        (
            "a decoy as a record of its own",
            vec![handshake(&certificate[..4]), handshake(&finished)],
        ),
        (
            "a decoy that ends a certificate",
            vec![handshake(&message(11, &finished))],
        ),
        (
            "a length past 64 KB",
            vec![handshake(&[&[11, 1, 0, 0], &finished[..]].concat())],
        ),
        ("a cut Finished", vec![handshake(&finished[..35])]),
        (
            "a byte after Finished",
            vec![handshake(&[&finished[..], &[0]].concat())],
        ),
        (
            "two Finished",
            vec![handshake(&finished), handshake(&finished)],
        ),
        (
            "an empty record after Finished",
            vec![handshake(&finished), inner(HandshakeType, &[], 5)],
        ),
        (
            "another content type",
            vec![inner(ApplicationData, &finished, 0)],
        ),
        ("no record", vec![]),
    ];
    for (cheat, records) in flights {
        let handshake = with_client_flight(&records);
        assert!(
            Connection::open(&handshake.opening(&handshake.witness())).is_none(),
            "{cheat}"
        );
    }
}

#[test]
fn limits_are_refused_at_once_and_the_largest_opening_fits_the_engine() {
    let scattered = Handshake::new(Suite::Aes128GcmSha256, 10, &[4, 3, 2, 1], 0);
    let refusal = OpeningWitness::new(
        &scattered.hellos,
        &scattered.secret,
        &scattered.server_records,
    )
    .err();
    assert_eq!(refusal, Some(WitnessError::TooManyPieces));

    for suite in Suite::ALL {
        let mut handshake = Handshake::new(suite, 16_000, &[], 0);
        let witness = handshake.witness();
        handshake.server_records =
            vec![handshake.server_records[0].clone(); MAX_SERVER_FLIGHT / 16_100];
        handshake.client_sends(&[inner(HandshakeType, &[1], MAX_CLIENT_FLIGHT - 23)]);
        let largest = Opening {
            finished_pieces: 4,
            ..handshake.opening(&witness)
        };
        assert!((1..=veilgate_vole::MAX_CORRELATIONS).contains(&veilgate_vole::cost(&largest)));

        let twice = |records: &[Vec<u8>]| [records, records].concat();
        for past_limit in [
            Opening {
                finished_pieces: 5,
                ..largest
            },
            Opening {
                finished_pieces: 1,
                ..largest
            },
            Opening {
                hello_hash: &[0; 31],
                ..largest
            },
            Opening {
                server_records: &[],
                ..largest
            },
            Opening {
                server_records: &[vec![23, 3, 3, 0, 1, 0]],
                ..largest
            },
            Opening {
                server_records: &twice(largest.server_records),
                ..largest
            },
            Opening {
                client_records: &twice(largest.client_records),
                ..largest
            },
        ] {
            let c = &mut Plain::default();
            assert!(c.evaluate(&past_limit).is_none() && c.witnesses() == 0);
        }
    }
}
