//! The gateway's configuration.

use std::net::{Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::Spanned;

use super::rule::{RawRule, Rule};
use super::{CONTROL_PORT, List, Source, distinct, shadow, socket_address};
use crate::Error;

const MAX_THREADS: i64 = 64;
// These two are within what the datapath takes, so that a configuration that checks also loads.
const MAX_RULES: usize = 256;
const MAX_SUBNETS_AND_PORTS: usize = 1_000_000;
const MAX_DEVICE_NAME: usize = 15;

/// The `[gateway]` table and the rules.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GatewayConfig {
    /// The routed LAN devices: at least one, all distinct.
    pub lan: Vec<String>,
    /// Where the control channel listens. The default, `[::]:7443`, means both families.
    pub listen: SocketAddr,
    pub state_dir: PathBuf,
    /// Packet workers, 1 to 64. `None` leaves the choice to the daemon.
    pub workers: Option<usize>,
    /// Threads that verify proofs, 1 to 64. `None` leaves the choice to the daemon.
    pub agent_threads: Option<usize>,
    pub xdp: Xdp,
    /// At most 256. The first that matches a new flow decides it; with none, the flow passes.
    pub rules: Vec<Rule>,
}

/// Whether to attach the XDP program beside the TC ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Xdp {
    /// Where the driver runs it natively and it pays.
    #[default]
    Auto,
    On,
    Off,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawFile {
    gateway: RawGateway,
    #[serde(default)]
    rule: Vec<RawRule>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [gateway] table")]
struct RawGateway {
    lan: List<String>,
    listen: Option<Spanned<String>>,
    state_dir: Option<PathBuf>,
    workers: Option<Spanned<i64>>,
    agent_threads: Option<Spanned<i64>>,
    #[serde(default)]
    xdp: Xdp,
}

impl GatewayConfig {
    /// Reads and checks a configuration and its address files.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let source = Source::read(path)?;
        if source.is_for_agent()? {
            return Err(Error::in_file(
                path,
                "an agent's configuration: a gateway's has a [gateway] table",
            ));
        }
        Self::from_source(&source)
    }

    pub(super) fn from_source(source: &Source) -> Result<Self, Error> {
        let RawFile { gateway, rule } = source.parse()?;
        let lan = source.convert_all("lan", Some(&gateway.lan), |name| device_name(name))?;
        source.convert(&gateway.lan, |_| distinct("lan", &lan))?;
        Ok(Self {
            lan,
            listen: match &gateway.listen {
                Some(listen) => {
                    source.convert(listen, |text| socket_address(text, CONTROL_PORT))?
                }
                None => (Ipv6Addr::UNSPECIFIED, CONTROL_PORT).into(),
            },
            state_dir: source.resolve(gateway.state_dir.unwrap_or("/var/lib/veilgate".into())),
            workers: source.number("`workers`", gateway.workers, 1..=MAX_THREADS)?,
            agent_threads: source.number(
                "`agent_threads`",
                gateway.agent_threads,
                1..=MAX_THREADS,
            )?,
            xdp: gateway.xdp,
            rules: rules(source, &rule)?,
        })
    }
}

fn rules(source: &Source, raw_rules: &[RawRule]) -> Result<Vec<Rule>, Error> {
    let mut rules = Vec::new();
    let mut size = 0;
    for raw in raw_rules {
        if rules.len() == MAX_RULES {
            let message = format!(
                "more than the limit of {MAX_RULES} rules: merge those that have the same mode"
            );
            return Err(source.error(raw.name.span(), message));
        }
        let rule = raw.check(source)?;
        size += rule.from.len() + rule.addresses.len() + rule.ports.len();
        if size > MAX_SUBNETS_AND_PORTS {
            let message = format!(
                "the rules together pass the limit of {MAX_SUBNETS_AND_PORTS} subnets and ports"
            );
            return Err(source.error(raw.name.span(), message));
        }
        source.convert(&raw.name, |_| shadow::check(&rule, &rules))?;
        rules.push(rule);
    }
    Ok(rules)
}

/// Accepts the names that the kernel does.
fn device_name(name: &str) -> Result<String, String> {
    let forbidden = |c: char| c == '/' || c == ':' || c.is_whitespace() || c.is_control();
    if matches!(name, "" | "." | "..") || name.len() > MAX_DEVICE_NAME || name.contains(forbidden) {
        return Err(format!(
            "not a network device's name: \"{name}\"; `ip link` lists them"
        ));
    }
    Ok(name.to_owned())
}
