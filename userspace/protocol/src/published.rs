//! Lists in the form that agents download and publishers sign.

use std::path::Path;

use veilgate_policy::{Error, Lists, read_small};
use veilgate_statements::names::NameSet;

use crate::prove::{MAX_POLICY, MAX_TREE_MEMORY};
use crate::{Publisher, Signature, SignatureError};

const MAX_FILE: u64 = 16 << 10;

#[derive(Debug, thiserror::Error)]
#[error(
    "the names take more than an agent accepts ({} MiB to download, {} MiB in memory): use fewer lists",
    MAX_POLICY >> 20,
    MAX_TREE_MEMORY >> 20
)]
pub struct TooLarge;

/// What a rule's lists come to, if an agent would take it.
pub struct Published {
    pub set: NameSet,
    pub encoded: Vec<u8>,
    pub entries: usize,
}

impl Published {
    pub fn new(lists: Lists) -> Result<Self, TooLarge> {
        Self::within(lists, MAX_POLICY as usize, MAX_TREE_MEMORY as usize)
    }

    fn within(lists: Lists, download: usize, memory: usize) -> Result<Self, TooLarge> {
        let mut entries = 0;
        let set = NameSet::new(lists.resolve().iter().inspect(|_| entries += 1));
        let encoded = set.encode();
        if encoded.len() > download || set.tree_memory() > memory {
            return Err(TooLarge);
        }
        Ok(Self {
            set,
            encoded,
            entries,
        })
    }

    /// Signs the names with the private key in a PEM file.
    pub fn sign(&self, key: &Path) -> Result<Signature, Error> {
        read(key, |pem| Signature::new(pem, &self.encoded))
    }
}

/// Reads a signature, which must verify and be for these names.
pub fn read_signature(path: &Path, encoded_names: &[u8]) -> Result<Signature, Error> {
    let signature = read(path, Signature::from_file)?;
    if !signature.covers(encoded_names) {
        let message = "the lists have changed since this signature was made: restore them, or run `veilgate sign` again";
        return Err(Error::in_file(path, message));
    }
    Ok(signature)
}

/// Reads a publisher's public key from a PEM file.
pub fn read_publisher(path: &Path) -> Result<Publisher, Error> {
    read(path, Publisher::from_pem)
}

fn read<T>(path: &Path, parse: impl FnOnce(&str) -> Result<T, SignatureError>) -> Result<T, Error> {
    parse(&read_small(path, MAX_FILE)?).map_err(|error| Error::in_file(path, error))
}

#[cfg(test)]
mod tests {
    use veilgate_policy::ListFiles;

    use super::*;

    #[test]
    fn either_limit_refuses_the_lists() {
        let list = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&list, "a.test\nb.test").unwrap();
        let files = ListFiles {
            blocklists: vec![list.path().into()],
            allowlists: Vec::new(),
        };
        let lists = || Lists::load(&files).unwrap();
        let names = Published::new(lists()).unwrap();
        let (download, memory) = (names.encoded.len(), names.set.tree_memory());
        assert!(Published::within(lists(), download, memory).is_ok());
        assert!(Published::within(lists(), download - 1, memory).is_err());
        assert!(Published::within(lists(), download, memory - 1).is_err());
    }
}
