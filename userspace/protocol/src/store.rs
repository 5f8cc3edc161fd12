//! State directories: small TOML files that carry a version, that only their owner can read, and
//! that a crash leaves either old or new.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use zeroize::Zeroizing;

const VERSION: u32 = 1;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("{path:?}: {error}")]
    Io { path: PathBuf, error: io::Error },
    #[error(
        "{path:?} is damaged near line {line}: restore it from a backup, or delete it and enrol again"
    )]
    Damaged { path: PathBuf, line: usize },
    #[error("{path:?} has format version {found}, and this release reads version {VERSION}")]
    Version { path: PathBuf, found: u32 },
    #[error("OpenSSL cannot make a key: {0}")]
    Key(#[from] openssl::error::ErrorStack),
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> StoreError {
    move |error| StoreError::Io {
        path: path.into(),
        error,
    }
}

#[derive(Deserialize)]
struct Header {
    version: u32,
}

#[derive(Clone)]
pub struct StateDir(PathBuf);

impl StateDir {
    /// Makes the directory if it is missing.
    pub fn open(path: &Path) -> Result<Self, StoreError> {
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path)
            .map_err(at(path))?;
        Ok(Self(path.into()))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Keeps other writers waiting until the result is dropped.
    pub fn lock(&self) -> Result<File, StoreError> {
        let directory = File::open(&self.0).map_err(at(&self.0))?;
        directory.lock().map_err(at(&self.0))?;
        Ok(directory)
    }

    /// Returns `None` if there is no such file.
    pub fn load<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, StoreError> {
        let path = self.path(name);
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            result => Zeroizing::new(result.map_err(at(&path))?),
        };
        // The parser's own message would quote the file, and so perhaps a key.
        let damaged = |error: toml::de::Error| {
            let before = bytes.iter().take(error.span().map_or(0, |span| span.start));
            StoreError::Damaged {
                path: path.clone(),
                line: 1 + before.filter(|&&byte| byte == b'\n').count(),
            }
        };
        match toml::from_slice(&bytes).map_err(damaged)? {
            Header { version: VERSION } => toml::from_slice(&bytes).map(Some).map_err(damaged),
            Header { version: found } => Err(StoreError::Version { path, found }),
        }
    }

    pub fn save(&self, name: &str, value: &impl Serialize) -> Result<(), StoreError> {
        let path = self.path(name);
        let write = || {
            let text = Zeroizing::new(toml::to_string(value).map_err(io::Error::other)?);
            // Temporary files have mode 0600.
            let mut file = NamedTempFile::new_in(&self.0)?;
            write!(file, "version = {VERSION}\n\n{}", *text)?;
            file.as_file().sync_all()?;
            file.persist(&path)?;
            File::open(&self.0)?.sync_all()
        };
        write().map_err(at(&path))
    }
}
