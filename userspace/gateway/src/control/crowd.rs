//! Bounds the connections that await admission. The oldest makes way for a new one, so idle
//! connections cannot keep an agent out.

use std::net::IpAddr;

pub(super) const MAX_VISITORS: usize = 512;
const MAX_VISITORS_PER_ADDRESS: usize = 32;

/// Which of `visitors`, oldest first, must go before one more from `address` comes in.
pub(super) fn surplus<T>(
    mut visitors: impl ExactSizeIterator<Item = (T, IpAddr)> + Clone,
    address: IpAddr,
) -> Option<T> {
    let mut neighbours = visitors.clone().filter(|(_, from)| *from == address);
    let oldest = if neighbours.clone().count() >= MAX_VISITORS_PER_ADDRESS {
        neighbours.next()
    } else if visitors.len() >= MAX_VISITORS {
        visitors.next()
    } else {
        None
    };
    oldest.map(|(visitor, _)| visitor)
}

#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    fn address(number: usize) -> IpAddr {
        Ipv4Addr::from(number as u32).into()
    }

    #[test]
    fn a_greedy_address_displaces_only_its_own() {
        let crowd = |count| (0..1 + count).map(|age: usize| (age, address(age.min(1))));
        assert_eq!(
            surplus(crowd(MAX_VISITORS_PER_ADDRESS - 1), address(1)),
            None
        );
        assert_eq!(
            surplus(crowd(MAX_VISITORS_PER_ADDRESS), address(1)),
            Some(1)
        );
        assert_eq!(surplus(crowd(MAX_VISITORS_PER_ADDRESS), address(0)), None);
    }

    #[test]
    fn many_addresses_displace_the_oldest_of_all() {
        let crowd = |count| (0..count).map(|age| (age, address(age)));
        assert_eq!(surplus(crowd(MAX_VISITORS - 1), address(9999)), None);
        assert_eq!(surplus(crowd(MAX_VISITORS), address(9999)), Some(0));
    }
}
