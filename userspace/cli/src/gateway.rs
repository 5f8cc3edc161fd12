//! `veilgate gateway`

use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    /// The gateway's configuration
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    crate::daemon::prepare()?;
    Ok(veilgate_gateway::run(&args.config)?)
}
