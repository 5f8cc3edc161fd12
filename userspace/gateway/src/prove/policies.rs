//! The name sets of one configuration, ready to offer and to verify against.

use std::collections::HashMap;
use std::sync::Arc;

use veilgate_policy::{ListFiles, Lists, Mode, Printable, Rule};
use veilgate_protocol::prove::{MAX_POLICY, MAX_TREE_MEMORY, Offer};
use veilgate_statements::names::{NameSet, NameTree, TreeRoot};

use super::messages::Route;

/// Why a configuration's lists cannot be put in force.
#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    #[error(transparent)]
    List(#[from] veilgate_policy::Error),
    #[error(
        "rule \"{}\": its names take more than an agent accepts ({MAX_POLICY} bytes to download, {MAX_TREE_MEMORY} in memory): use fewer lists",
        Printable(.0)
    )]
    TooLarge(String),
    #[error("cannot draw a random salt: {0}")]
    Random(#[from] openssl::error::ErrorStack),
}

/// Every rule in order, each `prove` rule with its policy.
pub struct Policies(Vec<(Rule, Option<Arc<Policy>>)>);

pub(super) struct Policy {
    pub root: TreeRoot,
    /// What agents download.
    pub encoded: Vec<u8>,
    entries: usize,
}

impl Policies {
    /// Reads the lists and builds their trees, which can take seconds.
    ///
    /// Names that are the same as in `previous` keep their tree, so agents need not fetch them again.
    pub fn compile(rules: &[Rule], previous: Option<&Self>) -> Result<Self, PolicyError> {
        let mut by_files: HashMap<&ListFiles, Arc<Policy>> = HashMap::new();
        let mut compiled = Vec::new();
        for rule in rules {
            let Mode::Prove { lists, .. } = &rule.mode else {
                compiled.push((rule.clone(), None));
                continue;
            };
            if !by_files.contains_key(lists) {
                let earlier = previous
                    .into_iter()
                    .flat_map(Self::policies)
                    .chain(by_files.values());
                let policy = Policy::load(rule, lists, earlier)?;
                by_files.insert(lists, policy);
            }
            compiled.push((rule.clone(), by_files.get(lists).cloned()));
        }
        Ok(Self(compiled))
    }

    /// For each rule in order, how many entries its lists come to. `None` unless its mode is `prove`.
    pub fn entries(&self) -> impl Iterator<Item = Option<usize>> {
        self.0
            .iter()
            .map(|(_, policy)| Some(policy.as_ref()?.entries))
    }

    /// The policy of the first rule that matches, if that is a `prove` rule.
    pub(super) fn for_route(&self, Route { client, server }: Route) -> Option<&Policy> {
        let (_, policy) = self
            .0
            .iter()
            .find(|(rule, _)| rule.matches(client, server.ip(), server.port()))?;
        policy.as_deref()
    }

    fn policies(&self) -> impl Iterator<Item = &Arc<Policy>> {
        self.0.iter().filter_map(|(_, policy)| policy.as_ref())
    }
}

impl Policy {
    fn load<'a>(
        rule: &Rule,
        files: &ListFiles,
        mut earlier: impl Iterator<Item = &'a Arc<Self>>,
    ) -> Result<Arc<Self>, PolicyError> {
        let mut entries = 0;
        let set = {
            let lists = Lists::load(files)?;
            for report in lists.reports() {
                log::info!("{report}");
            }
            NameSet::new(lists.resolve().iter().inspect(|_| entries += 1))
        };
        let encoded = set.encode();
        if encoded.len() as u64 > MAX_POLICY || set.tree_memory() > MAX_TREE_MEMORY as usize {
            return Err(PolicyError::TooLarge(rule.name.clone()));
        }
        if let Some(same) = earlier.find(|policy| policy.encoded == encoded) {
            return Ok(same.clone());
        }
        let mut salt = [0; 32];
        openssl::rand::rand_bytes(&mut salt)?;
        Ok(Arc::new(Self {
            root: NameTree::new(set, salt).root().clone(),
            encoded,
            entries,
        }))
    }

    pub fn offer(&self) -> Offer {
        Offer {
            digest: self.root.digest(),
            salt: self.root.salt(),
            size: self.encoded.len() as u64,
        }
    }
}
