//! What a mode can ask for besides a verdict, and adoption.

use std::time::Duration;

use crate::rig::*;

#[test]
fn an_approval_counts_neither_in_advance_nor_for_the_other_direction() {
    let mut rig = Rig::established();
    rig.approve(0);
    assert_eq!(rig.send(ToServer, 0, &record(100)), Taken);
    rig.approve(1);
    rig.answer(|answers, flow| answers.approve(flow, ToClient, 0));
    assert_eq!(rig.released(), []);
}

#[test]
fn skipped_records_pass_unseen_and_keep_their_numbers() {
    let (mut rig, stream) = (Rig::established(), records(&[100; 5]));
    assert_eq!(rig.part(&stream, 0..100), Taken);
    rig.answer(|answers, flow| answers.skip(flow, ToServer, 101));
    assert_eq!(rig.part(&stream, 100..500), Taken);
    assert_eq!((rig.shown(), rig.released()), (vec![0, 3, 4], vec![]));
    rig.approve(0);
    assert_eq!(rig.released(), [(0, 300)]);
}

#[test]
fn stopping_releases_what_is_held_and_spares_the_other_direction() {
    let mut rig = Rig::established();
    assert_eq!(rig.fin(ToClient, 0, &records(&[100, 100])), Taken);
    assert_eq!(rig.send(ToServer, 0, &record(50)), Taken);
    rig.answer(|answers, flow| answers.stop_policing(flow, ToClient));
    assert_eq!(rig.released(), [(0, 201)]);
    assert_eq!(rig.tracked().unpoliced, [false, true]);
    assert_eq!(
        rig.send(ToClient, 0, b"parked before the wire knew"),
        Forward
    );
}

#[test]
fn a_direction_goes_to_the_wire_only_once_the_flow_is_established() {
    let mut rig = Rig::open();
    rig.answer(|answers, flow| answers.stop_policing(flow, ToClient));
    assert_eq!(rig.tracked().unpoliced, [false, false]);
    assert_eq!(rig.send(ToClient, 0, b"greeting"), Forward);
    assert_eq!(rig.tracked().unpoliced, [false, true]);
}

#[test]
fn the_timer_fires_once_at_its_latest_setting_unless_cancelled() {
    let mut rig = Rig::established();
    let set = |rig: &mut Rig, milliseconds| {
        let at = rig.now + Duration::from_millis(milliseconds);
        rig.answer(|answers, flow| answers.set_timer(flow, at));
    };
    set(&mut rig, 10);
    set(&mut rig, 50);
    rig.wait_ms(49);
    assert_eq!(rig.judge(|judge| judge.timers), 0);
    rig.wait_ms(1);
    assert_eq!(rig.judge(|judge| judge.timers), 1);
    set(&mut rig, 10);
    rig.answer(|answers, flow| answers.cancel_timer(flow));
    rig.wait_ms(1000);
    assert_eq!(rig.judge(|judge| judge.timers), 1);
}

fn adopt(rig: &mut Rig) -> Option<FlowId> {
    let FlowKey { client, server } = rig.key;
    let info = FlowInfo {
        client,
        server,
        rule: 7,
    };
    let positions = rig.starts.map(|seq| Position { seq, number: 40 });
    rig.gate.adopt(&info, positions, rig.now)
}

#[test]
fn an_adopted_flow_is_policed_from_its_position_on() {
    let mut rig = Rig::new(ROOMY);
    assert!(adopt(&mut rig).is_some());
    assert!(rig.tracked().established);
    assert_eq!(rig.send(ToServer, 0, &record(100)), Taken);
    assert_eq!((rig.shown(), rig.released()), (vec![40], vec![]));
    assert_eq!(adopt(&mut rig), None);
    rig.approve(40);
    assert_eq!(rig.released(), [(0, 100)]);
}

#[test]
fn bytes_from_before_the_adoption_pass_until_they_are_acknowledged() {
    let mut rig = Rig::new(ROOMY);
    assert!(adopt(&mut rig).is_some());
    let straddling = [&[0; 30], &record(100)[..]].concat();
    rig.acknowledge(ToServer, -30);
    assert_eq!(rig.send(ToServer, -30, &straddling), Taken);
    assert_eq!(rig.released(), [(-30, 0)]);
    rig.acknowledge(ToServer, 0);
    assert_eq!(rig.send(ToServer, -30, &straddling), Taken);
    assert_eq!(rig.released(), []);
}
