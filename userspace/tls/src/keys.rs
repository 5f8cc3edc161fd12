//! Record protection (RFC 8446, section 5.2).

use openssl::symm::{decrypt_aead, encrypt_aead};
use zeroize::Zeroizing;

use crate::record::{self, LEGACY_VERSION, MAX_PLAINTEXT};
use crate::schedule::{Secret, expand_label, next_secret};
use crate::{ContentType, Error, HEADER_LEN, Header, IV_LEN, Suite, TAG_LEN};

/// What an encrypted record holds: content, one type byte, then zeros.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InnerPlaintext {
    pub content: Vec<u8>,
    pub content_type: ContentType,
    pub padding: usize,
}

impl InnerPlaintext {
    /// Without padding.
    pub fn new(content_type: ContentType, content: &[u8]) -> Self {
        Self {
            content: content.to_vec(),
            content_type,
            padding: 0,
        }
    }

    /// The bytes that are encrypted.
    pub fn encode(&self) -> Vec<u8> {
        [
            &self.content[..],
            &[self.content_type as u8],
            &vec![0; self.padding],
        ]
        .concat()
    }

    fn decode(mut bytes: Vec<u8>) -> Result<Self, Error> {
        let end = bytes
            .iter()
            .rposition(|&byte| byte != 0)
            .ok_or(Error::InnerType)?;
        let content_type = ContentType::from_byte(bytes[end]).ok_or(Error::InnerType)?;
        let padding = bytes.len() - end - 1;
        bytes.truncate(end);
        Ok(Self {
            content: bytes,
            content_type,
            padding,
        })
    }
}

/// The key and IV of one traffic secret.
#[derive(Clone)]
pub struct TrafficKeys {
    suite: Suite,
    secret: Secret,
    key: Secret,
    iv: Secret,
}

impl TrafficKeys {
    pub fn new(suite: Suite, secret: &[u8]) -> Self {
        Self {
            suite,
            secret: Zeroizing::new(secret.to_vec()),
            key: expand_label(suite, secret, "key", &[], suite.key_len()),
            iv: expand_label(suite, secret, "iv", &[], IV_LEN),
        }
    }

    /// The keys after a KeyUpdate, whose records count from 0 again.
    pub fn next(&self) -> Self {
        Self::new(self.suite, &next_secret(self.suite, &self.secret))
    }

    pub fn key(&self) -> &[u8] {
        &self.key
    }

    pub fn iv(&self) -> &[u8] {
        &self.iv
    }

    /// Authenticates and decrypts a whole record, the `number`th under these keys.
    pub fn open(&self, number: u64, record: &[u8]) -> Result<InnerPlaintext, Error> {
        let (_, body) = record::split(record)?;
        let (ciphertext, tag) = body
            .split_last_chunk::<TAG_LEN>()
            .ok_or(Error::RecordLength)?;
        let (nonce, header) = (self.nonce(number), &record[..HEADER_LEN]);
        decrypt_aead(
            self.suite.cipher(),
            &self.key,
            Some(&*nonce),
            header,
            ciphertext,
            tag,
        )
        .map_err(|_| Error::BadTag)
        .and_then(InnerPlaintext::decode)
    }

    /// Makes the whole record. The caller must never seal twice at one `number`.
    pub fn seal(&self, number: u64, inner: &InnerPlaintext) -> Result<Vec<u8>, Error> {
        if inner.content.len().saturating_add(inner.padding) > MAX_PLAINTEXT {
            return Err(Error::RecordLength);
        }
        let plaintext = inner.encode();
        let header = Header {
            content_type: ContentType::ApplicationData,
            version: LEGACY_VERSION,
            body_len: (plaintext.len() + TAG_LEN) as u16,
        }
        .encode();
        let (nonce, mut tag) = (self.nonce(number), [0; TAG_LEN]);
        let ciphertext = encrypt_aead(
            self.suite.cipher(),
            &self.key,
            Some(&*nonce),
            &header,
            &plaintext,
            &mut tag,
        )
        .expect("OpenSSL has the suite's cipher");
        Ok([&header[..], &ciphertext, &tag].concat())
    }

    fn nonce(&self, number: u64) -> Zeroizing<[u8; IV_LEN]> {
        let mut nonce = Zeroizing::new([0; IV_LEN]);
        nonce[IV_LEN - 8..].copy_from_slice(&number.to_be_bytes());
        nonce
            .iter_mut()
            .zip(self.iv.iter())
            .for_each(|(byte, iv)| *byte ^= iv);
        nonce
    }
}
