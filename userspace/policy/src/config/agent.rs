//! The agent's configuration.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use toml::Spanned;

use super::{CONTROL_PORT, List, Source, distinct, empty_list, socket_address};
use crate::{Error, text};

const DNS_PORT: u16 = 53;
const DOT_PORT: u16 = 853;
const MAX_RESOLVERS: usize = 16;
const MAX_TOKEN_FILE: u64 = 4096;
const SUITES: [&str; 3] = [
    "TLS_AES_128_GCM_SHA256",
    "TLS_AES_256_GCM_SHA384",
    "TLS_CHACHA20_POLY1305_SHA256",
];

/// The `[agent]` and `[dns]` tables.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AgentConfig {
    /// The gateway's control channel as `HOST:PORT`, ready for `ToSocketAddrs`.
    pub gateway: String,
    /// Needed only until the agent has enrolled.
    pub token: Option<Token>,
    pub state_dir: PathBuf,
    /// The public key that must have signed every policy.
    pub publisher_key: Option<PathBuf>,
    pub dns: DnsConfig,
}

/// Where the enrolment token is.
#[derive(Clone, PartialEq, Eq)]
pub enum Token {
    Inline(String),
    /// Not opened until [`Token::read`], so it may be deleted after enrolment.
    File(PathBuf),
}

/// The DNS stub.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DnsConfig {
    /// For UDP and TCP. At least one, all distinct.
    pub listen: Vec<SocketAddr>,
    /// From 1 to 16, in order of preference.
    pub resolvers: Vec<Resolver>,
    /// The certificates to trust in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// TLS 1.3 suites by their standard (and OpenSSL) names. Empty leaves the choice to the stub.
    pub suites: Vec<&'static str>,
    /// Queries are padded to a multiple of this many bytes, at most 512. Zero turns padding off.
    pub padding: usize,
    /// Zero turns the cache off.
    pub cache_entries: usize,
    /// How long an idle connection is kept open.
    pub keepalive: Duration,
}

/// A DNS-over-TLS server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Resolver {
    pub address: SocketAddr,
    /// The host name, or IP address, that its certificate must carry. Lower case, no final dot.
    pub name: String,
}

impl Token {
    /// The token's text, without surrounding white space.
    pub fn read(&self) -> Result<String, Error> {
        match self {
            Self::Inline(token) => Ok(token.trim().to_owned()),
            Self::File(path) => Ok(text::read_small(path, MAX_TOKEN_FILE)?.trim().to_owned()),
        }
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inline(_) => f.write_str("Inline(<secret>)"),
            Self::File(path) => write!(f, "File({path:?})"),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RawFile {
    agent: RawAgent,
    dns: RawDns,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "an [agent] table")]
struct RawAgent {
    gateway: Spanned<String>,
    token: Option<Spanned<String>>,
    token_file: Option<PathBuf>,
    state_dir: Option<PathBuf>,
    publisher_key: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a [dns] table")]
struct RawDns {
    listen: Option<Spanned<OneOrMore>>,
    resolvers: List<RawResolver>,
    ca_file: Option<PathBuf>,
    suites: Option<List<String>>,
    padding: Option<Spanned<i64>>,
    cache_entries: Option<Spanned<i64>>,
    keepalive_seconds: Option<Spanned<i64>>,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a resolver such as { address = \"192.0.2.53\", name = \"dns.example\" }"
)]
struct RawResolver {
    address: String,
    name: String,
}

#[derive(Deserialize)]
#[serde(
    untagged,
    expecting = "expected an address in quotes, or a list of them"
)]
enum OneOrMore {
    One(String),
    More(Vec<String>),
}

impl AgentConfig {
    /// Reads and checks a configuration. Opens no other file.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let source = Source::read(path)?;
        if !source.is_for_agent()? {
            return Err(Error::in_file(
                path,
                "not an agent's configuration, which has [agent] and [dns] tables",
            ));
        }
        Self::from_source(&source)
    }

    pub(super) fn from_source(source: &Source) -> Result<Self, Error> {
        let RawFile { agent, dns } = source.parse()?;
        let token = match (agent.token, agent.token_file) {
            (Some(token), Some(_)) => {
                return Err(source.error(
                    token.span(),
                    "both `token` and `token_file` are set: remove one",
                ));
            }
            (Some(token), None) => Some(Token::Inline(token.into_inner())),
            (None, file) => file.map(|path| Token::File(source.resolve(path))),
        };
        Ok(Self {
            gateway: source.convert(&agent.gateway, |text| host_and_port(text))?,
            token,
            state_dir: source.resolve(agent.state_dir.unwrap_or("/var/lib/veilgate-agent".into())),
            publisher_key: agent.publisher_key.map(|path| source.resolve(path)),
            dns: dns.check(source)?,
        })
    }
}

impl RawDns {
    fn check(self, source: &Source) -> Result<DnsConfig, Error> {
        let keepalive = source.number("`keepalive_seconds`", self.keepalive_seconds, 0..=86_400)?;
        if self.resolvers.get_ref().len() > MAX_RESOLVERS {
            return Err(source.error(
                self.resolvers.span(),
                format!("more than the limit of {MAX_RESOLVERS} resolvers"),
            ));
        }
        Ok(DnsConfig {
            listen: match &self.listen {
                Some(listen) => source.convert(listen, listen_addresses)?,
                None => vec![(Ipv4Addr::LOCALHOST, DNS_PORT).into()],
            },
            resolvers: source.convert_all(
                "resolvers",
                Some(&self.resolvers),
                RawResolver::check,
            )?,
            ca_file: self.ca_file.map(|path| source.resolve(path)),
            suites: source.convert_all("suites", self.suites.as_ref(), |name| suite(name))?,
            padding: source
                .number("`padding`", self.padding, 0..=512)?
                .unwrap_or(128),
            cache_entries: source
                .number("`cache_entries`", self.cache_entries, 0..=1_000_000)?
                .unwrap_or(10_000),
            keepalive: Duration::from_secs(keepalive.unwrap_or(300)),
        })
    }
}

impl RawResolver {
    fn check(&self) -> Result<Resolver, String> {
        let name = self
            .name
            .strip_suffix('.')
            .unwrap_or(&self.name)
            .to_ascii_lowercase();
        if !is_host_name(&name) && name.parse::<IpAddr>().is_err() {
            return Err(format!(
                "not a host name: \"{name}\"; give the name in the resolver's certificate"
            ));
        }
        Ok(Resolver {
            address: socket_address(&self.address, DOT_PORT)?,
            name,
        })
    }
}

fn listen_addresses(listen: &OneOrMore) -> Result<Vec<SocketAddr>, String> {
    let texts = match listen {
        OneOrMore::One(text) => std::slice::from_ref(text),
        OneOrMore::More(texts) if texts.is_empty() => return Err(empty_list("listen")),
        OneOrMore::More(texts) => texts,
    };
    let addresses = texts
        .iter()
        .map(|text| socket_address(text, DNS_PORT))
        .collect::<Result<Vec<_>, _>>()?;
    distinct("listen", &addresses)?;
    Ok(addresses)
}

fn suite(name: &str) -> Result<&'static str, String> {
    let known = SUITES
        .into_iter()
        .find(|suite| suite.eq_ignore_ascii_case(name));
    known.ok_or_else(|| format!("unknown suite \"{name}\": use {}", SUITES.join(", ")))
}

fn host_and_port(text: &str) -> Result<String, String> {
    if let Ok(address) = socket_address(text, CONTROL_PORT) {
        return Ok(address.to_string());
    }
    let (host, port) = text
        .split_once(':')
        .map_or((text, Ok(CONTROL_PORT)), |(host, port)| {
            (host, port.parse())
        });
    match port {
        Ok(port @ 1..) if is_host_name(host) => Ok(format!("{host}:{port}")),
        _ => Err(format!(
            "not a host and port: \"{text}\"; write it like 192.168.1.1:{CONTROL_PORT}"
        )),
    }
}

fn is_host_name(text: &str) -> bool {
    let is_label = |label: &str| {
        (1..=63).contains(&label.len())
            && label
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    };
    text.len() <= 253 && text.split('.').all(is_label)
}
