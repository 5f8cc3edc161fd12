//! Enrolment tokens: `vg1_`, the gateway's fingerprint, `_` and a secret, both in hexadecimal.

use std::fmt;
use std::str::FromStr;

use hex::FromHex;
use openssl::error::ErrorStack;
use serde::{Deserialize, Serialize};
use zeroize::Zeroize;

use crate::Fingerprint;

const PREFIX: &str = "vg1";

/// What entitles an agent to enrol.
#[derive(Clone, Serialize, Deserialize)]
pub struct Secret([u8; 16]);

impl Secret {
    pub fn random() -> Result<Self, ErrorStack> {
        let mut secret = Self([0; 16]);
        openssl::rand::rand_priv_bytes(&mut secret.0)?;
        Ok(secret)
    }

    pub fn hash(&self) -> SecretHash {
        SecretHash(openssl::sha::sha256(&self.0))
    }
}

impl Drop for Secret {
    fn drop(&mut self) {
        self.0.zeroize();
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// All that either end stores of a [`Secret`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SecretHash(#[serde(with = "hex")] [u8; 32]);

/// What `veilgate token` prints.
#[derive(Clone, Debug)]
pub struct EnrolmentToken {
    pub gateway: Fingerprint,
    pub secret: Secret,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "not an enrolment token: give the whole line that `veilgate token` prints, which starts with {PREFIX}_"
)]
pub struct TokenError;

impl fmt::Display for EnrolmentToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{PREFIX}_{}_{}",
            hex::encode(self.gateway.0),
            hex::encode(self.secret.0)
        )
    }
}

impl FromStr for EnrolmentToken {
    type Err = TokenError;

    fn from_str(text: &str) -> Result<Self, TokenError> {
        match text.trim().split('_').collect::<Vec<_>>()[..] {
            [prefix, gateway, secret] if prefix.eq_ignore_ascii_case(PREFIX) => Ok(Self {
                gateway: Fingerprint(FromHex::from_hex(gateway).map_err(|_| TokenError)?),
                secret: Secret(FromHex::from_hex(secret).map_err(|_| TokenError)?),
            }),
            _ => Err(TokenError),
        }
    }
}
