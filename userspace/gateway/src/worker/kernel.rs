//! The datapath's port as the gate's wire.

use std::collections::HashSet;
use std::io;

use veilgate_datapath::{self as datapath, Envelope, Packet, Port};
use veilgate_stream::{CloseReason, Direction, FlowKey, Progress, Segment, Wire};

use super::Counters;

/// The segment size that every TCP accepts.
const DEFAULT_SEGMENT_SIZE: u16 = 536;
/// Linux's smallest segment, with room for the longest options.
const MIN_SEGMENT_SIZE: u16 = 88;

#[derive(Clone)]
pub(super) struct Headers {
    envelope: Envelope,
    segment_size: u16,
}

impl Headers {
    /// The size follows the latest packet, not the largest, because a path's MTU can shrink. Only
    /// a packet of several segments tells how small they have to be.
    pub fn of(packet: &Packet) -> Self {
        let least = match packet.payload.len() > usize::from(packet.segment_size) {
            true => MIN_SEGMENT_SIZE,
            false => DEFAULT_SEGMENT_SIZE,
        };
        Self {
            envelope: packet.envelope.clone(),
            segment_size: packet.segment_size.max(least),
        }
    }
}

pub(super) fn segment<'a>(packet: &'a Packet, headers: &'a Headers) -> Segment<'a, Headers> {
    Segment {
        key: FlowKey {
            client: packet.flow.client,
            server: packet.flow.server,
        },
        direction: match packet.direction {
            datapath::Direction::ToServer => Direction::ToServer,
            datapath::Direction::ToClient => Direction::ToClient,
        },
        rule: packet.rule.map(|rule| rule as usize),
        seq: packet.seq,
        ack: packet.flags.ack.then_some(packet.ack),
        syn: packet.flags.syn,
        fin: packet.flags.fin,
        rst: packet.flags.rst,
        urgent: packet.flags.urg,
        peer_ack: packet.peer_ack,
        payload: &packet.payload,
        envelope: headers,
    }
}

pub(super) struct Kernel<'a> {
    port: Port,
    counters: &'a Counters,
    /// Directions that go back to the kernel once the ring is empty. Any sooner, and new packets
    /// would overtake those in the ring.
    handovers: HashSet<(FlowKey, Direction)>,
}

impl<'a> Kernel<'a> {
    pub fn new(port: Port, counters: &'a Counters) -> Self {
        Self {
            port,
            counters,
            handovers: HashSet::new(),
        }
    }

    pub fn receive(&mut self) -> Option<Packet> {
        let packet = self.port.receive();
        if packet.is_some() || self.handovers.is_empty() {
            return packet;
        }
        for (key, direction) in std::mem::take(&mut self.handovers) {
            self.checked(self.port.stop_policing(&flow(&key), way(direction)));
        }
        self.port.receive()
    }

    pub fn forward(&mut self, packet: &Packet, headers: &Headers, payload: &[u8]) {
        self.send(headers, packet.seq, payload, packet.flags.fin);
    }

    pub fn refuse(&self, packet: &Packet) {
        self.checked(self.port.refuse(packet));
    }

    /// A handover must not outlive its flow: the key may go to a policed one.
    fn cancel_handovers(&mut self, key: &FlowKey) {
        for direction in Direction::BOTH {
            self.handovers.remove(&(*key, direction));
        }
    }

    /// A failure loses a packet or leaves more of them parked, and TCP recovers from both.
    fn checked<T>(&self, result: io::Result<T>) -> Option<T> {
        let note = |error: &io::Error| {
            self.counters.count_error();
            log::debug!("datapath: {error}");
        };
        result.inspect_err(note).ok()
    }
}

impl Wire for Kernel<'_> {
    type Envelope = Headers;

    fn track(&mut self, key: &FlowKey) -> bool {
        self.cancel_handovers(key);
        self.checked(self.port.track(&flow(key))).is_some()
    }

    fn establish(&mut self, key: &FlowKey) {
        self.checked(self.port.established(&flow(key)));
    }

    fn stop_policing(&mut self, key: &FlowKey, direction: Direction) {
        self.handovers.insert((*key, direction));
    }

    fn forget(&mut self, key: &FlowKey, reason: CloseReason) {
        log::debug!("{} to {}: {}", key.client, key.server, reason.name());
        self.counters.count_close(reason);
        self.cancel_handovers(key);
        self.checked(self.port.forget(&flow(key)));
    }

    fn progress(&mut self, key: &FlowKey) -> [Progress; 2] {
        let ends = self.checked(self.port.progress(&flow(key)));
        ends.unwrap_or_default().map(|end| Progress {
            ack: end.ack,
            packets: end.packets,
        })
    }

    fn send(&mut self, headers: &Headers, seq: u32, bytes: &[u8], fin: bool) {
        let size = headers.segment_size;
        self.checked(self.port.send(&headers.envelope, seq, bytes, fin, size));
    }

    fn packet_room(&self, headers: &Headers) -> usize {
        headers.envelope.segment_payload(headers.segment_size)
    }

    fn probe(&mut self, headers: &Headers, seq: u32) {
        self.send(headers, seq, &[0], false);
    }

    fn reset(&mut self, headers: &Headers, direction: Direction, seq: u32, ack: u32) {
        let direction = way(direction);
        self.checked(
            self.port
                .reset(&headers.envelope, direction, seq, Some(ack)),
        );
    }
}

fn flow(&FlowKey { client, server }: &FlowKey) -> datapath::FlowKey {
    datapath::FlowKey { client, server }
}

fn way(direction: Direction) -> datapath::Direction {
    match direction {
        Direction::ToServer => datapath::Direction::ToServer,
        Direction::ToClient => datapath::Direction::ToClient,
    }
}
