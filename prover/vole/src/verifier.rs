//! The gateway's side of a session with one agent.

use std::collections::VecDeque;

use subtle::ConstantTimeEq;
use veilgate_circuit::Statement;
use veilgate_ot::{Batch, Sender, SenderSetup, SessionId, UncheckedKeys};

use crate::evaluator::{Evaluator, Finished};
use crate::message::{Kind, MAX_UNCHECKED, Trailer};
use crate::pool::Pool;
use crate::prover::IDLE_STOCK;
use crate::witness::Reader;
use crate::{Bit, Error, MAX_CORRELATIONS, MAX_MESSAGE};

/// As many as an honest prover can ask for, with a partly used batch at each end.
const MAX_BATCHES: usize = (MAX_CORRELATIONS + IDLE_STOCK).div_ceil(Batch::LEN) + 2;

/// Any failure could be a test of a guess about Δ, so it ends the session and wipes Δ.
pub struct Verifier(Option<Box<Session>>);

struct Session {
    id: SessionId,
    setup: Option<SenderSetup>,
    sender: Option<Sender>,
    unchecked: VecDeque<(UncheckedKeys, [u8; 16])>,
    pool: Pool,
}

/// A proof and the correlations set aside for it.
pub struct Pending {
    witness: Vec<u8>,
    trailer: Trailer,
    keys: Pool,
}

impl Pending {
    /// The bytes that this keeps alive, some of which it may share with others.
    pub fn memory(&self) -> usize {
        self.witness.capacity() + self.keys.batches() * Batch::BYTES
    }
}

impl Verifier {
    /// Also returns the first message for the prover.
    pub fn new(id: SessionId) -> (Self, Vec<u8>) {
        let (setup, message) = SenderSetup::new(id);
        let session = Session {
            id,
            setup: Some(setup),
            sender: None,
            unchecked: VecDeque::new(),
            pool: Pool::default(),
        };
        (Self(Some(Box::new(session))), Kind::Setup.with(&message))
    }

    /// Takes a message, and returns the reply if it has one.
    pub fn receive(&mut self, message: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        self.or_die(|session| session.receive(message))
    }

    /// Takes a proof as it arrives. It can be verified later, in any order, or dropped.
    pub fn accept(&mut self, mut proof: Vec<u8>) -> Result<Pending, Error> {
        self.or_die(|session| {
            let trailer = Trailer::remove_from(&mut proof)?;
            if proof.len() > MAX_MESSAGE || trailer.correlations > session.pool.available() {
                return Err(Error::Malformed);
            }
            Ok(Pending {
                keys: session.pool.take(trailer.correlations, &proof),
                witness: proof,
                trailer,
            })
        })
    }

    pub fn verify<S: Statement<Bit>>(
        &mut self,
        proof: Pending,
        statement: &S,
    ) -> Result<S::Output, Error> {
        self.or_die(|session| {
            let delta = session.sender.as_ref().ok_or(Error::Malformed)?.delta();
            let mut evaluator =
                Evaluator::new(Reader::new(&proof.witness, delta), &session.id, &proof.keys);
            let output = statement.run(&mut evaluator)?;
            let Finished {
                side,
                correlations,
                tally,
            } = evaluator.finish();
            let [constant, linear] = proof.trailer.response;
            let expected = tally.constant ^ ((tally.linear ^ linear) * delta);
            let holds = bool::from(expected.to_bytes().ct_eq(&constant.to_bytes()));
            let fits = side.read_exactly_all() && correlations == proof.trailer.correlations;
            (fits && holds).then_some(output).ok_or(Error::FalseProof)
        })
    }

    /// The bytes held in correlations.
    pub fn memory(&self) -> usize {
        self.0
            .as_ref()
            .map_or(0, |session| session.batches() * Batch::BYTES)
    }

    fn or_die<T>(
        &mut self,
        step: impl FnOnce(&mut Session) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let outcome = step(self.0.as_mut().ok_or(Error::Dead)?);
        if outcome.is_err() {
            self.0 = None;
        }
        outcome
    }
}

impl Session {
    fn batches(&self) -> usize {
        self.pool.batches() + self.unchecked.len()
    }

    fn receive(&mut self, message: &[u8]) -> Result<Option<Vec<u8>>, Error> {
        match Kind::parse(message)? {
            (Kind::Setup, body) => {
                self.sender = Some(self.setup.take().ok_or(Error::Malformed)?.finish(body)?)
            }
            (Kind::Corrections, body) => {
                if self.unchecked.len() == MAX_UNCHECKED || self.batches() == MAX_BATCHES {
                    return Err(Error::TooManyCorrelations);
                }
                let (keys, challenge) =
                    self.sender.as_mut().ok_or(Error::Malformed)?.extend(body)?;
                self.unchecked.push_back((keys, challenge));
                return Ok(Some(Kind::Challenge.with(&challenge)));
            }
            (Kind::Answer, body) => {
                let (keys, challenge) = self.unchecked.pop_front().ok_or(Error::Malformed)?;
                self.pool.push(keys.check(body)?, challenge);
            }
            (Kind::Challenge, _) => return Err(Error::Malformed),
        }
        Ok(None)
    }
}
