//! The one error of this crate: a file, a place in it and what to do.

use std::fmt;
use std::path::{Path, PathBuf};

use crate::text::Printable;

/// Why a file was refused. Prints as `FILE:LINE: message`, on one line.
#[derive(Debug)]
pub struct Error {
    path: PathBuf,
    line: Option<u32>,
    message: String,
}

impl Error {
    pub fn in_file(path: &Path, message: impl fmt::Display) -> Self {
        Self {
            path: path.to_owned(),
            line: None,
            message: message.to_string(),
        }
    }

    pub(crate) fn at_line(path: &Path, line: u32, message: impl fmt::Display) -> Self {
        Self {
            line: Some(line),
            ..Self::in_file(path, message)
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Printable(self.path.display()))?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        write!(f, ": {}", Printable(&self.message))
    }
}

impl std::error::Error for Error {}
