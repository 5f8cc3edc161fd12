//! How flows end.

use crate::rig::*;

const MINUTE: u64 = 60_000;

#[test]
fn a_fin_waits_behind_held_bytes() {
    let mut rig = Rig::established();
    assert_eq!(rig.send(ToServer, 0, &record(100)), Taken);
    assert_eq!(rig.fin(ToServer, 100, &[]), Taken);
    assert_eq!(rig.released(), []);
    rig.approve(0);
    assert!(rig.gate.wire().sent[0].fin);
    assert_eq!(rig.released(), [(0, 101)]);
}

#[test]
fn a_fin_may_cut_a_record_short_but_never_completes_it() {
    let mut rig = Rig::established();
    assert_eq!(rig.fin(ToServer, 0, &record(100)[..99]), Taken);
    assert_eq!(rig.gate.wire().sent[0].bytes.len(), 99);
    assert_eq!(rig.shown(), []);
}

#[test]
fn a_fin_that_contradicts_the_data_resets() {
    let stream = record(100);
    for (offset, payload, fin) in [(50, &stream[50..], false), (40, &[], true), (60, &[], true)] {
        let mut rig = Rig::established();
        assert_eq!(rig.fin(ToServer, 50, &[]), Taken);
        assert_eq!(
            rig.send_with(ToServer, offset, payload, |segment| segment.fin = fin),
            Dropped
        );
        rig.assert_reset(CloseReason::MisplacedFin);
    }
    let mut rig = Rig::established();
    assert_eq!(rig.part(&stream, 0..100), Taken);
    assert_eq!(rig.fin(ToServer, 99, &[]), Dropped);
    rig.assert_reset(CloseReason::MisplacedFin);
}

#[test]
fn a_flow_is_forgotten_only_when_both_fins_are_acknowledged() {
    let mut rig = Rig::established();
    assert_eq!(
        [rig.fin(ToServer, 0, &[]), rig.fin(ToClient, 0, &[])],
        [Taken; 2]
    );
    rig.acknowledge(ToServer, 1);
    rig.wait_ms(1000);
    assert_eq!(rig.fin(ToClient, 0, &[]), Taken);
    assert_eq!(rig.released(), [(0, 1); 3]);
    rig.acknowledge(ToClient, 1);
    rig.wait_ms(250);
    rig.judge(|judge| assert_eq!(judge.closed, [CloseReason::Finished]));
    assert_eq!((rig.gate.flows(), rig.gate.wire().resets.len()), (0, 0));
}

#[test]
fn a_closed_tuple_is_reused_without_a_reset() {
    let mut rig = Rig::established();
    assert_eq!(
        [rig.fin(ToServer, 0, &[]), rig.fin(ToClient, 0, &[])],
        [Taken; 2]
    );
    rig.starts = [9000, 70];
    rig.establish();
    assert_eq!(rig.ended(), [CloseReason::Finished]);
    assert_eq!(rig.gate.wire().resets, []);
}

#[test]
fn fins_outside_the_window_do_not_end_the_flow() {
    let mut rig = Rig::established();
    rig.answer(|answers, flow| answers.stop_policing(flow, ToClient));
    assert_eq!(rig.fin(ToServer, 1 << 30, &[]), Dropped);
    assert_eq!(rig.fin(ToClient, 1 << 30, &[]), Forward);
    rig.acknowledge(ToClient, 0);
    rig.wait_ms(MINUTE);
    assert_eq!(rig.ended(), []);
}

#[test]
fn a_reset_at_the_expected_number_ends_the_flow_and_what_follows_is_refused() {
    for direction in Direction::BOTH {
        let mut rig = Rig::established();
        assert_eq!(rig.send(ToServer, 0, &record(100)), Taken);
        assert_eq!(rig.rst(direction, 0), ForwardEmpty);
        assert_eq!(rig.ended(), [CloseReason::Aborted]);
        rig.approve(0);
        assert_eq!(rig.send(ToServer, 0, &record(100)), Refuse);
        assert_eq!(rig.released(), []);
    }
}

#[test]
fn any_other_reset_from_the_client_becomes_a_probe() {
    let mut rig = Rig::established();
    for offset in [-1, 1, 1 << 30] {
        assert_eq!(rig.rst(ToServer, offset), Dropped);
    }
    let before_the_window = rig.seq(ToServer, -2);
    assert_eq!(rig.gate.wire().probes, [before_the_window; 3]);
    assert_eq!(rig.ended(), []);

    // A SYN cookie could be redeemed at the probe's number.
    let mut rig = Rig::open();
    assert_eq!(rig.rst(ToServer, 1), Dropped);
    assert_eq!(rig.gate.wire().probes, []);
}

#[test]
fn a_client_cannot_hide_the_servers_reset_behind_a_wild_acknowledgement() {
    let mut rig = Rig::established();
    rig.answer(|answers, flow| answers.stop_policing(flow, ToClient));
    rig.acknowledge(ToClient, 1 << 20);
    assert_eq!(rig.rst(ToClient, 0), ForwardEmpty);
    assert_eq!(rig.ended(), [CloseReason::Aborted]);
}

#[test]
fn a_flow_ends_before_a_nat_can_forget_it_however_busy_its_client_is() {
    for (fin, mapping_seconds) in [(false, 300), (true, 30)] {
        let mut rig = Rig::established();
        rig.acknowledge(ToServer, 0);
        rig.gate.wire().cut_off = true;
        for _ in 1..mapping_seconds {
            let _ = rig.send_with(ToServer, 0, b"\x17", |segment| segment.fin = fin);
            rig.wait_ms(1000);
        }
        rig.assert_reset(CloseReason::Idle);
    }
}

#[test]
fn a_refused_connection_must_acknowledge_the_syn() {
    let mut rig = Rig::new(ROOMY);
    assert_eq!(rig.syn(), ForwardEmpty);
    let blind = |reset: &mut Edit<'_>| (reset.rst, reset.ack) = (true, Some(77));
    assert_eq!(rig.send_with(ToClient, 0, &[], blind), ForwardEmpty);
    assert_eq!(rig.ended(), []);
    assert_eq!(rig.rst(ToClient, 0), ForwardEmpty);
    assert_eq!(rig.ended(), [CloseReason::Aborted]);
}

#[test]
fn a_refusal_resets_each_end_at_the_number_that_it_expects() {
    let mut rig = Rig::established();
    assert_eq!(rig.send(ToServer, 0, &records(&[100, 100])), Taken);
    rig.approve(0);
    rig.answer(|answers, flow| answers.stop_policing(flow, ToClient));
    rig.acknowledge(ToClient, 700);
    rig.answer(|answers, flow| answers.refuse(flow));
    let (client, server) = (rig.seq(ToServer, 100), rig.seq(ToClient, 700));
    assert_eq!(
        rig.gate.wire().resets,
        [(ToServer, client, server), (ToClient, server, client)]
    );
    assert_eq!(rig.released(), [(0, 100)]);
    rig.assert_reset(CloseReason::Refused);
}

#[test]
fn a_verdict_that_never_comes_resets() {
    let mut rig = Rig::established();
    assert_eq!(rig.send(ToServer, 0, &record(100)), Taken);
    rig.wait_ms(9999);
    assert_eq!(rig.send(ToServer, 0, &record(100)), Taken);
    rig.wait_ms(1);
    assert_eq!(rig.released(), [(0, 99); 2]);
    rig.assert_reset(CloseReason::VerdictTimeout);
}

#[test]
fn an_idle_flow_lives_while_the_wire_sees_keepalives() {
    let mut rig = Rig::established();
    for _ in 0..4 {
        rig.wait_ms(120 * MINUTE);
        rig.acknowledge(ToClient, 0);
    }
    assert_eq!(rig.ended(), []);
    rig.wait_ms(248 * MINUTE);
    rig.assert_reset(CloseReason::Idle);
}

#[test]
fn a_flow_that_falls_silent_in_mid_record_or_half_closed_goes_sooner() {
    for (payload, fin) in [(&b"\x17"[..], false), (b"", true)] {
        let mut rig = Rig::established();
        assert_eq!(
            rig.send_with(ToServer, 0, payload, |segment| segment.fin = fin),
            Taken
        );
        rig.wait_ms(2 * MINUTE - 1);
        assert_eq!(rig.ended(), []);
        rig.wait_ms(1);
        rig.assert_reset(CloseReason::Idle);
    }
}
