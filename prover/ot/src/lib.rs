//! Correlated oblivious transfer, secure against a cheating party on either side.
//!
//! The [`Sender`] holds a secret Δ and, for each correlation, a key `K`. The [`Receiver`] holds a
//! random bit `r` and the MAC `M = K ⊕ r·Δ`. Δ's lowest bit is 1 and every key's is 0, so a MAC's
//! lowest bit is `r`.
//!
//! A cheating receiver can test a guess about Δ at the price of a failed check. After any
//! [`Error`] the caller must drop the `Sender` and everything that it made.

mod base;
mod batch;
mod block;
mod prg;
mod seed_tree;
pub mod simd;
mod softspoken;

pub use batch::Batch;
pub use block::Block;
pub use prg::Prg;
pub use softspoken::{
    CORRECTION_BYTES, Receiver, Sender, SenderSetup, UncheckedKeys, UncheckedMacs,
};

/// Names one run of the protocol. Both sides must use the same one, and never again.
pub type SessionId = [u8; 32];

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error("malformed oblivious-transfer message")]
    Malformed,
    #[error("the peer's seed trees are inconsistent")]
    InconsistentSeeds,
    #[error("the peer's correlations are inconsistent")]
    InconsistentCorrelations,
}

fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the kernel provides randomness");
    bytes
}

/// A random oracle, separated by purpose, session and position. Inputs have fixed lengths.
fn oracle<const N: usize>(
    purpose: &str,
    session: &SessionId,
    position: usize,
    inputs: &[&[u8]],
) -> [u8; N] {
    let mut hasher = blake3::Hasher::new_keyed(session);
    hasher.update(purpose.as_bytes()).update(&[0]);
    hasher.update(&(position as u64).to_le_bytes());
    for input in inputs {
        hasher.update(input);
    }
    let mut output = [0; N];
    hasher.finalize_xof().fill(&mut output);
    output
}
