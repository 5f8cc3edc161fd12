//! `0.0.0.0 name name ...`: blocks exactly those names.

use super::{add_all, is_any_of, is_comment, is_sink, words};
use crate::list::precedence::{Action, Effect, Scope};
use crate::list::reader::Sink;
use crate::list::report::{Format, Skip};

/// What systems put in their own hosts files, and lists repeat so as to replace those.
const LOCAL_NAMES: &[&str] = &[
    "0.0.0.0",
    "broadcasthost",
    "ip6-allhosts",
    "ip6-allnodes",
    "ip6-allrouters",
    "ip6-localhost",
    "ip6-localnet",
    "ip6-loopback",
    "ip6-mcastprefix",
    "local",
    "localhost",
    "localhost.localdomain",
    "localhost4",
    "localhost4.localdomain4",
    "localhost6",
    "localhost6.localdomain6",
];

pub(super) fn is_local(name: &str) -> bool {
    is_any_of(name.strip_suffix('.').unwrap_or(name), LOCAL_NAMES)
}

/// If the word is an address, whether it is one that blocks.
pub(super) fn address(word: &str) -> Option<bool> {
    match word {
        "0" | "0.0.0.0" | "127.0.0.1" => Some(true),
        _ => word.split('%').next()?.parse().ok().map(is_sink),
    }
}

pub(super) fn parse(blocks: bool, names: &str, sink: &mut Sink) -> Result<(), Skip> {
    let names = &names[..memchr::memchr2(b'#', b';', names.as_bytes()).unwrap_or(names.len())];
    add_all(words(names).take_while(|word| !is_comment(word)), |name| {
        let (name, scope) = match name.strip_prefix("*.") {
            _ if is_local(name) => return Err(Skip::Localhost),
            _ if !blocks => return Err(Skip::Redirect),
            Some(parent) => (parent, Scope::Subtree),
            None => (name, Scope::Exact),
        };
        sink.add(name, Effect::new(Format::Hosts, scope, Action::Block))
    })
}
