//! Random base OTs on ristretto255: Masny and Rindal's endemic OT, with each transfer's index in
//! its hashes so that one answer serves them all.

use curve25519_dalek::ristretto::CompressedRistretto;
use curve25519_dalek::traits::IsIdentity;
use curve25519_dalek::{RistrettoPoint, Scalar};
use subtle::{Choice, ConditionallySelectable};
use zeroize::Zeroizing;

use crate::{Block, Error, SessionId, oracle, random};

pub(crate) const POINT_BYTES: usize = 32;
type Encoded = [u8; POINT_BYTES];

/// The side that learns one key of each pair.
pub(crate) struct Chooser {
    secrets: Zeroizing<Vec<Scalar>>,
    request: Vec<u8>,
}

impl Chooser {
    pub(crate) fn new(session: &SessionId, choices: impl Iterator<Item = bool>) -> Self {
        let mut chooser = Self {
            secrets: Zeroizing::default(),
            request: Vec::new(),
        };
        chooser.secrets.reserve_exact(choices.size_hint().0);
        for (index, choice) in choices.enumerate() {
            let secret = random_scalar();
            let mut second = RistrettoPoint::from_uniform_bytes(&random());
            let offset = offset(session, index, second.compress().as_bytes());
            let mut first = RistrettoPoint::mul_base(&secret) - offset;
            RistrettoPoint::conditional_swap(&mut first, &mut second, Choice::from(choice as u8));
            chooser
                .request
                .extend([first, second].iter().flat_map(|point| point.compress().0));
            chooser.secrets.push(secret);
        }
        chooser
    }

    pub(crate) fn request(&self) -> &[u8] {
        &self.request
    }

    pub(crate) fn chosen_keys(
        self,
        session: &SessionId,
        answer: &Encoded,
    ) -> Result<Zeroizing<Vec<Block>>, Error> {
        let point = decode(answer)?;
        let transfers = self
            .request
            .chunks(2 * POINT_BYTES)
            .zip(self.secrets.iter())
            .enumerate();
        let keys =
            transfers.map(|(i, (pair, secret))| key(session, i, pair, answer, point * secret));
        Ok(Zeroizing::new(keys.collect()))
    }
}

/// Answers a request for `count` transfers, and returns both keys of each, in order.
pub(crate) fn answer(
    session: &SessionId,
    request: &[u8],
    count: usize,
) -> Result<(Encoded, Zeroizing<Vec<Block>>), Error> {
    if request.len() != count * 2 * POINT_BYTES {
        return Err(Error::Malformed);
    }
    let secret = Zeroizing::new(random_scalar());
    let answer = RistrettoPoint::mul_base(&secret).compress().0;
    let mut keys = Zeroizing::new(Vec::with_capacity(2 * count));
    for (index, pair) in request.chunks(2 * POINT_BYTES).enumerate() {
        let (first, second) = pair.split_at(POINT_BYTES);
        // Equal points would give equal keys.
        if first == second {
            return Err(Error::Malformed);
        }
        for (own, other) in [(first, second), (second, first)] {
            let public = decode(own)? + offset(session, index, other);
            keys.push(key(session, index, pair, &answer, public * *secret));
        }
    }
    Ok((answer, keys))
}

fn random_scalar() -> Scalar {
    Scalar::from_bytes_mod_order_wide(&random())
}

fn decode(bytes: &[u8]) -> Result<RistrettoPoint, Error> {
    let point = CompressedRistretto::from_slice(bytes)
        .ok()
        .and_then(|point| point.decompress());
    point
        .filter(|point| !point.is_identity())
        .ok_or(Error::Malformed)
}

fn offset(session: &SessionId, index: usize, other: &[u8]) -> RistrettoPoint {
    RistrettoPoint::from_uniform_bytes(&oracle("base offset", session, index, &[other]))
}

fn key(
    session: &SessionId,
    index: usize,
    pair: &[u8],
    answer: &Encoded,
    shared: RistrettoPoint,
) -> Block {
    let inputs: [&[u8]; 3] = [pair, answer, &shared.compress().0];
    Block::from_bytes(oracle("base key", session, index, &inputs))
}
