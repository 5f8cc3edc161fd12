use std::cell::Cell;
use std::rc::Rc;

use veilgate_agent::prove::FlowError;
use veilgate_gateway::prove::{SessionError, Shared};
use veilgate_protocol::prove::{MAX_FLOWS, PROOF_WINDOW, ToAgent, ToGateway};
use veilgate_tls::ContentType::{ApplicationData, Handshake};
use veilgate_tls::record::frame;

use crate::rig::{CLIENT, Rig, query};
use crate::wire::{Ends, Wire, written};

/// A connection with no agent, whose ClientHello has not been sent.
fn withheld_hello(rig: &mut Rig) -> (usize, Vec<u8>) {
    let mut wire = Wire::new(Ends::default(), None);
    let hello = written(&mut wire.client).remove(0).split_off(5);
    (rig.add(wire, CLIENT), hello)
}

#[test]
fn no_part_of_a_hello_goes_on_before_all_of_it_is_checked() {
    let mut rig = Rig::new();
    for (tail, is_released) in [(&[][..], true), (&[0][..], false)] {
        let (wire, hello) = withheld_hello(&mut rig);
        rig.wires[wire]
            .up
            .travelling
            .extend(hello[..100].chunks(50).map(|piece| frame(Handshake, piece)));
        rig.run();
        assert_eq!(rig.wires[wire].up.held(), 2);

        rig.wires[wire]
            .up
            .travelling
            .push_back(frame(Handshake, &[&hello[100..], tail].concat()));
        rig.run();
        assert_eq!(rig.wires[wire].client.is_established(), is_released);
        assert_eq!(rig.wires[wire].reset, !is_released);
    }
    assert_eq!(rig.counter("reset_bad_tls"), 1);
}

#[test]
fn a_silent_connection_is_reset() {
    let mut rig = Rig::new();
    let (wire, _) = withheld_hello(&mut rig);
    rig.wait(10);
    assert!(rig.wires[wire].reset);
}

#[test]
fn a_flood_of_unproved_records_resets_its_flow_alone() {
    let mut rig = Rig::new();
    let bystander = rig.connect();
    for (count, len) in [(4000, 17), (70, 16000)] {
        let wire = rig.connect();
        rig.wires[wire]
            .up
            .travelling
            .extend(vec![frame(ApplicationData, &vec![7; len]); count]);
        rig.run();
        assert!(rig.wires[wire].reset);
    }
    assert_eq!(rig.counter("reset_overload"), 2);
    assert!(rig.ask(bystander, "one.test"));
}

#[test]
fn one_client_cannot_use_up_a_workers_memory() {
    let mut rig = Rig::new();
    for _ in 0..20 {
        let wire = rig.add(Wire::new(Ends::default(), None), [10, 0, 0, 66].into());
        rig.wires[wire]
            .up
            .travelling
            .extend(vec![frame(ApplicationData, &[7; 16000]); 60]);
        rig.run();
    }
    assert_eq!(rig.counter("reset_overload"), 4);
    let wire = rig.connect();
    assert!(rig.ask(wire, "one.test"));
}

#[test]
fn proofs_past_the_window_end_the_session() {
    let mut rig = Rig::new();
    let (wire, other) = (rig.connect(), rig.connect());
    let tag = rig.wires[wire].tag.unwrap();
    rig.tamper_up = Box::new(move |message| {
        if let ToGateway::Record { flow, .. } = message {
            *flow = tag;
        }
        true
    });
    for index in [wire, other] {
        rig.wires[index].stalled = true;
        for _ in 0..=PROOF_WINDOW / 2 {
            rig.write(index, &query("one.test")).unwrap();
        }
    }
    rig.run();
    assert!(matches!(rig.gateway_error, Some(SessionError::Protocol(_))));
}

#[test]
fn correlations_count_against_the_gateways_memory() {
    let mut rig = Rig::unconnected(Shared::with_memory_limit(1 << 20));
    rig.block("blocked.test");
    rig.start_session();
    if rig.prover.is_ready(0) {
        rig.connect();
    }
    assert!(matches!(rig.gateway_error, Some(SessionError::Evicted)));
    assert_eq!(
        (
            rig.counter("proof_memory_bytes"),
            rig.counter("openings_verified")
        ),
        (0, 0)
    );
}

#[test]
fn both_ends_bound_an_agents_flows() {
    let mut rig = Rig::new();
    let turned_away = Rc::new(Cell::new(0));
    let count = turned_away.clone();
    rig.tamper_down = Box::new(move |message| {
        count.set(count.get() + usize::from(matches!(message, ToAgent::Gone { .. })));
        true
    });
    // The gateway keeps each claim, as it hears of neither an opening nor a close.
    rig.tamper_up = Box::new(|message| matches!(message, ToGateway::Claim { .. }));
    for _ in 0..=MAX_FLOWS {
        let mut wire = Wire::new(Ends::default(), Some(rig.prover.open(0).unwrap()));
        wire.reports_handshake = false;
        let wire = rig.add(wire, CLIENT);
        rig.prover.close(rig.wires[wire].tag.unwrap());
        rig.run();
    }
    assert_eq!(turned_away.get(), 1);

    for _ in 0..MAX_FLOWS {
        rig.prover.open(0).unwrap();
    }
    assert!(matches!(rig.prover.open(0), Err(FlowError::Overload)));
}
