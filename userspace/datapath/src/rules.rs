//! Rules, and their compilation for the classifier.
//!
//! One trie maps a port, a client address or a server address to the set of rules that it
//! satisfies. The first rule in the intersection of the three sets decides.

use std::net::{Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;

use ipnet::{IpNet, Ipv4Net, Ipv4Subnets, Ipv6Net};

use crate::Error;
use crate::skeleton::types::{self, field};

/// The most rules that a datapath takes.
pub const MAX_RULES: usize = 8 * size_of::<types::rule_set>();
/// The most subnets and port blocks in all rules together.
pub const MAX_PREFIXES: usize = 1 << 20;

/// What happens to the flows that a rule matches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Forward them in the kernel.
    Pass,
    /// Answer with a TCP reset or an ICMP error, in the kernel.
    Reject,
    /// Park TCP for the gate, and refuse UDP. The number comes back in [`crate::Packet::rule`].
    Police(u32),
}

/// One rule. The first that matches decides, and traffic that matches none passes.
///
/// `None` matches anything. An empty list matches nothing.
#[derive(Clone, Debug)]
pub struct Rule {
    /// The client's address.
    pub from: Option<Vec<IpNet>>,
    /// The server's address.
    pub to: Option<Vec<IpNet>>,
    /// The server's TCP or UDP port.
    pub ports: Option<Vec<RangeInclusive<u16>>>,
    pub action: Action,
}

pub(crate) struct Compiled {
    pub policy: Box<types::policy>,
    pub trie: Vec<(types::prefix, types::rule_set)>,
    /// Lets through to the classifier whatever this or any earlier policy policed.
    ever_policed: Box<types::policy>,
}

impl Compiled {
    /// Flows that `previous` policed may still be open, and must not slip out by the early exit.
    pub fn new(rules: &[Rule], previous: Option<&Self>) -> Result<Self, Error> {
        if rules.len() > MAX_RULES {
            return Err(Error::TooManyRules);
        }
        let mut ever_policed = previous
            .map(|it| it.ever_policed.clone())
            .unwrap_or_default();
        let mut policy = ever_policed.clone();
        let mut entries = Vec::new();
        for (number, rule) in rules.iter().enumerate() {
            entries.extend(prefixes(rule).map(|prefix| (prefix, number)));
            if entries.len() > MAX_PREFIXES {
                return Err(Error::TooManyPrefixes);
            }
            if rule.ports.is_none() {
                set_bit(&mut policy.portless.words, number);
            }
            let (action, id) = match rule.action {
                Action::Pass => (types::action::ACTION_PASS, 0),
                Action::Reject => (types::action::ACTION_REJECT, 0),
                Action::Police(id) => {
                    bring_into_scope(&mut ever_policed, rule);
                    (types::action::ACTION_POLICE, id)
                }
            };
            policy.rules[number] = types::rule { action, id };
            if rule.action == Action::Pass {
                set_bit(&mut policy.passing.words, number);
            } else {
                bring_into_scope(&mut policy, rule);
                policy.any_protocol |= u64::from(rule.ports.is_none());
            }
        }
        Ok(Self {
            policy,
            trie: accumulate(entries),
            ever_policed,
        })
    }
}

fn set_bit(words: &mut [u64], bit: usize) {
    words[bit / 64] |= 1 << (bit % 64);
}

fn ports(rule: &Rule) -> &[RangeInclusive<u16>] {
    rule.ports.as_deref().unwrap_or(&[0..=u16::MAX])
}

/// Closes the early exit to whatever the rule may match.
fn bring_into_scope(policy: &mut types::policy, rule: &Rule) {
    for port in ports(rule).iter().cloned().flatten() {
        set_bit(&mut policy.ports, port.into());
        if rule.to.is_none() {
            set_bit(&mut policy.ports_anywhere, port.into());
        }
    }
    for subnet in rule.to.iter().flatten() {
        // The values that `address_block` in bpf/classify.h takes over the subnet.
        let (block, known_bits) = match subnet.trunc() {
            IpNet::V4(net) => ((net.addr().to_bits() >> 16) as u16, net.prefix_len()),
            IpNet::V6(net) => {
                let [first, second, ..] = net.addr().segments();
                (first ^ second, net.prefix_len().saturating_sub(16))
            }
        };
        let free = u16::MAX.unbounded_shr(known_bits.into());
        for block in block & !free..=block | free {
            set_bit(&mut policy.blocks, block.into());
        }
    }
}

/// Sorts so that a prefix comes straight before those inside it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Prefix {
    field: u16,
    version: u16,
    bits: Ipv6Net,
}

impl Prefix {
    fn new(kind: field, version: u16, bits: u128, length: u8) -> Self {
        let bits = Ipv6Net::new_assert(bits.into(), length).trunc();
        Self {
            field: kind.0 as u16,
            version,
            bits,
        }
    }

    fn contains(&self, other: &Self) -> bool {
        (self.field, self.version) == (other.field, other.version)
            && self.bits.contains(&other.bits)
    }

    fn key(&self) -> types::prefix {
        types::prefix {
            length: 2 * u16::BITS + u32::from(self.bits.prefix_len()),
            field: self.field,
            version: self.version,
            value: types::address {
                bytes: self.bits.addr().octets(),
            },
        }
    }
}

fn prefixes(rule: &Rule) -> impl Iterator<Item = Prefix> {
    // A port range splits into aligned blocks just as a range of addresses does.
    let port_blocks = ports(rule).iter().flat_map(|range| {
        let [first, last] =
            [range.start(), range.end()].map(|&port| Ipv4Addr::from(u32::from(port)));
        Ipv4Subnets::new(first, last, 0).map(|block| {
            let bits = u128::from(block.addr().to_bits()) << 112;
            Prefix::new(field::FIELD_PORT, 0, bits, block.prefix_len() - 16)
        })
    });
    port_blocks
        .chain(address_prefixes(field::FIELD_FROM, rule.from.as_deref()))
        .chain(address_prefixes(field::FIELD_TO, rule.to.as_deref()))
}

fn address_prefixes(kind: field, subnets: Option<&[IpNet]>) -> impl Iterator<Item = Prefix> {
    const EVERYWHERE: &[IpNet] = &[
        IpNet::V4(Ipv4Net::new_assert(Ipv4Addr::UNSPECIFIED, 0)),
        IpNet::V6(Ipv6Net::new_assert(Ipv6Addr::UNSPECIFIED, 0)),
    ];
    subnets
        .unwrap_or(EVERYWHERE)
        .iter()
        .map(move |subnet| match subnet {
            IpNet::V4(net) => Prefix::new(
                kind,
                4,
                net.addr().to_ipv6_mapped().into(),
                96 + net.prefix_len(),
            ),
            IpNet::V6(net) => Prefix::new(kind, 6, net.addr().into(), net.prefix_len()),
        })
}

/// A lookup finds only the longest prefix, so each one inherits the rules of those around it.
fn accumulate(mut entries: Vec<(Prefix, usize)>) -> Vec<(types::prefix, types::rule_set)> {
    entries.sort_unstable();
    let mut around: Vec<(Prefix, types::rule_set)> = Vec::new();
    let mut trie = Vec::new();
    for same in entries.chunk_by(|a, b| a.0 == b.0) {
        let prefix = same[0].0;
        while around
            .pop_if(|(outer, _)| !outer.contains(&prefix))
            .is_some()
        {}
        let mut rules = around.last().map(|outer| outer.1).unwrap_or_default();
        for &(_, number) in same {
            set_bit(&mut rules.words, number);
        }
        around.push((prefix, rules));
        trie.push((prefix.key(), rules));
    }
    trie
}

#[cfg(test)]
mod tests;
