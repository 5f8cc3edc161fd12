//! A prover that could foresee a challenge could solve for a false witness that passes it.

use std::collections::HashSet;

use veilgate_ot::{Batch, Receiver, SenderSetup};

use super::*;
use crate::evaluator::Evaluator;
use crate::pool::Pool;

/// All that precedes a challenge.
#[derive(Clone, Copy, Default)]
struct Past {
    session: u8,
    batch_challenge: u8,
    earlier_witness: u8,
    earlier_correlations: usize,
    public: [&'static [u8]; 2],
    masked_bit: bool,
}

fn batch() -> Batch {
    let (_, first) = SenderSetup::new([0; 32]);
    let mut receiver = Receiver::new([0; 32], &first, &mut Vec::new()).unwrap();
    receiver
        .extend(&mut Vec::new())
        .answer([0; 16], &mut Vec::new())
}

fn challenges(past: Past) -> [[u8; 16]; 2] {
    let mut pool = Pool::default();
    pool.push(batch(), [past.batch_challenge; 16]);
    pool.take(past.earlier_correlations, &[past.earlier_witness]);
    let value = pool.reader().next().lowest_bit() ^ past.masked_bit;
    let mut evaluator = Evaluator::new(Writer::default(), &[past.session; 32], &pool);
    past.public.iter().for_each(|public| evaluator.bind(public));
    evaluator.witness(value);
    [evaluator.challenge(), evaluator.challenge()]
}

#[test]
fn a_challenge_depends_on_everything_before_it() {
    let usual = Past::default();
    assert_eq!(challenges(usual), challenges(usual));
    let pasts = [
        usual,
        Past {
            session: 1,
            ..usual
        },
        Past {
            batch_challenge: 1,
            ..usual
        },
        Past {
            earlier_witness: 1,
            ..usual
        },
        Past {
            earlier_correlations: 1,
            ..usual
        },
        Past {
            public: [b"a", b""],
            ..usual
        },
        Past {
            public: [b"", b"a"],
            ..usual
        },
        Past {
            masked_bit: true,
            ..usual
        },
    ];
    let distinct: HashSet<_> = pasts.into_iter().flat_map(challenges).collect();
    assert_eq!(distinct.len(), 2 * pasts.len());
}

struct Nothing;

impl Statement<Bit> for Nothing {
    type Output = ();

    fn run<C: Circuit<Bit = Bit>>(&self, _: &mut C) -> Result<(), Unprovable> {
        Ok(())
    }
}

#[test]
fn the_response_is_masked_afresh() {
    let (mut prover, _) = connect(0);
    let mut seen = HashSet::from([[0; 16]]);
    for _ in 0..3 {
        let (proof, ()) = prover.prove(&Nothing).unwrap();
        assert!(
            proof[4..]
                .as_chunks()
                .0
                .iter()
                .all(|&half| seen.insert(half))
        );
    }
}
