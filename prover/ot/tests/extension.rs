use std::collections::HashSet;

use veilgate_ot::{Batch, Block, Error, Receiver, Sender, SenderSetup, simd};

const SESSION: [u8; 32] = [1; 32];

fn set_up(alter_reply: impl FnOnce(&mut Vec<u8>)) -> Result<(Sender, Receiver), Error> {
    let (setup, first) = SenderSetup::new(SESSION);
    let mut reply = Vec::new();
    let receiver = Receiver::new(SESSION, &first, &mut reply)?;
    alter_reply(&mut reply);
    Ok((setup.finish(&reply)?, receiver))
}

fn extend(
    (sender, receiver): &mut (Sender, Receiver),
    alter_corrections: impl FnOnce(&mut Vec<u8>),
    alter_answer: impl FnOnce(&mut Vec<u8>),
) -> Result<(Batch, Batch), Error> {
    let (mut corrections, mut answer) = (Vec::new(), Vec::new());
    let macs = receiver.extend(&mut corrections);
    alter_corrections(&mut corrections);
    let (keys, challenge) = sender.extend(&corrections)?;
    let macs = macs.answer(challenge, &mut answer);
    alter_answer(&mut answer);
    Ok((keys.check(&answer)?, macs))
}

#[test]
fn correlations_hold_and_never_repeat_on_every_backend() {
    let mut pair = set_up(|_| ()).unwrap();
    let delta = pair.0.delta();
    let mut seen = HashSet::new();
    simd::on_each_backend(|| {
        let (keys, macs) = extend(&mut pair, |_| (), |_| ()).unwrap();
        assert_eq!(keys.len(), Batch::LEN);
        for (&key, &mac) in keys.iter().zip(macs.iter()) {
            assert_eq!(mac, key ^ (delta & Block::mask(mac.lowest_bit())));
            assert!(!key.lowest_bit() && seen.insert(key.to_u128()));
        }
        let ones = macs.iter().filter(|mac| mac.lowest_bit()).count();
        assert!(ones.abs_diff(Batch::LEN / 2) < 700, "{ones} ones");
    });
}

#[test]
fn the_two_sides_may_use_different_backends() {
    let (mut sender, mut receiver) = set_up(|_| ()).unwrap();
    let mut started = Vec::new();
    simd::on_each_backend(|| {
        let mut corrections = Vec::new();
        started.push((receiver.extend(&mut corrections), corrections));
    });
    let mut challenged = Vec::new();
    for (macs, corrections) in started {
        challenged.push((macs, sender.extend(&corrections).unwrap()));
    }
    simd::on_each_backend(|| {
        let (macs, (keys, challenge)) = challenged.remove(0);
        let mut answer = Vec::new();
        let macs = macs.answer(challenge, &mut answer);
        let keys = keys.check(&answer).unwrap();
        let expected = macs
            .iter()
            .map(|&mac| mac ^ (sender.delta() & Block::mask(mac.lowest_bit())));
        assert!(expected.eq(keys.iter().copied()));
    });
}

#[test]
fn choices_that_differ_between_trees_are_refused() {
    // One column's choice is flipped in every other tree. That passes only if 64 bits of Δ are 0.
    let flip = |corrections: &mut Vec<u8>| {
        (0..31)
            .step_by(2)
            .for_each(|tree| corrections[tree * 1024] ^= 1)
    };
    let outcome = extend(&mut set_up(|_| ()).unwrap(), flip, |_| ());
    assert_eq!(outcome.err(), Some(Error::InconsistentCorrelations));
}

#[test]
fn an_altered_answer_is_refused() {
    for position in [0, 47] {
        let outcome = extend(
            &mut set_up(|_| ()).unwrap(),
            |_| (),
            |answer| answer[position] ^= 1,
        );
        assert_eq!(outcome.err(), Some(Error::InconsistentCorrelations));
    }
}

#[test]
fn inconsistent_seed_trees_are_refused() {
    // Both sums of a level, then two leaves' commitments: the sender uses one or the other.
    for positions in [[32, 48], [160, 192]] {
        let outcome = set_up(|reply| positions.iter().for_each(|&position| reply[position] ^= 1));
        assert_eq!(outcome.err(), Some(Error::InconsistentSeeds));
    }
}

#[test]
fn another_session_shares_no_seeds() {
    let (setup, first) = SenderSetup::new(SESSION);
    let mut reply = Vec::new();
    Receiver::new([2; 32], &first, &mut reply).unwrap();
    assert_eq!(setup.finish(&reply).err(), Some(Error::InconsistentSeeds));
}

#[test]
fn malformed_messages_are_refused() {
    let (_, honest) = SenderSetup::new(SESSION);
    let with_first_pair = |pair: [&[u8]; 2]| [pair[0], pair[1], &honest[64..]].concat();
    let point = &honest[..32];
    for first in [
        honest[1..].to_vec(),
        with_first_pair([point, point]),
        with_first_pair([point, &[0; 32]]),
        with_first_pair([&[0xff; 32], point]),
    ] {
        assert_eq!(
            Receiver::new(SESSION, &first, &mut Vec::new()).err(),
            Some(Error::Malformed)
        );
    }
    assert_eq!(
        set_up(|reply| reply[..32].fill(0)).err(),
        Some(Error::Malformed)
    );
    assert_eq!(set_up(|reply| reply.push(0)).err(), Some(Error::Malformed));
    let mut pair = set_up(|_| ()).unwrap();
    assert_eq!(
        extend(&mut pair, |_| (), |answer| answer.push(0)).err(),
        Some(Error::Malformed)
    );
    assert_eq!(
        extend(&mut pair, Vec::clear, |_| ()).err(),
        Some(Error::Malformed)
    );
}
