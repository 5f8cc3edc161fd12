//! What libbpf does not tell: the host's devices, addresses, qdiscs and filters.

use std::collections::HashSet;
use std::io;
use std::net::IpAddr;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::errno::Errno;
use nix::ifaddrs::getifaddrs;
use nix::libc;
use nix::sys::socket::{
    self, AddressFamily, MsgFlags, NetlinkAddr, SockFlag, SockProtocol, SockType,
};

const MESSAGE_HEADER: usize = size_of::<libc::nlmsghdr>();
/// The sizes of `struct ifinfomsg` and `struct tcmsg`.
const LINK_HEADER: usize = 16;
const TC_HEADER: usize = 20;
/// The parent of a clsact or ingress qdisc.
const TC_H_INGRESS: u32 = 0xffff_fff1;

pub(crate) struct Link {
    pub index: u32,
    pub name: String,
    pub is_ethernet: bool,
    /// Made by software, as a veth, bridge or VLAN is.
    pub is_virtual: bool,
    /// The bridge, bond or VRF that it belongs to.
    pub master: Option<u32>,
    /// The device in this namespace that it is stacked on.
    pub lower: Option<u32>,
}

pub(crate) fn links() -> io::Result<Vec<Link>> {
    let parse = |message: Vec<u8>| {
        let find = |kind| attribute(&message[LINK_HEADER..], kind);
        let number = |kind| find(kind).map(|value| word(value, 0));
        Link {
            index: word(&message, 4),
            name: text(find(libc::IFLA_IFNAME)),
            is_ethernet: half_word(&message, 2) == libc::ARPHRD_ETHER,
            is_virtual: find(libc::IFLA_LINKINFO)
                .and_then(|info| attribute(info, libc::IFLA_INFO_KIND))
                .is_some(),
            master: number(libc::IFLA_MASTER),
            lower: number(libc::IFLA_LINK).filter(|_| find(libc::IFLA_LINK_NETNSID).is_none()),
        }
    };
    Ok(dump(libc::RTM_GETLINK, &[0; LINK_HEADER])?
        .into_iter()
        .map(parse)
        .collect())
}

/// The kind of qdisc on a device's ingress side: "clsact", "ingress" or none.
pub(crate) fn ingress_qdisc(index: u32) -> io::Result<Option<String>> {
    let qdiscs = dump(libc::RTM_GETQDISC, &[0; TC_HEADER])?;
    let found = qdiscs
        .iter()
        .find(|qdisc| word(qdisc, 4) == index && word(qdisc, 12) == TC_H_INGRESS);
    Ok(found.map(|qdisc| text(attribute(&qdisc[TC_HEADER..], libc::TCA_KIND))))
}

pub(crate) struct Filter {
    pub handle: u32,
    pub priority: u32,
    /// The only kind that can share a priority with ours.
    pub is_bpf_for_all_protocols: bool,
}

pub(crate) fn filters(index: u32, parent: u32) -> io::Result<Vec<Filter>> {
    let parse = |message: Vec<u8>| {
        let info = word(&message, 16);
        Filter {
            handle: word(&message, 8),
            priority: info >> 16,
            is_bpf_for_all_protocols: u16::from_be(info as u16) == libc::ETH_P_ALL as u16
                && text(attribute(&message[TC_HEADER..], libc::TCA_KIND)) == "bpf",
        }
    };
    let request = [0, index, 0, parent, 0];
    Ok(dump(libc::RTM_GETTFILTER, bytemuck::bytes_of(&request))?
        .into_iter()
        .map(parse)
        .collect())
}

/// The host's own addresses, and its subnets' broadcast addresses.
pub(crate) fn local_addresses() -> io::Result<HashSet<IpAddr>> {
    let ip = |address: socket::SockaddrStorage| {
        let v4 = address
            .as_sockaddr_in()
            .map(|address| IpAddr::V4(address.ip()));
        v4.or(address
            .as_sockaddr_in6()
            .map(|address| IpAddr::V6(address.ip())))
    };
    Ok(getifaddrs()?
        .flat_map(|entry| [entry.address, entry.broadcast])
        .flatten()
        .filter_map(ip)
        .collect())
}

/// Tells when a device, an address or a filter has changed.
pub(crate) struct Changes(OwnedFd);

impl Changes {
    pub fn subscribe() -> io::Result<Self> {
        let groups = libc::RTMGRP_LINK
            | libc::RTMGRP_TC
            | libc::RTMGRP_IPV4_IFADDR
            | libc::RTMGRP_IPV6_IFADDR;
        let socket = open()?;
        socket::bind(socket.as_raw_fd(), &NetlinkAddr::new(0, groups as u32))?;
        Ok(Self(socket))
    }

    /// Waits for a change, and discards the notices of all so far.
    pub fn wait(&self) -> io::Result<()> {
        let mut flags = MsgFlags::empty();
        loop {
            match socket::recv(self.0.as_raw_fd(), &mut [0], flags) {
                Ok(_) | Err(Errno::ENOBUFS | Errno::EINTR) => flags = MsgFlags::MSG_DONTWAIT,
                Err(Errno::EAGAIN) => return Ok(()),
                Err(error) => return Err(error.into()),
            }
        }
    }
}

fn open() -> nix::Result<OwnedFd> {
    socket::socket(
        AddressFamily::Netlink,
        SockType::Raw,
        SockFlag::SOCK_CLOEXEC,
        SockProtocol::NetlinkRoute,
    )
}

/// The body of each message in the kernel's answer.
fn dump(kind: u16, body: &[u8]) -> io::Result<Vec<Vec<u8>>> {
    let socket = open()?;
    let length = (MESSAGE_HEADER + body.len()) as u32;
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16;
    let request = [
        &length.to_ne_bytes()[..],
        &kind.to_ne_bytes(),
        &flags.to_ne_bytes(),
        &[0; 8],
        body,
    ];
    socket::send(socket.as_raw_fd(), &request.concat(), MsgFlags::empty())?;

    let mut bodies = Vec::new();
    let mut buffer = vec![0; 1 << 16];
    loop {
        let received = socket::recv(socket.as_raw_fd(), &mut buffer, MsgFlags::empty())?;
        for message in split(&buffer[..received], |rest| word(rest, 0) as usize) {
            let body = &message[MESSAGE_HEADER..];
            if !matches!(
                half_word(message, 4).into(),
                libc::NLMSG_DONE | libc::NLMSG_ERROR
            ) {
                bodies.push(body.to_vec());
                continue;
            }
            return match word(body, 0) as i32 {
                0.. => Ok(bodies),
                error => Err(io::Error::from_raw_os_error(-error)),
            };
        }
    }
}

/// Messages and attributes alike begin with their length, and are padded to four bytes.
fn split(mut rest: &[u8], length_of: fn(&[u8]) -> usize) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let item = rest.get(..length_of(rest.get(..4)?).max(4))?;
        rest = rest
            .get(item.len().next_multiple_of(4)..)
            .unwrap_or_default();
        Some(item)
    })
}

fn attribute(attributes: &[u8], kind: u16) -> Option<&[u8]> {
    split(attributes, |rest| half_word(rest, 0).into())
        .find(|item| half_word(item, 2) & libc::NLA_TYPE_MASK as u16 == kind)
        .map(|item| &item[4..])
}

fn half_word(bytes: &[u8], at: usize) -> u16 {
    bytemuck::pod_read_unaligned(&bytes[at..at + 2])
}

fn word(bytes: &[u8], at: usize) -> u32 {
    bytemuck::pod_read_unaligned(&bytes[at..at + 4])
}

fn text(value: Option<&[u8]>) -> String {
    String::from_utf8_lossy(value.unwrap_or_default())
        .trim_end_matches('\0')
        .to_owned()
}
