use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};

use crate::{Direction, Envelope, FlowKey, Packet};

/// How many flows all ports together can track.
pub const MAX_FLOWS: usize = 1 << 18;

/// What the kernel has seen one end of a flow send.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// Its highest acknowledgement number, bare ACKs included. The sender may lie.
    pub ack: Option<u32>,
    /// The sequence number after the highest that it sent, parked or not.
    pub next_seq: Option<u32>,
    /// Packets so far, parked or not: tells an idle flow from one that stays in the kernel.
    pub packets: u64,
}

/// One packet worker's end of the datapath (`Send`). Both directions of a flow reach the same port.
pub struct Port {}

/// Readable when packets wait. After a wake-up, call [`Port::receive`] until it returns `None`.
impl AsFd for Port {
    fn as_fd(&self) -> BorrowedFd<'_> {
        todo!()
    }
}

impl Port {
    /// The next parked packet. Never blocks. Every packet of an untracked flow comes here; of a
    /// tracked flow, SYN, FIN, RST and the data of a policed direction do.
    pub fn receive(&mut self) -> Option<Packet> {
        todo!()
    }
    /// Tracks a flow afresh, with both directions policed. Call it before releasing the SYN.
    pub fn track(&self, _flow: &FlowKey) -> io::Result<()> {
        todo!()
    }
    /// Leaves a direction's data in the kernel from now on. SYN, FIN and RST are still parked.
    pub fn stop_policing(&self, _flow: &FlowKey, _direction: Direction) -> io::Result<()> {
        todo!()
    }
    /// Indexed by [`Direction`]. One system call.
    pub fn progress(&self, _flow: &FlowKey) -> io::Result<[Progress; 2]> {
        todo!()
    }
    /// Stops tracking. After a clean close, wait until both FINs are acknowledged.
    pub fn forget(&self, _flow: &FlowKey) -> io::Result<()> {
        todo!()
    }
    /// Sends on a range of a packet's payload, which may be empty. FIN goes only with a range that
    /// reaches the payload's end. A SYN or RST goes without data, whatever the range.
    pub fn release(&self, _packet: &Packet, _range: Range<usize>) -> io::Result<()> {
        todo!()
    }
    /// Sends any number of stream bytes under the headers of an earlier non-SYN packet.
    pub fn send(
        &self,
        _envelope: &Envelope,
        _seq: u32,
        _bytes: &[u8],
        _fin: bool,
    ) -> io::Result<()> {
        todo!()
    }
    /// Sends a reset in `direction`; the envelope may be of either direction. `ack` is needed by
    /// a client that still waits for its SYN-ACK.
    pub fn reset(
        &self,
        _envelope: &Envelope,
        _direction: Direction,
        _seq: u32,
        _ack: Option<u32>,
    ) -> io::Result<()> {
        todo!()
    }
    /// Resets both ends of a flow of which only this packet is known. Does not answer a reset.
    pub fn refuse(&self, _packet: &Packet) -> io::Result<()> {
        todo!()
    }
}
