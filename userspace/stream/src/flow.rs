//! One TCP connection: its handshake, its two directions and its end.

mod handshake;
mod path;
mod timeouts;

use std::time::Instant;

use self::handshake::Stage;
use self::path::RollCall;
use crate::Direction::{ToClient, ToServer};
use crate::half::{Half, Origin};
use crate::{CloseReason, Direction, Disposition, FlowKey, Position, Progress, Segment, Wire};

/// How far past the last acknowledgement a reset is believed where the gate sees no data.
const UNPOLICED_RESET_WINDOW: u32 = 1 << 16;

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
    /// The wire's count of the client's at the last sweep.
    packets: u64,
    roll_call: RollCall,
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
            roll_call: RollCall::new(now),
        }
    }

    pub fn is_open(&self) -> bool {
        self.stage >= Stage::Open
    }

    /// Whether the server may hold the connection without having said so.
    pub fn is_unconfirmed(&self) -> bool {
        self.stage == Stage::Open
    }

    fn is_closing(&self) -> bool {
        self.ends.iter().any(|end| end.fin_ack.is_some())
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
            return self.receive_reset(segment, wire);
        }
        // An older connection's challenge, which the client must answer with a reset.
        if self.stage == Stage::SynSent && segment.direction == ToClient && segment.is_bare() {
            return Ok(Disposition::Forward);
        }
        if segment.ack.is_none() || !self.completes_handshake(segment, wire)? {
            return Ok(Disposition::Dropped);
        }

        let end = &mut self.ends[segment.direction as usize];
        let disposition = match &mut end.half {
            // The receiver would take one byte out of the stream.
            Some(_) if segment.urgent => return Err(CloseReason::UrgentData),
            Some(half) if !segment.is_bare() => half.receive(segment, allowance, wire)?,
            _ => Disposition::Forward,
        };
        if disposition == Disposition::Dropped {
            return Ok(disposition);
        }
        end.envelope = Some(segment.envelope.clone());
        if segment.fin {
            end.fin_ack = Some(segment.seq.wrapping_add(segment.payload.len() as u32 + 1));
        }
        self.last_active = now;
        Ok(disposition)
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

    /// Whether `seq` can be the number that the server expects now.
    fn server_may_expect(&self, seq: u32, its_ack: Option<u32>) -> bool {
        let end = self.end(ToServer);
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

    fn end(&self, direction: Direction) -> &End<E> {
        &self.ends[direction as usize]
    }

    fn halves(&self) -> impl Iterator<Item = &Half> {
        self.ends.iter().filter_map(|end| end.half.as_ref())
    }
}
