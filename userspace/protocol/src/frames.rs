//! Each message is its length, in four bytes big-endian, and then its postcard encoding.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::ChannelError;

/// The largest [`Hello`](crate::Hello) or [`Answer`](crate::Answer), in bytes.
pub const MAX_GREETING: usize = 1 << 10;
/// The largest message after them, in bytes.
pub const MAX_MESSAGE: usize = (1 << 20) + 1024;

const HEADER: usize = size_of::<u32>();

/// Replaces the contents of `frame` with one message.
pub(crate) fn encode(message: &impl Serialize, frame: &mut Vec<u8>) -> Result<(), ChannelError> {
    frame.clear();
    frame.extend([0; HEADER]);
    postcard::to_io(message, &mut *frame).map_err(|_| ChannelError::Malformed)?;
    let length = within(frame.len() - HEADER, MAX_MESSAGE)? as u32;
    frame[..HEADER].copy_from_slice(&length.to_be_bytes());
    Ok(())
}

pub(crate) fn decode<M: DeserializeOwned>(body: &[u8]) -> Result<M, ChannelError> {
    match postcard::take_from_bytes(body) {
        Ok((message, [])) => Ok(message),
        _ => Err(ChannelError::Malformed),
    }
}

fn within(length: usize, limit: usize) -> Result<usize, ChannelError> {
    if length > limit {
        return Err(ChannelError::TooLarge { length, limit });
    }
    Ok(length)
}

/// Cuts a stream into the bodies of its messages. It grows with the bytes that arrive, never on the
/// word of a header.
#[derive(Default)]
pub(crate) struct Frames {
    bytes: Vec<u8>,
    taken: usize,
}

impl Frames {
    /// Where to append what arrives.
    pub fn input(&mut self) -> &mut Vec<u8> {
        self.bytes.drain(..std::mem::take(&mut self.taken));
        &mut self.bytes
    }

    pub fn is_empty(&self) -> bool {
        self.taken == self.bytes.len()
    }

    pub fn next(&mut self, limit: usize) -> Result<Option<&mut [u8]>, ChannelError> {
        let Some((header, rest)) = self.bytes[self.taken..].split_first_chunk_mut() else {
            return Ok(None);
        };
        let length = within(u32::from_be_bytes(*header) as usize, limit)?;
        let body = rest.get_mut(..length);
        self.taken += body.as_ref().map_or(0, |body| HEADER + body.len());
        Ok(body)
    }
}
