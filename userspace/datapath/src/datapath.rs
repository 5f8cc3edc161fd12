//! Installs the programs, and keeps them in step with the rules and the host.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use bytemuck::{bytes_of, pod_read_unaligned};
use libbpf_rs::{MapCore, MapFlags, MapHandle, PrintLevel};

use crate::error::Context;
use crate::hooks::{self, Lan};
use crate::netlink::{self, Changes, Link};
use crate::port::Shared;
use crate::programs::{self, Constants, Programs, Wiring};
use crate::rules::Compiled;
use crate::skeleton::types;
use crate::tap::{self, Tap};
use crate::{Error, Port, Rule, Xdp, conntrack, pins};

/// The most packet workers. Each has a ring of its own.
pub const MAX_WORKERS: usize = 64;
/// Nothing announces that connection tracking has been loaded, or its settings changed.
const CONNTRACK_CHECK: Duration = Duration::from_secs(5);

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

/// The attached programs. It follows address and device changes on a thread of its own.
/// Dropping it leaves the programs in place.
pub struct Datapath {
    state: Arc<Mutex<State>>,
    counters: MapHandle,
    shared: Arc<Shared>,
}

impl Datapath {
    /// Attaches to the LAN devices, taking over from an earlier daemon's programs without a gap.
    pub fn attach(settings: &Settings, rules: &[Rule]) -> Result<(Self, Vec<Port>), Error> {
        route_libbpf_messages();
        if !(1..=MAX_WORKERS).contains(&settings.workers) {
            return Err(Error::Workers);
        }
        if settings.lan.is_empty()
            || HashSet::<_>::from_iter(&settings.lan).len() < settings.lan.len()
        {
            return Err(Error::LanList);
        }
        let rules = Compiled::new(rules, None)?;
        let changes = Changes::subscribe().cannot("watch devices")?;
        let links = links()?;
        let lans = settings
            .lan
            .iter()
            .map(|name| Lan::find(name, settings.xdp, &links).map(Some));
        let lans: Vec<_> = lans.collect::<Result<_, _>>()?;

        tap::ensure_no_gateway_runs()?;
        conntrack::forbid_pickup()?;
        let taps: Vec<_> = (0..lans.len()).map(Tap::pair).collect::<Result<_, _>>()?;
        let constants = Constants {
            workers: settings.workers as u32,
            hash_seed: random()?,
            // Never 0, which unmarked packets have.
            own_mark: random()? | 1 << 31,
        };
        // An earlier daemon's flows are lost with it. Connections from outside were never its own.
        let inbound = pins::open_map("inbound");
        let mut programs = load(&constants, &rules, &lans, &taps, inbound.as_slice())?;
        let (shared, ports) =
            Port::open(&programs, taps, settings.workers).cannot("make the rings")?;
        let counters = MapHandle::try_from(programs.map("counters")).cannot("open the counters")?;
        follow_addresses(&programs)?;
        install(&mut programs, &lans, &shared.taps)?;
        for link in links
            .iter()
            .filter(|link| !settings.lan.contains(&link.name))
        {
            if hooks::detach(link.index).unwrap_or(false) {
                log::info!("{:?} is no longer a LAN device", link.name);
            }
        }

        let state = State {
            settings: settings.clone(),
            constants,
            rules,
            lans,
            programs,
            shared: shared.clone(),
        };
        let state = Arc::new(Mutex::new(state));
        let watched = Arc::downgrade(&state);
        thread::Builder::new()
            .name("devices".into())
            .spawn(move || watch(&changes, &watched))
            .cannot("start a thread")?;
        let watched = Arc::downgrade(&state);
        thread::Builder::new()
            .name("conntrack".into())
            .spawn(move || watch_conntrack(&watched))
            .cannot("start a thread")?;
        Ok((
            Self {
                state,
                counters,
                shared,
            },
            ports,
        ))
    }

    /// Swaps the rules, by loading new programs. On error the old ones stay.
    /// Tracked flows stay policed whatever the new rules say.
    pub fn replace_rules(&self, rules: &[Rule]) -> Result<(), Error> {
        let mut state = lock(&self.state);
        let rules = Compiled::new(rules, Some(&state.rules))?;
        let lans = state.find_lans()?;
        state.programs = state.reinstall(&rules, &lans)?;
        (state.rules, state.lans) = (rules, lans);
        Ok(())
    }

    pub fn counters(&self) -> Result<Counters, Error> {
        let cpus = self
            .counters
            .lookup_percpu(bytes_of(&0u32), MapFlags::ANY)
            .cannot("read the counters")?;
        let cpus: Vec<types::counters> = cpus
            .iter()
            .flatten()
            .map(|cpu| pod_read_unaligned(cpu))
            .collect();
        macro_rules! totals {
            ($($name:ident),*) => { vec![$((stringify!($name), cpus.iter().map(|cpu| cpu.$name).sum())),*] };
        }
        let mut counters = totals!(
            parked,
            released,
            refused,
            refused_in_xdp,
            dropped_ring_full,
            dropped_oversized,
            dropped_not_from_wan,
            dropped_fragment,
            dropped_ip_options,
            dropped_malformed
        );
        counters.push((
            "dropped_bad_checksum",
            self.shared.bad_checksums.load(Ordering::Relaxed),
        ));
        Ok(counters)
    }
}

/// Removes every program and pin, and returns the names of the devices that had a program.
pub fn detach() -> Result<Vec<String>, Error> {
    route_libbpf_messages();
    tap::ensure_no_gateway_runs()?;
    let mut names = Vec::new();
    for link in links()? {
        if hooks::detach(link.index)? {
            names.push(link.name);
        }
    }
    pins::remove_all()?;
    Ok(names)
}

struct State {
    settings: Settings,
    constants: Constants,
    rules: Compiled,
    /// In the order of the configuration. `None` while a device is missing or unfit.
    lans: Vec<Option<Lan>>,
    programs: Programs,
    shared: Arc<Shared>,
}

impl State {
    fn find_lans(&self) -> Result<Vec<Option<Lan>>, Error> {
        let links = links()?;
        let find = |(name, before): (&String, &Option<Lan>)| match Lan::find(
            name,
            self.settings.xdp,
            &links,
        ) {
            Ok(lan) => Some(lan),
            Err(error) => {
                if before.is_some() {
                    log::error!("{error}");
                }
                None
            }
        };
        Ok(self.settings.lan.iter().zip(&self.lans).map(find).collect())
    }

    fn reinstall(&self, rules: &Compiled, lans: &[Option<Lan>]) -> Result<Programs, Error> {
        let taps = &self.shared.taps;
        let mut programs = load(&self.constants, rules, lans, taps, &self.programs.maps)?;
        if let Err(error) = install(&mut programs, lans, taps) {
            for lan in self.lans.iter().flatten() {
                if let Err(error) = lan.attach(&self.programs) {
                    log::error!("while putting the old rules back: {error}");
                }
            }
            return Err(error);
        }
        Ok(programs)
    }

    /// A device that is made anew, or whose filters are flushed, would otherwise go unpoliced.
    fn follow_host(&mut self) -> Result<(), Error> {
        follow_addresses(&self.programs)?;
        let lans = self.find_lans()?;
        let mut in_step = lans == self.lans;
        for lan in lans.iter().flatten() {
            in_step &= lan.is_attached()?;
        }
        if !in_step {
            self.programs = self.reinstall(&self.rules, &lans)?;
            self.lans = lans;
            log::info!("the LAN devices changed: attached again");
        }
        Ok(())
    }
}

fn watch(changes: &Changes, state: &Weak<Mutex<State>>) {
    let mut outcome = Ok(());
    loop {
        match outcome {
            Ok(()) => outcome = changes.wait().cannot("watch devices"),
            Err(error) => {
                log::error!("{error}");
                thread::sleep(Duration::from_secs(1));
                outcome = Ok(());
            }
        }
        let Some(state) = state.upgrade() else { return };
        outcome = outcome.and_then(|()| lock(&state).follow_host());
    }
}

fn watch_conntrack(state: &Weak<Mutex<State>>) {
    while state.strong_count() > 0 {
        if let Err(error) = conntrack::forbid_pickup() {
            log::error!("{error}");
        }
        thread::sleep(CONNTRACK_CHECK);
    }
}

fn load(
    constants: &Constants,
    rules: &Compiled,
    lans: &[Option<Lan>],
    taps: &[[Tap; 2]],
    earlier: &[MapHandle],
) -> Result<Programs, Error> {
    let wire = |(number, (lan, taps)): (u32, (&Option<Lan>, &[Tap; 2]))| {
        Some(Wiring {
            number,
            lan: lan.as_ref()?.index,
            taps: taps.each_ref().map(|tap| tap.index),
        })
    };
    let wiring: Vec<_> = (0..).zip(lans.iter().zip(taps)).filter_map(wire).collect();
    Programs::load(constants, rules, &wiring, earlier)
        .cannot("load the BPF programs (VEILGATE_LOG=debug shows more)")
}

/// Each hook changes over atomically, so every packet meets either the old rules or the new.
fn install(programs: &mut Programs, lans: &[Option<Lan>], taps: &[[Tap; 2]]) -> Result<(), Error> {
    lans.iter().flatten().try_for_each(Lan::check_hooks)?;
    let staged = pins::Staged::new(programs)?;
    for tap in taps.as_flattened() {
        hooks::attach_tap(tap.index, programs)?;
    }
    for lan in lans.iter().flatten() {
        lan.attach(programs)?;
    }
    staged.publish()
}

fn follow_addresses(programs: &Programs) -> Result<(), Error> {
    let map = programs.map("local");
    let wanted = netlink::local_addresses().cannot("list addresses")?;
    let present: Vec<[u8; 16]> = map.keys().map(|key| pod_read_unaligned(&key)).collect();
    for key in present
        .iter()
        .filter(|&&key| !wanted.contains(&IpAddr::from(key).to_canonical()))
    {
        programs::delete(map, key).cannot("forget an address")?;
    }
    for address in wanted {
        programs::put(map, &types::address::from(address), &1u8).cannot("note an address")?;
    }
    Ok(())
}

fn links() -> Result<Vec<Link>, Error> {
    netlink::links().cannot("list devices")
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

fn random() -> Result<u32, Error> {
    getrandom::u32().cannot("get random bytes")
}

/// libbpf warns about what is normal here, such as a qdisc that exists already.
fn route_libbpf_messages() {
    libbpf_rs::set_print(Some((PrintLevel::Warn, |_, message| {
        log::debug!("{}", message.trim_end())
    })));
}
