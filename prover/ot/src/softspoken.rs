//! Roy's SoftSpokenOT with the repetition code, and its consistency check.
//!
//! Each seed tree gives four rows of the matrix for four bits of Δ, under choice bits of its own.
//! The receiver sends the corrections that align every tree's choices with the first tree's. The
//! sender then picks a hash, and the receiver shows that all rows hash as one set of choices
//! demands. Batches may overlap in time, but each side must start them in the same order.

use subtle::ConstantTimeEq;
use zeroize::Zeroizing;

use crate::base::{self, Chooser, POINT_BYTES};
use crate::batch::{Batch, Line, Panel, ROW_BLOCKS, ROWS, RowHash};
use crate::prg::count_from;
use crate::seed_tree::{self, DEPTH, Generators, LEAVES, SeedTree};
use crate::simd::{self, Kernel, Lanes, MAX_LANES};
use crate::{Block, Error, SessionId, oracle, random};

const TREES: usize = ROWS / DEPTH;
/// The panels filled at a time: as many blocks as the AES backends encrypt in parallel.
const STRIP_PANELS: usize = 16;
const STRIP_BLOCKS: usize = STRIP_PANELS * MAX_LANES;
type Strip = [Line; STRIP_PANELS];

/// The size of the receiver's message for one batch.
pub const CORRECTION_BYTES: usize = (TREES - 1) * ROW_BLOCKS * 16;
const ANSWER_BYTES: usize = 16 + blake3::OUT_LEN;

/// A sender that waits for the answer to its first message.
pub struct SenderSetup {
    session: SessionId,
    choices: Zeroizing<u128>,
    chooser: Chooser,
}

impl SenderSetup {
    pub fn new(session: SessionId) -> (Self, Vec<u8>) {
        let choices = Zeroizing::new(u128::from_le_bytes(random()));
        let chooser = Chooser::new(&session, (0..ROWS).map(|row| *choices >> row & 1 == 0));
        let message = chooser.request().to_vec();
        (
            Self {
                session,
                choices,
                chooser,
            },
            message,
        )
    }

    pub fn finish(self, reply: &[u8]) -> Result<Sender, Error> {
        let (answer, trees) = reply
            .split_first_chunk::<POINT_BYTES>()
            .ok_or(Error::Malformed)?;
        if trees.len() != TREES * seed_tree::MESSAGE_BYTES {
            return Err(Error::Malformed);
        }
        let keys = self.chooser.chosen_keys(&self.session, answer)?;
        let mut generators = Vec::with_capacity(TREES);
        for (index, (message, keys)) in trees
            .as_chunks()
            .0
            .iter()
            .zip(keys.chunks(DEPTH))
            .enumerate()
        {
            let missing = (*self.choices >> (DEPTH * index)) as u8 % LEAVES as u8;
            generators.push(
                SeedTree {
                    session: &self.session,
                    index,
                }
                .recover(missing, keys, message)?,
            );
        }
        Ok(Sender {
            choices: self.choices,
            expander: Expander::new(&self.session, generators),
        })
    }
}

pub struct Sender {
    /// Δ, before its lowest bit is set.
    choices: Zeroizing<u128>,
    expander: Expander,
}

impl Sender {
    pub fn delta(&self) -> Block {
        Block::new(*self.choices | 1)
    }

    /// Takes the receiver's corrections for a batch, and returns the challenge to send back.
    pub fn extend(&mut self, corrections: &[u8]) -> Result<(UncheckedKeys, [u8; 16]), Error> {
        if corrections.len() != CORRECTION_BYTES {
            return Err(Error::Malformed);
        }
        let mut corrections = corrections.chunks(size_of::<Strip>());
        let mut batch = self.expander.expand(|tree, panels, strip| {
            if let Some(correction) = (tree > 0).then(|| corrections.next()).flatten() {
                bytemuck::bytes_of_mut(strip).copy_from_slice(correction);
                simd::dispatch(Correct {
                    panels,
                    tree,
                    correction: strip,
                    choices: *self.choices,
                });
            }
        });
        let challenge = random();
        let hashes = Zeroizing::new(batch.hash_rows(&RowHash::new(challenge)));
        batch.transpose(&[Block::ZERO; ROW_BLOCKS]);
        Ok((
            UncheckedKeys {
                batch,
                hashes,
                choices: self.choices.clone(),
            },
            challenge,
        ))
    }
}

pub struct UncheckedKeys {
    batch: Batch,
    hashes: Zeroizing<[Block; ROWS]>,
    choices: Zeroizing<u128>,
}

impl UncheckedKeys {
    pub fn check(mut self, answer: &[u8]) -> Result<Batch, Error> {
        let answer: &[u8; ANSWER_BYTES] = answer.try_into().map_err(|_| Error::Malformed)?;
        let (hashed_bits, digest) = answer.split_first_chunk().ok_or(Error::Malformed)?;
        for (row, hash) in self.hashes.iter_mut().enumerate() {
            *hash ^= Block::from_bytes(*hashed_bits) & Block::mask(*self.choices >> row & 1 == 1);
        }
        let consistent = digest_of(&self.hashes).ct_eq(digest);
        bool::from(consistent)
            .then_some(self.batch)
            .ok_or(Error::InconsistentCorrelations)
    }
}

pub struct Receiver {
    expander: Expander,
}

impl Receiver {
    /// Takes the sender's first message, and appends the reply to `reply`.
    pub fn new(session: SessionId, message: &[u8], reply: &mut Vec<u8>) -> Result<Self, Error> {
        let (answer, keys) = base::answer(&session, message, ROWS)?;
        reply.extend(answer);
        let trees = keys.chunks(2 * DEPTH).enumerate();
        let generators = trees.map(|(index, keys)| {
            SeedTree {
                session: &session,
                index,
            }
            .plant(keys, reply)
        });
        Ok(Self {
            expander: Expander::new(&session, generators.collect()),
        })
    }

    /// Starts a batch, and appends its corrections to `message`.
    pub fn extend(&mut self, message: &mut Vec<u8>) -> UncheckedMacs {
        message.reserve(CORRECTION_BYTES);
        let mut bits = Zeroizing::new(Vec::with_capacity(ROW_BLOCKS));
        let batch = self.expander.expand(|tree, _, strip| {
            let own_bits: &mut [Block] = bytemuck::cast_slice_mut(strip);
            if tree == 0 {
                return bits.extend_from_slice(own_bits);
            }
            for (own, first) in own_bits.iter_mut().zip(&bits[bits.len() - STRIP_BLOCKS..]) {
                *own ^= *first;
            }
            message.extend_from_slice(bytemuck::bytes_of(strip));
        });
        UncheckedMacs { batch, bits }
    }
}

pub struct UncheckedMacs {
    batch: Batch,
    bits: Zeroizing<Vec<Block>>,
}

impl UncheckedMacs {
    /// Answers the batch's one challenge, by appending to `message`. A second answer would leak.
    pub fn answer(mut self, challenge: [u8; 16], message: &mut Vec<u8>) -> Batch {
        let hash = RowHash::new(challenge);
        message.extend(Block::dot(&self.bits, &hash.0).to_bytes());
        message.extend(digest_of(&self.batch.hash_rows(&hash)));
        self.batch.transpose(&self.bits);
        self.batch
    }
}

fn digest_of(hashes: &[Block; ROWS]) -> [u8; blake3::OUT_LEN] {
    blake3::hash(bytemuck::bytes_of(hashes)).into()
}

/// The part that both sides share. The sender's generators are in another order, which adds
/// Δ times the tree's choices to its rows.
struct Expander {
    generators: Vec<Generators>,
    /// No two trees or sessions share a counter, so one guess at a seed tests only one of them.
    counter: u128,
}

impl Expander {
    fn new(session: &SessionId, generators: Vec<Generators>) -> Self {
        let nonce = u64::from_le_bytes(oracle("counter", session, 0, &[]));
        Self {
            generators,
            counter: u128::from(nonce) << 64,
        }
    }

    /// Fills a batch, and shows `visit` each tree's new panels and the sum of its streams.
    fn expand(&mut self, mut visit: impl FnMut(usize, &mut [Panel], &mut Strip)) -> Batch {
        let mut batch = Batch::new();
        let mut counters = [Block::ZERO; STRIP_BLOCKS];
        let mut streams: [Strip; LEAVES] = bytemuck::Zeroable::zeroed();
        for panels in batch.panels().chunks_mut(STRIP_PANELS) {
            for (tree, generators) in self.generators.iter().enumerate() {
                count_from(self.counter, &mut counters);
                self.counter += STRIP_BLOCKS as u128;
                for (generator, stream) in generators.iter().zip(&mut streams) {
                    generator.fill_at(&counters, bytemuck::cast_slice_mut(stream));
                }
                simd::dispatch(SumStreams {
                    streams: &mut streams,
                    panels,
                    tree,
                });
                visit(tree, panels, &mut streams[0]);
            }
        }
        bytemuck::fill_zeroes(&mut streams);
        zeroize::optimization_barrier(&streams);
        batch
    }
}

/// A tree's row `b` is the sum of the streams whose number has bit `b`. The sum of all streams
/// replaces stream 0.
struct SumStreams<'a> {
    streams: &'a mut [Strip; LEAVES],
    panels: &'a mut [Panel],
    tree: usize,
}

impl Kernel for SumStreams<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        for (column, panel) in (0..STRIP_PANELS).zip(self.panels) {
            let rows = &mut panel[DEPTH * self.tree..][..DEPTH];
            for lane in (0..MAX_LANES).step_by(L::COUNT) {
                let mut sums = [L::zero(); LEAVES];
                for (sum, stream) in sums.iter_mut().zip(self.streams.iter()) {
                    *sum = L::load(&stream[column].0[lane..]);
                }
                halve::<L, 8>(&mut sums).store(&mut rows[3].0[lane..]);
                halve::<L, 4>(&mut sums).store(&mut rows[2].0[lane..]);
                halve::<L, 2>(&mut sums).store(&mut rows[1].0[lane..]);
                halve::<L, 1>(&mut sums).store(&mut rows[0].0[lane..]);
                sums[0].store(&mut self.streams[0][column].0[lane..]);
            }
        }
    }
}

/// Adds the second `HALF` of the sums to the first, and returns the second's total.
#[inline(always)]
fn halve<L: Lanes, const HALF: usize>(sums: &mut [L; LEAVES]) -> L {
    let mut total = L::zero();
    for index in 0..HALF {
        total = total ^ sums[HALF + index];
        sums[index] = sums[index] ^ sums[HALF + index];
    }
    total
}

/// Adds the correction to those of a tree's rows whose bit of Δ is set.
struct Correct<'a> {
    panels: &'a mut [Panel],
    tree: usize,
    correction: &'a Strip,
    choices: u128,
}

impl Kernel for Correct<'_> {
    type Output = ();

    #[inline(always)]
    fn run<L: Lanes>(self) {
        for row in DEPTH * self.tree..DEPTH * (self.tree + 1) {
            let mask = L::splat(Block::new(self.choices >> row)).spread_lowest_bit();
            for (panel, correction) in self.panels.iter_mut().zip(self.correction) {
                for lane in (0..MAX_LANES).step_by(L::COUNT) {
                    let line = &mut panel[row].0[lane..];
                    (L::load(line) ^ (mask & L::load(&correction.0[lane..]))).store(line);
                }
            }
        }
    }
}
