use std::sync::Arc;

use veilgate_gateway::prove::{
    EQUAL_SHARE, Output, Policies, Session, SessionError, SessionId, Shared,
};
use veilgate_protocol::prove::{MAX_FLOWS, ToAgent, ToGateway};

use crate::rig::{CLIENT, Rig};

const BUDGET: usize = 96 << 20;
/// A correlation takes 16 bytes.
const PER_MIB: usize = 1 << 16;

fn id(serial: u64) -> SessionId {
    SessionId { thread: 1, serial }
}

/// Another agent's session, which makes correlations and uses none.
fn hoard(rig: &mut Rig, serial: u64, mebibytes: usize) -> Result<Session, SessionError> {
    let policies = Arc::new(Policies::compile(&[], None).unwrap());
    let mut session = Session::new(id(serial), 1, CLIENT, [9; 32], policies, rig.shared.clone());
    let mut prover = veilgate_vole::Prover::new([9; 32]);
    prover.reserve(mebibytes * PER_MIB);
    loop {
        while let Some(output) = session.poll_output() {
            match output {
                Output::Agent(ToAgent::Engine(bytes)) => prover.receive(&bytes).unwrap(),
                Output::Evict(other) => rig.evicted.push(other),
                other => panic!("{other:?}"),
            }
        }
        match prover.poll_message() {
            Some(bytes) => session.receive(ToGateway::Engine(bytes), rig.now)?,
            None => return Ok(session),
        }
    }
}

fn small_gateway() -> Rig {
    let mut rig = Rig::unconnected(Shared::with_memory_limit(BUDGET));
    rig.block("blocked.test");
    rig
}

#[test]
fn the_largest_hoard_makes_room_for_an_honest_agent() {
    let mut rig = small_gateway();
    let _smaller = hoard(&mut rig, 1, 30).unwrap();
    let mut largest = hoard(&mut rig, 2, 55).unwrap();
    assert_eq!(rig.evicted, []);

    rig.start_session();
    let wire = rig.connect();
    assert!(rig.ask(wire, "one.test"));
    assert_eq!(rig.evicted, [id(2)]);

    // It gets no further while the order to end it is on its way.
    let refusal = largest.receive(ToGateway::Switched { serial: 0 }, rig.now);
    assert!(matches!(refusal, Err(SessionError::Evicted)));
    let held = rig.counter("proof_memory_bytes");
    drop(largest);
    assert_eq!(rig.counter("proof_memory_bytes"), held);
    assert!(held < BUDGET as u64);
}

#[test]
fn a_hoarder_ends_itself_and_not_an_honest_agent() {
    let mut rig = small_gateway();
    rig.start_session();
    let wire = rig.connect();
    let held = rig.counter("proof_memory_bytes");
    assert!(matches!(
        hoard(&mut rig, 1, 100),
        Err(SessionError::Evicted)
    ));
    assert_eq!(rig.evicted, []);
    assert_eq!(rig.counter("proof_memory_bytes"), held);
    assert!(rig.ask(wire, "one.test"));
}

#[test]
fn an_idle_agent_holds_no_more_than_an_equal_share() {
    let mut rig = Rig::new();
    assert!((1..=EQUAL_SHARE as u64).contains(&rig.counter("proof_memory_bytes")));
    let wire = rig.connect();
    let held = rig.counter("proof_memory_bytes");
    assert!(held <= EQUAL_SHARE as u64, "{held} after an opening");
    assert!(rig.ask(wire, "one.test"));
    assert!(rig.counter("proof_memory_bytes") <= EQUAL_SHARE as u64);
}

#[test]
fn one_agents_waiting_proofs_are_bounded() {
    let mut rig = Rig::new();
    // Each opening waits for client records that never come.
    rig.tamper_up = Box::new(|message| {
        if let ToGateway::Opening { shape, .. } = message {
            shape.client_records += 1;
        }
        true
    });
    let mut most = 0;
    while rig.gateway_error.is_none() && rig.wires.len() < MAX_FLOWS {
        most = rig.counter("proof_memory_bytes") >> 20;
        rig.connect();
    }
    assert!(matches!(rig.gateway_error, Some(SessionError::Overload)));
    assert!((160..224).contains(&most), "{most} MiB");
    assert_eq!(rig.counter("proof_memory_bytes"), 0);
}
