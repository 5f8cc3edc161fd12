//! The TAP devices through which packets are released.
//!
//! They vanish with the process that made them, so they also show whether a gateway is running.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, IoSlice, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixDatagram;
use std::thread::sleep;
use std::time::Duration;

use nix::libc;
use nix::net::if_::if_nametoindex;

use crate::error::Context;
use crate::{Direction, Error, netlink};

const PREFIX: &str = "veilgate";

nix::ioctl_readwrite_bad!(create_device, libc::TUNSETIFF, libc::ifreq);
nix::ioctl_write_ptr_bad!(set_flags, libc::SIOCSIFFLAGS, libc::ifreq);

pub(crate) struct Tap {
    file: File,
    pub index: u32,
}

impl Tap {
    /// Makes the devices of the LAN device at this place in the configuration, by [`Direction`].
    pub fn pair(lan: usize) -> Result<[Self; 2], Error> {
        let create = |direction| {
            let name = name(lan, direction);
            Self::create(&name).cannot(format!("create the TAP device {name}"))
        };
        Ok([create(Direction::ToServer)?, create(Direction::ToClient)?])
    }

    fn create(name: &str) -> io::Result<Self> {
        let file = File::options()
            .read(true)
            .write(true)
            .open("/dev/net/tun")?;
        let kind = libc::IFF_TAP | libc::IFF_NO_PI | libc::IFF_VNET_HDR | libc::IFF_TUN_EXCL;
        // SAFETY: the call reads and writes one `ifreq`, which outlives it.
        unsafe { create_device(file.as_raw_fd(), &mut request(name, kind)) }?;
        let any_socket = UnixDatagram::unbound()?;
        // SAFETY: the call reads one `ifreq`, which outlives it.
        unsafe {
            set_flags(
                any_socket.as_raw_fd(),
                &request(name, libc::IFF_UP | libc::IFF_NOARP),
            )
        }?;
        Ok(Self {
            file,
            index: if_nametoindex(name)?,
        })
    }

    /// Writes one frame, vnet header first. The kernel forwards it before this returns.
    pub fn write(&self, headers: &[u8], payload: &[u8]) -> io::Result<()> {
        (&self.file)
            .write_vectored(&[IoSlice::new(headers), IoSlice::new(payload)])
            .map(drop)
    }
}

/// The kernel closes a dead process's files a little after its exit, so this waits a moment.
pub(crate) fn ensure_no_gateway_runs() -> Result<(), Error> {
    for _ in 0..200 {
        if netlink::links()
            .cannot("list devices")?
            .iter()
            .all(|link| !is_ours(&link.name))
        {
            return Ok(());
        }
        sleep(Duration::from_millis(10));
    }
    Err(Error::Running)
}

fn name(lan: usize, direction: Direction) -> String {
    format!("{PREFIX}{lan}{}", ["s", "c"][direction as usize])
}

fn is_ours(name: &str) -> bool {
    let lan = name
        .strip_prefix(PREFIX)
        .and_then(|rest| rest.strip_suffix(['s', 'c']));
    lan.is_some_and(|lan| lan.parse::<u16>().is_ok())
}

fn request(name: &str, flags: libc::c_int) -> libc::ifreq {
    // SAFETY: all zeroes is a valid `ifreq`.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    for (to, from) in request.ifr_name[..libc::IFNAMSIZ - 1]
        .iter_mut()
        .zip(name.bytes())
    {
        *to = from as libc::c_char;
    }
    request.ifr_ifru.ifru_flags = flags as libc::c_short;
    request
}
