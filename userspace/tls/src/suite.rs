use openssl::hash::MessageDigest;
use openssl::symm::Cipher;

/// The length of every suite's IV and nonce.
pub const IV_LEN: usize = 12;
/// The length of every suite's authentication tag.
pub const TAG_LEN: usize = 16;

/// The TLS 1.3 cipher suites that can be proved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Suite {
    Aes128GcmSha256,
    Aes256GcmSha384,
    ChaCha20Poly1305Sha256,
}

impl Suite {
    pub const ALL: [Self; 3] = [
        Self::Aes128GcmSha256,
        Self::Aes256GcmSha384,
        Self::ChaCha20Poly1305Sha256,
    ];

    pub fn from_id(id: u16) -> Option<Self> {
        Self::ALL.into_iter().find(|suite| suite.id() == id)
    }

    /// The code point in a hello.
    pub fn id(self) -> u16 {
        match self {
            Self::Aes128GcmSha256 => 0x1301,
            Self::Aes256GcmSha384 => 0x1302,
            Self::ChaCha20Poly1305Sha256 => 0x1303,
        }
    }

    /// The name in RFC 8446, which OpenSSL uses too.
    pub fn name(self) -> &'static str {
        match self {
            Self::Aes128GcmSha256 => "TLS_AES_128_GCM_SHA256",
            Self::Aes256GcmSha384 => "TLS_AES_256_GCM_SHA384",
            Self::ChaCha20Poly1305Sha256 => "TLS_CHACHA20_POLY1305_SHA256",
        }
    }

    pub fn hash_len(self) -> usize {
        match self {
            Self::Aes256GcmSha384 => 48,
            Self::Aes128GcmSha256 | Self::ChaCha20Poly1305Sha256 => 32,
        }
    }

    pub fn key_len(self) -> usize {
        match self {
            Self::Aes128GcmSha256 => 16,
            Self::Aes256GcmSha384 | Self::ChaCha20Poly1305Sha256 => 32,
        }
    }

    pub fn hash(self, bytes: &[u8]) -> Vec<u8> {
        openssl::hash::hash(self.digest(), bytes)
            .expect("OpenSSL has SHA-2")
            .to_vec()
    }

    pub(crate) fn digest(self) -> MessageDigest {
        match self {
            Self::Aes256GcmSha384 => MessageDigest::sha384(),
            Self::Aes128GcmSha256 | Self::ChaCha20Poly1305Sha256 => MessageDigest::sha256(),
        }
    }

    pub(crate) fn cipher(self) -> Cipher {
        match self {
            Self::Aes128GcmSha256 => Cipher::aes_128_gcm(),
            Self::Aes256GcmSha384 => Cipher::aes_256_gcm(),
            Self::ChaCha20Poly1305Sha256 => Cipher::chacha20_poly1305(),
        }
    }
}
