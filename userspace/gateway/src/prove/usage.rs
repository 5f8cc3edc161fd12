//! Bounds one worker's copies of records, whether they are with it or with a session.

use std::collections::HashMap;
use std::net::IpAddr;

const MAX_CLIENT_BYTES: usize = 8 << 20;
const MAX_WORKER_BYTES: usize = 128 << 20;
/// Addresses are free, so half of that is kept for clients that hold no more than this.
const MODEST_BYTES: usize = 256 << 10;

/// The bytes of records that have been seen and may still be kept somewhere.
#[derive(Default)]
pub struct Usage {
    total: usize,
    by_client: HashMap<IpAddr, usize>,
}

impl Usage {
    /// Always charges. Returns whether the bounds still hold.
    pub fn charge(&mut self, client: IpAddr, bytes: usize, claimed: bool) -> bool {
        let own = self.by_client.entry(client).or_default();
        *own += bytes;
        self.total += bytes;
        let quarters = match (*own <= MODEST_BYTES, claimed) {
            (false, _) => 2,
            (true, false) => 3,
            (true, true) => 4,
        };
        *own <= MAX_CLIENT_BYTES && self.total <= MAX_WORKER_BYTES / 4 * quarters
    }

    pub fn refund(&mut self, client: IpAddr, bytes: usize) {
        self.total -= bytes;
        if let Some(own) = self.by_client.get_mut(&client) {
            *own -= bytes;
            if *own == 0 {
                self.by_client.remove(&client);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Charges each address until it is refused, as a reset would undo.
    fn hoard(usage: &mut Usage, hosts: std::ops::Range<u32>) {
        for client in hosts.map(|host| IpAddr::V4(host.into())) {
            while usage.charge(client, 1000, false) {}
            usage.refund(client, 1000);
        }
    }

    #[test]
    fn a_host_with_many_addresses_leaves_room_for_others() {
        let (mut usage, bystander) = (Usage::default(), IpAddr::from([10, 0, 0, 2]));
        hoard(&mut usage, 0..20);
        assert!(usage.charge(bystander, 2000, false));
        hoard(&mut usage, 20..2000);
        assert!(!usage.charge(bystander, 2000, false));
        assert!(usage.charge(bystander, 2000, true));
    }
}
