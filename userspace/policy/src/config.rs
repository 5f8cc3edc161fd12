//! The two configuration files, and what reading them has in common.

pub(crate) mod agent;
pub(crate) mod gateway;
pub(crate) mod rule;
mod shadow;

use std::collections::BTreeSet;
use std::fmt::Display;
use std::net::{IpAddr, SocketAddr};
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use toml::Spanned;

use crate::{AgentConfig, Error, GatewayConfig, text};

const MAX_SIZE: u64 = 1 << 20;

/// The port of the gateway's control channel, unless one is given.
const CONTROL_PORT: u16 = 7443;

/// A configuration of either daemon.
#[derive(Debug)]
pub enum Config {
    Gateway(GatewayConfig),
    Agent(AgentConfig),
}

impl Config {
    /// Whether a file is meant as a configuration, valid or not, rather than as a list.
    pub fn is_config(path: &Path) -> bool {
        let opens_table = |line: &str| {
            let header = line
                .trim()
                .strip_prefix('[')
                .map(|rest| rest.trim_start_matches(['[', ' ']));
            header.is_some_and(|name| {
                ["gateway", "rule", "agent", "dns"]
                    .iter()
                    .any(|table| name.starts_with(table))
            })
        };
        path.extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
            || path.is_file()
                && Source::read(path).is_ok_and(|source| source.text.lines().any(opens_table))
    }

    /// Reads a configuration, and tells from its tables which daemon it is for.
    pub fn load(path: &Path) -> Result<Self, Error> {
        let source = Source::read(path)?;
        if source.is_for_agent()? {
            AgentConfig::from_source(&source).map(Self::Agent)
        } else {
            GatewayConfig::from_source(&source).map(Self::Gateway)
        }
    }
}

/// A configuration's text, kept to turn spans into line numbers.
struct Source<'a> {
    path: &'a Path,
    text: String,
}

impl<'a> Source<'a> {
    fn read(path: &'a Path) -> Result<Self, Error> {
        Ok(Self {
            path,
            text: text::read_small(path, MAX_SIZE)?,
        })
    }

    fn is_for_agent(&self) -> Result<bool, Error> {
        #[derive(Deserialize)]
        struct Tables {
            gateway: Option<IgnoredAny>,
            agent: Option<IgnoredAny>,
            dns: Option<IgnoredAny>,
        }
        let tables: Tables = self.parse()?;
        Ok(tables.gateway.is_none() && (tables.agent.is_some() || tables.dns.is_some()))
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        toml::from_str(&self.text).map_err(|error| {
            let message = error
                .message()
                .replace("unknown field", "unknown key")
                .replace("missing field", "missing key")
                .replace("unknown variant", "unknown value")
                .replace("expected a sequence", "expected a list in [brackets]");
            let span = error.span().unwrap_or_default();
            match self.lookalike_near(span.start) {
                Some(c) => self.error(span, format!("{message} (this line has U+{:04X} where a plain space, quote or dash may be meant)", u32::from(c))),
                None => self.error(span, message),
            }
        })
    }

    /// Finds what pasting from a web page or a word processor leaves on a line.
    fn lookalike_near(&self, offset: usize) -> Option<char> {
        let start = self
            .text
            .get(..offset)?
            .rfind('\n')
            .map_or(0, |end| end + 1);
        let mut setting = self.text[start..]
            .chars()
            .take_while(|&c| c != '\n' && c != '#');
        setting.find(|c| {
            matches!(
                c,
                '\u{a0}' | '\u{2000}'..='\u{202f}' | '\u{3000}' | '\u{feff}'
            )
        })
    }

    fn error(&self, span: Range<usize>, message: impl Display) -> Error {
        let breaks = self
            .text
            .bytes()
            .take(span.start)
            .filter(|&byte| byte == b'\n');
        Error::at_line(self.path, breaks.count() as u32 + 1, message)
    }

    /// Converts a value, and places any complaint about it.
    fn convert<T, U>(
        &self,
        value: &Spanned<T>,
        convert: impl FnOnce(&T) -> Result<U, String>,
    ) -> Result<U, Error> {
        convert(value.get_ref()).map_err(|message| self.error(value.span(), message))
    }

    /// Converts each item of a list. An empty list is refused: it could mean all or none.
    fn convert_all<T, U>(
        &self,
        key: &str,
        list: Option<&List<T>>,
        convert: impl Fn(&T) -> Result<U, String>,
    ) -> Result<Vec<U>, Error> {
        let Some(list) = list else {
            return Ok(Vec::new());
        };
        if list.get_ref().is_empty() {
            return Err(self.error(list.span(), empty_list(key)));
        }
        list.get_ref()
            .iter()
            .map(|item| self.convert(item, &convert))
            .collect()
    }

    fn number<T: TryFrom<i64>>(
        &self,
        key: &str,
        value: Option<Spanned<i64>>,
        range: RangeInclusive<i64>,
    ) -> Result<Option<T>, Error> {
        value
            .map(|value| self.convert(&value, |&number| in_range(key, number, range)))
            .transpose()
    }

    /// A relative path starts at the configuration's directory.
    fn resolve(&self, path: impl AsRef<Path>) -> PathBuf {
        self.path.parent().unwrap_or(Path::new("")).join(path)
    }
}

type List<T> = Spanned<Vec<Spanned<T>>>;

fn in_range<T: TryFrom<i64>>(
    what: &str,
    number: i64,
    range: RangeInclusive<i64>,
) -> Result<T, String> {
    T::try_from(number)
        .ok()
        .filter(|_| range.contains(&number))
        .ok_or_else(|| {
            format!(
                "{what} must be from {} to {}, not {number}",
                range.start(),
                range.end()
            )
        })
}

fn empty_list(key: &str) -> String {
    format!("`{key}` is empty: give it at least one value")
}

fn distinct<T: Display + Ord>(key: &str, values: &[T]) -> Result<(), String> {
    let mut seen = BTreeSet::new();
    let repeated = values.iter().find(|&value| !seen.insert(value));
    repeated.map_or(Ok(()), |value| {
        Err(format!("`{key}` has \"{value}\" twice: remove one"))
    })
}

/// Parses an IP address with or without a port.
fn socket_address(text: &str, default_port: u16) -> Result<SocketAddr, String> {
    let bare = text
        .strip_prefix('[')
        .and_then(|rest| rest.strip_suffix(']'))
        .unwrap_or(text);
    let with_default = |address: IpAddr| SocketAddr::new(address, default_port);
    match text.parse().or_else(|_| bare.parse().map(with_default)) {
        Ok(address) if address.port() != 0 => Ok(address),
        _ => Err(format!(
            "not an IP address and port: \"{text}\"; \
             write it like 192.0.2.1, 192.0.2.1:{default_port} or [2001:db8::1]:{default_port}"
        )),
    }
}
