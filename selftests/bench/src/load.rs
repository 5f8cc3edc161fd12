//! The time and memory from list files to ready trees, by the call that the gateway makes.

use std::path::PathBuf;
use std::time::Instant;

use nix::sys::resource::{UsageWho, getrusage};
use serde_json::json;
use veilgate_gateway::prove::Policies;
use veilgate_policy::GatewayConfig;

use crate::cpu::own_time;
use crate::summary::milliseconds;

#[derive(clap::Args)]
pub struct Args {
    /// A gateway's configuration
    config: PathBuf,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let began = Instant::now();
    let _policies = Policies::compile(&GatewayConfig::load(&args.config)?.rules, None)?;
    let figures = json!({
        "wall_ms": milliseconds(began.elapsed()),
        "cpu_ms": milliseconds(own_time()?),
        "peak_bytes": getrusage(UsageWho::RUSAGE_SELF)?.max_rss() * 1024,
    });
    println!("{figures}");
    Ok(())
}
