//! The agent's messages, altered on their way. `selftests/cheat` sends false proofs outright.

use veilgate_gateway::prove::SessionError;
use veilgate_protocol::prove::{FlowTag, RecordKind, ToGateway};

use crate::rig::{CLIENT, Rig, query};
use crate::wire::{Ends, Wire};

fn assert_check_failed(rig: &Rig) {
    assert!(
        rig.gateway_error
            .as_ref()
            .is_some_and(SessionError::is_failed_check),
        "{:?}",
        rig.gateway_error
    );
    assert_eq!(rig.counter("checks_failed"), 1);
    assert!(
        rig.wires
            .iter()
            .all(|wire| wire.reset && wire.delivered.is_empty())
    );
}

#[test]
fn a_failed_check_resets_all_the_agents_flows_and_it_can_start_over() {
    let mut rig = Rig::new();
    let (wire, _bystander) = (rig.connect(), rig.connect());
    rig.tamper_up = Box::new(|message| {
        if let ToGateway::Record { proof, .. } = message {
            proof[100] ^= 1;
        }
        true
    });
    assert!(!rig.ask(wire, "one.test"));
    assert_check_failed(&rig);
    assert_eq!((rig.lost.len(), rig.counter("reset_session_ended")), (2, 2));
    assert_eq!(rig.counter("proof_memory_bytes"), 0);

    rig.tamper_up = Box::new(|_| true);
    rig.start_session();
    let wire = rig.connect();
    assert!(rig.ask(wire, "one.test"));
    assert_eq!(rig.trees_built, 1);
}

#[test]
fn a_proof_is_checked_against_the_record_on_the_wire() {
    let mut rig = Rig::new();
    let wire = rig.connect();
    rig.write(wire, &query("alocked.test")).unwrap();
    rig.wires[wire].up.travelling[0][5 + 2 + 12 + 1] ^= b'a' ^ b'b';
    rig.run();
    assert_check_failed(&rig);
}

#[test]
fn a_proof_holds_for_its_own_flow_alone() {
    let mut rig = Rig::new();
    let (proved, target) = (rig.connect(), rig.connect());
    let target_tag = rig.wires[target].tag.take().unwrap();
    rig.tamper_up = Box::new(move |message| {
        if let ToGateway::Record { flow, .. } = message {
            *flow = target_tag;
        }
        true
    });
    rig.write(target, &query("blocked.test")).unwrap();
    rig.ask(proved, "allowed.test");
    assert_check_failed(&rig);
}

#[test]
fn a_proof_holds_for_its_own_kind_of_record_alone() {
    let mut rig = Rig::new();
    let wire = rig.connect();
    rig.tamper_up = Box::new(|message| {
        if let ToGateway::Record { kind, .. } = message {
            *kind = RecordKind::Alert;
        }
        true
    });
    rig.ask(wire, "one.test");
    assert_check_failed(&rig);
}

#[test]
fn an_opening_must_cover_the_clients_finished() {
    let mut rig = Rig::new();
    rig.tamper_up = Box::new(|message| {
        if let ToGateway::Opening { shape, .. } = message {
            shape.client_records = 0;
        }
        true
    });
    rig.connect();
    assert_check_failed(&rig);
}

#[test]
fn no_record_is_proved_before_the_opening() {
    let mut rig = Rig::new();
    rig.tamper_up = Box::new(|message| {
        if let ToGateway::Opening { flow, proof, .. } = message.clone() {
            *message = ToGateway::Record {
                flow,
                kind: RecordKind::Alert,
                proof,
            };
        }
        true
    });
    let wire = rig.connect();
    assert!(matches!(rig.gateway_error, Some(SessionError::Protocol(_))));
    assert!(rig.wires[wire].reset && !rig.wires[wire].server.is_established());
}

#[test]
fn a_record_after_the_agent_has_let_go_resets_the_flow() {
    let mut rig = Rig::new();
    let wire = rig.connect();
    rig.prover.close(rig.wires[wire].tag.take().unwrap());
    rig.run();
    assert!(!rig.ask(wire, "blocked.test") && rig.wires[wire].reset);
    assert_eq!(rig.counter("reset_unclaimed"), 1);
}

#[test]
fn a_client_with_no_agent_is_held_and_then_reset() {
    let mut rig = Rig::new();
    let wire = rig.add(Wire::new(Ends::default(), None), CLIENT);
    assert!(!rig.ask(wire, "one.test"));
    rig.wait(2);
    assert!(!rig.wires[wire].reset);
    rig.wait(1);
    assert!(rig.wires[wire].reset && !rig.wires[wire].server.is_established());
    assert_eq!(rig.counter("reset_unclaimed"), 1);
}

#[test]
fn a_claim_with_no_opening_buys_only_the_openings_deadline() {
    let mut rig = Rig::new();
    let opened = rig.connect();
    rig.tamper_up = Box::new(|message| matches!(message, ToGateway::Claim { .. }));
    let wire = rig.connect();
    rig.wait(9);
    assert!(!rig.wires[wire].reset);
    rig.wait(1);
    assert!(rig.wires[wire].reset && !rig.wires[opened].reset);
    assert_eq!(rig.counter("reset_unopened"), 1);
    assert_eq!(rig.lost, [rig.wires[wire].tag.unwrap()]);
}

#[test]
fn messages_out_of_bounds_end_the_session() {
    let claim = |flow, resolver, len| ToGateway::Claim {
        flow: FlowTag(flow),
        resolver,
        hello_hash: vec![0; len],
    };
    for message in [
        claim(1, 0, 32),
        claim(2, 1, 32),
        claim(2, 0, 49),
        ToGateway::Watch { resolvers: vec![] },
        ToGateway::Switched { serial: 1 },
    ] {
        let mut rig = Rig::new();
        let wire = rig.connect();
        rig.to_gateway.push_back(message.clone());
        rig.run();
        assert!(
            matches!(rig.gateway_error, Some(SessionError::Protocol(_))),
            "{message:?}"
        );
        assert!(rig.wires[wire].reset);
    }
}
