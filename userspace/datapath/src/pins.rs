//! The directory of pinned programs and maps.

use std::path::Path;
use std::{fs, io};

use libbpf_rs::{MapCore, MapHandle};
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};
use nix::sys::statfs::{BPF_FS_MAGIC, statfs};

use crate::Error;
use crate::error::Context;
use crate::programs::Programs;

const FILE_SYSTEM: &str = "/sys/fs/bpf";
const CURRENT: &str = "/sys/fs/bpf/veilgate";
const STAGED: &str = "/sys/fs/bpf/veilgate_staged";

/// A complete set of pins under a temporary name, which is removed on drop.
pub(crate) struct Staged(());

impl Staged {
    pub fn new(programs: &mut Programs) -> Result<Self, Error> {
        if !statfs(FILE_SYSTEM).is_ok_and(|it| it.filesystem_type() == BPF_FS_MAGIC) {
            return Err(Error::NoBpfFileSystem);
        }
        remove(STAGED)?;
        fs::create_dir(STAGED).cannot(format!("create {STAGED}"))?;
        let staged = Self(());
        for map in &mut programs.maps {
            map.pin(Path::new(STAGED).join(map.name()))
                .cannot("pin a map")?;
        }
        for program in &programs.programs {
            program
                .pin(Path::new(STAGED).join(program.name()))
                .cannot("pin a program")?;
        }
        Ok(staged)
    }

    /// Takes the place of the current pins in one step.
    pub fn publish(self) -> Result<(), Error> {
        let rename = |flags| renameat2(AT_FDCWD, STAGED, AT_FDCWD, CURRENT, flags);
        match rename(RenameFlags::RENAME_EXCHANGE) {
            Err(Errno::ENOENT) => rename(RenameFlags::empty()),
            result => result,
        }
        .cannot(format!("create {CURRENT}"))
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        if let Err(error) = remove(STAGED) {
            log::warn!("{error}");
        }
    }
}

/// A map that an earlier daemon left.
pub(crate) fn open_map(name: &str) -> Option<MapHandle> {
    MapHandle::from_pinned_path(Path::new(CURRENT).join(name)).ok()
}

pub(crate) fn remove_all() -> Result<(), Error> {
    remove(STAGED).and_then(|()| remove(CURRENT))
}

fn remove(directory: &str) -> Result<(), Error> {
    match fs::remove_dir_all(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result.cannot(format!("remove {directory}")),
    }
}
