use std::ops::RangeInclusive;

use ipnet::IpNet;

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
