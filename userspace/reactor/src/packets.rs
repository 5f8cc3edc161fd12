//! Sending datagrams and writing packets. Neither ever waits: the kernel takes or refuses each one
//! as it is submitted, so they leave in order, and no more than one submission queue is held.

use std::io;
use std::os::fd::AsFd;

use nix::fcntl::{FcntlArg, OFlag, fcntl};

use crate::datagram::{Outgoing, Peer};
use crate::event::{Event, Token};
use crate::reactor::{Kind, Reactor};
use crate::ring::{Operation, Output};

const SPARE_PACKETS: usize = 64;

impl Reactor {
    /// Registers a TAP queue for [`write_packet`](Self::write_packet), and makes it non-blocking.
    pub fn add_packet_device(&mut self, device: impl AsFd) -> io::Result<Token> {
        let fd = device.as_fd().try_clone_to_owned()?;
        // Otherwise Linux 6.1 leaves the writes to helper threads, which reorder them.
        let flags = OFlag::from_bits_retain(fcntl(&fd, FcntlArg::F_GETFL)?);
        fcntl(&fd, FcntlArg::F_SETFL(flags | OFlag::O_NONBLOCK))?;
        Ok(self.add(fd, Kind::Packets))
    }

    /// An empty buffer to build a packet in, recycled from earlier writes.
    pub fn packet_buffer(&mut self) -> Vec<u8> {
        self.spare_packets.pop().unwrap_or_default()
    }

    /// Queues one write. Writes happen in the order queued, across all devices.
    pub fn write_packet(&mut self, device: Token, packet: Vec<u8>) {
        self.submit_packet(device, Operation::Write(packet));
    }

    /// Queues the answer to a datagram on a socket from [`bind_udp`](Self::bind_udp).
    pub fn send_to(&mut self, socket: Token, peer: Peer, datagram: Vec<u8>) {
        self.submit_packet(socket, Operation::SendTo(Outgoing::new(peer, datagram)));
    }

    fn submit_packet(&mut self, token: Token, operation: Operation) {
        if let Some(source) = self.sources.get(&token) {
            self.submit(token, source.fd.clone(), operation);
        }
    }

    pub(crate) fn packet_sent(
        &mut self,
        token: Token,
        mut packet: Vec<u8>,
        result: io::Result<Output>,
    ) {
        if self.spare_packets.len() < SPARE_PACKETS {
            packet.clear();
            self.spare_packets.push(packet);
        }
        if let Err(error) = result {
            self.events.push_back(Event::Dropped { token, error });
        }
    }
}
