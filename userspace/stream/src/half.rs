//! One policed direction. The invariant is kept here, by [`Half::guard`].

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Instant;

use crate::limits::{MAX_QUEUED, PATIENCE, VERDICT_TIMEOUT, WINDOW};
use crate::ranges::Ranges;
use crate::reassembly::Reassembly;
use crate::records::Records;
use crate::{CloseReason, Disposition, Segment, Wire};

/// Where a record begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// The sequence number of its first byte.
    pub seq: u32,
    /// Its number, as [`crate::Mode::record`] counts.
    pub number: u64,
}

/// What the receiver is known to make of the stream's first byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// It may hold no state yet, and take the start of the stream from the first segment it gets.
    /// So it gets only segments that start there, and the other released bytes wait.
    Unconfirmed,
    /// It may still lack bytes from before the flow was adopted.
    Adopted,
    Agreed,
}

#[derive(Debug)]
pub(crate) struct Half {
    /// The sequence number of offset 0.
    start: u32,
    pub origin: Origin,
    bytes: Reassembly,
    pub records: Records,
    /// Received and never released.
    held: Ranges,
    /// The held bytes, and retransmissions of released ones, as they came. Nothing may overtake: a
    /// sender whose later packet is acknowledged takes all earlier ones for lost (RFC 8985).
    queue: VecDeque<Range<u64>>,
    acknowledged: u64,
    blocker: Option<Blocker>,
}

/// The first unapproved record.
#[derive(Clone, Copy, Debug)]
struct Blocker {
    start: u64,
    /// When it will have been first for [`PATIENCE`]; `None` once it has. So a backlog that keeps
    /// moving stays in order, however long it is.
    patient_until: Option<Instant>,
}

impl Half {
    pub fn new(position: Position, origin: Origin) -> Self {
        Self {
            start: position.seq,
            origin,
            bytes: Reassembly::default(),
            records: Records::new(position.number),
            held: Ranges::default(),
            queue: VecDeque::new(),
            acknowledged: 0,
            blocker: None,
        }
    }

    /// The sequence number that the receiver expects once it has all that was released.
    pub fn next_seq(&self) -> u32 {
        self.seq(self.released_prefix())
    }

    /// Whether `seq` can be the number that the receiver expects now.
    pub fn may_expect(&self, seq: u32) -> bool {
        u64::try_from(self.offset(seq))
            .is_ok_and(|offset| (self.acknowledged..=self.released_prefix()).contains(&offset))
    }

    pub fn any_acknowledged(&self) -> bool {
        self.acknowledged > 0
    }

    pub fn keeps_bytes(&self) -> bool {
        !self.bytes.is_empty()
    }

    pub fn memory(&self) -> usize {
        let queue = self.queue.capacity() * size_of::<Range<u64>>();
        self.bytes.memory() + self.records.memory() + self.held.memory() + queue
    }

    pub fn shrink(&mut self) {
        self.bytes.shrink();
        self.records.shrink();
        self.held.shrink();
        self.queue.shrink_to_fit();
    }

    /// Takes note of the receiver's highest acknowledgement.
    pub fn acknowledge(&mut self, ack: u32) -> Result<(), CloseReason> {
        let Ok(offset) = u64::try_from(self.offset(ack)) else {
            return Ok(());
        };
        if offset > self.released_prefix() {
            return Err(CloseReason::FalseAcknowledgement);
        }
        if self.origin == Origin::Adopted {
            self.origin = Origin::Agreed;
        }
        self.acknowledged = self.acknowledged.max(offset);
        self.bytes
            .discard_below(self.acknowledged.min(self.records.framed()));
        Ok(())
    }

    /// Takes a segment that has data or a FIN. Nothing new leaves before [`Self::release`].
    pub fn receive<W: Wire>(
        &mut self,
        segment: &Segment<'_, W::Envelope>,
        allowance: usize,
        wire: &mut W,
    ) -> Result<Disposition, CloseReason> {
        let offset = self.offset(segment.seq);
        let length = segment.payload.len();
        if offset < -(WINDOW as i64)
            || offset + length as i64 > (self.bytes.floor() + WINDOW) as i64
        {
            return Ok(Disposition::Dropped);
        }
        let old = (self.acknowledged as i64 - offset).max(0) as usize;
        let start = (offset + old as i64) as u64;
        let all_old = old >= length + usize::from(segment.fin);
        match self.origin {
            Origin::Unconfirmed if old > 0 => return Ok(Disposition::Dropped),
            Origin::Adopted if old > 0 => {
                let before_adoption = &segment.payload[..old.min(length)];
                wire.send(segment.envelope, segment.seq, before_adoption, false);
            }
            // A keepalive, or the sender missed an ACK. The bytes are gone and cannot be compared,
            // but an empty segment from before the window draws the same ACK.
            _ if all_old => {
                let stale = self.seq(self.acknowledged).wrapping_sub(1);
                wire.send(segment.envelope, stale, &[], false);
            }
            _ => {}
        }
        if all_old {
            return Ok(Disposition::Dropped);
        }

        let payload = &segment.payload[old..];
        self.bytes.check(start, payload, segment.fin)?;
        let range = start..start + payload.len() as u64 + u64::from(segment.fin);
        let fresh: Vec<_> = self.bytes.received().missing(range.clone()).collect();
        if self.queue.len() >= MAX_QUEUED
            || !self.bytes.store(start, payload, segment.fin, allowance)
        {
            return Ok(Disposition::Dropped);
        }
        for piece in self.held.missing(range) {
            match self.queue.back_mut() {
                Some(last) if last.end == piece.start => last.end = piece.end,
                _ => self.queue.push_back(piece),
            }
        }
        self.held.extend(fresh);
        Ok(Disposition::Taken)
    }

    /// Queues what an unconfirmed receiver was not sent.
    pub fn confirm(&mut self) {
        if self.origin == Origin::Unconfirmed {
            self.origin = Origin::Agreed;
            let received = self.bytes.received().runs().iter();
            let released = received.flat_map(|run| self.held.missing(run.clone()));
            self.queue = released.chain(self.queue.drain(..)).collect();
        }
    }

    /// Draws an ACK from the receiver, once it is known where its window starts.
    pub fn probe<W: Wire>(&self, envelope: &W::Envelope, wire: &mut W) {
        if self.origin == Origin::Agreed {
            wire.probe(envelope, self.seq(self.acknowledged).wrapping_sub(2));
        }
    }

    /// The next record for the mode. It must have returned `None` before [`Self::release`].
    pub fn next_record(&mut self, now: Instant) -> Result<Option<(u64, &[u8])>, CloseReason> {
        self.records.next(&self.bytes, now)
    }

    /// Sends whatever the invariant allows.
    pub fn release<W: Wire>(&mut self, now: Instant, envelope: &W::Envelope, wire: &mut W) {
        let oldest = self.records.unapproved().next();
        self.blocker = oldest.map(|record| {
            let start = record.place.start;
            let patient_until = match self.blocker {
                Some(same) if same.start == start => same.patient_until.filter(|&at| now < at),
                _ => Some(now + PATIENCE),
            };
            Blocker {
                start,
                patient_until,
            }
        });
        match self.blocker.map(|blocker| blocker.patient_until) {
            // The mode may be waiting for bytes that the sender's window will not let out.
            Some(None) => {
                let guards = self
                    .records
                    .unapproved()
                    .map(|record| self.guard(&record.place));
                let guards = guards.map(|byte| byte..byte + 1).collect();
                self.release_all_but(guards, envelope, wire);
            }
            _ => self.release_in_order(envelope, wire),
        }
    }

    /// Sends everything, judged or not.
    pub fn flush<W: Wire>(mut self, envelope: &W::Envelope, wire: &mut W) {
        self.confirm();
        self.release_all_but(Ranges::default(), envelope, wire);
    }

    /// When the oldest unanswered record next needs attention.
    pub fn deadline(&self) -> Option<Instant> {
        let overdue = self.records.unapproved().next()?.since + VERDICT_TIMEOUT;
        let patient_until = self.blocker.and_then(|blocker| blocker.patient_until);
        Some(patient_until.map_or(overdue, |at| at.min(overdue)))
    }

    pub fn verdict_overdue(&self, now: Instant) -> bool {
        let oldest = self.records.unapproved().next();
        oldest.is_some_and(|record| now >= record.since + VERDICT_TIMEOUT)
    }

    /// The byte that keeps the receiver from the end of a whole record: the last held one before
    /// that end. It is in an earlier record if this one went on past a gap. It exists, because the
    /// released prefix has not reached the end. An incomplete record needs none: it has a gap.
    fn guard(&self, record: &Range<u64>) -> u64 {
        self.held.last_below(record.end).unwrap_or(0)
    }

    /// Sends the queue as far as the first unapproved record, or its guard if that is earlier.
    fn release_in_order<W: Wire>(&mut self, envelope: &W::Envelope, wire: &mut W) {
        while let Some(run) = self.queue.pop_front() {
            let stop = match self.records.unapproved().next() {
                // Otherwise the run lies past a gap, whose filler is held and becomes the guard.
                Some(first) if run.contains(&self.first_held()) => {
                    let stop = first.place.start.min(self.guard(&first.place));
                    stop.clamp(run.start, run.end)
                }
                _ => run.end,
            };
            self.held.remove(run.start..stop);
            self.send(run.start..stop, envelope, wire);
            if stop < run.end {
                return self.queue.push_front(stop..run.end);
            }
        }
    }

    fn release_all_but<W: Wire>(&mut self, hold: Ranges, envelope: &W::Envelope, wire: &mut W) {
        let queue = std::mem::replace(&mut self.queue, hold.runs().iter().cloned().collect());
        self.held = hold;
        for piece in queue.into_iter().flat_map(|run| self.held.missing(run)) {
            self.send(piece, envelope, wire);
        }
    }

    fn send<W: Wire>(&self, mut run: Range<u64>, envelope: &W::Envelope, wire: &mut W) {
        run.start = run.start.max(self.acknowledged);
        if run.is_empty() {
            return;
        }
        if self.origin == Origin::Unconfirmed {
            let mut first = 0..self.released_prefix();
            let room = wire.packet_room(envelope);
            if self.bytes.get(first.clone()).0.len() > room {
                first.end = room as u64;
            }
            if !first.contains(&run.start) {
                return;
            }
            run = first;
        }
        let seq = self.seq(run.start);
        let (bytes, fin) = self.bytes.get(run);
        wire.send(envelope, seq, bytes, fin);
    }

    fn first_held(&self) -> u64 {
        self.held.runs().first().map_or(u64::MAX, |run| run.start)
    }

    fn released_prefix(&self) -> u64 {
        self.first_held().min(self.bytes.contiguous())
    }

    fn seq(&self, offset: u64) -> u32 {
        self.start.wrapping_add(offset as u32)
    }

    /// The offset with this sequence number that is nearest to the acknowledged one.
    fn offset(&self, seq: u32) -> i64 {
        let ahead = seq.wrapping_sub(self.seq(self.acknowledged)) as i32;
        self.acknowledged as i64 + i64::from(ahead)
    }
}
