//! Strict parsing of ClientHello and ServerHello (RFC 8446, section 4.1).
//!
//! Whatever a server might read differently from us is refused. Extensions that do not affect
//! record protection, GREASE and key shares of any size among them, pass unread.

use std::collections::BTreeMap;

use crate::record::LEGACY_VERSION;
use crate::{Error, Suite};

/// The longest hello, with its four-byte message header.
pub const MAX_HELLO: usize = 1 << 14;

pub const CLIENT_HELLO: u8 = 1;
pub const SERVER_HELLO: u8 = 2;
pub const FINISHED: u8 = 20;
pub const KEY_UPDATE: u8 = 24;
pub(crate) const MESSAGE_HASH: u8 = 254;

const EARLY_DATA: u16 = 42;
const SUPPORTED_VERSIONS: u16 = 43;
const TLS_1_3: [u8; 2] = [3, 4];

/// The length, header included, of the handshake message that starts `bytes`, once that is known.
pub fn message_len(bytes: &[u8]) -> Option<usize> {
    let &[_, high, middle, low] = bytes.first_chunk()?;
    Some(4 + u32::from_be_bytes([0, high, middle, low]) as usize)
}

/// A ClientHello that offers TLS 1.3 and no early data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClientHello {
    pub session_id: Vec<u8>,
    /// Those of the offered suites that can be proved.
    pub suites: Vec<Suite>,
}

impl ClientHello {
    /// Parses one whole handshake message.
    pub fn parse(message: &[u8]) -> Result<Self, Error> {
        let (mut body, _, session_id) = common_fields(message, CLIENT_HELLO)?;
        let offered = body.vector(2)?.pairs()?;
        let compression = body.vector(1)?.0;
        let extensions = body.extensions()?;

        let mut versions = Reader(extensions.get(&SUPPORTED_VERSIONS).ok_or(Error::Version)?);
        if !versions.vector(1)?.pairs()?.contains(&TLS_1_3) {
            return Err(Error::Version);
        }
        versions.end()?;
        if compression != [0] {
            return Err(Error::MalformedHello);
        }
        // A server that declines early data skips records that it cannot decrypt, which would
        // put its record numbers out of step with ours.
        if extensions.contains_key(&EARLY_DATA) {
            return Err(Error::EarlyData);
        }
        let is_offered = |suite: &Suite| offered.contains(&suite.id().to_be_bytes());
        let suites = Suite::ALL.into_iter().filter(is_offered).collect();
        Ok(Self { session_id, suites })
    }
}

/// A ServerHello or HelloRetryRequest that selects TLS 1.3.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ServerHello {
    pub session_id: Vec<u8>,
    pub suite: Suite,
    pub is_retry_request: bool,
}

impl ServerHello {
    /// Parses one whole handshake message.
    pub fn parse(message: &[u8]) -> Result<Self, Error> {
        let (mut body, random, session_id) = common_fields(message, SERVER_HELLO)?;
        let suite = body.number(2)? as u16;
        let compression = body.number(1)?;
        if body.extensions()?.get(&SUPPORTED_VERSIONS) != Some(&&TLS_1_3[..]) {
            return Err(Error::Version);
        }
        if compression != 0 {
            return Err(Error::MalformedHello);
        }
        Ok(Self {
            session_id,
            suite: Suite::from_id(suite).ok_or(Error::UnsupportedSuite(suite))?,
            is_retry_request: random == openssl::sha::sha256(b"HelloRetryRequest"),
        })
    }
}

/// Reads what both hellos start with. Returns the rest, the random and the session ID.
fn common_fields(message: &[u8], kind: u8) -> Result<(Reader<'_>, &[u8], Vec<u8>), Error> {
    let mut message = Reader(message);
    if message.take(1)? != [kind] {
        return Err(Error::MalformedHello);
    }
    let mut body = message.vector(3)?;
    message.end()?;
    if body.number(2)? != usize::from(LEGACY_VERSION) {
        return Err(Error::Version);
    }
    let random = body.take(32)?;
    let session_id = body.vector(1)?.0;
    if session_id.len() > 32 {
        return Err(Error::MalformedHello);
    }
    Ok((body, random, session_id.to_vec()))
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, len: usize) -> Result<&'a [u8], Error> {
        self.0.split_off(..len).ok_or(Error::MalformedHello)
    }

    fn number(&mut self, width: usize) -> Result<usize, Error> {
        Ok(self
            .take(width)?
            .iter()
            .fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    /// Bytes that follow their own length, itself `width` bytes long.
    fn vector(&mut self, width: usize) -> Result<Self, Error> {
        let len = self.number(width)?;
        self.take(len).map(Self)
    }

    fn pairs(self) -> Result<&'a [[u8; 2]], Error> {
        match self.0.as_chunks() {
            (pairs @ [_, ..], []) => Ok(pairs),
            _ => Err(Error::MalformedHello),
        }
    }

    /// The list that ends a hello. Before TLS 1.3 it could be left out.
    fn extensions(mut self) -> Result<BTreeMap<u16, &'a [u8]>, Error> {
        if self.0.is_empty() {
            return Err(Error::Version);
        }
        let mut list = self.vector(2)?;
        self.end()?;
        let mut extensions = BTreeMap::new();
        while !list.0.is_empty() {
            let kind = list.number(2)? as u16;
            if extensions.insert(kind, list.vector(2)?.0).is_some() {
                return Err(Error::DuplicateExtension(kind));
            }
        }
        Ok(extensions)
    }

    fn end(self) -> Result<(), Error> {
        if self.0.is_empty() {
            Ok(())
        } else {
            Err(Error::TrailingBytes)
        }
    }
}
