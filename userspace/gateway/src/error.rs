use std::io;
use std::net::SocketAddr;

use veilgate_protocol::ChannelError;
use veilgate_protocol::store::StoreError;

use crate::enrolment::EnrolmentError;
use crate::prove::PolicyError;

/// Why the gateway cannot start, reload or go on.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Config(#[from] veilgate_policy::Error),
    #[error(transparent)]
    Policy(#[from] PolicyError),
    #[error(transparent)]
    Datapath(#[from] veilgate_datapath::Error),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Enrolment(#[from] EnrolmentError),
    #[error(transparent)]
    Channel(#[from] ChannelError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("another gateway is running on this host: stop it, or use `veilgate reload`")]
    AlreadyRunning,
    #[error("cannot use {0}: {1}; the gateway must run as root")]
    RunDirectory(&'static str, io::Error),
    #[error(
        "cannot listen for agents on {address} of device {device}: {error}; check `lan` and `listen`"
    )]
    Listen {
        address: SocketAddr,
        device: String,
        error: io::Error,
    },
    #[error("`{0}` has changed, which takes a restart")]
    NeedsRestart(&'static str),
    #[error("thread {name} failed: {reason}")]
    Thread { name: String, reason: String },
}
