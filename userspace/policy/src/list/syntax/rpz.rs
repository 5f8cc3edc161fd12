//! Response policy zones: a zone file whose owners, less the zone's own name, are the names ruled on.

use std::mem;

use super::record::{Data, Record};
use super::{first_word, hosts, is_any_of, is_comment};
use crate::list::precedence::{Action, Effect, Scope};
use crate::list::reader::Sink;
use crate::list::report::{Format, Skip};

const MAX_RECORD: usize = 1 << 16;
const MAX_NAME: usize = 1 << 10;
const OTHER_TRIGGERS: &[&str] = &["rpz-client-ip", "rpz-ip", "rpz-nsdname", "rpz-nsip"];
const UNCLOSED: &str =
    "a record's \"(\" is never closed: add the \")\", or download the file again";

/// Whether a line can only be the start of a zone file.
pub(super) fn opens_zone(line: &str, indented: bool) -> bool {
    let first = first_word(line).0;
    let is_record = |record: Record| !matches!(record.data, Data::Structure | Data::Other);
    is_any_of(first, &["$ORIGIN", "$TTL"])
        || !first.contains(':')
            && hosts::address(first).is_none()
            && Record::parse(line, indented).is_some_and(is_record)
}

/// Names here are absolute and lack their final dot. A server takes the first origin from its own
/// configuration; where the file does not give it, it is empty.
#[derive(Default)]
pub(super) struct Zone {
    origin: Option<String>,
    apex: String,
    owner: String,
    /// The record so far, without comments and parentheses.
    pending: String,
    indented: bool,
    open_parentheses: usize,
}

impl Zone {
    pub(super) fn line(
        &mut self,
        number: u32,
        line: &str,
        indented: bool,
        sink: &mut Sink,
    ) -> Result<(), String> {
        if is_comment(line) {
            return Ok(());
        }
        if self.open_parentheses == 0 {
            sink.line = number;
            self.indented = indented;
        }
        self.append(line);
        if self.open_parentheses > 0 {
            return if self.pending.len() > MAX_RECORD {
                Err(format!("since line {}, {UNCLOSED}", sink.line))
            } else {
                Ok(())
            };
        }
        let mut text = mem::take(&mut self.pending);
        if let Err(reason) = self.entry(text.trim_start(), sink) {
            sink.skip(reason, &text);
        }
        text.clear();
        self.pending = text;
        // Both carry over to later records, which must stay cheap.
        if self
            .owner
            .len()
            .max(self.origin.as_ref().map_or(0, String::len))
            > MAX_NAME
        {
            return Err("far longer than a domain name can be".into());
        }
        Ok(())
    }

    pub(super) fn finish(&self) -> Result<(), String> {
        if self.open_parentheses > 0 {
            Err(UNCLOSED.into())
        } else {
            Ok(())
        }
    }

    fn append(&mut self, line: &str) {
        let (mut quoted, mut escaped) = (false, false);
        let (mut start, mut end) = (0, line.len());
        for (at, byte) in line.bytes().enumerate() {
            match byte {
                _ if escaped => escaped = false,
                b'\\' => escaped = true,
                b'"' => quoted = !quoted,
                b';' if !quoted => {
                    end = at;
                    break;
                }
                b'(' | b')' if !quoted => {
                    let change = if byte == b'(' { 1 } else { -1 };
                    self.open_parentheses = self.open_parentheses.saturating_add_signed(change);
                    self.pending.extend([&line[start..at], " "]);
                    start = at + 1;
                }
                _ => {}
            }
        }
        self.pending.extend([&line[start..end], " "]);
    }

    fn entry(&mut self, text: &str, sink: &mut Sink) -> Result<(), Skip> {
        if text.starts_with('$') {
            return self.directive(text);
        }
        let record = Record::parse(text, self.indented).ok_or(Skip::NotAName)?;
        if let Some(owner) = record.owner {
            make_absolute(owner, self.origin.as_deref(), &mut self.owner);
        }
        if let Data::Soa = record.data {
            self.apex.clone_from(&self.owner);
            self.origin.get_or_insert_with(|| self.owner.clone());
        }
        let trigger = self.trigger()?;
        let action = match record.data {
            Data::Soa | Data::Ns | Data::Structure => return Ok(()),
            _ if trigger.is_empty() => return Ok(()),
            Data::Cname(target) if lets_through(target, trigger) => Action::Except,
            // No such name, no data, drop, or a walled garden's address: never the real answer.
            Data::Cname(_) | Data::Address(_) => Action::Block,
            Data::Other => return Err(Skip::Directive),
        };
        let (name, scope) = match trigger.strip_prefix("*.") {
            _ if is_any_of(
                trigger.rsplit('.').next().unwrap_or_default(),
                OTHER_TRIGGERS,
            ) =>
            {
                return Err(Skip::Trigger);
            }
            _ if trigger == "*" => return Err(Skip::EveryName),
            _ if hosts::is_local(trigger) => return Err(Skip::Localhost),
            Some(parent) => (parent, Scope::Below),
            None => (trigger, Scope::Exact),
        };
        sink.add(name, Effect::new(Format::Rpz, scope, action))
    }

    fn directive(&mut self, text: &str) -> Result<(), Skip> {
        let (directive, rest) = first_word(text);
        if directive.eq_ignore_ascii_case("$TTL") {
            return Ok(());
        }
        let name = first_word(rest).0;
        if !directive.eq_ignore_ascii_case("$ORIGIN") || name.is_empty() {
            return Err(Skip::Directive);
        }
        let mut origin = String::new();
        make_absolute(name, self.origin.as_deref(), &mut origin);
        // Until an SOA says otherwise, the first origin is the zone's name.
        if self.apex.is_empty() && (name.ends_with('.') || self.origin.is_none()) {
            self.owner.clone_from(&origin);
            self.apex.clone_from(&origin);
        }
        self.origin = Some(origin);
        Ok(())
    }

    /// The current owner without the zone's name.
    fn trigger(&self) -> Result<&str, Skip> {
        if self.apex.is_empty() {
            return Ok(&self.owner);
        }
        let rest = self
            .owner
            .strip_suffix(&self.apex)
            .ok_or(Skip::OutsideZone)?;
        if rest.is_empty() {
            Ok(rest)
        } else {
            rest.strip_suffix('.').ok_or(Skip::OutsideZone)
        }
    }
}

fn make_absolute(name: &str, origin: Option<&str>, absolute: &mut String) {
    let origin = origin.unwrap_or_default();
    absolute.clear();
    match name.strip_suffix('.') {
        Some(name) => absolute.push_str(name),
        None if name == "@" => absolute.push_str(origin),
        None if origin.is_empty() => absolute.push_str(name),
        None => absolute.extend([name, ".", origin]),
    }
    absolute.make_ascii_lowercase();
}

/// A CNAME to the name itself is the old spelling of passthru, and DNS over TLS is already TCP.
fn lets_through(target: &str, trigger: &str) -> bool {
    is_any_of(
        target.strip_suffix('.').unwrap_or(target),
        &["rpz-passthru", "rpz-tcp-only", trigger],
    )
}
