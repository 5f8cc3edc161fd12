//! Domain names, from text to keys and from keys to wire format.
//!
//! A key is a name's labels from the right, in lower case, each after its length:
//! `\x03com\x07example`. So an ancestor's key is a prefix of its descendants' keys.

use std::fmt;
use std::str::FromStr;

use idna::AsciiDenyList;

use crate::{Printable, text};

const MAX_LABEL: usize = 63;
/// Without the final dot. On the wire that makes 255 bytes.
const MAX_TEXT: usize = 253;

/// Each byte of a label in lower case, and zero for those that no list's name holds.
const FOLDED: [u8; 256] = {
    let mut table = [0; 256];
    let mut byte: u8 = 0;
    while byte.is_ascii() {
        if byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_' {
            table[byte as usize] = byte.to_ascii_lowercase();
        }
        byte += 1;
    }
    table
};

/// A domain name, parsed from any letter case, ASCII or Unicode, with or without a final dot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    pub(super) key: Vec<u8>,
}

/// The text that is not a domain name.
#[derive(Debug)]
pub struct NameError(String);

impl Name {
    /// The name in lower-case wire format, with its root byte.
    pub fn to_wire(&self) -> Vec<u8> {
        let mut wire = Vec::new();
        push_wire(&self.key, &mut wire);
        wire
    }
}

impl FromStr for Name {
    type Err = NameError;

    fn from_str(text: &str) -> Result<Self, NameError> {
        let mut key = Vec::new();
        push_key(text::trim(text), &mut key).ok_or_else(|| NameError(text::excerpt(text)))?;
        Ok(Self { key })
    }
}

impl fmt::Display for NameError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "not a domain name: \"{}\"", Printable(&self.0))
    }
}

impl std::error::Error for NameError {}

/// Whether a byte of text can be part of a name.
pub(super) fn is_name_byte(byte: u8) -> bool {
    FOLDED[usize::from(byte)] != 0 || byte == b'.' || !byte.is_ascii()
}

/// Appends the key of a name, or nothing if the text is not one.
pub(super) fn push_key(text: &str, keys: &mut Vec<u8>) -> Option<()> {
    let start = keys.len();
    let pushed = if text.is_ascii() {
        push_ascii(text.as_bytes(), keys)
    } else if text.len() <= 4 * MAX_TEXT {
        push_ascii(
            idna::domain_to_ascii_cow(text.as_bytes(), AsciiDenyList::EMPTY)
                .ok()?
                .as_bytes(),
            keys,
        )
    } else {
        None
    };
    if pushed.is_none() {
        keys.truncate(start);
    }
    pushed
}

fn push_ascii(text: &[u8], keys: &mut Vec<u8>) -> Option<()> {
    let text = text.strip_suffix(b".").unwrap_or(text);
    if text.len() > MAX_TEXT {
        return None;
    }
    let start = keys.len();
    for label in text.rsplit(|&byte| byte == b'.') {
        if label.is_empty() || label.len() > MAX_LABEL {
            return None;
        }
        keys.push(label.len() as u8);
        keys.extend(label.iter().map(|&byte| FOLDED[usize::from(byte)]));
    }
    memchr::memchr(0, &keys[start..]).is_none().then_some(())
}

/// Appends the wire format of the name that has this key.
pub(super) fn push_wire(key: &[u8], wire: &mut Vec<u8>) {
    let mut end = wire.len() + key.len();
    wire.resize(end + 1, 0);
    for label in labels(key) {
        wire[end - label.len()..end].copy_from_slice(label);
        end -= label.len();
    }
}

/// The keys of a name's ancestors, from the top-level domain down to its parent.
pub(super) fn ancestors(key: &[u8]) -> impl Iterator<Item = &[u8]> {
    labels(key).scan(0, |end, label| {
        *end += label.len();
        (*end < key.len()).then(|| &key[..*end])
    })
}

/// Each label of a key, with its length byte.
fn labels(mut key: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || key.split_off(..usize::from(*key.first()?) + 1))
}
