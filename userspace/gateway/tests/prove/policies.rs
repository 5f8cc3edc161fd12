use std::cell::Cell;
use std::net::IpAddr;
use std::rc::Rc;

use veilgate_agent::prove::Error;
use veilgate_gateway::prove::Shared;
use veilgate_protocol::prove::{CHUNK, MAX_POLICY, ToAgent, ToGateway};
use veilgate_statements::names::NameSet;

use crate::rig::{Rig, query, wire_name};
use crate::wire::Ends;

fn allows(rig: &Rig, name: &str) -> bool {
    rig.prover.allows(0, &wire_name(name)).unwrap()
}

/// Hashed labels, so that no encoding makes the list small.
fn long_list() -> String {
    let label = |index: u32| {
        u128::from_le_bytes(
            *openssl::sha::sha256(&index.to_le_bytes())
                .first_chunk()
                .unwrap(),
        )
    };
    (0..20_000)
        .map(|index| format!("{:x}.test\n", label(index)))
        .collect()
}

#[test]
fn a_change_reaches_the_agent_and_its_open_flows() {
    let mut rig = Rig::new();
    let wire = rig.connect();
    rig.block("other.test");
    assert!(!allows(&rig, "other.test"));
    assert!(rig.ask(wire, "blocked.test"));
}

#[test]
fn the_same_names_keep_their_tree() {
    let mut rig = Rig::new();
    rig.block("# written differently\nBLOCKED.test\n");
    assert_eq!(rig.trees_built, 1);
}

#[test]
fn a_download_is_windowed_and_proofs_go_on_meanwhile() {
    let mut rig = Rig::new();
    let wire = rig.connect();
    let requests = Rc::new(Cell::new(0));
    let count = requests.clone();
    rig.tamper_up = Box::new(move |message| {
        count.set(count.get() + usize::from(matches!(message, ToGateway::Fetch { .. })));
        true
    });
    rig.control_stalled = true;
    rig.block(&long_list());
    assert_eq!(requests.get(), 4);

    rig.control_stalled = false;
    rig.slow_builds = Some(Vec::new());
    assert!(rig.ask(wire, "one.test"));
    assert!(requests.get() > (20_000 * 16) / CHUNK);
    rig.finish_builds();
    assert!(!allows(&rig, long_list().lines().last().unwrap()));
}

#[test]
fn a_query_keeps_the_policy_under_which_it_was_sent() {
    let mut rig = Rig::new();
    let wire = rig.connect();
    rig.wires[wire].stalled = true;
    // More than a window, so that some are not even proved before the switch.
    for _ in 0..20 {
        rig.write(wire, &query("soon.test")).unwrap();
    }
    rig.block("soon.test");
    assert!(!allows(&rig, "soon.test"));
    rig.wires[wire].stalled = false;
    rig.run();
    assert_eq!(rig.wires[wire].delivered, query("soon.test").repeat(20));
}

#[test]
fn a_replaced_policy_is_valid_until_the_grace_ends() {
    let mut rig = Rig::new();
    let wire = rig.connect();
    rig.slow_builds = Some(Vec::new());
    rig.block("soon.test");
    rig.wait(29);
    assert!(rig.ask(wire, "soon.test"));
    rig.wait(1);
    assert!(!rig.ask(wire, "soon.test") && rig.wires[wire].reset);
    assert_eq!(rig.counter("reset_stale_policy"), 1);

    rig.finish_builds();
    let wire = rig.connect();
    assert!(rig.ask(wire, "one.test"));
}

#[test]
fn a_proof_sent_within_the_grace_does_not_outlast_it() {
    let mut rig = Rig::new();
    let wire = rig.connect();
    rig.wires[wire].stalled = true;
    rig.ask(wire, "soon.test");
    rig.block("soon.test");
    rig.wait(30);
    rig.wires[wire].stalled = false;
    rig.run();
    assert!(rig.wires[wire].reset && rig.wires[wire].delivered.is_empty());
}

#[test]
fn a_replaced_policy_is_not_valid_after_the_switch() {
    let mut rig = Rig::new();
    let wire = rig.connect();
    rig.slow_builds = Some(Vec::new());
    rig.block("soon.test");
    rig.to_gateway.push_back(ToGateway::Switched { serial: 1 });
    assert!(!rig.ask(wire, "soon.test"));
    assert_eq!(rig.counter("reset_stale_policy"), 1);
}

#[test]
fn a_new_session_has_no_grace() {
    let mut rig = Rig::new();
    rig.end_session();
    rig.block("other.test");
    rig.slow_builds = Some(Vec::new());
    rig.start_session();
    assert!(!rig.prover.is_ready(0) && !allows(&rig, "blocked.test"));
    rig.finish_builds();
    assert!(rig.prover.is_ready(0) && allows(&rig, "blocked.test"));
}

#[test]
fn a_flow_is_held_to_the_rule_for_its_own_address() {
    let strict_address = IpAddr::from([10, 0, 1, 2]);
    let mut rig = Rig::new();
    rig.reload(&[
        rig.rule("strict", "10.0.1.0/24", "games.test"),
        rig.rule("all", "0.0.0.0/0", "blocked.test"),
    ]);

    // An agent that takes no notice of the correction.
    rig.tamper_down = Box::new(|message| !matches!(message, ToAgent::Offers(_)));
    let (strict, lenient) = (
        rig.connect_with(Ends::default(), strict_address),
        rig.connect(),
    );
    assert!(rig.ask(lenient, "games.test") && !rig.ask(strict, "games.test"));
    assert_eq!(rig.counter("reset_stale_policy"), 1);

    rig.tamper_down = Box::new(|_| true);
    let guessed = rig.connect_with(Ends::default(), strict_address);
    assert!(rig.lost.contains(&rig.wires[guessed].tag.unwrap()));
    let corrected = rig.connect_with(Ends::default(), strict_address);
    assert!(!allows(&rig, "games.test") && rig.ask(corrected, "blocked.test"));
}

#[test]
fn removing_the_rule_resets_its_flows_and_allows_all() {
    let mut rig = Rig::new();
    let wire = rig.connect();
    rig.reload(&[]);
    assert!(rig.wires[wire].reset);
    assert!(rig.prover.is_ready(0) && allows(&rig, "blocked.test"));
}

#[test]
fn the_agent_slows_a_gateway_that_keeps_changing_its_policy() {
    let mut rig = Rig::new();
    for round in 0..20 {
        rig.block(&format!("{round}.test"));
    }
    rig.end_session();
    rig.start_session();
    rig.wait(19);
    assert_eq!(rig.trees_built, 8);
    rig.wait(1);
    assert_eq!(rig.trees_built, 9);
    assert!(!allows(&rig, "19.test"));
}

fn agent_error_under(tamper: fn(&mut ToAgent)) -> Error {
    let mut rig = Rig::unconnected(Shared::default());
    rig.block("blocked.test");
    rig.tamper_down = Box::new(move |message| {
        tamper(message);
        true
    });
    rig.start_session();
    assert_eq!(rig.prover.allows(0, &wire_name("one.test")), None);
    rig.agent_error.unwrap()
}

#[test]
fn the_agent_refuses_a_policy_that_is_not_as_offered() {
    let other_names = agent_error_under(|message| {
        if let ToAgent::Chunk { bytes, .. } = message {
            let name = wire_name("blacked.test");
            *bytes = NameSet::new([(&name[..], true, true)].into_iter()).encode();
        }
    });
    assert!(matches!(other_names, Error::WrongPolicy));

    let other_salt = agent_error_under(|message| {
        if let ToAgent::Offers(offers) = message {
            offers.policies[0].as_mut().unwrap().salt[0] ^= 1;
        }
    });
    assert!(matches!(other_salt, Error::WrongPolicy));

    let longer = agent_error_under(|message| {
        if let ToAgent::Chunk { bytes, .. } = message {
            bytes.push(0);
        }
    });
    assert!(matches!(longer, Error::Protocol(_)));

    let huge = agent_error_under(|message| {
        if let ToAgent::Offers(offers) = message {
            offers.policies[0].as_mut().unwrap().size = MAX_POLICY + 1;
        }
    });
    assert!(matches!(huge, Error::PolicyTooLarge(_)));
}
