//! `local-zone: "name" type` and `local-data: "name A 0.0.0.0"`.

use super::record::{Data, Record};
use super::{first_word, hosts, is_any_of, is_comment, is_sink, strip_keyword};
use crate::list::precedence::{Action, Effect, Scope};
use crate::list::reader::Sink;
use crate::list::report::{Format, Skip};

/// Zone types under which no query goes on to be resolved.
const BLOCKING: &[&str] = &[
    "always_deny",
    "always_nodata",
    "always_null",
    "always_nxdomain",
    "always_refuse",
    "deny",
    "inform_deny",
    "inform_redirect",
    "redirect",
    "refuse",
    "static",
];
const RESOLVING: &[&str] = &[
    "always_transparent",
    "inform",
    "transparent",
    "typetransparent",
];

/// `None` if the line is not in this format.
pub(super) fn parse(line: &str, sink: &mut Sink) -> Option<Result<(), Skip>> {
    let line = strip_keyword(line, "server:").map_or(line, str::trim_start);
    if line.is_empty() || is_comment(line) {
        Some(Ok(()))
    } else if let Some(value) = strip_keyword(line, "local-zone:") {
        Some(local_zone(value.trim_start(), sink))
    } else if let Some(value) = strip_keyword(line, "local-data:") {
        Some(local_data(value.trim_start(), sink))
    } else {
        let is_option = |word: &str| {
            word.bytes()
                .all(|byte| byte.is_ascii_lowercase() || byte == b'-')
        };
        let option = first_word(line).0.strip_suffix(':')?;
        is_option(option).then_some(Err(Skip::Directive))
    }
}

fn local_zone(value: &str, sink: &mut Sink) -> Result<(), Skip> {
    let (name, rest) = argument(value);
    let action = match argument(rest).0 {
        kind if is_any_of(kind, BLOCKING) => Action::Block,
        kind if is_any_of(kind, RESOLVING) => Action::Except,
        _ => return Err(Skip::Directive),
    };
    add(name, Scope::Subtree, action, sink)
}

fn local_data(value: &str, sink: &mut Sink) -> Result<(), Skip> {
    match Record::parse(argument(value).0, false) {
        Some(Record {
            owner: Some(name),
            data: Data::Address(address),
        }) if is_sink(address) => add(name, Scope::Exact, Action::Block, sink),
        Some(Record {
            data: Data::Address(_) | Data::Cname(_),
            ..
        }) => Err(Skip::Redirect),
        _ => Err(Skip::Directive),
    }
}

fn add(name: &str, scope: Scope, action: Action, sink: &mut Sink) -> Result<(), Skip> {
    match name {
        "." => Err(Skip::EveryName),
        _ if hosts::is_local(name) => Err(Skip::Localhost),
        _ => sink.add(name, Effect::new(Format::Unbound, scope, action)),
    }
}

/// Splits off one argument, quoted or not.
fn argument(text: &str) -> (&str, &str) {
    let quoted = ['"', '\'']
        .into_iter()
        .find_map(|quote| text.strip_prefix(quote)?.split_once(quote));
    let (argument, rest) = quoted.unwrap_or_else(|| first_word(text));
    (
        argument.split('#').next().unwrap_or_default().trim(),
        rest.trim_start(),
    )
}
