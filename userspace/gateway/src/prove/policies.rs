//! The name sets of one configuration, ready to offer and to verify against.

use std::collections::HashMap;
use std::sync::Arc;

use veilgate_policy::{ListFiles, Lists, Mode, Printable, Rule};
use veilgate_protocol::prove::Offer;
use veilgate_protocol::{Published, Signature, TooLarge, read_signature};
use veilgate_statements::names::{NameTree, TreeRoot};

use super::messages::Route;

/// Why a configuration's lists cannot be put in force.
#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    #[error(transparent)]
    List(#[from] veilgate_policy::Error),
    #[error("rule \"{}\": {}", Printable(.0), .1)]
    TooLarge(String, TooLarge),
    #[error("cannot draw a random salt: {0}")]
    Random(#[from] openssl::error::ErrorStack),
}

/// Every rule in order, each `prove` rule with its policy.
pub struct Policies(Vec<(Rule, Option<Policy>)>);

#[derive(Clone)]
pub(super) struct Policy {
    pub root: TreeRoot,
    /// What agents download.
    pub encoded: Arc<Vec<u8>>,
    entries: usize,
    signature: Option<Signature>,
}

impl Policies {
    /// Reads the lists and builds their trees, which can take seconds.
    ///
    /// Names that are the same as in `previous` keep their tree, so agents need not fetch them again.
    pub fn compile(rules: &[Rule], previous: Option<&Self>) -> Result<Self, PolicyError> {
        let mut by_files: HashMap<&ListFiles, Policy> = HashMap::new();
        let mut compiled = Vec::new();
        for rule in rules {
            let Mode::Prove {
                lists, signature, ..
            } = &rule.mode
            else {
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
            let mut policy = by_files[lists].clone();
            policy.signature = signature
                .as_ref()
                .map(|path| read_signature(path, &policy.encoded))
                .transpose()?;
            compiled.push((rule.clone(), Some(policy)));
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
        policy.as_ref()
    }

    fn policies(&self) -> impl Iterator<Item = &Policy> {
        self.0.iter().filter_map(|(_, policy)| policy.as_ref())
    }
}

impl Policy {
    fn load<'a>(
        rule: &Rule,
        files: &ListFiles,
        mut earlier: impl Iterator<Item = &'a Self>,
    ) -> Result<Self, PolicyError> {
        let lists = Lists::load(files)?;
        for report in lists.reports() {
            log::info!("{report}");
        }
        let Published {
            set,
            encoded,
            entries,
        } = Published::new(lists)
            .map_err(|error| PolicyError::TooLarge(rule.name.clone(), error))?;
        if let Some(same) = earlier.find(|policy| *policy.encoded == encoded) {
            return Ok(same.clone());
        }
        let mut salt = [0; 32];
        openssl::rand::rand_bytes(&mut salt)?;
        Ok(Self {
            root: NameTree::new(set, salt).root().clone(),
            encoded: encoded.into(),
            entries,
            signature: None,
        })
    }

    pub fn offer(&self) -> Offer {
        Offer {
            digest: self.root.digest(),
            salt: self.root.salt(),
            size: self.encoded.len() as u64,
            signature: self.signature,
        }
    }
}
