//! The engine's wire formats.

use veilgate_ot::Block;

use crate::Error;

/// The first byte of a message. The verifier's `Setup` is answered by the prover's `Setup`.
/// Then each `Corrections` gets a `Challenge`, and that an `Answer`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Setup,
    Corrections,
    Challenge,
    Answer,
}

impl Kind {
    /// A message of this kind, for the caller to extend.
    pub(crate) fn start(self) -> Vec<u8> {
        vec![self as u8]
    }

    pub(crate) fn with(self, body: &[u8]) -> Vec<u8> {
        [&[self as u8], body].concat()
    }

    pub(crate) fn parse(message: &[u8]) -> Result<(Self, &[u8]), Error> {
        let (&kind, body) = message.split_first().ok_or(Error::Malformed)?;
        let kinds = [
            Self::Setup,
            Self::Corrections,
            Self::Challenge,
            Self::Answer,
        ];
        Ok((*kinds.get(usize::from(kind)).ok_or(Error::Malformed)?, body))
    }
}

/// The most batches that may wait for their challenge, or for its answer.
pub(crate) const MAX_UNCHECKED: usize = 16;

/// A proof is the masked witness, then this.
pub(crate) struct Trailer {
    pub(crate) correlations: usize,
    /// The masked coefficients of 1 and Δ in the sum of all constraints.
    pub(crate) response: [Block; 2],
}

impl Trailer {
    const BYTES: usize = 4 + 32;

    pub(crate) fn append_to(&self, proof: &mut Vec<u8>) {
        proof.extend((self.correlations as u32).to_le_bytes());
        proof.extend(self.response.iter().flat_map(|block| block.to_bytes()));
    }

    pub(crate) fn remove_from(proof: &mut Vec<u8>) -> Result<Self, Error> {
        let (witness, trailer) = proof
            .split_last_chunk::<{ Self::BYTES }>()
            .ok_or(Error::Malformed)?;
        let (count, response) = trailer.split_first_chunk().ok_or(Error::Malformed)?;
        let trailer = Self {
            correlations: u32::from_le_bytes(*count) as usize,
            response: [0, 1].map(|index| Block::from_bytes(response.as_chunks().0[index])),
        };
        proof.truncate(witness.len());
        Ok(trailer)
    }
}
