//! Which calls `NO_PROXY` keeps from the proxy.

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

/// As Go reads the list, since most API clients are written in Go. Leaves out names, which never match an address.
pub fn exceptions(no_proxy: &str) -> impl Iterator<Item = Exception> {
    no_proxy.split(',').map(str::trim).filter_map(Exception::parse)
}

/// For a client in any language. Some split the list at spaces too.
pub fn exempts(no_proxy: &str, host: &str, port: Option<u16>) -> bool {
    let address = host.parse::<IpAddr>().ok();
    let covers = |entry: &str| match (Exception::parse(entry), address) {
        (Some(exception), Some(address)) => exception.covers((address, port.unwrap_or_default()).into()),
        (Some(exception), None) => exception == Exception::All,
        (None, Some(_)) => false,
        (None, None) => {
            let entry = port.and_then(|port| entry.strip_suffix(&format!(":{port}"))).unwrap_or(entry).to_lowercase();
            let suffix = entry.trim_start_matches('*').trim_matches('.');
            host == suffix || host.ends_with(&format!(".{suffix}"))
        }
    };
    host == "localhost"
        || address.is_some_and(|address| address.is_loopback())
        || no_proxy.split([',', ' ']).any(covers)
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
    fn parse(entry: &str) -> Option<Self> {
        match entry.parse::<SocketAddr>() {
            _ if entry == "*" => Some(Self::All),
            Ok(address) => Some(Self::Port(address.ip(), address.port())),
            Err(_) => entry.parse().ok().map(Self::Range),
        }
    }

    pub fn covers(self, address: SocketAddr) -> bool {
        match self {
            Self::All => true,
            Self::Range(range) => range.contains(address.ip()),
            Self::Port(ip, port) => (ip, port) == (address.ip(), address.port()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::exempts;

    #[test]
    fn no_proxy_is_compared_with_the_name_as_written() {
        for list in ["*", "a, .shop", "shop", "*.shop", "DB.shop:80"] {
            assert!(exempts(list, "db.shop", Some(80)), "{list}");
        }
        for list in ["", ".svc,.cluster.local", "10.0.0.0/8", "hop", "db.shop:81"] {
            assert!(!exempts(list, "db.shop", Some(80)), "{list}");
        }
        assert!(exempts("10.0.0.0/8", "10.96.0.1", None) && !exempts("0.1", "10.96.0.1", None));
        assert!(exempts("a [fd00::1]:80", "fd00::1", Some(80)) && !exempts("[fd00::1]:80", "fd00::1", Some(81)));
    }
}
