//! One TCP connection: its handshake, its two directions and its end.

use std::time::{Duration, Instant};

use crate::Direction::{ToClient, ToServer};
use crate::half::{Half, Origin};
use crate::limits::{HANDSHAKE_TIMEOUT, IDLE_TIMEOUT, STALL_TIMEOUT, SWEEP_DELAY};
use crate::{CloseReason, Direction, Disposition, FlowKey, Position, Progress, Segment, Wire};

/// How far past the last acknowledgement a reset is believed where the gate sees no data.
const UNPOLICED_RESET_WINDOW: u32 = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    SynSent,
    SynAnswered,
    /// The client has acknowledged the server's SYN. A server that uses SYN cookies may still hold
    /// no state, and would accept a client whose numbers are both shifted by the same amount. Its
    /// stream would then begin in the middle of what the gate takes for one unfinished record. So
    /// every client segment is still vetted, bare ACKs included.
    Open,
    /// The server has shown that it holds the connection.
    Established,
}

/// One end, as a sender.
struct End<E> {
    /// The sequence number of its first byte.
    start: u32,
    /// `None` while, or once, its direction is not policed.
    half: Option<Half>,
    /// Its latest headers, so that late releases carry a current timestamp, ACK and window.
    envelope: Option<E>,
    /// The acknowledgement that its FIN calls for.
    fin_ack: Option<u32>,
}

impl<E> End<E> {
    fn new(start: u32, half: Option<Half>) -> Self {
        Self {
            start,
            half,
            envelope: None,
            fin_ack: None,
        }
    }

    fn policed(position: Position, origin: Origin) -> Self {
        Self::new(position.seq, Some(Half::new(position, origin)))
    }

    fn after_syn(seq: u32, origin: Origin) -> Self {
        let seq = seq.wrapping_add(1);
        Self::policed(Position { seq, number: 0 }, origin)
    }
}

pub(crate) struct Flow<E> {
    pub key: FlowKey,
    stage: Stage,
    /// Indexed by the direction in which each sends.
    ends: [End<E>; 2],
    last_active: Instant,
    last_sweep: Instant,
    /// The wire's count at the last sweep.
    packets: u64,
}

impl<E: Clone> Flow<E> {
    pub fn from_syn(syn: &Segment<'_, E>, now: Instant) -> Self {
        let mut client = End::after_syn(syn.seq, Origin::Unconfirmed);
        client.envelope = Some(syn.envelope.clone());
        Self::new(syn.key, Stage::SynSent, [client, End::new(0, None)], now)
    }

    pub fn adopted(key: FlowKey, positions: [Position; 2], now: Instant) -> Self {
        let ends = positions.map(|position| End::policed(position, Origin::Adopted));
        Self::new(key, Stage::Established, ends, now)
    }

    fn new(key: FlowKey, stage: Stage, ends: [End<E>; 2], now: Instant) -> Self {
        Self {
            key,
            stage,
            ends,
            last_active: now,
            last_sweep: now,
            packets: 0,
        }
    }

    pub fn is_open(&self) -> bool {
        self.stage >= Stage::Open
    }

    pub fn both_sent_fin(&self) -> bool {
        self.ends.iter().all(|end| end.fin_ack.is_some())
    }

    /// Whether a client's SYN is this connection's own.
    pub fn began_with(&self, syn: &Segment<'_, E>) -> bool {
        self.end(ToServer).start == syn.seq.wrapping_add(1) && !self.both_sent_fin()
    }

    pub fn half(&mut self, direction: Direction) -> Option<&mut Half> {
        self.ends[direction as usize].half.as_mut()
    }

    pub fn memory(&self) -> usize {
        self.halves().map(Half::memory).sum()
    }

    /// Takes any segment but a new connection's SYN. An error ends the flow.
    pub fn receive<W: Wire<Envelope = E>>(
        &mut self,
        segment: &Segment<'_, E>,
        now: Instant,
        allowance: usize,
        wire: &mut W,
    ) -> Result<Disposition, CloseReason> {
        if segment.syn {
            return self.receive_syn(segment, wire);
        }
        if self.stage > Stage::SynSent {
            self.acknowledge(segment.direction, segment.peer_ack, wire)?;
        }
        if segment.rst {
            return match self.believes_reset(segment) {
                true => Err(CloseReason::Aborted),
                // The receiver will ignore it or challenge it, and a real sender then tries again.
                false => Ok(Disposition::ForwardEmpty),
            };
        }
        if segment.ack.is_none() || !self.completes_handshake(segment, wire) {
            return Ok(Disposition::Dropped);
        }

        let end = &mut self.ends[segment.direction as usize];
        let disposition = match &mut end.half {
            // The receiver would take one byte out of the stream.
            Some(_) if segment.urgent => return Err(CloseReason::UrgentData),
            Some(half) if segment.fin || !segment.payload.is_empty() => {
                half.receive(segment, allowance, wire)?
            }
            _ => Disposition::Forward,
        };
        if disposition == Disposition::Dropped {
            return Ok(disposition);
        }
        if disposition == Disposition::Taken || end.envelope.is_none() {
            end.envelope = Some(segment.envelope.clone());
        }
        if segment.fin {
            end.fin_ack = Some(segment.seq.wrapping_add(segment.payload.len() as u32 + 1));
        }
        self.last_active = now;
        Ok(disposition)
    }

    /// Data on a SYN is left out. Its sender sends it again after the handshake.
    fn receive_syn<W: Wire<Envelope = E>>(
        &mut self,
        syn: &Segment<'_, E>,
        wire: &mut W,
    ) -> Result<Disposition, CloseReason> {
        if self.stage == Stage::Established {
            return Ok(Disposition::Dropped);
        }
        match (syn.direction, syn.ack) {
            (ToServer, None) => {
                // The last try may have drawn an ACK from an older connection. Forget that.
                if self.stage == Stage::SynSent && !wire.track(&self.key) {
                    return Err(CloseReason::Overload);
                }
            }
            (ToClient, Some(ack)) if ack != self.end(ToServer).start => {
                return Ok(Disposition::Dropped);
            }
            (ToClient, Some(_)) if self.stage == Stage::SynSent => {
                self.ends[ToClient as usize] = End::after_syn(syn.seq, Origin::Agreed);
                self.stage = Stage::SynAnswered;
            }
            (ToClient, Some(_)) if syn.seq.wrapping_add(1) == self.end(ToClient).start => {}
            _ => return Err(CloseReason::IrregularHandshake),
        }
        Ok(Disposition::ForwardEmpty)
    }

    /// Moves the handshake on. False if the segment does not fit it.
    fn completes_handshake<W: Wire>(&mut self, segment: &Segment<'_, E>, wire: &mut W) -> bool {
        let (own, peer) = (segment.direction, segment.direction.reverse());
        match (self.stage, own) {
            (Stage::Established, _) => true,
            (Stage::SynAnswered | Stage::Open, ToServer) => {
                let bare = segment.payload.is_empty() && !segment.fin;
                let fits = segment.ack == Some(self.end(peer).start)
                    && (!bare || segment.seq == self.end(own).start);
                if fits {
                    self.stage = Stage::Open;
                }
                fits
            }
            (Stage::Open, ToClient) => {
                let acknowledges = |ack| self.may_expect(peer, ack, None);
                let fits = segment.ack.is_some_and(acknowledges);
                if fits {
                    self.establish(wire);
                }
                fits
            }
            _ => false,
        }
    }

    fn establish<W: Wire>(&mut self, wire: &mut W) {
        self.stage = Stage::Established;
        wire.establish(&self.key);
        if let Some(half) = self.half(ToServer) {
            half.origin = Origin::Agreed;
        }
        for direction in Direction::BOTH {
            if self.half(direction).is_none() {
                wire.stop_policing(&self.key, direction);
            }
        }
    }

    /// Takes note of the highest acknowledgement of the bytes sent in `direction`.
    fn acknowledge<W: Wire>(
        &mut self,
        direction: Direction,
        ack: Option<u32>,
        wire: &mut W,
    ) -> Result<(), CloseReason> {
        let (Some(half), Some(ack)) = (self.half(direction), ack) else {
            return Ok(());
        };
        half.acknowledge(ack)?;
        if half.origin == Origin::Unconfirmed && half.any_acknowledged() {
            self.establish(wire);
        }
        Ok(())
    }

    fn believes_reset(&self, reset: &Segment<'_, E>) -> bool {
        match (self.stage, reset.direction) {
            (Stage::SynSent, ToClient) => reset.ack == Some(self.end(ToServer).start),
            (_, direction) => self.may_expect(direction, reset.seq, reset.peer_ack),
        }
    }

    /// Whether `seq` can be the number that the receiver of `direction` expects now.
    fn may_expect(&self, direction: Direction, seq: u32, its_ack: Option<u32>) -> bool {
        let end = self.end(direction);
        match &end.half {
            Some(half) => half.may_expect(seq),
            None => seq.wrapping_sub(its_ack.unwrap_or(end.start)) < UNPOLICED_RESET_WINDOW,
        }
    }

    pub fn release<W: Wire<Envelope = E>>(&mut self, now: Instant, wire: &mut W) {
        for end in &mut self.ends {
            if let (Some(half), Some(envelope)) = (&mut end.half, &end.envelope) {
                half.release(now, envelope, wire);
            }
        }
    }

    pub fn stop_policing<W: Wire<Envelope = E>>(&mut self, direction: Direction, wire: &mut W) {
        let end = &mut self.ends[direction as usize];
        let Some(half) = end.half.take() else { return };
        if let Some(envelope) = &end.envelope {
            half.flush(envelope, wire);
        }
        if self.stage == Stage::Established {
            wire.stop_policing(&self.key, direction);
        }
    }

    /// Resets both ends. An end that finds the number inexact challenges it, and that segment,
    /// which belongs to no flow by then, is refused with the exact one.
    pub fn reset<W: Wire<Envelope = E>>(&self, progress: [Progress; 2], wire: &mut W) {
        let Some(envelope) = self.ends.iter().find_map(|end| end.envelope.as_ref()) else {
            return;
        };
        let next_seq = |direction: Direction| {
            let end = self.end(direction);
            let acknowledged = progress[direction.reverse() as usize].ack;
            let released = end.half.as_ref().map(Half::next_seq);
            released.or(acknowledged).unwrap_or(end.start)
        };
        for direction in Direction::BOTH {
            let (seq, ack) = (next_seq(direction), next_seq(direction.reverse()));
            wire.reset(envelope, direction, seq, ack);
        }
    }

    /// When [`Self::expire`] or [`Self::release`] next has work.
    pub fn deadline(&self) -> Instant {
        let verdicts = self.halves().filter_map(Half::deadline);
        verdicts.fold(self.next_sweep(), Instant::min)
    }

    /// Applies the timeouts, and catches up with what the wire has seen and the gate has not.
    pub fn expire<W: Wire>(&mut self, now: Instant, wire: &mut W) -> Result<(), CloseReason> {
        if self.halves().any(|half| half.verdict_overdue(now)) {
            return Err(CloseReason::VerdictTimeout);
        }
        let halves = self.ends.iter_mut().filter_map(|end| end.half.as_mut());
        halves
            .filter(|half| !half.keeps_bytes())
            .for_each(Half::shrink);
        if now < self.next_sweep() {
            return Ok(());
        }
        if !self.is_open() {
            return Err(CloseReason::Idle);
        }
        self.last_sweep = now;
        let progress = wire.progress(&self.key);
        let mut finished = true;
        for direction in Direction::BOTH {
            let ack = progress[direction.reverse() as usize].ack;
            self.acknowledge(direction, ack, wire)?;
            finished &= ack.is_some() && ack == self.end(direction).fin_ack;
            if let Some(half) = self.half(direction) {
                half.shrink();
            }
        }
        let packets = progress[0].packets + progress[1].packets;
        if std::mem::replace(&mut self.packets, packets) != packets {
            self.last_active = now;
        }
        if finished {
            Err(CloseReason::Finished)
        } else if now >= self.last_active + self.timeout() {
            Err(CloseReason::Idle)
        } else {
            Ok(())
        }
    }

    fn next_sweep(&self) -> Instant {
        let timeout = self.last_active + self.timeout();
        if !self.both_sent_fin() && !self.halves().any(Half::keeps_bytes) {
            return timeout;
        }
        // Each look that finds the flow silent doubles the wait for the next.
        let silence = self.last_sweep.saturating_duration_since(self.last_active);
        timeout.min(self.last_active + SWEEP_DELAY.max(2 * silence))
    }

    fn timeout(&self) -> Duration {
        let closing = self.ends.iter().any(|end| end.fin_ack.is_some());
        if !self.is_open() {
            HANDSHAKE_TIMEOUT
        } else if closing || self.halves().any(Half::keeps_bytes) {
            STALL_TIMEOUT
        } else {
            IDLE_TIMEOUT
        }
    }

    fn end(&self, direction: Direction) -> &End<E> {
        &self.ends[direction as usize]
    }

    fn halves(&self) -> impl Iterator<Item = &Half> {
        self.ends.iter().filter_map(|end| end.half.as_ref())
    }
}
