//! Why the agent cannot start or go on.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use openssl::error::ErrorStack;

use crate::link::LinkError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot listen on {address}: {error}{}", listen_advice(error))]
    Listen {
        address: SocketAddr,
        error: io::Error,
    },
    #[error("cannot use ca_file {path:?}: {error}")]
    CaFile { path: PathBuf, error: io::Error },
    #[error("cannot use publisher_key {0}")]
    PublisherKey(veilgate_policy::Error),
    #[error(transparent)]
    Link(#[from] LinkError),
    #[error("cannot set up TLS: {0}")]
    Tls(#[from] ErrorStack),
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn listen_advice(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::AddrInUse => "; stop the other DNS server there, or change `listen`",
        io::ErrorKind::PermissionDenied => "; a port below 1024 needs CAP_NET_BIND_SERVICE",
        _ => "",
    }
}
