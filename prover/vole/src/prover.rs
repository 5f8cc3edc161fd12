//! The agent's side of a session.

use std::collections::VecDeque;

use veilgate_circuit::Statement;
use veilgate_ot::{Batch, Receiver, SessionId, UncheckedMacs};

use crate::evaluator::{Evaluator, Finished};
use crate::message::{Kind, MAX_UNCHECKED, Trailer};
use crate::pool::Pool;
use crate::witness::{Side, Writer};
use crate::{Bit, Error, MAX_CORRELATIONS};

/// What an idle prover keeps ready: a handful of DNS queries, in 3 MB on each side.
pub(crate) const IDLE_STOCK: usize = 5 * Batch::LEN;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum ProveError {
    /// They are reserved now. Try again once `available` has reached `needed`.
    #[error("the proof needs {needed} correlations")]
    Short { needed: usize },
    #[error("the statement is false")]
    False,
}

pub struct Prover {
    session: SessionId,
    receiver: Option<Receiver>,
    setup_reply: Option<Vec<u8>>,
    /// Batches whose corrections are out, oldest first, and the challenges that have come for them.
    unchecked: VecDeque<UncheckedMacs>,
    challenges: VecDeque<[u8; 16]>,
    pool: Pool,
    reserved: usize,
}

impl Prover {
    pub fn new(session: SessionId) -> Self {
        Self {
            session,
            receiver: None,
            setup_reply: None,
            unchecked: VecDeque::new(),
            challenges: VecDeque::new(),
            pool: Pool::default(),
            reserved: 0,
        }
    }

    pub fn receive(&mut self, message: &[u8]) -> Result<(), Error> {
        match Kind::parse(message)? {
            (Kind::Setup, body) if self.receiver.is_none() => {
                let mut reply = Kind::Setup.start();
                self.receiver = Some(Receiver::new(self.session, body, &mut reply)?);
                self.setup_reply = Some(reply);
            }
            (Kind::Challenge, body) if self.challenges.len() < self.unchecked.len() => {
                self.challenges
                    .push_back(body.try_into().map_err(|_| Error::Malformed)?);
            }
            _ => return Err(Error::Malformed),
        }
        Ok(())
    }

    /// Does one short step of making correlations. Call it when nothing is more urgent, until it
    /// returns `None`, and again after every other call.
    pub fn poll_message(&mut self) -> Option<Vec<u8>> {
        if let Some(reply) = self.setup_reply.take() {
            return Some(reply);
        }
        if let Some(challenge) = self.challenges.pop_front() {
            let mut message = Kind::Answer.start();
            let batch = self.unchecked.pop_front()?.answer(challenge, &mut message);
            self.pool.push(batch, challenge);
            return Some(message);
        }
        let coming = self.available() + self.unchecked.len() * Batch::LEN;
        if coming >= IDLE_STOCK + self.reserved || self.unchecked.len() == MAX_UNCHECKED {
            return None;
        }
        let mut message = Kind::Corrections.start();
        self.unchecked
            .push_back(self.receiver.as_mut()?.extend(&mut message));
        Some(message)
    }

    /// Asks for at least this many correlations beyond the usual stock, until proofs have used them.
    pub fn reserve(&mut self, correlations: usize) {
        self.reserved = self.reserved.max(correlations).min(MAX_CORRELATIONS);
    }

    pub fn available(&self) -> usize {
        self.pool.available()
    }

    /// Whether the usual stock and all that is reserved are available.
    pub fn is_stocked(&self) -> bool {
        self.available() >= IDLE_STOCK + self.reserved
    }

    /// A proof that must be sent next, and the statement's output. After an error nothing has been
    /// revealed, and no correlation is used up.
    pub fn prove<S: Statement<Bit>>(
        &mut self,
        statement: &S,
    ) -> Result<(Vec<u8>, S::Output), ProveError> {
        self.run(Writer::default(), statement, true)
    }

    /// For testing verifiers: a proof of a false statement leaks its witness.
    pub fn dangerous_prove_even_if_false<S: Statement<Bit>>(
        &mut self,
        statement: &S,
    ) -> Result<(Vec<u8>, S::Output), ProveError> {
        self.run(Writer::default(), statement, false)
    }

    pub(crate) fn run<S: Statement<Bit>>(
        &mut self,
        side: impl Side + Into<Vec<u8>>,
        statement: &S,
        honest: bool,
    ) -> Result<(Vec<u8>, S::Output), ProveError> {
        let mut evaluator = Evaluator::new(side, &self.session, &self.pool);
        let output = statement
            .run(&mut evaluator)
            .map_err(|_| ProveError::False)?;
        let Finished {
            side,
            correlations,
            tally,
        } = evaluator.finish();
        if (honest && tally.violated) || correlations > MAX_CORRELATIONS {
            return Err(ProveError::False);
        }
        if correlations > self.available() {
            self.reserve(correlations);
            return Err(ProveError::Short {
                needed: correlations,
            });
        }
        let mut proof = side.into();
        self.pool.take(correlations, &proof);
        self.reserved = self.reserved.saturating_sub(correlations);
        Trailer {
            correlations,
            response: [tally.constant, tally.linear],
        }
        .append_to(&mut proof);
        Ok((proof, output))
    }
}
