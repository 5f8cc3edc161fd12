//! A gate between a mode and a wire that both write down what happens to them.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::ops::Range;
use std::time::{Duration, Instant};

pub use veilgate_stream::Direction::{ToClient, ToServer};
pub use veilgate_stream::Disposition::{Dropped, Forward, ForwardEmpty, Refuse, Taken};
pub use veilgate_stream::*;

pub const ROOMY: Limits = Limits {
    flows: 1000,
    flows_per_client: 100,
    memory: 1 << 30,
    memory_per_client: 1 << 28,
};

pub const PACKET_ROOM: usize = 1000;

/// An application-data record of `len` bytes in all.
pub fn record(len: usize) -> Vec<u8> {
    let [high, low] = u16::try_from(len - 5).unwrap().to_be_bytes();
    let body = (5..len).map(|index| index as u8);
    [23, 3, 3, high, low].into_iter().chain(body).collect()
}

pub fn records(lens: &[usize]) -> Vec<u8> {
    lens.iter().flat_map(|&len| record(len)).collect()
}

pub fn key(host: u8, port: u16) -> FlowKey {
    FlowKey {
        client: SocketAddr::from(([10, 0, 0, host], port)),
        server: SocketAddr::from(([192, 0, 2, 53], 853)),
    }
}

#[derive(Default)]
pub struct Judge {
    pub opened: Vec<(FlowId, FlowInfo)>,
    pub shown: Vec<(Direction, u64, Vec<u8>)>,
    pub timers: usize,
    pub closed: Vec<CloseReason>,
}

impl Mode for Judge {
    fn open(&mut self, flow: FlowId, info: &FlowInfo, _: Instant, _: &mut Answers) {
        self.opened.push((flow, *info));
    }

    fn record(
        &mut self,
        _: FlowId,
        direction: Direction,
        number: u64,
        record: &[u8],
        _: Instant,
        _: &mut Answers,
    ) {
        self.shown.push((direction, number, record.to_vec()));
    }

    fn timer(&mut self, _: FlowId, _: Instant, _: &mut Answers) {
        self.timers += 1;
    }

    fn close(&mut self, _: FlowId, reason: CloseReason, _: Instant, _: &mut Answers) {
        self.closed.push(reason);
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Envelope {
    pub direction: Direction,
    /// Counts the segments that the rig has made.
    pub serial: usize,
}

#[derive(Debug)]
pub struct Sent {
    pub envelope: Envelope,
    pub seq: u32,
    pub bytes: Vec<u8>,
    pub fin: bool,
}

#[derive(Default)]
pub struct Tracked {
    pub established: bool,
    pub unpoliced: [bool; 2],
    pub progress: [Progress; 2],
}

#[derive(Default)]
pub struct Network {
    pub tracked: HashMap<FlowKey, Tracked>,
    pub full: bool,
    /// Whether the servers have stopped answering probes.
    pub cut_off: bool,
    pub sent: Vec<Sent>,
    pub probes: Vec<u32>,
    pub resets: Vec<(Direction, u32, u32)>,
    pub forgotten: Vec<CloseReason>,
}

impl Wire for Network {
    type Envelope = Envelope;

    fn track(&mut self, key: &FlowKey) -> bool {
        if !self.full {
            self.tracked.insert(*key, Tracked::default());
        }
        !self.full
    }

    fn establish(&mut self, key: &FlowKey) {
        self.tracked.get_mut(key).unwrap().established = true;
    }

    fn stop_policing(&mut self, key: &FlowKey, direction: Direction) {
        self.tracked.get_mut(key).unwrap().unpoliced[direction as usize] = true;
    }

    fn forget(&mut self, key: &FlowKey, reason: CloseReason) {
        self.tracked.remove(key).unwrap();
        self.forgotten.push(reason);
    }

    fn progress(&mut self, key: &FlowKey) -> [Progress; 2] {
        self.tracked[key].progress
    }

    fn send(&mut self, &envelope: &Envelope, seq: u32, bytes: &[u8], fin: bool) {
        let bytes = bytes.to_vec();
        self.sent.push(Sent {
            envelope,
            seq,
            bytes,
            fin,
        });
    }

    fn packet_room(&self, _: &Envelope) -> usize {
        PACKET_ROOM
    }

    fn probe(&mut self, _: &Envelope, seq: u32) {
        self.probes.push(seq);
        for flow in self.tracked.values_mut() {
            flow.progress[ToClient as usize].packets += u64::from(!self.cut_off);
        }
    }

    fn reset(&mut self, _: &Envelope, direction: Direction, seq: u32, ack: u32) {
        self.resets.push((direction, seq, ack));
    }
}

pub type Edit<'a> = Segment<'a, Envelope>;

/// Tests speak in offsets from each stream's first byte. A SYN is at -1.
pub struct Rig {
    pub gate: Gate<Judge, Network>,
    pub now: Instant,
    /// The flow that the other methods are about.
    pub key: FlowKey,
    pub starts: [u32; 2],
    pub serial: usize,
}

impl Rig {
    pub fn new(limits: Limits) -> Self {
        Self {
            gate: Gate::new(Judge::default(), Network::default(), limits),
            now: Instant::now(),
            key: key(1, 1000),
            starts: [1000, 500_000],
            serial: 0,
        }
    }

    /// A flow whose server has yet to send or acknowledge anything.
    pub fn open() -> Self {
        let mut rig = Self::new(ROOMY);
        rig.handshake();
        rig
    }

    pub fn established() -> Self {
        let mut rig = Self::new(ROOMY);
        rig.establish();
        rig
    }

    pub fn handshake(&mut self) {
        assert_eq!(self.syn(), ForwardEmpty);
        assert_eq!(self.syn_ack(), ForwardEmpty);
        assert_eq!(self.send(ToServer, 0, &[]), Forward);
    }

    pub fn establish(&mut self) {
        self.handshake();
        assert_eq!(self.send(ToClient, 0, &[]), Forward);
    }

    pub fn syn(&mut self) -> Disposition {
        self.send_with(ToServer, -1, &[], |syn| (syn.syn, syn.ack) = (true, None))
    }

    pub fn syn_ack(&mut self) -> Disposition {
        self.send_with(ToClient, -1, &[], |syn| syn.syn = true)
    }

    pub fn fin(&mut self, direction: Direction, offset: i64, payload: &[u8]) -> Disposition {
        self.send_with(direction, offset, payload, |segment| segment.fin = true)
    }

    pub fn rst(&mut self, direction: Direction, offset: i64) -> Disposition {
        self.send_with(direction, offset, &[], |segment| segment.rst = true)
    }

    pub fn send(&mut self, direction: Direction, offset: i64, payload: &[u8]) -> Disposition {
        self.send_with(direction, offset, payload, |_| {})
    }

    /// Sends a range of the client's stream.
    pub fn part(&mut self, stream: &[u8], range: Range<usize>) -> Disposition {
        self.send(ToServer, range.start as i64, &stream[range])
    }

    pub fn send_with(
        &mut self,
        direction: Direction,
        offset: i64,
        payload: &[u8],
        edit: impl FnOnce(&mut Edit<'_>),
    ) -> Disposition {
        self.serial += 1;
        let serial = self.serial;
        let tracked = self.gate.wire().tracked.get(&self.key);
        let peer_ack = tracked.and_then(|flow| flow.progress[direction.reverse() as usize].ack);
        let mut segment = Segment {
            key: self.key,
            direction,
            rule: Some(7),
            seq: self.seq(direction, offset),
            ack: Some(self.seq(direction.reverse(), 0)),
            syn: false,
            fin: false,
            rst: false,
            urgent: false,
            peer_ack,
            payload,
            envelope: &Envelope { direction, serial },
        };
        edit(&mut segment);
        self.gate.receive(&segment, self.now)
    }

    /// A bare ACK of the bytes sent in `direction`, which only the wire sees once the flow is
    /// established.
    pub fn acknowledge(&mut self, direction: Direction, offset: i64) {
        let ack = self.seq(direction, offset);
        let progress = &mut self.tracked().progress[direction.reverse() as usize];
        progress.ack = Some(ack);
        progress.packets += 1;
        if !self.tracked().established {
            let _ = self.send_with(direction.reverse(), 0, &[], |bare| bare.ack = Some(ack));
        }
    }

    pub fn seq(&self, direction: Direction, offset: i64) -> u32 {
        self.starts[direction as usize].wrapping_add(offset as u32)
    }

    pub fn tracked(&mut self) -> &mut Tracked {
        self.gate.wire().tracked.get_mut(&self.key).unwrap()
    }

    pub fn judge<T>(&mut self, look: impl FnOnce(&mut Judge) -> T) -> T {
        self.gate.with_mode(self.now, |judge, _| look(judge))
    }

    /// Answers for the flow that opened last.
    pub fn answer(&mut self, give: impl FnOnce(&mut Answers, FlowId)) {
        self.gate.with_mode(self.now, |judge, answers| {
            give(answers, judge.opened.last().unwrap().0);
        });
    }

    pub fn approve(&mut self, number: u64) {
        self.answer(|answers, flow| answers.approve(flow, ToServer, number));
    }

    pub fn shown(&mut self) -> Vec<u64> {
        self.judge(|judge| judge.shown.drain(..).map(|(_, number, _)| number).collect())
    }

    /// The first and one past the last offset of each send since the last call, a FIN counted.
    pub fn released(&mut self) -> Vec<(i64, i64)> {
        let sent = std::mem::take(&mut self.gate.wire().sent);
        let span = |sent: Sent| {
            let start = self.offset(&sent);
            (start, start + sent.bytes.len() as i64 + i64::from(sent.fin))
        };
        sent.into_iter().map(span).collect()
    }

    pub fn offset(&self, sent: &Sent) -> i64 {
        i64::from(sent.seq.wrapping_sub(self.seq(sent.envelope.direction, 0)) as i32)
    }

    /// Lets time pass, ticking only when the gate asks for it.
    pub fn wait_ms(&mut self, milliseconds: u64) {
        let end = self.now + Duration::from_millis(milliseconds);
        while let Some(deadline) = self.gate.deadline().filter(|&deadline| deadline <= end) {
            self.now = self.now.max(deadline);
            self.gate.tick(self.now);
            assert!(self.gate.deadline().is_none_or(|next| next > self.now));
        }
        self.now = end;
    }

    pub fn ended(&mut self) -> Vec<CloseReason> {
        self.gate.wire().forgotten.clone()
    }

    /// The only flow has been reset at both ends, and has left nothing behind.
    #[track_caller]
    pub fn assert_reset(&mut self, reason: CloseReason) {
        assert_eq!(self.ended(), [reason]);
        let resets = self.gate.wire().resets.iter().map(|reset| reset.0);
        assert_eq!(resets.collect::<Vec<_>>(), Direction::BOTH);
        assert_eq!((self.gate.flows(), self.gate.memory()), (0, 0));
        assert_eq!(self.gate.deadline(), None);
        self.judge(|judge| assert_eq!(judge.closed, vec![reason; judge.opened.len()]));
    }
}
