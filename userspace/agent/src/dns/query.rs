//! Reads a client's query, and writes the one that goes to the resolver.

use hickory_proto::op::{Header, HeaderCounts, MessageType, Metadata, OpCode, ResponseCode};
use hickory_proto::rr::{DNSClass, RecordType};
use hickory_proto::serialize::binary::BinDecodable;

use super::wire::{self, Layout, OPT_SIZE, OPTION_HEADER, QUESTION_TAIL};

/// Far more than a query needs. Longer ones could chain compression pointers to waste time.
const MAX_QUERY: usize = 2048;
const MIN_UDP_SIZE: u16 = 512;
const MAX_UDP_SIZE: u16 = 4096;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Transport {
    Udp,
    Tcp,
}

/// All that the resolver learns of a query, and so all that its answer depends on.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Question {
    /// The name in lower case, the type and the class.
    wire: Vec<u8>,
    recursion_desired: bool,
    checking_disabled: bool,
    dnssec_ok: bool,
}

/// What a reply must echo or respect.
pub(super) struct Request {
    pub metadata: Metadata,
    /// The question as the client spelt it; empty if it was unreadable.
    pub spelling: Vec<u8>,
    pub edns: bool,
    pub dnssec_ok: bool,
    pub max_reply: usize,
}

impl Request {
    /// Returns the question, or the code that refuses it. A message that is not a query gets
    /// `None` and must get no reply, or two servers could answer each other for ever.
    pub fn parse(
        message: &[u8],
        transport: Transport,
    ) -> Option<(Self, Result<Question, ResponseCode>)> {
        let metadata = Header::from_bytes(message).ok()?.metadata;
        if metadata.message_type != MessageType::Query {
            return None;
        }
        let layout = Some(message)
            .filter(|_| message.len() <= MAX_QUERY)
            .and_then(Layout::parse);
        let opt = layout.as_ref().and_then(|layout| layout.opt.as_ref());
        let spelling = layout.as_ref().and_then(|layout| layout.question);
        let max_reply = match transport {
            Transport::Tcp => u16::MAX,
            Transport::Udp => opt
                .map_or(0, |opt| opt.payload_size)
                .clamp(MIN_UDP_SIZE, MAX_UDP_SIZE),
        };
        let dnssec_ok = opt.is_some_and(|opt| opt.dnssec_ok);
        let question = match spelling {
            _ if metadata.op_code != OpCode::Query => Err(ResponseCode::NotImp),
            _ if opt.is_some_and(|opt| opt.version != 0) => Err(ResponseCode::BADVERS),
            None => Err(ResponseCode::FormErr),
            Some(spelling) => Ok(Question {
                wire: fold_case(spelling),
                recursion_desired: metadata.recursion_desired,
                checking_disabled: metadata.checking_disabled,
                dnssec_ok,
            }),
        };
        let request = Self {
            metadata,
            spelling: spelling.unwrap_or_default().to_vec(),
            edns: opt.is_some(),
            dnssec_ok,
            max_reply: max_reply.into(),
        };
        Some((request, question))
    }
}

impl Question {
    /// An ordinary query for the IPv4 address of a lower-case wire-format name.
    pub fn address_of(name: &[u8]) -> Self {
        let kind = u16::from(RecordType::A).to_be_bytes();
        let class = u16::from(DNSClass::IN).to_be_bytes();
        Self {
            wire: [name, &kind, &class].concat(),
            recursion_desired: true,
            checking_disabled: false,
            dnssec_ok: false,
        }
    }

    pub fn name(&self) -> &[u8] {
        &self.wire[..self.wire.len() - QUESTION_TAIL]
    }

    /// A zone transfer is answered with many messages, which a stub cannot relay.
    pub fn is_transfer(&self) -> bool {
        let tail = &self.wire[self.name().len()..];
        let kind = RecordType::from(u16::from_be_bytes([tail[0], tail[1]]));
        matches!(kind, RecordType::AXFR | RecordType::IXFR)
    }

    pub fn is_spelt(&self, spelling: &[u8]) -> bool {
        self.wire == fold_case(spelling)
    }

    /// The query for the resolver, padded to a multiple of `block` bytes if that is above 1.
    pub fn encode(&self, id: u16, block: usize) -> Vec<u8> {
        let mut metadata = Metadata::new(id, MessageType::Query, OpCode::Query);
        metadata.recursion_desired = self.recursion_desired;
        metadata.checking_disabled = self.checking_disabled;
        // Always ask for AD (RFC 6840, 5.7), so that one answer serves clients with and without it.
        metadata.authentic_data = true;
        let counts = HeaderCounts {
            queries: 1,
            additionals: 1,
            ..HeaderCounts::default()
        };
        let mut message = wire::write_header(metadata, counts);
        message.extend(&self.wire);

        let mut options = Vec::new();
        wire::write_option(&mut options, wire::OPTION_KEEPALIVE, &[]);
        if block > 1 {
            let size = message.len() + OPT_SIZE + options.len() + OPTION_HEADER;
            let padding = vec![0; size.next_multiple_of(block) - size];
            wire::write_option(&mut options, wire::OPTION_PADDING, &padding);
        }
        wire::write_opt(&mut message, 0, self.dnssec_ok, &options);
        message
    }
}

fn fold_case(question: &[u8]) -> Vec<u8> {
    let mut folded = question.to_vec();
    // Label lengths are below 'A', so they are left alone. The type and class need not be.
    folded[..question.len() - QUESTION_TAIL].make_ascii_lowercase();
    folded
}
