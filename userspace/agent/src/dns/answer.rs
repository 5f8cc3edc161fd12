//! An answer, from the resolver or the stub itself, and the reply that each client gets from it.

use hickory_proto::op::{HeaderCounts, MessageType, Metadata, OpCode, ResponseCode};
use hickory_proto::rr::RecordType;

use super::query::Request;
use super::wire::{self, HEADER_SIZE, Layout, OPT_SIZE};

const MAX_TTL: u32 = 86_400;
const MAX_NEGATIVE_TTL: u32 = 3_600;
/// The Extended DNS Error for a name on an operator's blocklist (RFC 8914).
const BLOCKED: u16 = 15;

/// Why a client gets SERVFAIL.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Failure {
    Overloaded,
    NoGateway,
    Unreachable,
    BadCertificate,
    TimedOut,
    BadAnswer,
}

impl Failure {
    /// The Extended DNS Error's code (RFC 8914) and text.
    fn extended_error(self) -> (u16, &'static str) {
        match self {
            Self::Overloaded => (0, "too many queries are waiting"),
            Self::NoGateway => (14, "the agent is not ready to prove to the gateway"),
            Self::TimedOut => (22, "the resolver did not answer in time"),
            Self::Unreachable => (23, "cannot keep a connection to the resolver"),
            Self::BadCertificate => (23, "the resolver's certificate was refused"),
            Self::BadAnswer => (24, "the resolver's answer is malformed"),
        }
    }
}

pub(super) struct Answer {
    metadata: Metadata,
    /// The encoded records. Their compression pointers expect the question in front of them.
    body: Vec<u8>,
    records: Vec<Span>,
    answers: usize,
    authorities: usize,
    /// Extended DNS Errors, encoded. Every other option concerns one hop only.
    options: Vec<u8>,
    /// For how many seconds it may be cached.
    pub lifetime: u32,
}

/// One record, by its offsets in the body.
struct Span {
    ttl: u32,
    ttl_offset: usize,
    end: usize,
}

impl Answer {
    pub fn error(code: ResponseCode) -> Self {
        let mut metadata = Metadata::new(0, MessageType::Response, OpCode::Query);
        metadata.response_code = code;
        metadata.recursion_available = true;
        Self {
            metadata,
            body: Vec::new(),
            records: Vec::new(),
            answers: 0,
            authorities: 0,
            options: Vec::new(),
            lifetime: 0,
        }
    }

    pub fn blocked() -> Self {
        Self::explained(ResponseCode::NXDomain, (BLOCKED, ""))
    }

    pub fn failed(failure: Failure) -> Self {
        Self::explained(ResponseCode::ServFail, failure.extended_error())
    }

    fn explained(code: ResponseCode, (error, text): (u16, &str)) -> Self {
        let mut answer = Self::error(code);
        let data = [&error.to_be_bytes(), text.as_bytes()].concat();
        wire::write_option(&mut answer.options, wire::OPTION_EXTENDED_ERROR, &data);
        answer
    }

    pub fn from_resolver(message: &[u8], layout: &Layout) -> Self {
        let mut answer = Self::error(layout.header.response_code);
        answer.metadata = layout.header.metadata;
        if let Some(opt) = &layout.opt {
            answer.metadata.merge_response_code(opt.rcode_high);
            for &(code, data) in &opt.options {
                if code == wire::OPTION_EXTENDED_ERROR {
                    wire::write_option(&mut answer.options, code, data);
                }
            }
        }
        let code = answer.metadata.response_code;
        let settled = matches!(code, ResponseCode::NoError | ResponseCode::NXDomain);
        match layout.question {
            // Such codes are about our own OPT record, and mean nothing to the client.
            _ if code.high() != 0 => return Self::failed(Failure::BadAnswer),
            // Resolvers leave the question out when they refuse to read a query.
            None if settled => return Self::failed(Failure::BadAnswer),
            None => {}
            Some(question) => {
                let has_soa = answer.copy_records(message, layout, HEADER_SIZE + question.len());
                // A negative answer has no lifetime but that of its SOA (RFC 2308, 5).
                let positive = code == ResponseCode::NoError && answer.answers > 0;
                if settled && !answer.metadata.truncation && (positive || has_soa) {
                    let ttls = answer.records.iter().map(|record| record.ttl);
                    answer.lifetime = ttls.min().unwrap_or(0);
                }
            }
        }
        answer
    }

    /// Returns whether the authority section has an SOA record.
    fn copy_records(&mut self, message: &[u8], layout: &Layout, start: usize) -> bool {
        self.answers = layout.header.counts.answers.into();
        self.authorities = layout.header.counts.authorities.into();
        let authority = self.answers..self.answers + self.authorities;
        let mut has_soa = false;
        for (index, record) in layout.records.iter().enumerate() {
            // A TTL with its top bit set counts as zero (RFC 2181, 8).
            let mut ttl = record.ttl.cast_signed().max(0).cast_unsigned().min(MAX_TTL);
            if record.kind == RecordType::SOA
                && authority.contains(&index)
                && let Some(minimum) = message[record.data.clone()].last_chunk()
            {
                ttl = ttl.min(u32::from_be_bytes(*minimum)).min(MAX_NEGATIVE_TTL);
                has_soa = true;
            }
            self.records.push(Span {
                ttl,
                ttl_offset: record.ttl_offset - start,
                end: record.data.end - start,
            });
        }
        self.body = message[start..][..self.size_of_first(self.records.len())].to_vec();
        has_soa
    }

    fn size_of_first(&self, records: usize) -> usize {
        self.records[..records].last().map_or(0, |last| last.end)
    }

    /// The bytes that it holds on the heap.
    pub fn memory(&self) -> usize {
        self.body.len() + self.options.len() + size_of_val(&self.records[..])
    }

    /// The reply to `request`, for an answer that arrived `age` seconds ago.
    pub fn reply(&self, request: &Request, age: u32) -> Vec<u8> {
        let opt_size = if request.edns { OPT_SIZE } else { 0 };
        let room = request.max_reply - HEADER_SIZE - request.spelling.len() - opt_size;
        // Additional records may be left out without setting TC (RFC 2181, 9).
        let fitting = [self.records.len(), self.answers + self.authorities]
            .into_iter()
            .find(|&records| self.size_of_first(records) <= room);
        let kept = fitting.unwrap_or(0);
        let body = &self.body[..self.size_of_first(kept)];

        let mut metadata = Metadata::response_from_request(&request.metadata);
        metadata.response_code = self.metadata.response_code;
        metadata.authoritative = self.metadata.authoritative;
        metadata.recursion_available = self.metadata.recursion_available;
        metadata.truncation = self.metadata.truncation || fitting.is_none();
        metadata.authentic_data =
            self.metadata.authentic_data && (request.dnssec_ok || request.metadata.authentic_data);
        let (answers, authorities) = fitting.map_or((0, 0), |_| (self.answers, self.authorities));
        let counts = HeaderCounts {
            queries: (!request.spelling.is_empty()).into(),
            answers: answers as u16,
            authorities: authorities as u16,
            additionals: (kept - answers - authorities) as u16 + u16::from(request.edns),
        };

        let mut reply = wire::write_header(metadata, counts);
        reply.extend(&request.spelling);
        let start = reply.len();
        reply.extend(body);
        for record in &self.records[..kept] {
            let ttl = record.ttl.saturating_sub(age);
            reply[start + record.ttl_offset..][..4].copy_from_slice(&ttl.to_be_bytes());
        }
        if request.edns {
            let fits = body.len() + self.options.len() <= room;
            let options = if fits { &self.options[..] } else { &[] };
            let rcode_high = metadata.response_code.high();
            wire::write_opt(&mut reply, rcode_high, request.dnssec_ok, options);
        }
        reply
    }
}
