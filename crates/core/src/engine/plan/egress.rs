//! The node's own resolver is asked, to see whether pods get out of the cluster and whether the site is closed.

use std::net::{IpAddr, SocketAddr};

use super::{Cadence, Plan, probe_of};
use crate::analysis::outside_names::cluster_names_resolve;
use crate::model::ProbeKind::{DnsUpstream, NodeResolver};
use crate::model::{DNS_PORT, Family, ProbeResult, Protocol, Snapshot, Vantage};
use crate::request::{ProbeAction, Question};

/// The host's probes and those of further servers, which only serve for comparison.
const RARE: usize = 24;
const SURELY_SILENT: u32 = 3;

pub fn plan(plan: &mut Plan) {
    from_pods(plan);
    beside_cluster_dns(plan);
}

/// The node's nameservers that may be asked in place of cluster DNS.
pub fn own_resolvers(snapshot: &Snapshot) -> impl Iterator<Item = IpAddr> {
    let resolver = snapshot.host.node_resolver.get().filter(|_| snapshot.settings.probe_egress);
    let servers = resolver.into_iter().flat_map(|resolver| resolver.nameservers.iter().copied());
    servers.filter(|ip| !(ip.is_unspecified() || ip.is_multicast() || is_cluster_dns(snapshot, *ip)))
}

fn ask(plan: &mut Plan, vantage: Vantage, ip: IpAddr, cadence: Cadence) {
    let (server, protocol) = (SocketAddr::new(ip, DNS_PORT), Protocol::Udp);
    let id = probe_of(NodeResolver, vantage, protocol, server, None);
    if !plan.probes.iter().any(|planned| planned.id == id) {
        plan.add(id, ProbeAction::Dns { server, protocol, name: ".".into(), question: Question::Nameservers }, cadence);
    }
}

/// While cluster DNS knows only the cluster's names, the host asks as its own programs do, through a stub too.
fn beside_cluster_dns(plan: &mut Plan) {
    let snapshot = plan.snapshot;
    let fails = |probe: &&ProbeResult| {
        probe.id.kind == DnsUpstream && !probe.passed() && cluster_names_resolve(snapshot, probe)
    };
    let Some(failing) = snapshot.probes.iter().find(fails) else { return };
    for ip in own_resolvers(snapshot) {
        // A pod's probe that passes says as much.
        let passes = |probe: &ProbeResult| {
            (probe.id.kind, probe.id.vantage, probe.ip()) == (NodeResolver, Vantage::Pod, Some(ip))
                && probe.passed()
                && Some(probe.at) >= failing.failing_since
        };
        if !snapshot.probes.iter().any(passes) {
            ask(plan, Vantage::Host, ip, Cadence::every(if failing.ever_passed { 2 } else { RARE / 2 }, 0));
        }
    }
}

fn from_pods(plan: &mut Plan) {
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
        // The host's silence clears the pods only while it lasts, and one lost query is no air gap.
        let pods_got_out = results(Vantage::Pod).any(|pod| pod.ever_passed);
        let host_may_get_out =
            results(Vantage::Host).any(|host| host.silent() && (pods_got_out || host.lost_in_a_row < SURELY_SILENT));
        let lost_since = results(Vantage::Pod).filter(|pod| pod.silent()).filter_map(|pod| pod.failing_since).max();
        let is_outdated =
            |ip| results(Vantage::Pod).any(|pod| pod.ip() == Some(ip) && !pod.silent() && Some(pod.at) < lost_since);
        let outside = servers.iter().filter(|ip| Family::of(**ip) == family && is_outside(snapshot, **ip));
        for (index, ip) in outside.enumerate() {
            // The host's probe is new to the plan when a pod's first fails, and so runs at once.
            let host = results(Vantage::Pod).any(ProbeResult::silent).then_some(Vantage::Host);
            for vantage in host.into_iter().chain([Vantage::Pod]) {
                let cadence = match (index, vantage) {
                    _ if in_doubt => Cadence::ALWAYS,
                    (0, _) if vantage == Vantage::Pod || host_may_get_out => Cadence::every(2, turn + 1),
                    // A later server's old pass must not speak against the first one's failure for long.
                    (_, Vantage::Pod) if is_outdated(*ip) => Cadence::ALWAYS,
                    _ => Cadence::every(RARE, turn + index * 2),
                };
                ask(plan, vantage, *ip, cadence);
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
        || is_cluster_dns(snapshot, ip)
        || cluster_ranges.any(|range| range.contains(ip)))
}

fn is_cluster_dns(snapshot: &Snapshot, ip: IpAddr) -> bool {
    snapshot.nameservers().contains(&ip)
        || snapshot.dns_service().is_some_and(|service| service.addresses.contains(&ip))
}
