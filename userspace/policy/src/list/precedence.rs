//! Which rule decides a name. `explain` and `resolve` both ask here, and only here.
//!
//! Each family of formats settles conflicts as its own software does, which leaves one leader
//! a family. A filter's leader decides; without one, a block beats an exception.

use std::cmp::Reverse;

use super::report::Format;
use super::table::Rule;

/// What a rule does, and to which names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Effect {
    pub(super) format: Format,
    pub(super) scope: Scope,
    pub(super) action: Action,
    /// `$badfilter`: does nothing itself, and turns off the rules that are otherwise the same.
    pub(super) cancels: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    Exact,
    Below,
    /// The name and all below it.
    Subtree,
}

/// From the weakest to the strongest, among filters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Action {
    Block,
    Except,
    ImportantBlock,
    ImportantExcept,
    /// Any rule in an allowlist.
    Allow,
}

#[derive(Clone, Copy)]
enum Family {
    /// Allowlists, Adblock rules, hosts lines and plain names.
    Filter,
    /// dnsmasq and unbound.
    Server,
    Rpz,
}

impl Effect {
    pub(super) fn new(format: Format, scope: Scope, action: Action) -> Self {
        Self {
            format,
            scope,
            action,
            cancels: false,
        }
    }

    pub(super) fn blocks(self) -> bool {
        matches!(self.action, Action::Block | Action::ImportantBlock)
    }

    fn family(self) -> Family {
        match self.format {
            _ if self.action == Action::Allow => Family::Filter,
            Format::Adblock | Format::Hosts | Format::Names => Family::Filter,
            Format::Dnsmasq | Format::Unbound => Family::Server,
            Format::Rpz => Family::Rpz,
        }
    }

    /// One bit for each kind of rule that `$badfilter` can name, and none for the rest.
    fn cancel_bit(self) -> u32 {
        u32::from(self.format == Format::Adblock) << (self.action as u32 * 3 + self.scope as u32)
    }
}

/// Whether `rule` beats `other`, of the same family, where both cover a name.
fn beats(rule: &Rule, other: &Rule) -> bool {
    let place = |rule: &Rule| Reverse((rule.file, rule.line));
    let nearness = |rule: &Rule| {
        (
            rule.key_length,
            rule.effect.scope != Scope::Subtree,
            rule.effect.blocks(),
        )
    };
    let order = match rule.effect.family() {
        Family::Filter => rule
            .effect
            .action
            .cmp(&other.effect.action)
            .then(rule.key_length.cmp(&other.key_length)),
        Family::Server => nearness(rule).cmp(&nearness(other)),
        Family::Rpz => other
            .file
            .cmp(&rule.file)
            .then(nearness(rule).cmp(&nearness(other))),
    };
    order.then(place(rule).cmp(&place(other))).is_gt()
}

/// Of the rules seen so far that cover a name, the strongest in each [`Family`].
#[derive(Clone, Copy, Default)]
pub(super) struct Leaders<'a>([Option<&'a Rule>; 3]);

impl<'a> Leaders<'a> {
    /// From what a name inherits and the rules for exactly that name, gives the leaders for the
    /// name itself and those that its descendants inherit.
    pub(super) fn descend(self, rules: &'a [Rule]) -> (Self, Self) {
        let cancellers = rules.iter().filter(|rule| rule.effect.cancels);
        let cancelled = cancellers.fold(0, |bits, rule| bits | rule.effect.cancel_bit());
        let (mut itself, mut below) = (self, self);
        for rule in rules
            .iter()
            .filter(|rule| cancelled & rule.effect.cancel_bit() == 0)
        {
            if rule.effect.scope != Scope::Below {
                itself.admit(rule);
            }
            if rule.effect.scope != Scope::Exact {
                below.admit(rule);
            }
        }
        (itself, below)
    }

    fn admit(&mut self, rule: &'a Rule) {
        let leader = &mut self.0[rule.effect.family() as usize];
        if leader.is_none_or(|leader| beats(rule, leader)) {
            *leader = Some(rule);
        }
    }

    pub(super) fn winner(&self) -> Option<&'a Rule> {
        let [filter, server, rpz] = self.0;
        let block = [server, rpz]
            .into_iter()
            .flatten()
            .find(|rule| rule.effect.blocks());
        filter.or(block).or(server).or(rpz)
    }

    pub(super) fn blocked(&self) -> bool {
        self.winner().is_some_and(|rule| rule.effect.blocks())
    }
}
