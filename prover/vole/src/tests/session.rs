//! A session's guards: replay, reuse, limits, and what happens after a failure.

use veilgate_circuit::bits;

use super::*;
use crate::ProveError;
use crate::message::{Kind, MAX_UNCHECKED};

const TRUE: Product = Product(true, b"public");

#[test]
fn an_honest_prover_sends_nothing_for_a_false_statement() {
    let (mut prover, mut verifier) = connect(0);
    let before = prover.available();
    assert_eq!(
        prover.prove(&Product(false, b"public")).err(),
        Some(ProveError::False)
    );
    assert_eq!(prover.available(), before);
    assert!(verify(&mut verifier, prover.prove(&TRUE).unwrap().0, &TRUE).is_ok());
}

#[test]
fn a_false_proof_ends_the_session() {
    let (mut prover, mut verifier) = connect(0);
    let (forced, _) = prover
        .dangerous_prove_even_if_false(&Product(false, b"public"))
        .unwrap();
    let (honest, _) = prover.prove(&TRUE).unwrap();
    let (forced, honest) = (
        verifier.accept(forced).unwrap(),
        verifier.accept(honest).unwrap(),
    );
    assert_eq!(
        verifier.verify(forced, &TRUE).err(),
        Some(Error::FalseProof)
    );
    assert_eq!(verifier.verify(honest, &TRUE).err(), Some(Error::Dead));
    assert_eq!(verifier.memory(), 0);
}

#[test]
fn a_proof_serves_once_and_for_its_own_public_input() {
    let (mut prover, mut verifier) = connect(0);
    let (proof, _) = prover.prove(&TRUE).unwrap();
    assert!(verify(&mut verifier, proof.clone(), &TRUE).is_ok());
    assert_eq!(
        verify(&mut verifier, proof.clone(), &TRUE).err(),
        Some(Error::FalseProof)
    );
    assert_eq!(
        verify(&mut connect(0).1, proof, &TRUE).err(),
        Some(Error::FalseProof)
    );

    let (mut prover, mut verifier) = connect(0);
    let (proof, _) = prover.prove(&TRUE).unwrap();
    assert_eq!(
        verify(&mut verifier, proof, &Product(true, b"other")).err(),
        Some(Error::FalseProof)
    );
}

#[test]
fn proofs_may_be_verified_out_of_order_or_dropped() {
    let (mut prover, mut verifier) = connect(0);
    let mut pending = Vec::new();
    // Enough to cross from one batch into the next.
    for _ in 0..300 {
        pending.push(verifier.accept(prover.prove(&TRUE).unwrap().0).unwrap());
    }
    for proof in pending.into_iter().rev().step_by(2) {
        assert!(verifier.verify(proof, &TRUE).is_ok());
    }
}

#[test]
fn a_proof_of_another_size_is_refused() {
    let alterations: [fn(&mut Vec<u8>); 5] = [
        |proof| proof.clear(),
        |proof| drop(proof.drain(..4)),
        |proof| drop(proof.splice(4..4, [0; 4])),
        // Claiming fewer correlations would leave some for a second use.
        |proof| proof[4] -= 1,
        |proof| proof[7] = 0xff,
    ];
    for alter in alterations {
        let (mut prover, mut verifier) = connect(0);
        let (mut proof, _) = prover.prove(&TRUE).unwrap();
        alter(&mut proof);
        assert!(verify(&mut verifier, proof, &TRUE).is_err());
    }
}

struct IsSet(Bit);

impl Statement<Bit> for IsSet {
    type Output = ();

    fn run<C: Circuit<Bit = Bit>>(&self, c: &mut C) -> Result<(), Unprovable> {
        bits::assert_set(c, self.0);
        Ok(())
    }
}

#[test]
fn a_committed_bit_stays_committed() {
    let (mut prover, mut verifier) = connect(0);
    let (proof, mac) = prover.prove(&TRUE).unwrap();
    let key = verify(&mut verifier, proof, &TRUE).unwrap();
    assert!(
        verify(
            &mut verifier,
            prover.prove(&IsSet(mac)).unwrap().0,
            &IsSet(key)
        )
        .is_ok()
    );

    let (proof, other) = prover.prove(&TRUE).unwrap();
    verify(&mut verifier, proof, &TRUE).unwrap();
    assert_eq!(
        verify(
            &mut verifier,
            prover.prove(&IsSet(other)).unwrap().0,
            &IsSet(key)
        )
        .err(),
        Some(Error::FalseProof)
    );
}

struct Zeros(usize);

impl Statement<Bit> for Zeros {
    type Output = ();

    fn run<C: Circuit<Bit = Bit>>(&self, c: &mut C) -> Result<(), Unprovable> {
        bits::witness_bytes(c, &[], self.0);
        Ok(())
    }
}

#[test]
fn a_short_prover_reserves_what_it_needs_and_masks_every_bit() {
    let (mut prover, mut verifier) = connect(0);
    let statement = Zeros(100_000);
    assert_eq!(
        prover.prove(&statement).err(),
        Some(ProveError::Short { needed: 800_128 })
    );
    exchange(&mut prover, &mut verifier).unwrap();
    let (proof, ()) = prover.prove(&statement).unwrap();
    let ones: u32 = proof.iter().map(|byte| byte.count_ones()).sum();
    assert!(ones.abs_diff(400_000) < 4_000, "{ones} ones");
    assert!(verify(&mut verifier, proof, &statement).is_ok());
    exchange(&mut prover, &mut verifier).unwrap();
    assert!(verifier.memory() < 4 << 20);
}

#[test]
fn a_prover_cannot_fill_the_verifiers_memory() {
    let corrections = Kind::Corrections.with(&[0; veilgate_ot::CORRECTION_BYTES]);
    let (_, mut verifier) = connect(0);
    for _ in 0..MAX_UNCHECKED {
        verifier.receive(&corrections).unwrap();
    }
    assert_eq!(
        verifier.receive(&corrections),
        Err(Error::TooManyCorrelations)
    );

    let (_, mut verifier) = connect(usize::MAX);
    let refusal = (0..4).find_map(|_| verifier.receive(&corrections).err());
    assert_eq!(refusal, Some(Error::TooManyCorrelations));
}

#[test]
fn unexpected_messages_are_refused() {
    for message in [
        vec![],
        vec![9],
        Kind::Setup.with(&[0; 8192]),
        Kind::Challenge.with(&[0; 16]),
        Kind::Answer.with(&[0; 48]),
    ] {
        let (mut prover, mut verifier) = connect(0);
        assert_eq!(prover.receive(&message), Err(Error::Malformed));
        assert_eq!(verifier.receive(&message), Err(Error::Malformed));
    }
}
