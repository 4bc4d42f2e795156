//! `NO_PROXY` as Go reads it, since most API clients are written in Go.

use std::net::{IpAddr, SocketAddr};

use ipnetwork::IpNetwork;

use crate::model::{Observed, Pod, Snapshot};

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

/// Also of a pod in an older snapshot, which has the lists and not what they come to.
pub fn captures(pod: &Pod, api: SocketAddr) -> bool {
    pod.proxies_the_api || pod.no_proxy.iter().any(|list| !exceptions(list).any(|exception| exception.covers(api)))
}

/// Replaces an older snapshot's lists by what they come to.
pub fn digest(snapshot: &mut Snapshot) {
    if let Observed::Present(pods) = &mut snapshot.cluster.pods
        && pods.iter().any(|pod| !pod.no_proxy.is_empty())
    {
        for pod in pods.iter_mut() {
            pod.proxies_the_api = snapshot.cluster.api.service.is_some_and(|api| captures(pod, api));
            pod.no_proxy.clear();
        }
    }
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
