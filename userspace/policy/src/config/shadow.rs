//! Finds rules that no flow can reach.

use std::collections::BTreeSet;

use ipnet::{IpNet, Ipv4Net, Ipv6Net};

use super::rule::Rule;
use crate::addresses::covers;

/// Refuses `rule` if it contradicts itself, or if the `earlier` ones leave nothing for it.
pub(super) fn check(rule: &Rule, earlier: &[Rule]) -> Result<(), String> {
    let name = &rule.name;
    if earlier.iter().any(|other| other.name == *name) {
        return Err(format!(
            "an earlier rule is also named \"{name}\": rename one"
        ));
    }
    let Some(shadows) = shadows(rule, earlier) else {
        return Ok(());
    };
    if shadows.is_empty() {
        return Err(format!(
            "rule \"{name}\" can never match: of `from` and `to`, one is all IPv4 and the other all IPv6"
        ));
    }
    let names: Vec<_> = shadows
        .iter()
        .map(|&index| format!("\"{}\"", earlier[index].name))
        .collect();
    Err(format!(
        "rule \"{name}\" can never match, since all of its flows are decided first by {}: move it up or remove it",
        names.join(" and ")
    ))
}

/// The earlier rules that between them take every flow of `rule`, or `None` if some flow is left.
fn shadows(rule: &Rule, earlier: &[Rule]) -> Option<BTreeSet<usize>> {
    let everywhere = [Ipv4Net::default().into(), Ipv6Net::default().into()];
    let clients = if rule.from.is_empty() {
        &everywhere[..]
    } else {
        &rule.from
    };
    let servers = if rule.addresses.is_empty() {
        &everywhere[..]
    } else {
        &rule.addresses
    };
    // No rule can name port 0, so it stands for "any".
    let ports = if rule.ports.is_empty() {
        &[0][..]
    } else {
        &rule.ports
    };

    // Ports and clients that the same rules take are alike, which keeps the product small.
    let takers = |takes: &dyn Fn(&Rule) -> bool| -> BTreeSet<usize> {
        (0..earlier.len())
            .filter(|&index| takes(&earlier[index]))
            .collect()
    };
    let by_port: BTreeSet<_> = ports
        .iter()
        .map(|&port| takers(&|other| other.has_port(port)))
        .collect();
    let by_client: BTreeSet<_> = clients
        .iter()
        .map(|client| {
            (
                is_ipv4(client),
                takers(&|other| covers(&other.from, client)),
            )
        })
        .collect();

    let mut shadows = BTreeSet::new();
    for port_takers in &by_port {
        for (ipv4, client_takers) in &by_client {
            for server in servers.iter().filter(|server| is_ipv4(server) == *ipv4) {
                let mut candidates = port_takers.intersection(client_takers);
                shadows
                    .insert(*candidates.find(|&&index| covers(&earlier[index].addresses, server))?);
            }
        }
    }
    Some(shadows)
}

fn is_ipv4(subnet: &IpNet) -> bool {
    matches!(subnet, IpNet::V4(_))
}
