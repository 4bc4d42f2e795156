//! A Service of the snapshot, such as one of the user's targets, as a client on this node meets it.

use std::net::SocketAddr;

use super::{Backend, Client, Flaw, Front, Way, choose, meet};
use crate::model::{Endpoint, Family, Place, Protocol, Service, Snapshot, Target};

pub enum Reach<'a> {
    /// Only DNS can say where the name leads.
    ByName {
        name: String,
        port: u16,
    },
    Direct {
        cluster_ips: Vec<SocketAddr>,
        /// The endpoints that this node's connections can get.
        endpoints: Vec<(SocketAddr, &'a Endpoint)>,
        flaw: Option<Flaw>,
    },
    PortNotExposed,
    NotTcp,
}

impl Snapshot {
    /// The endpoints that this node's connections can get.
    pub fn backends<'s>(&self, service: &'s Service, family: Family) -> Vec<&'s Endpoint> {
        let (listed, families) = (service.endpoints.items(), &[family]);
        // No port is in question, so each is taken to have it.
        let backends: Vec<Backend> = listed.iter().map(|endpoint| Backend::of(endpoint, Some(0))).collect();
        let chosen = choose(front(service, families), &backends, client(self, families), Some(family));
        chosen.unwrap_or_default().into_iter().map(|index| &listed[index]).collect()
    }
}

fn front<'a>(service: &'a Service, families: &'a [Family]) -> Front<'a> {
    match &service.external_name {
        Some(name) => Front::Alias(name),
        None if service.addresses.is_empty() => Front::Headless,
        None => Front::Proxied { families, local: service.local },
    }
}

fn client<'a>(snapshot: &'a Snapshot, families: &'a [Family]) -> Client<'a> {
    Client { node: Some(&snapshot.node), zone: snapshot.own_node().and_then(|node| node.zone.as_deref()), families }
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
    let front = front(service, &offered);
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
    let backends: Vec<Backend> = listed.iter().map(|endpoint| Backend::of(endpoint, backend_port)).collect();
    let meet_in = |families: &[Family]| match meet(front, &backends, client(snapshot, families)) {
        // A sample of a large Service may miss this node's endpoint.
        Err(Flaw::NoLocalEndpoint) if service.polled => Ok(Way::Backends(Vec::new())),
        way => way,
    };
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
        let ours = chosen.into_iter().map(|index| &listed[index]);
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
