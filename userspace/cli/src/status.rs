//! `veilgate status`

use std::io::{self, Write};

use serde_json::Value;
use veilgate_gateway::admin::{Request, ask};
use veilgate_policy::Printable;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let status = ask(Request::Status)?;
    let mut out = io::stdout().lock();
    if args.json {
        return Ok(writeln!(out, "{status}")?);
    }
    for (heading, section) in status.as_object().into_iter().flatten() {
        writeln!(out, "{heading}")?;
        for rule in section.as_array().into_iter().flatten() {
            let entries = rule["entries"]
                .as_u64()
                .map(|count| format!(", {count} list entries"));
            let (name, mode) = (text(&rule["name"]), text(&rule["mode"]));
            writeln!(out, "  {name:32} {mode}{}", entries.unwrap_or_default())?;
        }
        for (name, value) in section
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(_, value)| !value.is_null())
        {
            writeln!(out, "  {name:32} {}", text(value))?;
        }
    }
    Ok(())
}

fn text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| value.to_string(), |text| Printable(text).to_string())
}
