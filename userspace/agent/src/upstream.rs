//! Keeps one proven connection to one of the resolvers, and moves queries over it.

mod connection;
mod failover;
mod keepalive;
mod tls;

use std::time::Instant;

use log::{debug, info, warn};
use openssl::ssl::SslSession;
use veilgate_policy::DnsConfig;
use veilgate_protocol::prove::FlowTag;
use veilgate_reactor::{Event, Reactor, Tls, TlsError, Token};

use self::connection::{Connection, Loss, Stage};
use self::failover::{Attempt, Failover};
use self::keepalive::{Due, IdleLimit, IdlePeriod};
use crate::Error;
use crate::clients::Client;
use crate::dns::{Failure, Lookups, Policy};
use crate::prove::Prover;

/// How many connections may be lost in one idle period before the next waits for a query.
const IDLE_LOSSES: u8 = 4;

/// The parts of the agent that the upstream side works with.
pub(crate) struct Context<'a> {
    pub reactor: &'a mut Reactor,
    pub prover: &'a mut Prover,
    pub lookups: &'a mut Lookups<Client>,
    pub now: Instant,
}

struct Resolver {
    config: veilgate_policy::Resolver,
    idle_limit: IdleLimit,
    session: Option<SslSession>,
    offer: Offer,
}

#[derive(Clone, Copy, PartialEq)]
enum Offer {
    Cheapest,
    /// It hung up on the cheapest suite, perhaps for some other reason.
    AllOnce,
    /// It refused the cheapest suite with an alert.
    All,
}

pub(crate) struct Upstream {
    settings: tls::Settings,
    resolvers: Vec<Resolver>,
    failover: Failover,
    connection: Option<Connection>,
    period: IdlePeriod,
    losses_left: u8,
    last_failure: Failure,
}

pub(crate) fn policy(prover: &Prover, resolver: usize) -> impl Policy {
    move |name: &[u8]| prover.allows(resolver, name)
}

impl Upstream {
    /// The first idle period starts now, so that the first query finds a connection open.
    pub fn new(config: &DnsConfig, now: Instant) -> Result<Self, Error> {
        let resolvers = config.resolvers.iter().map(|config| Resolver {
            config: config.clone(),
            idle_limit: IdleLimit::default(),
            session: None,
            offer: Offer::Cheapest,
        });
        Ok(Self {
            settings: tls::Settings::new(config)?,
            resolvers: resolvers.collect(),
            failover: Failover::new(config.resolvers.len()),
            connection: None,
            period: IdlePeriod {
                start: now,
                length: config.keepalive,
            },
            losses_left: IDLE_LOSSES,
            last_failure: Failure::Unreachable,
        })
    }

    /// The resolver that the next query goes to, and whose policy therefore applies.
    pub fn resolver(&self, now: Instant) -> usize {
        match &self.connection {
            Some(connection) => connection.resolver,
            None => self.failover.next(now).resolver,
        }
    }

    /// What to tell a client whose query runs out of time now.
    pub fn reason_for_delay(&self, prover: &Prover, now: Instant) -> Failure {
        match &self.connection {
            _ if !prover.is_ready(self.resolver(now)) => Failure::NoGateway,
            Some(connection) if connection.stage >= Stage::Established => Failure::TimedOut,
            _ => self.last_failure,
        }
    }

    /// Notes that every record has its proof. Returns since when an answer has been due.
    pub fn all_proved(&mut self, now: Instant) -> Option<Instant> {
        let keepalive = &mut self.connection.as_mut()?.keepalive;
        keepalive.proved(now);
        keepalive.answer_due_since()
    }

    pub fn owns(&self, token: Token) -> bool {
        self.connection
            .as_ref()
            .is_some_and(|connection| connection.stream == token)
    }

    /// Takes an event for a token that it [`owns`](Self::owns).
    pub fn handle(&mut self, event: Event, cx: &mut Context) {
        let Some(connection) = &mut self.connection else {
            return;
        };
        let before = connection.stage;
        let mut result = match event {
            Event::Connected(_) => connection.connected(cx.reactor, cx.prover),
            Event::Received { data, .. } => {
                connection.receive(&data, cx.reactor, cx.prover, cx.now)
            }
            Event::Ended(_) => Err(Loss::Closed),
            Event::Failed { error, .. } => Err(error.into()),
            _ => Ok(()),
        };
        let resolver = &mut self.resolvers[connection.resolver];
        if before < Stage::Established && connection.stage == Stage::Established {
            debug!("{resolver}: connected with {}", connection.describe());
        }
        while let Some(answer) = connection.answers.pop() {
            if let Some(limit) = cx.lookups.receive(answer, cx.now) {
                resolver.idle_limit.announce(limit);
            }
            connection.stage = Stage::Working;
            connection.keepalive.heard(cx.now);
            self.last_failure = Failure::Unreachable;
            if self.failover.answered(connection.resolver) {
                info!("{resolver} answers again");
            }
        }
        // A resolver that uses Nagle's algorithm, as unbound does, holds its next answer until what
        // it has sent is acknowledged, which the kernel would put off for 40 ms.
        if result.is_ok() && !cx.lookups.is_empty() {
            let socket = cx.reactor.socket(connection.stream);
            result = socket
                .and_then(|socket| socket.set_tcp_quickack(true))
                .map_err(Loss::from);
        }
        if let Err(loss) = result {
            self.lose(loss, cx);
        }
    }

    /// The prover can no longer prove this flow.
    pub fn flow_lost(&mut self, flow: FlowTag, cx: &mut Context) {
        if self
            .connection
            .as_ref()
            .is_some_and(|connection| connection.flow == flow)
        {
            self.lose(Loss::Gateway, cx);
        }
    }

    /// Queues the record of one waiting query, if its proof can follow at once. Returns whether
    /// there was one.
    pub fn send_one(&mut self, cx: &mut Context) -> bool {
        let Some(connection) = &mut self.connection else {
            return false;
        };
        let can_prove = connection.stage >= Stage::Established
            && cx.prover.is_ready(connection.resolver)
            && cx.prover.has_room(connection.flow)
            && !cx.prover.is_short();
        if !can_prove {
            return false;
        }
        let Some(query) = cx
            .lookups
            .next_query(policy(cx.prover, connection.resolver))
        else {
            return false;
        };
        if !query.is_probe {
            self.period.start = cx.now;
            self.losses_left = IDLE_LOSSES;
        }
        connection.keepalive.sent(query.is_probe, cx.now);
        if let Err(loss) = connection.send(&query.bytes, cx.reactor, cx.prover) {
            self.lose(loss, cx);
        }
        true
    }

    /// When [`tick`](Self::tick) next has something to do.
    pub fn deadline(&self, cx: &Context) -> Option<Instant> {
        match &self.connection {
            Some(connection) => Some(self.due(connection, cx)?.0),
            None => Some(self.attempt(cx)?.not_before),
        }
    }

    pub fn tick(&mut self, cx: &mut Context) {
        if let Some(connection) = &self.connection
            && let Some((at, due)) = self.due(connection, cx)
            && at <= cx.now
        {
            match due {
                Due::Probe => self.probe(cx),
                Due::Dead => self.lose(Loss::Silent, cx),
                Due::Close => self.close(cx),
            }
        }
        if self.connection.is_none()
            && let Some(attempt) = self.attempt(cx)
            && attempt.not_before <= cx.now
        {
            match self.connect(&attempt, cx) {
                Ok(connection) => self.connection = Some(connection),
                Err(loss) => self.blame(attempt.resolver, &loss, cx),
            }
        }
    }

    fn due(&self, connection: &Connection, cx: &Context) -> Option<(Instant, Due)> {
        let limit = &self.resolvers[connection.resolver].idle_limit;
        let (at, due) = connection.next(limit, self.period)?;
        (due != Due::Close || cx.lookups.is_empty()).then_some((at, due))
    }

    fn attempt(&self, cx: &Context) -> Option<Attempt> {
        let keep_warm = self.losses_left > 0 && cx.now < self.period.end();
        let attempt = (keep_warm || !cx.lookups.is_empty()).then(|| self.failover.next(cx.now));
        attempt.filter(|attempt| cx.prover.is_ready(attempt.resolver) && cx.prover.is_stocked())
    }

    fn connect(&mut self, attempt: &Attempt, cx: &mut Context) -> Result<Connection, Loss> {
        let resolver = &mut self.resolvers[attempt.resolver];
        let all_suites = resolver.offer != Offer::Cheapest;
        let ssl =
            self.settings
                .connection(&resolver.config.name, all_suites, resolver.session.take());
        let tls = Tls::client(ssl.map_err(TlsError::from)?)?;
        let stream = cx.reactor.connect(resolver.config.address)?;
        let flow = cx
            .prover
            .open(attempt.resolver)
            .inspect_err(|_| cx.reactor.close(stream))?;
        Ok(Connection::new(stream, flow, tls, attempt, cx.now))
    }

    fn probe(&mut self, cx: &mut Context) {
        if let Some(connection) = &mut self.connection {
            connection.keepalive.probe_requested();
            cx.lookups
                .probe(policy(cx.prover, connection.resolver), cx.now);
        }
    }

    /// Closes the connection cleanly. The next query opens another.
    pub fn close(&mut self, cx: &mut Context) {
        self.losses_left = 0;
        if let Some(connection) = self.connection.take() {
            let resolver = &mut self.resolvers[connection.resolver];
            debug!("{resolver}: closing the connection");
            connection
                .keepalive
                .closed(&mut resolver.idle_limit, cx.now);
            resolver.session = connection.close(cx.reactor, cx.prover);
        }
    }

    fn lose(&mut self, loss: Loss, cx: &mut Context) {
        let Some(connection) = self.connection.take() else {
            return;
        };
        let (index, stage) = (connection.resolver, connection.stage);
        let resolver = &mut self.resolvers[index];
        debug!("{resolver}: {loss}");
        let gateway_is_away = !cx.prover.is_ready(index);
        if stage >= Stage::Established && !gateway_is_away {
            connection.keepalive.lost(&mut resolver.idle_limit, cx.now);
        }
        let was_idle = cx.lookups.is_empty();
        resolver.session = connection.abandon(cx.reactor, cx.prover);
        cx.lookups.connection_lost();

        let widen = stage == Stage::Offered && resolver.offer == Offer::Cheapest;
        let widen = widen && self.settings.can_widen();
        resolver.offer = match loss {
            Loss::Tls(TlsError::Protocol(_)) if widen => Offer::All,
            Loss::Closed | Loss::Socket(_) if widen => Offer::AllOnce,
            _ if resolver.offer == Offer::All && stage > Stage::Offered => Offer::All,
            _ => Offer::Cheapest,
        };
        let is_routine = match stage {
            _ if matches!(loss, Loss::Silent | Loss::Unprovable(_)) => false,
            Stage::Working => true,
            Stage::Established => was_idle,
            _ => widen && resolver.offer != Offer::Cheapest,
        };
        if stage == Stage::Established {
            // On a slow link the correlations take longer than the gateway waits for an opening.
            // The next attempt starts with them made, or it would fail alike.
            cx.prover.prepare_opening(index);
        }
        if !is_routine && !gateway_is_away {
            self.blame(index, &loss, cx);
        } else if stage >= Stage::Established {
            self.losses_left = self.losses_left.saturating_sub(1);
        }
    }

    fn blame(&mut self, resolver: usize, loss: &Loss, cx: &mut Context) {
        if !self.failover.failed(resolver, cx.now) {
            warn!("{}: {loss}", self.resolvers[resolver]);
        }
        self.last_failure = match loss {
            Loss::Tls(TlsError::Certificate(_)) => Failure::BadCertificate,
            Loss::Silent => Failure::TimedOut,
            _ => Failure::Unreachable,
        };
        if self.failover.is_hopeless() {
            self.losses_left = 0;
            cx.lookups.fail_all(self.last_failure);
        }
    }
}

impl std::fmt::Display for Resolver {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "resolver {} ({})", self.config.address, self.config.name)
    }
}
