use crate::{Port, Rule};

#[derive(Debug, thiserror::Error)]
pub enum Error {}

/// Whether the XDP program is attached as well as the TC programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Xdp {
    Auto,
    On,
    Off,
}

/// What stays fixed for the life of a [`Datapath`].
#[derive(Clone, Debug)]
pub struct Settings {
    /// Names of the routed LAN devices.
    pub lan: Vec<String>,
    /// How many [`Port`]s to make.
    pub workers: usize,
    pub xdp: Xdp,
}

/// Packet counts since [`Datapath::attach`], as `(name, count)`.
pub type Counters = Vec<(&'static str, u64)>;

/// The attached programs (`Send + Sync`). It follows address and device changes on a thread of
/// its own. Dropping it leaves the programs in place.
pub struct Datapath {}

impl Datapath {
    /// Attaches to the LAN devices, taking over from an earlier daemon's programs without a gap.
    pub fn attach(_settings: &Settings, _rules: &[Rule]) -> Result<(Self, Vec<Port>), Error> {
        todo!()
    }
    /// Swaps the rules; takes tens of milliseconds. On error the old ones stay.
    /// Tracked flows stay policed whatever the new rules say.
    pub fn replace_rules(&self, _rules: &[Rule]) -> Result<(), Error> {
        todo!()
    }
    pub fn counters(&self) -> Result<Counters, Error> {
        todo!()
    }
}

/// Removes every program and pin, and returns the names of the devices that had one.
pub fn detach() -> Result<Vec<String>, Error> {
    todo!()
}
