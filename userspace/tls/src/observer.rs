//! Follows a connection from its records, with no key.

use std::mem;

use crate::hello::{self, ClientHello, MAX_HELLO, MESSAGE_HASH, ServerHello};
use crate::record::{self, LEGACY_VERSION};
use crate::{ContentType, Error, Side, Suite, TAG_LEN};

/// The public part of a handshake.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Hellos {
    pub suite: Suite,
    /// The bytes hashed through ServerHello. After a HelloRetryRequest they start with a
    /// `message_hash` message in place of the first ClientHello.
    pub transcript: Vec<u8>,
    /// The suite's hash of `transcript`.
    pub hash: Vec<u8>,
}

/// What a record turned out to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Observed {
    /// Part of a hello, not checked yet.
    HelloFragment,
    /// The end of a ClientHello or HelloRetryRequest, now whole and checked.
    Hello,
    /// The end of the ServerHello, now whole and checked. Happens once.
    Hellos(Hellos),
    /// The sender's only ChangeCipherSpec, which takes no record number.
    ChangeCipherSpec,
    /// An alert in the clear, after which its sender may send nothing.
    Alert,
    /// The sender's next encrypted record.
    Encrypted,
}

/// Checks that a connection is TLS 1.3 and nothing else.
///
/// Feed it each side's whole records in order, and a reply only after what it answers. After an
/// error it refuses everything.
#[derive(Default)]
pub struct Observer {
    stage: Stage,
    senders: [Sender; 2],
    /// The suite of the HelloRetryRequest, if there was one.
    retried: Option<Suite>,
    transcript: Vec<u8>,
    partial_hello: Vec<u8>,
}

#[derive(Default)]
enum Stage {
    #[default]
    ClientHello,
    ServerHello(ClientHello),
    Encrypted,
}

/// How far one side has come. It only moves down this list.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Sender {
    #[default]
    Silent,
    Greeted,
    ChangedCipherSpec,
    Encrypting,
    Ended,
}

impl Observer {
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes one whole record, header included.
    pub fn observe(&mut self, side: Side, record: &[u8]) -> Result<Observed, Error> {
        self.classify(side, record)
            .inspect_err(|_| self.senders = [Sender::Ended; 2])
    }

    fn classify(&mut self, side: Side, record: &[u8]) -> Result<Observed, Error> {
        let (header, body) = record::split(record)?;
        let sender = self.senders[side as usize];
        let hello_is_due = self.next_hello() == Some(side);
        let between_messages = !hello_is_due || self.partial_hello.is_empty();

        let (observed, reached) = match header.content_type {
            ContentType::Handshake if hello_is_due && sender < Sender::Ended => {
                return self.add_to_hello(side, body);
            }
            ContentType::ChangeCipherSpec
                if between_messages && sender == Sender::Greeted && body == [1] =>
            {
                (Observed::ChangeCipherSpec, Sender::ChangedCipherSpec)
            }
            ContentType::Alert
                if between_messages && sender < Sender::Encrypting && body.len() == 2 =>
            {
                (Observed::Alert, Sender::Ended)
            }
            ContentType::ApplicationData
                if self.next_hello().is_none()
                    && sender < Sender::Ended
                    && header.version == LEGACY_VERSION
                    && body.len() > TAG_LEN =>
            {
                (Observed::Encrypted, Sender::Encrypting)
            }
            other => return Err(Error::Unexpected(side, other)),
        };
        self.senders[side as usize] = reached;
        Ok(observed)
    }

    fn next_hello(&self) -> Option<Side> {
        match self.stage {
            Stage::ClientHello => Some(Side::Client),
            Stage::ServerHello(_) => Some(Side::Server),
            Stage::Encrypted => None,
        }
    }

    fn add_to_hello(&mut self, side: Side, fragment: &[u8]) -> Result<Observed, Error> {
        self.partial_hello.extend_from_slice(fragment);
        let len = match hello::message_len(&self.partial_hello) {
            Some(len) if len > MAX_HELLO => return Err(Error::HelloTooLong),
            Some(len) if len <= self.partial_hello.len() => len,
            _ => return Ok(Observed::HelloFragment),
        };
        let bytes = mem::take(&mut self.partial_hello);
        // Parsed first, so that TLS 1.2, whose messages share records, is named as the cause.
        let observed = match mem::take(&mut self.stage) {
            Stage::ServerHello(offer) => self.server_hello(&offer, &bytes[..len])?,
            _ => self.client_hello(&bytes[..len])?,
        };
        if len != bytes.len() {
            return Err(Error::TrailingBytes);
        }
        let sender = &mut self.senders[side as usize];
        *sender = Sender::Greeted.max(*sender);
        Ok(observed)
    }

    fn client_hello(&mut self, message: &[u8]) -> Result<Observed, Error> {
        self.stage = Stage::ServerHello(ClientHello::parse(message)?);
        self.transcript.extend_from_slice(message);
        Ok(Observed::Hello)
    }

    fn server_hello(&mut self, offer: &ClientHello, message: &[u8]) -> Result<Observed, Error> {
        let ServerHello {
            session_id,
            suite,
            is_retry_request,
        } = ServerHello::parse(message)?;
        let breaks_retry = self
            .retried
            .is_some_and(|first| is_retry_request || first != suite);
        if session_id != offer.session_id || !offer.suites.contains(&suite) || breaks_retry {
            return Err(Error::HelloMismatch);
        }
        if is_retry_request {
            let header = [MESSAGE_HASH, 0, 0, suite.hash_len() as u8];
            self.transcript = [&header[..], &suite.hash(&self.transcript), message].concat();
            self.retried = Some(suite);
            self.stage = Stage::ClientHello;
            return Ok(Observed::Hello);
        }
        self.stage = Stage::Encrypted;
        let transcript = [&mem::take(&mut self.transcript), message].concat();
        Ok(Observed::Hellos(Hellos {
            suite,
            hash: suite.hash(&transcript),
            transcript,
        }))
    }
}
