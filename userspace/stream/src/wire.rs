//! What the gate takes from the network, and what it asks of it.

use std::net::SocketAddr;

use crate::{CloseReason, Direction};

/// A 4-tuple, as the LAN sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FlowKey {
    pub client: SocketAddr,
    pub server: SocketAddr,
}

/// A TCP segment whose checksum is good. One that goes `ToClient` must have come from the WAN side.
#[derive(Clone, Debug)]
pub struct Segment<'a, E> {
    pub key: FlowKey,
    pub direction: Direction,
    /// The rule that polices a new flow with this key, if any does. Read only on a SYN.
    pub rule: Option<usize>,
    pub seq: u32,
    /// `None` without the ACK flag.
    pub ack: Option<u32>,
    pub syn: bool,
    pub fin: bool,
    pub rst: bool,
    pub urgent: bool,
    /// The highest acknowledgement that this segment's receiver has sent, bare ones included.
    pub peer_ack: Option<u32>,
    pub payload: &'a [u8],
    pub envelope: &'a E,
}

impl<E> Segment<'_, E> {
    pub(crate) fn is_bare(&self) -> bool {
        self.payload.is_empty() && !self.fin
    }
}

/// What the caller must do with a segment that it gave to the gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Disposition {
    /// Nothing: its bytes leave through [`Wire::send`], now, later or never.
    Taken,
    /// Nothing: the gate ignored it. An honest sender will send it again.
    Dropped,
    /// Send it on as it is.
    Forward,
    /// Send it on without its payload.
    ForwardEmpty,
    /// It belongs to no flow: reset both of its ends, unless it is a reset itself.
    Refuse,
}

/// What the network has seen one end of a flow send, whether or not the gate was shown it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// Its highest acknowledgement.
    pub ack: Option<u32>,
    pub packets: u64,
}

/// The network around the gate.
///
/// It must show the gate every segment of an in-scope flow, but for those that
/// [`establish`](Self::establish) and [`stop_policing`](Self::stop_policing) exempt. SYN, FIN and
/// RST are never exempt, nor is URG in a policed direction. Any call may fail silently as long as
/// that lets nothing more through.
pub trait Wire {
    /// A segment's headers: all that is needed to send more segments like it.
    type Envelope: Clone;

    /// Starts to record a flow's [`Progress`] afresh, with nothing exempt. False if it cannot.
    fn track(&mut self, key: &FlowKey) -> bool;

    /// Exempts both ends' bare ACKs.
    fn establish(&mut self, key: &FlowKey);

    /// Exempts a direction's data, until the key is tracked afresh or forgotten.
    fn stop_policing(&mut self, key: &FlowKey, direction: Direction);

    fn forget(&mut self, key: &FlowKey, reason: CloseReason);

    /// Indexed by the direction in which the end sends.
    fn progress(&mut self, key: &FlowKey) -> [Progress; 2];

    /// Sends stream bytes, perhaps none, under an earlier segment's headers.
    fn send(&mut self, envelope: &Self::Envelope, seq: u32, bytes: &[u8], fin: bool);

    /// The most bytes that [`send`](Self::send) does not cut up.
    fn packet_room(&self, envelope: &Self::Envelope) -> usize;

    /// Sends one byte that lies before the receiver's window, so that it discards it and answers.
    /// Linux does not answer an empty segment whose timestamp is old.
    fn probe(&mut self, envelope: &Self::Envelope, seq: u32);

    /// Sends a reset in `direction`. The envelope may be of either direction.
    fn reset(&mut self, envelope: &Self::Envelope, direction: Direction, seq: u32, ack: u32);
}
