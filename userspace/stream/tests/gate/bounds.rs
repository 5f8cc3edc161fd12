//! Overload delays or resets, and one client's greed is not another's problem.

use crate::rig::*;

const FEW_FLOWS: Limits = Limits {
    flows: 6,
    flows_per_client: 2,
    ..ROOMY
};
const MIB: usize = 1 << 20;

#[test]
fn a_client_at_its_flow_limit_is_refused_and_others_are_not() {
    let mut rig = Rig::new(FEW_FLOWS);
    for port in 0..2 {
        rig.key = key(1, port);
        rig.establish();
    }
    rig.key = key(1, 2);
    assert_eq!(rig.syn(), Refuse);
    rig.key = key(2, 2);
    rig.establish();
    assert_eq!(rig.ended(), []);
}

#[test]
fn a_table_full_of_open_flows_refuses_new_ones() {
    let mut rig = Rig::new(FEW_FLOWS);
    for host in 0..6 {
        rig.key = key(host, 0);
        rig.establish();
    }
    rig.key = key(6, 0);
    assert_eq!((rig.syn(), rig.ended()), (Refuse, vec![]));
}

#[test]
fn a_syn_flood_displaces_only_unfinished_handshakes() {
    let from_everyone = (0..200).map(|host| key(host, 9)).collect::<Vec<_>>();
    let in_the_victims_name = (9..200).map(|port| key(1, port)).collect();
    for flood in [from_everyone, in_the_victims_name] {
        let mut rig = Rig::new(FEW_FLOWS);
        rig.key = key(1, 0);
        rig.establish();
        for forged in flood {
            rig.key = forged;
            assert_eq!(rig.syn(), ForwardEmpty);
            assert!(rig.gate.flows() <= FEW_FLOWS.flows);
        }
        rig.key = key(1, 1);
        rig.establish();
        rig.judge(|judge| assert_eq!((judge.opened.len(), judge.closed.len()), (2, 0)));
    }
}

#[test]
fn a_flow_that_the_wire_cannot_track_is_refused() {
    let mut rig = Rig::new(ROOMY);
    rig.gate.wire().full = true;
    assert_eq!((rig.syn(), rig.gate.flows()), (Refuse, 0));
}

/// Opens a flow, and leaves a gap that takes about `bytes` of memory.
fn hoard(rig: &mut Rig, key: FlowKey, bytes: usize) -> Disposition {
    rig.key = key;
    rig.establish();
    rig.send(ToServer, (bytes / 5 * 4 - 200) as i64, b"x")
}

#[test]
fn a_client_out_of_memory_is_delayed_but_can_still_fill_its_gaps() {
    let mut rig = Rig::new(Limits {
        memory_per_client: MIB,
        ..ROOMY
    });
    assert_eq!(hoard(&mut rig, key(1, 0), MIB), Taken);
    rig.released();
    assert_eq!(hoard(&mut rig, key(1, 1), 1000), Dropped);
    assert_eq!(rig.released(), []);
    assert_eq!(hoard(&mut rig, key(2, 0), MIB), Taken);
    rig.key = key(1, 0);
    assert_eq!(rig.send(ToServer, 0, &record(9000)), Taken);
}

#[test]
fn hoarders_leave_memory_for_modest_clients_and_nobody_passes_the_total() {
    let mut rig = Rig::new(Limits {
        memory: 4 * MIB,
        ..ROOMY
    });
    let hoarded = [0, 1, 2, 3].map(|host| hoard(&mut rig, key(host, 0), MIB));
    assert_eq!(hoarded, [Taken, Taken, Taken, Dropped]);
    let modest = [4, 5, 6, 7, 8].map(|host| hoard(&mut rig, key(host, 0), MIB / 4));
    assert_eq!(modest, [Taken, Taken, Taken, Taken, Dropped]);
    assert!(rig.gate.memory() <= 4 * MIB);
}

#[test]
fn bytes_are_kept_until_acknowledged_and_then_freed() {
    for probed in [false, true] {
        let mut rig = Rig::established();
        assert_eq!(rig.send(ToServer, 0, &record(10_000)), Taken);
        rig.approve(0);
        rig.wait_ms(5000);
        assert!(rig.gate.memory() >= 10_000);
        rig.acknowledge(ToServer, 10_000);
        if probed {
            assert_eq!(rig.send(ToServer, 9999, b"?"), Dropped);
        }
        rig.wait_ms(5000);
        assert!(rig.gate.memory() < 100);
    }
}

#[test]
fn the_number_of_gaps_is_bounded() {
    let mut rig = Rig::established();
    let taken = (1..1000).filter(|run| rig.send(ToServer, run * 10, b"x") == Taken);
    assert_eq!(taken.count(), 512);
    assert_eq!(rig.send(ToServer, 0, b"\x17"), Taken);
}

#[test]
fn records_beyond_the_backlog_wait_unseen_and_unreleased() {
    let mut rig = Rig::established();
    assert_eq!(rig.send(ToServer, 0, &records(&[10; 1500])), Taken);
    assert_eq!(rig.shown().len(), 1024);
    rig.answer(|answers, flow| (0..1500).for_each(|n| answers.approve(flow, ToServer, n)));
    assert_eq!(rig.released(), [(0, 10_240)]);
    assert_eq!(rig.shown(), Vec::from_iter(1024..1500));
}
