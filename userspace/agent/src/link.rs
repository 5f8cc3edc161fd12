//! The agent's end of the control channel. It stays connected for as long as it exists.
//!
//! Its host offers it every event with [`Link::handle`], and after that and every other call takes
//! from [`Link::poll`] until it yields nothing.

use std::collections::VecDeque;
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::{Duration, Instant};
use std::{fmt, io, mem};

use veilgate_policy::AgentConfig;
use veilgate_protocol::store::StoreError;
use veilgate_protocol::{
    Answer, Channel, ChannelError, MAX_MESSAGE, Refusal, ToAgent, ToGateway, detect_dead_peer,
    prove,
};
use veilgate_reactor::{Event, Reactor, SendError, Timer, Token};

use crate::enrolment::{Enrolment, EnrolmentError};

const GREETING_TIMEOUT: Duration = Duration::from_secs(10);
const PROBE_AFTER: Duration = Duration::from_secs(30);
const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(5);
/// The longest that a gateway can tell the agent to stay away.
const LONGEST_PENALTY: Duration = Duration::from_secs(300);
/// Below this many unsent bytes there is room for more.
const ROOM: usize = 1 << 20;
const SEND_LIMIT: usize = 32 * MAX_MESSAGE;

#[derive(Debug)]
pub enum LinkEvent {
    /// A session has begun. Its proofs are bound to `session`.
    Up {
        session: [u8; 32],
    },
    Message(prove::ToAgent),
    /// The session has ended, with the gateway's reason if it gave one. The link will reconnect.
    Down(Option<Refusal>),
}

/// What reconnecting cannot mend. The link has stopped.
#[derive(Debug, thiserror::Error)]
pub enum LinkError {
    #[error("the gateway at {0} refused to enrol this agent: {refusal}", refusal = Refusal::BadToken)]
    BadToken(SocketAddr),
    #[error("cannot find the gateway {0}: {1}; give its IP address, or put its name in /etc/hosts")]
    Address(String, io::Error),
    #[error(transparent)]
    Enrolment(#[from] EnrolmentError),
    #[error("cannot record the enrolment: {0}")]
    Store(#[from] StoreError),
}

/// Why a connection ended.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Channel(#[from] ChannelError),
    #[error(transparent)]
    Send(#[from] SendError),
    #[error("refused: {0}")]
    Refused(Refusal),
    #[error("it closed the connection")]
    Closed,
    #[error("no answer within {GREETING_TIMEOUT:?}")]
    Silent,
    #[error("{0}")]
    Host(String),
    #[error(transparent)]
    Fatal(#[from] LinkError),
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Handshake,
    Greeted,
    Up { since: Instant },
}

struct Connection {
    stream: Token,
    channel: Channel,
    stage: Stage,
}

pub struct Link {
    gateway: SocketAddr,
    /// The gateway's other addresses, each of which gets its turn.
    alternatives: VecDeque<SocketAddr>,
    enrolment: Enrolment,
    connection: Option<Connection>,
    /// When to give up on the greeting, or, with no connection, when to try again.
    timer: Option<Timer>,
    delay: Duration,
    /// A failure that repeats is logged once.
    last_failure: String,
    events: VecDeque<Result<LinkEvent, LinkError>>,
}

impl Link {
    /// Starts to connect as configured. A gateway's name is looked up now and never again, since
    /// this host's resolver may be the agent itself: call this before the stub listens.
    pub fn from_config(reactor: &mut Reactor, config: &AgentConfig) -> Result<Self, LinkError> {
        let enrolment = Enrolment::from_config(config)?;
        let unknown = |error| LinkError::Address(config.gateway.clone(), error);
        let mut addresses = config.gateway.to_socket_addrs().map_err(unknown)?;
        let first = addresses
            .next()
            .ok_or_else(|| unknown(io::ErrorKind::NotFound.into()))?;
        Ok(Self {
            alternatives: addresses.collect(),
            ..Self::new(reactor, first, enrolment)
        })
    }

    /// Starts to connect.
    pub fn new(reactor: &mut Reactor, gateway: SocketAddr, enrolment: Enrolment) -> Self {
        Self {
            gateway,
            alternatives: VecDeque::new(),
            enrolment,
            connection: None,
            timer: Some(reactor.set_timer(Instant::now())),
            delay: FIRST_DELAY,
            last_failure: String::new(),
            events: VecDeque::new(),
        }
    }

    /// Handles an event of the link's own, and hands back any other.
    pub fn handle(&mut self, reactor: &mut Reactor, event: Event) -> Option<Event> {
        let stream = self.connection.as_ref().map(|connection| connection.stream);
        let result = match event {
            Event::Timer(timer) if Some(timer) == self.timer => match stream {
                Some(_) => Err(Failure::Silent),
                None => self.connect(reactor),
            },
            _ if stream.is_none() || event.token() != stream => return Some(event),
            Event::Received { data, .. } => self.receive(reactor, &data),
            Event::Ended(_) => Err(Failure::Closed),
            Event::Failed { error, .. } => Err(error.into()),
            _ => Ok(()),
        };
        if let Err(failure) = result {
            self.disconnect(reactor, failure);
        }
        None
    }

    pub fn poll(&mut self) -> Result<Option<LinkEvent>, LinkError> {
        self.events.pop_front().transpose()
    }

    /// Queues a message for the reactor's next turn or flush. Outside a session it is dropped.
    pub fn send(&mut self, reactor: &mut Reactor, message: prove::ToGateway) {
        if let Some(
            connection @ Connection {
                stage: Stage::Up { .. },
                ..
            },
        ) = &mut self.connection
            && let Err(failure) = connection.send(reactor, &ToGateway::Prove(message))
        {
            self.disconnect(reactor, failure);
        }
    }

    /// Whether a session is up and the gateway keeps pace. Make no correlations while it does not;
    /// the reactor's turn ends when that changes. Far past this, the link gives the session up.
    pub fn has_room(&self, reactor: &Reactor) -> bool {
        matches!(self.connection, Some(Connection { stage: Stage::Up { .. }, stream, .. }) if reactor.unsent(stream) < ROOM)
    }

    /// Ends the session and logs why. Its messages that have not been polled are dropped.
    pub fn restart(&mut self, reactor: &mut Reactor, reason: impl fmt::Display) {
        self.events
            .retain(|event| !matches!(event, Ok(LinkEvent::Message(_))));
        if self.connection.is_some() {
            self.disconnect(reactor, Failure::Host(reason.to_string()));
        }
    }

    fn connect(&mut self, reactor: &mut Reactor) -> Result<(), Failure> {
        let channel = self.enrolment.connector().connect()?;
        let stream = reactor.connect(self.gateway)?;
        let connection = self.connection.insert(Connection {
            stream,
            channel,
            stage: Stage::Handshake,
        });
        self.timer = Some(reactor.set_timer(Instant::now() + GREETING_TIMEOUT));
        detect_dead_peer(&*reactor.socket(stream)?, PROBE_AFTER)?;
        reactor.set_send_limit(stream, SEND_LIMIT);
        connection.transmit(reactor)
    }

    fn receive(&mut self, reactor: &mut Reactor, wire: &[u8]) -> Result<(), Failure> {
        let Some(connection) = &mut self.connection else {
            return Ok(());
        };
        connection.channel.receive(wire)?;
        // Established means that the peer holds the pinned key, so it may see the token's secret.
        if connection.stage == Stage::Handshake && connection.channel.is_established() {
            connection.send(reactor, &self.enrolment.hello())?;
            connection.stage = Stage::Greeted;
        }
        if connection.stage == Stage::Greeted {
            match connection.channel.answer()? {
                None => {}
                Some(Answer::Refused(Refusal::BadToken)) => {
                    return Err(LinkError::BadToken(self.gateway).into());
                }
                Some(Answer::Refused(refusal)) => return Err(Failure::Refused(refusal)),
                Some(Answer::Welcome) => {
                    let session = connection.channel.session_id()?;
                    self.enrolment.welcomed().map_err(LinkError::from)?;
                    log::info!(
                        "connected to the gateway at {} as agent {}",
                        self.gateway,
                        self.enrolment.key()
                    );
                    connection.stage = Stage::Up {
                        since: Instant::now(),
                    };
                    self.timer
                        .take()
                        .into_iter()
                        .for_each(|timer| reactor.cancel_timer(timer));
                    self.last_failure.clear();
                    self.events.push_back(Ok(LinkEvent::Up { session }));
                }
            }
        }
        if let Stage::Up { .. } = connection.stage {
            while let Some(message) = connection.channel.message()? {
                match message {
                    ToAgent::Prove(message) => {
                        self.events.push_back(Ok(LinkEvent::Message(message)))
                    }
                    ToAgent::Refused(refusal) => return Err(Failure::Refused(refusal)),
                }
            }
        }
        connection.transmit(reactor)
    }

    fn disconnect(&mut self, reactor: &mut Reactor, failure: Failure) {
        self.timer
            .take()
            .into_iter()
            .for_each(|timer| reactor.cancel_timer(timer));
        let refusal = match failure {
            Failure::Refused(refusal) => Some(refusal),
            _ => None,
        };
        if let Some(mut connection) = self.connection.take() {
            // A TLS alert tells the gateway's log why.
            if matches!(failure, Failure::Channel(_)) && connection.transmit(reactor).is_ok() {
                reactor.finish(connection.stream);
            } else {
                reactor.close(connection.stream);
            }
            if let Stage::Up { since } = connection.stage {
                self.events.push_back(Ok(LinkEvent::Down(refusal)));
                if since.elapsed() > LONGEST_DELAY {
                    self.delay = FIRST_DELAY;
                }
            }
        }
        if let Failure::Fatal(error) = failure {
            return self.events.push_back(Err(error));
        }
        let text = failure.to_string();
        if text != self.last_failure {
            log::warn!("gateway at {}: {text}; will keep trying", self.gateway);
            self.last_failure = text;
        }
        if matches!(failure, Failure::Io(_) | Failure::Silent)
            && let Some(other) = self.alternatives.pop_front()
        {
            self.alternatives
                .push_back(mem::replace(&mut self.gateway, other));
        }
        let next = LONGEST_DELAY.min(2 * self.delay);
        let wait = match refusal {
            Some(Refusal::TooSoon { milliseconds }) => {
                Duration::from_millis(milliseconds.into()).clamp(FIRST_DELAY, LONGEST_PENALTY)
            }
            // The spread keeps a restarted gateway's agents from all coming back at once.
            _ => mem::replace(&mut self.delay, next).mul_f64(0.5 + fastrand::f64() / 2.0),
        };
        self.timer = Some(reactor.set_timer(Instant::now() + wait));
    }
}

impl Connection {
    fn send(
        &mut self,
        reactor: &mut Reactor,
        message: &impl serde::Serialize,
    ) -> Result<(), Failure> {
        self.channel.send(message)?;
        self.transmit(reactor)
    }

    fn transmit(&mut self, reactor: &mut Reactor) -> Result<(), Failure> {
        Ok(reactor.send_buffer(self.stream, self.channel.output())?)
    }
}

#[cfg(test)]
mod tests;
