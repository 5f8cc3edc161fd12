//! Every gadget against a real implementation, on each engine, and with a lying prover.

use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::sign::Signer;
use openssl::symm::{Cipher, encrypt};
use veilgate_circuit::aes::RoundKeys;
use veilgate_circuit::sha2::{Hash, Hmac};
use veilgate_circuit::{Byte, Plain, Wire, bits, chacha, numbers, select};
use veilgate_ot::simd;

use super::*;

#[derive(Clone)]
enum Gadget {
    Aes { key_len: usize },
    Counter { first: u32, len: usize },
    ChaCha,
    Hmac(Hash),
    Arithmetic,
    StripZeros,
    TableEntry(Vec<[u8; 16]>),
    ByteAt,
}

/// Commits `input`, pins it down, and demands that the gadget turns it into `output`.
struct Case {
    gadget: Gadget,
    input: Vec<u8>,
    output: Vec<u8>,
}

impl<B: Wire> Statement<B> for Case {
    type Output = ();

    fn run<C: Circuit<Bit = B>>(&self, c: &mut C) -> Result<(), Unprovable> {
        let input = bits::witness_bytes(c, &self.input, self.input.len());
        bits::assert_bytes(c, &input, &self.input);
        let output = self.gadget.apply(c, &input);
        // With no output to compare, only the gadget's own constraints can catch a lie.
        if !self.output.is_empty() {
            bits::assert_bytes(c, &output, &self.output);
        }
        Ok(())
    }
}

impl Gadget {
    fn apply<C: Circuit>(&self, c: &mut C, input: &[Byte<C::Bit>]) -> Vec<Byte<C::Bit>> {
        match self {
            Self::Aes { key_len } => RoundKeys::new(c, &input[..*key_len])
                .encrypt(c, input.last_chunk().unwrap())
                .to_vec(),
            Self::Counter { first, len } => RoundKeys::new(c, &input[..16]).counter_stream(
                c,
                input.last_chunk().unwrap(),
                *first,
                *len,
            ),
            Self::ChaCha => chacha::block(
                c,
                &input[..32],
                input[32..].as_flattened().first_chunk().unwrap(),
                input.last_chunk().unwrap(),
            ),
            Self::Hmac(hash) => Hmac::new(c, *hash, &input[..32])
                .mac(c, &input[32..])
                .to_vec(),
            Self::Arithmetic => {
                let (less, mut decremented) = (c.less_than(&input[0], &input[1]), input[0]);
                let wrapped = numbers::decrement_if(c, less, &mut decremented);
                let flags = [less, wrapped, numbers::equals(c, &input[1], 255)];
                vec![
                    c.add(&input[0], &input[1]),
                    decremented,
                    numbers::widen(c, &flags),
                ]
            }
            Self::StripZeros => {
                let count = select::marker(c, &input[0][..3]);
                c.strip_zeros(&input[1..], &count)
            }
            Self::TableEntry(table) => {
                c.assert_table_entry(table, &input[0][..5], input.last_chunk().unwrap());
                Vec::new()
            }
            Self::ByteAt => {
                let marker = select::marker(c, &input[0][..3]);
                vec![select::byte_at(c, &marker, &input[1..])]
            }
        }
    }
}

fn random(len: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| rng.u8(..)).collect()
}

fn table() -> Vec<[u8; 16]> {
    random(21 * 16).as_chunks().0.to_vec()
}

fn true_cases() -> Vec<Case> {
    let mut cases = Vec::new();
    let mut add = |gadget, input: &[u8], output: &[u8]| {
        cases.push(Case {
            gadget,
            input: input.to_vec(),
            output: output.to_vec(),
        })
    };
    for (cipher, input) in [
        (Cipher::aes_128_ecb(), random(32)),
        (Cipher::aes_128_ecb(), vec![0; 32]),
        (Cipher::aes_256_ecb(), random(48)),
    ] {
        let (key, block) = input.split_at(cipher.key_len());
        add(
            Gadget::Aes { key_len: key.len() },
            &input,
            &encrypt(cipher, key, None, block).unwrap()[..16],
        );
    }
    // The counter carries into its second byte on the way.
    let input = random(28);
    let counter = [&input[16..], &253u32.to_be_bytes()].concat();
    add(
        Gadget::Counter {
            first: 253,
            len: 99,
        },
        &input,
        &encrypt(
            Cipher::aes_128_ctr(),
            &input[..16],
            Some(&counter),
            &[0; 99],
        )
        .unwrap(),
    );
    let input = random(48);
    add(
        Gadget::ChaCha,
        &input,
        &encrypt(
            Cipher::chacha20(),
            &input[..32],
            Some(&input[32..]),
            &[0; 64],
        )
        .unwrap(),
    );
    for (hash, digest) in [
        (Hash::Sha256, MessageDigest::sha256()),
        (Hash::Sha384, MessageDigest::sha384()),
    ] {
        for len in [hash.max_in_last_block(), hash.max_in_last_block() + 1] {
            let input = random(32 + len);
            let key = PKey::hmac(&input[..32]).unwrap();
            add(
                Gadget::Hmac(hash),
                &input,
                &Signer::new(digest, &key)
                    .unwrap()
                    .sign_oneshot_to_vec(&input[32..])
                    .unwrap(),
            );
        }
    }
    for [a, b] in [[0u8, 0], [0, 255], [200, 100], [128, 129]] {
        let flags = u8::from(a < b) | u8::from(a < b && a == 0) << 1 | u8::from(b == 255) << 2;
        add(
            Gadget::Arithmetic,
            &[a, b],
            &[a.wrapping_add(b), a.wrapping_sub((a < b).into()), flags],
        );
    }
    add(
        Gadget::StripZeros,
        &[2, 0, 0, 0, 9, 8, 0, 255],
        &[0, 9, 8, 0, 255, 0, 0],
    );
    add(Gadget::StripZeros, &[7, 0, 0, 0, 0, 0, 0, 0], &[0; 7]);
    for (index, entry) in [
        (0, table()[0]),
        (20, table()[20]),
        (21, [0; 16]),
        (31, [0; 16]),
    ] {
        add(
            Gadget::TableEntry(table()),
            &[&[index], &entry[..]].concat(),
            &[],
        );
    }
    add(Gadget::ByteAt, &[1, 7, 8, 9], &[8]);
    add(Gadget::ByteAt, &[3, 7, 8, 9], &[0]);
    cases
}

#[test]
fn gadgets_agree_with_the_real_thing_on_every_engine_and_backend() {
    let cases = true_cases();
    let (mut prover, mut verifier) = connect(0);
    for (index, case) in cases.iter().enumerate() {
        assert!(Plain::default().evaluate(case).is_some(), "case {index}");
        let needed = crate::cost(case);
        simd::on_each_backend(|| {
            prover.reserve(needed);
            exchange(&mut prover, &mut verifier).unwrap();
            let before = prover.available();
            assert_eq!(
                verify(&mut verifier, prover.prove(case).unwrap().0, case),
                Ok(()),
                "case {index}"
            );
            assert!(before - prover.available() <= needed);
        });
    }
}

#[test]
fn false_cases_are_refused_on_every_engine() {
    let wrong_outputs = true_cases()
        .into_iter()
        .filter(|case| !case.output.is_empty())
        .map(|mut case| {
            case.output[0] ^= 1;
            case
        });
    let wrong_inputs = [
        (Gadget::StripZeros, vec![2, 0, 1, 0, 9, 8, 0, 255]),
        (
            Gadget::TableEntry(table()),
            [&[1], &table()[2][..]].concat(),
        ),
        (
            Gadget::TableEntry(table()),
            [&[29], &table()[5][..]].concat(),
        ),
        (
            Gadget::TableEntry(table()),
            [3].into_iter().chain([0; 16]).collect(),
        ),
    ];
    for case in wrong_outputs.chain(wrong_inputs.map(|(gadget, input)| Case {
        gadget,
        input,
        output: Vec::new(),
    })) {
        assert!(Plain::default().evaluate(&case).is_none());
        let (mut prover, mut verifier) = connect(crate::cost(&case));
        assert_eq!(prover.prove(&case).err(), Some(crate::ProveError::False));
        let (proof, ()) = prover.dangerous_prove_even_if_false(&case).unwrap();
        assert_eq!(verify(&mut verifier, proof, &case), Err(Error::FalseProof));
    }
}

#[test]
fn no_gadget_has_a_free_witness_bit() {
    let rng = &mut fastrand::Rng::with_seed(1);
    for (index, mut case) in true_cases().into_iter().enumerate() {
        case.output.clear();
        let honest = &mut Plain::default();
        honest.evaluate(&case).unwrap();
        let count = honest.witnesses();
        let lies: Vec<usize> = if count < 500 {
            (0..count).collect()
        } else {
            (0..20).map(|_| rng.usize(..count)).collect()
        };
        for lie in lies {
            assert!(
                Plain::flipping(lie).evaluate(&case).is_none(),
                "case {index}, bit {lie}"
            );
        }

        // Each refusal ends a session, so the engine gets a sample: the last bit and a random one.
        for last in [true, false] {
            let (mut prover, mut verifier) = connect(2 * crate::cost(&case));
            let before = prover.available();
            verify(&mut verifier, prover.prove(&case).unwrap().0, &case).unwrap();
            let count = before - prover.available() - crate::evaluator::MASK_CORRELATIONS;
            let lie = if last {
                count - 1
            } else {
                rng.usize(8 * case.input.len()..count)
            };
            let (proof, ()) = prover.run(Liar::at(lie), &case, false).unwrap();
            assert_eq!(
                verify(&mut verifier, proof, &case),
                Err(Error::FalseProof),
                "case {index}, bit {lie}"
            );
        }
    }
}
