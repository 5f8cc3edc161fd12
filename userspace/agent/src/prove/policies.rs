//! The policy in force towards each resolver, and the way from an offer to a switch.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use veilgate_protocol::Publisher;
use veilgate_protocol::prove::{Digest, MAX_POLICY, MAX_TREE_MEMORY, Offer, Offers, ToGateway};
use veilgate_statements::names::NameTree;

use super::Error;
use super::download::{BuiltTree, Download, TreeJob};

/// Each policy lets the gateway learn one more bit of a name that is asked for again, so after a
/// burst of changes we take only one per interval. That is shorter than the gateway's grace.
const CHANGE_BURST: u32 = 8;
const CHANGE_INTERVAL: Duration = Duration::from_secs(20);

/// What a change of policy needs done next.
pub enum Change {
    Fetch(ToGateway),
    Build(TreeJob),
    /// The offers with this serial are in force.
    Switched {
        serial: u64,
    },
    /// The gateway will refuse what this resolver's flows send from now on.
    Invalid {
        resolver: usize,
    },
}

pub struct Policies {
    resolvers: usize,
    publisher: Option<Publisher>,
    /// One tree for each resolver, or `None` where nothing is policed. Empty at first.
    in_force: Vec<Option<Arc<NameTree>>>,
    /// For each resolver, whether this session's gateway accepts what is in force.
    valid: Vec<bool>,
    invalidated: Vec<usize>,
    wanted: Option<Wanted>,
    /// Trees built for `wanted`.
    fresh: Vec<Arc<NameTree>>,
    is_building: bool,
    /// When the allowance of changes is whole again.
    rested_at: Option<Instant>,
}

struct Wanted {
    offers: Offers,
    admission: Admission,
    download: Option<Download>,
}

#[derive(Clone, Copy, PartialEq)]
enum Admission {
    Unasked,
    Delayed(Instant),
    Granted,
}

impl Policies {
    pub fn new(resolvers: usize, publisher: Option<Publisher>) -> Self {
        Self {
            resolvers,
            publisher,
            in_force: Vec::new(),
            valid: vec![false; resolvers],
            invalidated: Vec::new(),
            wanted: None,
            fresh: Vec::new(),
            is_building: false,
            rested_at: None,
        }
    }

    pub fn allows(&self, resolver: usize, wire_name: &[u8]) -> Option<bool> {
        Some(
            self.in_force
                .get(resolver)?
                .as_ref()
                .is_none_or(|tree| tree.allows(wire_name)),
        )
    }

    pub fn tree(&self, resolver: usize) -> Option<&Arc<NameTree>> {
        self.in_force.get(resolver)?.as_ref()
    }

    pub fn is_valid(&self, resolver: usize) -> bool {
        self.valid.get(resolver) == Some(&true)
    }

    pub fn disconnect(&mut self) {
        self.valid.fill(false);
        self.wanted = None;
    }

    pub fn offered(&mut self, mut offers: Offers) -> Result<(), Error> {
        if offers.policies.len() != self.resolvers {
            return Err(Error::Protocol("its offers do not match the resolvers"));
        }
        for offer in offers.policies.iter_mut().flatten() {
            match self.publisher {
                Some(publisher) => check_signer(offer, publisher)?,
                None => offer.signature = None,
            }
        }
        let distinct: HashSet<_> = offers.policies.iter().flatten().collect();
        let size = distinct
            .iter()
            .map(|offer| offer.size)
            .fold(0, u64::saturating_add);
        if size > MAX_POLICY {
            return Err(Error::PolicyTooLarge(size));
        }
        for (resolver, offer) in offers.policies.iter().enumerate() {
            let in_grace = offers.grace && offer.is_some() && self.tree(resolver).is_some();
            if self.valid[resolver] && !in_grace && !self.is_in_force(resolver, offer) {
                self.valid[resolver] = false;
                self.invalidated.push(resolver);
            }
        }
        match &mut self.wanted {
            Some(wanted) if wanted.offers.policies == offers.policies => wanted.offers = offers,
            wanted => {
                *wanted = Some(Wanted {
                    offers,
                    admission: Admission::Unasked,
                    download: None,
                })
            }
        }
        Ok(())
    }

    pub fn chunk(&mut self, policy: &Digest, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        match self
            .wanted
            .as_mut()
            .and_then(|wanted| wanted.download.as_mut())
        {
            Some(download) => download.add(policy, offset, bytes),
            None => Ok(()),
        }
    }

    pub fn built(&mut self, BuiltTree(tree): BuiltTree) -> Result<(), Error> {
        self.is_building = false;
        self.fresh.push(Arc::new(tree?));
        Ok(())
    }

    pub fn deadline(&self) -> Option<Instant> {
        match self.wanted.as_ref()?.admission {
            Admission::Delayed(until) => Some(until),
            _ => None,
        }
    }

    pub fn poll(&mut self, now: Instant) -> Option<Change> {
        if let Some(resolver) = self.invalidated.pop() {
            return Some(Change::Invalid { resolver });
        }
        let mut wanted = self.wanted.take()?;
        let change = self.advance(&mut wanted, now);
        if !matches!(change, Some(Change::Switched { .. })) {
            self.wanted = Some(wanted);
        }
        change
    }

    fn advance(&mut self, wanted: &mut Wanted, now: Instant) -> Option<Change> {
        let offers = &wanted.offers.policies;
        let is_change = !offers
            .iter()
            .enumerate()
            .all(|(resolver, offer)| self.is_in_force(resolver, offer));
        if is_change && wanted.admission != Admission::Granted {
            wanted.admission = self.admit(wanted.admission, now);
            if wanted.admission != Admission::Granted {
                return None;
            }
        }

        let is_offered =
            |tree: &Arc<NameTree>| offers.iter().flatten().any(|offer| is_tree_of(offer, tree));
        self.fresh.retain(is_offered);
        if let Some(&missing) = offers
            .iter()
            .flatten()
            .find(|offer| self.find(offer).is_none())
        {
            if self.is_building {
                return None;
            }
            let download = wanted
                .download
                .get_or_insert_with(|| Download::new(missing));
            if !download.is_complete() {
                return download.next_request().map(Change::Fetch);
            }
            self.is_building = true;
            let distinct: HashSet<_> = offers.iter().flatten().collect();
            let built = distinct.into_iter().filter_map(|offer| self.find(offer));
            let budget = built.fold(MAX_TREE_MEMORY, |left, tree| {
                left.saturating_sub(tree.set().tree_memory() as u32)
            });
            return wanted.download.take().map(|download| {
                Change::Build(TreeJob {
                    download: download.into(),
                    budget,
                })
            });
        }

        if is_change {
            let names: Vec<_> = offers.iter().map(describe).collect();
            log::info!("policy in force, by resolver: {}", names.join(", "));
        }
        self.in_force = offers
            .iter()
            .map(|offer| self.find(offer.as_ref()?).cloned())
            .collect();
        self.fresh.clear();
        self.valid.fill(true);
        Some(Change::Switched {
            serial: wanted.offers.serial,
        })
    }

    fn admit(&mut self, so_far: Admission, now: Instant) -> Admission {
        let rested_at = self.rested_at.map_or(now, |rested_at| rested_at.max(now));
        let wait = (rested_at - now).saturating_sub(CHANGE_INTERVAL * (CHANGE_BURST - 1));
        if wait.is_zero() {
            self.rested_at = Some(rested_at + CHANGE_INTERVAL);
            return Admission::Granted;
        }
        if so_far == Admission::Unasked {
            log::warn!("the gateway changes its policy unusually often; the next waits {wait:.0?}");
        }
        Admission::Delayed(now + wait)
    }

    fn is_in_force(&self, resolver: usize, offer: &Option<Offer>) -> bool {
        match (self.in_force.get(resolver), offer) {
            (Some(Some(tree)), Some(offer)) => is_tree_of(offer, tree),
            (Some(None), None) => true,
            _ => false,
        }
    }

    fn find(&self, offer: &Offer) -> Option<&Arc<NameTree>> {
        self.in_force
            .iter()
            .flatten()
            .chain(&self.fresh)
            .find(|tree| is_tree_of(offer, tree))
    }
}

/// That the signature is for the offer's names is checked once they are here.
fn check_signer(offer: &Offer, publisher: Publisher) -> Result<(), Error> {
    match offer.signature.ok_or(Error::Unsigned)?.signer() {
        Some(signer) if signer == publisher => Ok(()),
        Some(other) => Err(Error::OtherPublisher(other)),
        None => Err(Error::FalseSignature),
    }
}

fn is_tree_of(offer: &Offer, tree: &NameTree) -> bool {
    tree.root().digest() == offer.digest
}

fn describe(offer: &Option<Offer>) -> String {
    match offer {
        Some(Offer { digest, size, .. }) => {
            let prefix: String = digest[..8]
                .iter()
                .map(|byte| format!("{byte:02x}"))
                .collect();
            format!("{prefix} ({size} bytes)")
        }
        None => "not policed".into(),
    }
}
