//! Starts and stops the packet workers and agent threads, and tells the main thread when any
//! thread fails.

use std::io;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use veilgate_datapath::Port;
use veilgate_reactor::{Sender, mailbox};

use crate::Error;
use crate::control::{self, AgentThread, ToAgents, ToDoor};
use crate::prove::{Flows, Policies, Shared};
use crate::worker::{self, ToWorker, Worker};

/// How far a thread may fall behind, in messages, before the sessions that add to them are ended.
const BACKLOG: usize = 1 << 16;

/// What all threads count together.
#[derive(Default)]
pub(crate) struct Totals {
    pub control: Arc<control::Counters>,
    pub gate: Arc<worker::Counters>,
    pub prove: Arc<Shared>,
}

/// Starts a thread whose error or panic goes to `failures`.
pub(crate) fn spawn(
    name: String,
    failures: &Sender<Error>,
    work: impl FnOnce() -> io::Result<()> + Send + 'static,
) -> io::Result<JoinHandle<()>> {
    let failures = failures.clone();
    thread::Builder::new().name(name.clone()).spawn(move || {
        let reason = match panic::catch_unwind(AssertUnwindSafe(work)) {
            Ok(Ok(())) => return,
            Ok(Err(error)) => error.to_string(),
            Err(_) => "it panicked".into(),
        };
        // If this is not the first failure, the daemon is ending already.
        let _ = failures.send(Error::Thread { name, reason });
    })
}

/// Dropping it stops them.
pub(crate) struct Threads {
    workers: Vec<Sender<ToWorker>>,
    pub agent_threads: Vec<Sender<ToAgents>>,
    handles: Vec<JoinHandle<()>>,
}

impl Threads {
    pub fn start(
        ports: Vec<Port>,
        agent_threads: usize,
        policies: &Arc<Policies>,
        totals: &Totals,
        door: &Sender<ToDoor>,
        failures: &Sender<Error>,
    ) -> io::Result<Self> {
        let (workers, workers_mail): (_, Vec<_>) = ports
            .iter()
            .map(|_| mailbox(BACKLOG))
            .collect::<io::Result<_>>()?;
        let (agent_threads, agents_mail): (_, Vec<_>) = (0..agent_threads)
            .map(|_| mailbox(BACKLOG))
            .collect::<io::Result<_>>()?;
        let mut threads = Self {
            workers,
            agent_threads,
            handles: Vec::new(),
        };
        for (index, (port, mailbox)) in ports.into_iter().zip(workers_mail).enumerate() {
            let flows = Flows::new(index, totals.prove.clone());
            let worker = Worker {
                port,
                flows,
                mailbox,
                workers: threads.workers.len(),
            };
            let (counters, sessions) = (totals.gate.clone(), threads.agent_threads.clone());
            let work = move || {
                worker.run(&counters, |id, report| {
                    sessions[id.thread].send_anyway(ToAgents::Report(id, report))
                })
            };
            threads
                .handles
                .push(spawn(format!("packets-{index}"), failures, work)?);
        }
        for (index, mailbox) in agents_mail.into_iter().enumerate() {
            let thread = AgentThread {
                mailbox,
                door: door.clone(),
                workers: threads.workers.clone(),
                policies: policies.clone(),
                shared: totals.prove.clone(),
                counters: totals.control.clone(),
            };
            threads
                .handles
                .push(spawn(format!("agents-{index}"), failures, || thread.run())?);
        }
        Ok(threads)
    }
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.agent_threads
            .iter()
            .for_each(|thread| thread.send_anyway(ToAgents::Stop));
        self.workers
            .iter()
            .for_each(|worker| worker.send_anyway(ToWorker::Stop));
        for handle in self.handles.drain(..) {
            let _ = handle.join();
        }
    }
}
