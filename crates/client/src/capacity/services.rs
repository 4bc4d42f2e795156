//! The use of the Service ranges and of the NodePorts.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnetwork::IpNetwork;
use nodenet_core::analysis::ipam::{addresses_in, reported};
use nodenet_core::model::Family;
use nodenet_k8s::kind::BETA_SERVICE_CIDR;
use nodenet_k8s::{Resource, Service, ServiceCidr};
use serde::Serialize;

use super::declared::{Declared, SERVICE_RANGE};
use super::objects::Objects;

#[derive(Serialize)]
pub struct ServiceRange {
    pub cidr: IpNetwork,
    pub family: Family,
    /// Where it was found.
    pub source: String,
    pub capacity: u64,
    pub used: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Ports {
    pub first: u16,
    pub last: u16,
}

#[derive(Serialize)]
pub struct NodePorts {
    #[serde(flatten)]
    pub ports: Ports,
    pub source: &'static str,
    pub capacity: u64,
    pub used: Option<u64>,
}

pub struct Usage {
    pub ranges: Vec<ServiceRange>,
    pub node_ports: NodePorts,
}

impl Ports {
    /// As the API server's flag: `FIRST-LAST` or `FIRST+MORE`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let read = || {
            let (first, second) = text.split_once(['-', '+'])?;
            let (first, second): (u16, u16) = (first.trim().parse().ok()?, second.trim().parse().ok()?);
            let last = if text.contains('+') { first.checked_add(second)? } else { second };
            (first <= last).then_some(Self { first, last })
        };
        read().ok_or_else(|| "it must be two ports, the lower first, such as 30000-32767".into())
    }

    /// The range, and where it was found.
    pub fn find(given: Option<Self>, declared: &Declared) -> (Self, &'static str) {
        (given.map(|ports| (ports, "--node-port-range")))
            .or_else(|| declared.get("service-node-port-range", |text| Self::parse(text).ok()))
            .unwrap_or((Self { first: 30000, last: 32767 }, "Kubernetes' default"))
    }
}

pub async fn ranges(objects: &mut Objects<'_>, given: &[IpNetwork], declared: &Declared) -> Vec<ServiceRange> {
    let all = |cidrs: &[IpNetwork], source: &str| -> Vec<ServiceRange> {
        let range = |cidr: &IpNetwork| {
            // The network's own address is never given out, nor IPv4's broadcast address.
            let capacity = reported(addresses_in(*cidr).saturating_sub(1 + u128::from(cidr.is_ipv4())));
            ServiceRange { cidr: *cidr, family: Family::of(cidr.ip()), source: source.into(), capacity, used: None }
        };
        cidrs.iter().map(range).collect()
    };
    if !given.is_empty() {
        return all(given, "--service-cidr");
    }
    for kind in [ServiceCidr::KIND, BETA_SERVICE_CIDR] {
        let keep = |found: ServiceCidr| all(&found.cidrs(), &format!("ServiceCIDR {}", found.metadata.name));
        if let Some(listed) = objects.list(kind, keep).await.filter(|listed| !listed.is_empty()) {
            return listed.into_iter().flatten().collect();
        }
    }
    declared.ranges(SERVICE_RANGE).map(|(cidrs, source)| all(&cidrs, source)).unwrap_or_else(|| {
        objects.notes.push("the Service ranges were not found; give --service-cidr".into());
        Vec::new()
    })
}

pub async fn usage(
    objects: &mut Objects<'_>,
    mut ranges: Vec<ServiceRange>,
    (ports, source): (Ports, &'static str),
) -> Usage {
    let keep = |service: Service| -> (Vec<IpAddr>, Vec<u16>) {
        let numbers = service.spec.ports.iter().map(|port| port.node_port).chain([service.spec.health_check_node_port]);
        (service.cluster_ips(), numbers.flatten().collect())
    };
    let mut node_ports = NodePorts { ports, source, capacity: u64::from(ports.last - ports.first) + 1, used: None };
    if let Some(services) = objects.list(Service::KIND, keep).await {
        let addresses: BTreeSet<IpAddr> = services.iter().flat_map(|(addresses, _)| addresses).copied().collect();
        for range in &mut ranges {
            range.used = Some(addresses.range(range.cidr.network()..=range.cidr.broadcast()).count() as u64);
        }
        // TCP and UDP share a number.
        let numbers: BTreeSet<u16> = services.into_iter().flat_map(|(_, numbers)| numbers).collect();
        let inside = numbers.range(ports.first..=ports.last).count();
        node_ports.used = Some(inside as u64);
        if inside < numbers.len() {
            let outside = numbers.len() - inside;
            let Ports { first, last } = ports;
            objects.notes.push(format!(
                "NodePorts outside {first}-{last}: {outside}; if that is not the range, give --node-port-range"
            ));
        }
    }
    Usage { ranges, node_ports }
}
