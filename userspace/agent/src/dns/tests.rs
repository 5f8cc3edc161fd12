//! Drives `Lookups` with messages that hickory builds, and reads the results with hickory.

use std::time::{Duration, Instant};

use hickory_proto::op::{Edns, Message, OpCode, Query, ResponseCode};
use hickory_proto::rr::rdata::opt::{EdnsCode, EdnsOption};
use hickory_proto::rr::rdata::{A, SOA};
use hickory_proto::rr::{DNSClass, Name, RData, Record, RecordType};
use hickory_proto::serialize::binary::BinDecodable;

use super::lookups::{MAX_IN_FLIGHT, MAX_LOOKUPS, MAX_LOSSES, MAX_WAITERS, TIMEOUT};
use super::{Failure, Frames, Lookups, Transport, framed};

mod caching;
mod messages;
mod queueing;

const SECOND: Duration = Duration::from_secs(1);

struct Stub {
    lookups: Lookups<u32>,
    now: Instant,
    /// Wire-format suffixes; `None` while the policy is unknown.
    blocked: Option<Vec<&'static [u8]>>,
}

fn policy(blocked: &Option<Vec<&'static [u8]>>) -> impl Fn(&[u8]) -> Option<bool> {
    move |name| Some(!blocked.as_ref()?.iter().any(|end| name.ends_with(end)))
}

impl Stub {
    fn new() -> Self {
        Self::with(16, 128)
    }

    fn with(cache_entries: usize, padding: usize) -> Self {
        Self {
            lookups: Lookups::new(cache_entries, padding),
            now: Instant::now(),
            blocked: Some(vec![b"\x07blocked\x04test\0"]),
        }
    }

    fn ask_bytes(&mut self, client: u32, bytes: &[u8], transport: Transport) -> bool {
        self.lookups
            .ask(client, bytes, transport, policy(&self.blocked), self.now)
    }

    fn ask(&mut self, client: u32, query: &Message) {
        assert!(self.ask_bytes(client, &query.to_vec().unwrap(), Transport::Udp));
    }

    fn sent_bytes(&mut self) -> Option<Vec<u8>> {
        let bytes = self.lookups.next_query(policy(&self.blocked))?.bytes;
        assert_eq!(bytes, framed(&bytes[2..]));
        Some(bytes[2..].to_vec())
    }

    fn sent(&mut self) -> Option<Message> {
        Some(Message::from_vec(&self.sent_bytes()?).unwrap())
    }

    fn receive(&mut self, response: &Message) -> Option<Duration> {
        self.lookups.receive(&response.to_vec().unwrap(), self.now)
    }

    fn reply(&mut self) -> Option<(u32, Message)> {
        let (client, bytes) = self.lookups.next_reply()?;
        Some((client, Message::from_vec(&bytes).unwrap()))
    }

    /// Asks, expects the query to go upstream, and returns the reply to what `resolver` makes of it.
    fn resolve(&mut self, query: &Message, resolver: impl Fn(Message) -> Message) -> Message {
        self.ask(0, query);
        let response = resolver(self.sent().expect("a query for the resolver"));
        self.receive(&response);
        self.reply().unwrap().1
    }

    /// Asks, and expects a reply with no help from the resolver.
    fn local(&mut self, query: &Message) -> Message {
        self.ask(0, query);
        assert!(self.sent().is_none());
        self.reply().unwrap().1
    }
}

fn query(name: &str) -> Message {
    let mut message = Message::new(7, hickory_proto::op::MessageType::Query, OpCode::Query);
    message.metadata.recursion_desired = true;
    message.add_query(Query::query(Name::from_ascii(name).unwrap(), RecordType::A));
    message.edns = Some(Edns::new());
    message
}

fn edns(message: &mut Message) -> &mut Edns {
    message.edns.as_mut().unwrap()
}

fn add_option(message: &mut Message, code: u16, data: &[u8]) {
    let option = EdnsOption::Unknown(code, data.to_vec());
    edns(message).options_mut().insert(option);
}

fn option_codes(message: &Message) -> Vec<u16> {
    let options = &message.edns.as_ref().unwrap().options().options;
    options.iter().map(|&(code, _)| code.into()).collect()
}

/// The response code and the Extended DNS Error's.
fn error_of(reply: &Message) -> (ResponseCode, u16) {
    let option = reply.edns.as_ref().unwrap().option(EdnsCode::from(15));
    let data = Vec::try_from(option.unwrap()).unwrap();
    (reply.response_code, u16::from_be_bytes([data[0], data[1]]))
}

fn address(query: &Message, ttl: u32, host: u8) -> Record {
    let name = query.queries[0].name.clone();
    Record::from_rdata(name, ttl, RData::A(A::new(192, 0, 2, host)))
}

fn addresses(query: Message, count: u8) -> Message {
    let mut response = query.into_response();
    response.answers = (0..count)
        .map(|host| address(&response, 60, host))
        .collect();
    response
}

fn one_address(query: Message) -> Message {
    addresses(query, 1)
}
