//! The key schedule in the circuit (RFC 8446, section 7).

use veilgate_circuit::sha2::{Hash, Hmac};
use veilgate_circuit::{Byte, Circuit, Wiped, Wire, bits};
use veilgate_tls::{IV_LEN, Suite};

use crate::cipher::Cipher;

pub(crate) fn hash_of(suite: Suite) -> Hash {
    match suite {
        Suite::Aes128GcmSha256 | Suite::ChaCha20Poly1305Sha256 => Hash::Sha256,
        Suite::Aes256GcmSha384 => Hash::Sha384,
    }
}

/// A secret that others are derived from.
pub(crate) struct Secret<B: Wire> {
    suite: Suite,
    key: Hmac<B>,
}

impl<B: Wire> Secret<B> {
    pub(crate) fn new<C: Circuit<Bit = B>>(c: &mut C, suite: Suite, bytes: &[Byte<B>]) -> Self {
        Self {
            suite,
            key: Hmac::new(c, hash_of(suite), bytes),
        }
    }

    /// HKDF-Expand-Label, for the length of one hash at most.
    fn expand<C: Circuit<Bit = B>>(
        &self,
        c: &mut C,
        label: &str,
        context: &[Byte<B>],
        len: usize,
    ) -> Wiped<B> {
        let label = format!("tls13 {label}");
        let head = [
            &[0, len as u8, label.len() as u8],
            label.as_bytes(),
            &[context.len() as u8],
        ]
        .concat();
        let info = [
            &bits::constant_bytes(c, &head),
            context,
            &[bits::constant(c, 1)],
        ]
        .concat();
        let mut output = self.key.mac(c, &info);
        output.truncate(len);
        output
    }

    /// Derive-Secret, given the hash of its messages.
    pub(crate) fn derive<C: Circuit<Bit = B>>(
        &self,
        c: &mut C,
        label: &str,
        context: &[Byte<B>],
    ) -> Self {
        let bytes = self.derive_bytes(c, label, context);
        Self::new(c, self.suite, &bytes)
    }

    pub(crate) fn derive_bytes<C: Circuit<Bit = B>>(
        &self,
        c: &mut C,
        label: &str,
        context: &[Byte<B>],
    ) -> Wiped<B> {
        self.expand(c, label, context, self.suite.hash_len())
    }

    /// The master secret, if this is the handshake secret.
    pub(crate) fn master<C: Circuit<Bit = B>>(&self, c: &mut C) -> Self {
        let salt = self.derive(
            c,
            "derived",
            &bits::constant_bytes(c, &self.suite.hash(&[])),
        );
        let master = salt
            .key
            .mac(c, &bits::constant_bytes(c, &vec![0; self.suite.hash_len()]));
        Self::new(c, self.suite, &master)
    }

    /// A Finished message's `verify_data`, if this is its sender's handshake traffic secret.
    pub(crate) fn verify_data<C: Circuit<Bit = B>>(
        &self,
        c: &mut C,
        transcript_hash: &[Byte<B>],
    ) -> Wiped<B> {
        self.derive(c, "finished", &[]).key.mac(c, transcript_hash)
    }

    /// The key and IV, if this is a traffic secret.
    pub(crate) fn cipher<C: Circuit<Bit = B>>(&self, c: &mut C) -> Cipher<B> {
        let key = self.expand(c, "key", &[], self.suite.key_len());
        let iv = self.expand(c, "iv", &[], IV_LEN);
        Cipher::new(c, self.suite, key, &iv)
    }
}
