//! The key schedule in the clear (RFC 8446, section 7), from the handshake secret on.

use openssl::error::ErrorStack;
use openssl::pkey::PKey;
use openssl::sign::Signer;
use zeroize::Zeroizing;

use crate::{Side, Suite};

/// Key material, wiped when dropped.
pub type Secret = Zeroizing<Vec<u8>>;

fn hmac(suite: Suite, key: &[u8], message: &[u8]) -> Secret {
    // HMAC pads its key with zeros, and OpenSSL refuses an empty one.
    let key = if key.is_empty() { &[0] } else { key };
    let mac = || -> Result<Vec<u8>, ErrorStack> {
        let key = PKey::hmac(key)?;
        Signer::new(suite.digest(), &key)?.sign_oneshot_to_vec(message)
    };
    Zeroizing::new(mac().expect("OpenSSL has HMAC"))
}

/// HKDF-Extract.
pub fn extract(suite: Suite, salt: &[u8], input: &[u8]) -> Secret {
    hmac(suite, salt, input)
}

/// HKDF-Expand-Label. `label` comes without its `tls13 ` prefix.
///
/// # Panics
/// If `len` is more than one hash, which TLS never asks for, or `label` or `context` is too long.
pub fn expand_label(
    suite: Suite,
    secret: &[u8],
    label: &str,
    context: &[u8],
    len: usize,
) -> Secret {
    assert!(len <= suite.hash_len(), "one HKDF block is enough for TLS");
    let mut info = vec![0, len as u8];
    for field in [format!("tls13 {label}").as_bytes(), context] {
        info.push(u8::try_from(field.len()).expect("a label or context fits its length byte"));
        info.extend_from_slice(field);
    }
    info.push(1);
    let mut output = hmac(suite, secret, &info);
    output.truncate(len);
    output
}

fn derive(suite: Suite, secret: &[u8], label: &str, context: &[u8]) -> Secret {
    expand_label(suite, secret, label, context, suite.hash_len())
}

/// `hello_hash` is the transcript's hash through ServerHello.
pub fn handshake_traffic_secret(
    suite: Suite,
    side: Side,
    handshake_secret: &[u8],
    hello_hash: &[u8],
) -> Secret {
    let label = match side {
        Side::Client => "c hs traffic",
        Side::Server => "s hs traffic",
    };
    derive(suite, handshake_secret, label, hello_hash)
}

/// `flight_hash` is the transcript's hash through the server's Finished.
pub fn application_traffic_secret(
    suite: Suite,
    side: Side,
    handshake_secret: &[u8],
    flight_hash: &[u8],
) -> Secret {
    let label = match side {
        Side::Client => "c ap traffic",
        Side::Server => "s ap traffic",
    };
    let salt = derive(suite, handshake_secret, "derived", &suite.hash(&[]));
    let master_secret = extract(suite, &salt, &vec![0; suite.hash_len()]);
    derive(suite, &master_secret, label, flight_hash)
}

/// The traffic secret after a KeyUpdate.
pub fn next_secret(suite: Suite, traffic_secret: &[u8]) -> Secret {
    derive(suite, traffic_secret, "traffic upd", &[])
}

/// The body of a Finished message, from its sender's handshake traffic secret.
pub fn finished_mac(suite: Suite, traffic_secret: &[u8], transcript_hash: &[u8]) -> Secret {
    hmac(
        suite,
        &derive(suite, traffic_secret, "finished", &[]),
        transcript_hash,
    )
}
