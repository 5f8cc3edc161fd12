//! Turns the configuration file into rules for the kernel and policies for the agents.

use std::path::Path;
use std::sync::Arc;

use veilgate_datapath::{self as datapath, Action};
use veilgate_policy::{GatewayConfig, IpNet, Mode, Rule};

use crate::Error;
use crate::prove::Policies;

/// A configuration with its lists read and their trees built.
#[derive(Clone)]
pub(crate) struct Loaded {
    pub config: Arc<GatewayConfig>,
    pub policies: Arc<Policies>,
}

impl Loaded {
    /// Can take seconds. `running` is what a reload would replace.
    pub fn read(path: &Path, running: Option<&Self>) -> Result<Self, Error> {
        let config = GatewayConfig::load(path)?;
        if let Some(key) = running.and_then(|running| fixed_key_changed(&running.config, &config)) {
            return Err(Error::NeedsRestart(key));
        }
        let policies = Policies::compile(&config.rules, running.map(|running| &*running.policies))?;
        Ok(Self {
            config: config.into(),
            policies: policies.into(),
        })
    }

    pub fn kernel_rules(&self) -> Vec<datapath::Rule> {
        (0..)
            .zip(&self.config.rules)
            .map(|(index, rule)| kernel_rule(index, rule))
            .collect()
    }
}

fn fixed_key_changed(old: &GatewayConfig, new: &GatewayConfig) -> Option<&'static str> {
    let GatewayConfig {
        lan,
        listen,
        state_dir,
        workers,
        agent_threads,
        xdp,
        rules: _,
    } = old;
    let changes = [
        ("lan", *lan != new.lan),
        ("listen", *listen != new.listen),
        ("state_dir", *state_dir != new.state_dir),
        ("workers", *workers != new.workers),
        ("agent_threads", *agent_threads != new.agent_threads),
        ("xdp", *xdp != new.xdp),
    ];
    changes
        .into_iter()
        .find_map(|(key, changed)| changed.then_some(key))
}

fn kernel_rule(index: u32, rule: &Rule) -> datapath::Rule {
    let subnets = |subnets: &[IpNet]| (!subnets.is_empty()).then(|| subnets.to_vec());
    datapath::Rule {
        from: subnets(&rule.from),
        to: subnets(&rule.addresses),
        ports: (!rule.ports.is_empty())
            .then(|| rule.ports.iter().map(|&port| port..=port).collect()),
        action: match rule.mode {
            Mode::Pass => Action::Pass,
            Mode::Reject => Action::Reject,
            Mode::Prove { .. } => Action::Police(index),
        },
    }
}
