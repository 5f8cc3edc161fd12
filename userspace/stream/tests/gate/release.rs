//! Which bytes leave, and when.

use crate::rig::*;

#[test]
fn a_small_record_leaves_whole_in_one_packet_once_approved() {
    let mut rig = Rig::established();
    assert_eq!(rig.send(ToServer, 0, &record(150)), Taken);
    rig.judge(|judge| assert_eq!(judge.shown, [(ToServer, 0, record(150))]));
    rig.wait_ms(99);
    assert_eq!(rig.released(), []);
    rig.approve(0);
    assert_eq!(rig.gate.wire().sent[0].bytes, record(150));
    assert_eq!(rig.released(), [(0, 150)]);
}

#[test]
fn records_behind_a_held_one_keep_their_order_and_leave_together() {
    let (mut rig, stream) = (Rig::established(), records(&[100, 100, 100]));
    for start in [0, 100, 200] {
        assert_eq!(rig.part(&stream, start..start + 100), Taken);
    }
    assert_eq!(rig.shown(), [0, 1, 2]);
    rig.approve(1);
    assert_eq!(rig.released(), []);
    rig.approve(0);
    assert_eq!(rig.released(), [(0, 200)]);
}

#[test]
fn an_unfinished_record_goes_on_at_once_but_for_its_last_packet() {
    let (mut rig, stream) = (Rig::established(), record(3000));
    for start in [0, 1000, 2000] {
        assert_eq!(rig.part(&stream, start..start + 1000), Taken);
    }
    assert_eq!(rig.released(), [(0, 1000), (1000, 2000)]);
    rig.approve(0);
    assert_eq!(rig.released(), [(2000, 3000)]);
}

#[test]
fn a_packet_is_split_after_its_approved_records() {
    let mut rig = Rig::established();
    assert_eq!(rig.send(ToClient, 0, &records(&[127, 900])), Taken);
    rig.answer(|answers, flow| answers.approve(flow, ToClient, 0));
    assert_eq!(rig.released(), [(0, 127)]);
}

#[test]
fn a_slow_verdict_holds_only_the_last_byte_of_each_record() {
    let (mut rig, stream) = (Rig::established(), records(&[100, 100, 100]));
    assert_eq!(rig.part(&stream, 0..250), Taken);
    rig.wait_ms(100);
    assert_eq!(rig.released(), [(0, 99), (100, 199), (200, 250)]);
    rig.approve(0);
    assert_eq!(rig.released(), [(99, 100)]);
}

#[test]
fn a_long_backlog_that_keeps_moving_is_never_cut_up() {
    let mut rig = Rig::established();
    assert_eq!(rig.send(ToServer, 0, &records(&[100; 10])), Taken);
    for number in 0..10 {
        rig.wait_ms(90);
        rig.approve(number as u64);
        assert_eq!(rig.released(), [(100 * number, 100 * number + 100)]);
    }
}

#[test]
fn bytes_past_a_gap_go_on_and_the_filler_waits_for_all_that_it_completes() {
    let (mut rig, stream) = (Rig::established(), records(&[100, 100, 100]));
    assert_eq!(rig.part(&stream, 50..300), Taken);
    assert_eq!((rig.released(), rig.shown()), (vec![(50, 300)], vec![]));
    assert_eq!(rig.part(&stream, 0..50), Taken);
    assert_eq!((rig.released(), rig.shown()), (vec![], vec![0, 1, 2]));
    rig.approve(0);
    rig.approve(1);
    rig.wait_ms(1000);
    assert_eq!(rig.released(), [(0, 49)]);
    rig.approve(2);
    assert_eq!(rig.released(), [(49, 50)]);
}

#[test]
fn bytes_past_a_gap_do_not_overtake_a_record_that_awaits_its_verdict() {
    let (mut rig, stream) = (Rig::established(), records(&[100, 100, 100]));
    assert_eq!(rig.part(&stream, 0..100), Taken);
    assert_eq!(rig.part(&stream, 200..300), Taken);
    assert_eq!(rig.released(), []);
    rig.approve(0);
    assert_eq!(rig.released(), [(0, 100), (200, 300)]);
}

#[test]
fn a_retransmission_repeats_only_what_was_released() {
    let (mut rig, stream) = (Rig::established(), records(&[100, 100]));
    assert_eq!(rig.part(&stream, 0..200), Taken);
    assert_eq!(rig.part(&stream, 0..200), Taken);
    assert_eq!((rig.released(), rig.shown()), (vec![], vec![0, 1]));
    rig.approve(0);
    assert_eq!(rig.part(&stream, 40..200), Taken);
    rig.approve(1);
    assert_eq!(rig.released(), [(0, 100), (100, 200), (40, 100)]);
}

#[test]
fn a_retransmission_keeps_its_place_among_held_bytes() {
    let (mut rig, stream) = (Rig::established(), records(&[100; 4]));
    assert_eq!(rig.part(&stream, 0..200), Taken);
    rig.approve(0);
    for range in [0..50, 200..300, 50..60, 300..400] {
        assert_eq!(rig.part(&stream, range), Taken);
    }
    assert_eq!(rig.released(), [(0, 100)]);
    rig.acknowledge(ToServer, 20);
    assert_eq!(rig.send(ToServer, 400, &[]), Forward);
    rig.answer(|answers, flow| (1..4).for_each(|number| answers.approve(flow, ToServer, number)));
    let in_order = [(100, 200), (20, 50), (200, 300), (50, 60), (300, 400)];
    assert_eq!(rig.released(), in_order);
}

#[test]
fn retransmissions_wait_neither_for_a_slow_verdict_nor_without_bound() {
    let (mut rig, stream) = (Rig::established(), records(&[4000, 100]));
    assert_eq!(rig.part(&stream, 0..4100), Taken);
    rig.approve(0);
    let taken = (0..4000).map(|_| rig.part(&stream, 0..1));
    assert_eq!(taken.filter(|&outcome| outcome == Taken).count(), 2047);
    assert_eq!(rig.released(), [(0, 4000)]);
    rig.wait_ms(100);
    assert_eq!(rig.released().len(), 2048);
}

#[test]
fn a_filler_does_not_overtake_the_bytes_that_came_before_it() {
    let (mut rig, stream) = (Rig::established(), records(&[100; 4]));
    for range in [0..100, 200..300, 100..200, 300..400] {
        assert_eq!(rig.part(&stream, range), Taken);
    }
    rig.approve(0);
    assert_eq!(rig.released(), [(0, 100), (200, 300)]);
    rig.approve(1);
    assert_eq!(rig.released(), [(100, 199)]);
    rig.approve(2);
    assert_eq!(rig.released(), [(199, 200)]);
}

#[test]
fn held_bytes_leave_under_the_latest_headers() {
    let mut rig = Rig::established();
    assert_eq!(rig.send(ToServer, 0, &record(100)), Taken);
    assert_eq!(rig.send(ToServer, 0, &record(100)), Taken);
    let latest = rig.serial;
    assert_eq!(rig.send(ToServer, 1 << 30, b"stray"), Dropped);
    rig.approve(0);
    assert_eq!(rig.gate.wire().sent[0].envelope.serial, latest);
}

#[test]
fn a_differing_retransmission_resets_whether_held_released_or_past_a_gap() {
    for (first, approve) in [(0..100, false), (0..100, true), (50..100, false)] {
        let (mut rig, mut stream) = (Rig::established(), record(100));
        assert_eq!(rig.part(&stream, first), Taken);
        if approve {
            rig.approve(0);
        }
        rig.released();
        stream[99] ^= 1;
        assert_eq!(rig.part(&stream, 0..100), Dropped);
        assert_eq!(rig.released(), []);
        rig.assert_reset(CloseReason::DifferingRetransmission);
    }
}

#[test]
fn acknowledged_bytes_are_never_sent_again() {
    let (mut rig, mut stream) = (Rig::established(), record(100));
    assert_eq!(rig.part(&stream, 0..60), Taken);
    rig.acknowledge(ToServer, 40);
    stream[20] ^= 1;
    assert_eq!(rig.part(&stream, 0..80), Taken);
    assert_eq!(rig.released(), [(0, 60), (40, 80)]);
    assert_eq!(rig.part(&stream, 80..100), Taken);
    rig.judge(|judge| assert_eq!(judge.shown[0].2, record(100)));
}

#[test]
fn a_keepalive_or_stale_retransmission_becomes_an_empty_probe() {
    let mut rig = Rig::established();
    assert_eq!(rig.send(ToServer, 0, &record(100)), Taken);
    rig.approve(0);
    rig.acknowledge(ToServer, 100);
    assert_eq!(rig.send(ToServer, 99, b"?"), Dropped);
    assert_eq!(rig.send(ToServer, 0, &record(100)), Dropped);
    assert_eq!(rig.released(), [(0, 100), (99, 99), (99, 99)]);
    assert_eq!(rig.ended(), []);
}

#[test]
fn a_zero_window_probe_is_ordinary_data() {
    let (mut rig, stream) = (Rig::established(), record(100));
    assert_eq!(rig.part(&stream, 0..98), Taken);
    rig.acknowledge(ToServer, 98);
    for probe in [98..99, 98..99, 99..100] {
        assert_eq!(rig.part(&stream, probe), Taken);
    }
    assert_eq!(rig.released(), [(0, 98), (98, 99), (98, 99)]);
}

#[test]
fn data_far_outside_the_window_is_dropped() {
    let mut rig = Rig::established();
    for offset in [4 << 20, i64::from(i32::MAX), -(5 << 20), 1 << 31] {
        assert_eq!(rig.send(ToServer, offset, b"x"), Dropped);
    }
    assert_eq!((rig.released(), rig.ended()), (vec![], vec![]));
    assert_eq!(rig.gate.memory(), 0);
}

#[test]
fn a_record_may_straddle_the_wrap_of_sequence_numbers() {
    let (mut rig, stream) = (Rig::new(ROOMY), record(100));
    rig.starts[0] = u32::MAX - 49;
    rig.establish();
    assert_eq!(rig.part(&stream, 60..100), Taken);
    assert_eq!(rig.part(&stream, 0..60), Taken);
    assert_eq!(rig.released(), [(60, 100)]);
    rig.approve(0);
    assert_eq!(rig.released(), [(0, 60)]);
}

#[test]
fn the_gate_still_holds_after_four_gibibytes() {
    let (mut rig, chunk) = (Rig::established(), records(&[1 << 14; 64]));
    rig.answer(|answers, flow| answers.skip(flow, ToServer, 1 << 32));
    let mut offset = 0;
    while offset < 1 << 32 {
        assert_eq!(rig.send(ToServer, offset, &chunk), Taken);
        offset += chunk.len() as i64;
        rig.acknowledge(ToServer, offset);
        assert_eq!(rig.released().len(), 1);
    }
    assert!(rig.gate.memory() < 2 * chunk.len());
    assert_eq!(rig.send(ToServer, offset, &record(100)), Taken);
    assert_eq!((rig.released(), rig.shown()), (vec![], vec![1 << 18]));
}

#[test]
fn urgent_data_resets_even_in_an_empty_segment() {
    for payload in [&b""[..], b"\x17"] {
        let mut rig = Rig::established();
        let urgent = rig.send_with(ToServer, 0, payload, |segment| segment.urgent = true);
        assert_eq!((urgent, rig.released()), (Dropped, vec![]));
        rig.assert_reset(CloseReason::UrgentData);
    }
}

#[test]
fn a_stream_that_is_not_tls_resets() {
    for start in [b"GET /", b"\x17\x03\x03\xff\xff"] {
        let mut rig = Rig::established();
        assert_eq!(rig.send(ToServer, 0, start), Taken);
        assert_eq!(rig.released(), []);
        rig.assert_reset(CloseReason::NotTls);
    }
}

#[test]
fn an_acknowledgement_of_held_or_unseen_bytes_resets() {
    for acknowledged in [1, 100, 1 << 30] {
        let mut rig = Rig::established();
        assert_eq!(rig.send(ToServer, 0, &record(100)), Taken);
        rig.acknowledge(ToServer, acknowledged);
        assert_eq!(rig.send(ToServer, 100, &record(100)), Dropped);
        assert_eq!(rig.released(), []);
        rig.assert_reset(CloseReason::FalseAcknowledgement);
    }
}

#[test]
fn data_without_the_ack_flag_is_dropped() {
    let mut rig = Rig::established();
    assert_eq!(
        rig.send_with(ToServer, 0, b"\x17", |segment| segment.ack = None),
        Dropped
    );
    assert_eq!(rig.released(), []);
}
