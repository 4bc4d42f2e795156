//! `NO_PROXY` as Go reads it, since most API clients are written in Go.

use std::net::{IpAddr, SocketAddr};

use ipnetwork::IpNetwork;

/// An entry that can match an address.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Exception {
    All,
    Range(IpNetwork),
    Port(IpAddr, u16),
}

/// Leaves out names, which never match an address.
pub fn exceptions(no_proxy: &str) -> impl Iterator<Item = Exception> {
    no_proxy.split(',').map(str::trim).filter_map(|entry| match entry.parse::<SocketAddr>() {
        _ if entry == "*" => Some(Exception::All),
        Ok(address) => Some(Exception::Port(address.ip(), address.port())),
        Err(_) => entry.parse().ok().map(Exception::Range),
    })
}

impl Exception {
    pub fn covers(self, address: SocketAddr) -> bool {
        match self {
            Self::All => true,
            Self::Range(range) => range.contains(address.ip()),
            Self::Port(ip, port) => (ip, port) == (address.ip(), address.port()),
        }
    }
}
