//! The agent thread's half of the mode: one agent's claims, proofs and policies.

mod claim;
mod error;
mod subscription;

use std::collections::{HashMap, VecDeque};
use std::net::IpAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use veilgate_protocol::prove::{FlowTag, MAX_FLOWS, PROOF_WINDOW, ToAgent, ToGateway};
use veilgate_vole::Verifier;

use self::claim::{Claim, Proof, Step, Subject};
pub use self::error::SessionError;
use self::subscription::Subscription;
use super::memory::Share;
use super::messages::{Order, Place, Report, SessionId, Sighting, ToFlows, ToSession};
use super::policies::Policies;
use super::shared::{Refusal, Shared};

/// The most that one agent's proofs may hold while they wait for their records.
const MAX_WAITING_MEMORY: usize = 192 << 20;
/// SHA-384's.
const MAX_HASH_LEN: usize = 48;

/// A message for the host to deliver.
#[derive(Debug)]
pub enum Output {
    Agent(ToAgent),
    Worker(usize, ToFlows),
    /// Another session holds the most memory, and must end to make room for this one.
    Evict(SessionId),
}

/// One connected agent.
///
/// After any error it approves nothing more. However it ends, the host must call [`Session::end`].
pub struct Session {
    id: SessionId,
    workers: usize,
    shared: Arc<Shared>,
    /// `None` after an error: a failed check may have leaked part of its secret.
    verifier: Option<Verifier>,
    memory: Share,
    subscription: Subscription,
    claims: HashMap<FlowTag, Claim>,
    outbox: VecDeque<Output>,
}

impl Session {
    /// `peer` is the agent's address and `exporter` the control channel's TLS exporter value.
    pub fn new(
        id: SessionId,
        workers: usize,
        peer: IpAddr,
        exporter: [u8; 32],
        policies: Arc<Policies>,
        shared: Arc<Shared>,
    ) -> Self {
        let (verifier, greeting) = Verifier::new(exporter);
        Self {
            id,
            workers,
            memory: shared.proof_memory.share(id),
            shared,
            verifier: Some(verifier),
            subscription: Subscription::new(peer, policies),
            claims: HashMap::new(),
            outbox: VecDeque::from([Output::Agent(ToAgent::Engine(greeting))]),
        }
    }

    /// The next message to deliver. Drain these after every other call.
    pub fn poll_output(&mut self) -> Option<Output> {
        self.outbox.pop_front()
    }

    /// Takes a message from the agent.
    pub fn receive(&mut self, message: ToGateway, now: Instant) -> Result<(), SessionError> {
        self.guarded(|session, verifier| session.on_message(verifier, message, now))
    }

    /// Takes a message from a packet worker.
    pub fn report(&mut self, message: ToSession, now: Instant) -> Result<(), SessionError> {
        self.guarded(|session, verifier| {
            session.on_report(message.tag, message.report);
            session.settle(verifier, message.tag, now)
        })
    }

    /// Puts new policies in force and offers them to the agent.
    pub fn reload(&mut self, policies: Arc<Policies>, now: Instant) {
        let offers = self.subscription.replace(policies, now);
        self.outbox.extend(offers.map(Output::Agent));
        let unruled = |claim: &Claim| {
            claim
                .sighting()
                .is_some_and(|sighting| !self.subscription.polices(sighting.route))
        };
        let tags: Vec<_> = self
            .claims
            .iter()
            .filter(|(_, claim)| unruled(claim))
            .map(|(&tag, _)| tag)
            .collect();
        for tag in tags {
            self.reset(tag, Refusal::StalePolicy);
        }
    }

    /// When [`Session::tick`] is next due.
    pub fn deadline(&self) -> Option<Instant> {
        self.subscription.deadline()
    }

    /// Frees replaced policies whose grace has ended.
    pub fn tick(&mut self, now: Instant) {
        self.subscription.expire(now);
    }

    /// Ends the session. The messages, each with its worker, reset all the agent's flows.
    pub fn end(self) -> impl Iterator<Item = (usize, ToFlows)> {
        let id = self.id;
        (0..self.workers).map(move |worker| (worker, ToFlows(Order::SessionEnded(id))))
    }

    /// Lends out the verifier, and keeps it only if `step` succeeds within the memory bounds.
    fn guarded(
        &mut self,
        step: impl FnOnce(&mut Self, &mut Verifier) -> Result<(), SessionError>,
    ) -> Result<(), SessionError> {
        let mut verifier = self.verifier.take().ok_or(SessionError::Failed)?;
        step(self, &mut verifier).inspect_err(|error| {
            self.shared
                .checks_failed
                .fetch_add(error.is_failed_check().into(), Relaxed);
        })?;
        let waiting: usize = self.claims.values().map(Claim::memory).sum();
        if waiting > MAX_WAITING_MEMORY {
            return Err(SessionError::Overload);
        }
        let evicted = self.memory.resize(waiting + verifier.memory())?;
        if let Some(other) = evicted {
            // First, so that no failure to deliver the rest can lose it.
            self.outbox.push_front(Output::Evict(other));
        }
        self.verifier = Some(verifier);
        Ok(())
    }

    fn on_message(
        &mut self,
        verifier: &mut Verifier,
        message: ToGateway,
        now: Instant,
    ) -> Result<(), SessionError> {
        let reply = match message {
            ToGateway::Watch { resolvers } => Some(self.subscription.watch(&resolvers)?),
            ToGateway::Fetch { policy, offset } => self.subscription.chunk(policy, offset)?,
            ToGateway::Switched { serial } => return self.subscription.switched(serial),
            ToGateway::Engine(bytes) => verifier.receive(&bytes)?.map(ToAgent::Engine),
            ToGateway::Claim {
                flow,
                resolver,
                hello_hash,
            } => {
                return self.claim(flow, resolver.into(), hello_hash);
            }
            ToGateway::Opening { flow, shape, proof } => {
                return self.add_proof(verifier, flow, Subject::Opening(shape), proof, now);
            }
            ToGateway::Record { flow, kind, proof } => {
                return self.add_proof(verifier, flow, Subject::Record(kind), proof, now);
            }
            ToGateway::Close { flow } => {
                self.claims.entry(flow).and_modify(Claim::close);
                return self.settle(verifier, flow, now);
            }
        };
        self.outbox.extend(reply.map(Output::Agent));
        Ok(())
    }

    fn claim(
        &mut self,
        tag: FlowTag,
        resolver: usize,
        hello_hash: Vec<u8>,
    ) -> Result<(), SessionError> {
        if !self.subscription.watches(resolver)
            || self.claims.contains_key(&tag)
            || hello_hash.len() > MAX_HASH_LEN
        {
            return Err(SessionError::Protocol("malformed claim"));
        }
        if self.claims.len() == MAX_FLOWS {
            self.tell_agent(ToAgent::Gone { flow: tag });
            return Ok(());
        }
        self.claims.insert(tag, Claim::new(resolver, self.workers));
        let order = ToFlows(Order::Claim {
            session: self.id,
            tag,
            hello_hash,
        });
        self.outbox
            .extend((0..self.workers).map(|worker| Output::Worker(worker, order.clone())));
        Ok(())
    }

    fn add_proof(
        &mut self,
        verifier: &mut Verifier,
        tag: FlowTag,
        subject: Subject,
        proof: Vec<u8>,
        now: Instant,
    ) -> Result<(), SessionError> {
        // Even a proof for a flow that is gone has used up its correlations.
        let pending = verifier.accept(proof)?;
        if let Some(claim) = self.claims.get_mut(&tag) {
            let oldest_serial = self.subscription.oldest_serial();
            claim.add_proof(Proof {
                subject,
                pending,
                oldest_serial,
            })?;
        }
        self.settle(verifier, tag, now)
    }

    fn on_report(&mut self, tag: FlowTag, report: Report) {
        match report {
            Report::NotFound => {
                if self
                    .claims
                    .get_mut(&tag)
                    .is_some_and(Claim::missed_by_last_worker)
                {
                    self.claims.remove(&tag);
                    self.tell_agent(ToAgent::NotPoliced { flow: tag });
                }
            }
            Report::Found(sighting) => self.on_found(tag, sighting),
            Report::Record {
                place,
                side,
                record,
            } => match self.claim_at(tag, place) {
                Some(claim) => claim.add_record(side, record),
                None => self.order_reset(place, Refusal::Unclaimed),
            },
            Report::Closed { place } => {
                if self.claim_at(tag, place).is_some() {
                    self.claims.remove(&tag);
                    self.tell_agent(ToAgent::Gone { flow: tag });
                }
            }
        }
    }

    fn on_found(&mut self, tag: FlowTag, sighting: Sighting) {
        let Some(claim) = self
            .claims
            .get_mut(&tag)
            .filter(|claim| claim.sighting().is_none())
        else {
            return self.order_reset(sighting.place, Refusal::Unclaimed);
        };
        let route = sighting.route;
        claim.found(sighting);
        let corrected = self.subscription.correct(claim.resolver, route);
        self.outbox.extend(corrected.map(Output::Agent));
        if !self.subscription.polices(route) {
            self.reset(tag, Refusal::StalePolicy);
        }
    }

    /// Verifies each of the flow's proofs whose records are here.
    fn settle(
        &mut self,
        verifier: &mut Verifier,
        tag: FlowTag,
        now: Instant,
    ) -> Result<(), SessionError> {
        while let Some(claim) = self.claims.get_mut(&tag) {
            match claim.verify_next(verifier, &self.subscription, now)? {
                Step::Waiting => break,
                Step::Finished => _ = self.claims.remove(&tag),
                Step::StalePolicy => self.reset(tag, Refusal::StalePolicy),
                Step::Verified {
                    place,
                    records,
                    proofs,
                } => {
                    let counter = match proofs {
                        1 => &self.shared.openings_verified,
                        _ => &self.shared.records_verified,
                    };
                    counter.fetch_add(1, Relaxed);
                    let approval = ToFlows(Order::Approve {
                        flow: place.flow,
                        records,
                    });
                    self.outbox
                        .push_back(Output::Worker(place.worker, approval));
                    if proofs % (PROOF_WINDOW / 2) == 0 {
                        self.tell_agent(ToAgent::Settled { flow: tag, proofs });
                    }
                }
            }
        }
        Ok(())
    }

    fn claim_at(&mut self, tag: FlowTag, place: Place) -> Option<&mut Claim> {
        let claim = self.claims.get_mut(&tag)?;
        (claim.sighting()?.place == place).then_some(claim)
    }

    fn reset(&mut self, tag: FlowTag, why: Refusal) {
        if let Some(sighting) = self.claims.remove(&tag).as_ref().and_then(Claim::sighting) {
            self.order_reset(sighting.place, why);
        }
        self.tell_agent(ToAgent::Gone { flow: tag });
    }

    fn order_reset(&mut self, place: Place, why: Refusal) {
        let order = ToFlows(Order::Reset {
            flow: place.flow,
            why,
        });
        self.outbox.push_back(Output::Worker(place.worker, order));
    }

    fn tell_agent(&mut self, message: ToAgent) {
        self.outbox.push_back(Output::Agent(message));
    }
}
