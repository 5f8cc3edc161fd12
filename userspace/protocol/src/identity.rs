//! The long-lived key of a gateway or an agent.

use std::fmt;
use std::path::Path;

use openssl::asn1::Asn1Time;
use openssl::error::ErrorStack;
use openssl::hash::MessageDigest;
use openssl::pkey::{Id, PKey, Private};
use openssl::sha::sha256;
use openssl::x509::{X509, X509Name, X509Ref};
use serde::{Deserialize, Serialize};
use zeroize::Zeroize;

use crate::store::{StateDir, StoreError};

const FILE: &str = "identity.toml";

/// The SHA-256 hash of a public key, in its DER `SubjectPublicKeyInfo` form.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fingerprint(#[serde(with = "hex")] pub(crate) [u8; 32]);

impl Fingerprint {
    pub(crate) fn of(certificate: &X509Ref) -> Result<Self, ErrorStack> {
        Ok(Self(sha256(
            &certificate.public_key()?.public_key_to_der()?,
        )))
    }
}

/// The first 16 hexadecimal digits, which is enough for logs.
impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(&self.0[..8]))
    }
}

#[derive(Serialize, Deserialize)]
struct Stored {
    #[serde(with = "hex")]
    ed25519_seed: [u8; 32],
}

impl Drop for Stored {
    fn drop(&mut self) {
        self.ed25519_seed.zeroize();
    }
}

/// An Ed25519 key, with the self-signed certificate that TLS needs to carry it.
pub struct Identity {
    key: PKey<Private>,
    certificate: X509,
    fingerprint: Fingerprint,
}

impl Identity {
    /// Reads the key in a state directory. The first call makes the directory and the key.
    pub fn load_or_create(directory: &Path) -> Result<Self, StoreError> {
        let state = StateDir::open(directory)?;
        let _lock = state.lock()?;
        let stored = match state.load(FILE)? {
            Some(stored) => stored,
            None => {
                let mut stored = Stored {
                    ed25519_seed: [0; 32],
                };
                openssl::rand::rand_priv_bytes(&mut stored.ed25519_seed)?;
                state.save(FILE, &stored)?;
                stored
            }
        };
        Ok(Self::from_seed(&stored.ed25519_seed)?)
    }

    fn from_seed(seed: &[u8; 32]) -> Result<Self, ErrorStack> {
        let key = PKey::private_key_from_raw_bytes(seed, Id::ED25519)?;
        let mut name = X509Name::builder()?;
        name.append_entry_by_text("CN", "veilgate")?;
        let (name, epoch) = (name.build(), Asn1Time::from_unix(0)?);
        let mut certificate = X509::builder()?;
        certificate.set_subject_name(&name)?;
        certificate.set_issuer_name(&name)?;
        certificate.set_not_before(&epoch)?;
        certificate.set_not_after(&epoch)?;
        certificate.set_pubkey(&key)?;
        certificate.sign(&key, MessageDigest::null())?;
        let certificate = certificate.build();
        Ok(Self {
            key,
            fingerprint: Fingerprint::of(&certificate)?,
            certificate,
        })
    }

    pub fn fingerprint(&self) -> Fingerprint {
        self.fingerprint
    }

    pub(crate) fn key(&self) -> &PKey<Private> {
        &self.key
    }

    pub(crate) fn certificate(&self) -> &X509 {
        &self.certificate
    }
}
