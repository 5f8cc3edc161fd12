//! `veilgate explain`: whether names are blocked, and by which line.

use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::bail;
use veilgate_policy::{GatewayConfig, ListFiles, Lists, Mode, Name, Printable};

#[derive(clap::Args)]
pub struct Args {
    /// A blocklist; may be repeated
    #[arg(long, value_name = "FILE", required_unless_present = "config")]
    list: Vec<PathBuf>,
    /// An allowlist, which beats every blocklist; may be repeated
    #[arg(long, value_name = "FILE")]
    allow: Vec<PathBuf>,
    /// Take the lists from a gateway's configuration
    #[arg(long, value_name = "FILE", conflicts_with_all = ["list", "allow"])]
    config: Option<PathBuf>,
    /// The configuration's rule to ask, where rules have different lists
    #[arg(long, value_name = "NAME", conflicts_with_all = ["list", "allow"])]
    rule: Option<String>,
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
    let files = match &args.config {
        Some(path) => lists_of_rule(path, args.rule.as_deref())?,
        None => ListFiles {
            blocklists: args.list,
            allowlists: args.allow,
        },
    };
    let lists = Lists::load(&files)?;
    let mut out = BufWriter::new(io::stdout().lock());
    for (text, name) in args.names.iter().zip(&names) {
        writeln!(out, "{} {}", text.trim(), lists.explain(name))?;
    }
    Ok(out.flush()?)
}

fn lists_of_rule(path: &Path, wanted: Option<&str>) -> anyhow::Result<ListFiles> {
    let mut names = Vec::new();
    let mut chosen = Vec::new();
    for rule in GatewayConfig::load(path)?.rules {
        if let Mode::Prove { lists, .. } = rule.mode {
            if wanted.is_none_or(|name| name == rule.name) {
                chosen.push(lists);
            }
            names.push(format!("\"{}\"", rule.name));
        }
    }
    chosen.dedup();
    let path = Printable(path.display());
    match <[ListFiles; 1]>::try_from(chosen) {
        Ok([lists]) => Ok(lists),
        Err(_) if names.is_empty() => bail!("{path}: no rule has blocklists"),
        Err(_) => bail!(
            "{path}: choose whose lists to ask, with --rule {}",
            names.join(" or ")
        ),
    }
}
