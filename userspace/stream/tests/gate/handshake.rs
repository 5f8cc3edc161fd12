//! How flows begin.

use crate::rig::*;

#[test]
fn the_mode_hears_of_a_flow_only_when_its_handshake_is_complete() {
    let mut rig = Rig::new(ROOMY);
    assert_eq!(
        [rig.syn(), rig.syn(), rig.syn_ack(), rig.syn_ack()],
        [ForwardEmpty; 4]
    );
    rig.judge(|judge| assert_eq!(judge.opened, []));
    assert_eq!(rig.send(ToServer, 0, &[]), Forward);
    let FlowKey { client, server } = rig.key;
    let info = FlowInfo {
        client,
        server,
        rule: 7,
    };
    rig.judge(|judge| assert_eq!(judge.opened, [(FlowId(0), info)]));
}

#[test]
fn data_may_stand_in_for_a_lost_third_packet() {
    let mut rig = Rig::new(ROOMY);
    assert_eq!([rig.syn(), rig.syn_ack()], [ForwardEmpty; 2]);
    assert_eq!(rig.send(ToServer, 0, &record(50)), Taken);
    assert_eq!(rig.shown(), [0]);
}

#[test]
fn data_on_a_syn_is_stripped() {
    let (mut rig, early) = (Rig::new(ROOMY), record(50));
    let syn = rig.send_with(ToServer, -1, &early, |syn| {
        (syn.syn, syn.ack) = (true, None)
    });
    let syn_ack = rig.send_with(ToClient, -1, &early, |syn| syn.syn = true);
    assert_eq!([syn, syn_ack], [ForwardEmpty; 2]);
    assert_eq!(rig.send(ToServer, 0, &record(60)), Taken);
    rig.judge(|judge| assert_eq!(judge.shown, [(ToServer, 0, record(60))]));
    assert_eq!(rig.released(), []);
}

#[test]
fn nothing_passes_before_the_server_has_answered_this_syn() {
    let mut rig = Rig::new(ROOMY);
    assert_eq!(rig.syn(), ForwardEmpty);
    let for_another = |syn: &mut Edit<'_>| (syn.syn, syn.ack) = (true, Some(77));
    assert_eq!(rig.send_with(ToClient, -1, &[], for_another), Dropped);
    for direction in Direction::BOTH {
        assert_eq!(rig.send(direction, 10, b"data"), Dropped);
    }
    assert_eq!(rig.send(ToServer, 0, &[]), Dropped);
    assert_eq!(rig.released(), []);
}

#[test]
fn a_syn_with_fin_or_rst_is_dropped() {
    for (fin, rst) in [(true, false), (false, true)] {
        let mut rig = Rig::new(ROOMY);
        let odd =
            |syn: &mut Edit<'_>| (syn.syn, syn.ack, syn.fin, syn.rst) = (true, None, fin, rst);
        assert_eq!(rig.send_with(ToServer, -1, &[], odd), Dropped);
        assert_eq!(rig.gate.flows(), 0);
    }
}

#[test]
fn a_simultaneous_open_resets() {
    for (direction, ack) in [(ToClient, None), (ToServer, Some(1))] {
        let mut rig = Rig::new(ROOMY);
        assert_eq!(rig.syn(), ForwardEmpty);
        let crossing = |syn: &mut Edit<'_>| (syn.syn, syn.ack) = (true, ack);
        assert_eq!(rig.send_with(direction, -1, &[], crossing), Dropped);
        rig.assert_reset(CloseReason::IrregularHandshake);
    }
}

#[test]
fn the_latest_answer_to_a_repeated_syn_counts() {
    let mut rig = Rig::new(ROOMY);
    assert_eq!([rig.syn(), rig.syn_ack()], [ForwardEmpty; 2]);
    let first = Some(rig.seq(ToClient, 0));
    rig.starts[1] += 9;
    assert_eq!([rig.syn(), rig.syn_ack()], [ForwardEmpty; 2]);
    assert_eq!(
        rig.send_with(ToServer, 0, &[], |third| third.ack = first),
        Dropped
    );
    assert_eq!(rig.send(ToServer, 0, &[]), Forward);
    assert_eq!(rig.ended(), []);
}

#[test]
fn a_server_that_changes_an_acknowledged_initial_number_resets() {
    let mut rig = Rig::open();
    rig.starts[1] += 9;
    assert_eq!(rig.syn_ack(), Dropped);
    rig.assert_reset(CloseReason::IrregularHandshake);
}

#[test]
fn a_syn_with_another_initial_number_starts_over() {
    let mut rig = Rig::new(ROOMY);
    assert_eq!([rig.syn(), rig.syn_ack()], [ForwardEmpty; 2]);
    rig.starts[0] += 5;
    assert_eq!(rig.syn(), ForwardEmpty);
    assert_eq!(rig.ended(), [CloseReason::Replaced]);
    rig.starts[0] -= 5;
    assert_eq!([rig.syn_ack(), rig.send(ToServer, 0, &[])], [Dropped; 2]);
}

#[test]
fn a_handshake_that_the_server_may_have_completed_cannot_be_swapped_for_another() {
    let endings: [fn(&mut Rig) -> Disposition; 3] = [
        |rig| rig.rst(ToServer, 0),
        |rig| rig.send(ToServer, 0, b"not TLS"),
        |_| Dropped,
    ];
    for end in endings {
        let mut rig = Rig::open();
        let _ = end(&mut rig);
        rig.starts = rig.starts.map(|start| start - 5);
        assert_eq!([rig.syn(), rig.syn_ack()], [Dropped, Refuse]);
        rig.wait_ms(9999);
        assert_eq!(rig.syn(), Dropped);
        rig.wait_ms(1);
        rig.establish();
    }
}

#[test]
fn an_abandoned_handshake_counts_against_its_client_until_its_tuple_is_free() {
    let mut rig = Rig::new(Limits {
        flows_per_client: 1,
        ..ROOMY
    });
    rig.handshake();
    assert_eq!(rig.rst(ToServer, 0), ForwardEmpty);
    rig.key = key(1, 1001);
    assert_eq!(rig.syn(), Refuse);
    rig.wait_ms(10_000);
    rig.establish();
}

#[test]
fn a_reused_tuple_resets_the_old_flow_and_inherits_nothing() {
    let mut rig = Rig::established();
    rig.answer(|answers, flow| answers.stop_policing(flow, ToServer));
    rig.starts = [9000, 70];
    assert_eq!(rig.syn(), ForwardEmpty);
    assert_eq!(
        rig.gate.wire().resets,
        [(ToServer, 1000, 500_000), (ToClient, 500_000, 1000)]
    );
    assert_eq!(rig.tracked().unpoliced, [false; 2]);
    assert_eq!(rig.send(ToServer, 10, b"for the old connection"), Dropped);

    rig.establish();
    assert_eq!(rig.send(ToServer, 0, &record(50)), Taken);
    rig.answer(|answers, _| answers.approve(FlowId(0), ToServer, 0));
    assert_eq!(rig.released(), []);
    rig.judge(|judge| assert_eq!(judge.closed, [CloseReason::Replaced]));
}

#[test]
fn a_reused_tuple_that_no_rule_polices_any_more_is_let_go() {
    let mut rig = Rig::established();
    let unpoliced = |syn: &mut Edit<'_>| (syn.syn, syn.ack, syn.rule) = (true, None, None);
    assert_eq!(rig.send_with(ToServer, 5000, &[], unpoliced), ForwardEmpty);
    rig.assert_reset(CloseReason::Replaced);
}

#[test]
fn a_late_copy_of_the_syn_changes_nothing() {
    let mut rig = Rig::established();
    assert_eq!([rig.syn(), rig.syn_ack()], [Dropped; 2]);
    assert_eq!(rig.ended(), []);
}

#[test]
fn a_challenge_from_an_older_connection_is_answered_and_forgotten() {
    let mut rig = Rig::new(ROOMY);
    assert_eq!(rig.syn(), ForwardEmpty);
    assert_eq!(rig.send(ToClient, 777, &[]), Forward);
    rig.acknowledge(ToServer, 12345);
    assert_eq!(rig.rst(ToServer, 12345), ForwardEmpty);
    rig.establish();
    assert_eq!(rig.ended(), []);
}

#[test]
fn a_syn_cookie_cannot_be_redeemed_at_a_shifted_number() {
    let mut rig = Rig::open();
    let shifted_ack = Some(rig.seq(ToClient, 100));
    for payload in [&b""[..], b"data"] {
        let shifted = rig.send_with(ToServer, 100, payload, |segment| segment.ack = shifted_ack);
        assert_eq!(shifted, Dropped);
        for offset in [-3, -2, -1, 1, 2, 3] {
            let _ = rig.send(ToServer, offset, &b"dddd"[..payload.len()]);
            assert_eq!(rig.send(ToServer, offset, &[]), Dropped);
        }
    }
    assert_eq!(rig.released(), []);
    assert!(!rig.tracked().established);
}

#[test]
fn until_the_server_answers_the_first_bytes_are_always_sent_from_the_start() {
    let (mut rig, stream) = (Rig::open(), record(100));
    for range in [0..1, 1..2, 2..50, 50..60] {
        assert_eq!(rig.part(&stream, range), Taken);
    }
    assert_eq!(rig.released(), [(0, 1), (0, 2), (0, 50), (0, 60)]);
}

/// Any other segment might start at the number that redeems the previous minute's cookie.
#[test]
fn until_the_server_answers_it_gets_only_the_first_packet() {
    let (mut rig, stream) = (Rig::open(), record(9000));
    for range in [5000..6000, 0..2500, 2500..3000] {
        assert_eq!(rig.part(&stream, range), Taken);
    }
    assert_eq!(rig.fin(ToServer, 1 << 20, &[]), Taken);
    rig.wait_ms(1000);
    assert_eq!(rig.released(), [(0, 1000)]);
    rig.acknowledge(ToServer, 1000);
    let fin = (1 << 20, (1 << 20) + 1);
    assert_eq!(rig.released(), [(1000, 3000), (5000, 6000), fin]);
}

#[test]
fn the_servers_answer_releases_no_unapproved_record() {
    let (mut rig, stream) = (Rig::open(), record(3000));
    for range in [0..2000, 2000..3000] {
        assert_eq!(rig.part(&stream, range), Taken);
    }
    rig.acknowledge(ToServer, 1000);
    assert_eq!(rig.released(), [(0, 1000), (1000, 2000)]);
    rig.approve(0);
    assert_eq!(rig.released(), [(2000, 3000)]);
}

#[test]
fn the_servers_data_or_acknowledgement_establishes_the_flow() {
    let mut rig = Rig::open();
    let blind = rig.send_with(ToClient, 0, b"\x16", |segment| segment.ack = Some(77));
    assert_eq!((blind, rig.tracked().established), (Dropped, false));
    assert_eq!(rig.send(ToClient, 0, b"\x16"), Taken);
    assert!(rig.tracked().established);

    let mut rig = Rig::open();
    assert_eq!(rig.send(ToServer, 0, b"\x16"), Taken);
    rig.acknowledge(ToServer, 1);
    assert_eq!(rig.send(ToServer, 1, &[]), Forward);
    assert!(rig.tracked().established);
}

#[test]
fn a_segment_of_an_unknown_flow_is_refused() {
    let mut rig = Rig::new(ROOMY);
    for direction in Direction::BOTH {
        assert_eq!(rig.send(direction, 0, &record(50)), Refuse);
        assert_eq!(rig.send(direction, 0, &[]), Refuse);
    }
    assert_eq!(rig.syn_ack(), Refuse);
    assert_eq!((rig.gate.flows(), rig.released()), (0, vec![]));
}

#[test]
fn an_unfinished_handshake_times_out_however_often_the_syn_comes() {
    let mut rig = Rig::new(ROOMY);
    for _ in 0..3 {
        assert_eq!(rig.syn(), ForwardEmpty);
        rig.wait_ms(10_000);
    }
    rig.assert_reset(CloseReason::Idle);
}
