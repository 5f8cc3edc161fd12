//! One `[[rule]]`: which flows it matches, and what becomes of them.

use std::fmt;
use std::net::IpAddr;
use std::path::PathBuf;

use ipnet::IpNet;
use serde::Deserialize;
use serde::de::IgnoredAny;
use toml::Spanned;

use super::{List, Source, in_range};
use crate::Error;
use crate::addresses::{self, parse_subnet, read_address_file};

const MAX_NAME: usize = 64;

/// A flow matches when `from`, `ports` and `addresses` all do. An empty one matches anything.
/// Each is sorted and free of overlap.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rule {
    /// Distinct among the rules, and free of control characters.
    pub name: String,
    /// The client's subnets.
    pub from: Vec<IpNet>,
    /// The server's ports, TCP and UDP alike.
    pub ports: Vec<u16>,
    /// The server's subnets, those of the address files included.
    pub addresses: Vec<IpNet>,
    pub mode: Mode,
}

/// What becomes of a matching flow.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mode {
    Pass,
    Reject,
    /// Each record needs a proof that it is `protocol` and asks for no name that `lists` block.
    Prove {
        protocol: Protocol,
        lists: ListFiles,
        /// The file with a publisher's signature on the lists.
        signature: Option<PathBuf>,
    },
}

/// What a proved flow must carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// DNS over TLS.
    Dot,
}

/// The files that decide which names are blocked. Rules with equal values can share one tree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ListFiles {
    pub blocklists: Vec<PathBuf>,
    pub allowlists: Vec<PathBuf>,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Pass => "pass",
            Self::Reject => "reject",
            Self::Prove { .. } => "prove",
        })
    }
}

impl Rule {
    /// Whether a flow from `client` to `server` and `port` matches.
    pub fn matches(&self, client: IpAddr, server: IpAddr, port: u16) -> bool {
        self.has_port(port)
            && addresses::covers(&self.from, &client.into())
            && addresses::covers(&self.addresses, &server.into())
    }

    pub(super) fn has_port(&self, port: u16) -> bool {
        self.ports.is_empty() || self.ports.binary_search(&port).is_ok()
    }
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a [[rule]] table, in double brackets"
)]
pub(super) struct RawRule {
    pub(super) name: Spanned<String>,
    from: Option<List<String>>,
    #[serde(default)]
    to: RawDestination,
    mode: Spanned<String>,
    protocol: Option<Spanned<String>>,
    blocklists: Option<List<PathBuf>>,
    allowlists: Option<Spanned<Vec<PathBuf>>>,
    signature: Option<Spanned<PathBuf>>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { ports = [853] }")]
struct RawDestination {
    ports: Option<List<i64>>,
    addresses: Option<List<String>>,
    address_files: Option<List<PathBuf>>,
    #[serde(alias = "server_name_files")]
    server_names: Option<Spanned<IgnoredAny>>,
}

impl RawRule {
    pub(super) fn check(&self, source: &Source) -> Result<Rule, Error> {
        let to = &self.to;
        if let Some(names) = &to.server_names {
            let message = "this version cannot match server names: use `ports`, `addresses` or `address_files`";
            return Err(source.error(names.span(), message));
        }
        let mut ports = source.convert_all("ports", to.ports.as_ref(), |&port| {
            in_range("a port", port, 1..=65535)
        })?;
        ports.sort_unstable();
        ports.dedup();

        let from = source.convert_all("from", self.from.as_ref(), |text| parse_subnet(text))?;
        let mut servers = source.convert_all("addresses", to.addresses.as_ref(), |text| {
            parse_subnet(text)
        })?;
        let files = source.convert_all("address_files", to.address_files.as_ref(), |path| {
            read_address_file(&source.resolve(path)).map_err(|error| error.to_string())
        })?;
        servers.extend(files.into_iter().flatten());

        Ok(Rule {
            name: source.convert(&self.name, |name| rule_name(name))?,
            mode: self.mode(source, !ports.is_empty() || !servers.is_empty())?,
            from: addresses::merge(&from),
            addresses: addresses::merge(&servers),
            ports,
        })
    }

    fn mode(&self, source: &Source, has_destination: bool) -> Result<Mode, Error> {
        let refuse = |message: String| Err(source.error(self.mode.span(), message));
        let choices = "use \"prove\", \"pass\" or \"reject\"";
        let mode = match self.mode.get_ref().to_ascii_lowercase().as_str() {
            "pass" => Mode::Pass,
            "reject" => Mode::Reject,
            "prove" if has_destination => return self.prove(source),
            "prove" => {
                return refuse(
                    "this rule would refuse everything but DNS: add to = { ports = [853] }".into(),
                );
            }
            mode @ ("inspect" | "tokens" | "offsite") => {
                return refuse(format!("mode \"{mode}\" is not in this version: {choices}"));
            }
            mode => return refuse(format!("unknown mode \"{mode}\": {choices}")),
        };
        let keys_of_prove = [
            ("protocol", self.protocol.as_ref().map(Spanned::span)),
            ("blocklists", self.blocklists.as_ref().map(Spanned::span)),
            ("allowlists", self.allowlists.as_ref().map(Spanned::span)),
            ("signature", self.signature.as_ref().map(Spanned::span)),
        ];
        match keys_of_prove
            .into_iter()
            .find_map(|(key, span)| Some((key, span?)))
        {
            Some((key, span)) => {
                let message = format!(
                    "`{key}` has no effect in a \"{mode}\" rule: remove it, or set mode = \"prove\""
                );
                Err(source.error(span, message))
            }
            None => Ok(mode),
        }
    }

    fn prove(&self, source: &Source) -> Result<Mode, Error> {
        let missing = |key| source.error(self.mode.span(), format!("a \"prove\" rule needs {key}"));
        let protocol = self
            .protocol
            .as_ref()
            .ok_or_else(|| missing("protocol = \"dot\""))?;
        let protocol =
            source.convert(protocol, |name| match name.to_ascii_lowercase().as_str() {
                "dot" => Ok(Protocol::Dot),
                _ => Err(format!(
                    "this version cannot prove protocol \"{name}\": use \"dot\" (DNS over TLS)"
                )),
            })?;
        let blocklists = self
            .blocklists
            .as_ref()
            .ok_or_else(|| missing("blocklists = [\"FILE\"]"))?;
        let allowlists = self.allowlists.iter().flat_map(Spanned::get_ref);
        let lists = ListFiles {
            blocklists: source.convert_all("blocklists", Some(blocklists), |path| {
                Ok(source.resolve(path))
            })?,
            allowlists: allowlists.map(|path| source.resolve(path)).collect(),
        };
        if let Some(path) = lists
            .blocklists
            .iter()
            .find(|path| lists.allowlists.contains(path))
        {
            let message = format!(
                "{} is in both `blocklists` and `allowlists`: remove one",
                path.display()
            );
            return Err(source.error(blocklists.span(), message));
        }
        Ok(Mode::Prove {
            protocol,
            lists,
            signature: self
                .signature
                .as_ref()
                .map(|path| source.resolve(path.get_ref())),
        })
    }
}

fn rule_name(name: &str) -> Result<String, String> {
    if name.trim().is_empty() || name.len() > MAX_NAME || name.contains(char::is_control) {
        return Err(format!(
            "a rule's name must be 1 to {MAX_NAME} bytes of printable text"
        ));
    }
    Ok(name.to_owned())
}
