//! What is cached, under which key and for how long.

use super::*;

pub(super) fn soa(ttl: u32, minimum: u32) -> Record {
    let zone = Name::from_ascii("test.").unwrap();
    let data = SOA::new(zone.clone(), zone.clone(), 1, 2, 3, 4, minimum);
    Record::from_rdata(zone, ttl, RData::SOA(data))
}

fn empty(code: ResponseCode, authority: Option<Record>) -> impl Fn(Message) -> Message {
    move |sent| {
        let mut response = sent.into_response();
        response.metadata.response_code = code;
        response.authorities.extend(authority.clone());
        response
    }
}

fn is_cached(stub: &mut Stub, asked: &Message) -> bool {
    stub.ask(0, asked);
    let cached = stub.reply().is_some();
    stub.lookups.fail_all(Failure::Unreachable);
    stub.reply();
    cached
}

#[test]
fn ttls_count_down_and_the_shortest_ends_the_entry() {
    let mut stub = Stub::new();
    stub.resolve(&query("a.test."), |sent| {
        let mut response = one_address(sent);
        response.answers.push(address(&response, 1_000_000, 9));
        response
    });
    stub.now += 59 * SECOND;
    let reply = stub.local(&query("A.TEST."));
    assert_eq!(
        [reply.answers[0].ttl, reply.answers[1].ttl],
        [1, 86_400 - 59]
    );
    stub.now += SECOND;
    assert!(!is_cached(&mut stub, &query("a.test.")));
}

#[test]
fn ttls_run_on_while_the_machine_sleeps() {
    let mut stub = Stub::new();
    stub.lookups.set_time_suspended(1000 * SECOND);
    stub.resolve(&query("a.test."), one_address);
    stub.lookups.set_time_suspended(1050 * SECOND);
    assert_eq!(stub.local(&query("a.test.")).answers[0].ttl, 10);
}

#[test]
fn a_negative_answer_lives_as_long_as_its_soa_says() {
    for code in [ResponseCode::NXDomain, ResponseCode::NoError] {
        for (ttl, minimum, lifetime) in [(300, 20, 20), (20, 300, 20), (9000, 9000, 3600)] {
            let mut stub = Stub::new();
            stub.resolve(&query("a.test."), empty(code, Some(soa(ttl, minimum))));
            stub.now += (lifetime - 1) * SECOND;
            let reply = stub.local(&query("a.test."));
            assert_eq!((reply.response_code, reply.authorities[0].ttl), (code, 1));
            stub.now += SECOND;
            assert!(!is_cached(&mut stub, &query("a.test.")));
        }
    }
}

#[test]
fn errors_and_answers_without_a_lifetime_are_not_cached() {
    let with_ttl = |ttl| {
        move |sent| {
            let mut response = one_address(sent);
            response.answers[0].ttl = ttl;
            response
        }
    };
    let resolvers: [&dyn Fn(Message) -> Message; 6] = [
        &empty(ResponseCode::NXDomain, None),
        &empty(ResponseCode::NoError, None),
        &empty(ResponseCode::ServFail, Some(soa(60, 60))),
        &with_ttl(0),
        &with_ttl(1 << 31),
        &|mut sent| {
            sent.metadata.truncation = true;
            one_address(sent)
        },
    ];
    for resolver in resolvers {
        let mut stub = Stub::new();
        stub.resolve(&query("a.test."), resolver);
        assert!(!is_cached(&mut stub, &query("a.test.")));
    }
}

#[test]
fn type_class_and_flags_are_part_of_the_key() {
    let mut stub = Stub::new();
    stub.resolve(&query("a.test."), one_address);
    let changes: [fn(&mut Message); 5] = [
        |asked| asked.queries[0].query_type = RecordType::AAAA,
        |asked| asked.queries[0].query_class = DNSClass::CH,
        |asked| asked.metadata.checking_disabled = true,
        |asked| asked.metadata.recursion_desired = false,
        |asked| edns(asked).flags_mut().dnssec_ok = true,
    ];
    for change in changes {
        let mut asked = query("a.test.");
        change(&mut asked);
        assert!(!is_cached(&mut stub, &asked));
    }
    assert!(is_cached(&mut stub, &query("a.test.")));
}

#[test]
fn the_policy_comes_before_the_cache() {
    let mut stub = Stub::new();
    stub.resolve(&query("a.test."), one_address);
    stub.blocked = Some(vec![b"\x01a\x04test\0"]);
    assert_eq!(
        error_of(&stub.local(&query("a.test."))),
        (ResponseCode::NXDomain, 15)
    );
    stub.blocked = None;
    assert!(!is_cached(&mut stub, &query("a.test.")));
    stub.blocked = Some(Vec::new());
    assert!(is_cached(&mut stub, &query("a.test.")));
}

#[test]
fn the_least_recently_used_entry_makes_room() {
    let mut stub = Stub::with(2, 128);
    stub.resolve(&query("a.test."), one_address);
    stub.resolve(&query("b.test."), one_address);
    stub.local(&query("a.test."));
    stub.resolve(&query("c.test."), one_address);
    let cached = ["a.test.", "b.test.", "c.test."].map(|name| is_cached(&mut stub, &query(name)));
    assert_eq!(cached, [true, false, true]);
}

#[test]
fn large_answers_are_bounded_by_bytes_and_zero_entries_turn_the_cache_off() {
    let mut stub = Stub::with(4, 128);
    for name in ["a.test.", "b.test."] {
        stub.resolve(&query(name), |sent| addresses(sent, 80));
    }
    let cached = ["a.test.", "b.test."].map(|name| is_cached(&mut stub, &query(name)));
    assert_eq!(cached, [false, true]);

    let mut stub = Stub::with(0, 128);
    stub.resolve(&query("a.test."), one_address);
    assert!(!is_cached(&mut stub, &query("a.test.")));
}
