//! Reads configuration, lists and rules.
//!
//! Everything here is checked on loading, so a value of these types is ready to use.
//! [`GatewayConfig::load`] reads address files but not name lists, which may be large:
//! pass a rule's [`ListFiles`] to [`Lists::load`], off the event loop.

mod addresses;
mod config;
mod error;
mod list;
mod text;

pub use addresses::read_address_file;
pub use config::Config;
pub use config::agent::{AgentConfig, DnsConfig, Resolver, Token};
pub use config::gateway::{GatewayConfig, Xdp};
pub use config::rule::{ListFiles, Mode, Protocol, Rule};
pub use error::Error;
pub use ipnet::IpNet;
pub use list::name::{Name, NameError};
pub use list::report::{Format, Report, Skip, Skipped};
pub use list::{Entries, Lists, Verdict};
pub use text::{Printable, read_small};
