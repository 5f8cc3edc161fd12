//! One policed direction. The invariant is kept here, in [`Half::must_hold`].

use std::ops::Range;
use std::time::Instant;

use crate::limits::{PATIENCE, VERDICT_TIMEOUT, WINDOW};
use crate::ranges::Ranges;
use crate::reassembly::Reassembly;
use crate::records::Records;
use crate::{CloseReason, Disposition, Segment, Wire};

/// Linux accepts a SYN cookie on a segment that starts up to three bytes into the stream, and
/// takes that for the stream's start.
const COOKIE_SLACK: u64 = 4;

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
    /// The latest segment. Whatever of it has been released before goes out again.
    latest: Range<u64>,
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
            latest: 0..0,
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
        self.bytes.memory() + self.records.memory() + self.held.memory()
    }

    pub fn shrink(&mut self) {
        self.bytes.shrink();
        self.records.shrink();
        self.held.shrink();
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
            Origin::Unconfirmed
                if old > 0 || (self.bytes.contiguous() + 1..COOKIE_SLACK).contains(&start) =>
            {
                return Ok(Disposition::Dropped);
            }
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
        if !self.bytes.store(start, payload, segment.fin, allowance) {
            return Ok(Disposition::Dropped);
        }
        self.held.extend(fresh);
        self.latest = range;
        Ok(Disposition::Taken)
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
        self.release_all_but(self.must_hold(), envelope, wire);
    }

    /// Sends everything, judged or not.
    pub fn flush<W: Wire>(mut self, envelope: &W::Envelope, wire: &mut W) {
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

    /// The held offsets that may not go yet.
    ///
    /// An incomplete record needs none: its own gap stops the receiver. A whole one needs a guard,
    /// the last held byte before its end. That byte is in an earlier record if this one went on
    /// past a gap. It exists, because the released prefix has not reached the record's end.
    fn must_hold(&self) -> Ranges {
        let guard = |place: &Range<u64>| self.held.last_below(place.end).unwrap_or(0);
        let mut unapproved = self.records.unapproved().map(|record| &record.place);
        let mut hold = Ranges::default();
        if self
            .blocker
            .is_some_and(|blocker| blocker.patient_until.is_none())
        {
            // The mode may be waiting for bytes that the sender's window will not let out.
            hold.extend(unapproved.map(guard).map(|byte| byte..byte + 1));
        } else if let Some(first) = unapproved.next() {
            // Nothing overtakes: the receiver's SACKs would report the held bytes as lost.
            let from = first.start.min(guard(first));
            hold.extend(self.held.within(from..u64::MAX));
        }
        hold
    }

    fn release_all_but<W: Wire>(&mut self, hold: Ranges, envelope: &W::Envelope, wire: &mut W) {
        let mut due = std::mem::replace(&mut self.held, hold);
        due.insert(std::mem::take(&mut self.latest));
        for run in due.runs() {
            for mut piece in self.held.missing(run.clone()) {
                if self.origin == Origin::Unconfirmed && piece.start < COOKIE_SLACK {
                    piece.start = 0;
                }
                let seq = self.seq(piece.start);
                let (bytes, fin) = self.bytes.get(piece);
                wire.send(envelope, seq, bytes, fin);
            }
        }
    }

    fn released_prefix(&self) -> u64 {
        let first_held = self.held.runs().first().map_or(u64::MAX, |run| run.start);
        first_held.min(self.bytes.contiguous())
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
