//! `veilgate check`: reads a configuration or a list, and says what it holds.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use veilgate_policy::{
    AgentConfig, Config, GatewayConfig, IpNet, ListFiles, Lists, Mode, Printable, Rule,
    read_address_file,
};
use veilgate_protocol::{Published, read_publisher, read_signature};

/// How many ports or subnets of a rule are shown.
const SHOWN: usize = 4;

#[derive(clap::Args)]
pub struct Args {
    /// A gateway's or an agent's configuration, a list of names, or a file of addresses
    file: PathBuf,
}

pub fn run(Args { file }: Args) -> anyhow::Result<()> {
    let out = &mut io::stdout().lock();
    if !Config::is_config(&file) {
        return list(&file, out);
    }
    let daemon = match Config::load(&file)? {
        Config::Gateway(config) => gateway(&config, out).map(|()| "gateway")?,
        Config::Agent(config) => agent(&config, out).map(|()| "agent")?,
    };
    Ok(writeln!(
        out,
        "{}: valid {daemon} configuration",
        Printable(file.display())
    )?)
}

fn list(file: &Path, out: &mut impl Write) -> anyhow::Result<()> {
    let files = ListFiles {
        blocklists: vec![file.to_owned()],
        allowlists: Vec::new(),
    };
    match Lists::load(&files) {
        Ok(lists) => {
            writeln!(out, "{:#}", lists.reports()[0])?;
            Published::new(lists)?;
        }
        Err(error) => {
            // A pipe cannot be read again.
            let addresses = file
                .is_file()
                .then(|| read_address_file(file).ok())
                .flatten();
            let count = addresses.ok_or(error)?.len();
            let file = Printable(file.display());
            writeln!(
                out,
                "{file}: {count} addresses or subnets, for a rule's `address_files`; not a list of names"
            )?;
        }
    }
    Ok(())
}

fn gateway(config: &GatewayConfig, out: &mut impl Write) -> anyhow::Result<()> {
    writeln!(
        out,
        "LAN {}, control channel on {}",
        config.lan.join(", "),
        config.listen
    )?;
    for rule in &config.rules {
        writeln!(out, "rule \"{}\": {} {}", rule.name, rule.mode, scope(rule))?;
        if let Mode::Prove {
            lists, signature, ..
        } = &rule.mode
        {
            policy(lists, signature.as_deref(), out)
                .with_context(|| format!("rule \"{}\"", rule.name))?;
        }
    }
    Ok(writeln!(out, "any other flow passes")?)
}

fn policy(files: &ListFiles, signature: Option<&Path>, out: &mut impl Write) -> anyhow::Result<()> {
    let lists = Lists::load(files)?;
    for (index, report) in lists.reports().iter().enumerate() {
        let role = if index < files.blocklists.len() {
            "blocklist"
        } else {
            "allowlist"
        };
        writeln!(
            out,
            "  {role} {}",
            format!("{report:#}").replace('\n', "\n  ")
        )?;
    }

    let names = Published::new(lists)?;
    if let Some(path) = signature
        && let Some(publisher) = read_signature(path, &names.encoded)?.signer()
    {
        writeln!(out, "  signed by publisher {publisher}")?;
    }
    Ok(())
}

fn scope(rule: &Rule) -> String {
    let subnets = |subnets: &[IpNet]| abridge(subnets, "any address");
    format!(
        "from {} to {}, port {}",
        subnets(&rule.from),
        subnets(&rule.addresses),
        abridge(&rule.ports, "any")
    )
}

fn abridge(items: &[impl ToString], none: &str) -> String {
    let shown: Vec<_> = items.iter().take(SHOWN).map(ToString::to_string).collect();
    match items.len() {
        0 => none.to_owned(),
        1..=SHOWN => shown.join(" "),
        count => format!("{} and {} more", shown.join(" "), count - SHOWN),
    }
}

fn agent(config: &AgentConfig, out: &mut impl Write) -> anyhow::Result<()> {
    if let Some(path) = &config.dns.ca_file {
        fs::File::open(path).with_context(|| format!("`ca_file` {}", Printable(path.display())))?;
    }
    writeln!(
        out,
        "gateway {}, DNS stub on {}",
        config.gateway,
        abridge(&config.dns.listen, "nothing")
    )?;
    for resolver in &config.dns.resolvers {
        writeln!(out, "resolver {} at {}", resolver.name, resolver.address)?;
    }
    if let Some(path) = &config.publisher_key {
        writeln!(
            out,
            "policies must be signed by publisher {}",
            read_publisher(path)?
        )?;
    }
    match config.token.as_ref().map(|token| token.read()) {
        Some(Ok(_)) => {}
        Some(Err(error)) => writeln!(
            out,
            "no token, so the agent must have enrolled already: {error}"
        )?,
        None => writeln!(out, "no token, so the agent must have enrolled already")?,
    }
    Ok(())
}
