//! Loads the programs with one set of rules and devices.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};

use bytemuck::{Pod, bytes_of};
use libbpf_rs::skel::{OpenSkel, Skel, SkelBuilder};
use libbpf_rs::{MapCore, MapFlags, MapHandle, ProgramHandle};

use crate::MAX_FLOWS;
use crate::rules::Compiled;
use crate::skeleton::{VeilgateSkelBuilder, types};

/// The maps that describe traffic, and so outlive a change of rules.
const LASTING_MAPS: [&str; 7] = [
    "flows",
    "bypasses",
    "syn_labels",
    "inbound",
    "local",
    "counters",
    "rings",
];

/// What every load by one daemon has in common.
pub(crate) struct Constants {
    pub workers: u32,
    pub hash_seed: u32,
    pub own_mark: u32,
}

/// Interface indices of a LAN device and its TAP devices.
pub(crate) struct Wiring {
    /// Its place in the configuration.
    pub number: u32,
    pub lan: u32,
    pub taps: [u32; 2],
}

pub(crate) struct Programs {
    pub programs: Vec<ProgramHandle>,
    pub maps: Vec<MapHandle>,
}

impl Programs {
    /// Goes on using those of the `earlier` maps that last, unless their layout has changed.
    pub fn load(
        constants: &Constants,
        rules: &Compiled,
        wiring: &[Wiring],
        earlier: &[MapHandle],
    ) -> libbpf_rs::Result<Self> {
        let mut storage = MaybeUninit::uninit();
        let mut open = VeilgateSkelBuilder::default().open(&mut storage)?;
        let maps = &mut open.maps;
        let data = maps
            .rodata_data
            .as_mut()
            .expect("the programs have constants");
        data.policy = *rules.policy;
        data.workers = constants.workers;
        data.hash_seed = constants.hash_seed;
        data.own_mark = constants.own_mark;
        maps.matches
            .set_max_entries(rules.trie.len().max(1) as u32)?;
        maps.lans.set_max_entries(wiring.len().max(1) as u32)?;
        maps.taps.set_max_entries(2 * wiring.len().max(1) as u32)?;
        maps.flows.set_max_entries(MAX_FLOWS as u32)?;
        maps.bypasses.set_max_entries(MAX_FLOWS as u32)?;
        maps.rings.set_max_entries(constants.workers)?;
        for mut map in open.open_object_mut().maps_mut() {
            let layout = (map.map_type(), map.key_size(), map.value_size());
            let same = earlier.iter().find(|old| {
                old.name() == map.name()
                    && (old.map_type(), old.key_size(), old.value_size()) == layout
            });
            if let Some(old) =
                same.filter(|old| LASTING_MAPS.iter().any(|name| old.name() == *name))
            {
                map.reuse_fd(old.as_fd())?;
            }
        }

        let mut loaded = open.load()?;
        for (prefix, matching) in &rules.trie {
            put(&loaded.maps.matches, prefix, matching)?;
        }
        for wiring in wiring {
            put(&loaded.maps.lans, &wiring.lan, &wiring.number)?;
            for (direction, tap) in (0..).zip(&wiring.taps) {
                put(
                    &loaded.maps.taps,
                    tap,
                    &types::tap {
                        lan_ifindex: wiring.lan,
                        direction,
                    },
                )?;
            }
        }
        let object = loaded.object_mut();
        let programs = object
            .progs_mut()
            .map(|it| ProgramHandle::try_from(&it))
            .collect::<Result<_, _>>()?;
        // A section such as .rodata has a name that cannot be pinned.
        let named = object
            .maps()
            .filter(|map| !map.name().as_encoded_bytes().contains(&b'.'));
        Ok(Self {
            programs,
            maps: named
                .map(|it| MapHandle::try_from(&it))
                .collect::<Result<_, _>>()?,
        })
    }

    pub fn map(&self, name: &str) -> &MapHandle {
        self.maps
            .iter()
            .find(|map| map.name() == name)
            .expect("bpf/maps.h defines the map")
    }

    pub fn program(&self, name: &str) -> BorrowedFd<'_> {
        let program = self.programs.iter().find(|program| program.name() == name);
        program
            .expect("bpf/veilgate.bpf.c defines the program")
            .as_fd()
    }
}

pub(crate) fn put(map: &impl MapCore, key: &impl Pod, value: &impl Pod) -> libbpf_rs::Result<()> {
    map.update(bytes_of(key), bytes_of(value), MapFlags::ANY)
}

pub(crate) fn get<V: Pod>(map: &impl MapCore, key: &impl Pod) -> libbpf_rs::Result<Option<V>> {
    let value = map.lookup(bytes_of(key), MapFlags::ANY)?;
    Ok(value.map(|bytes| bytemuck::pod_read_unaligned(&bytes)))
}

/// Succeeds if there is no such entry.
pub(crate) fn delete(map: &impl MapCore, key: &impl Pod) -> libbpf_rs::Result<()> {
    match map.delete(bytes_of(key)) {
        Err(error) if error.kind() == libbpf_rs::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
