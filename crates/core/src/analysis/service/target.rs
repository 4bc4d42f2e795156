//! A Service among the user's targets, as a client on this node meets it.

use std::net::SocketAddr;

use super::{Backend, Client, Flaw, Front, Way, meet};
use crate::model::{Endpoint, Family, Place, Protocol, Service, Snapshot, Target};

pub enum Reach<'a> {
    /// Only DNS can say where the name leads.
    ByName {
        name: String,
        port: u16,
    },
    Direct {
        cluster_ips: Vec<SocketAddr>,
        /// The ready endpoints that this node's connections can get.
        endpoints: Vec<(SocketAddr, &'a Endpoint)>,
        flaw: Option<Flaw>,
    },
    PortNotExposed,
    NotTcp,
}

/// The families in which a target is tried.
pub fn families(snapshot: &Snapshot, target: &Target) -> Vec<Family> {
    let used: Vec<Family> = snapshot.pod_families().into_iter().collect();
    match target.family {
        Some(family) => vec![family],
        None if used.is_empty() || !snapshot.in_cluster() || snapshot.mode().is_at(Place::Pod) => Family::ALL.into(),
        None => used,
    }
}

/// `wanted` is a port's number or name.
pub fn reach<'a>(snapshot: &Snapshot, target: &Target, service: &'a Service, wanted: &str) -> Reach<'a> {
    let offered: Vec<Family> = service.addresses.iter().copied().map(Family::of).collect();
    let front = match &service.external_name {
        Some(name) => Front::Alias(name),
        None if offered.is_empty() => Front::Headless,
        // A sample of a large Service may miss this node's endpoint.
        None => Front::Proxied { families: &offered, local: service.local && !service.polled },
    };
    let is_proxied = !offered.is_empty();
    // Where no proxy takes part, a client may dial any port, and nothing translates it.
    let (port, backend_port) = match (service.port(wanted), wanted.parse()) {
        (Some(port), _) if port.protocol != Protocol::Tcp => return Reach::NotTcp,
        (Some(port), _) => (port.port, if is_proxied { port.endpoint_port } else { Some(port.port) }),
        (None, Ok(port)) if !is_proxied => (port, Some(port)),
        (None, _) => return Reach::PortNotExposed,
    };
    let is_known = service.endpoints.get().is_some();
    if matches!(front, Front::Alias(_)) || (!is_proxied && (!is_known || service.polled)) {
        return Reach::ByName { name: dns_name(snapshot, service), port };
    }

    let listed = service.endpoints.items();
    let backend = |endpoint: &Endpoint| Backend {
        address: Some(endpoint.address),
        port: backend_port,
        ready: endpoint.ready,
        draining: endpoint.draining,
        node: endpoint.node.as_ref().map(String::from),
    };
    let backends: Vec<Backend> = listed.iter().map(backend).collect();
    let meet_in = |families: &[Family]| meet(front, &backends, Client { node: Some(&snapshot.node), families });
    let tried = families(snapshot, target);
    let flaw = meet_in(&tried).err().filter(|flaw| is_known || *flaw == Flaw::FamilyMismatch);
    let (mut cluster_ips, mut endpoints) = (Vec::new(), Vec::new());
    for family in tried {
        let chosen = match meet_in(&[family]) {
            Ok(Way::Backends(chosen)) => chosen,
            // A client falls back on the family that works.
            _ if is_known && flaw.is_none() => continue,
            _ => Vec::new(),
        };
        let addresses = service.addresses.iter().filter(|ip| Family::of(**ip) == family);
        cluster_ips.extend(addresses.map(|ip| SocketAddr::new(*ip, port)));
        let own = snapshot.backends(service, family);
        let ours = chosen.into_iter().map(|index| &listed[index]).filter(|endpoint| own.contains(endpoint));
        endpoints
            .extend(ours.filter_map(|endpoint| Some((SocketAddr::new(endpoint.address, backend_port?), endpoint))));
    }
    Reach::Direct { cluster_ips, endpoints, flaw }
}

fn dns_name(snapshot: &Snapshot, service: &Service) -> String {
    let (namespace, name) = service.name.split_once('/').unwrap_or_default();
    let domain = snapshot.pod_resolver().and_then(|resolver| resolver.cluster_domain()).unwrap_or("cluster.local");
    format!("{name}.{namespace}.svc.{domain}.")
}
