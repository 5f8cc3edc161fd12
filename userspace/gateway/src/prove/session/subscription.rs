//! Which policies one agent is offered, and which it may name in a proof.

use std::collections::VecDeque;
use std::mem;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use veilgate_protocol::prove::{CHUNK, Digest, MAX_RESOLVERS, Offer, Offers, ToAgent};
use veilgate_statements::names::TreeRoot;

use super::SessionError;
use crate::prove::messages::Route;
use crate::prove::policies::{Policies, Policy};

/// How long an agent that has not switched may go on under a replaced policy.
const GRACE: Duration = Duration::from_secs(30);
/// More reloads than this within one grace end the oldest's early.
const MAX_REPLACED: usize = 4;

pub struct Subscription {
    peer: IpAddr,
    /// One for each watched resolver: a guess from `peer` until a flow shows the real one. Guesses
    /// choose only what is offered. A proof is held to the policy of its own flow's route.
    routes: Option<Vec<Route>>,
    current: Arc<Policies>,
    serial: u64,
    replaced: VecDeque<Replaced>,
    switched_to: u64,
}

struct Replaced {
    policies: Arc<Policies>,
    serial: u64,
    until: Instant,
}

impl Subscription {
    pub fn new(peer: IpAddr, current: Arc<Policies>) -> Self {
        let peer = peer.to_canonical();
        Self {
            peer,
            routes: None,
            current,
            serial: 0,
            replaced: VecDeque::new(),
            switched_to: 0,
        }
    }

    pub fn watch(&mut self, resolvers: &[SocketAddr]) -> Result<ToAgent, SessionError> {
        if self.routes.is_some() || resolvers.len() > MAX_RESOLVERS {
            return Err(SessionError::Protocol("too many resolvers to watch"));
        }
        self.routes = Some(
            resolvers
                .iter()
                .map(|&server| Route {
                    client: self.peer,
                    server,
                })
                .collect(),
        );
        Ok(self.offers(false))
    }

    pub fn watches(&self, resolver: usize) -> bool {
        resolver < self.routes().len()
    }

    pub fn polices(&self, route: Route) -> bool {
        self.current.for_route(route).is_some()
    }

    /// Learns a resolver's real route. Returns new offers if that changes them.
    pub fn correct(&mut self, resolver: usize, route: Route) -> Option<ToAgent> {
        let guess = mem::replace(self.routes.as_mut()?.get_mut(resolver)?, route);
        (self.offer(guess) != self.offer(route)).then(|| self.offers(false))
    }

    pub fn replace(&mut self, policies: Arc<Policies>, now: Instant) -> Option<ToAgent> {
        let policies = mem::replace(&mut self.current, policies);
        // An agent that has been offered nothing has nothing to switch from.
        self.routes.as_ref()?;
        if self.replaced.len() == MAX_REPLACED {
            self.replaced.pop_front();
        }
        self.replaced.push_back(Replaced {
            policies,
            serial: self.serial,
            until: now + GRACE,
        });
        self.serial += 1;
        Some(self.offers(true))
    }

    pub fn switched(&mut self, serial: u64) -> Result<(), SessionError> {
        if !(self.switched_to..=self.serial).contains(&serial) {
            return Err(SessionError::Protocol(
                "switch to policies that are not on offer",
            ));
        }
        self.switched_to = serial;
        Ok(())
    }

    pub fn oldest_serial(&self) -> u64 {
        self.switched_to
    }

    /// The tree that `digest` names, if a flow on `route` may be proved against it.
    pub fn root(
        &self,
        route: Route,
        digest: &Digest,
        oldest_serial: u64,
        now: Instant,
    ) -> Option<&TreeRoot> {
        let in_grace = self
            .replaced
            .iter()
            .filter(|old| old.serial >= oldest_serial && now < old.until);
        std::iter::once(&self.current)
            .chain(in_grace.map(|old| &old.policies))
            .filter_map(|policies| policies.for_route(route))
            .map(|policy| &policy.root)
            .find(|root| root.digest() == *digest)
    }

    /// `None` if the policy is no longer on offer, which the agent is about to hear.
    pub fn chunk(&self, digest: Digest, offset: u64) -> Result<Option<ToAgent>, SessionError> {
        let mut offered = self
            .routes()
            .iter()
            .filter_map(|&route| self.current.for_route(route));
        let Some(policy) = offered.find(|policy| policy.root.digest() == digest) else {
            return Ok(None);
        };
        let bytes = usize::try_from(offset)
            .ok()
            .and_then(|offset| policy.encoded.get(offset..)?.chunks(CHUNK).next())
            .ok_or(SessionError::Protocol("fetch past the end of a policy"))?;
        Ok(Some(ToAgent::Chunk {
            policy: digest,
            offset,
            bytes: bytes.to_vec(),
        }))
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.replaced.front().map(|old| old.until)
    }

    pub fn expire(&mut self, now: Instant) {
        self.replaced.retain(|old| now < old.until);
    }

    fn routes(&self) -> &[Route] {
        self.routes.as_deref().unwrap_or_default()
    }

    fn offer(&self, route: Route) -> Option<Offer> {
        self.current.for_route(route).map(Policy::offer)
    }

    fn offers(&self, grace: bool) -> ToAgent {
        let policies = self
            .routes()
            .iter()
            .map(|&route| self.offer(route))
            .collect();
        ToAgent::Offers(Offers {
            serial: self.serial,
            policies,
            grace,
        })
    }
}
