//! A packet worker: one thread that joins a datapath port, a gate and the modes.

mod counters;
mod kernel;

use std::io;
use std::time::Instant;

use veilgate_datapath::{MAX_FLOWS, Packet, Port};
use veilgate_reactor::{Mailbox, Reactor};
use veilgate_stream::{Disposition, Gate, Limits};

pub use self::counters::Counters;
use self::kernel::{Headers, Kernel};
use crate::prove::{Flows, SessionId, ToFlows, ToSession};

/// Bytes of stream buffers, for all workers together.
const MEMORY: usize = 512 << 20;
/// Packets taken before verdicts and timers get their turn.
const BATCH: usize = 64;

/// What other threads tell a worker.
pub enum ToWorker {
    Flows(ToFlows),
    Stop,
}

/// What a worker's thread needs.
pub struct Worker {
    pub port: Port,
    pub flows: Flows,
    pub mailbox: Mailbox<ToWorker>,
    /// How many workers share the gateway's limits.
    pub workers: usize,
}

impl Worker {
    /// Runs until [`ToWorker::Stop`]. `report` carries a message to its session's thread.
    pub fn run(
        self,
        counters: &Counters,
        mut report: impl FnMut(SessionId, ToSession),
    ) -> io::Result<()> {
        let mut reactor = Reactor::new()?;
        reactor.watch(&self.port)?;
        reactor.watch(&self.mailbox)?;
        let limits = Limits::share(MAX_FLOWS, MEMORY, self.workers);
        let mut gate = Gate::new(self.flows, Kernel::new(self.port, counters), limits);
        let mut usage = counters.usage();
        loop {
            let now = Instant::now();
            let stop = gate.with_mode(now, |flows, answers| {
                self.mailbox
                    .take()
                    .into_iter()
                    .any(|message| match message {
                        ToWorker::Flows(message) => {
                            flows.receive(message, answers);
                            false
                        }
                        ToWorker::Stop => true,
                    })
            });
            if stop {
                return Ok(());
            }
            let drained = take_packets(&mut gate, counters, now);
            gate.tick(now);
            gate.with_mode(now, |flows, _| {
                while let Some((session, message)) = flows.poll_message() {
                    report(session, message);
                }
            });
            usage.set(gate.flows(), gate.memory());

            reactor.turn(if drained { gate.deadline() } else { Some(now) })?;
            // The events only end the wait: looking at both sources takes no system call.
            while reactor.next_event().is_some() {}
        }
    }
}

/// Whether the port ran dry.
fn take_packets(gate: &mut Gate<Flows, Kernel<'_>>, counters: &Counters, now: Instant) -> bool {
    for _ in 0..BATCH {
        let Some(packet) = gate.wire().receive() else {
            return true;
        };
        take_packet(gate, &packet, counters, now);
    }
    false
}

fn take_packet(
    gate: &mut Gate<Flows, Kernel<'_>>,
    packet: &Packet,
    counters: &Counters,
    now: Instant,
) {
    let headers = Headers::of(packet);
    let disposition = gate.receive(&kernel::segment(packet, &headers), now);
    counters.count_segment(disposition);
    match disposition {
        Disposition::Taken | Disposition::Dropped => {}
        Disposition::Forward => gate.wire().forward(packet, &headers, &packet.payload),
        Disposition::ForwardEmpty => gate.wire().forward(packet, &headers, &[]),
        Disposition::Refuse => gate.wire().refuse(packet),
    }
}
