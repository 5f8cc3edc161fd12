//! One claimed flow: joins its proofs with its records, whichever come first.

use std::collections::VecDeque;
use std::mem;
use std::time::Instant;

use veilgate_protocol::prove::{OpeningShape, PROOF_WINDOW, RecordKind};
use veilgate_statements::ClientKeys;
use veilgate_statements::opening::Opening;
use veilgate_statements::record::{self, Record};
use veilgate_tls::Side;
use veilgate_vole::{Bit, Pending, Verifier};

use super::SessionError;
use super::subscription::Subscription;
use crate::prove::messages::{Place, Sighting};

pub struct Claim {
    pub resolver: usize,
    whereabouts: Whereabouts,
    /// Both as the worker saw them on the wire. The agent never supplies a record.
    server_records: Vec<Vec<u8>>,
    client_records: VecDeque<Vec<u8>>,
    proofs: VecDeque<Proof>,
    verified: u64,
    /// From the opening on.
    keys: Option<ClientKeys<Bit>>,
    closed: bool,
}

enum Whereabouts {
    Sought { silent_workers: usize },
    Found(Sighting),
}

pub struct Proof {
    pub subject: Subject,
    pub pending: Pending,
    /// The oldest policies that the agent could still name when the proof arrived.
    pub oldest_serial: u64,
}

#[derive(Clone, Copy)]
pub enum Subject {
    Opening(OpeningShape),
    Record(RecordKind),
}

pub enum Step {
    Waiting,
    /// The agent has let go, and nothing is left to verify.
    Finished,
    StalePolicy,
    /// The flow's proof number `proofs`, from 1, holds for its next `records` client records.
    Verified {
        place: Place,
        records: usize,
        proofs: u64,
    },
}

impl Claim {
    pub fn new(resolver: usize, workers: usize) -> Self {
        Self {
            resolver,
            whereabouts: Whereabouts::Sought {
                silent_workers: workers,
            },
            server_records: Vec::new(),
            client_records: VecDeque::new(),
            proofs: VecDeque::new(),
            verified: 0,
            keys: None,
            closed: false,
        }
    }

    pub fn sighting(&self) -> Option<&Sighting> {
        match &self.whereabouts {
            Whereabouts::Sought { .. } => None,
            Whereabouts::Found(sighting) => Some(sighting),
        }
    }

    pub fn found(&mut self, sighting: Sighting) {
        self.whereabouts = Whereabouts::Found(sighting);
    }

    /// Notes that one worker has no such flow. Returns whether that now goes for all.
    pub fn missed_by_last_worker(&mut self) -> bool {
        let Whereabouts::Sought { silent_workers } = &mut self.whereabouts else {
            return false;
        };
        *silent_workers -= 1;
        *silent_workers == 0
    }

    pub fn close(&mut self) {
        self.closed = true;
    }

    pub fn memory(&self) -> usize {
        self.proofs.iter().map(|proof| proof.pending.memory()).sum()
    }

    /// The worker bounds how many records can wait here.
    pub fn add_record(&mut self, side: Side, record: Vec<u8>) {
        match side {
            Side::Client => self.client_records.push_back(record),
            Side::Server if self.keys.is_none() => self.server_records.push(record),
            Side::Server => {}
        }
    }

    pub fn add_proof(&mut self, proof: Proof) -> Result<(), SessionError> {
        if self.closed || self.proofs.len() as u64 == PROOF_WINDOW {
            return Err(SessionError::Protocol("too many proofs for one flow"));
        }
        self.proofs.push_back(proof);
        Ok(())
    }

    /// Verifies the oldest proof if all the records that it is about are here.
    pub fn verify_next(
        &mut self,
        verifier: &mut Verifier,
        subscription: &Subscription,
        now: Instant,
    ) -> Result<Step, SessionError> {
        let Whereabouts::Found(sighting) = &self.whereabouts else {
            return Ok(Step::Waiting);
        };
        let Some(proof) = self.proofs.pop_front() else {
            return Ok(if self.closed {
                Step::Finished
            } else {
                Step::Waiting
            });
        };
        let (server_count, client_count) = match proof.subject {
            Subject::Opening(shape) => (shape.server_records.into(), shape.client_records.into()),
            Subject::Record(_) => (0, 1),
        };
        if self.server_records.len() < server_count || self.client_records.len() < client_count {
            self.proofs.push_front(proof);
            return Ok(Step::Waiting);
        }
        let records: Vec<_> = self.client_records.drain(..client_count).collect();

        match (proof.subject, &mut self.keys) {
            (Subject::Opening(shape), keys @ None) => {
                let opening = Opening {
                    suite: sighting.suite,
                    hello_hash: &sighting.hello_hash,
                    server_records: &mem::take(&mut self.server_records)[..server_count],
                    client_records: &records,
                    finished_pieces: shape.finished_pieces,
                    witness: None,
                };
                *keys = Some(verifier.verify(proof.pending, &opening)?);
            }
            (Subject::Record(kind), Some(keys)) => {
                let claim = match kind {
                    RecordKind::Query { policy } => {
                        match subscription.root(sighting.route, &policy, proof.oldest_serial, now) {
                            Some(root) => record::Claim::Query { root, tree: None },
                            None => return Ok(Step::StalePolicy),
                        }
                    }
                    RecordKind::Alert => record::Claim::Alert,
                    RecordKind::KeyUpdate => record::Claim::KeyUpdate,
                };
                let advance = verifier.verify(
                    proof.pending,
                    &Record {
                        keys,
                        record: &records[0],
                        claim,
                    },
                )?;
                keys.advance(advance);
            }
            _ => {
                return Err(SessionError::Protocol(
                    "a flow has one opening, before its other proofs",
                ));
            }
        }
        self.verified += 1;
        Ok(Step::Verified {
            place: sighting.place,
            records: client_count,
            proofs: self.verified,
        })
    }
}
