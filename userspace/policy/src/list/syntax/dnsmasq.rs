//! `address=/name/.../[address]`, and the same with `server` or `local`.

use std::net::IpAddr;

use super::{add_all, first_word, is_any_of, is_sink};
use crate::list::precedence::{Action, Effect, Scope};
use crate::list::reader::Sink;
use crate::list::report::{Format, Skip};

/// `None` if the line is not in this format.
pub(super) fn parse(line: &str, sink: &mut Sink) -> Option<Result<(), Skip>> {
    let (option, value) = line.split_once('=')?;
    let option = option.trim_start_matches('-').trim_end();
    if is_any_of(option, &["address", "server", "local"]) {
        let value = first_word(value.trim_start()).0.trim_matches('"');
        return Some(domains(option.eq_ignore_ascii_case("address"), value, sink));
    }
    let is_option = !option.is_empty()
        && option
            .bytes()
            .all(|byte| byte.is_ascii_alphabetic() || byte == b'-');
    (is_option && !value.is_empty()).then_some(Err(Skip::Directive))
}

fn domains(answers: bool, value: &str, sink: &mut Sink) -> Result<(), Skip> {
    let (names, target) = value
        .strip_prefix('/')
        .and_then(|rest| rest.rsplit_once('/'))
        .ok_or(Skip::Directive)?;
    let address = target.parse::<IpAddr>();
    let action = match target {
        "" => Action::Block,
        _ if address.as_ref().is_ok_and(IpAddr::is_unspecified) => Action::Block,
        // Forwarded, to the usual servers (`#`) or to another.
        _ if !answers => Action::Except,
        _ if target == "#" || address.is_ok_and(is_sink) => Action::Block,
        _ => return Err(Skip::Redirect),
    };
    add_all(names.split('/'), |name| {
        let (name, scope) = match name.strip_prefix("*.") {
            _ if name == "#" => return Err(Skip::EveryName),
            Some(parent) => (parent, Scope::Below),
            None => (name.trim_start_matches('.'), Scope::Subtree),
        };
        sink.add(name, Effect::new(Format::Dnsmasq, scope, action))
    })
}
