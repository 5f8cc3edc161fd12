//! The bytes of one direction, by offset from the start of the stream. A FIN takes one offset.

use std::ops::Range;

use crate::CloseReason;
use crate::limits::MAX_RUNS;
use crate::ranges::Ranges;

#[derive(Debug, Default)]
pub(crate) struct Reassembly {
    /// The stream from offset `base` on, with zeros in its gaps.
    buffer: Vec<u8>,
    base: u64,
    /// Bytes below this are no longer needed.
    floor: u64,
    received: Ranges,
    fin: Option<u64>,
}

impl Reassembly {
    pub fn received(&self) -> &Ranges {
        &self.received
    }

    pub fn floor(&self) -> u64 {
        self.floor
    }

    /// The offset of the first gap.
    pub fn contiguous(&self) -> u64 {
        match self.received.runs().first() {
            Some(run) if run.start == 0 => run.end,
            _ => 0,
        }
    }

    /// The bytes of a received range above the floor, and whether the FIN is in it.
    pub fn get(&self, range: Range<u64>) -> (&[u8], bool) {
        let data_end = self.fin.map_or(range.end, |fin| fin.min(range.end));
        let data = self.index(range.start.min(data_end))..self.index(data_end);
        (&self.buffer[data], data_end < range.end)
    }

    pub fn is_empty(&self) -> bool {
        self.floor >= self.data_end()
    }

    pub fn memory(&self) -> usize {
        self.buffer.capacity() + self.received.memory()
    }

    /// Refuses a segment, at or above the floor, that contradicts an earlier one.
    pub fn check(&self, start: u64, bytes: &[u8], fin: bool) -> Result<(), CloseReason> {
        let end = start + bytes.len() as u64;
        let misplaced = match self.fin {
            Some(known) => end > known || (fin && end != known),
            None => fin && end < self.data_end(),
        };
        if misplaced {
            return Err(CloseReason::MisplacedFin);
        }
        let differs = self.received.within(start..end).any(|part| {
            let new = &bytes[(part.start - start) as usize..(part.end - start) as usize];
            self.get(part).0 != new
        });
        if differs {
            return Err(CloseReason::DifferingRetransmission);
        }
        Ok(())
    }

    /// Stores a checked segment, unless that takes more than `allowance` further bytes of memory.
    /// Bytes that narrow the first gap always fit, so a full buffer can always drain.
    pub fn store(&mut self, start: u64, bytes: &[u8], fin: bool, allowance: usize) -> bool {
        let end = start + bytes.len() as u64;
        let range = start..end + u64::from(fin);
        let adds_run = start > 0 && !self.received.touches(&range);
        if adds_run && (allowance == 0 || self.received.runs().len() >= MAX_RUNS) {
            return false;
        }
        if !self.extend_to(end, allowance) {
            return false;
        }
        let place = self.index(start)..self.index(end);
        self.buffer[place].copy_from_slice(bytes);
        self.received.insert(range);
        if fin {
            self.fin = Some(end);
        }
        true
    }

    pub fn discard_below(&mut self, offset: u64) {
        self.floor = self.floor.max(offset.min(self.data_end()));
    }

    /// Gives back the memory of discarded bytes.
    pub fn shrink(&mut self) {
        self.compact();
        self.buffer.shrink_to_fit();
        self.received.shrink();
    }

    fn extend_to(&mut self, end: u64, allowance: usize) -> bool {
        if end <= self.data_end() {
            return true;
        }
        let capacity = self.buffer.capacity();
        if self.index(end) > capacity {
            self.compact();
            // The quarter to spare keeps the cost of compacting in proportion to the traffic.
            let needed = self.index(end);
            let wanted = needed + needed / 4;
            if wanted > capacity && wanted - capacity <= allowance {
                self.buffer.reserve_exact(wanted - self.buffer.len());
            } else if needed > capacity {
                return false;
            }
        }
        self.buffer.resize(self.index(end), 0);
        true
    }

    fn compact(&mut self) {
        self.buffer.drain(..self.index(self.floor));
        self.base = self.floor;
    }

    fn data_end(&self) -> u64 {
        self.base + self.buffer.len() as u64
    }

    fn index(&self, offset: u64) -> usize {
        (offset - self.base) as usize
    }
}
