//! The headers of a parked packet, and the frames that are built from them.

use std::io;
use std::mem::swap;
use std::net::{IpAddr, SocketAddr};

use etherparse::checksum::Sum16BitWords;
use etherparse::{
    EtherType, Ethernet2Header, IpNumber, Ipv4Header, Ipv6Header, TcpHeader, TcpOptions,
};

use crate::Direction;
use crate::skeleton::types;

const HOP_LIMIT: u8 = 64;
const MAX_FRAME: usize = u16::MAX as usize;
/// Keeps a sender of tiny segments from making the kernel cut a burst into thousands.
const MIN_SEGMENT: usize = 256;
const TCP_CHECKSUM_OFFSET: u16 = 16;

// From <linux/virtio_net.h>.
const VNET_HEADER: usize = 10;
const NEEDS_CHECKSUM: u8 = 1;
const GSO_NONE: u8 = 0;
const GSO_TCPV4: u8 = 1;
const GSO_TCPV6: u8 = 4;
const GSO_ECN: u8 = 0x80;

/// A packet's headers and its way back into the kernel. It owns no heap memory.
#[derive(Clone, Debug)]
pub struct Envelope {
    pub(crate) lan: u16,
    pub(crate) direction: Direction,
    ethernet: Ethernet2Header,
    ip: Ip,
    pub(crate) tcp: TcpHeader,
}

#[derive(Clone, Debug)]
enum Ip {
    V4(Ipv4Header),
    V6(Ipv6Header),
}

impl Envelope {
    /// Splits a frame into headers and payload, unless a checksum is wrong: the frames that are
    /// built from it get new ones, which would hide the damage.
    pub(crate) fn open<'a>(parked: &types::parked, frame: &'a [u8]) -> Option<(Self, &'a [u8])> {
        let (ethernet, datagram) = Ethernet2Header::from_slice(frame).ok()?;
        let (ip, segment) = if ethernet.ether_type == EtherType::IPV4 {
            let (header, rest) = Ipv4Header::from_slice(datagram).ok()?;
            let sum = Sum16BitWords::new().add_slice(&datagram[..header.header_len()]);
            (sum.ones_complement() == 0).then_some((Ip::V4(header), rest))?
        } else {
            Ipv6Header::from_slice(datagram)
                .map(|(header, rest)| (Ip::V6(header), rest))
                .ok()?
        };
        if parked.checksum_offloaded == 0
            && ip
                .pseudo_header(segment.len())
                .add_slice(segment)
                .ones_complement()
                != 0
        {
            return None;
        }
        let (mut tcp, payload) = TcpHeader::from_slice(segment).ok()?;
        blank_unknown_options(&mut tcp.options);
        let direction = if parked.direction == 0 {
            Direction::ToServer
        } else {
            Direction::ToClient
        };
        Some((
            Self {
                lan: parked.lan,
                direction,
                ethernet,
                ip,
                tcp,
            },
            payload,
        ))
    }

    /// Source and destination.
    pub(crate) fn addresses(&self) -> (SocketAddr, SocketAddr) {
        let (source, destination): (IpAddr, IpAddr) = match &self.ip {
            Ip::V4(ip) => (ip.source.into(), ip.destination.into()),
            Ip::V6(ip) => (ip.source.into(), ip.destination.into()),
        };
        (
            (source, self.tcp.source_port).into(),
            (destination, self.tcp.destination_port).into(),
        )
    }

    /// The envelope of a reset on the same connection.
    pub(crate) fn reset(&self, direction: Direction, ack: Option<u32>) -> Self {
        let mut reset = Self {
            direction,
            ..self.clone()
        };
        reset.tcp = TcpHeader::new(self.tcp.source_port, self.tcp.destination_port, 0, 0);
        reset.tcp.rst = true;
        reset.tcp.ack = ack.is_some();
        reset.tcp.acknowledgment_number = ack.unwrap_or(0);
        // The sender's own hop limit may be one that never arrives.
        match &mut reset.ip {
            Ip::V4(ip) => ip.time_to_live = HOP_LIMIT,
            Ip::V6(ip) => ip.hop_limit = HOP_LIMIT,
        }
        if direction != self.direction {
            swap(&mut reset.ethernet.source, &mut reset.ethernet.destination);
            swap(&mut reset.tcp.source_port, &mut reset.tcp.destination_port);
            match &mut reset.ip {
                Ip::V4(ip) => swap(&mut ip.source, &mut ip.destination),
                Ip::V6(ip) => swap(&mut ip.source, &mut ip.destination),
            }
        }
        reset
    }

    /// Hands `emit` the headers and payload of each frame that it takes to carry `bytes`.
    pub(crate) fn frames(
        &self,
        mut seq: u32,
        bytes: &[u8],
        fin: bool,
        segment_size: u16,
        mut emit: impl FnMut(&[u8], &[u8]) -> io::Result<()>,
    ) -> io::Result<()> {
        let mut rest = if self.tcp.syn || self.tcp.rst {
            &[]
        } else {
            bytes
        };
        let (room, per_segment) = (self.frame_payload(), self.segment_payload(segment_size));
        loop {
            let length = if rest.len() <= room {
                rest.len()
            } else {
                room - room % per_segment
            };
            let payload;
            (payload, rest) = rest.split_at(length);
            emit(
                &self.headers(seq, length, fin && rest.is_empty(), per_segment),
                payload,
            )?;
            if rest.is_empty() {
                return Ok(());
            }
            seq = seq.wrapping_add(length as u32);
        }
    }

    /// The most bytes that [`crate::Port::send`] puts in one segment.
    pub fn segment_payload(&self, segment_size: u16) -> usize {
        let size = usize::from(segment_size).max(MIN_SEGMENT);
        (size - self.tcp.options.len()).min(self.frame_payload())
    }

    fn frame_payload(&self) -> usize {
        MAX_FRAME - self.transport_offset() - self.tcp.header_len()
    }

    fn transport_offset(&self) -> usize {
        Ethernet2Header::LEN
            + match &self.ip {
                Ip::V4(ip) => ip.header_len(),
                Ip::V6(ip) => ip.header_len(),
            }
    }

    /// The vnet, Ethernet, IP and TCP headers. Segmenting and summing are left to the kernel.
    fn headers(&self, seq: u32, payload: usize, fin: bool, per_segment: usize) -> Vec<u8> {
        let segment = self.tcp.header_len() + payload;
        let tcp = TcpHeader {
            sequence_number: seq,
            fin,
            psh: payload > 0,
            urg: false,
            urgent_pointer: 0,
            checksum: u16::from_be(!self.ip.pseudo_header(segment).ones_complement()),
            ..self.tcp.clone()
        };
        let ecn = if tcp.cwr { GSO_ECN } else { 0 };
        let (gso, gso_size) = match self.ip {
            _ if payload <= per_segment => (GSO_NONE, 0),
            Ip::V4(_) => (GSO_TCPV4 | ecn, per_segment as u16),
            Ip::V6(_) => (GSO_TCPV6 | ecn, per_segment as u16),
        };
        let transport = self.transport_offset();
        let length = transport + tcp.header_len();

        let mut headers = Vec::with_capacity(VNET_HEADER + length);
        headers.extend([NEEDS_CHECKSUM, gso]);
        headers.extend_from_slice(bytemuck::bytes_of(&[
            length as u16,
            gso_size,
            transport as u16,
            TCP_CHECKSUM_OFFSET,
        ]));
        headers.extend(self.ethernet.to_bytes());
        match self.ip.clone() {
            Ip::V4(mut ip) => {
                ip.total_len = (ip.header_len() + segment) as u16;
                ip.header_checksum = ip.calc_header_checksum();
                headers.extend_from_slice(&ip.to_bytes());
            }
            Ip::V6(ip) => headers.extend(
                Ipv6Header {
                    payload_length: segment as u16,
                    ..ip
                }
                .to_bytes(),
            ),
        }
        headers.extend_from_slice(&tcp.to_bytes());
        headers
    }
}

impl Ip {
    fn pseudo_header(&self, segment_length: usize) -> Sum16BitWords {
        match self {
            Self::V4(ip) => Sum16BitWords::new()
                .add_4bytes(ip.source)
                .add_4bytes(ip.destination),
            Self::V6(ip) => Sum16BitWords::new()
                .add_16bytes(ip.source)
                .add_16bytes(ip.destination),
        }
        .add_2bytes([0, IpNumber::TCP.0])
        .add_2bytes((segment_length as u16).to_be_bytes())
    }
}

/// Keeps only options that cannot change which bytes the receiver reads. Multipath TCP, for one,
/// would let the ends reorder the stream or carry it on another connection.
fn blank_unknown_options(options: &mut TcpOptions) {
    use etherparse::tcp_option::*;

    let mut rest = options.as_mut_slice();
    while let Some(&kind) = rest.first() {
        let length = match (kind, rest.get(1).map(|&length| usize::from(length))) {
            (KIND_NOOP, _) => 1,
            (1.., Some(length)) if (2..=rest.len()).contains(&length) => length,
            // The end of the list, or of what can be read.
            _ => return rest.fill(KIND_END),
        };
        let option;
        (option, rest) = rest.split_at_mut(length);
        let is_known = matches!(
            (kind, length as u8),
            (KIND_MAXIMUM_SEGMENT_SIZE, LEN_MAXIMUM_SEGMENT_SIZE)
                | (KIND_WINDOW_SCALE, LEN_WINDOW_SCALE)
                | (KIND_SELECTIVE_ACK_PERMITTED, LEN_SELECTIVE_ACK_PERMITTED)
                | (KIND_SELECTIVE_ACK, 10 | 18 | 26 | 34)
                | (KIND_TIMESTAMP, LEN_TIMESTAMP)
        );
        if !is_known {
            option.fill(KIND_NOOP);
        }
    }
}

#[cfg(test)]
mod tests;
