use std::net::SocketAddr;

/// Who sent a packet. `as usize` gives 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    ToServer,
    ToClient,
}

impl Direction {
    pub fn reverse(self) -> Self {
        todo!()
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

/// A packet's headers and its way back into the kernel. It owns no heap memory.
#[derive(Clone, Debug)]
pub struct Envelope {}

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
    /// Unscaled.
    pub window: u16,
    /// The shift in a SYN's window scale option.
    pub window_scale: Option<u8>,
    /// The highest ACK that this packet's receiver had sent when it was parked.
    pub peer_ack: Option<u32>,
    pub payload: Vec<u8>,
    pub envelope: Envelope,
}
