//! Making sockets.

use std::net::SocketAddr;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::time::Duration;
use std::{io, thread};

use nix::sys::socket::{setsockopt, sockopt};
use socket2::{Domain, SockRef, Socket, Type};

use crate::datagram::{Outgoing, Peer};
use crate::event::{Event, Token};
use crate::reactor::{Kind, Reactor};
use crate::ring::Operation;
use crate::stream::{Phase, Stream};

const BACKLOG: i32 = 1024;
/// The kernel doubles this and charges about 1 KiB for a small datagram, so some 8,000 can wait.
const DATAGRAM_BUFFER: usize = 4 << 20;

impl Reactor {
    /// Listens for TCP connections, from any network device or only from `device`. `[::]` takes
    /// IPv4 as well.
    pub fn listen_tcp(&mut self, address: SocketAddr, device: Option<&str>) -> io::Result<Token> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_reuse_address(true)?;
        // Accepted connections inherit this.
        socket.set_tcp_nodelay(true)?;
        if let Some(device) = device {
            socket.bind_device(Some(device.as_bytes()))?;
        }
        bind(&socket, address)?;
        socket.listen(BACKLOG)?;
        Ok(self.add(socket.into(), Kind::Listener))
    }

    pub fn listen_unix(&mut self, path: &Path) -> io::Result<Token> {
        Ok(self.add(UnixListener::bind(path)?.into(), Kind::Listener))
    }

    pub fn bind_udp(&mut self, address: SocketAddr) -> io::Result<Token> {
        let socket = Socket::new(Domain::for_address(address), Type::DGRAM, None)?;
        match address {
            SocketAddr::V4(_) => setsockopt(&socket, sockopt::Ipv4PacketInfo, &true)?,
            SocketAddr::V6(_) => setsockopt(&socket, sockopt::Ipv6RecvPacketInfo, &true)?,
        }
        // Without CAP_NET_ADMIN the size is capped at net.core.rmem_max.
        setsockopt(&socket, sockopt::RcvBufForce, &DATAGRAM_BUFFER)
            .or_else(|_| setsockopt(&socket, sockopt::RcvBuf, &DATAGRAM_BUFFER))?;
        bind(&socket, address)?;
        Ok(self.add(socket.into(), Kind::Datagrams))
    }

    /// Queues the answer to a datagram. It is lost if the kernel has no room for it.
    pub fn send_to(&mut self, socket: Token, peer: Peer, datagram: Vec<u8>) {
        if let Some(source) = self.sources.get(&socket) {
            let operation = Operation::SendTo(Outgoing::new(peer, datagram));
            self.submit(socket, source.fd.clone(), operation);
        }
    }

    /// Starts a TCP connection. [`Event::Connected`] or [`Event::Failed`] follows.
    pub fn connect(&mut self, address: SocketAddr) -> io::Result<Token> {
        let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        socket.set_tcp_nodelay(true)?;
        let token = self.add(socket.into(), Kind::Stream(Stream::new(Phase::Connecting)));
        let fd = self.sources[&token].fd.clone();
        self.submit(token, fd, Operation::Connect(Box::new(address.into())));
        Ok(token)
    }

    /// A socket's addresses and options.
    pub fn socket(&self, token: Token) -> io::Result<SockRef<'_>> {
        let source = self
            .sources
            .get(&token)
            .ok_or(io::ErrorKind::NotConnected)?;
        Ok(SockRef::from(&*source.fd))
    }

    pub(crate) fn accepted(&mut self, listener: Token, socket: OwnedFd) {
        // This fails for a connection that has been reset already.
        let Ok(peer) = SockRef::from(&socket).peer_addr() else {
            return;
        };
        let peer = peer.as_socket().map(|mut peer| {
            peer.set_ip(peer.ip().to_canonical());
            peer
        });
        let stream = self.adopt(socket);
        self.events.push_back(Event::Accepted {
            listener,
            stream,
            peer,
        });
    }
}

/// The kernel tears down a killed process's io_uring in the background, and its sockets keep their
/// ports until then. So a port that is in use gets a second to come free.
fn bind(socket: &Socket, address: SocketAddr) -> io::Result<()> {
    if address.is_ipv6() && address.ip().is_unspecified() {
        socket.set_only_v6(false)?;
    }
    for _ in 0..50 {
        match socket.bind(&address.into()) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                thread::sleep(Duration::from_millis(20))
            }
            result => return result,
        }
    }
    socket.bind(&address.into())
}
