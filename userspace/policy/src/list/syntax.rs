//! Tells which format a line is in. Formats may mix in a file, except that a zone is a whole file.

mod adblock;
mod dnsmasq;
mod hosts;
mod record;
mod rpz;
mod unbound;

use std::net::IpAddr;

use super::name::is_name_byte;
use super::precedence::{Action, Effect, Scope};
use super::reader::Sink;
use super::report::{Format, Skip};
use crate::addresses::parse_subnet;

#[derive(Default)]
pub(super) struct Parser {
    zone: Option<rpz::Zone>,
    /// In an Adblock list, a bare word is a piece of a URL, not a top-level domain.
    in_adblock_list: bool,
}

impl Parser {
    /// Reads a trimmed line that is not empty. An error ends the file.
    pub(super) fn line(
        &mut self,
        number: u32,
        line: &str,
        indented: bool,
        sink: &mut Sink,
    ) -> Result<(), String> {
        if self.zone.is_none()
            && !sink.has_rules()
            && !is_comment(line)
            && rpz::opens_zone(line, indented)
        {
            self.zone = Some(rpz::Zone::default());
        }
        if let Some(zone) = &mut self.zone {
            return zone.line(number, line, indented, sink);
        }
        sink.line = number;
        if let Err(reason) = self.rule(line, sink) {
            sink.skip(reason, line);
        }
        Ok(())
    }

    pub(super) fn finish(&self) -> Result<(), String> {
        self.zone.as_ref().map_or(Ok(()), rpz::Zone::finish)
    }

    fn rule(&mut self, line: &str, sink: &mut Sink) -> Result<(), Skip> {
        if is_comment(line) {
            let is_cosmetic = self.in_adblock_list && adblock::is_cosmetic(line);
            return if is_cosmetic {
                Err(Skip::Cosmetic)
            } else {
                Ok(())
            };
        }
        if adblock::is_header(line) {
            self.in_adblock_list = true;
            return Ok(());
        }
        let (first, rest) = first_word(line);
        if !rest.is_empty() && !is_comment(rest) {
            if let Some(is_sink) = hosts::address(first) {
                return hosts::parse(is_sink, rest, sink);
            }
        } else if first.bytes().all(|byte| is_name_byte(byte) || byte == b'*') {
            return self.bare_name(first, sink);
        }
        if let Some(result) = dnsmasq::parse(line, sink).or_else(|| unbound::parse(line, sink)) {
            return result;
        }
        if adblock::is_cosmetic(first) {
            return Err(Skip::Cosmetic);
        }
        if !rest.is_empty() && !is_comment(rest) && !first.contains('$') {
            return Err(Skip::NotAName);
        }
        match first.split_once(['#', ';']) {
            Some((rule, _comment)) if !rule.contains(['$', '/']) => self.rule(rule, sink),
            _ if first.starts_with(|c: char| c.is_ascii_hexdigit() || c == ':')
                && parse_subnet(first).is_ok() =>
            {
                Err(Skip::Address)
            }
            _ => {
                self.in_adblock_list |= first.starts_with(['|', '@']);
                adblock::parse(first, sink)
            }
        }
    }

    /// `name`, `*.name` and `.name` all stand for the name and everything below it.
    fn bare_name(&self, word: &str, sink: &mut Sink) -> Result<(), Skip> {
        let name = match word.strip_prefix("*.") {
            Some(name) => name,
            None if self.in_adblock_list && !adblock::is_whole_name(word) => {
                return Err(Skip::Pattern);
            }
            None if hosts::is_local(word) => return Err(Skip::Localhost),
            None => word.strip_prefix('.').unwrap_or(word),
        };
        sink.add(
            name,
            Effect::new(Format::Names, Scope::Subtree, Action::Block),
        )
    }
}

fn is_comment(text: &str) -> bool {
    matches!(
        text.as_bytes(),
        [b'#' | b'!' | b';', ..] | [b'/', b'/'] | [b'/', b'/', b' ' | b'\t', ..]
    )
}

/// Splits off the first word of a text that starts with one.
fn first_word(text: &str) -> (&str, &str) {
    let plain = text.bytes().take_while(u8::is_ascii_graphic).count();
    let end = text[plain..]
        .find(char::is_whitespace)
        .map_or(text.len(), |more| plain + more);
    (&text[..end], text[end..].trim_start())
}

/// The words of a text that starts with one.
fn words(mut text: &str) -> impl Iterator<Item = &str> + Clone {
    std::iter::from_fn(move || {
        let word;
        (word, text) = first_word(text);
        (!word.is_empty()).then_some(word)
    })
}

fn strip_keyword<'a>(text: &'a str, keyword: &str) -> Option<&'a str> {
    let (head, rest) = text.split_at_checked(keyword.len())?;
    head.eq_ignore_ascii_case(keyword).then_some(rest)
}

fn is_any_of(word: &str, keywords: &[&str]) -> bool {
    keywords
        .iter()
        .any(|keyword| keyword.eq_ignore_ascii_case(word))
}

/// Whether answering with this address is a way of blocking.
fn is_sink(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => matches!(address.octets(), [0 | 127, ..] | [255, 255, 255, 255]),
        IpAddr::V6(address) => address.is_unspecified() || address.is_loopback(),
    }
}

/// Adds every name, even after a bad one, and gives the first reason for skipping.
fn add_all<'a>(
    names: impl Iterator<Item = &'a str>,
    add: impl FnMut(&'a str) -> Result<(), Skip>,
) -> Result<(), Skip> {
    names
        .map(add)
        .reduce(Result::and)
        .unwrap_or(Err(Skip::NotAName))
}
