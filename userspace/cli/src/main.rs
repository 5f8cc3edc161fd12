//! Enforces policy on TLS traffic without breaking the encryption.
//!
//! Each command is a module with an `Args` and a `run(Args) -> anyhow::Result<()>`.

#[cfg(feature = "agent")]
mod agent;
mod check;
#[cfg(any(feature = "agent", feature = "gateway"))]
mod daemon;
#[cfg(feature = "gateway")]
mod detach;
mod explain;
#[cfg(feature = "gateway")]
mod gateway;
mod lists;
#[cfg(feature = "gateway")]
mod reload;
mod sign;
#[cfg(feature = "gateway")]
mod status;
#[cfg(feature = "gateway")]
mod token;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Enforces policy on TLS traffic without breaking the encryption.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the gateway
    #[cfg(feature = "gateway")]
    Gateway(gateway::Args),
    /// Run the agent and its DNS stub
    #[cfg(feature = "agent")]
    Agent(agent::Args),
    /// Print a token with which an agent can enrol
    #[cfg(feature = "gateway")]
    Token(token::Args),
    /// Show the running gateway's rules and counters
    #[cfg(feature = "gateway")]
    Status(status::Args),
    /// Make the running gateway read its rules and lists again
    #[cfg(feature = "gateway")]
    Reload(reload::Args),
    /// Remove the gateway's programs from the kernel, so that all traffic flows again
    #[cfg(feature = "gateway")]
    Detach(detach::Args),
    /// Check a configuration or a list, and say what it holds
    Check(check::Args),
    /// Say whether names are blocked, and by which line of which list
    Explain(explain::Args),
    /// Print a publisher's signature on what lists block
    Sign(sign::Args),
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        #[cfg(feature = "gateway")]
        Command::Gateway(args) => gateway::run(args),
        #[cfg(feature = "agent")]
        Command::Agent(args) => agent::run(args),
        #[cfg(feature = "gateway")]
        Command::Token(args) => token::run(args),
        #[cfg(feature = "gateway")]
        Command::Status(args) => status::run(args),
        #[cfg(feature = "gateway")]
        Command::Reload(args) => reload::run(args),
        #[cfg(feature = "gateway")]
        Command::Detach(args) => detach::run(args),
        Command::Check(args) => check::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Sign(args) => sign::run(args),
    }
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    env_logger::Builder::from_env(env_logger::Env::new().filter_or("VEILGATE_LOG", "info"))
        .format_target(false)
        .init();
    match run(command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("veilgate: {error:#}");
            ExitCode::FAILURE
        }
    }
}
