//! An agent thread: the connections of admitted agents, each with its proof session.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::ops::ControlFlow;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use veilgate_protocol::{
    Answer, Channel, ChannelError, Fingerprint, MAX_MESSAGE, Refusal, ToAgent, ToGateway,
    detect_dead_peer,
};
use veilgate_reactor::{Event, Mailbox, Reactor, SendError, Sender, Token};

use super::counters::Counters;
use super::door::ToDoor;
use crate::prove::{Output, Policies, Session, SessionError, SessionId, Shared, ToSession};
use crate::worker::ToWorker;

/// Longer than the agent's, whose probes keep a live connection from ever being probed from here.
const PROBE_AFTER: Duration = Duration::from_secs(90);

// The largest proof fits in a message, with what goes around it.
const _: () = assert!(veilgate_vole::MAX_MESSAGE + 64 <= MAX_MESSAGE);

/// From other threads. The door and `prove` mode bound how many there can be.
pub(crate) enum ToAgents {
    Admit(Box<Admitted>),
    End(SessionId, Refusal),
    Evict(SessionId),
    Report(SessionId, ToSession),
    Reload(Arc<Policies>),
    Stop,
}

/// A connection that awaits its welcome.
pub(crate) struct Admitted {
    pub session: SessionId,
    pub key: Fingerprint,
    pub address: IpAddr,
    pub socket: OwnedFd,
    pub channel: Channel,
}

/// Why a session ends.
#[derive(Debug, thiserror::Error)]
enum End {
    #[error("it closed the connection")]
    Closed,
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Channel(#[from] ChannelError),
    #[error(transparent)]
    Send(#[from] SendError),
    #[error(transparent)]
    Session(#[from] SessionError),
    #[error("{0}")]
    Ordered(Refusal),
}

impl End {
    fn refusal(&self) -> Option<Refusal> {
        match self {
            Self::Closed | Self::Io(_) => None,
            Self::Channel(_) => Some(Refusal::Malformed),
            Self::Session(error) if error.is_failed_check() => Some(Refusal::FailedCheck),
            Self::Session(SessionError::Evicted) => Some(Refusal::Busy),
            Self::Send(_) | Self::Session(_) => Some(Refusal::Misbehaved),
            Self::Ordered(refusal) => Some(*refusal),
        }
    }
}

/// What an agent thread needs.
pub(crate) struct AgentThread {
    pub mailbox: Mailbox<ToAgents>,
    pub door: Sender<ToDoor>,
    pub workers: Vec<Sender<ToWorker>>,
    pub policies: Arc<Policies>,
    pub shared: Arc<Shared>,
    pub counters: Arc<Counters>,
}

struct Agent {
    key: Fingerprint,
    stream: Token,
    channel: Channel,
    session: Session,
}

/// What the thread does things with, apart from the agents that it does them to.
struct Host {
    thread: AgentThread,
    reactor: Reactor,
    /// No session's deadline is earlier.
    next_tick: Option<Instant>,
}

struct Loop {
    host: Host,
    agents: HashMap<SessionId, Agent>,
    by_stream: HashMap<Token, SessionId>,
}

impl AgentThread {
    /// Runs until [`ToAgents::Stop`].
    pub fn run(self) -> io::Result<()> {
        let mut reactor = Reactor::new()?;
        reactor.watch(&self.mailbox)?;
        let host = Host {
            thread: self,
            reactor,
            next_tick: None,
        };
        Loop {
            host,
            agents: HashMap::new(),
            by_stream: HashMap::new(),
        }
        .run()
    }
}

impl Loop {
    fn run(mut self) -> io::Result<()> {
        loop {
            self.host.reactor.turn(self.host.next_tick)?;
            while let Some(event) = self.host.reactor.next_event() {
                // Once a turn would not do: a flush can bring the mailbox's event in mid-turn.
                if let Event::Readable(_) = event
                    && self.read_mail().is_break()
                {
                    return Ok(());
                }
                self.handle(event);
            }
            if self
                .host
                .next_tick
                .take_if(|due| *due <= Instant::now())
                .is_some()
            {
                self.step_all(Session::tick);
            }
        }
    }

    fn read_mail(&mut self) -> ControlFlow<()> {
        for message in self.host.thread.mailbox.take() {
            match message {
                ToAgents::Admit(admitted) => self.admit(*admitted),
                ToAgents::End(id, why) => self.end(id, End::Ordered(why)),
                ToAgents::Evict(id) => self.end(id, SessionError::Evicted.into()),
                ToAgents::Report(id, report) => {
                    self.step(id, |_, agent| {
                        Ok(agent.session.report(report, Instant::now())?)
                    });
                }
                ToAgents::Reload(policies) => {
                    self.step_all(|session, now| session.reload(policies.clone(), now));
                    self.host.thread.policies = policies;
                }
                ToAgents::Stop => return ControlFlow::Break(()),
            }
        }
        ControlFlow::Continue(())
    }

    fn handle(&mut self, event: Event) {
        let Some(&id) = event.token().and_then(|stream| self.by_stream.get(&stream)) else {
            return;
        };
        match event {
            Event::Received { data, .. } => self.step(id, |host, agent| host.receive(agent, &data)),
            Event::Ended(_) => self.end(id, End::Closed),
            Event::Failed { error, .. } => self.end(id, error.into()),
            _ => {}
        }
    }

    fn admit(
        &mut self,
        Admitted {
            session: id,
            key,
            address,
            socket,
            channel,
        }: Admitted,
    ) {
        let AgentThread {
            workers,
            policies,
            shared,
            counters,
            door,
            ..
        } = &self.host.thread;
        let Ok(exporter) = channel
            .session_id()
            .inspect_err(|error| log::error!("agent {key}: {error}"))
        else {
            return door.send_anyway(ToDoor::Ended {
                key,
                session: id,
                failed_check: false,
            });
        };
        log::info!("agent {key} connected from {address}");
        counters.sessions_started.add(1);
        let session = Session::new(
            id,
            workers.len(),
            address,
            exporter,
            policies.clone(),
            shared.clone(),
        );
        let stream = self.host.reactor.adopt(socket);
        self.by_stream.insert(stream, id);
        self.agents.insert(
            id,
            Agent {
                key,
                stream,
                channel,
                session,
            },
        );
        self.step(id, |host, agent| {
            detect_dead_peer(&*host.reactor.socket(stream)?, PROBE_AFTER)?;
            Ok(agent.channel.send(&Answer::Welcome)?)
        });
    }

    /// Does something to a session, if it still exists, and delivers what comes of it.
    fn step(
        &mut self,
        id: SessionId,
        action: impl FnOnce(&mut Host, &mut Agent) -> Result<(), End>,
    ) {
        if let Some(agent) = self.agents.get_mut(&id)
            && let Err(why) = action(&mut self.host, agent).and_then(|()| self.host.deliver(agent))
        {
            self.end(id, why);
        }
    }

    fn step_all(&mut self, action: impl Fn(&mut Session, Instant)) {
        let now = Instant::now();
        for id in self.agents.keys().copied().collect::<Vec<_>>() {
            self.step(id, |_, agent| {
                action(&mut agent.session, now);
                Ok(())
            });
        }
    }

    fn end(&mut self, id: SessionId, why: End) {
        let Some(Agent {
            key,
            stream,
            channel,
            session,
        }) = self.agents.remove(&id)
        else {
            return;
        };
        self.by_stream.remove(&stream);
        let Host {
            thread, reactor, ..
        } = &mut self.host;
        for (worker, order) in session.end() {
            thread.workers[worker].send_anyway(ToWorker::Flows(order));
        }
        let failed_check = matches!(&why, End::Session(error) if error.is_failed_check());
        thread.door.send_anyway(ToDoor::Ended {
            key,
            session: id,
            failed_check,
        });
        if let Some(refusal) = why.refusal() {
            log::warn!("agent {key} cut off: {why}");
            thread.counters.refusals(refusal).add(1);
            thread
                .counters
                .dismiss(reactor, stream, channel, &ToAgent::Refused(refusal));
        } else {
            log::info!("agent {key} left: {why}");
            reactor.close(stream);
        }
    }
}

impl Host {
    fn receive(&mut self, agent: &mut Agent, wire: &[u8]) -> Result<(), End> {
        self.thread.counters.bytes_received.add(wire.len());
        agent.channel.receive(wire)?;
        while let Some(ToGateway::Prove(message)) = agent.channel.message()? {
            agent.session.receive(message, Instant::now())?;
            // A verdict must not wait for the next message, which may take milliseconds.
            self.deliver(agent)?;
        }
        Ok(())
    }

    fn deliver(&mut self, agent: &mut Agent) -> Result<(), End> {
        while let Some(output) = agent.session.poll_output() {
            match output {
                Output::Agent(message) => agent.channel.send(&ToAgent::Prove(message))?,
                Output::Evict(other) => self.thread.door.send_anyway(ToDoor::Evict(other)),
                // An order that is lost does no harm, since the session's end resets all its flows.
                Output::Worker(worker, order) => self.thread.workers[worker]
                    .send(ToWorker::Flows(order))
                    .map_err(|_| End::Ordered(Refusal::Busy))?,
            }
        }
        self.thread
            .counters
            .transmit(&mut self.reactor, agent.stream, &mut agent.channel)?;
        self.reactor.flush();
        self.next_tick = self
            .next_tick
            .into_iter()
            .chain(agent.session.deadline())
            .min();
        Ok(())
    }
}
