//! The instruments that `scripts/bench` combines. Each measurement prints one JSON object.

mod baseline;
mod blocklist;
mod cpu;
mod load;
mod queries;
mod summary;

use clap::Parser;

/// The instruments behind `make bench`.
#[derive(Parser)]
enum Command {
    /// Time Spartan's NIZK on a synthetic R1CS
    Baseline(baseline::Args),
    /// Print a generated blocklist
    Blocklist(blocklist::Args),
    /// Wait until processes are idle, then print the CPU time that each has used
    Cpu(cpu::Args),
    /// Time the loading of a gateway's lists
    Load(load::Args),
    /// Time DNS queries for names never asked before, one at a time
    Queries(queries::Args),
}

fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Baseline(args) => baseline::run(&args),
        Command::Blocklist(args) => blocklist::run(&args),
        Command::Cpu(args) => cpu::run(&args),
        Command::Load(args) => load::run(&args),
        Command::Queries(args) => queries::run(&args),
    }
}
