//! The agent's side of `prove` mode. It does no I/O and reads no clock.
//!
//! The gateway is trusted with nothing. It cannot ask about a record: proofs are made only for
//! records that the host shows to [`Prover::sent`], once each, under the policy in force then.

mod connection;
mod download;
mod policies;
mod proofs;

use std::collections::{HashMap, VecDeque};
use std::net::SocketAddr;
use std::time::Instant;

use veilgate_protocol::Publisher;
use veilgate_protocol::prove::{FlowTag, MAX_BACKLOG, MAX_FLOWS, ToAgent, ToGateway};
use veilgate_tls::Secret;

use self::connection::{Connection, Content};
pub use self::download::{BuiltTree, TreeJob};
use self::policies::{Change, Policies};
use self::proofs::{Proofs, Task};

/// Why the session with the gateway must be dropped.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the gateway's part of the proof engine failed a check: {0}")]
    Engine(#[from] veilgate_vole::Error),
    #[error("the gateway broke the protocol: {0}")]
    Protocol(&'static str),
    #[error("the gateway offers a policy of {0} bytes, which is more than an agent takes")]
    PolicyTooLarge(u64),
    #[error("the downloaded policy is not the one that the gateway offered")]
    WrongPolicy,
    #[error("refusing the gateway's policy: it is not signed, and `publisher_key` is set")]
    Unsigned,
    #[error("refusing the gateway's policy: it is signed by {0}, which is not `publisher_key`")]
    OtherPublisher(Publisher),
    #[error("refusing the gateway's policy: its signature is false, or is for other names")]
    FalseSignature,
}

/// Why one connection cannot go on. The record at hand must not be sent.
#[derive(Debug, thiserror::Error)]
pub enum FlowError {
    #[error("the gateway is not ready for proofs about this connection")]
    NotReady,
    #[error("too many connections or records wait for proofs")]
    Overload,
    #[error("the connection cannot be proved: {0}")]
    Tls(#[from] veilgate_tls::Error),
    #[error("the handshake cannot be proved: {0}")]
    Handshake(String),
    #[error("the record is not one query, alert or KeyUpdate of a size that can be proved")]
    Unprovable,
    #[error("the policy blocks the name")]
    Blocked,
}

/// What the host must act on.
pub enum Event {
    /// The flow can no longer be proved and is forgotten. Drop its connection.
    Lost(FlowTag),
    /// [`Prover::allows`] and [`Prover::is_ready`] may answer differently now.
    PolicyChanged,
    /// Run the job off the event loop and give the result to [`Prover::tree_built`].
    Build(TreeJob),
}

/// Proves to the gateway that the agent's DNS connections comply.
///
/// After every call, drain [`Prover::poll_message`] and then [`Prover::poll_event`].
pub struct Prover {
    resolvers: Vec<SocketAddr>,
    policies: Policies,
    /// `None` while there is no session.
    proofs: Option<Proofs>,
    connections: HashMap<FlowTag, Connection>,
    flows_opened: u64,
    events: VecDeque<Event>,
}

impl Prover {
    /// Other methods name a resolver by its index here. With a `publisher`, only policies that it
    /// has signed are taken.
    pub fn new(resolvers: Vec<SocketAddr>, publisher: Option<Publisher>) -> Self {
        Self {
            policies: Policies::new(resolvers.len(), publisher),
            resolvers,
            proofs: None,
            connections: HashMap::new(),
            flows_opened: 0,
            events: VecDeque::new(),
        }
    }

    /// Starts a session on a new control channel, whose TLS exporter value is `exporter`.
    pub fn start(&mut self, exporter: [u8; 32]) {
        self.stop();
        let mut proofs = Proofs::new(exporter);
        proofs.send(ToGateway::Watch {
            resolvers: self.resolvers.clone(),
        });
        self.proofs = Some(proofs);
    }

    /// Ends the session, and with it every flow. The policies are kept.
    pub fn stop(&mut self) {
        self.proofs = None;
        self.policies.disconnect();
        self.events
            .extend(self.connections.drain().map(|(flow, _)| Event::Lost(flow)));
    }

    /// Takes a message from the gateway. After an error, drop the channel and call [`Prover::stop`].
    pub fn receive(&mut self, message: ToAgent, now: Instant) -> Result<(), Error> {
        let Some(proofs) = &mut self.proofs else {
            return Ok(());
        };
        match message {
            ToAgent::Offers(offers) => self.policies.offered(offers)?,
            ToAgent::Chunk {
                policy,
                offset,
                bytes,
            } => self.policies.chunk(&policy, offset, &bytes)?,
            ToAgent::Engine(bytes) => proofs.receive(&bytes)?,
            ToAgent::Settled {
                flow,
                proofs: count,
            } => proofs.settled(flow, count)?,
            ToAgent::NotPoliced { flow } => {
                proofs.forget(flow);
                self.connections
                    .entry(flow)
                    .and_modify(|connection| connection.policed = false);
            }
            ToAgent::Gone { flow } => {
                proofs.forget(flow);
                self.lose(flow);
            }
        }
        self.tick(now);
        Ok(())
    }

    /// The next claim, proof or other message that should not wait. Proofs are made in this call.
    pub fn poll_message(&mut self) -> Option<ToGateway> {
        self.proofs.as_mut()?.poll().map(|message| {
            // The proofs give up on a flow by closing it. The host's own closes find nothing here.
            if let ToGateway::Close { flow } = message {
                self.lose(flow);
            }
            message
        })
    }

    /// Does a short stretch of work on correlations. Call it when idle, until it returns `None`.
    pub fn poll_correlations(&mut self) -> Option<ToGateway> {
        self.proofs.as_mut()?.poll_correlations()
    }

    /// Whether a proof is waiting for [`Prover::poll_correlations`].
    pub fn is_short(&self) -> bool {
        self.proofs.as_ref().is_some_and(Proofs::is_short)
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// Takes the result of an [`Event::Build`]. An error is as from [`Prover::receive`].
    pub fn tree_built(&mut self, tree: BuiltTree, now: Instant) -> Result<(), Error> {
        self.policies.built(tree)?;
        self.tick(now);
        Ok(())
    }

    /// When [`Prover::tick`] is next due.
    pub fn deadline(&self) -> Option<Instant> {
        self.policies.deadline()
    }

    /// Moves a change of policy along.
    pub fn tick(&mut self, now: Instant) {
        while let (Some(proofs), Some(change)) = (&mut self.proofs, self.policies.poll(now)) {
            match change {
                Change::Fetch(request) => proofs.send(request),
                Change::Build(job) => self.events.push_back(Event::Build(job)),
                Change::Switched { serial } => {
                    proofs.switched(serial);
                    self.events.push_back(Event::PolicyChanged);
                }
                Change::Invalid { resolver } => {
                    let doomed = self
                        .connections
                        .extract_if(|_, flow| flow.resolver == resolver);
                    for (flow, _) in doomed {
                        proofs.close(flow);
                        self.events.push_back(Event::Lost(flow));
                    }
                }
            }
        }
    }

    /// Whether the policy in force towards the resolver allows a name in wire format, in any
    /// letter case. `None` until there has been a policy.
    pub fn allows(&self, resolver: usize, wire_name: &[u8]) -> Option<bool> {
        self.policies.allows(resolver, wire_name)
    }

    /// Whether connections to the resolver can be opened and proved now.
    pub fn is_ready(&self, resolver: usize) -> bool {
        self.policies.is_valid(resolver)
    }

    /// Asks for the correlations of the next opening towards the resolver.
    pub fn prepare_opening(&mut self, resolver: usize) {
        if let (Some(proofs), Some(_)) = (&mut self.proofs, self.policies.tree(resolver)) {
            proofs.expect_opening();
        }
    }

    /// Whether all the correlations that have been asked for are made.
    pub fn is_stocked(&self) -> bool {
        self.proofs.as_ref().is_some_and(Proofs::is_stocked)
    }

    /// Starts a flow. Call it before connecting, so that the opening's correlations are made meanwhile.
    pub fn open(&mut self, resolver: usize) -> Result<FlowTag, FlowError> {
        let is_ready = self.is_ready(resolver);
        let proofs = self
            .proofs
            .as_ref()
            .filter(|_| is_ready)
            .ok_or(FlowError::NotReady)?;
        if self.connections.len().max(proofs.flows()) >= MAX_FLOWS {
            return Err(FlowError::Overload);
        }
        self.prepare_opening(resolver);
        let policed = self.policies.tree(resolver).is_some();
        self.flows_opened += 1;
        let flow = FlowTag(self.flows_opened);
        self.connections
            .insert(flow, Connection::new(resolver, policed));
        Ok(flow)
    }

    /// Takes each whole record from the resolver, before the TLS library does.
    pub fn received(&mut self, flow: FlowTag, record: &[u8]) -> Result<(), FlowError> {
        let (connection, proofs) = live(&mut self.connections, &mut self.proofs, flow)?;
        // Claimed even when no policy is expected: that is how the gateway learns the real route.
        if let Some(hello_hash) = connection.received(record)? {
            proofs.claim(flow, connection.resolver, hello_hash);
        }
        Ok(())
    }

    /// Takes each whole record for the resolver, before it is sent.
    pub fn sent(&mut self, flow: FlowTag, record: &[u8]) -> Result<(), FlowError> {
        let has_room = self.has_room(flow);
        let (connection, proofs) = live(&mut self.connections, &mut self.proofs, flow)?;
        let Some(content) = connection.sent(record)? else {
            return Ok(());
        };
        if !has_room {
            return Err(FlowError::Overload);
        }
        let record = record.to_vec();
        let task = match content {
            Content::Query { name } => {
                let tree = self
                    .policies
                    .tree(connection.resolver)
                    .ok_or(FlowError::NotReady)?;
                if !tree.allows(&name) {
                    return Err(FlowError::Blocked);
                }
                Task::Query {
                    record,
                    tree: tree.clone(),
                }
            }
            Content::Alert => Task::Alert { record },
            Content::KeyUpdate => Task::KeyUpdate { record },
        };
        proofs.push(flow, task);
        Ok(())
    }

    /// Queues the opening, once the client's Finished has been through [`Prover::sent`].
    /// `handshake_secret` looks the secret up by the hash of the hellos.
    pub fn established(
        &mut self,
        flow: FlowTag,
        handshake_secret: impl FnOnce(&[u8]) -> Option<Secret>,
    ) -> Result<(), FlowError> {
        let (connection, proofs) = live(&mut self.connections, &mut self.proofs, flow)?;
        if let Some(opening) = connection.established(handshake_secret)? {
            proofs.push(flow, Task::Opening(Box::new(opening)));
        }
        Ok(())
    }

    /// Whether the flow can take another record, or too many wait for their proofs.
    pub fn has_room(&self, flow: FlowTag) -> bool {
        self.proofs
            .as_ref()
            .is_some_and(|proofs| proofs.backlog(flow) < MAX_BACKLOG)
    }

    /// Ends a flow. Records already sent still get their proofs.
    pub fn close(&mut self, flow: FlowTag) {
        if let (Some(_), Some(proofs)) = (self.connections.remove(&flow), &mut self.proofs) {
            proofs.close(flow);
        }
    }

    fn lose(&mut self, flow: FlowTag) {
        if self.connections.remove(&flow).is_some() {
            self.events.push_back(Event::Lost(flow));
        }
    }
}

fn live<'a>(
    connections: &'a mut HashMap<FlowTag, Connection>,
    proofs: &'a mut Option<Proofs>,
    flow: FlowTag,
) -> Result<(&'a mut Connection, &'a mut Proofs), FlowError> {
    connections
        .get_mut(&flow)
        .zip(proofs.as_mut())
        .ok_or(FlowError::NotReady)
}
