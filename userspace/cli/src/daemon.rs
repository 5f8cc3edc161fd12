//! What both daemons ask of their process.

use anyhow::Context;
use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, setrlimit};

pub fn prepare() -> anyhow::Result<()> {
    // Unlike a limit on their size, this also stops dumps that are piped to a program, and keeps
    // the same user's other processes out of this one's memory.
    prctl::set_dumpable(false).context("cannot forbid core dumps")?;
    // The usual soft limit of 1,024 descriptors is for the sake of select(), which is not used.
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most).context("cannot raise the limit on open files")
}
