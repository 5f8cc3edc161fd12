//! What the loop reports.

use std::io;
use std::net::SocketAddr;
use std::time::Instant;

use crate::{Buffer, Peer, Signal};

/// Names a socket or descriptor within one reactor. Tokens are never reused, and none is reported
/// once it has been closed.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Token(pub(crate) u64);

/// A timer that fires once.
#[derive(Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd)]
pub struct Timer {
    pub(crate) deadline: Instant,
    pub(crate) token: Token,
}

/// Something that happened.
#[derive(Debug)]
pub enum Event {
    /// A listener took a connection. `peer` is `None` on a Unix socket.
    Accepted {
        listener: Token,
        stream: Token,
        peer: Option<SocketAddr>,
    },
    /// An outgoing connection was made.
    Connected(Token),
    /// The next bytes of a stream: at most one buffer a turn, so that no stream starves another.
    Received {
        stream: Token,
        data: Buffer,
    },
    /// The kernel has taken everything that was queued on a stream.
    Drained(Token),
    /// The peer will send no more. The stream can still send, and its owner must close it.
    Ended(Token),
    /// A stream broke or could not connect. It is closed already.
    Failed {
        stream: Token,
        error: io::Error,
    },
    /// A UDP socket received a datagram.
    Datagram {
        socket: Token,
        peer: Peer,
        data: Buffer,
    },
    /// A watched descriptor became readable. This is not repeated for what is left unread.
    Readable(Token),
    Timer(Timer),
    Signal(Signal),
}

impl Event {
    /// The socket or descriptor that this is about; for `Accepted`, the listener.
    pub fn token(&self) -> Option<Token> {
        match *self {
            Self::Accepted {
                listener: token, ..
            }
            | Self::Connected(token)
            | Self::Received { stream: token, .. }
            | Self::Drained(token)
            | Self::Ended(token)
            | Self::Failed { stream: token, .. }
            | Self::Datagram { socket: token, .. }
            | Self::Readable(token) => Some(token),
            Self::Timer(_) | Self::Signal(_) => None,
        }
    }
}
