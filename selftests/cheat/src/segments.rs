//! TCP segments that the kernel would not send, slipped into a connection that it made.

use std::fs::File;
use std::io::{Read, Write};
use std::net::{SocketAddr, SocketAddrV4, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use etherparse::{LinkHeader, PacketBuilder, PacketHeaders, TransportHeader};
use nix::ifaddrs::getifaddrs;
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, bind, socket};
use veilgate_tls::Side;

/// A packet socket on the device that leads to the server. Open it before connecting.
pub struct Sniffer(File);

impl Sniffer {
    pub fn towards(server: SocketAddrV4) -> Result<Self> {
        // Connecting a UDP socket chooses a route and sends nothing.
        let probe = UdpSocket::bind("0.0.0.0:0")?;
        probe.connect(server)?;
        let local = probe.local_addr()?.ip();
        let device = getifaddrs()?
            .find(|entry| {
                entry
                    .address
                    .is_some_and(|it| it.as_sockaddr_in().is_some_and(|it| it.ip() == local))
            })
            .context("no device has the local address")?
            .interface_name;
        let link = getifaddrs()?
            .filter(|entry| entry.interface_name == device)
            .find_map(|entry| entry.address?.as_link_addr().copied())
            .context("the device has no link address")?;
        let packets = socket(
            AddressFamily::Packet,
            SockType::Raw,
            SockFlag::SOCK_CLOEXEC,
            SockProtocol::EthAll,
        )?;
        bind(packets.as_raw_fd(), &link)?;
        Ok(Self(packets.into()))
    }

    /// Learns the connection's sequence numbers from its SYN-ACK.
    pub fn follow(mut self, connection: &TcpStream) -> Result<Injector> {
        let (SocketAddr::V4(client), SocketAddr::V4(server)) =
            (connection.local_addr()?, connection.peer_addr()?)
        else {
            unreachable!("the server's address is IPv4");
        };
        let mut frame = [0; 256];
        loop {
            let len = self.0.read(&mut frame)?;
            if let Ok(headers) = PacketHeaders::from_ethernet_slice(&frame[..len])
                && let Some(LinkHeader::Ethernet2(ethernet)) = headers.link
                && let Some(TransportHeader::Tcp(tcp)) = headers.transport
                && (tcp.syn, tcp.destination_port) == (true, client.port())
            {
                return Ok(Injector {
                    packets: self.0,
                    own_mac: ethernet.destination,
                    gateway_mac: ethernet.source,
                    ends: [
                        (client, tcp.acknowledgment_number),
                        (server, tcp.sequence_number.wrapping_add(1)),
                    ],
                });
            }
        }
    }
}

pub struct Injector {
    packets: File,
    own_mac: [u8; 6],
    gateway_mac: [u8; 6],
    /// Each side's address, and the sequence number of its first byte.
    ends: [(SocketAddrV4, u32); 2],
}

impl Injector {
    /// Hands the gateway a segment in `sender`'s name, with `payload` at `offset` in its stream.
    /// It acknowledges the first `acknowledged` bytes of the other stream.
    pub fn send(
        &mut self,
        sender: Side,
        offset: usize,
        acknowledged: usize,
        payload: &[u8],
    ) -> Result<()> {
        let ((from, start), (to, peer_start)) =
            (self.ends[sender as usize], self.ends[1 - sender as usize]);
        let mut frame = Vec::new();
        PacketBuilder::ethernet2(self.own_mac, self.gateway_mac)
            .ipv4(from.ip().octets(), to.ip().octets(), 64)
            .tcp(
                from.port(),
                to.port(),
                start.wrapping_add(offset as u32),
                u16::MAX,
            )
            .ack(peer_start.wrapping_add(acknowledged as u32))
            .psh()
            .write(&mut frame, payload)?;
        Ok(self.packets.write_all(&frame)?)
    }
}
