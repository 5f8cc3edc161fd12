//! The compiled programs, and the types of `bpf/types.h`.
#![allow(unsafe_code)]

use std::net::IpAddr;

#[allow(clippy::all, clippy::undocumented_unsafe_blocks)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/skeleton.rs"));
}

pub(crate) use generated::{VeilgateSkelBuilder, types};

macro_rules! plain_data {
    ($($name:ident),*) => {$(
        // SAFETY: a C type made of integers alone, laid out without padding.
        unsafe impl bytemuck::Zeroable for types::$name {}
        // SAFETY: as above.
        unsafe impl bytemuck::Pod for types::$name {}
    )*};
}

plain_data!(
    address, bypass, counters, flow, flow_key, parked, prefix, rule_set, tap
);

impl From<IpAddr> for types::address {
    fn from(address: IpAddr) -> Self {
        let bytes = match address {
            IpAddr::V4(address) => address.to_ipv6_mapped().octets(),
            IpAddr::V6(address) => address.octets(),
        };
        Self { bytes }
    }
}
