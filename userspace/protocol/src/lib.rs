//! The control channel between an agent and its gateway: the messages, the TLS connection that
//! carries them, and the keys and tokens that authenticate it. Nothing here does network I/O.

mod channel;
mod frames;
mod identity;
mod messages;
pub mod prove;
mod published;
mod signature;
pub mod store;
mod token;

pub use channel::{Acceptor, Channel, ChannelError, Connector, detect_dead_peer};
pub use frames::{MAX_GREETING, MAX_MESSAGE};
pub use identity::{Fingerprint, Identity};
pub use messages::{Answer, Hello, Refusal, ToAgent, ToGateway, VERSION};
pub use published::{Published, TooLarge, read_publisher, read_signature};
pub use signature::{Publisher, Signature, SignatureError};
pub use token::{EnrolmentToken, Secret, SecretHash, TokenError};
