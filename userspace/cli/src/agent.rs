//! `veilgate agent`

use std::path::PathBuf;

use veilgate_policy::AgentConfig;

#[derive(clap::Args)]
pub struct Args {
    /// The agent's configuration
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    crate::daemon::prepare()?;
    Ok(veilgate_agent::run(&AgentConfig::load(&args.config)?)?)
}
