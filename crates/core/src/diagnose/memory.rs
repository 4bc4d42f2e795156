//! Keeping the short history that findings need.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use super::findings::dns_forward_loop;
use crate::analysis::ipam::{is_leased, links_without_a_pod};
use crate::analysis::{neighbours, next_pod, reverse_path, service_proxy, slow_dns, tunnels};
use crate::model::{Family, Host, KUBE_PROXY_PORTS, Phase, ProbeKind, ProbeResult, RouteLookup, Snapshot, Vantage};

pub const CONNTRACK_DROPS: &str = "conntrack_drop";
pub const CONNTRACK_INSERT_FAILURES: &str = "conntrack_insert_failed";

pub fn neighbour_overflows(family: Family) -> String {
    format!("{}_table_fulls", family.label())
}

/// Notes which counters have risen since the reading before.
pub fn remember_counters(snapshot: &mut Snapshot, host_before: &Host) {
    let before = counters(host_before);
    for (name, value) in counters(&snapshot.host) {
        if before.get(&name).is_some_and(|earlier| value > *earlier) {
            snapshot.history.counters_rose.insert(name, snapshot.uptime);
        }
    }
}

/// Brings the snapshot's history up to date with its observations, before it is diagnosed.
pub fn remember(snapshot: &mut Snapshot) {
    snapshot.history.had_cni_config |=
        snapshot.network().is_some() && snapshot.own_node().is_none_or(|node| node.ready);
    let uplink_mtu = snapshot.widest_uplink().map(|link| link.mtu);
    if snapshot.pod_mtu().is_some_and(|pods| Some(pods) <= uplink_mtu) {
        snapshot.history.fitting_uplink_mtu = uplink_mtu;
    }
    remember_taken_ports(snapshot);
    remember_resolver(snapshot);
    remember_routes(snapshot);
    remember_addresses(snapshot);
    neighbours::remember(snapshot);
    next_pod::remember(snapshot);
    reverse_path::remember(snapshot);
    service_proxy::remember(snapshot);
    slow_dns::remember(snapshot);
    tunnels::remember(snapshot);
}

fn remember_taken_ports(snapshot: &mut Snapshot) {
    let is_taken = |port: &u16| {
        snapshot.live_pods().any(|pod| pod.may_take_loopback_port(*port))
            || (snapshot.history.taken_proxy_ports.contains(port) && links_without_a_pod(snapshot) > 0)
    };
    snapshot.history.taken_proxy_ports = KUBE_PROXY_PORTS.into_iter().filter(is_taken).collect();
}

fn counters(host: &Host) -> BTreeMap<String, i128> {
    let conntrack = host.conntrack.get().into_iter().flat_map(|conntrack| {
        let clashes = conntrack.insert_failed.map(i128::from);
        // Two packets that race for one entry count as a drop too, however much room there is.
        let for_lack_of_room = conntrack.dropped.map(|dropped| i128::from(dropped) - clashes.unwrap_or(0));
        [(CONNTRACK_DROPS, for_lack_of_room), (CONNTRACK_INSERT_FAILURES, clashes)]
    });
    let neighbours =
        host.neighbour_tables.items().iter().map(|table| (neighbour_overflows(table.family), table.table_fulls.into()));
    conntrack.filter_map(|(name, value)| Some((name.to_owned(), value?))).chain(neighbours).collect()
}

/// The first only: DNS pods keep the file that they started with, so their working says nothing of a later one.
fn remember_resolver(snapshot: &mut Snapshot) {
    let has_answered = |kind| snapshot.probes.iter().any(|probe| probe.id.kind == kind && probe.passed());
    let loop_is_open =
        snapshot.history.onsets.iter().any(|onset| onset.id == dns_forward_loop::FINDING.id && onset.stage.is_open());
    if snapshot.history.dns_worked_with.is_none() && has_answered(ProbeKind::DnsReplica) && !loop_is_open {
        let resolver = snapshot.host.node_resolver.get();
        snapshot.history.dns_worked_with = resolver.map(|resolver| resolver.nameservers.clone());
    }
}

fn remember_routes(snapshot: &mut Snapshot) {
    for probe in &snapshot.probes {
        let to_remote_pod =
            matches!((probe.id.kind, probe.id.vantage), (ProbeKind::DnsReplica, _) | (ProbeKind::Peer, Vantage::Pod))
                && probe.id.node.as_ref().is_some_and(|node| *node != snapshot.node);
        // The route may have changed since, if the way to that node has.
        let is_lost_since = |other: &ProbeResult| {
            (&other.id.node, other.id.family) == (&probe.id.node, probe.id.family)
                && other.silent()
                && other.failing_since > Some(probe.at)
        };
        let still_holds = || probe.passed() && !snapshot.probes.iter().any(is_lost_since);
        let Some(address) = probe.ip().filter(|_| to_remote_pod && still_holds()) else { continue };
        if let Some(RouteLookup::Found(route)) = snapshot.host.routes.get(&address).and_then(|route| route.get()) {
            if route.learnt && route.destination.prefix() > 0 {
                snapshot.history.routing.learnt_families.insert(Family::of(address));
            }
            match snapshot.is_left_to_the_network(route) {
                true => snapshot.history.default_route_carried_pods.insert(Family::of(address)),
                false => snapshot.history.had_pod_routes.insert(Family::of(address)),
            };
        }
    }
}

fn remember_addresses(snapshot: &mut Snapshot) {
    let (now, grace) = (snapshot.uptime, snapshot.settings.leak_grace);
    let held: Vec<IpAddr> = snapshot.live_pods().flat_map(|pod| pod.addresses.iter().copied()).collect();
    let mut last_held = std::mem::take(&mut snapshot.history.last_held);
    last_held.extend(held.into_iter().map(|address| (address, now)));
    let may_still_run = links_without_a_pod(snapshot) > 0;
    last_held.retain(|address, when| {
        (may_still_run || now.since(*when) < grace) && is_leased(snapshot, *address) == Some(true)
    });
    snapshot.history.last_held = last_held;

    let mut seen = BTreeSet::new();
    let running = snapshot.live_pods().filter(|pod| pod.phase == Phase::Running && !pod.terminating);
    let in_doubt = running
        .flat_map(|pod| &pod.addresses)
        .filter(|address| !seen.insert(**address) || is_leased(snapshot, **address) == Some(false));
    let since = |address: &IpAddr| (*address, snapshot.history.address_in_doubt.get(address).copied().unwrap_or(now));
    snapshot.history.address_in_doubt = in_doubt.map(since).collect();
}
