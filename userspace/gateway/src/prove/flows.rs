//! The packet worker's half of the mode: it holds records and knows nothing of proofs.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use veilgate_protocol::prove::{FlowTag, MAX_BACKLOG, PROOF_WINDOW};
use veilgate_statements::opening::{MAX_CLIENT_FLIGHT, MAX_SERVER_FLIGHT};
use veilgate_stream::{Answers, CloseReason, Direction, FlowId, FlowInfo, Mode};
use veilgate_tls::{HEADER_LEN, Observed, Observer, Side, Suite, TAG_LEN};

use super::messages::{Order, Place, Report, Route, SessionId, Sighting, ToFlows, ToSession};
use super::shared::{Refusal, Shared};
use super::usage::Usage;

/// From the ServerHello to the claim.
const CLAIM_DEADLINE: Duration = Duration::from_secs(3);
/// From the TCP handshake to the verified opening. Later records have the gate's own deadline.
const OPENING_DEADLINE: Duration = Duration::from_secs(10);

/// An honest agent's whole backlog, its proofs under way, and a handshake in the smallest records.
const MAX_HELD_RECORDS: usize =
    MAX_BACKLOG + 2 * PROOF_WINDOW as usize + MAX_CLIENT_FLIGHT / (HEADER_LEN + 1 + TAG_LEN);
/// The bound on one flow's part of the [`Usage`].
const MAX_FLOW_BYTES: usize = 1 << 20;

/// The [`Mode`] of `prove` rules on one packet worker.
pub struct Flows {
    worker: usize,
    shared: Arc<Shared>,
    flows: HashMap<FlowId, Flow>,
    unclaimed: HashMap<Vec<u8>, FlowId>,
    usage: Usage,
    outbox: VecDeque<(SessionId, ToSession)>,
}

struct Flow {
    route: Route,
    observer: Observer,
    /// The first record of the hello being received.
    hello_start: Option<u64>,
    owner: Owner,
    /// `None` once the opening is verified.
    opening_deadline: Option<Instant>,
    server_flight_bytes: usize,
    /// The number and length of each encrypted client record that awaits its proof.
    held: VecDeque<(u64, usize)>,
    /// This flow's part of the [`Usage`].
    bytes: usize,
}

enum Owner {
    /// The hellos are not through, so there is nothing to claim the flow by.
    Unknowable,
    Awaited {
        suite: Suite,
        hello_hash: Vec<u8>,
        records: Vec<(Side, Vec<u8>)>,
    },
    Session(SessionId, FlowTag),
}

impl Flows {
    /// `worker` is the index by which sessions address this worker.
    pub fn new(worker: usize, shared: Arc<Shared>) -> Self {
        Self {
            worker,
            shared,
            flows: HashMap::new(),
            unclaimed: HashMap::new(),
            usage: Usage::default(),
            outbox: VecDeque::new(),
        }
    }

    /// The next message for a session. Drain these after every other call.
    pub fn poll_message(&mut self) -> Option<(SessionId, ToSession)> {
        self.outbox.pop_front()
    }

    /// Takes a message from a session.
    pub fn receive(&mut self, ToFlows(order): ToFlows, answers: &mut Answers) {
        match order {
            Order::Claim {
                session,
                tag,
                hello_hash,
            } => {
                if self.claim(session, tag, &hello_hash, answers).is_none() {
                    self.outbox.push_back((
                        session,
                        ToSession {
                            tag,
                            report: Report::NotFound,
                        },
                    ));
                }
            }
            Order::Approve { flow, records } => self.approve(flow, records, answers),
            Order::Reset { flow, why } => self.reset(flow, why, answers),
            Order::SessionEnded(ended) => {
                let is_orphan = |flow: &Flow| matches!(flow.owner, Owner::Session(session, _) if session == ended);
                let orphans: Vec<_> = self
                    .flows
                    .iter()
                    .filter(|(_, flow)| is_orphan(flow))
                    .map(|(&id, _)| id)
                    .collect();
                for id in orphans {
                    self.reset(id, Refusal::SessionEnded, answers);
                }
            }
        }
    }

    fn claim(
        &mut self,
        session: SessionId,
        tag: FlowTag,
        hello_hash: &[u8],
        answers: &mut Answers,
    ) -> Option<()> {
        let id = self.unclaimed.remove(hello_hash)?;
        let flow = self.flows.get_mut(&id)?;
        let Owner::Awaited {
            suite,
            hello_hash,
            records,
        } = std::mem::replace(&mut flow.owner, Owner::Session(session, tag))
        else {
            return None;
        };
        answers.set_timer(id, flow.opening_deadline?);
        let place = Place {
            worker: self.worker,
            flow: id,
        };
        let sighting = Sighting {
            place,
            route: flow.route,
            suite,
            hello_hash,
        };
        let reports = std::iter::once(Report::Found(sighting)).chain(records.into_iter().map(
            |(side, record)| Report::Record {
                place,
                side,
                record,
            },
        ));
        self.outbox
            .extend(reports.map(|report| (session, ToSession { tag, report })));
        Some(())
    }

    fn approve(&mut self, id: FlowId, records: usize, answers: &mut Answers) {
        let Some(flow) = self.flows.get_mut(&id) else {
            return;
        };
        for (number, _) in flow.held.drain(..records.min(flow.held.len())) {
            answers.approve(id, Direction::ToServer, number);
        }
        if flow.opening_deadline.take().is_some() {
            answers.cancel_timer(id);
            answers.stop_policing(id, Direction::ToClient);
        }
        let still_held = flow.held.iter().map(|&(_, len)| len).sum();
        self.usage
            .refund(flow.route.client, flow.bytes - still_held);
        flow.bytes = still_held;
    }

    fn observe(
        &mut self,
        id: FlowId,
        direction: Direction,
        number: u64,
        record: &[u8],
        now: Instant,
        answers: &mut Answers,
    ) -> Result<(), Refusal> {
        let Some(flow) = self.flows.get_mut(&id) else {
            return Ok(());
        };
        let side = match direction {
            Direction::ToServer => Side::Client,
            Direction::ToClient => Side::Server,
        };
        flow.bytes += record.len();
        let claimed = matches!(flow.owner, Owner::Session(..));
        let fits = self.usage.charge(flow.route.client, record.len(), claimed);
        if !fits || flow.bytes > MAX_FLOW_BYTES {
            return Err(Refusal::Overload);
        }
        let observed = flow.observer.observe(side, record).map_err(|error| {
            log::debug!("{} to {}: {error}", flow.route.client, flow.route.server);
            match error {
                veilgate_tls::Error::EarlyData => Refusal::EarlyData,
                _ => Refusal::BadTls,
            }
        })?;

        match observed {
            Observed::HelloFragment => _ = flow.hello_start.get_or_insert(number),
            Observed::Hello => flow.approve_hello(id, direction, number, answers),
            Observed::Hellos(hellos) => {
                // A server that draws its own random never repeats a hash.
                if self.unclaimed.contains_key(&hellos.hash) {
                    return Err(Refusal::BadTls);
                }
                self.unclaimed.insert(hellos.hash.clone(), id);
                flow.owner = Owner::Awaited {
                    suite: hellos.suite,
                    hello_hash: hellos.hash,
                    records: Vec::new(),
                };
                flow.approve_hello(id, direction, number, answers);
                let deadline = now + CLAIM_DEADLINE;
                answers.set_timer(id, flow.opening_deadline.unwrap_or(deadline).min(deadline));
            }
            Observed::ChangeCipherSpec | Observed::Alert => answers.approve(id, direction, number),
            Observed::Encrypted => {
                if side == Side::Server {
                    answers.approve(id, direction, number);
                    flow.server_flight_bytes += record.len();
                    if flow.server_flight_bytes > MAX_SERVER_FLIGHT {
                        // No opening can be about this record or a later one.
                        answers.stop_policing(id, direction);
                        return Ok(());
                    }
                } else if flow.held.len() < MAX_HELD_RECORDS {
                    flow.held.push_back((number, record.len()));
                } else {
                    return Err(Refusal::Overload);
                }
                let record = record.to_vec();
                match &mut flow.owner {
                    Owner::Unknowable => return Err(Refusal::BadTls),
                    Owner::Awaited { records, .. } => records.push((side, record)),
                    &mut Owner::Session(session, tag) => {
                        let place = Place {
                            worker: self.worker,
                            flow: id,
                        };
                        let report = Report::Record {
                            place,
                            side,
                            record,
                        };
                        self.outbox.push_back((session, ToSession { tag, report }));
                    }
                }
            }
        }
        Ok(())
    }

    fn reset(&mut self, id: FlowId, why: Refusal, answers: &mut Answers) {
        if let Some(route) = self.forget(id) {
            log::debug!("{} to {}: {}", route.client, route.server, why.counter());
            self.shared.count_reset(why);
            answers.refuse(id);
        }
    }

    fn forget(&mut self, id: FlowId) -> Option<Route> {
        let flow = self.flows.remove(&id)?;
        self.usage.refund(flow.route.client, flow.bytes);
        match flow.owner {
            Owner::Unknowable => {}
            Owner::Awaited { hello_hash, .. } => _ = self.unclaimed.remove(&hello_hash),
            Owner::Session(session, tag) => {
                let report = Report::Closed {
                    place: Place {
                        worker: self.worker,
                        flow: id,
                    },
                };
                self.outbox.push_back((session, ToSession { tag, report }));
            }
        }
        Some(flow.route)
    }
}

impl Flow {
    /// Approves every record of the hello that ends with record `last`.
    fn approve_hello(
        &mut self,
        id: FlowId,
        direction: Direction,
        last: u64,
        answers: &mut Answers,
    ) {
        for number in self.hello_start.take().unwrap_or(last)..=last {
            answers.approve(id, direction, number);
        }
    }
}

impl Mode for Flows {
    fn open(&mut self, id: FlowId, info: &FlowInfo, now: Instant, answers: &mut Answers) {
        let deadline = now + OPENING_DEADLINE;
        answers.set_timer(id, deadline);
        let flow = Flow {
            route: Route {
                client: info.client.ip(),
                server: info.server,
            },
            observer: Observer::new(),
            hello_start: None,
            owner: Owner::Unknowable,
            opening_deadline: Some(deadline),
            server_flight_bytes: 0,
            held: VecDeque::new(),
            bytes: 0,
        };
        self.flows.insert(id, flow);
    }

    fn record(
        &mut self,
        id: FlowId,
        direction: Direction,
        number: u64,
        record: &[u8],
        now: Instant,
        answers: &mut Answers,
    ) {
        if let Err(why) = self.observe(id, direction, number, record, now, answers) {
            self.reset(id, why, answers);
        }
    }

    fn timer(&mut self, id: FlowId, _: Instant, answers: &mut Answers) {
        match self.flows.get(&id).map(|flow| &flow.owner) {
            Some(Owner::Awaited { .. }) => self.reset(id, Refusal::Unclaimed, answers),
            _ => self.reset(id, Refusal::Unopened, answers),
        }
    }

    fn close(&mut self, id: FlowId, _: CloseReason, _: Instant, _: &mut Answers) {
        self.forget(id);
    }
}
