//! Who holds how many flows and bytes.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use crate::limits::MODEST_MEMORY;
use crate::{FlowId, Limits};

#[derive(Debug, Default)]
struct Account {
    flows: usize,
    memory: usize,
    /// Oldest first, since identifiers only grow.
    half_open: BTreeSet<FlowId>,
}

/// Whether a client may have one more flow.
pub(crate) enum Room {
    Free,
    /// In place of this one, whose handshake is unfinished and whose address may be forged.
    InPlaceOf(FlowId),
    Full,
}

#[derive(Debug)]
pub(crate) struct Ledger {
    limits: Limits,
    total: Account,
    clients: HashMap<IpAddr, Account>,
}

impl Ledger {
    pub fn new(limits: Limits) -> Self {
        Self {
            limits,
            total: Account::default(),
            clients: HashMap::new(),
        }
    }

    pub fn memory(&self) -> usize {
        self.total.memory
    }

    pub fn room(&self, client: IpAddr) -> Room {
        let full = match self.clients.get(&client) {
            Some(account) if account.flows >= self.limits.flows_per_client => account,
            _ if self.total.flows >= self.limits.flows => &self.total,
            _ => return Room::Free,
        };
        let oldest = full.half_open.first();
        oldest.map_or(Room::Full, |&flow| Room::InPlaceOf(flow))
    }

    /// How many more bytes a client may take.
    pub fn allowance(&self, client: IpAddr) -> usize {
        let own = self.clients.get(&client).map_or(0, |own| own.memory);
        let left_of = |limit: usize| limit.saturating_sub(self.total.memory);
        let common = left_of(self.limits.memory / 4 * 3);
        let reserved = left_of(self.limits.memory).min(MODEST_MEMORY.saturating_sub(own));
        let quota = self.limits.memory_per_client.saturating_sub(own);
        quota.min(common.max(reserved))
    }

    pub fn add(&mut self, client: IpAddr, flow: FlowId) {
        self.update(client, |account| {
            account.flows += 1;
            account.half_open.insert(flow);
        });
    }

    pub fn opened(&mut self, client: IpAddr, flow: FlowId) {
        self.update(client, |account| {
            account.half_open.remove(&flow);
        });
    }

    pub fn recharge(&mut self, client: IpAddr, before: usize, after: usize) {
        if before != after {
            self.update(client, |account| {
                account.memory = account.memory - before + after;
            });
        }
    }

    pub fn remove(&mut self, client: IpAddr, flow: FlowId, memory: usize) {
        self.update(client, |account| {
            account.flows -= 1;
            account.memory -= memory;
            account.half_open.remove(&flow);
        });
    }

    fn update(&mut self, client: IpAddr, change: impl Fn(&mut Account)) {
        change(&mut self.total);
        let account = self.clients.entry(client).or_default();
        change(account);
        if account.flows == 0 {
            self.clients.remove(&client);
        }
    }
}
