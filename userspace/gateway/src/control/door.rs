//! Control connections from their first byte until they are admitted or refused.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use veilgate_policy::Printable;
use veilgate_protocol::{
    Acceptor, Answer, Channel, ChannelError, Fingerprint, Identity, Refusal, VERSION,
};
use veilgate_reactor::{Event, Reactor, Sender, Token};

use super::agents::{Admitted, ToAgents};
use super::clerk::Clerk;
use super::counters::{Counter, Counters};
use super::crowd;
use super::listeners::Listeners;
use super::rate::RateLimit;
use super::roster::Roster;
use crate::Error;
use crate::enrolment::{EnrolmentError, Standing};
use crate::prove::SessionId;

const PATIENCE: Duration = Duration::from_secs(10);
/// A handshake and a hello take about 2 KB.
const MAX_VISITOR_BYTES: usize = 16 << 10;

/// From other threads. There is one for each visitor or session at most.
pub(crate) enum ToDoor {
    /// For the session's own thread.
    Evict(SessionId),
    Checked {
        stream: Token,
        key: Fingerprint,
        standing: Result<Standing, EnrolmentError>,
    },
    Ended {
        key: Fingerprint,
        session: SessionId,
        failed_check: bool,
    },
}

/// A connection that has not been admitted.
struct Visitor {
    address: IpAddr,
    channel: Channel,
    arrived: Instant,
    bytes: usize,
}

pub(crate) struct Door {
    listeners: Listeners,
    acceptor: Acceptor,
    /// Oldest first.
    visitors: BTreeMap<Token, Visitor>,
    clerk: Clerk,
    roster: Roster,
    agent_threads: Vec<Sender<ToAgents>>,
    counters: Arc<Counters>,
    /// Strangers must not be able to fill the log.
    log_lines: RateLimit,
}

impl Door {
    pub fn new(
        listeners: Listeners,
        identity: &Identity,
        clerk: Clerk,
        agent_threads: Vec<Sender<ToAgents>>,
        counters: Arc<Counters>,
    ) -> Result<Self, Error> {
        Ok(Self {
            listeners,
            acceptor: Acceptor::new(identity)?,
            visitors: BTreeMap::new(),
            clerk,
            roster: Roster::new(agent_threads.len()),
            agent_threads,
            counters,
            log_lines: RateLimit::new(50, Duration::from_secs(2), Instant::now()),
        })
    }

    pub fn counters(&self) -> Vec<(&'static str, u64)> {
        let mut counters = self.counters.read();
        counters.push(("agents_connected", self.roster.sessions() as u64));
        counters.push(("unauthenticated", self.visitors.len() as u64));
        counters
    }

    /// Handles an event of the door's own, and hands back any other.
    pub fn handle(&mut self, reactor: &mut Reactor, event: Event) -> Option<Event> {
        match event {
            Event::Accepted {
                listener,
                stream,
                peer: Some(peer),
            } if self.listeners.contains(listener) => {
                self.greet(reactor, stream, peer.ip());
            }
            _ if !event
                .token()
                .is_some_and(|token| self.visitors.contains_key(&token)) =>
            {
                return Some(event);
            }
            Event::Received { stream, data } => self.hear(reactor, stream, &data),
            Event::Ended(stream) | Event::Failed { stream, .. } => {
                self.visitors.remove(&stream);
                reactor.close(stream);
            }
            _ => {}
        }
        None
    }

    pub fn receive(&mut self, reactor: &mut Reactor, message: ToDoor) {
        match message {
            ToDoor::Checked {
                stream,
                key,
                standing,
            } => match standing {
                Ok(Standing::Known) => self.admit(reactor, stream, key),
                Ok(Standing::NewlyEnrolled) => {
                    log::info!("agent {key} enrolled");
                    self.counters.enrolments.add(1);
                    self.admit(reactor, stream, key);
                }
                Ok(Standing::Unknown) => self.refuse(
                    reactor,
                    stream,
                    Refusal::NotEnrolled,
                    format!("key {key} is not enrolled"),
                ),
                Ok(Standing::BadToken) => self.refuse(
                    reactor,
                    stream,
                    Refusal::BadToken,
                    "its token is wrong, used up or expired",
                ),
                Err(error) => self.refuse(reactor, stream, Refusal::Busy, error),
            },
            ToDoor::Evict(session) => {
                self.agent_threads[session.thread].send_anyway(ToAgents::Evict(session))
            }
            ToDoor::Ended {
                key,
                session,
                failed_check,
            } => {
                let newer = self
                    .roster
                    .ended(key, session, failed_check, Instant::now());
                self.end(newer, Refusal::FailedCheck);
            }
        }
    }

    /// Call it every second or so.
    pub fn tick(&mut self, reactor: &mut Reactor, now: Instant) {
        while let Some((&stream, oldest)) = self.visitors.first_key_value()
            && now >= oldest.arrived + PATIENCE
        {
            self.drop_visitor(
                reactor,
                stream,
                |counters| &counters.dropped_timeout,
                "no hello in time",
            );
        }
        if let Err(error) = self.listeners.follow_devices(reactor)
            && self.log_lines.take(now).is_ok()
        {
            log::error!("{error}");
        }
    }

    fn greet(&mut self, reactor: &mut Reactor, stream: Token, address: IpAddr) {
        let visitors = self
            .visitors
            .iter()
            .map(|(&stream, visitor)| (stream, visitor.address));
        if let Some(oldest) = crowd::surplus(visitors, address) {
            self.drop_visitor(
                reactor,
                oldest,
                |counters| &counters.dropped_crowded,
                "too many connections await admission",
            );
        }
        match self.acceptor.accept() {
            Ok(channel) => {
                _ = self.visitors.insert(
                    stream,
                    Visitor {
                        address,
                        channel,
                        arrived: Instant::now(),
                        bytes: 0,
                    },
                )
            }
            Err(error) => {
                self.log(address, error);
                reactor.close(stream);
            }
        }
    }

    fn hear(&mut self, reactor: &mut Reactor, stream: Token, wire: &[u8]) {
        let Some(Visitor { channel, bytes, .. }) = self.visitors.get_mut(&stream) else {
            return;
        };
        self.counters.bytes_received.add(wire.len());
        *bytes += wire.len();
        if *bytes > MAX_VISITOR_BYTES {
            return self.refuse(
                reactor,
                stream,
                Refusal::Malformed,
                "too many bytes before admission",
            );
        }
        let hello = channel.receive(wire).and_then(|()| channel.hello());
        // What a visitor can make TLS say is far below the limit on unsent bytes.
        let _ = self.counters.transmit(reactor, stream, channel);
        match hello.map(|hello| hello.zip(channel.peer())) {
            Ok(None) => {}
            Ok(Some((hello, key))) => {
                reactor.set_paused(stream, true);
                if !self.clerk.check(stream, key, hello.secret) {
                    self.refuse(
                        reactor,
                        stream,
                        Refusal::Busy,
                        "too many keys await checking",
                    );
                }
            }
            Err(error @ ChannelError::Version(agent)) => {
                self.refuse(
                    reactor,
                    stream,
                    Refusal::Version {
                        gateway: VERSION,
                        agent,
                    },
                    error,
                );
            }
            Err(ChannelError::Tls(error)) => {
                self.drop_visitor(reactor, stream, |counters| &counters.dropped_bad_tls, error)
            }
            Err(error) => self.refuse(reactor, stream, Refusal::Malformed, error),
        }
    }

    fn admit(&mut self, reactor: &mut Reactor, stream: Token, key: Fingerprint) {
        if !self.visitors.contains_key(&stream) {
            return;
        }
        let now = Instant::now();
        let (session, earlier) = match self.roster.admit(key, now) {
            Ok(sessions) => sessions,
            Err(refusal) => {
                return self.refuse(
                    reactor,
                    stream,
                    refusal,
                    format!("told {key} that {refusal}"),
                );
            }
        };
        self.end(earlier, Refusal::Replaced);
        match self.visitors.remove(&stream).zip(reactor.give_up(stream)) {
            Some((
                Visitor {
                    address, channel, ..
                },
                socket,
            )) => {
                let admitted = Admitted {
                    session,
                    key,
                    address,
                    socket,
                    channel,
                };
                self.agent_threads[session.thread].send_anyway(ToAgents::Admit(Box::new(admitted)));
            }
            None => _ = self.roster.ended(key, session, false, now),
        }
    }

    fn end(&self, session: Option<SessionId>, why: Refusal) {
        if let Some(session) = session {
            self.agent_threads[session.thread].send_anyway(ToAgents::End(session, why));
        }
    }

    fn refuse(
        &mut self,
        reactor: &mut Reactor,
        stream: Token,
        refusal: Refusal,
        why: impl Display,
    ) {
        let Some(Visitor {
            address, channel, ..
        }) = self.visitors.remove(&stream)
        else {
            return;
        };
        self.counters.refusals(refusal).add(1);
        self.log(address, why);
        self.counters
            .dismiss(reactor, stream, channel, &Answer::Refused(refusal));
    }

    fn drop_visitor(
        &mut self,
        reactor: &mut Reactor,
        stream: Token,
        counter: fn(&Counters) -> &Counter,
        why: impl Display,
    ) {
        let Some(visitor) = self.visitors.remove(&stream) else {
            return;
        };
        counter(&self.counters).add(1);
        self.log(visitor.address, why);
        reactor.finish(stream);
    }

    fn log(&mut self, address: IpAddr, why: impl Display) {
        if self.log_lines.take(Instant::now()).is_ok() {
            log::warn!(
                "refused a control connection from {address}: {}",
                Printable(why)
            );
        }
    }
}
