//! Bounds one worker's copies of records, whether they are with it or with a session.

use std::collections::HashMap;
use std::net::IpAddr;

const MAX_CLIENT_BYTES: usize = 8 << 20;
const MAX_WORKER_BYTES: usize = 128 << 20;

/// The bytes of records that have been seen and may still be kept somewhere.
#[derive(Default)]
pub struct Usage {
    total: usize,
    by_client: HashMap<IpAddr, usize>,
}

impl Usage {
    /// Always charges. Returns whether the bounds still hold.
    pub fn charge(&mut self, client: IpAddr, bytes: usize) -> bool {
        let own = self.by_client.entry(client).or_default();
        *own += bytes;
        self.total += bytes;
        *own <= MAX_CLIENT_BYTES && self.total <= MAX_WORKER_BYTES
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
