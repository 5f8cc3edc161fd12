//! The CPU time of running daemons: user and system, over all threads, as the scheduler counts it.
//!
//! An agent replaces the correlations that it has used once it has nothing else to do. Reading
//! the clocks only when every daemon is idle charges that work to the queries that caused it.

use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use nix::time::{ClockId, clock_getcpuclockid};
use nix::unistd::Pid;
use serde_json::json;

use crate::summary::milliseconds;

const WINDOW: Duration = Duration::from_millis(150);
/// A window in which the daemons together use less than this is idle.
const IDLE: Duration = Duration::from_micros(500);
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    #[arg(required = true)]
    pids: Vec<i32>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let read = || -> anyhow::Result<Vec<Duration>> { args.pids.iter().map(cpu_time).collect() };
    let deadline = Instant::now() + PATIENCE;
    let mut before = read()?;
    loop {
        sleep(WINDOW);
        let after = read()?;
        if after.iter().sum::<Duration>() - before.iter().sum() < IDLE {
            let used: Vec<f64> = after.into_iter().map(milliseconds).collect();
            println!("{}", json!({ "cpu_ms": used }));
            return Ok(());
        }
        ensure!(Instant::now() < deadline, "the processes never became idle");
        before = after;
    }
}

pub fn own_time() -> nix::Result<Duration> {
    Ok(ClockId::CLOCK_PROCESS_CPUTIME_ID.now()?.into())
}

fn cpu_time(&pid: &i32) -> anyhow::Result<Duration> {
    let time = clock_getcpuclockid(Pid::from_raw(pid)).and_then(|clock| clock.now());
    Ok(time.with_context(|| format!("process {pid}"))?.into())
}
