//! Puts programs on devices and takes them off. Both kinds of hook outlive the process.

use std::io::stdin;
use std::os::fd::{AsFd, BorrowedFd};

use libbpf_rs::{ProgramHandle, TC_EGRESS, TC_INGRESS, TcAttachPoint, TcHook, XdpFlags};

use crate::Error;
use crate::error::Context;
use crate::netlink::{self, Filter, Link};
use crate::programs::Programs;

/// Marks our filters. Attaching under the same handle and priority replaces a program atomically.
const HANDLE: u32 = u32::from_be_bytes(*b"veil");
/// First, because an earlier filter could accept a packet and end the search.
const PRIORITY: u32 = 1;
/// The two hooks of clsact, with their parent handles.
const SIDES: [(TcAttachPoint, u32); 2] = [(TC_INGRESS, 0xffff_fff2), (TC_EGRESS, 0xffff_fff3)];
const XDP_PROGRAM: &str = "veilgate_xdp";

/// Whether the XDP program is attached as well as the TC programs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Xdp {
    /// On hardware whose driver supports it natively.
    Auto,
    /// Natively if the driver can, else generically.
    On,
    Off,
}

/// A device that is fit to be a LAN device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Lan {
    pub index: u32,
    name: String,
    xdp: Xdp,
}

impl Lan {
    pub fn find(name: &str, xdp: Xdp, links: &[Link]) -> Result<Self, Error> {
        let name = name.to_owned();
        let Some(link) = links.iter().find(|link| link.name == name) else {
            return Err(Error::NoSuchDevice(name));
        };
        if let Some(master) = links.iter().find(|other| Some(other.index) == link.master) {
            return Err(Error::Port {
                device: name,
                master: master.name.clone(),
            });
        }
        if !link.is_ethernet {
            return Err(Error::NotEthernet(name));
        }
        // Hardware strips VLAN tags before XDP, which would then judge other devices' frames.
        let is_shared = links.iter().any(|other| other.lower == Some(link.index));
        let xdp = match xdp {
            Xdp::On if !cfg!(feature = "xdp") => return Err(Error::XdpNotBuilt),
            Xdp::Auto if !cfg!(feature = "xdp") || link.is_virtual || is_shared => Xdp::Off,
            xdp => xdp,
        };
        Ok(Self {
            index: link.index,
            name,
            xdp,
        })
    }

    /// Finds what would make [`Self::attach`] fail, before any device has been changed.
    pub fn check_hooks(&self) -> Result<(), Error> {
        if qdisc(self.index)?.is_some_and(|kind| kind != "clsact") {
            return Err(Error::IngressQdisc(self.name.clone()));
        }
        let in_the_way = |it: &Filter| it.priority == PRIORITY && !it.is_bpf_for_all_protocols;
        if filters(self.index)?.iter().flatten().any(in_the_way) {
            return Err(Error::PriorityTaken(self.name.clone()));
        }
        if self.xdp == Xdp::On && matches!(xdp_owner(self.index)?, Owner::Other) {
            return Err(Error::XdpTaken(self.name.clone()));
        }
        Ok(())
    }

    pub fn attach(&self, programs: &Programs) -> Result<(), Error> {
        self.attach_xdp(programs)?;
        attach_filter(self.index, TC_EGRESS, programs.program("veilgate_out"))
            .and_then(|()| attach_filter(self.index, TC_INGRESS, programs.program("veilgate_in")))
            .cannot(format!("add a filter to {:?}", self.name))
    }

    pub fn is_attached(&self) -> Result<bool, Error> {
        Ok(filters(self.index)?.iter().all(|side| has_ours(side)))
    }

    fn attach_xdp(&self, programs: &Programs) -> Result<(), Error> {
        let flags = match (self.xdp, xdp_owner(self.index)?) {
            (Xdp::Off, _) => return detach_xdp(self.index).map(drop),
            (_, Owner::Other) => return Ok(()),
            (_, Owner::Us(mode)) => mode,
            (Xdp::Auto, Owner::Nobody) => XdpFlags::DRV_MODE,
            (Xdp::On, Owner::Nobody) => XdpFlags::NONE,
        };
        match libbpf_rs::Xdp::new(programs.program(XDP_PROGRAM)).attach(self.index as i32, flags) {
            Err(error) if self.xdp == Xdp::Auto => {
                log::info!(
                    "{:?} has no native XDP, so TC does it all: {error}",
                    self.name
                );
                detach_xdp(self.index).map(drop)
            }
            result => result.cannot(format!("attach XDP to {:?}", self.name)),
        }
    }
}

pub(crate) fn attach_tap(index: u32, programs: &Programs) -> Result<(), Error> {
    attach_filter(index, TC_INGRESS, programs.program("veilgate_tap"))
        .cannot("add a filter to a TAP device")
}

/// Removes our programs from a device, and returns whether it had any.
pub(crate) fn detach(index: u32) -> Result<bool, Error> {
    let had_xdp = detach_xdp(index)?;
    let mut had_filter = false;
    for ((side, _), present) in SIDES.into_iter().zip(filters(index)?) {
        if has_ours(&present) {
            filter(index, side, stdin().as_fd())
                .detach()
                .cannot("remove a filter")?;
            had_filter = true;
        }
    }
    if had_filter && filters(index)?.iter().all(Vec::is_empty) {
        filter(index, TC_INGRESS | TC_EGRESS, stdin().as_fd())
            .destroy()
            .cannot("remove a qdisc")?;
    }
    Ok(had_xdp || had_filter)
}

/// libbpf-rs asks for a program even to query or remove one. Any descriptor does for that.
fn filter(index: u32, side: TcAttachPoint, program: BorrowedFd) -> TcHook {
    *TcHook::new(program)
        .ifindex(index as i32)
        .attach_point(side)
        .handle(HANDLE)
        .priority(PRIORITY)
}

fn attach_filter(index: u32, side: TcAttachPoint, program: BorrowedFd) -> libbpf_rs::Result<()> {
    filter(index, side, program)
        .create()?
        .replace(true)
        .attach()
        .map(drop)
}

fn qdisc(index: u32) -> Result<Option<String>, Error> {
    netlink::ingress_qdisc(index).cannot("list qdiscs")
}

fn has_ours(filters: &[Filter]) -> bool {
    filters.iter().any(|filter| filter.handle == HANDLE)
}

/// The filters on each of [`SIDES`].
fn filters(index: u32) -> Result<[Vec<Filter>; 2], Error> {
    let [ingress, egress] =
        SIDES.map(|(_, parent)| netlink::filters(index, parent).cannot("list filters"));
    Ok([ingress?, egress?])
}

enum Owner {
    Nobody,
    Us(XdpFlags),
    Other,
}

fn xdp_owner(index: u32) -> Result<Owner, Error> {
    let state = libbpf_rs::Xdp::new(stdin().as_fd())
        .query(index as i32, XdpFlags::NONE)
        .cannot("query XDP")?;
    let (id, mode) = match (state.drv_prog_id, state.skb_prog_id) {
        (0, 0) => return Ok(Owner::Nobody),
        (0, id) => (id, XdpFlags::SKB_MODE),
        (id, _) => (id, XdpFlags::DRV_MODE),
    };
    let program = ProgramHandle::from_prog_id(id).cannot("open an XDP program")?;
    Ok(if program.name() == XDP_PROGRAM {
        Owner::Us(mode)
    } else {
        Owner::Other
    })
}

fn detach_xdp(index: u32) -> Result<bool, Error> {
    let Owner::Us(mode) = xdp_owner(index)? else {
        return Ok(false);
    };
    libbpf_rs::Xdp::new(stdin().as_fd())
        .detach(index as i32, mode)
        .cannot("remove XDP")?;
    Ok(true)
}
