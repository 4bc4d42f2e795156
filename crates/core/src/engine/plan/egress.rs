//! Whether pods get out of the cluster: the node's own resolver is asked from a pod and from the host.

use std::net::{IpAddr, SocketAddr};

use super::{Cadence, Plan, probe_of};
use crate::model::ProbeKind::NodeResolver;
use crate::model::{DNS_PORT, Family, ProbeResult, Protocol, Snapshot, Vantage};
use crate::request::{ProbeAction, Question};

/// The host's probes and those of further servers, which only serve for comparison.
const RARE: usize = 24;

pub fn plan(plan: &mut Plan) {
    let snapshot = plan.snapshot;
    // Only an installed agent has a canary, so a command run on some other machine never probes its resolver.
    if !snapshot.settings.probe_egress || snapshot.canary.pod().is_none() {
        return;
    }
    let servers = snapshot.host.node_resolver.get().map_or(&[][..], |resolver| &resolver.nameservers);
    for (turn, family) in snapshot.pod_families().into_iter().enumerate() {
        let results = |vantage| {
            let of_interest = (NodeResolver, vantage, Some(family));
            snapshot
                .probes
                .iter()
                .filter(move |probe| (probe.id.kind, probe.id.vantage, probe.id.family) == of_interest)
        };
        // An air-gapped node fails from both, and is not worth asking more often.
        let in_doubt = results(Vantage::Pod).all(ProbeResult::silent)
            && results(Vantage::Pod)
                .any(|pod| pod.silent() && results(Vantage::Host).any(|host| host.ip() == pod.ip() && !host.silent()));
        let lost_since = results(Vantage::Pod).filter(|pod| pod.silent()).filter_map(|pod| pod.failing_since).max();
        let is_outdated =
            |ip| results(Vantage::Pod).any(|pod| pod.ip() == Some(ip) && !pod.silent() && Some(pod.at) < lost_since);
        let outside = servers.iter().filter(|ip| Family::of(**ip) == family && is_outside(snapshot, **ip));
        for (index, ip) in outside.enumerate() {
            let server = SocketAddr::new(*ip, DNS_PORT);
            // The host's probe is new to the plan when a pod's first fails, and so runs at once.
            let host = results(Vantage::Pod).any(ProbeResult::silent).then_some(Vantage::Host);
            for vantage in host.into_iter().chain([Vantage::Pod]) {
                let cadence = match (index, vantage) {
                    _ if in_doubt => Cadence::ALWAYS,
                    (0, Vantage::Pod) => Cadence::every(2, turn + 1),
                    // A later server's old pass must not speak against the first one's failure for long.
                    (_, Vantage::Pod) if is_outdated(*ip) => Cadence::ALWAYS,
                    _ => Cadence::every(RARE, turn + index * 2),
                };
                let protocol = Protocol::Udp;
                let action = ProbeAction::Dns { server, protocol, name: ".".into(), question: Question::Nameservers };
                plan.add(probe_of(NodeResolver, vantage, protocol, server, None), action, cadence);
            }
        }
    }
}

/// Whether a pod's packets must leave the node and the cluster's ranges to get there. Link-local addresses belong to
/// a cache on the node or to a cloud's metadata server, which pods are often kept from on purpose.
fn is_outside(snapshot: &Snapshot, ip: IpAddr) -> bool {
    let is_link_local = match ip {
        IpAddr::V4(ip) => ip.is_link_local(),
        IpAddr::V6(ip) => ip.is_unicast_link_local(),
    };
    let mut cluster_ranges = snapshot.cluster.service_cidrs.items().iter().chain(snapshot.pod_cidrs());
    !(ip.is_loopback()
        || ip.is_unspecified()
        || ip.is_multicast()
        || is_link_local
        || snapshot.link_holding(ip).is_some()
        || snapshot.nameservers().contains(&ip)
        || snapshot.dns_service().is_some_and(|service| service.addresses.contains(&ip))
        || cluster_ranges.any(|range| range.contains(ip)))
}
