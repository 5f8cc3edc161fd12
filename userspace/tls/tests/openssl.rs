//! The observer, the key schedule and record protection against OpenSSL at both ends.

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::mem;
use std::sync::{Arc, Mutex};

use openssl::asn1::Asn1Time;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::ssl::{Ssl, SslContext, SslContextBuilder, SslMethod, SslStream, SslVersion};
use openssl::x509::X509;
use veilgate_tls::schedule::finished_mac;
use veilgate_tls::{
    ContentType, Error, Hellos, InnerPlaintext, Observed, Observer, Side, Suite, TrafficKeys,
    record,
};

#[derive(Default)]
struct Pipe {
    incoming: Vec<u8>,
    outgoing: Vec<u8>,
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.incoming.as_slice().read(buffer)? {
            0 => Err(io::ErrorKind::WouldBlock.into()),
            len => Ok(self.incoming.drain(..len).len()),
        }
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.outgoing.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Handshake {
    server: SslStream<Pipe>,
    hellos: Hellos,
    encrypted: HashMap<Side, Vec<Vec<u8>>>,
    secrets: HashMap<String, Vec<u8>>,
}

fn handshake(configure_server: impl FnOnce(&mut SslContextBuilder)) -> Result<Handshake, Error> {
    let key = PKey::generate_ed25519().unwrap();
    let mut certificate = X509::builder().unwrap();
    certificate.set_pubkey(&key).unwrap();
    certificate
        .set_not_before(&Asn1Time::days_from_now(0).unwrap())
        .unwrap();
    certificate
        .set_not_after(&Asn1Time::days_from_now(1).unwrap())
        .unwrap();
    certificate.sign(&key, MessageDigest::null()).unwrap();

    let secrets = Arc::new(Mutex::new(HashMap::new()));
    let log = secrets.clone();
    let mut server = SslContext::builder(SslMethod::tls()).unwrap();
    server.set_certificate(&certificate.build()).unwrap();
    server.set_private_key(&key).unwrap();
    server.set_keylog_callback(move |_, line| {
        let [label, _, hex] = line.split(' ').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        log.lock().unwrap().insert(
            label.to_owned(),
            (0..hex.len()).step_by(2).map(byte).collect(),
        );
    });
    configure_server(&mut server);
    let mut client = SslContext::builder(SslMethod::tls()).unwrap();
    client.set_groups_list("X25519:P-256").unwrap();

    let stream = |context: SslContextBuilder, start: fn(&mut openssl::ssl::SslRef)| {
        let mut ssl = Ssl::new(&context.build()).unwrap();
        start(&mut ssl);
        SslStream::new(ssl, Pipe::default()).unwrap()
    };
    let mut ends = [
        stream(client, |ssl| ssl.set_connect_state()),
        stream(server, |ssl| ssl.set_accept_state()),
    ];
    let (mut observer, mut hellos) = (Observer::new(), None);
    let mut encrypted: HashMap<_, Vec<_>> = HashMap::new();
    for side in [Side::Client, Side::Server].repeat(3) {
        let _ = ends[side as usize].do_handshake();
        let flight = mem::take(&mut ends[side as usize].get_mut().outgoing);
        let mut rest = &flight[..];
        while let Some(record) = record::first(rest)? {
            match observer.observe(side, record)? {
                Observed::Hellos(seen) => hellos = Some(seen),
                Observed::Encrypted => encrypted.entry(side).or_default().push(record.to_vec()),
                _ => {}
            }
            rest = &rest[record.len()..];
        }
        ends[1 - side as usize].get_mut().incoming.extend(flight);
    }
    let [_, server] = ends;
    assert!(server.ssl().is_init_finished());
    let secrets = secrets.lock().unwrap().clone();
    Ok(Handshake {
        server,
        hellos: hellos.unwrap(),
        encrypted,
        secrets,
    })
}

/// The server's Finished covers the hellos, so it checks the observer's transcript.
fn assert_finished_matches(handshake: &Handshake) {
    let Hellos {
        suite,
        transcript,
        hash,
    } = &handshake.hellos;
    assert_eq!(*hash, suite.hash(transcript));
    let secret = &handshake.secrets["SERVER_HANDSHAKE_TRAFFIC_SECRET"];
    let keys = TrafficKeys::new(*suite, secret);
    let flight: Vec<u8> = (0..)
        .zip(&handshake.encrypted[&Side::Server])
        .map_while(|(number, record)| keys.open(number, record).ok())
        .flat_map(|inner| inner.content)
        .collect();
    let (before, finished) = flight.split_at(flight.len() - 4 - suite.hash_len());
    let transcript_hash = suite.hash(&[transcript, before].concat());
    assert_eq!(
        finished[4..],
        finished_mac(*suite, secret, &transcript_hash)[..]
    );
}

#[test]
fn follows_every_suite_with_and_without_a_retry() {
    for suite in Suite::ALL {
        for (group, first_message) in [("X25519", 1), ("P-256", 254)] {
            let handshake = handshake(|server| {
                server.set_ciphersuites(suite.name()).unwrap();
                server.set_groups_list(group).unwrap();
            })
            .unwrap();
            assert_eq!(handshake.hellos.suite, suite);
            assert_eq!(handshake.hellos.transcript[0], first_message);
            assert_finished_matches(&handshake);
        }
    }
}

#[test]
fn openssl_reads_what_we_seal_across_a_key_update() {
    for suite in Suite::ALL {
        let Handshake {
            mut server,
            secrets,
            ..
        } = handshake(|server| server.set_ciphersuites(suite.name()).unwrap()).unwrap();
        let keys = TrafficKeys::new(suite, &secrets["CLIENT_TRAFFIC_SECRET_0"]);
        let padded = InnerPlaintext {
            padding: 9,
            ..InnerPlaintext::new(ContentType::ApplicationData, b"one\0")
        };
        let records = [
            keys.seal(0, &padded),
            keys.seal(
                1,
                &InnerPlaintext::new(ContentType::Handshake, &[24, 0, 0, 1, 0]),
            ),
            keys.next().seal(
                0,
                &InnerPlaintext::new(ContentType::ApplicationData, b"two"),
            ),
        ]
        .map(Result::unwrap);
        server.get_mut().incoming.extend(records.concat());
        let mut read = [0; 7];
        server.read_exact(&mut read).unwrap();
        assert_eq!(&read, b"one\0two");

        assert_eq!(keys.open(0, &records[0]), Ok(padded));
        assert_eq!(keys.open(1, &records[0]), Err(Error::BadTag));
        for at in 0..records[0].len() {
            let mut altered = records[0].clone();
            altered[at] ^= 1;
            assert!(keys.open(0, &altered).is_err(), "byte {at}");
        }
    }
}

#[test]
fn refuses_a_server_that_picks_tls_1_2() {
    let result = handshake(|server| {
        server
            .set_max_proto_version(Some(SslVersion::TLS1_2))
            .unwrap()
    });
    assert_eq!(result.err(), Some(Error::Version));
}
