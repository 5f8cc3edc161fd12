//! Addresses and subnets, in a rule or in a file.

use std::net::IpAddr;
use std::path::Path;

use ipnet::IpNet;

use crate::{Error, text};

const MAX_PER_FILE: usize = 1_000_000;

/// Parses `192.0.2.1` or `192.0.2.0/24`, in either family.
pub(crate) fn parse_subnet(text: &str) -> Result<IpNet, String> {
    let text = text.trim();
    text.parse::<IpAddr>()
        .map(|address| address.to_canonical().into())
        .or_else(|_| text.parse().map(|subnet: IpNet| subnet.trunc()))
        .map_err(|_| {
            let text = text::excerpt(text);
            format!(
                "not an address or subnet: \"{text}\"; write it like 192.0.2.1 or 2001:db8::/32"
            )
        })
}

/// Reads one address or subnet a line, with comments after `#` or `;`. The result is never empty.
pub fn read_address_file(path: &Path) -> Result<Vec<IpNet>, Error> {
    let mut subnets = Vec::new();
    text::for_each_line(path, |_, line| {
        let line = text::trim(line.split(['#', ';']).next().unwrap_or_default());
        if line.is_empty() {
            return Ok(());
        }
        if subnets.len() == MAX_PER_FILE {
            return Err(format!("more than the limit of {MAX_PER_FILE} addresses"));
        }
        text::refuse_markup(line)?;
        subnets.push(parse_subnet(line)?);
        Ok(())
    })?;
    if subnets.is_empty() {
        return Err(Error::in_file(
            path,
            "holds no address: fill it, or take it out of the rule",
        ));
    }
    Ok(subnets)
}

/// Sorts subnets, and merges those that overlap or are two halves of one.
pub(crate) fn merge(subnets: &Vec<IpNet>) -> Vec<IpNet> {
    let mut merged = IpNet::aggregate(subnets);
    merged.sort_unstable();
    merged
}

/// Whether `subnet` lies within a set that [`merge`] made. An empty set stands for every address.
pub(crate) fn covers(set: &[IpNet], subnet: &IpNet) -> bool {
    let after = set.partition_point(|member| member.network() <= subnet.network());
    set.is_empty()
        || set[..after]
            .last()
            .is_some_and(|member| member.contains(subnet))
}
