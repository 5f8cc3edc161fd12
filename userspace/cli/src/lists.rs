//! The arguments by which a command is given lists.

use std::path::{Path, PathBuf};

use anyhow::bail;
use veilgate_policy::{GatewayConfig, ListFiles, Lists, Mode, Printable};

#[derive(clap::Args)]
pub struct Choice {
    /// A blocklist; may be repeated
    #[arg(long, value_name = "FILE", required_unless_present = "config")]
    list: Vec<PathBuf>,
    /// An allowlist, which beats every blocklist; may be repeated
    #[arg(long, value_name = "FILE")]
    allow: Vec<PathBuf>,
    /// Take the lists from a gateway's configuration
    #[arg(long, value_name = "FILE", conflicts_with_all = ["list", "allow"])]
    config: Option<PathBuf>,
    /// The configuration's rule to use, where rules have different lists
    #[arg(long, value_name = "NAME", conflicts_with_all = ["list", "allow"])]
    rule: Option<String>,
}

impl Choice {
    pub fn load(self) -> anyhow::Result<Lists> {
        let files = match &self.config {
            Some(path) => lists_of_rule(path, self.rule.as_deref())?,
            None => ListFiles {
                blocklists: self.list,
                allowlists: self.allow,
            },
        };
        Ok(Lists::load(&files)?)
    }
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
            "{path}: choose whose lists to use, with --rule {}",
            names.join(" or ")
        ),
    }
}
