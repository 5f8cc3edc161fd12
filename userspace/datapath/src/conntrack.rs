//! Keeps connection tracking from picking up a TCP connection in mid-stream.
//!
//! NAT would give a flow whose mapping has expired or been flushed a new one, perhaps the outside
//! port of another connection. Bytes that the gate takes for part of an unfinished record would be
//! whole records there.

use std::{fs, io};

use crate::Error;
use crate::error::Context;

const LOOSE: &str = "/proc/sys/net/netfilter/nf_conntrack_tcp_loose";

pub(crate) fn forbid_pickup() -> Result<(), Error> {
    match fs::read_to_string(LOOSE) {
        // Connection tracking is not loaded, so there is no NAT.
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(value) if value.trim() == "0" => Ok(()),
        _ => fs::write(LOOSE, "0")
            .inspect(|()| log::info!("set net.netfilter.nf_conntrack_tcp_loose to 0"))
            .cannot("set net.netfilter.nf_conntrack_tcp_loose to 0"),
    }
}
