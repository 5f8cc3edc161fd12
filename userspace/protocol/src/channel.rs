//! Messages over TLS 1.3. Each end proves that it holds a key; no certificate authority, name or
//! date plays a part.

use std::io;
use std::time::Duration;

use openssl::error::ErrorStack;
use openssl::ssl::{
    Ssl, SslContext, SslContextBuilder, SslMethod, SslSessionCacheMode, SslVerifyMode, SslVersion,
};
use openssl::x509::{X509StoreContextRef, X509VerifyResult};
use serde::Serialize;
use serde::de::DeserializeOwned;
use socket2::{Socket, TcpKeepalive};
use veilgate_reactor::{Tls, TlsError};
use zeroize::Zeroize;

use crate::frames::{self, Frames, MAX_GREETING, MAX_MESSAGE};
use crate::{Answer, Fingerprint, Hello, Identity, VERSION};

const EXPORTER_LABEL: &str = "EXPORTER-veilgate-session";

#[derive(Debug, thiserror::Error)]
pub enum ChannelError {
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("its key is not the one that the enrolment token named")]
    WrongKey,
    #[error("a message of {length} bytes is over the limit of {limit}")]
    TooLarge { length: usize, limit: usize },
    #[error("a message is malformed")]
    Malformed,
    #[error("the agent speaks protocol version {0} and the gateway {VERSION}")]
    Version(u16),
}

impl From<ErrorStack> for ChannelError {
    fn from(error: ErrorStack) -> Self {
        Self::Tls(error.into())
    }
}

fn context(identity: &Identity) -> Result<SslContextBuilder, ErrorStack> {
    let mut context = SslContext::builder(SslMethod::tls())?;
    context.set_min_proto_version(Some(SslVersion::TLS1_3))?;
    context.set_ciphersuites("TLS_AES_128_GCM_SHA256")?;
    context.set_sigalgs_list("ed25519")?;
    // Every connection proves its key afresh.
    context.set_session_cache_mode(SslSessionCacheMode::OFF);
    context.set_num_tickets(0)?;
    context.set_certificate(identity.certificate())?;
    context.set_private_key(identity.key())?;
    Ok(context)
}

/// Makes the gateway's ends. It takes any key: the caller decides on [`Channel::peer`].
pub struct Acceptor(SslContext);

impl Acceptor {
    pub fn new(identity: &Identity) -> Result<Self, ChannelError> {
        let mut context = context(identity)?;
        context.set_verify_callback(
            SslVerifyMode::PEER | SslVerifyMode::FAIL_IF_NO_PEER_CERT,
            |_, _| true,
        );
        Ok(Self(context.build()))
    }

    pub fn accept(&self) -> Result<Channel, ChannelError> {
        Ok(Channel::new(Tls::server(Ssl::new(&self.0)?)?))
    }
}

/// Makes the agent's ends. The handshake fails, before the agent has shown its own key, unless the
/// peer holds the pinned one.
pub struct Connector(SslContext);

impl Connector {
    pub fn new(identity: &Identity, gateway: Fingerprint) -> Result<Self, ChannelError> {
        let mut context = context(identity)?;
        // No authority is trusted, so OpenSSL asks at least once, and the answer rests on the leaf.
        context.set_verify_callback(
            SslVerifyMode::PEER,
            move |_, store: &mut X509StoreContextRef| {
                let leaf = store.chain().and_then(|chain| chain.get(0));
                let pinned =
                    leaf.is_some_and(|leaf| Fingerprint::of(leaf).is_ok_and(|key| key == gateway));
                store.set_error(if pinned {
                    X509VerifyResult::OK
                } else {
                    X509VerifyResult::APPLICATION_VERIFICATION
                });
                pinned
            },
        );
        Ok(Self(context.build()))
    }

    pub fn connect(&self) -> Result<Channel, ChannelError> {
        Ok(Channel::new(Tls::client(Ssl::new(&self.0)?)?))
    }
}

/// One end of a control connection. After each [`receive`](Self::receive), take messages until
/// there is none: that is what bounds its memory. After any error, drop it.
pub struct Channel {
    tls: Tls,
    incoming: Frames,
    outgoing: Vec<u8>,
}

impl Channel {
    fn new(tls: Tls) -> Self {
        Self {
            tls,
            incoming: Frames::default(),
            outgoing: Vec::new(),
        }
    }

    /// Takes the next bytes from the wire.
    pub fn receive(&mut self, wire: &[u8]) -> Result<(), ChannelError> {
        self.tls
            .receive(wire, self.incoming.input())
            .map_err(|error| match error {
                TlsError::Certificate(X509VerifyResult::APPLICATION_VERIFICATION) => {
                    ChannelError::WrongKey
                }
                other => other.into(),
            })
    }

    /// The agent's first message, after which it must wait for the answer.
    pub fn hello(&mut self) -> Result<Option<Hello>, ChannelError> {
        let Some(body) = self.incoming.next(MAX_GREETING)? else {
            return Ok(None);
        };
        let hello = match postcard::from_bytes(body) {
            Ok(version) if version != VERSION => Err(ChannelError::Version(version)),
            _ => frames::decode(body),
        };
        body.zeroize();
        if hello.is_ok() && !self.incoming.is_empty() {
            return Err(ChannelError::Malformed);
        }
        hello.map(Some)
    }

    /// The gateway's first message.
    pub fn answer(&mut self) -> Result<Option<Answer>, ChannelError> {
        self.take(MAX_GREETING)
    }

    /// The next message of a session.
    pub fn message<M: DeserializeOwned>(&mut self) -> Result<Option<M>, ChannelError> {
        self.take(MAX_MESSAGE)
    }

    fn take<M: DeserializeOwned>(&mut self, limit: usize) -> Result<Option<M>, ChannelError> {
        self.incoming
            .next(limit)?
            .map(|body| frames::decode(body))
            .transpose()
    }

    /// Adds a message to the [`output`](Self::output). The channel must be established.
    pub fn send(&mut self, message: &impl Serialize) -> Result<(), ChannelError> {
        frames::encode(message, &mut self.outgoing)?;
        Ok(self.tls.write(&self.outgoing)?)
    }

    /// Bytes for the wire, which the caller removes. Receiving can add some too.
    pub fn output(&mut self) -> &mut Vec<u8> {
        self.tls.output()
    }

    pub fn is_established(&self) -> bool {
        self.tls.is_established()
    }

    /// The key that the peer has proved to hold.
    pub fn peer(&self) -> Option<Fingerprint> {
        let certificate = self
            .tls
            .ssl()
            .peer_certificate()
            .filter(|_| self.is_established())?;
        Fingerprint::of(&certificate).ok()
    }

    /// A secret that both ends of this connection, and nobody else, arrive at. Proofs are bound to it.
    pub fn session_id(&self) -> Result<[u8; 32], ChannelError> {
        let mut id = [0; 32];
        self.tls
            .ssl()
            .export_keying_material(&mut id, EXPORTER_LABEL, None)?;
        Ok(id)
    }
}

/// Has the kernel probe a peer that has been silent for `idle`, and fail the connection after 15
/// seconds more. It costs two empty segments each time, and wakes neither daemon.
pub fn detect_dead_peer(socket: &Socket, idle: Duration) -> io::Result<()> {
    let interval = Duration::from_secs(5);
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(idle).with_interval(interval))?;
    socket.set_tcp_user_timeout(Some(idle + 3 * interval))
}

#[cfg(test)]
mod tests;
