//! One TLS connection, with a model of the gate between its two ends.

use std::collections::{BTreeMap, VecDeque};
use std::mem;
use std::time::Instant;

use openssl::asn1::Asn1Time;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::ssl::{Ssl, SslContextBuilder, SslMethod};
use openssl::x509::X509;
use veilgate_openssl_provider::{Capture, client_context};
use veilgate_protocol::prove::FlowTag;
use veilgate_reactor::Tls;
use veilgate_stream::{Answer, Direction};
use veilgate_tls::record;

/// The two ends' settings, before the connection is made.
pub struct Ends {
    pub client: SslContextBuilder,
    pub server: SslContextBuilder,
}

impl Default for Ends {
    fn default() -> Self {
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
        let certificate = certificate.build();

        let mut ends = Self {
            client: client_context().unwrap(),
            server: SslContextBuilder::new(SslMethod::tls()).unwrap(),
        };
        for context in [&mut ends.client, &mut ends.server] {
            context.set_certificate(&certificate).unwrap();
            context.set_private_key(&key).unwrap();
        }
        ends.server
            .set_ciphersuites("TLS_AES_128_GCM_SHA256")
            .unwrap();
        ends
    }
}

/// One direction of the gate: records leave it in order, once approved.
#[derive(Default)]
pub struct Lane {
    /// Sent, and not yet at the gate.
    pub travelling: VecDeque<Vec<u8>>,
    pub unpoliced: bool,
    shown: u64,
    held: BTreeMap<u64, (Vec<u8>, bool)>,
}

impl Lane {
    /// Returns the record's number.
    pub fn hold(&mut self, record: &[u8]) -> u64 {
        self.held.insert(self.shown, (record.to_vec(), false));
        self.shown += 1;
        self.shown - 1
    }

    pub fn release(&mut self) -> Option<Vec<u8>> {
        let first = self.held.first_entry()?;
        (first.get().1 || self.unpoliced).then(|| first.remove().0)
    }

    pub fn held(&self) -> usize {
        self.held.len()
    }
}

pub struct Wire {
    /// `None` for a client that has no agent.
    pub tag: Option<FlowTag>,
    pub client: Tls,
    pub server: Tls,
    pub capture: Capture,
    pub up: Lane,
    pub down: Lane,
    /// Keeps the client's records from reaching the gate, as packet loss would.
    pub stalled: bool,
    /// Whether the agent is told when the handshake ends, and so proves the opening.
    pub reports_handshake: bool,
    pub reset: bool,
    pub timer: Option<Instant>,
    /// The application data that the server has read.
    pub delivered: Vec<u8>,
}

impl Wire {
    pub fn new(ends: Ends, tag: Option<FlowTag>) -> Self {
        Self {
            tag,
            client: Tls::client(Ssl::new(&ends.client.build()).unwrap()).unwrap(),
            server: Tls::server(Ssl::new(&ends.server.build()).unwrap()).unwrap(),
            capture: Capture::default(),
            up: Lane::default(),
            down: Lane::default(),
            stalled: false,
            reports_handshake: true,
            reset: false,
            timer: None,
            delivered: Vec::new(),
        }
    }

    pub fn lane(&mut self, direction: Direction) -> &mut Lane {
        match direction {
            Direction::ToServer => &mut self.up,
            Direction::ToClient => &mut self.down,
        }
    }

    pub fn apply(&mut self, answer: Answer) {
        match answer {
            Answer::Approve { direction, number } => {
                self.lane(direction).held.get_mut(&number).unwrap().1 = true
            }
            Answer::StopPolicing { direction } => self.lane(direction).unpoliced = true,
            Answer::SetTimer { at } => self.timer = at,
            Answer::Refuse => self.reset = true,
            Answer::Skip { .. } => panic!("prove mode skips nothing"),
        }
    }
}

/// Takes the records that an end has written.
pub fn written(end: &mut Tls) -> Vec<Vec<u8>> {
    let bytes = mem::take(end.output());
    let mut rest = &bytes[..];
    std::iter::from_fn(|| {
        Some(
            rest.split_off(..record::first(rest).unwrap()?.len())?
                .to_vec(),
        )
    })
    .collect()
}
