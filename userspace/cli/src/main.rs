//! Enforces policy on TLS traffic without breaking the encryption.
//!
//! Each command is a module with an `Args` and a `run(Args) -> anyhow::Result<()>`.

mod check;
mod explain;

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
    /// Check a configuration or a list, and say what it holds
    Check(check::Args),
    /// Say whether names are blocked, and by which line of which list
    Explain(explain::Args),
}

fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Check(args) => check::run(args),
        Command::Explain(args) => explain::run(args),
    }
}

fn main() -> ExitCode {
    let command = Cli::parse().command;
    env_logger::init_from_env(env_logger::Env::new().filter_or("VEILGATE_LOG", "info"));
    match run(command) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("veilgate: {error:#}");
            ExitCode::FAILURE
        }
    }
}
