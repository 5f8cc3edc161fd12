//! `veilgate token`

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use clap::value_parser;
use veilgate_gateway::enrolment::{MAX_ENROLLED, issue_token};
use veilgate_policy::GatewayConfig;

#[derive(clap::Args)]
pub struct Args {
    /// The gateway's configuration
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// How many agents may enrol with the token
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=MAX_ENROLLED.into()))]
    uses: u32,
    /// How many days the token is valid for
    #[arg(long, value_name = "N", default_value_t = 7, value_parser = value_parser!(u64).range(1..=3650))]
    days: u64,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let config = GatewayConfig::load(&args.config)?;
    let lifetime = Duration::from_secs(args.days * 24 * 60 * 60);
    let token = issue_token(&config.state_dir, args.uses, lifetime, SystemTime::now())?;
    Ok(writeln!(io::stdout(), "{token}")?)
}
