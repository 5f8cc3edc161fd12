//! `veilgate sign`: a publisher's signature on what lists block.

use std::io::{self, Write};
use std::path::PathBuf;

use veilgate_protocol::Published;

use crate::lists::Choice;

#[derive(clap::Args)]
pub struct Args {
    /// The private key, from `openssl genpkey -algorithm ed25519`
    #[arg(long, value_name = "KEY.pem")]
    key: PathBuf,
    #[command(flatten)]
    lists: Choice,
}

pub fn run(Args { key, lists }: Args) -> anyhow::Result<()> {
    let signature = Published::new(lists.load()?)?.sign(&key)?;
    Ok(io::stdout().write_all(signature.to_file().as_bytes())?)
}
