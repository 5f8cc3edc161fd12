use crate::{MAX_PREFIXES, MAX_RULES, MAX_WORKERS};

/// Why the datapath could not be set up, changed or removed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("lan must name at least one device, and none twice")]
    LanList,
    #[error("lan: there is no device {0:?}")]
    NoSuchDevice(String),
    #[error(
        "lan: {device:?} is a port of {master:?}: name the device that routes, such as the bridge"
    )]
    Port { device: String, master: String },
    #[error("lan: {0:?} is not an Ethernet device")]
    NotEthernet(String),
    #[error(
        "lan: {0:?} has an ingress qdisc: replace it with clsact, which takes the same filters"
    )]
    IngressQdisc(String),
    #[error("lan: {0:?} has a TC filter at priority 1: give it a higher number")]
    PriorityTaken(String),
    #[error("lan: {0:?} already has another XDP program: remove it, or set xdp = \"off\"")]
    XdpTaken(String),
    #[error("xdp = \"on\", but this binary was built without XDP")]
    XdpNotBuilt,
    #[error("workers must be between 1 and {MAX_WORKERS}")]
    Workers,
    #[error("there are more than {MAX_RULES} rules")]
    TooManyRules,
    #[error("the rules hold more than {MAX_PREFIXES} addresses and ports")]
    TooManyPrefixes,
    #[error("a gateway is running on this host: stop it first")]
    Running,
    #[error("/sys/fs/bpf is not a BPF file system: run `mount -t bpf bpf /sys/fs/bpf`")]
    NoBpfFileSystem,
    #[error("cannot {action}: {cause:#}")]
    System {
        action: String,
        cause: Box<dyn std::error::Error + Send + Sync>,
    },
}

pub(crate) trait Context<T> {
    /// Names what failed, in words that follow "cannot".
    fn cannot(self, action: impl Into<String>) -> Result<T, Error>;
}

impl<T, E: std::error::Error + Send + Sync + 'static> Context<T> for Result<T, E> {
    fn cannot(self, action: impl Into<String>) -> Result<T, Error> {
        self.map_err(|cause| Error::System {
            action: action.into(),
            cause: cause.into(),
        })
    }
}
