//! `veilgate explain`: whether names are blocked, and by which line.

use std::io::{self, BufWriter, Write};

use veilgate_policy::Name;

use crate::lists::Choice;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    lists: Choice,
    /// The domain names to look up
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let names = args
        .names
        .iter()
        .map(|text| text.parse())
        .collect::<Result<Vec<Name>, _>>()?;
    let lists = args.lists.load()?;
    let mut out = BufWriter::new(io::stdout().lock());
    for (text, name) in args.names.iter().zip(&names) {
        writeln!(out, "{} {}", text.trim(), lists.explain(name))?;
    }
    Ok(out.flush()?)
}
