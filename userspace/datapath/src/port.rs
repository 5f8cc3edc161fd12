//! A packet worker's end of the datapath.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, mpsc};

use libbpf_rs::libbpf_sys::bpf_map_create_opts;
use libbpf_rs::{MapHandle, MapType, RingBuffer, RingBufferBuilder};

use crate::programs::{Programs, delete, get, put};
use crate::skeleton::types;
use crate::tap::Tap;
use crate::{Direction, Envelope, FlowKey, Packet};

/// How many flows all ports together can track.
pub const MAX_FLOWS: usize = 1 << 18;
const RING_BYTES: u32 = 8 << 20;

/// What the kernel has seen one end of a flow send.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// Its highest acknowledgement number, bare ACKs included. The sender may lie.
    pub ack: Option<u32>,
    /// Packets so far, parked or not: tells an idle flow from one that stays in the kernel.
    pub packets: u64,
}

/// What all ports use.
pub(crate) struct Shared {
    /// By LAN device and direction.
    pub taps: Vec<[Tap; 2]>,
    pub bad_checksums: AtomicU64,
    flows: MapHandle,
    bypasses: MapHandle,
}

/// One packet worker's end of the datapath. Both directions of a flow reach the same port.
pub struct Port {
    ring: RingBuffer<'static>,
    ring_map: MapHandle,
    /// From the ring's callback. It never holds more than one packet.
    parsed: mpsc::Receiver<Option<Packet>>,
    shared: Arc<Shared>,
}

/// Readable when packets wait. After a wake-up, call [`Port::receive`] until it returns `None`.
impl AsFd for Port {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.ring_map.as_fd()
    }
}

impl Port {
    pub(crate) fn open(
        programs: &Programs,
        taps: Vec<[Tap; 2]>,
        workers: usize,
    ) -> libbpf_rs::Result<(Arc<Shared>, Vec<Self>)> {
        let shared = Arc::new(Shared {
            taps,
            bad_checksums: AtomicU64::new(0),
            flows: programs.map("flows").try_into()?,
            bypasses: programs.map("bypasses").try_into()?,
        });
        let options = bpf_map_create_opts {
            sz: size_of::<bpf_map_create_opts>() as _,
            ..Default::default()
        };
        let mut ports = Vec::new();
        for worker in 0..workers as u32 {
            let ring_map =
                MapHandle::create(MapType::RingBuf, Some("ring"), 0, 0, RING_BYTES, &options)?;
            put(
                programs.map("rings"),
                &worker,
                &ring_map.as_fd().as_raw_fd(),
            )?;
            let (sender, parsed) = mpsc::sync_channel(1);
            let mut builder = RingBufferBuilder::new();
            builder.add(&ring_map, move |slot| {
                sender.try_send(Packet::parse(slot)).map_or(-1, |()| 0)
            })?;
            let ring = builder.build()?;
            ports.push(Self {
                ring,
                ring_map,
                parsed,
                shared: shared.clone(),
            });
        }
        Ok((shared, ports))
    }

    /// The next parked packet. Never blocks. Every packet of an untracked flow comes here. Of a
    /// tracked flow, SYN, FIN, RST, and a policed direction's data and URG do.
    pub fn receive(&mut self) -> Option<Packet> {
        loop {
            self.ring.consume_raw_n(1);
            match self.parsed.try_recv().ok()? {
                Some(packet) => return Some(packet),
                None => self.shared.bad_checksums.fetch_add(1, Ordering::Relaxed),
            };
        }
    }

    /// Tracks a flow afresh, with both directions policed and even bare ACKs parked.
    /// Call it before releasing the SYN.
    pub fn track(&self, flow: &FlowKey) -> io::Result<()> {
        let key = key(flow);
        delete(&self.shared.bypasses, &key)
            .and_then(|()| put(&self.shared.flows, &key, &types::flow::default()))
            .map_err(io::Error::other)
    }

    /// Leaves bare ACKs in the kernel from now on.
    pub fn established(&self, flow: &FlowKey) -> io::Result<()> {
        self.bypass(flow, |bypass| bypass.acks = 1)
    }

    /// Leaves a direction's data in the kernel from now on. SYN, FIN and RST are still parked.
    pub fn stop_policing(&self, flow: &FlowKey, direction: Direction) -> io::Result<()> {
        self.bypass(flow, |bypass| bypass.data[direction as usize] = 1)
    }

    fn bypass(&self, flow: &FlowKey, widen: impl FnOnce(&mut types::bypass)) -> io::Result<()> {
        let (map, key) = (&self.shared.bypasses, key(flow));
        let mut bypass = get(map, &key)
            .map_err(io::Error::other)?
            .unwrap_or_default();
        widen(&mut bypass);
        put(map, &key, &bypass).map_err(io::Error::other)
    }

    /// Indexed by [`Direction`]. One system call.
    pub fn progress(&self, flow: &FlowKey) -> io::Result<[Progress; 2]> {
        let found: Option<types::flow> =
            get(&self.shared.flows, &key(flow)).map_err(io::Error::other)?;
        Ok(found
            .ok_or(io::ErrorKind::NotFound)?
            .sent
            .map(|sender| Progress {
                ack: (sender.has_ack != 0).then_some(sender.ack),
                packets: sender.packets,
            }))
    }

    /// Stops tracking. After a clean close, wait until both FINs are acknowledged.
    pub fn forget(&self, flow: &FlowKey) -> io::Result<()> {
        let key = key(flow);
        delete(&self.shared.flows, &key)
            .and(delete(&self.shared.bypasses, &key))
            .map_err(io::Error::other)
    }

    /// Sends any number of stream bytes under the headers of an earlier packet, whose SYN, RST,
    /// acknowledgement and window go with them. A SYN or RST goes without data.
    /// `segment_size` counts as [`Packet::segment_size`] does.
    pub fn send(
        &self,
        envelope: &Envelope,
        seq: u32,
        bytes: &[u8],
        fin: bool,
        segment_size: u16,
    ) -> io::Result<()> {
        let tap = &self.shared.taps[usize::from(envelope.lan)][envelope.direction as usize];
        envelope.frames(seq, bytes, fin, segment_size, |headers, payload| {
            tap.write(headers, payload)
        })
    }

    /// Sends a reset in `direction`; the envelope may be of either direction. `ack` is needed by
    /// a client that still waits for its SYN-ACK.
    pub fn reset(
        &self,
        envelope: &Envelope,
        direction: Direction,
        seq: u32,
        ack: Option<u32>,
    ) -> io::Result<()> {
        self.send(&envelope.reset(direction, ack), seq, &[], false, 0)
    }

    /// Resets both ends of a flow of which only this packet is known. Does not answer a reset.
    pub fn refuse(&self, packet: &Packet) -> io::Result<()> {
        let Packet {
            envelope,
            direction,
            flags,
            ..
        } = packet;
        if flags.rst {
            return Ok(());
        }
        if flags.ack {
            self.reset(envelope, *direction, packet.seq, Some(packet.ack))?;
            return self.reset(envelope, direction.reverse(), packet.ack, None);
        }
        let length = packet.payload.len() as u32 + u32::from(flags.syn) + u32::from(flags.fin);
        self.reset(
            envelope,
            direction.reverse(),
            0,
            Some(packet.seq.wrapping_add(length)),
        )
    }
}

fn key(flow: &FlowKey) -> types::flow_key {
    types::flow_key {
        client: flow.client.ip().into(),
        server: flow.server.ip().into(),
        client_port: flow.client.port(),
        server_port: flow.server.port(),
    }
}
