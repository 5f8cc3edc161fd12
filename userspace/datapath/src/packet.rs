//! Parked packets, as the gate sees them.

use std::net::SocketAddr;

use crate::Envelope;
use crate::skeleton::types;

/// Who sent a packet. `as usize` gives 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    ToServer,
    ToClient,
}

impl Direction {
    pub fn reverse(self) -> Self {
        match self {
            Self::ToServer => Self::ToClient,
            Self::ToClient => Self::ToServer,
        }
    }
}

/// A TCP connection, as the LAN sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FlowKey {
    pub client: SocketAddr,
    pub server: SocketAddr,
}

/// The TCP flags that matter to the gate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Flags {
    pub syn: bool,
    pub ack: bool,
    pub fin: bool,
    pub rst: bool,
    pub urg: bool,
}

/// A parked TCP segment with good checksums: never a fragment, and free of IP options.
#[derive(Clone, Debug)]
pub struct Packet {
    pub flow: FlowKey,
    pub direction: Direction,
    /// From the [`crate::Action::Police`] that matches now. Only for a SYN or an untracked flow.
    pub rule: Option<u32>,
    pub seq: u32,
    pub ack: u32,
    pub flags: Flags,
    /// The highest ACK that this packet's receiver had sent when it was parked.
    pub peer_ack: Option<u32>,
    /// Payload and TCP options of each segment that the packet stands for, as an MSS counts.
    pub segment_size: u16,
    pub payload: Vec<u8>,
    pub envelope: Envelope,
}

impl Packet {
    /// Reads a slot of a ring. The kernel has checked all but the checksums.
    pub(crate) fn parse(slot: &[u8]) -> Option<Self> {
        let (parked, frame) = slot.split_at_checked(size_of::<types::parked>())?;
        let parked: types::parked = bytemuck::pod_read_unaligned(parked);
        let (envelope, payload) = Envelope::open(&parked, frame.get(..parked.length as usize)?)?;
        let (tcp, direction) = (&envelope.tcp, envelope.direction);
        let (source, destination) = envelope.addresses();
        let per_segment = match parked.gso_size {
            0 => payload.len() as u16,
            size => size,
        };
        Some(Self {
            flow: match direction {
                Direction::ToServer => FlowKey {
                    client: source,
                    server: destination,
                },
                Direction::ToClient => FlowKey {
                    client: destination,
                    server: source,
                },
            },
            direction,
            rule: (parked.has_rule != 0).then_some(parked.rule),
            seq: tcp.sequence_number,
            ack: tcp.acknowledgment_number,
            flags: Flags {
                syn: tcp.syn,
                ack: tcp.ack,
                fin: tcp.fin,
                rst: tcp.rst,
                urg: tcp.urg,
            },
            peer_ack: (parked.has_peer_ack != 0).then_some(parked.peer_ack),
            segment_size: per_segment.saturating_add(tcp.options.len() as u16),
            payload: payload.to_vec(),
            envelope,
        })
    }
}
