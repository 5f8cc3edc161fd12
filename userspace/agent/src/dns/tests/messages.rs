//! What goes into queries and replies.

use super::*;

#[test]
fn a_blocked_name_of_any_type_class_or_case_is_refused_at_once() {
    let mut stub = Stub::new();
    for kind in [1, 28, 65, 252, 255, 65_280] {
        for class in [1, 3, 255, 0x4142] {
            let mut asked = query("WWW.Blocked.test.");
            asked.queries[0].query_type = RecordType::from(kind);
            asked.queries[0].query_class = DNSClass::from(class);
            let reply = stub.local(&asked);
            assert_eq!(error_of(&reply), (ResponseCode::NXDomain, 15));
            assert_eq!(reply.queries, asked.queries);
        }
    }
    let mut plain = query("blocked.test.");
    plain.edns = None;
    let reply = stub.local(&plain);
    assert_eq!(reply.response_code, ResponseCode::NXDomain);
    assert!(reply.edns.is_none());
}

#[test]
fn the_resolver_learns_only_the_question_and_three_flags() {
    let mut noisy = query("Example.TEST.");
    noisy.metadata.id = 0x1234;
    noisy.metadata.authoritative = true;
    noisy.additionals.push(address(&noisy, 1, 1));
    edns(&mut noisy).set_max_payload(4000).flags_mut().z = 0x55;
    add_option(&mut noisy, 8, &[0, 1, 24, 0, 198, 51, 100]);
    add_option(&mut noisy, 10, b"a cookie");
    add_option(&mut noisy, 65_001, b"device");
    let mut plain = query("example.test.");
    plain.edns = None;

    let [noisy, plain] = [noisy, plain].map(|asked| {
        let mut stub = Stub::new();
        stub.ask(0, &asked);
        stub.sent_bytes().unwrap()
    });
    assert_eq!(noisy, plain);
    assert_eq!(option_codes(&Message::from_vec(&plain).unwrap()), [11, 12]);
}

#[test]
fn queries_are_padded_to_the_next_block() {
    let name_of = |size: usize| {
        let labels = vec![b'a'; size - 5];
        let mut name = Name::root();
        for part in 0..4 {
            let label = &labels[part * labels.len() / 4..(part + 1) * labels.len() / 4];
            name = name.append_label(label).unwrap();
        }
        name.to_ascii()
    };
    for (padding, name_size, expected) in [
        (128, 9, 128),
        (128, 93, 128),
        (128, 94, 256),
        (128, 255, 384),
        (255, 9, 255),
        (0, 9, 40),
    ] {
        let mut stub = Stub::with(0, padding);
        stub.ask(0, &query(&name_of(name_size)));
        assert_eq!(stub.sent_bytes().unwrap().len(), expected);
    }
}

#[test]
fn case_is_folded_in_the_name_only_and_echoed_to_the_client() {
    let mut asked = query("MiXed.Test.");
    asked.queries[0].query_type = RecordType::HTTPS; // 65, which is also 'A'
    let reply = Stub::new().resolve(&asked, |sent| {
        assert_eq!(sent.queries[0].name.to_ascii(), "mixed.test.");
        assert_eq!(sent.queries[0].query_type, RecordType::HTTPS);
        one_address(sent)
    });
    assert_eq!(reply.queries[0].name.to_ascii(), "MiXed.Test.");
    assert_eq!(reply.answers[0].name.to_ascii(), "MiXed.Test.");
}

#[test]
fn only_extended_errors_come_back_and_the_keepalive_is_reported() {
    let mut stub = Stub::new();
    stub.ask(0, &query("a.test."));
    let mut response = one_address(stub.sent().unwrap());
    response.edns = Some(Edns::new());
    add_option(&mut response, 12, &[0; 300]);
    add_option(&mut response, 10, b"0123456789abcdef");
    add_option(&mut response, 11, &[0, 25]);
    add_option(&mut response, 15, &[0, 3]);
    assert_eq!(stub.receive(&response), Some(Duration::from_millis(2500)));
    let (_, reply) = stub.reply().unwrap();
    assert_eq!(option_codes(&reply), [15]);
    assert_eq!(error_of(&reply), (ResponseCode::NoError, 3));
}

#[test]
fn dnssec_bits_go_up_and_ad_comes_back_only_on_request() {
    for bits in 0..8 {
        let [dnssec_ok, checking_disabled, authentic] = [1, 2, 4].map(|bit| bits & bit != 0);
        let mut asked = query("a.test.");
        edns(&mut asked).set_dnssec_ok(dnssec_ok);
        asked.metadata.checking_disabled = checking_disabled;
        asked.metadata.authentic_data = authentic;
        let mut reply = Stub::new().resolve(&asked, |mut sent| {
            assert_eq!(edns(&mut sent).flags().dnssec_ok, dnssec_ok);
            assert_eq!(sent.checking_disabled, checking_disabled);
            assert!(sent.authentic_data);
            one_address(sent)
        });
        assert_eq!(reply.authentic_data, dnssec_ok || authentic);
        assert_eq!(reply.checking_disabled, checking_disabled);
        assert_eq!(edns(&mut reply).flags().dnssec_ok, dnssec_ok);

        let unsigned = Stub::new().resolve(&asked, |mut sent| {
            sent.metadata.authentic_data = false;
            one_address(sent)
        });
        assert!(!unsigned.authentic_data);
    }
}

#[test]
fn a_reply_is_cut_to_the_size_that_the_client_takes() {
    let mut stub = Stub::new();
    let mut asked = query("big.test.");
    let whole = 12 + 14 + 50 * 16 + 11;
    edns(&mut asked).set_max_payload(whole);
    let reply = stub.resolve(&asked, |sent| {
        let mut response = addresses(sent, 50);
        response.additionals.push(address(&response, 60, 1));
        response
    });
    assert!(!reply.truncation && reply.answers.len() == 50 && reply.additionals.is_empty());

    edns(&mut asked).set_max_payload(whole - 1);
    let reply = stub.local(&asked);
    assert!(reply.truncation && reply.answers.is_empty() && reply.edns.is_some());
    assert_eq!(reply.queries, asked.queries);

    asked.edns = None;
    assert!(stub.local(&asked).truncation);
    stub.ask_bytes(0, &asked.to_vec().unwrap(), Transport::Tcp);
    let (_, reply) = stub.reply().unwrap();
    assert!(!reply.truncation && reply.answers.len() == 50 && reply.additionals.len() == 1);
}

#[test]
fn bad_queries_get_the_matching_code() {
    let good = query("a.test.").to_vec().unwrap();
    let changed = |offset: usize, value: u8| {
        let mut bytes = good.clone();
        bytes[offset] = value;
        bytes
    };
    let opt = &good[good.len() - 11..];
    let mut two_questions = query("a.test.");
    two_questions.add_query(query("b.test.").queries.remove(0));
    let mut transfer = query("a.test.");
    transfer.queries[0].query_type = RecordType::AXFR;
    let mut huge = query("a.test.");
    add_option(&mut huge, 12, &[0; 2048]);
    let compressed = [&changed(11, 0)[..12], b"\x01a\xc0\x04\0\x01\0\x01"].concat();

    for (bytes, code) in [
        (good[..15].to_vec(), ResponseCode::FormErr),
        ([&changed(5, 0)[..12], opt].concat(), ResponseCode::FormErr),
        (two_questions.to_vec().unwrap(), ResponseCode::FormErr),
        (huge.to_vec().unwrap(), ResponseCode::FormErr),
        (compressed, ResponseCode::FormErr),
        ([&changed(11, 2), opt].concat(), ResponseCode::FormErr),
        (changed(2, 5 << 3), ResponseCode::NotImp),
        (changed(2, 15 << 3), ResponseCode::NotImp),
        (transfer.to_vec().unwrap(), ResponseCode::NotImp),
        (changed(good.len() - 5, 1), ResponseCode::BADVERS),
    ] {
        let mut stub = Stub::new();
        assert!(stub.ask_bytes(0, &bytes, Transport::Udp));
        let (_, reply) = stub.reply().unwrap();
        assert_eq!(u16::from(reply.response_code), u16::from(code), "{bytes:?}");
        assert_eq!((reply.id, reply.version()), (7, 0));
        assert!(stub.sent().is_none());
    }
}

#[test]
fn responses_and_scraps_get_no_reply() {
    let mut stub = Stub::new();
    let response = one_address(query("a.test.")).to_vec().unwrap();
    assert!(!stub.ask_bytes(0, &response, Transport::Udp));
    assert!(!stub.ask_bytes(0, &[0; 11], Transport::Udp));
    assert!(stub.reply().is_none());
}

#[test]
fn a_broken_answer_is_servfail_and_a_bare_refusal_is_passed_on() {
    let mut stub = Stub::new();
    stub.ask(0, &query("a.test."));
    let response = one_address(stub.sent().unwrap()).to_vec().unwrap();
    stub.lookups.receive(&response[..30], stub.now);
    assert_eq!(
        error_of(&stub.reply().unwrap().1),
        (ResponseCode::ServFail, 24)
    );

    let bare = |code| move |sent: Message| Message::error_msg(sent.id, OpCode::Query, code);
    let refused = stub.resolve(&query("a.test."), bare(ResponseCode::Refused));
    assert_eq!(refused.response_code, ResponseCode::Refused);
    assert_eq!(refused.queries, query("a.test.").queries);
    let unchecked = stub.resolve(&query("a.test."), bare(ResponseCode::NXDomain));
    assert_eq!(unchecked.response_code, ResponseCode::ServFail);
}

/// Every prefix of a message, and the message with each byte set to each of a few awkward values.
fn damaged(message: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    (0..message.len()).flat_map(move |at| {
        let changes = [0, 1, 41, 63, 64, 0xc0, 0xff].map(|value| {
            let mut bytes = message.to_vec();
            bytes[at] = value;
            bytes
        });
        changes.into_iter().chain([message[..at].to_vec()])
    })
}

#[test]
fn a_damaged_query_is_never_sent_on_damaged() {
    let mut asked = query("www.example.test.");
    add_option(&mut asked, 10, b"a cookie");
    for bytes in damaged(&asked.to_vec().unwrap()) {
        let mut stub = Stub::new();
        let accepted = stub.ask_bytes(0, &bytes, Transport::Udp);
        let sent = stub.sent();
        assert_eq!(accepted, sent.is_some() != stub.reply().is_some());
        assert!(sent.is_none_or(|sent| sent.queries.len() == 1 && sent.additionals.is_empty()));
    }
}

#[test]
fn a_damaged_answer_still_ends_in_one_reply() {
    let start = || {
        let mut stub = Stub::with(16, 0);
        stub.ask(0, &query("www.example.test."));
        (stub.sent().unwrap(), stub)
    };
    let mut response = addresses(start().0, 2);
    response.authorities.push(caching::soa(60, 60));
    response.additionals.push(address(&response, 60, 1));
    for bytes in damaged(&response.to_vec().unwrap()) {
        let (_, mut stub) = start();
        stub.lookups.receive(&bytes, stub.now);
        stub.lookups.expire(Failure::TimedOut, stub.now + TIMEOUT);
        let (_, reply) = stub.lookups.next_reply().unwrap();
        assert_eq!(hickory_proto::op::Header::from_bytes(&reply).unwrap().id, 7);
        assert!(stub.lookups.next_reply().is_none());
    }
}

#[test]
fn frames_are_found_however_the_stream_is_cut() {
    let stream = [framed(b"one"), framed(b""), framed(&[9; 300])].concat();
    for size in [1, 2, 7, stream.len()] {
        let (mut frames, mut found) = (Frames::default(), Vec::new());
        for piece in stream.chunks(size) {
            frames.push(piece);
            while let Some(message) = frames.pop() {
                found.push(message.to_vec());
            }
        }
        assert_eq!(found, [b"one".to_vec(), Vec::new(), vec![9; 300]]);
    }
}
