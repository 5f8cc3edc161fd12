//! Finds the parts of a DNS message without decoding record data, so that answers of any type
//! pass through byte for byte.

use std::ops::Range;

use hickory_proto::op::{Header, HeaderCounts, Metadata};
use hickory_proto::rr::{Name, RecordType};
use hickory_proto::serialize::binary::{BinDecodable, BinDecoder, BinEncodable};

pub(super) const HEADER_SIZE: usize = 12;
/// The type and class that follow a question's name.
pub(super) const QUESTION_TAIL: usize = 4;
/// An OPT record with no options.
pub(super) const OPT_SIZE: usize = 11;
/// An option's code and length.
pub(super) const OPTION_HEADER: usize = 4;

pub(super) const OPTION_KEEPALIVE: u16 = 11;
pub(super) const OPTION_PADDING: u16 = 12;
pub(super) const OPTION_EXTENDED_ERROR: u16 = 15;

const DNSSEC_OK: u8 = 0x80;
/// The UDP size that the stub advertises.
const PAYLOAD_SIZE: u16 = 1232;

/// A well-formed message with at most one question.
pub(super) struct Layout<'a> {
    pub header: Header,
    /// Uncompressed name, type and class.
    pub question: Option<&'a [u8]>,
    /// The records before the OPT record. Later ones are left out, because their compression
    /// pointers would not survive its removal.
    pub records: Vec<Record>,
    pub opt: Option<Opt<'a>>,
}

/// Where one record lies in its message.
pub(super) struct Record {
    pub kind: RecordType,
    pub ttl: u32,
    pub ttl_offset: usize,
    pub data: Range<usize>,
}

pub(super) struct Opt<'a> {
    pub payload_size: u16,
    pub rcode_high: u8,
    pub version: u8,
    pub dnssec_ok: bool,
    pub options: Vec<(u16, &'a [u8])>,
}

impl<'a> Layout<'a> {
    pub fn parse(message: &'a [u8]) -> Option<Self> {
        let mut input = BinDecoder::new(message);
        let header = Header::read(&mut input).ok()?;
        let question = match header.counts.queries {
            0 => None,
            1 => Some(read_question(&mut input)?),
            _ => return None,
        };
        let before_additional =
            usize::from(header.counts.answers) + usize::from(header.counts.authorities);
        let (mut records, mut opt) = (Vec::new(), None);
        for index in 0..before_additional + usize::from(header.counts.additionals) {
            let owner = Name::read(&mut input).ok()?;
            let kind = RecordType::from(read_u16(&mut input)?);
            let class = read_u16(&mut input)?;
            let ttl_offset = input.index();
            let ttl = input.read_u32().ok()?.unverified();
            let data = read_counted(&mut input)?;
            if kind == RecordType::OPT {
                if opt.is_some() || index < before_additional || !owner.is_root() {
                    return None;
                }
                opt = Some(Opt::parse(class, ttl, data)?);
            } else if opt.is_none() {
                records.push(Record {
                    kind,
                    ttl,
                    ttl_offset,
                    data: input.index() - data.len()..input.index(),
                });
            }
        }
        Some(Self {
            header,
            question,
            records,
            opt,
        })
    }
}

impl<'a> Opt<'a> {
    fn parse(class: u16, ttl: u32, data: &'a [u8]) -> Option<Self> {
        let [rcode_high, version, flags, _] = ttl.to_be_bytes();
        let mut input = BinDecoder::new(data);
        let mut options = Vec::new();
        // Only version 0 is known to hold options.
        while version == 0 && !input.is_empty() {
            options.push((read_u16(&mut input)?, read_counted(&mut input)?));
        }
        Some(Self {
            payload_size: class,
            rcode_high,
            version,
            dnssec_ok: flags & DNSSEC_OK != 0,
            options,
        })
    }

    pub fn option(&self, code: u16) -> Option<&'a [u8]> {
        let mut options = self.options.iter();
        options.find_map(|&(found, data)| (found == code).then_some(data))
    }
}

fn read_question<'a>(input: &mut BinDecoder<'a>) -> Option<&'a [u8]> {
    let name = Name::read(input).ok()?;
    let labels = input.slice_from(HEADER_SIZE).ok()?;
    let uncompressed = name.iter().map(|label| 1 + label.len()).sum::<usize>() + 1;
    // A pointer takes two bytes. No name that it could stand for does.
    if labels.len() != uncompressed {
        return None;
    }
    input.read_slice(QUESTION_TAIL).ok()?;
    input.slice_from(HEADER_SIZE).ok()
}

fn read_u16(input: &mut BinDecoder) -> Option<u16> {
    Some(input.read_u16().ok()?.unverified())
}

fn read_counted<'a>(input: &mut BinDecoder<'a>) -> Option<&'a [u8]> {
    let length = read_u16(input)?;
    Some(input.read_slice(length.into()).ok()?.unverified())
}

pub(super) fn write_header(metadata: Metadata, counts: HeaderCounts) -> Vec<u8> {
    let header = Header { metadata, counts };
    header.to_bytes().expect("a header always fits")
}

pub(super) fn write_option(out: &mut Vec<u8>, code: u16, data: &[u8]) {
    out.extend(code.to_be_bytes());
    out.extend(framed(data));
}

pub(super) fn write_opt(out: &mut Vec<u8>, rcode_high: u8, dnssec_ok: bool, options: &[u8]) {
    out.push(0);
    out.extend(u16::from(RecordType::OPT).to_be_bytes());
    out.extend(PAYLOAD_SIZE.to_be_bytes());
    out.extend([rcode_high, 0, if dnssec_ok { DNSSEC_OK } else { 0 }, 0]);
    out.extend(framed(options));
}

/// Puts the two-byte length in front of at most 65,535 bytes.
pub(crate) fn framed(bytes: &[u8]) -> Vec<u8> {
    let length = u16::try_from(bytes.len()).expect("callers bound the size");
    [&length.to_be_bytes(), bytes].concat()
}

/// Cuts a byte stream into length-prefixed messages.
#[derive(Default)]
pub(crate) struct Frames {
    buffer: Vec<u8>,
    consumed: usize,
}

impl Frames {
    pub fn push(&mut self, bytes: &[u8]) {
        self.buffer.drain(..std::mem::take(&mut self.consumed));
        self.buffer.extend_from_slice(bytes);
    }

    pub fn pop(&mut self) -> Option<&[u8]> {
        let message = read_counted(&mut BinDecoder::new(&self.buffer[self.consumed..]))?;
        self.consumed += 2 + message.len();
        Some(message)
    }
}
