//! Where one direction's records lie, and which of them still lack a verdict.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Instant;

use veilgate_tls::record;

use crate::CloseReason;
use crate::limits::MAX_WAITING;
use crate::reassembly::Reassembly;

#[derive(Debug)]
pub(crate) struct Waiting {
    pub place: Range<u64>,
    pub since: Instant,
    approved: bool,
}

#[derive(Debug)]
pub(crate) struct Records {
    /// Where the next record begins.
    framed: u64,
    next_number: u64,
    /// The records from the first unapproved one up to `framed`.
    waiting: VecDeque<Waiting>,
    /// A record that begins below this is approved unseen.
    skip_until: u64,
}

impl Records {
    pub fn new(first_number: u64) -> Self {
        Self {
            framed: 0,
            next_number: first_number,
            waiting: VecDeque::new(),
            skip_until: 0,
        }
    }

    pub fn framed(&self) -> u64 {
        self.framed
    }

    pub fn unapproved(&self) -> impl Iterator<Item = &Waiting> {
        self.waiting.iter().filter(|record| !record.approved)
    }

    pub fn memory(&self) -> usize {
        self.waiting.capacity() * size_of::<Waiting>()
    }

    pub fn shrink(&mut self) {
        self.waiting.shrink_to_fit();
    }

    /// The next whole record that needs a verdict, with its number. After `None`, either the next
    /// record is incomplete or an earlier one is unapproved.
    pub fn next<'a>(
        &mut self,
        bytes: &'a Reassembly,
        now: Instant,
    ) -> Result<Option<(u64, &'a [u8])>, CloseReason> {
        while self.waiting.len() < MAX_WAITING {
            let (unframed, _) = bytes.get(self.framed..bytes.contiguous());
            let Some(record) = record::first(unframed).map_err(|_| CloseReason::NotTls)? else {
                break;
            };
            let (number, start) = (self.next_number, self.framed);
            self.next_number += 1;
            self.framed += record.len() as u64;
            self.waiting.push_back(Waiting {
                place: start..self.framed,
                since: now,
                approved: false,
            });
            if start >= self.skip_until {
                return Ok(Some((number, record)));
            }
            self.approve(number);
        }
        Ok(None)
    }

    /// Ignores a record that has not been shown: no verdict can be given in advance.
    pub fn approve(&mut self, number: u64) {
        let first = self.next_number - self.waiting.len() as u64;
        if (first..self.next_number).contains(&number) {
            self.waiting[(number - first) as usize].approved = true;
        }
        while self.waiting.front().is_some_and(|record| record.approved) {
            self.waiting.pop_front();
        }
    }

    pub fn skip(&mut self, bytes: u64) {
        self.skip_until = self.framed.saturating_add(bytes);
    }
}
