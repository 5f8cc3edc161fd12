//! One session's proof engine, and the work that waits for it.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use veilgate_protocol::prove::{FlowTag, OpeningShape, PROOF_WINDOW, RecordKind, ToGateway};
use veilgate_statements::ClientKeys;
use veilgate_statements::names::NameTree;
use veilgate_statements::record::{Claim, Record};
use veilgate_vole::{Bit, ProveError};

use super::Error;
use super::connection::Handshake;

/// The correlations to make for a session's first opening. Later ones go by the one before.
const FIRST_OPENING_COST: usize = 1 << 20;

/// One step in a flow's life.
pub enum Task {
    Opening(Box<Handshake>),
    /// Keeps the tree that was in force when the record was sent.
    Query {
        record: Vec<u8>,
        tree: Arc<NameTree>,
    },
    Alert {
        record: Vec<u8>,
    },
    KeyUpdate {
        record: Vec<u8>,
    },
    Close,
}

pub struct Proofs {
    engine: veilgate_vole::Prover,
    /// Messages that overtake the tasks.
    urgent: VecDeque<ToGateway>,
    flows: HashMap<FlowTag, Flow>,
    /// Orders tasks across flows, so that queries cannot starve an opening of correlations.
    tasks_queued: u64,
    /// A switch of policy to announce when all tasks up to the given one are done.
    switch: Option<(u64, ToGateway)>,
    /// The correlations that the next proof is known to need.
    needed: usize,
    /// What the last proof of each kind took.
    opening_cost: usize,
    query_cost: usize,
}

#[derive(Default)]
struct Flow {
    tasks: VecDeque<(u64, Task)>,
    keys: Option<ClientKeys<Bit>>,
    proved: u64,
    settled: u64,
}

impl Proofs {
    pub fn new(exporter: [u8; 32]) -> Self {
        Self {
            engine: veilgate_vole::Prover::new(exporter),
            urgent: VecDeque::new(),
            flows: HashMap::new(),
            tasks_queued: 0,
            switch: None,
            needed: 0,
            opening_cost: FIRST_OPENING_COST,
            query_cost: 0,
        }
    }

    pub fn send(&mut self, message: ToGateway) {
        self.urgent.push_back(message);
    }

    pub fn receive(&mut self, bytes: &[u8]) -> Result<(), Error> {
        Ok(self.engine.receive(bytes)?)
    }

    pub fn expect_opening(&mut self) {
        self.engine.reserve(self.opening_cost);
    }

    pub fn claim(&mut self, flow: FlowTag, resolver: usize, hello_hash: Vec<u8>) {
        self.flows.insert(flow, Flow::default());
        self.send(ToGateway::Claim {
            flow,
            resolver: resolver as u8,
            hello_hash,
        });
    }

    pub fn push(&mut self, flow: FlowTag, task: Task) {
        if let Some(flow) = self.flows.get_mut(&flow) {
            self.tasks_queued += 1;
            flow.tasks.push_back((self.tasks_queued, task));
        }
    }

    pub fn close(&mut self, flow: FlowTag) {
        self.push(flow, Task::Close);
    }

    /// Drops a flow that the gateway no longer knows.
    pub fn forget(&mut self, flow: FlowTag) {
        self.flows.remove(&flow);
        self.needed = 0;
    }

    pub fn switched(&mut self, serial: u64) {
        self.switch = Some((self.tasks_queued, ToGateway::Switched { serial }));
    }

    pub fn settled(&mut self, flow: FlowTag, proofs: u64) -> Result<(), Error> {
        if let Some(flow) = self.flows.get_mut(&flow) {
            if !(flow.settled..=flow.proved).contains(&proofs) {
                return Err(Error::Protocol("it settled proofs that were not sent"));
            }
            flow.settled = proofs;
        }
        Ok(())
    }

    pub fn flows(&self) -> usize {
        self.flows.len()
    }

    pub fn backlog(&self, flow: FlowTag) -> usize {
        self.flows.get(&flow).map_or(0, |flow| flow.tasks.len())
    }

    pub fn is_short(&self) -> bool {
        self.engine.available() < self.needed
    }

    pub fn is_stocked(&self) -> bool {
        self.engine.is_stocked()
    }

    pub fn poll_correlations(&mut self) -> Option<ToGateway> {
        self.engine.poll_message().map(ToGateway::Engine)
    }

    pub fn poll(&mut self) -> Option<ToGateway> {
        if let Some(message) = self.urgent.pop_front() {
            return Some(message);
        }
        let oldest = self.flows.values().filter_map(Flow::next_task).min();
        if let Some((_, switch)) = self
            .switch
            .take_if(|(last, _)| oldest.is_none_or(|task| task > *last))
        {
            return Some(switch);
        }
        if self.is_short() {
            return None;
        }
        let (&tag, flow) = (self.flows.iter_mut())
            .filter(|(_, flow)| {
                flow.next_task().is_some() && flow.proved - flow.settled < PROOF_WINDOW
            })
            .min_by_key(|(_, flow)| flow.next_task())?;

        // The engine learns that it is short only by running the whole statement, so we estimate.
        let available = self.engine.available();
        self.needed = match flow.tasks.front() {
            Some((_, Task::Opening(handshake))) => handshake.cost,
            Some((_, Task::Query { .. })) => self.query_cost,
            _ => 0,
        };
        if available < self.needed {
            self.engine.reserve(self.needed);
            return None;
        }
        self.needed = 0;
        match flow.prove_next(&mut self.engine, tag) {
            Ok(Some(message)) => {
                let cost = available - self.engine.available();
                match message {
                    ToGateway::Opening { .. } => self.opening_cost = cost,
                    ToGateway::Record {
                        kind: RecordKind::Query { .. },
                        ..
                    } => self.query_cost = cost,
                    _ => {}
                }
                return Some(message);
            }
            Err(ProveError::Short { needed }) => {
                self.needed = needed;
                return None;
            }
            Err(ProveError::False) => log::warn!("dropping a connection that cannot be proved"),
            Ok(None) => {}
        }
        self.flows.remove(&tag);
        Some(ToGateway::Close { flow: tag })
    }
}

impl Flow {
    fn next_task(&self) -> Option<u64> {
        self.tasks.front().map(|&(order, _)| order)
    }

    /// `None` if the flow is to be closed.
    fn prove_next(
        &mut self,
        engine: &mut veilgate_vole::Prover,
        flow: FlowTag,
    ) -> Result<Option<ToGateway>, ProveError> {
        let keys = &mut self.keys;
        let mut prove_record = |record, claim, kind| {
            let keys = keys.as_mut().ok_or(ProveError::False)?;
            let (proof, advance) = engine.prove(&Record {
                keys,
                record,
                claim,
            })?;
            keys.advance(advance);
            Ok::<_, ProveError>(ToGateway::Record { flow, kind, proof })
        };
        let message = match self.tasks.front().map(|(_, task)| task) {
            Some(Task::Opening(handshake)) => {
                let opening = handshake.statement();
                let (proof, committed) = engine.prove(&opening)?;
                *keys = Some(committed);
                // The flights' byte limits keep these counts small.
                let shape = OpeningShape {
                    server_records: opening.server_records.len() as u16,
                    client_records: opening.client_records.len() as u16,
                    finished_pieces: opening.finished_pieces,
                };
                ToGateway::Opening { flow, shape, proof }
            }
            Some(Task::Query { record, tree }) => {
                let claim = Claim::Query {
                    root: tree.root(),
                    tree: Some(tree),
                };
                prove_record(
                    record,
                    claim,
                    RecordKind::Query {
                        policy: tree.root().digest(),
                    },
                )?
            }
            Some(Task::Alert { record }) => prove_record(record, Claim::Alert, RecordKind::Alert)?,
            Some(Task::KeyUpdate { record }) => {
                prove_record(record, Claim::KeyUpdate, RecordKind::KeyUpdate)?
            }
            Some(Task::Close) | None => return Ok(None),
        };
        self.tasks.pop_front();
        self.proved += 1;
        Ok(Some(message))
    }
}
