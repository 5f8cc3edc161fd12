//! The main thread: start-up, reloads, status and shutdown.

use std::path::{self, Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use veilgate_datapath::{self as datapath, Datapath, Settings};
use veilgate_policy::{GatewayConfig, Xdp};
use veilgate_protocol::{Fingerprint, Identity};
use veilgate_reactor::{Event, Mailbox, Reactor, Sender, Signal, Token, mailbox};

use crate::Error;
use crate::admin::{AdminSocket, Request};
use crate::control::{Clerk, Door, Listeners, ToAgents, ToDoor};
use crate::enrolment::Enrolments;
use crate::reload::Loaded;
use crate::threads::{self, Threads, Totals};

const TICK: Duration = Duration::from_secs(1);

/// Runs the gateway until SIGTERM or SIGINT. However it ends, the kernel goes on enforcing the rules.
pub fn run(config: &Path) -> Result<(), Error> {
    let mut reactor = Reactor::new()?;
    reactor.catch_signals(&[Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP])?;
    let result = Daemon::start(reactor, path::absolute(config)?)?.serve();
    log::info!(
        "stopped; the rules stay in force, and refuse what needs a proof, until `veilgate detach`"
    );
    result
}

/// A mailbox of the main thread, with the end that each new thread gets a copy of.
type Post<T> = (Sender<T>, Mailbox<T>);

/// Reloads run one at a time. Requests that come during one share the next.
#[derive(Default)]
struct Reloads {
    /// Who awaits the reload that is under way, and the one after it. A signal awaits nothing.
    running: Option<Vec<Token>>,
    next: Option<Vec<Token>>,
    done: u64,
    failed: u64,
    last_error: Option<String>,
}

struct Daemon {
    path: PathBuf,
    loaded: Loaded,
    key: Fingerprint,
    started: Instant,
    reloads: Reloads,
    totals: Totals,
    threads: Threads,
    datapath: Datapath,
    door: Door,
    door_mail: Mailbox<ToDoor>,
    loads: Post<Result<Loaded, Error>>,
    failures: Post<Error>,
    reactor: Reactor,
    /// Last, so that the next gateway cannot start before this one has let go of everything.
    admin: AdminSocket,
}

fn settings(config: &GatewayConfig, cores: usize) -> Settings {
    Settings {
        lan: config.lan.clone(),
        // Verifying a record costs far more than gating it.
        workers: config.workers.unwrap_or((cores / 2).clamp(1, 8)),
        xdp: match config.xdp {
            Xdp::Auto => datapath::Xdp::Auto,
            Xdp::On => datapath::Xdp::On,
            Xdp::Off => datapath::Xdp::Off,
        },
    }
}

impl Daemon {
    fn start(mut reactor: Reactor, path: PathBuf) -> Result<Self, Error> {
        // Whatever a mistake can make fail comes before the kernel is touched.
        let loaded = Loaded::read(&path, None)?;
        let config = &loaded.config;
        let admin = AdminSocket::open(&mut reactor)?;
        let identity = Identity::load_or_create(&config.state_dir)?;
        let enrolments = Enrolments::open(&config.state_dir)?;
        let listeners = Listeners::open(&mut reactor, config.listen, &config.lan)?;
        let ((to_door, door_mail), loads, failures) = (mailbox(1)?, mailbox(1)?, mailbox(1)?);
        reactor.watch(&door_mail)?;
        reactor.watch(&loads.1)?;
        reactor.watch(&failures.1)?;

        let cores = thread::available_parallelism()?.get();
        let (datapath, ports) = Datapath::attach(&settings(config, cores), &loaded.kernel_rules())?;
        let totals = Totals::default();
        let agent_threads = config.agent_threads.unwrap_or(cores.min(64));
        let threads = Threads::start(
            ports,
            agent_threads,
            &loaded.policies,
            &totals,
            &to_door,
            &failures.0,
        )?;
        let clerk = Clerk::start(enrolments, to_door, &failures.0)?;
        let door = Door::new(
            listeners,
            &identity,
            clerk,
            threads.agent_threads.clone(),
            totals.control.clone(),
        )?;
        let key = identity.fingerprint();
        log::info!(
            "ready: gateway {key} on {}, agents connect to {}",
            config.lan.join(", "),
            config.listen
        );
        Ok(Self {
            path,
            loaded,
            key,
            started: Instant::now(),
            reloads: Reloads::default(),
            totals,
            threads,
            datapath,
            door,
            door_mail,
            loads,
            failures,
            reactor,
            admin,
        })
    }

    fn serve(mut self) -> Result<(), Error> {
        let mut next_tick = Instant::now() + TICK;
        loop {
            self.reactor.turn(Some(next_tick))?;
            while let Some(event) = self.reactor.next_event() {
                match self.door.handle(&mut self.reactor, event) {
                    Some(Event::Signal(Signal::SIGHUP)) => self.request_reload(None),
                    Some(Event::Readable(_)) => self.read_mail()?,
                    Some(Event::Signal(_)) => return Ok(()),
                    Some(event) => self.serve_admin(event),
                    None => {}
                }
            }
            self.start_reload();
            let now = Instant::now();
            if now >= next_tick {
                self.door.tick(&mut self.reactor, now);
                next_tick = now + TICK;
            }
        }
    }

    fn read_mail(&mut self) -> Result<(), Error> {
        if let Some(failure) = self.failures.1.take().pop_front() {
            return Err(failure);
        }
        for message in self.door_mail.take() {
            self.door.receive(&mut self.reactor, message);
        }
        for result in self.loads.1.take() {
            self.finish_reload(result);
        }
        Ok(())
    }

    fn serve_admin(&mut self, event: Event) {
        match self.admin.handle(&mut self.reactor, event) {
            Some((client, Request::Reload)) => self.request_reload(Some(client)),
            Some((client, Request::Status)) => {
                let status = self.status().map_err(|error| error.to_string());
                self.admin.reply(&mut self.reactor, client, &status);
            }
            None => {}
        }
    }

    fn request_reload(&mut self, client: Option<Token>) {
        let waiting = self.reloads.next.get_or_insert_default();
        waiting.retain(|&client| self.admin.is_waiting(client));
        waiting.extend(client);
    }

    fn start_reload(&mut self) {
        if self.reloads.running.is_some() || self.reloads.next.is_none() {
            return;
        }
        self.reloads.running = self.reloads.next.take();
        let (path, running, results) =
            (self.path.clone(), self.loaded.clone(), self.loads.0.clone());
        let load = move || {
            results.send_anyway(Loaded::read(&path, Some(&running)));
            Ok(())
        };
        if let Err(error) = threads::spawn("loader".into(), &self.failures.0, load) {
            self.finish_reload(Err(error.into()));
        }
    }

    fn finish_reload(&mut self, loaded: Result<Loaded, Error>) {
        let reply = match loaded.and_then(|loaded| self.put_in_force(loaded)) {
            Ok(()) => {
                log::info!("reloaded");
                self.reloads.done += 1;
                Ok(Value::Null)
            }
            Err(error) => {
                let message = format!("not reloaded, so the last good policy stays: {error}");
                log::error!("{message}");
                self.reloads.failed += 1;
                Err(message)
            }
        };
        self.reloads.last_error = reply.clone().err();
        for client in self.reloads.running.take().into_iter().flatten() {
            self.admin.reply(&mut self.reactor, client, &reply);
        }
    }

    fn put_in_force(&mut self, loaded: Loaded) -> Result<(), Error> {
        if loaded.config.rules != self.loaded.config.rules {
            self.datapath.replace_rules(&loaded.kernel_rules())?;
        }
        for thread in &self.threads.agent_threads {
            thread.send_anyway(ToAgents::Reload(loaded.policies.clone()));
        }
        self.loaded = loaded;
        Ok(())
    }

    fn status(&self) -> Result<Value, Error> {
        let Loaded { config, policies } = &self.loaded;
        let rules: Value = (config.rules.iter().zip(policies.entries()))
            .map(|(rule, entries)| json!({ "name": rule.name, "mode": rule.mode.to_string(), "entries": entries }))
            .collect();
        Ok(json!({
            "gateway": {
                "version": env!("CARGO_PKG_VERSION"),
                "key": self.key.to_string(),
                "config": self.path.to_string_lossy(),
                "uptime_seconds": self.started.elapsed().as_secs(),
                "reloads": self.reloads.done,
                "reloads_failed": self.reloads.failed,
                "last_reload_error": self.reloads.last_error,
            },
            "rules": rules,
            "control": Value::from_iter(self.door.counters()),
            "prove": Value::from_iter(self.totals.prove.counters()),
            "gate": Value::from_iter(self.totals.gate.read()),
            "datapath": Value::from_iter(self.datapath.counters()?),
        }))
    }
}
