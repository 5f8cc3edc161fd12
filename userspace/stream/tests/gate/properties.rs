//! Seeded random senders against a model of the receiver.

use std::collections::BTreeSet;

use fastrand::Rng;

use crate::rig::*;

/// What a TCP receiver can assemble from the segments that it is given.
#[derive(Default)]
struct Receiver {
    bytes: Vec<Option<u8>>,
    prefix: Vec<u8>,
    fin: Option<usize>,
}

impl Receiver {
    fn take(&mut self, offset: i64, sent: &Sent) {
        if sent.bytes.is_empty() && !sent.fin {
            return;
        }
        let start = usize::try_from(offset).expect("no data from before the stream");
        let end = start + sent.bytes.len();
        self.bytes.resize(self.bytes.len().max(end), None);
        for (slot, &byte) in self.bytes[start..].iter_mut().zip(&sent.bytes) {
            assert_eq!(*slot.get_or_insert(byte), byte, "two values for one offset");
        }
        if sent.fin {
            assert_eq!(*self.fin.get_or_insert(end), end, "two ends of the stream");
        }
        let next = &self.bytes[self.prefix.len()..];
        self.prefix.extend(next.iter().map_while(|&byte| byte));
    }

    fn next_expected(&self) -> usize {
        self.prefix.len() + usize::from(self.fin == Some(self.prefix.len()))
    }

    fn whole_records(&self) -> Vec<&[u8]> {
        let (mut rest, mut records) = (&self.prefix[..], Vec::new());
        while let [_, _, _, high, low, ..] = *rest
            && let Some(split) = rest.split_at_checked(5 + 256 * high as usize + low as usize)
        {
            records.push(split.0);
            rest = split.1;
        }
        records
    }
}

/// The flow's client direction, with a mode that approves at random.
struct World {
    rig: Rig,
    rng: Rng,
    approved: BTreeSet<u64>,
    /// Gets everything that is released, which is the worst case for the invariant.
    witness: Receiver,
}

impl World {
    fn new(seed: u64) -> Self {
        let (mut rig, mut rng) = (Rig::new(ROOMY), Rng::with_seed(seed));
        let near_the_wrap = rng.u32(..500).wrapping_neg();
        rig.starts[0] = if rng.bool() {
            near_the_wrap
        } else {
            rng.u32(..)
        };
        rig.handshake();
        Self {
            rig,
            rng,
            approved: BTreeSet::new(),
            witness: Receiver::default(),
        }
    }

    fn stream(&mut self, count: usize, longest: usize) -> Vec<u8> {
        records(&Vec::from_iter(
            (0..count).map(|_| self.rng.usize(6..=longest)),
        ))
    }

    fn shown(&mut self) -> u64 {
        self.rig.judge(|judge| judge.shown.len() as u64)
    }

    fn approve(&mut self, number: u64) {
        if number < self.shown() {
            self.approved.insert(number);
        }
        self.rig.approve(number);
    }

    /// Checks the invariant, and returns what was released since the last call.
    fn check(&mut self) -> Vec<(i64, Sent)> {
        let sent = std::mem::take(&mut self.rig.gate.wire().sent);
        let sent = Vec::from_iter(sent.into_iter().map(|sent| (self.rig.offset(&sent), sent)));
        let flow = self.rig.gate.wire().tracked.values().next();
        let unconfirmed = flow.is_some_and(|flow| !flow.established);
        for (offset, sent) in &sent {
            assert!(
                !unconfirmed || (*offset == 0 && sent.bytes.len() <= PACKET_ROOM),
                "would shift a SYN cookie"
            );
            self.witness.take(*offset, sent);
        }
        for (number, record) in self.witness.whole_records().into_iter().enumerate() {
            assert!(
                self.approved.contains(&(number as u64)),
                "record {number} is unapproved"
            );
            self.rig
                .judge(|judge| assert_eq!(judge.shown[number].2, record));
        }
        sent
    }
}

/// Returns how many records the receiver got, and how the flow ended.
fn attack(seed: u64) -> (usize, Vec<CloseReason>) {
    let mut world = World::new(seed);
    let (story, lie) = (world.stream(12, 40), world.stream(24, 40));
    let never_approved = world.rng.u64(..16);
    let mischief = [0, 1, 2, 40][world.rng.usize(..4)];
    for _ in 0..200 {
        let World {
            rig, rng, witness, ..
        } = &mut world;
        let cheats = rng.u32(..150) < mischief;
        match rng.u32(..10) {
            0..5 => {
                let source = if cheats && rng.bool() { &lie } else { &story };
                let near = (witness.prefix.len() + rng.usize(..12)).saturating_sub(6);
                let start = if rng.bool() {
                    near
                } else {
                    rng.usize(..story.len())
                };
                let start = start.min(source.len());
                let end = source.len().min(start + rng.usize(..50));
                let shifts = [0, 0, 0, 1, -1, -60, 1 << 31, 1 << 24];
                let shift = if cheats { shifts[rng.usize(..8)] } else { 0 };
                let odd_flag = if cheats { rng.u32(..12) } else { u32::MAX };
                let _ = rig.send_with(ToServer, start as i64 + shift, &source[start..end], |s| {
                    s.fin = end == source.len() || odd_flag < 2;
                    (s.rst, s.urgent) = (odd_flag == 2, odd_flag == 3);
                });
            }
            5..8 => {
                let number = rng.u64(..14);
                if number != never_approved {
                    world.approve(number);
                }
            }
            8 if rig.gate.flows() > 0 => {
                let limit = witness.next_expected() + if cheats { 50 } else { 0 };
                rig.acknowledge(ToServer, rng.usize(..=limit) as i64);
            }
            _ => rig.wait_ms(rng.u64(..120)),
        }
        world.check();
    }
    (world.witness.whole_records().len(), world.rig.ended())
}

#[test]
fn whatever_the_sender_does_the_receiver_can_assemble_only_approved_records() {
    let (mut delivered, mut endings) = (0, Vec::new());
    for seed in 0..2000 {
        let outcome = std::panic::catch_unwind(|| attack(seed));
        let (records, ending) = outcome.unwrap_or_else(|_| panic!("seed {seed}"));
        delivered += records;
        endings.extend(ending);
    }
    // The runs have to get somewhere, and to meet each guard.
    assert!(delivered > 4000, "{delivered}");
    use CloseReason::*;
    for reason in [
        DifferingRetransmission,
        MisplacedFin,
        FalseAcknowledgement,
        NotTls,
        UrgentData,
    ] {
        assert!(endings.contains(&reason), "{reason:?}");
    }
}

/// A sender with a window and a retransmission timer, over links that lose, repeat and reorder.
fn transfer(seed: u64) {
    let mut world = World::new(seed);
    let stream = world.stream(30, 600);
    let (segment_size, window) = (world.rng.usize(20..400), world.rng.usize(400..3000));
    let loss = world.rng.u32(..25);
    let mut receiver = Receiver::default();
    let (mut acknowledged, mut next) = (0, 0);
    let (mut to_gate, mut to_receiver) = (Vec::new(), Vec::new());
    for step in 0..20_000 {
        let World { rig, rng, .. } = &mut world;
        if step % 40 == 0 {
            next = acknowledged;
        }
        next = next.max(acknowledged);
        if next <= stream.len() && next < acknowledged + window {
            let end = stream.len().min(next + rng.usize(1..=segment_size));
            to_gate.extend(std::iter::repeat_n(
                next..end,
                1 + usize::from(rng.u8(..20) == 0),
            ));
            next = end + usize::from(end == stream.len());
        }
        while let Some(range) = arrival(&mut to_gate, rng, loss) {
            let fin = range.end == stream.len();
            let _ = rig.send_with(ToServer, range.start as i64, &stream[range], |s| {
                s.fin = fin
            });
        }
        rig.wait_ms(2);

        let unanswered = (0..world.shown()).filter(|number| !world.approved.contains(number));
        if let Some(number) = world.rng.choice(Vec::from_iter(unanswered))
            && world.rng.u8(..4) == 0
        {
            world.approve(number);
        }
        to_receiver.extend(world.check());
        while let Some((offset, sent)) = arrival(&mut to_receiver, &mut world.rng, loss) {
            receiver.take(offset, &sent);
            world
                .rig
                .acknowledge(ToServer, receiver.next_expected() as i64);
            if world.rng.u32(..100) >= loss {
                acknowledged = receiver.next_expected();
            }
        }
        if acknowledged > stream.len() {
            return assert_eq!(receiver.prefix, stream);
        }
        assert_eq!(world.rig.ended(), []);
    }
    panic!("stalled at {acknowledged} of {}", stream.len());
}

fn arrival<T>(link: &mut Vec<T>, rng: &mut Rng, loss: u32) -> Option<T> {
    if link.is_empty() || rng.u8(..3) == 0 {
        return None;
    }
    let packet = link.swap_remove(rng.usize(..link.len()));
    (rng.u32(..100) >= loss).then_some(packet)
}

#[test]
fn an_honest_sender_gets_everything_through_despite_loss_and_reordering() {
    for seed in 0..150 {
        assert!(
            std::panic::catch_unwind(|| transfer(seed)).is_ok(),
            "seed {seed}"
        );
    }
}

#[test]
fn a_verdict_that_needs_more_than_a_window_of_later_bytes_does_not_deadlock() {
    let (mut rig, stream) = (Rig::established(), records(&[1000; 20]));
    let (mut sent, mut in_flight) = (0, 0);
    while rig.judge(|judge| judge.shown.len()) < 20 {
        assert_eq!(rig.ended(), []);
        while in_flight < 4000 && sent < stream.len() {
            assert_eq!(rig.part(&stream, sent..sent + 500), Taken);
            (sent, in_flight) = (sent + 500, in_flight + 500);
        }
        rig.wait_ms(10);
        // The receiver's selective acknowledgements open the congestion window again.
        in_flight -= rig
            .released()
            .iter()
            .map(|(start, end)| end - start)
            .sum::<i64>();
    }
}
