//! The Unix socket behind `veilgate status` and `veilgate reload`.
//!
//! A request is one byte. The reply is JSON, `{"Ok": ...}` or `{"Err": "..."}`, and ends the connection.

use std::collections::BTreeSet;
use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use serde_json::Value;
use veilgate_reactor::{Event, Reactor, Token};

use crate::Error;

const DIRECTORY: &str = "/run/veilgate";
const SOCKET: &str = "/run/veilgate/gateway.sock";
/// Past this, the oldest client makes way.
const MAX_CLIENTS: usize = 64;

#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Request {
    Status = b's',
    Reload = b'r',
}

#[derive(Debug, thiserror::Error)]
pub enum AdminError {
    #[error("no gateway is running on this host: nothing listens at {SOCKET}")]
    NotRunning,
    #[error("only the gateway's own user may use {SOCKET}: try sudo")]
    Forbidden,
    #[error("the gateway did not answer: {0}")]
    Io(io::Error),
    #[error("{0}")]
    Refused(String),
}

/// Asks the running gateway, and waits until it has done what was asked.
pub fn ask(request: Request) -> Result<Value, AdminError> {
    let patience = match request {
        Request::Status => 10,
        Request::Reload => 600,
    };
    let exchange = || {
        let mut socket = UnixStream::connect(SOCKET)?;
        socket.set_read_timeout(Some(Duration::from_secs(patience)))?;
        socket.write_all(&[request as u8])?;
        let mut reply = Vec::new();
        socket.read_to_end(&mut reply)?;
        Ok(serde_json::from_slice(&reply)?)
    };
    let reply: Result<Value, String> =
        exchange().map_err(|error: io::Error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused => AdminError::NotRunning,
            io::ErrorKind::PermissionDenied => AdminError::Forbidden,
            io::ErrorKind::WouldBlock => AdminError::Io(io::ErrorKind::TimedOut.into()),
            _ => AdminError::Io(error),
        })?;
    reply.map_err(AdminError::Refused)
}

/// The daemon's side. Holding it makes a daemon the only gateway on its host.
pub(crate) struct AdminSocket {
    listener: Token,
    clients: BTreeSet<Token>,
    _lock: File,
}

impl AdminSocket {
    pub fn open(reactor: &mut Reactor) -> Result<Self, Error> {
        let failed = |error| Error::RunDirectory(DIRECTORY, error);
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(DIRECTORY)
            .map_err(failed)?;
        let lock = File::open(DIRECTORY).map_err(failed)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => Error::AlreadyRunning,
            TryLockError::Error(error) => failed(error),
        })?;
        // A gateway that was killed leaves its socket behind.
        let _ = fs::remove_file(SOCKET);
        let listener = reactor.listen_unix(Path::new(SOCKET)).map_err(failed)?;
        fs::set_permissions(SOCKET, Permissions::from_mode(0o600)).map_err(failed)?;
        Ok(Self {
            listener,
            clients: BTreeSet::new(),
            _lock: lock,
        })
    }

    /// Returns a request that is complete, with the client that awaits its reply.
    pub fn handle(&mut self, reactor: &mut Reactor, event: Event) -> Option<(Token, Request)> {
        match event {
            Event::Accepted {
                listener, stream, ..
            } if listener == self.listener => {
                if self.clients.len() == MAX_CLIENTS {
                    reactor.close(self.clients.pop_first()?);
                }
                self.clients.insert(stream);
            }
            Event::Received { stream, data } => {
                reactor.set_paused(stream, true);
                match [Request::Status, Request::Reload]
                    .into_iter()
                    .find(|&request| *data == [request as u8])
                {
                    Some(request) => return Some((stream, request)),
                    None => self.reply(reactor, stream, &Err("unknown request".into())),
                }
            }
            Event::Ended(stream) | Event::Failed { stream, .. } => {
                self.clients.remove(&stream);
                reactor.close(stream);
            }
            _ => {}
        }
        None
    }

    pub fn is_waiting(&self, client: Token) -> bool {
        self.clients.contains(&client)
    }

    pub fn reply(&mut self, reactor: &mut Reactor, client: Token, reply: &Result<Value, String>) {
        self.clients.remove(&client);
        // A client that has gone needs no reply.
        let _ = reactor.send(client, serde_json::json!(reply).to_string().as_bytes());
        reactor.finish(client);
    }
}

impl Drop for AdminSocket {
    fn drop(&mut self) {
        let _ = fs::remove_file(SOCKET);
    }
}
