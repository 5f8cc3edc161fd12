//! Plays every host: two packet workers, an agent thread, the control channel and the stub.

use std::collections::VecDeque;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, mem};

use tempfile::TempDir;
use veilgate_agent::prove::{self as agent, Event, FlowError, Prover, TreeJob};
use veilgate_gateway::prove::{Flows, Output, Policies, Session, SessionError, SessionId, Shared};
use veilgate_policy::{ListFiles, Mode as RuleMode, Protocol, Rule};
use veilgate_protocol::prove::{FlowTag, ToAgent, ToGateway};
use veilgate_stream::{Answers, Direction, FlowId, FlowInfo, Mode};

use crate::wire::{Ends, Wire, written};

pub const CLIENT: IpAddr = IpAddr::V4(Ipv4Addr::new(10, 0, 0, 2));
pub const RESOLVER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::new(192, 0, 2, 53)), 853);
const WORKERS: usize = 2;

pub fn wire_name(name: &str) -> Vec<u8> {
    name.split('.')
        .chain([""])
        .flat_map(|label| [&[label.len() as u8], label.as_bytes()].concat())
        .collect()
}

pub fn query(name: &str) -> Vec<u8> {
    let message = [
        &[0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0][..],
        &wire_name(name),
        &[0, 1, 0, 1],
    ]
    .concat();
    [&(message.len() as u16).to_be_bytes()[..], &message].concat()
}

/// Decides what becomes of a message on the control channel. It is dropped on `false`.
type Tamper<M> = Box<dyn FnMut(&mut M) -> bool>;

pub struct Rig {
    pub now: Instant,
    pub shared: Arc<Shared>,
    pub prover: Prover,
    pub wires: Vec<Wire>,
    /// Made by the agent and not yet at the gateway, where they stay while `control_stalled`.
    pub to_gateway: VecDeque<ToGateway>,
    pub control_stalled: bool,
    pub tamper_up: Tamper<ToGateway>,
    pub tamper_down: Tamper<ToAgent>,
    /// While this is `Some`, trees wait in it to be built.
    pub slow_builds: Option<Vec<TreeJob>>,
    pub trees_built: usize,
    pub lost: Vec<FlowTag>,
    pub evicted: Vec<SessionId>,
    pub gateway_error: Option<SessionError>,
    pub agent_error: Option<agent::Error>,
    files: TempDir,
    policies: Arc<Policies>,
    workers: Vec<Flows>,
    session: Option<Session>,
    sessions: u64,
    answers: Answers,
}

impl Rig {
    /// An agent that is ready, under one rule that blocks `blocked.test`.
    pub fn new() -> Self {
        let mut rig = Self::unconnected(Shared::default());
        rig.block("blocked.test");
        rig.start_session();
        rig
    }

    pub fn unconnected(shared: Shared) -> Self {
        let shared = Arc::new(shared);
        Self {
            now: Instant::now(),
            prover: Prover::new(vec![RESOLVER], None),
            wires: Vec::new(),
            to_gateway: VecDeque::new(),
            control_stalled: false,
            tamper_up: Box::new(|_| true),
            tamper_down: Box::new(|_| true),
            slow_builds: None,
            trees_built: 0,
            lost: Vec::new(),
            evicted: Vec::new(),
            gateway_error: None,
            agent_error: None,
            files: TempDir::new().unwrap(),
            policies: Arc::new(Policies::compile(&[], None).unwrap()),
            workers: (0..WORKERS)
                .map(|worker| Flows::new(worker, shared.clone()))
                .collect(),
            session: None,
            sessions: 0,
            answers: Answers::default(),
            shared,
        }
    }

    pub fn rule(&self, name: &str, from: &str, blocklist: &str) -> Rule {
        let path = self.files.path().join(name);
        fs::write(&path, blocklist).unwrap();
        let lists = ListFiles {
            blocklists: vec![path],
            allowlists: vec![],
        };
        let mode = RuleMode::Prove {
            protocol: Protocol::Dot,
            lists,
            signature: None,
        };
        Rule {
            name: name.into(),
            from: vec![from.parse().unwrap()],
            ports: vec![853],
            addresses: vec![],
            mode,
        }
    }

    /// Reloads with one rule for everybody.
    pub fn block(&mut self, blocklist: &str) {
        self.reload(&[self.rule("all", "0.0.0.0/0", blocklist)]);
    }

    pub fn reload(&mut self, rules: &[Rule]) {
        self.policies = Arc::new(Policies::compile(rules, Some(&self.policies)).unwrap());
        if let Some(session) = &mut self.session {
            session.reload(self.policies.clone(), self.now);
        }
        self.run();
    }

    pub fn start_session(&mut self) {
        self.sessions += 1;
        let (id, exporter) = (
            SessionId {
                thread: 0,
                serial: self.sessions,
            },
            [self.sessions as u8; 32],
        );
        self.session = Some(Session::new(
            id,
            WORKERS,
            CLIENT,
            exporter,
            self.policies.clone(),
            self.shared.clone(),
        ));
        self.prover.start(exporter);
        self.run();
    }

    pub fn end_session(&mut self) {
        for (worker, message) in self.session.take().into_iter().flat_map(Session::end) {
            self.workers[worker].receive(message, &mut self.answers);
        }
        self.to_gateway.clear();
        self.prover.stop();
    }

    /// Makes a connection under the agent, and returns its index in `wires`.
    pub fn connect(&mut self) -> usize {
        self.connect_with(Ends::default(), CLIENT)
    }

    pub fn connect_with(&mut self, ends: Ends, client: IpAddr) -> usize {
        let tag = self.prover.open(0).unwrap();
        self.add(Wire::new(ends, Some(tag)), client)
    }

    /// A wire whose lanes are unpoliced from the start is under a `pass` rule.
    pub fn add(&mut self, wire: Wire, client: IpAddr) -> usize {
        let index = self.wires.len();
        if !wire.up.unpoliced {
            let info = FlowInfo {
                client: (client, 40000).into(),
                server: RESOLVER,
                rule: 0,
            };
            self.workers[index % WORKERS].open(
                FlowId(index as u64),
                &info,
                self.now,
                &mut self.answers,
            );
        }
        self.wires.push(wire);
        self.flush_client(index).unwrap();
        self.run();
        index
    }

    /// Sends one record of application data, but does not run the hosts.
    pub fn write(&mut self, index: usize, bytes: &[u8]) -> Result<(), FlowError> {
        self.wires[index].client.write(bytes).unwrap();
        self.flush_client(index)
    }

    /// Sends a query and returns whether the server got it.
    pub fn ask(&mut self, index: usize, name: &str) -> bool {
        let before = self.wires[index].delivered.len();
        self.write(index, &query(name)).unwrap();
        self.run();
        self.wires[index].delivered[before..] == query(name)
    }

    pub fn flush_client(&mut self, index: usize) -> Result<(), FlowError> {
        let wire = &mut self.wires[index];
        for record in written(&mut wire.client) {
            wire.tag
                .map(|tag| self.prover.sent(tag, &record))
                .transpose()?;
            wire.up.travelling.push_back(record);
        }
        Ok(())
    }

    pub fn wait(&mut self, seconds: u64) {
        self.now += Duration::from_secs(seconds);
        for (index, wire) in self.wires.iter_mut().enumerate() {
            if wire
                .timer
                .take_if(|at| *at <= self.now && !wire.reset)
                .is_some()
            {
                self.workers[index % WORKERS].timer(
                    FlowId(index as u64),
                    self.now,
                    &mut self.answers,
                );
            }
        }
        if let Some(session) = self
            .session
            .as_mut()
            .filter(|it| it.deadline().is_some_and(|at| at <= self.now))
        {
            session.tick(self.now);
        }
        if self.prover.deadline().is_some_and(|at| at <= self.now) {
            self.prover.tick(self.now);
        }
        self.run();
    }

    pub fn counter(&self, name: &str) -> u64 {
        self.shared
            .counters()
            .into_iter()
            .find(|(counter, _)| *counter == name)
            .unwrap()
            .1
    }

    pub fn finish_builds(&mut self) {
        for job in self.slow_builds.take().unwrap() {
            self.build(job);
        }
        self.run();
    }

    /// Runs until nothing moves.
    pub fn run(&mut self) {
        while self.step_answers() || self.step_gateway() || self.step_wires() || self.step_agent() {
        }
    }

    fn step_answers(&mut self) -> bool {
        let Some((flow, answer)) = self.answers.pop() else {
            return false;
        };
        self.wires[flow.0 as usize].apply(answer);
        true
    }

    fn step_wires(&mut self) -> bool {
        (0..self.wires.len()).any(|index| {
            Direction::BOTH
                .iter()
                .any(|&direction| self.step_lane(index, direction))
        })
    }

    fn step_lane(&mut self, index: usize, direction: Direction) -> bool {
        let wire = &mut self.wires[index];
        if wire.reset || (wire.stalled && direction == Direction::ToServer) {
            return false;
        }
        let lane = wire.lane(direction);
        if let Some(record) = lane.travelling.pop_front() {
            let number = lane.hold(&record);
            if !lane.unpoliced {
                let worker = &mut self.workers[index % WORKERS];
                worker.record(
                    FlowId(index as u64),
                    direction,
                    number,
                    &record,
                    self.now,
                    &mut self.answers,
                );
            }
            return true;
        }
        let Some(record) = lane.release() else {
            return false;
        };
        if direction == Direction::ToServer {
            wire.server.receive(&record, &mut wire.delivered).unwrap();
            wire.down.travelling.extend(written(&mut wire.server));
            return true;
        }
        let was_established = wire.client.is_established();
        let tag = wire
            .tag
            .filter(|&tag| self.prover.received(tag, &record).is_ok());
        wire.capture
            .during(|| wire.client.receive(&record, &mut Vec::new()))
            .unwrap();
        if self.flush_client(index).is_ok()
            && let (Some(tag), wire) = (tag, &mut self.wires[index])
            && wire.client.is_established() != was_established
            && wire.reports_handshake
        {
            self.prover
                .established(tag, |hash| wire.capture.take(hash))
                .unwrap();
        }
        true
    }

    fn step_gateway(&mut self) -> bool {
        let report = self.workers.iter_mut().find_map(Flows::poll_message);
        let Some(session) = &mut self.session else {
            return report.is_some();
        };
        let result = if let Some((id, report)) = report {
            if id.serial == self.sessions {
                session.report(report, self.now)
            } else {
                Ok(())
            }
        } else if let Some(output) = session.poll_output() {
            self.deliver(output);
            Ok(())
        } else if !self.control_stalled
            && let Some(message) = self.to_gateway.pop_front()
        {
            session.receive(message, self.now)
        } else {
            return false;
        };
        if let Err(error) = result {
            self.gateway_error = Some(error);
            self.end_session();
        }
        true
    }

    fn deliver(&mut self, output: Output) {
        match output {
            Output::Worker(worker, message) => {
                self.workers[worker].receive(message, &mut self.answers)
            }
            Output::Evict(session) => self.evicted.push(session),
            Output::Agent(mut message) => {
                if (self.tamper_down)(&mut message) {
                    let result = self.prover.receive(message, self.now);
                    self.check_agent(result);
                }
            }
        }
    }

    fn step_agent(&mut self) -> bool {
        if let Some(event) = self.prover.poll_event() {
            match (event, &mut self.slow_builds) {
                (Event::Lost(tag), _) => self.lost.push(tag),
                (Event::PolicyChanged, _) => {}
                (Event::Build(job), Some(waiting)) => waiting.push(job),
                (Event::Build(job), None) => self.build(job),
            }
            return true;
        }
        let message = self
            .prover
            .poll_message()
            .or_else(|| self.prover.poll_correlations());
        let Some(mut message) = message else {
            return false;
        };
        if (self.tamper_up)(&mut message) {
            self.to_gateway.push_back(message);
        }
        true
    }

    fn build(&mut self, job: TreeJob) {
        self.trees_built += 1;
        let result = self.prover.tree_built(job.run(), self.now);
        self.check_agent(result);
    }

    fn check_agent(&mut self, result: Result<(), agent::Error>) {
        if let Err(error) = result {
            self.agent_error = Some(error);
            self.end_session();
        }
    }

    /// Has the agent make its messages, and takes them off the channel.
    pub fn intercept(&mut self) -> VecDeque<ToGateway> {
        self.control_stalled = true;
        self.run();
        self.control_stalled = false;
        mem::take(&mut self.to_gateway)
    }
}
