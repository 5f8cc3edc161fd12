//! Record framing (RFC 8446, section 5).

use std::fmt;

use crate::Error;

pub const HEADER_LEN: usize = 5;
/// The longest body of a record in the clear.
pub const MAX_PLAINTEXT: usize = 1 << 14;
/// The longest body of an encrypted record.
pub const MAX_CIPHERTEXT: usize = MAX_PLAINTEXT + 256;
/// What TLS 1.3 writes in its legacy version fields.
pub const LEGACY_VERSION: u16 = 0x0303;

/// The sender of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Side {
    Client,
    Server,
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Client => "client",
            Self::Server => "server",
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum ContentType {
    ChangeCipherSpec = 20,
    Alert = 21,
    Handshake = 22,
    /// Also the outer type of every encrypted record.
    ApplicationData = 23,
}

impl ContentType {
    pub fn from_byte(byte: u8) -> Option<Self> {
        match byte {
            20 => Some(Self::ChangeCipherSpec),
            21 => Some(Self::Alert),
            22 => Some(Self::Handshake),
            23 => Some(Self::ApplicationData),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub content_type: ContentType,
    pub version: u16,
    pub body_len: u16,
}

impl Header {
    /// Refuses unknown types and versions, and bodies that are empty or too long.
    pub fn parse(bytes: &[u8; HEADER_LEN]) -> Result<Self, Error> {
        let content_type = ContentType::from_byte(bytes[0]).ok_or(Error::NotTls)?;
        let version = u16::from_be_bytes([bytes[1], bytes[2]]);
        if !(0x0300..=LEGACY_VERSION).contains(&version) {
            return Err(Error::NotTls);
        }
        let body_len = u16::from_be_bytes([bytes[3], bytes[4]]);
        let limit = match content_type {
            ContentType::ApplicationData => MAX_CIPHERTEXT,
            _ => MAX_PLAINTEXT,
        };
        if !(1..=limit).contains(&usize::from(body_len)) {
            return Err(Error::RecordLength);
        }
        Ok(Self {
            content_type,
            version,
            body_len,
        })
    }

    pub fn encode(self) -> [u8; HEADER_LEN] {
        let [major, minor] = self.version.to_be_bytes();
        let [high, low] = self.body_len.to_be_bytes();
        [self.content_type as u8, major, minor, high, low]
    }

    /// The length of the whole record, header included.
    pub fn record_len(self) -> usize {
        HEADER_LEN + usize::from(self.body_len)
    }
}

/// The whole record at the start of `stream`, or `None` while it is incomplete.
pub fn first(stream: &[u8]) -> Result<Option<&[u8]>, Error> {
    match stream.first_chunk() {
        Some(header) => Ok(stream.get(..Header::parse(header)?.record_len())),
        None => Ok(None),
    }
}

/// The header and body of exactly one whole record.
pub fn split(record: &[u8]) -> Result<(Header, &[u8]), Error> {
    let (header, body) = record.split_first_chunk().ok_or(Error::RecordLength)?;
    let header = Header::parse(header)?;
    if header.record_len() != record.len() {
        return Err(Error::RecordLength);
    }
    Ok((header, body))
}

/// A record in the clear around `body`.
///
/// # Panics
/// If `body` is longer than a header can say.
pub fn frame(content_type: ContentType, body: &[u8]) -> Vec<u8> {
    let body_len = u16::try_from(body.len()).expect("a record's body fits its length field");
    let header = Header {
        content_type,
        version: LEGACY_VERSION,
        body_len,
    };
    [&header.encode(), body].concat()
}
