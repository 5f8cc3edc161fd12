use crate::{ContentType, Side};

/// Why a record or a hello was refused. No variant carries bytes of the connection's content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("not a TLS record")]
    NotTls,
    #[error("a record is empty, too long, or not as long as its header says")]
    RecordLength,
    #[error("unexpected {1:?} record from the {0}")]
    Unexpected(Side, ContentType),
    #[error("a hello is longer than {} bytes", crate::hello::MAX_HELLO)]
    HelloTooLong,
    #[error("malformed hello")]
    MalformedHello,
    #[error("bytes follow the end of a hello")]
    TrailingBytes,
    #[error("a hello repeats extension {0}")]
    DuplicateExtension(u16),
    #[error("the client offers early data")]
    EarlyData,
    #[error("not TLS 1.3")]
    Version,
    #[error("unsupported cipher suite {0:#06x}")]
    UnsupportedSuite(u16),
    #[error("the server's hello does not answer the client's")]
    HelloMismatch,
    #[error("a record fails authentication")]
    BadTag,
    #[error("an encrypted record has no known content type")]
    InnerType,
}
