//! `veilgate reload`

use veilgate_gateway::admin::{Request, ask};

#[derive(clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<()> {
    ask(Request::Reload)?;
    Ok(())
}
