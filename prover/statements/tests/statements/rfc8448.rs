//! The example handshakes of RFC 8448, in the form that Botan's test suite gives them.

use std::collections::HashMap;

use openssl::bn::{BigNum, BigNumContext};
use openssl::derive::Deriver;
use openssl::ec::{EcGroup, EcPoint};
use openssl::nid::Nid;
use openssl::pkey::{Id, PKey};
use veilgate_statements::opening::{Opening, OpeningWitness};
use veilgate_statements::record::Claim;
use veilgate_tls::schedule::{expand_label, extract};
use veilgate_tls::{Error, Hellos, Observed, Observer, Side, record};

use crate::connection::Connection;

type Trace = HashMap<String, Vec<u8>>;
type Flight = Vec<Vec<u8>>;

fn traces() -> HashMap<String, Trace> {
    let path = std::env::var("RFC8448_TRACES").expect("RFC8448_TRACES names the file");
    let text = std::fs::read_to_string(path).unwrap();
    let field = |line: &str| {
        let (name, value) = line.split_once('=')?;
        Some((name.trim().to_owned(), hex::decode(value.trim()).ok()?))
    };
    let sections = text
        .split('[')
        .filter_map(|section| section.split_once(']'));
    sections
        .map(|(name, body)| (name.to_owned(), body.lines().filter_map(field).collect()))
        .collect()
}

/// The hellos, and the encrypted handshake records of the client and the server.
fn observe(trace: &Trace) -> Result<(Hellos, [Flight; 2]), Error> {
    let (mut observer, mut hellos, mut encrypted) =
        (Observer::new(), None, [Vec::new(), Vec::new()]);
    for (side, name) in [
        (Side::Client, "Record_ClientHello_1"),
        (Side::Server, "Record_HelloRetryRequest"),
        (Side::Client, "Record_ClientHello_2"),
        (Side::Server, "Record_ServerHello"),
        (Side::Server, "Record_ServerHandshakeMessages"),
        (Side::Client, "Record_ClientFinished"),
    ] {
        let mut stream = trace.get(name).map_or(&[][..], Vec::as_slice);
        while let Some(record) = record::first(stream)? {
            match observer.observe(side, record)? {
                Observed::Hellos(seen) => hellos = Some(seen),
                Observed::Encrypted => encrypted[side as usize].push(record.to_vec()),
                _ => {}
            }
            stream = &stream[record.len()..];
        }
    }
    Ok((hellos.unwrap(), encrypted))
}

/// The client's last private key ends its pool of randomness. The server's share follows its
/// group and length in the ServerHello.
fn shared_secret(trace: &Trace) -> Vec<u8> {
    let private = trace["Client_RNG_Pool"].last_chunk::<32>().unwrap();
    let share = |group: u8, len: u8| {
        let hello = &trace["Record_ServerHello"];
        let start = hello
            .windows(4)
            .position(|bytes| bytes == [0, group, 0, len])?;
        Some(&hello[start + 4..][..len.into()])
    };
    if let Some(share) = share(29, 32) {
        let private = PKey::private_key_from_raw_bytes(private, Id::X25519).unwrap();
        let peer = PKey::public_key_from_raw_bytes(share, Id::X25519).unwrap();
        let mut deriver = Deriver::new(&private).unwrap();
        deriver.set_peer(&peer).unwrap();
        return deriver.derive_to_vec().unwrap();
    }
    let (group, context) = (
        EcGroup::from_curve_name(Nid::X9_62_PRIME256V1).unwrap(),
        &mut BigNumContext::new().unwrap(),
    );
    let peer = EcPoint::from_bytes(&group, share(23, 65).unwrap(), context).unwrap();
    let mut shared = EcPoint::new(&group).unwrap();
    shared
        .mul2(
            &group,
            &peer,
            &BigNum::from_slice(private).unwrap(),
            context,
        )
        .unwrap();
    shared
        .to_bytes(
            &group,
            openssl::ec::PointConversionForm::COMPRESSED,
            context,
        )
        .unwrap()[1..]
        .to_vec()
}

#[test]
#[ignore = "needs RFC8448_TRACES, the path of Botan's src/tests/data/tls_13_rfc8448/transcripts.vec"]
fn the_published_traces_open() {
    let (mut opened, mut closed) = (0, 0);
    for (name, trace) in traces() {
        if trace.contains_key("Record_Client_EarlyAppData") {
            assert_eq!(observe(&trace).err(), Some(Error::EarlyData));
            continue;
        }
        let (hellos, [client_records, server_records]) = observe(&trace).unwrap();
        let suite = hellos.suite;
        let early = extract(
            suite,
            &[],
            trace.get("PskSecret").map_or(&[0; 32], Vec::as_slice),
        );
        let secret = extract(
            suite,
            &expand_label(suite, &early, "derived", &suite.hash(&[]), 32),
            &shared_secret(&trace),
        );
        let witness = OpeningWitness::new(&hellos, &secret, &server_records).expect(&name);
        let opening = Opening {
            suite,
            hello_hash: &hellos.hash,
            server_records: &server_records,
            client_records: &client_records,
            finished_pieces: witness.finished_pieces(),
            witness: Some(&witness),
        };
        let mut connection = Connection::open(&opening).expect(&name);
        opened += 1;
        // Application data that is no DNS query is refused. Without any, the alert is record 0.
        match trace.get("Record_Client_AppData") {
            Some(data) => assert!(!connection.send(data, Claim::Alert), "{name}"),
            None => {
                assert!(
                    connection.send(&trace["Record_Client_CloseNotify"], Claim::Alert),
                    "{name}"
                );
                closed += 1;
            }
        }
    }
    assert_eq!((opened, closed), (6, 4));
}
