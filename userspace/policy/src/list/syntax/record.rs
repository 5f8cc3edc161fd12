//! One resource record in zone-file text: `[owner] [ttl] [class] type data`.

use std::net::IpAddr;

use super::{is_any_of, words};

const STRUCTURE: &[&str] = &["DNSKEY", "NSEC", "NSEC3", "NSEC3PARAM", "RRSIG", "ZONEMD"];
const OTHER: &[&str] = &[
    "CAA", "DNAME", "HINFO", "HTTPS", "MX", "PTR", "SRV", "SVCB", "TXT",
];

pub(super) struct Record<'a> {
    /// `None` repeats the owner of the record before.
    pub(super) owner: Option<&'a str>,
    pub(super) data: Data<'a>,
}

pub(super) enum Data<'a> {
    Soa,
    Ns,
    Cname(&'a str),
    Address(IpAddr),
    /// Signatures and the like, which say nothing about a name.
    Structure,
    Other,
}

impl<'a> Record<'a> {
    /// Indentation says that there is no owner. Editors add and remove it, so the other reading
    /// is tried when that one fails.
    pub(super) fn parse(text: &'a str, indented: bool) -> Option<Self> {
        let read = |has_owner: bool| {
            let mut words = words(text);
            let owner = if has_owner { Some(words.next()?) } else { None };
            Some(Self {
                owner,
                data: Data::parse(words)?,
            })
        };
        read(!indented).or_else(|| read(indented))
    }
}

impl<'a> Data<'a> {
    fn parse(mut words: impl Iterator<Item = &'a str>) -> Option<Self> {
        let kind = words
            .by_ref()
            .take(3)
            .find(|word| !is_ttl(word) && !word.eq_ignore_ascii_case("IN"))?;
        let is = |name: &str| kind.eq_ignore_ascii_case(name);
        if is("CNAME") {
            words.next().map(Self::Cname)
        } else if is("A") || is("AAAA") {
            words.next()?.parse().ok().map(Self::Address)
        } else if is("SOA") {
            Some(Self::Soa)
        } else if is("NS") {
            words.next().map(|_| Self::Ns)
        } else if is_any_of(kind, STRUCTURE) {
            Some(Self::Structure)
        } else {
            is_any_of(kind, OTHER).then_some(Self::Other)
        }
    }
}

/// `300`, or with units, `1h30m`.
fn is_ttl(word: &str) -> bool {
    word.starts_with(|c: char| c.is_ascii_digit())
        && word
            .bytes()
            .all(|byte| byte.is_ascii_digit() || b"smhdw".contains(&byte.to_ascii_lowercase()))
}
