//! `[@@]pattern[$modifiers]`, as AdGuard's DNS filters read it.

use super::strip_keyword;
use crate::list::name::is_name_byte;
use crate::list::precedence::{Action, Effect, Scope};
use crate::list::reader::Sink;
use crate::list::report::{Format, Skip};

/// How a pattern may start, and the names that it then covers. The first that fits counts.
const ANCHORS: [(&str, Scope); 10] = [
    ("||*.", Scope::Below),
    ("||", Scope::Subtree),
    ("|http://", Scope::Exact),
    ("|", Scope::Exact),
    ("://*.", Scope::Below),
    ("://", Scope::Exact),
    ("http://", Scope::Exact),
    ("//", Scope::Exact),
    ("*.", Scope::Below),
    (".", Scope::Below),
];

pub(super) fn is_header(line: &str) -> bool {
    line.ends_with(']')
        && ["[adblock", "[adguard", "[ublock"]
            .iter()
            .any(|start| strip_keyword(line, start).is_some())
}

/// Recognises `sites##selector`, with `#@#`, `#?#`, `#$#`, `#%#`, `$$` and their kin.
pub(super) fn is_cosmetic(rule: &str) -> bool {
    let Some(at) = memchr::memchr2(b'#', b'$', rule.as_bytes()) else {
        return false;
    };
    let (mark, rest) = rule[at..].split_at(1);
    let rest = if mark == "#" {
        rest.trim_start_matches(['@', '?', '$', '%'])
    } else {
        rest.trim_start_matches('@')
    };
    rest.strip_prefix(mark)
        .is_some_and(|selector| selector.starts_with(|c: char| c != '#' && !c.is_whitespace()))
}

/// Whether unanchored text reads as a name, and not as a piece of one such as `-ads.` or `.gif`.
pub(super) fn is_whole_name(text: &str) -> bool {
    text.starts_with(char::is_alphanumeric)
        && text.trim_end_matches('.').contains(['.', '。', '．'])
}

pub(super) fn parse(rule: &str, sink: &mut Sink) -> Result<(), Skip> {
    let (rule, exception) = rule
        .strip_prefix("@@")
        .map_or((rule, false), |rest| (rest, true));
    if is_regex(rule) {
        return Err(Skip::Pattern);
    }
    let (pattern, modifiers) = rule.rsplit_once('$').unwrap_or((rule, ""));
    let (mut important, mut cancels) = (false, false);
    for modifier in modifiers.split_terminator(',') {
        match modifier {
            _ if modifier.eq_ignore_ascii_case("important") => important = true,
            _ if modifier.eq_ignore_ascii_case("badfilter") => cancels = true,
            _ => return Err(Skip::Modifier),
        }
    }
    let action = match (exception, important) {
        (false, false) => Action::Block,
        (true, false) => Action::Except,
        (false, true) => Action::ImportantBlock,
        (true, true) => Action::ImportantExcept,
    };
    let (name, scope) = covered_names(pattern)?;
    sink.add(
        name,
        Effect {
            format: Format::Adblock,
            scope,
            action,
            cancels,
        },
    )
}

/// AdGuard's `/regex/`, or the bare ones of Pi-hole.
fn is_regex(rule: &str) -> bool {
    matches!(
        rule.as_bytes(),
        [b'/', .., b'/'] | [b'^' | b'(', ..] | [.., b'$']
    ) || rule.contains('\\')
}

fn covered_names(pattern: &str) -> Result<(&str, Scope), Skip> {
    let anchor = ANCHORS
        .iter()
        .find_map(|&(anchor, scope)| Some((strip_keyword(pattern, anchor)?, scope)));
    let (rest, scope) = anchor.unwrap_or((pattern, Scope::Subtree));
    let (name, end) = rest.split_at(rest.bytes().take_while(|&byte| is_name_byte(byte)).count());

    // An open end also matches longer names. The whole name is the part of that which is surely meant.
    let fits = match end {
        "^" | "|" | "^|" if anchor.is_some() => {
            !name.is_empty() && (!name.ends_with('.') || is_whole_name(name))
        }
        "^" | "|" | "^|" => is_whole_name(name),
        "" if pattern.contains("//") => return Err(Skip::Url),
        "" => is_whole_name(name) && !name.ends_with('.'),
        _ if end.contains(['"', '{', '}', '<', '>']) => return Err(Skip::NotAName),
        _ if end.contains(['/', '?', '=', '&', ':']) => return Err(Skip::Url),
        _ if anchor.is_some() || end.contains(['*', '^', '|']) => false,
        _ => return Err(Skip::NotAName),
    };
    if fits {
        Ok((name, scope))
    } else {
        Err(Skip::Pattern)
    }
}
