use std::sync::mpsc;

use openssl::bn::BigNum;
use openssl::ssl::SslVerifyMode;
use veilgate_agent::prove::FlowError;
use veilgate_protocol::prove::{MAX_BACKLOG, ToGateway};
use veilgate_tls::ContentType::{ApplicationData, Handshake};
use veilgate_tls::{InnerPlaintext, Suite, TrafficKeys};

use crate::rig::{CLIENT, Rig, query, wire_name};
use crate::wire::{Ends, Wire};

#[test]
fn every_suite_carries_queries_and_closes() {
    let mut rig = Rig::new();
    for suite in Suite::ALL {
        let mut ends = Ends::default();
        ends.server.set_ciphersuites(suite.name()).unwrap();
        let wire = rig.connect_with(ends, CLIENT);
        assert!(
            rig.ask(wire, "one.test") && rig.ask(wire, "Two.Test"),
            "{suite:?}"
        );
        assert!(rig.wires[wire].down.unpoliced);

        rig.wires[wire].client.close();
        rig.flush_client(wire).unwrap();
        rig.prover.close(rig.wires[wire].tag.unwrap());
        rig.run();
        assert!(rig.wires[wire].server.peer_closed() && !rig.wires[wire].reset);
    }
    assert_eq!(
        (
            rig.counter("openings_verified"),
            rig.counter("records_verified")
        ),
        (3, 9)
    );
    assert_eq!(rig.lost, []);
}

#[test]
fn a_retried_handshake_with_a_client_certificate_opens() {
    let (mut rig, mut ends) = (Rig::new(), Ends::default());
    ends.client.set_groups_list("X25519:P-256").unwrap();
    ends.server.set_groups_list("P-256").unwrap();
    ends.server
        .set_verify_callback(SslVerifyMode::PEER, |_, _| true);
    let wire = rig.connect_with(ends, CLIENT);
    assert!(rig.ask(wire, "one.test"));
    assert!(rig.wires[wire].server.ssl().peer_certificate().is_some());
}

#[test]
fn the_agent_follows_key_updates_and_padding() {
    let (mut rig, mut ends) = (Rig::new(), Ends::default());
    let (sender, key_log) = mpsc::channel();
    ends.client
        .set_keylog_callback(move |_, line| sender.send(line.to_owned()).unwrap());
    let wire = rig.connect_with(ends, CLIENT);
    let line = key_log
        .try_iter()
        .find(|line| line.starts_with("CLIENT_TRAFFIC_SECRET_0"))
        .unwrap();
    let secret = BigNum::from_hex_str(line.rsplit(' ').next().unwrap()).unwrap();
    let mut keys = TrafficKeys::new(Suite::Aes128GcmSha256, &secret.to_vec_padded(32).unwrap());

    for padding in [0, 1, 100] {
        let contents = [
            (ApplicationData, query("one.test")),
            (Handshake, vec![24, 0, 0, 1, 0]),
        ];
        for (number, (content_type, content)) in (0..).zip(contents) {
            let record = keys.seal(
                number,
                &InnerPlaintext {
                    content,
                    content_type,
                    padding,
                },
            );
            rig.wires[wire].client.output().extend(record.unwrap());
        }
        keys = keys.next();
    }
    rig.flush_client(wire).unwrap();
    rig.run();
    assert_eq!(rig.wires[wire].delivered, query("one.test").repeat(3));
    assert_eq!(rig.counter("records_verified"), 6);
}

#[test]
fn a_query_costs_one_message_and_waits_for_it() {
    let mut rig = Rig::new();
    let wire = rig.connect();
    assert!(rig.ask(wire, "warm.test"));

    rig.write(wire, &query("one.test")).unwrap();
    let proof = rig.prover.poll_message().unwrap();
    assert!(matches!(proof, ToGateway::Record { .. }));
    assert_eq!(rig.prover.poll_message(), None);
    let later = rig.intercept();
    assert_eq!(rig.wires[wire].up.held(), 1);

    rig.to_gateway.push_back(proof);
    rig.to_gateway.extend(later);
    rig.run();
    assert!(rig.wires[wire].delivered.ends_with(&query("one.test")));
}

#[test]
fn the_first_query_follows_the_opening_without_a_word_from_the_gateway() {
    let mut rig = Rig::new();
    rig.control_stalled = true;
    let wire = rig.connect();
    rig.write(wire, &query("one.test")).unwrap();
    rig.run();
    assert_eq!(rig.wires[wire].up.held(), 2);
    assert!(!rig.wires[wire].server.is_established());

    rig.control_stalled = false;
    rig.run();
    assert_eq!(rig.wires[wire].delivered, query("one.test"));
}

#[test]
fn a_flow_whose_records_are_late_holds_up_no_other() {
    let mut rig = Rig::new();
    let (slow, fast) = (rig.connect(), rig.connect());
    rig.wires[slow].stalled = true;
    let queries: Vec<_> = (0..MAX_BACKLOG)
        .map(|index| query(&format!("{index}.test")))
        .collect();
    for query in &queries {
        rig.write(slow, query).unwrap();
    }
    assert!(!rig.prover.has_room(rig.wires[slow].tag.unwrap()));
    assert!(rig.ask(fast, "one.test"));
    assert_eq!(rig.wires[slow].delivered, b"");

    rig.wires[slow].stalled = false;
    rig.run();
    assert_eq!(rig.wires[slow].delivered, queries.concat());
}

#[test]
fn the_agent_keeps_a_blocked_query_off_the_wire() {
    let mut rig = Rig::new();
    assert_eq!(
        rig.prover.allows(0, &wire_name("www.BLOCKED.test")),
        Some(false)
    );
    assert_eq!(
        rig.prover.allows(0, &wire_name("unblocked.test")),
        Some(true)
    );
    let wire = rig.connect();
    assert!(matches!(
        rig.write(wire, &query("blocked.test")),
        Err(FlowError::Blocked)
    ));
}

#[test]
fn the_agent_gives_no_verdict_on_an_altered_or_repeated_record() {
    let mut rig = Rig::new();
    let wire = rig.connect();
    let tag = rig.wires[wire].tag.unwrap();
    rig.wires[wire].client.write(&query("one.test")).unwrap();
    let record = rig.wires[wire].client.output().clone();
    let mut altered = record.clone();
    altered[20] ^= 1;

    let is_bad_tag = |result| matches!(result, Err(FlowError::Tls(veilgate_tls::Error::BadTag)));
    assert!(is_bad_tag(rig.prover.sent(tag, &altered)));
    rig.prover.sent(tag, &record).unwrap();
    assert!(is_bad_tag(rig.prover.sent(tag, &record)));
}

#[test]
fn a_record_that_cannot_be_proved_loses_its_flow_alone() {
    let mut rig = Rig::new();
    let (bad, good) = (rig.connect(), rig.connect());
    rig.write(bad, &[query("one.test"), query("two.test")].concat())
        .unwrap();
    assert!(rig.ask(good, "one.test"));
    assert_eq!(rig.lost, [rig.wires[bad].tag.unwrap()]);
    assert_eq!(rig.wires[bad].delivered, b"");
}

#[test]
fn a_flow_that_the_gateway_does_not_police_needs_no_proofs() {
    let mut rig = Rig::new();
    let mut wire = Wire::new(Ends::default(), Some(rig.prover.open(0).unwrap()));
    (wire.up.unpoliced, wire.down.unpoliced) = (true, true);
    let wire = rig.add(wire, CLIENT);
    rig.write(wire, &query("one.test")).unwrap();
    assert_eq!(rig.prover.poll_message(), None);
    rig.run();
    assert_eq!(rig.wires[wire].delivered, query("one.test"));

    let policed = rig.connect();
    assert!(rig.ask(policed, "two.test"));
}
