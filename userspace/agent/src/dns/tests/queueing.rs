//! Pipelining, retries, time-outs, bounds and probes.

use std::iter;

use super::*;

fn numbered(number: usize) -> Message {
    query(&format!("n{number}.test."))
}

#[test]
fn clashing_ids_and_reordered_answers_reach_the_right_clients() {
    let mut stub = Stub::new();
    for client in 0..3 {
        stub.ask(client, &numbered(client as usize));
    }
    let sent: Vec<_> = iter::from_fn(|| stub.sent()).collect();
    for client in [2, 0, 1] {
        stub.receive(&one_address(sent[client].clone()));
        let (replied_to, reply) = stub.reply().unwrap();
        assert_eq!((replied_to as usize, reply.id), (client, 7));
        assert_eq!(reply.queries, numbered(client).queries);
    }
    assert!(stub.lookups.is_empty());
}

#[test]
fn an_answer_to_another_question_or_id_is_ignored() {
    let mut stub = Stub::new();
    stub.ask(0, &query("a.test."));
    let good = one_address(stub.sent().unwrap());
    let changes: [fn(&mut Message); 4] = [
        |response| response.metadata.id += 1,
        |response| response.metadata.message_type = hickory_proto::op::MessageType::Query,
        |response| response.queries = query("b.test.").queries,
        |response| response.queries[0].query_type = RecordType::AAAA,
    ];
    for change in changes {
        let mut response = good.clone();
        change(&mut response);
        stub.receive(&response);
        assert!(stub.reply().is_none());
    }
    stub.receive(&good);
    stub.receive(&good);
    assert_eq!(iter::from_fn(|| stub.reply()).count(), 1);
}

#[test]
fn an_id_in_flight_is_not_reused_when_the_counter_wraps() {
    let mut stub = Stub::with(0, 0);
    stub.ask(0, &query("slow.test."));
    let slow = stub.sent_bytes().unwrap();
    let asked = query("a.").to_vec().unwrap();
    for _ in 0..=u16::MAX {
        stub.ask_bytes(1, &asked, Transport::Udp);
        let mut response = stub.sent_bytes().unwrap();
        assert_ne!(response[..2], slow[..2]);
        response[2] |= 0x80;
        stub.lookups.receive(&response, stub.now);
        stub.lookups.next_reply().unwrap();
    }
}

#[test]
fn identical_queries_share_one_lookup() {
    let mut stub = Stub::new();
    let mut second = query("A.test.");
    second.metadata.id = 8;
    stub.ask(1, &query("a.test."));
    let sent = stub.sent().unwrap();
    stub.ask(2, &second);
    assert!(stub.sent().is_none());
    stub.receive(&one_address(sent));
    let replies = iter::from_fn(|| stub.reply())
        .map(|(client, reply)| (client, reply.id, reply.answers[0].name.to_ascii()));
    assert!(replies.eq([(1, 7, "a.test.".into()), (2, 8, "A.test.".into())]));
}

#[test]
fn a_lost_connection_is_retried_in_silence_but_not_for_ever() {
    let mut stub = Stub::new();
    stub.ask(0, &numbered(0));
    stub.ask(1, &numbered(1));
    for _ in 0..MAX_LOSSES {
        assert!(stub.reply().is_none());
        assert_eq!(iter::from_fn(|| stub.sent()).count(), 2);
        stub.lookups.connection_lost();
    }
    let (client, reply) = stub.reply().unwrap();
    assert_eq!(
        (client, error_of(&reply)),
        (0, (ResponseCode::ServFail, 23))
    );

    let response = one_address(stub.sent().unwrap());
    stub.receive(&response);
    assert_eq!(stub.reply().unwrap().1.answers.len(), 1);
}

#[test]
fn each_query_times_out_on_its_own_deadline() {
    let mut stub = Stub::new();
    let start = stub.now;
    stub.ask(0, &numbered(0));
    stub.sent().unwrap();
    stub.now += SECOND;
    stub.ask(1, &numbered(1));
    for client in 0..2 {
        let deadline = stub.lookups.deadline().unwrap();
        assert_eq!(deadline, start + TIMEOUT + client * SECOND);
        stub.lookups.expire(Failure::TimedOut, deadline);
        let (failed, reply) = stub.reply().unwrap();
        assert_eq!(
            (failed, error_of(&reply)),
            (client, (ResponseCode::ServFail, 22))
        );
        assert!(stub.reply().is_none());
    }
    assert!(stub.sent().is_none());
}

#[test]
fn nothing_is_sent_before_the_policy_is_known_or_once_it_blocks() {
    let mut stub = Stub::new();
    stub.blocked = None;
    for (client, name) in [(0, "a.test."), (1, "b.test."), (2, "c.test.")] {
        stub.ask(client, &query(name));
    }
    assert!(stub.sent().is_none() && stub.reply().is_none());

    stub.blocked = Some(vec![b"\x01a\x04test\0"]);
    stub.lookups.policy_changed(policy(&stub.blocked));
    let (client, reply) = stub.reply().unwrap();
    assert_eq!(
        (client, error_of(&reply)),
        (0, (ResponseCode::NXDomain, 15))
    );

    stub.blocked = Some(vec![b"\x01b\x04test\0"]);
    assert_eq!(stub.sent().unwrap().queries, query("c.test.").queries);
    assert_eq!(stub.reply().unwrap().0, 1);
}

#[test]
fn queues_are_bounded() {
    let mut stub = Stub::new();
    (0..MAX_LOOKUPS).for_each(|number| stub.ask(0, &numbered(number)));
    assert_eq!(iter::from_fn(|| stub.sent()).count(), MAX_IN_FLIGHT);
    let overloaded = (ResponseCode::ServFail, 0);
    assert_eq!(error_of(&stub.local(&numbered(MAX_LOOKUPS))), overloaded);

    (MAX_LOOKUPS..MAX_WAITERS).for_each(|_| stub.ask(0, &numbered(0)));
    assert!(stub.reply().is_none());
    assert_eq!(error_of(&stub.local(&numbered(0))), overloaded);
    assert_eq!(error_of(&stub.local(&query("blocked.test."))).1, 15);

    stub.lookups.fail_all(Failure::Unreachable);
    assert_eq!(iter::from_fn(|| stub.reply()).count(), MAX_WAITERS);
    assert_eq!(stub.resolve(&numbered(0), one_address).answers.len(), 1);
}

fn probe(stub: &mut Stub, allowed: &[&[u8]]) -> Option<(String, usize)> {
    let policy = |name: &[u8]| Some(allowed.contains(&name));
    stub.lookups.probe(policy, stub.now);
    let outgoing = stub.lookups.next_query(policy)?;
    assert!(outgoing.is_probe);
    let sent = Message::from_vec(&outgoing.bytes[2..]).unwrap();
    stub.receive(&one_address(sent.clone()));
    assert!(stub.reply().is_none());
    Some((sent.queries[0].name.to_ascii(), outgoing.bytes.len() - 2))
}

#[test]
fn a_probe_uses_the_first_allowed_name_and_pads_only_a_private_one() {
    let mut stub = Stub::new();
    let names: [&[u8]; 3] = [b"\x09localhost\0", b"\0", b"\x01a\x04test\0"];
    for _despite_the_cache in 0..2 {
        assert_eq!(probe(&mut stub, &names), Some(("localhost.".into(), 42)));
    }
    assert_eq!(probe(&mut stub, &names[1..]), Some((".".into(), 32)));
    assert_eq!(probe(&mut stub, &names[2..]), None);
    stub.resolve(&query("a.test."), one_address);
    assert_eq!(probe(&mut stub, &names[2..]), Some(("a.test.".into(), 128)));
}

#[test]
fn a_probe_does_not_outlive_its_connection() {
    let mut stub = Stub::new();
    stub.lookups.probe(policy(&stub.blocked), stub.now);
    stub.sent().unwrap();
    stub.lookups.connection_lost();
    assert!(stub.lookups.is_empty());
}

#[test]
fn a_gateway_cannot_get_a_second_verdict_on_a_query_by_changing_its_policy() {
    let mut stub = Stub::new();
    stub.ask(0, &query("sent.test."));
    assert!(stub.sent().is_some());
    stub.ask(1, &query("waiting.test."));
    stub.lookups.connection_lost();
    stub.lookups.policy_changed(policy(&stub.blocked));

    let sent = stub.sent().unwrap();
    assert_eq!(sent.queries[0].name.to_ascii(), "waiting.test.");
    assert!(stub.sent().is_none());
    let (client, reply) = stub.reply().unwrap();
    assert_eq!((client, reply.response_code), (0, ResponseCode::ServFail));
}
