//! The agent's event loop.

use std::io;
use std::thread;
use std::time::{Duration, Instant};

use log::info;
use nix::time::ClockId;
use veilgate_policy::AgentConfig;
use veilgate_protocol::prove::ToGateway;
use veilgate_protocol::read_publisher;
use veilgate_reactor::{Event, Mailbox, Reactor, Sender, Signal, Token, mailbox};

use crate::Error;
use crate::clients::{Ask, Client, Clients};
use crate::dns::{Lookups, Policy};
use crate::link::{Link, LinkEvent};
use crate::prove::{self, BuiltTree, Prover};
use crate::upstream::{Context, Upstream, policy};

/// For this long after a query, the processor is left to the gateway and to the answer. An answer
/// that takes longer comes from too far away for one batch of correlations to matter.
const ANSWER_IS_NEAR: Duration = Duration::from_millis(10);

/// Runs the agent until SIGTERM or SIGINT. Call it before starting any thread.
pub fn run(config: &AgentConfig) -> Result<(), Error> {
    let mut agent = Agent::new(config)?;
    let addresses: Vec<_> = config.dns.listen.iter().map(ToString::to_string).collect();
    info!("ready: answering DNS on {}", addresses.join(", "));
    let mut deadline = Some(Instant::now());
    loop {
        agent.reactor.turn(deadline)?;
        if !agent.take_events()? {
            agent.shut_down();
            return Ok(());
        }
        deadline = agent.work()?;
    }
}

/// How long the machine has slept since it booted, which `Instant` leaves out.
fn time_suspended() -> io::Result<Duration> {
    let awake = Duration::from(ClockId::CLOCK_MONOTONIC.now()?);
    Ok(Duration::from(ClockId::CLOCK_BOOTTIME.now()?).saturating_sub(awake))
}

struct Agent {
    reactor: Reactor,
    link: Link,
    prover: Prover,
    upstream: Upstream,
    lookups: Lookups<Client>,
    clients: Clients,
    /// Trees come back from the threads that build them.
    trees: (Sender<BuiltTree>, Mailbox<BuiltTree>),
    tree_bell: Token,
}

fn asker(lookups: &mut Lookups<Client>, policy: impl Policy, now: Instant) -> impl Ask {
    move |client, message: &[u8], transport| lookups.ask(client, message, transport, &policy, now)
}

impl Agent {
    fn new(config: &AgentConfig) -> Result<Self, Error> {
        let dns = &config.dns;
        let publisher = config
            .publisher_key
            .as_deref()
            .map(read_publisher)
            .transpose()
            .map_err(Error::PublisherKey)?;
        let mut reactor = Reactor::new()?;
        reactor.catch_signals(&[Signal::SIGTERM, Signal::SIGINT])?;
        let trees = mailbox(dns.resolvers.len())?;
        Ok(Self {
            upstream: Upstream::new(dns, Instant::now())?,
            link: Link::from_config(&mut reactor, config)?,
            prover: Prover::new(
                dns.resolvers
                    .iter()
                    .map(|resolver| resolver.address)
                    .collect(),
                publisher,
            ),
            lookups: Lookups::new(dns.cache_entries, dns.padding),
            clients: Clients::listen(&dns.listen, &mut reactor)?,
            tree_bell: reactor.watch(&trees.1)?,
            trees,
            reactor,
        })
    }

    fn upstream<T>(&mut self, call: impl FnOnce(&mut Upstream, &mut Context) -> T) -> T {
        let mut context = Context {
            reactor: &mut self.reactor,
            prover: &mut self.prover,
            lookups: &mut self.lookups,
            now: Instant::now(),
        };
        call(&mut self.upstream, &mut context)
    }

    /// Returns false when told to stop.
    fn take_events(&mut self) -> Result<bool, Error> {
        self.lookups.set_time_suspended(time_suspended()?);
        while let Some(event) = self.reactor.next_event() {
            let now = Instant::now();
            let Some(event) = self.link.handle(&mut self.reactor, event) else {
                self.settle()?;
                continue;
            };
            match event.token() {
                None if matches!(event, Event::Signal(_)) => return Ok(false),
                Some(token) if self.clients.owns(token) => {
                    let policy = policy(&self.prover, self.upstream.resolver(now));
                    let ask = asker(&mut self.lookups, policy, now);
                    self.clients.handle(event, &mut self.reactor, ask, now);
                }
                Some(token) if self.upstream.owns(token) => {
                    self.upstream(|upstream, cx| upstream.handle(event, cx));
                }
                Some(token) if token == self.tree_bell => {
                    for tree in self.trees.1.take() {
                        let result = self.prover.tree_built(tree, now);
                        self.restart_link_on_error(result);
                    }
                }
                _ => {}
            }
            self.settle()?;
        }
        Ok(true)
    }

    /// Passes on whatever the link, the prover and the lookups have to report.
    fn settle(&mut self) -> Result<(), Error> {
        while let Some(event) = self.link.poll()? {
            match event {
                LinkEvent::Up { session } => self.prover.start(session),
                LinkEvent::Down(_) => self.prover.stop(),
                LinkEvent::Message(message) => {
                    let result = self.prover.receive(message, Instant::now());
                    self.restart_link_on_error(result);
                }
            }
        }
        while let Some(event) = self.prover.poll_event() {
            match event {
                prove::Event::Lost(flow) => {
                    self.upstream(|upstream, cx| upstream.flow_lost(flow, cx))
                }
                prove::Event::PolicyChanged => {
                    let resolver = self.upstream.resolver(Instant::now());
                    self.lookups.policy_changed(policy(&self.prover, resolver));
                }
                prove::Event::Build(job) => {
                    let done = self.trees.0.clone();
                    let builder = thread::Builder::new().name("tree".into());
                    builder.spawn(move || done.send_anyway(job.run()))?;
                }
            }
        }
        while let Some((client, reply)) = self.lookups.next_reply() {
            self.clients.reply(client, reply, &mut self.reactor);
        }
        Ok(())
    }

    fn restart_link_on_error(&mut self, result: Result<(), prove::Error>) {
        if let Err(error) = result {
            self.link.restart(&mut self.reactor, error);
        }
    }

    /// Does what is due and at most one long computation, so that a query that needs no proof never
    /// waits for more than one. Returns when to come back.
    fn work(&mut self) -> Result<Option<Instant>, Error> {
        let now = Instant::now();
        let policy = policy(&self.prover, self.upstream.resolver(now));
        self.clients.tick(
            &mut self.reactor,
            asker(&mut self.lookups, policy, now),
            now,
        );
        self.lookups
            .expire(self.upstream.reason_for_delay(&self.prover, now), now);
        self.prover.tick(now);
        self.settle()?;
        self.upstream(Upstream::tick);
        let sent = self.upstream(Upstream::send_one);
        self.settle()?;
        // Replies and the record travel while the proof is made.
        self.reactor.flush();

        let mut resume = None;
        let mut message = self.urgent_message();
        if message.is_none() && self.link.has_room(&self.reactor) && !self.prover.is_short() {
            let due = self.upstream.all_proved(now);
            resume = due.map(|due| due + ANSWER_IS_NEAR).filter(|&end| now < end);
            if !sent && resume.is_none() {
                message = self.prover.poll_correlations();
            }
        }
        if let Some(message) = message {
            self.link.send(&mut self.reactor, message);
            self.settle()?;
            return Ok(Some(now));
        }
        let deadlines = [
            sent.then_some(now),
            resume,
            self.clients.deadline(now),
            self.lookups.deadline(),
            self.prover.deadline(),
            self.upstream(|upstream, cx| upstream.deadline(cx)),
        ];
        Ok(deadlines.into_iter().flatten().min())
    }

    /// Makes the next proof, or one batch of the correlations that it lacks.
    fn urgent_message(&mut self) -> Option<ToGateway> {
        if !self.link.has_room(&self.reactor) {
            return None;
        }
        match self.prover.poll_message() {
            None if self.prover.is_short() => self.prover.poll_correlations(),
            message => message,
        }
    }

    fn shut_down(&mut self) {
        info!("stopping");
        self.upstream(Upstream::close);
        while let Some(message) = self.urgent_message() {
            self.link.send(&mut self.reactor, message);
        }
        self.reactor.flush();
    }
}
