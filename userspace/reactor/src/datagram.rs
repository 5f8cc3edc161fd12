//! The layouts in which the kernel takes and gives a datagram's two addresses.
#![allow(unsafe_code)]

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::ptr;

use libc::{cmsghdr, in_pktinfo, in6_pktinfo};
use liburing_rs as uring;
use socket2::{SockAddr, SockAddrStorage};

use crate::buffers::Buffer;

/// Who sent a datagram, and to which of this host's addresses. The answer must come from that one,
/// which a socket bound to a wildcard address would not otherwise see to.
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Peer {
    pub remote: SocketAddr,
    pub local: IpAddr,
}

#[repr(C)]
union PacketInfo {
    v4: in_pktinfo,
    v6: in6_pktinfo,
}

/// One control message.
#[repr(C)]
struct Control {
    header: cmsghdr,
    info: PacketInfo,
}

const ADDRESS_AT: usize = size_of::<uring::io_uring_recvmsg_out>();
const CONTROL_AT: usize = ADDRESS_AT + size_of::<libc::sockaddr_in6>();
const PAYLOAD_AT: usize = CONTROL_AT + size_of::<Control>();

/// Tells multishot `recvmsg` how much room to leave before the payload.
pub(crate) fn layout() -> uring::msghdr {
    uring::msghdr {
        msg_namelen: (CONTROL_AT - ADDRESS_AT) as u32,
        msg_controllen: size_of::<Control>(),
        ..Default::default()
    }
}

/// Splits what multishot `recvmsg` wrote on a socket that asked for packet information.
pub(crate) fn split(buffer: Buffer) -> Option<(Peer, Buffer)> {
    let start = buffer.as_ptr();
    let mut storage = SockAddrStorage::zeroed();
    // SAFETY: the buffer has the layout above, and its header says how much of each part the kernel
    // wrote. The kernel's control message is of the family of the address.
    let peer = unsafe {
        let header = start.cast::<uring::io_uring_recvmsg_out>().read_unaligned();
        if header.controllen == 0 {
            return None;
        }
        let address = ptr::from_mut(storage.view_as::<libc::sockaddr_in6>());
        ptr::copy_nonoverlapping(
            start.add(ADDRESS_AT),
            address.cast(),
            header.namelen as usize,
        );
        let remote = SockAddr::new(storage, header.namelen).as_socket()?;
        let info = start
            .add(CONTROL_AT + size_of::<cmsghdr>())
            .cast::<PacketInfo>()
            .read_unaligned();
        let local = match remote {
            SocketAddr::V4(_) => Ipv4Addr::from(u32::from_be(info.v4.ipi_spec_dst.s_addr)).into(),
            SocketAddr::V6(_) => info.v6.ipi6_addr.s6_addr.into(),
        };
        Peer { remote, local }
    };
    Some((peer, buffer.skip(PAYLOAD_AT)))
}

/// The arguments of one `sendmsg`. They point at each other, so they stay in their box.
pub(crate) struct Outgoing {
    pub header: uring::msghdr,
    _payload: Vec<u8>,
    vector: uring::iovec,
    remote: SockAddr,
    control: Control,
}

impl Outgoing {
    pub fn new(peer: Peer, mut payload: Vec<u8>) -> Box<Self> {
        let (cmsg_level, cmsg_type, length, info) = match peer.local {
            IpAddr::V4(local) => {
                let local = libc::in_addr {
                    s_addr: local.to_bits().to_be(),
                };
                let v4 = in_pktinfo {
                    ipi_ifindex: 0,
                    ipi_spec_dst: local,
                    ipi_addr: local,
                };
                (
                    libc::IPPROTO_IP,
                    libc::IP_PKTINFO,
                    size_of_val(&v4),
                    PacketInfo { v4 },
                )
            }
            IpAddr::V6(local) => {
                let v6 = in6_pktinfo {
                    ipi6_addr: libc::in6_addr {
                        s6_addr: local.octets(),
                    },
                    ipi6_ifindex: 0,
                };
                (
                    libc::IPPROTO_IPV6,
                    libc::IPV6_PKTINFO,
                    size_of_val(&v6),
                    PacketInfo { v6 },
                )
            }
        };
        let cmsg_len = size_of::<cmsghdr>() + length;
        let mut this = Box::new(Self {
            header: uring::msghdr::default(),
            vector: uring::iovec {
                iov_base: payload.as_mut_ptr().cast(),
                iov_len: payload.len(),
            },
            _payload: payload,
            remote: peer.remote.into(),
            control: Control {
                header: cmsghdr {
                    cmsg_len,
                    cmsg_level,
                    cmsg_type,
                },
                info,
            },
        });
        this.header = uring::msghdr {
            msg_name: this.remote.as_ptr().cast_mut().cast(),
            msg_namelen: this.remote.len(),
            msg_iov: &raw mut this.vector,
            msg_iovlen: 1,
            msg_control: (&raw mut this.control).cast(),
            msg_controllen: cmsg_len,
            msg_flags: 0,
        };
        this
    }
}
