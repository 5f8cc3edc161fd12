//! One listening socket for each LAN device, so that no other network can reach the control channel.

use std::net::SocketAddr;

use nix::net::if_::if_nametoindex;
use veilgate_reactor::{Reactor, Token};

use crate::Error;

struct Listener {
    device: String,
    index: u32,
    socket: Token,
}

pub(crate) struct Listeners {
    address: SocketAddr,
    listeners: Vec<Listener>,
}

impl Listener {
    fn open(reactor: &mut Reactor, address: SocketAddr, device: &str) -> Result<Self, Error> {
        let failed = |error| Error::Listen {
            address,
            device: device.into(),
            error,
        };
        let index = if_nametoindex(device).map_err(|error| failed(error.into()))?;
        let socket = reactor.listen_tcp(address, Some(device)).map_err(failed)?;
        Ok(Self {
            device: device.into(),
            index,
            socket,
        })
    }
}

impl Listeners {
    pub fn open(reactor: &mut Reactor, address: SocketAddr, lan: &[String]) -> Result<Self, Error> {
        let listeners = lan
            .iter()
            .map(|device| Listener::open(reactor, address, device));
        Ok(Self {
            address,
            listeners: listeners.collect::<Result<_, _>>()?,
        })
    }

    pub(super) fn contains(&self, socket: Token) -> bool {
        self.listeners
            .iter()
            .any(|listener| listener.socket == socket)
    }

    /// A socket is bound to a device's index, so one that is deleted and made again needs a new one.
    pub(super) fn follow_devices(&mut self, reactor: &mut Reactor) -> Result<(), Error> {
        for listener in &mut self.listeners {
            if if_nametoindex(listener.device.as_str()).is_ok_and(|index| index != listener.index) {
                reactor.close(listener.socket);
                *listener = Listener::open(reactor, self.address, &listener.device)?;
            }
        }
        Ok(())
    }
}
