//! A TLS connection whose handshake is OpenSSL's and whose later records are made by hand.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use openssl::ssl::{ExtensionContext, Ssl, SslFiletype, SslStream};
use veilgate_openssl_provider::{Capture, client_context};
use veilgate_statements::opening::OpeningWitness;
use veilgate_tls::hello::KEY_UPDATE;
use veilgate_tls::{ContentType, Hellos, InnerPlaintext, Secret, TrafficKeys};

use crate::wire::Wire;
use crate::{Options, dns, ticket};

const RECORD_SIZE_LIMIT: u16 = 28;

/// A connection that has sent nothing yet.
pub fn dial(options: &Options, session: Option<&[u8]>) -> Result<SslStream<Wire>> {
    let mut context = client_context()?;
    if let Some(suites) = &options.suites {
        context.set_ciphersuites(suites)?;
    }
    if let Some(groups) = &options.groups {
        context.set_groups_list(groups)?;
    }
    if let Some(path) = &options.certificate {
        context.set_certificate_chain_file(path)?;
        context.set_private_key_file(path, SslFiletype::PEM)?;
    }
    if let Some(limit) = options.record_size_limit {
        let messages =
            ExtensionContext::CLIENT_HELLO | ExtensionContext::TLS1_3_ENCRYPTED_EXTENSIONS;
        let add = move |_: &mut _, _, _: Option<(_, &_)>| Ok(Some(limit.to_be_bytes()));
        context.add_custom_ext(RECORD_SIZE_LIMIT, messages, add, |_, _, _, _| Ok(()))?;
    }
    let mut ssl = Ssl::new(&context.build())?;
    ssl.set_connect_state();
    if let Some(session) = session {
        ticket::resume(&mut ssl, session)?;
    }
    Ok(SslStream::new(ssl, Wire::connect(options.server)?)?)
}

/// Reads until the server has replied about `name`.
pub fn await_reply(stream: &mut SslStream<Wire>, name: &str) -> Result<()> {
    let (mut replies, mut buffer) = (Vec::new(), [0; 1024]);
    while !dns::mentions(&replies, name) {
        let len = stream.read(&mut buffer)?;
        ensure!(len > 0, "the server closed the connection");
        replies.extend_from_slice(&buffer[..len]);
    }
    Ok(())
}

pub struct Connection {
    pub stream: SslStream<Wire>,
    pub hellos: Hellos,
    pub handshake_secret: Secret,
    pub witness: OpeningWitness,
    keys: TrafficKeys,
    number: u64,
}

impl Connection {
    /// Runs the handshake, short of sending the client's encrypted flight.
    pub fn establish(mut stream: SslStream<Wire>) -> Result<Self> {
        let mut capture = Capture::default();
        capture.during(|| stream.do_handshake())?;
        let resumed = stream.ssl().session_reused();
        let wire = stream.get_mut();
        wire.transmit()?;
        let hellos = wire
            .hellos
            .take()
            .context("the handshake is not plain TLS 1.3")?;
        let handshake_secret = capture.take(&hellos.hash).context("no handshake secret")?;
        let witness = OpeningWitness::new(&hellos, &handshake_secret, &wire.server_flight)?;
        println!(
            "handshake: {} retried={} resumed={resumed} server_records={} server_bytes={} client_records={}",
            hellos.suite.name(),
            hellos.transcript[0] != veilgate_tls::hello::CLIENT_HELLO,
            wire.server_flight.len(),
            wire.server_flight.concat().len(),
            wire.client_flight.len(),
        );
        let keys = TrafficKeys::new(hellos.suite, witness.client_application_secret());
        Ok(Self {
            stream,
            hellos,
            handshake_secret,
            witness,
            keys,
            number: 0,
        })
    }

    pub fn wire(&mut self) -> &mut Wire {
        self.stream.get_mut()
    }

    pub fn send_flight(&mut self) -> Result<()> {
        let flight = self.wire().client_flight.concat();
        Ok(self.wire().send(&flight)?)
    }

    /// The next record, which stays the next.
    pub fn draft(&self, content_type: ContentType, content: &[u8]) -> Result<Vec<u8>> {
        Ok(self
            .keys
            .seal(self.number, &InnerPlaintext::new(content_type, content))?)
    }

    pub fn seal(&mut self, content_type: ContentType, content: &[u8]) -> Result<Vec<u8>> {
        let record = self.draft(content_type, content);
        self.number += 1;
        record
    }

    /// Seals and sends the next record, and returns it.
    pub fn send(&mut self, content_type: ContentType, content: &[u8]) -> Result<Vec<u8>> {
        let record = self.seal(content_type, content)?;
        self.wire().send(&record)?;
        Ok(record)
    }

    pub fn send_query(&mut self, name: &str) -> Result<Vec<u8>> {
        self.send(ContentType::ApplicationData, &dns::query(name))
    }

    pub fn send_key_update(&mut self) -> Result<Vec<u8>> {
        let record = self.send(ContentType::Handshake, &[KEY_UPDATE, 0, 0, 1, 0])?;
        (self.keys, self.number) = (self.keys.next(), 0);
        Ok(record)
    }
}
