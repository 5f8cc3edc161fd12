//! The interactive proof engine: QuickSilver over correlated OT.
//!
//! The prover commits each witness bit by masking it with a correlation, and holds its MAC
//! `M = K ⊕ bit·Δ`; the verifier holds `K` and Δ. XOR is free. All other constraints have degree
//! two, and are checked together in two field elements. A proof is one message.
//!
//! The caller must deliver messages and proofs in the order in which they were made, over a channel
//! that nobody else can write to, and must never use a session's id or [`Bit`]s in another.

mod checks;
mod cost;
mod evaluator;
mod message;
mod pool;
mod prover;
mod sbox;
#[cfg(test)]
mod tests;
mod verifier;
mod witness;

pub use cost::cost;
pub use evaluator::Bit;
pub use prover::{ProveError, Prover};
use veilgate_circuit::Unprovable;
pub use verifier::{Pending, Verifier};

/// The most correlations that one proof may use.
pub const MAX_CORRELATIONS: usize = 7 << 20;

/// The longest message or proof.
pub const MAX_MESSAGE: usize = 1 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Transfer(#[from] veilgate_ot::Error),
    #[error("malformed or unexpected engine message")]
    Malformed,
    #[error("more correlations than any proof needs")]
    TooManyCorrelations,
    #[error("the statement cannot be true: {0}")]
    Unprovable(#[from] Unprovable),
    #[error("the proof is false")]
    FalseProof,
    #[error("an earlier check has failed")]
    Dead,
}

/// Passes messages between the two sides of a session until the prover has no more. For tests and
/// benchmarks, where both are in one process.
pub fn exchange(prover: &mut Prover, verifier: &mut Verifier) -> Result<(), Error> {
    while let Some(message) = prover.poll_message() {
        if let Some(reply) = verifier.receive(&message)? {
            prover.receive(&reply)?;
        }
    }
    Ok(())
}
