//! A publisher's Ed25519 signature on a set of names, and the file that holds one.

use std::fmt;

use openssl::error::ErrorStack;
use openssl::pkey::{HasPublic, Id, PKey};
use openssl::sha::Sha256;
use openssl::sign::{Signer, Verifier};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
const DOMAIN: &[u8] = b"veilgate signed name set, version 1\0";

#[derive(Debug, thiserror::Error)]
pub enum SignatureError {
    #[error(
        "not an Ed25519 private key in PEM format: make one with `openssl genpkey -algorithm ed25519`"
    )]
    PrivateKey,
    #[error(
        "not an Ed25519 public key in PEM format: make one with `openssl pkey -in KEY.pem -pubout`"
    )]
    PublicKey,
    #[error("not a signature, or a damaged one: make it with `veilgate sign`")]
    Damaged,
    #[error("the signature has format version {0}, and this release reads version {VERSION}")]
    Version(u32),
    #[error("OpenSSL cannot sign: {0}")]
    Signing(#[from] ErrorStack),
}

/// A publisher's public key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Publisher(#[serde(with = "hex")] [u8; 32]);

impl Publisher {
    pub fn from_pem(pem: &str) -> Result<Self, SignatureError> {
        let key = PKey::public_key_from_pem(pem.as_bytes()).ok();
        key.as_ref()
            .and_then(Self::of)
            .ok_or(SignatureError::PublicKey)
    }

    fn of(key: &PKey<impl HasPublic>) -> Option<Self> {
        let bytes = key.raw_public_key().ok()?.try_into().ok()?;
        (key.id() == Id::ED25519).then_some(Self(bytes))
    }
}

/// The first 16 hexadecimal digits, which is enough for logs.
impl fmt::Display for Publisher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(&self.0[..8]))
    }
}

/// Carries the hash that it signs, so that an agent can check it before a download. It vouches for
/// names only if both [`Signature::signer`] and [`Signature::covers`] say so.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Signature {
    publisher: Publisher,
    #[serde(with = "hex")]
    names: [u8; 32],
    #[serde(with = "hex")]
    signature: [u8; 64],
}

impl Signature {
    pub fn new(private_key_pem: &str, encoded_names: &[u8]) -> Result<Self, SignatureError> {
        let key = PKey::private_key_from_pem(private_key_pem.as_bytes())
            .map_err(|_| SignatureError::PrivateKey)?;
        let mut this = Self {
            publisher: Publisher::of(&key).ok_or(SignatureError::PrivateKey)?,
            names: hash(encoded_names),
            signature: [0; 64],
        };
        Signer::new_without_digest(&key)?
            .sign_oneshot(&mut this.signature, &[DOMAIN, &this.names].concat())?;
        Ok(this)
    }

    /// Who made it, or `None` if it does not verify.
    pub fn signer(&self) -> Option<Publisher> {
        let key = PKey::public_key_from_raw_bytes(&self.publisher.0, Id::ED25519).ok()?;
        let verified = Verifier::new_without_digest(&key)
            .ok()?
            .verify_oneshot(&self.signature, &[DOMAIN, &self.names].concat());
        verified.ok()?.then_some(self.publisher)
    }

    pub fn covers(&self, encoded_names: &[u8]) -> bool {
        self.names == hash(encoded_names)
    }

    pub fn to_file(&self) -> String {
        format!(
            "version = {VERSION}\npublisher = \"{}\"\nnames = \"{}\"\nsignature = \"{}\"\n",
            hex::encode(self.publisher.0),
            hex::encode(self.names),
            hex::encode(self.signature)
        )
    }

    /// Refuses a signature that does not verify.
    pub fn from_file(text: &str) -> Result<Self, SignatureError> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        let Header { version } = toml::from_str(text).map_err(|_| SignatureError::Damaged)?;
        if version != VERSION {
            return Err(SignatureError::Version(version));
        }
        let signature = toml::from_str::<Self>(text).ok();
        signature
            .filter(|signature| signature.signer().is_some())
            .ok_or(SignatureError::Damaged)
    }
}

fn hash(encoded_names: &[u8]) -> [u8; 32] {
    let mut hash = Sha256::new();
    hash.update(DOMAIN);
    hash.update(encoded_names);
    hash.finish()
}
