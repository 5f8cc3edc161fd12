//! Handshakes with any record layout, encrypted by OpenSSL.

use veilgate_statements::opening::{Opening, OpeningWitness};
use veilgate_tls::schedule::{application_traffic_secret, finished_mac, handshake_traffic_secret};
use veilgate_tls::{ContentType, Hellos, InnerPlaintext, Side, Suite, TrafficKeys};

pub fn message(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[kind], &(body.len() as u32).to_be_bytes()[1..], body].concat()
}

pub fn inner(content_type: ContentType, content: &[u8], padding: usize) -> InnerPlaintext {
    InnerPlaintext {
        content: content.to_vec(),
        content_type,
        padding,
    }
}

pub struct Handshake {
    pub hellos: Hellos,
    pub secret: Vec<u8>,
    pub server_records: Vec<Vec<u8>>,
    pub client_records: Vec<Vec<u8>>,
    pub application_keys: TrafficKeys,
}

impl Handshake {
    pub fn usual(suite: Suite) -> Self {
        Self::new(suite, 300, &[], 0)
    }

    /// The server starts a new record `cuts` bytes before the end of its flight.
    pub fn new(suite: Suite, certificate_len: usize, cuts: &[usize], padding: usize) -> Self {
        let transcript = [message(1, &[1; 200]), message(2, &[2; 86])].concat();
        let hellos = Hellos {
            suite,
            hash: suite.hash(&transcript),
            transcript,
        };
        let secret = suite.hash(b"handshake secret");
        let server_secret = handshake_traffic_secret(suite, Side::Server, &secret, &hellos.hash);
        let mut flight = message(11, &vec![20; certificate_len]);
        let hash = |flight: &[u8]| suite.hash(&[&hellos.transcript, flight].concat());
        flight.extend(message(
            20,
            &finished_mac(suite, &server_secret, &hash(&flight)),
        ));

        let mut bounds = vec![0];
        bounds.extend(cuts.iter().chain(&[0]).map(|cut| flight.len() - cut));
        let keys = TrafficKeys::new(suite, &server_secret);
        let seal = |(number, span): (u64, &[usize])| {
            keys.seal(
                number,
                &inner(ContentType::Handshake, &flight[span[0]..span[1]], padding),
            )
            .unwrap()
        };
        let application_secret =
            application_traffic_secret(suite, Side::Client, &secret, &hash(&flight));
        let mut handshake = Self {
            server_records: (0..).zip(bounds.windows(2)).map(seal).collect(),
            client_records: Vec::new(),
            application_keys: TrafficKeys::new(suite, &application_secret),
            hellos,
            secret,
        };
        handshake.client_sends(&[inner(
            ContentType::Handshake,
            &message(20, &suite.hash(b"")),
            padding,
        )]);
        handshake
    }

    pub fn client_sends(&mut self, records: &[InnerPlaintext]) {
        let Hellos { suite, hash, .. } = &self.hellos;
        let keys = TrafficKeys::new(
            *suite,
            &handshake_traffic_secret(*suite, Side::Client, &self.secret, hash),
        );
        self.client_records = (0..)
            .zip(records)
            .map(|(number, inner)| keys.seal(number, inner).unwrap())
            .collect();
    }

    pub fn witness(&self) -> OpeningWitness {
        OpeningWitness::new(&self.hellos, &self.secret, &self.server_records).unwrap()
    }

    pub fn opening<'a>(&'a self, witness: &'a OpeningWitness) -> Opening<'a> {
        Opening {
            suite: self.hellos.suite,
            hello_hash: &self.hellos.hash,
            server_records: &self.server_records,
            client_records: &self.client_records,
            finished_pieces: witness.finished_pieces(),
            witness: Some(witness),
        }
    }
}
