//! What was found in a list file, for people to read.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use crate::Printable;

/// The syntax of a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Format {
    Hosts,
    Names,
    Adblock,
    Dnsmasq,
    Unbound,
    Rpz,
}

/// Why a line, or a name on it, has no effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Skip {
    NotAName,
    Address,
    Url,
    Pattern,
    Modifier,
    Cosmetic,
    Localhost,
    Redirect,
    EveryName,
    Directive,
    Trigger,
    OutsideZone,
}

/// The lines skipped for one reason.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Skipped {
    pub count: usize,
    /// The number of the first such line, and the start of its text.
    pub line: u32,
    pub example: String,
}

/// What one file holds. Prints as one line; `{:#}` adds a line for each reason for skipping.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub path: PathBuf,
    /// The formats of its rules, in order of appearance.
    pub formats: Vec<Format>,
    /// Rules that block. A line with several names is a rule for each.
    pub blocking: usize,
    /// Exceptions and `$badfilter` rules; in an allowlist, all rules.
    pub allowing: usize,
    pub skipped: BTreeMap<Skip, Skipped>,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Hosts => "hosts",
            Self::Names => "plain names",
            Self::Adblock => "Adblock",
            Self::Dnsmasq => "dnsmasq",
            Self::Unbound => "unbound",
            Self::Rpz => "RPZ",
        })
    }
}

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::NotAName => "not a domain name",
            Self::Address => "an IP address, which belongs in a rule's `address_files`",
            Self::Url => "a URL, path or port, which DNS does not see",
            Self::Pattern => "a pattern or regular expression",
            Self::Modifier => "a modifier other than $important and $badfilter",
            Self::Cosmetic => "a cosmetic rule, for browsers",
            Self::Localhost => "a localhost entry",
            Self::Redirect => "gives a name a real address instead of blocking it",
            Self::EveryName => "covers every name",
            Self::Directive => "a directive or record that neither blocks nor allows",
            Self::Trigger => "an RPZ trigger on addresses or name servers",
            Self::OutsideZone => "a record outside the zone",
        })
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = Printable(self.path.display());
        let formats: Vec<_> = self.formats.iter().map(Format::to_string).collect();
        let counted =
            |count: usize, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
        write!(f, "{path}: ")?;
        if !formats.is_empty() {
            write!(f, "{} format, ", formats.join(" + "))?;
        }
        write!(f, "{}", counted(self.blocking + self.allowing, "rule"))?;
        write!(
            f,
            " ({} blocking, {} allowing)",
            self.blocking, self.allowing
        )?;
        write!(
            f,
            ", {} skipped",
            counted(
                self.skipped.values().map(|skipped| skipped.count).sum(),
                "line"
            )
        )?;
        if f.alternate() {
            for (
                reason,
                Skipped {
                    count,
                    line,
                    example,
                },
            ) in &self.skipped
            {
                write!(
                    f,
                    "\n  {count} skipped, such as {path}:{line}: {reason}: \"{}\"",
                    Printable(example)
                )?;
            }
        }
        Ok(())
    }
}
