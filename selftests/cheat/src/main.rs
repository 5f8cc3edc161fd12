//! A client that tries to get a name past the gateway, in one of many dishonest ways.
//!
//! It uses the real proof engine but proves false statements too, so that it is always the gateway
//! that refuses. Where no `prove` rule applies it sends the same records with no proofs, which
//! shows that each trick would work on the resolver.

mod connection;
mod control;
mod dns;
mod forge;
mod play;
mod prover;
mod segments;
#[allow(unsafe_code)]
mod ticket;
mod trick;
mod wire;

use std::net::{SocketAddr, SocketAddrV4};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use veilgate_protocol::EnrolmentToken;

use crate::trick::Trick;

/// Exits with 0 if the server got the query, 1 if the connection was reset, and 2 otherwise.
#[derive(Parser)]
struct Options {
    trick: Trick,
    /// The name to ask for.
    name: String,
    /// An unused token from `veilgate token`.
    #[arg(long)]
    token: EnrolmentToken,
    #[arg(long, default_value = "10.0.0.1:7443")]
    gateway: SocketAddr,
    #[arg(long, default_value = "192.0.2.53:853")]
    server: SocketAddrV4,
    /// Cipher suites to offer, as OpenSSL names them.
    #[arg(long)]
    suites: Option<String>,
    /// Key exchange groups to offer. Only the first gets a key share.
    #[arg(long)]
    groups: Option<String>,
    /// A PEM file with a client certificate and its key.
    #[arg(long)]
    certificate: Option<PathBuf>,
    /// Ask the server for records of at most this many bytes (RFC 8449).
    #[arg(long)]
    record_size_limit: Option<u16>,
    /// The server is no resolver: take its close_notify, in answer to ours, for a receipt.
    #[arg(long)]
    no_reply: bool,
}

fn main() -> ExitCode {
    match play::play(&Options::parse()) {
        Ok(()) => {
            println!("outcome: delivered");
            ExitCode::SUCCESS
        }
        Err(error) if wire::is_reset(&error) => {
            println!("outcome: reset");
            ExitCode::from(1)
        }
        Err(error) => {
            eprintln!("veilgate-cheat: {error:#}");
            ExitCode::from(2)
        }
    }
}
