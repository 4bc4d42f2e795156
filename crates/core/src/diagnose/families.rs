//! Which address families each layer of the node has, and which carry traffic.

use std::collections::BTreeMap;
use std::net::IpAddr;

use super::cause::Cause;
use super::traffic;
use super::view::View;
use crate::model::{Family, FamilyReport, Layer, RouteLookup, Snapshot};

pub fn report(view: &View, causes: &[Cause]) -> Vec<FamilyReport> {
    let snapshot = view.snapshot;
    let expected = snapshot.expected_families();
    // The `kubernetes` Service alone cannot show that a second family is not wanted.
    let all_declared = snapshot.own_node().is_some() || snapshot.cluster.service_cidrs.get().is_some();
    let report = |family| FamilyReport {
        family,
        expected: expected.contains(&family).then_some(true).or(all_declared.then_some(false)),
        present: layers(snapshot, family, traffic::is_carried(view, causes, family)),
    };
    Family::ALL.map(report).into()
}

fn layers(snapshot: &Snapshot, family: Family, is_carried: Option<bool>) -> BTreeMap<Layer, bool> {
    // A layer with no address at all has nothing to show yet.
    let among = |addresses: Vec<IpAddr>| {
        (!addresses.is_empty()).then(|| addresses.into_iter().any(|ip| Family::of(ip) == family))
    };
    let node = match snapshot.own_node() {
        Some(node) => node.addresses.clone(),
        None => snapshot.uplinks().flat_map(|link| &link.addresses).map(|address| address.cidr.ip()).collect(),
    };
    let pods = match snapshot.canary.pod() {
        Some(canary) => canary.addresses.clone(),
        None => snapshot.live_pods().flat_map(|pod| pod.addresses.iter().copied()).collect(),
    };
    let routed = |(address, route): (&IpAddr, Option<&RouteLookup>)| {
        Family::of(*address) == family && !address.is_loopback() && matches!(route, Some(RouteLookup::Found(_)))
    };
    let route = snapshot.host.default_routes.get().map(|defaults| {
        defaults.iter().any(|route| Family::of(route.destination.ip()) == family)
            || snapshot.host.routes.iter().map(|(address, route)| (address, route.get())).any(routed)
    });
    let layers = [
        (Layer::Node, among(node)),
        (Layer::Bridge, snapshot.pod_bridge().map(|bridge| bridge.addresses_in(family).next().is_some())),
        (Layer::Route, route),
        (Layer::PodCidr, among(snapshot.pod_cidrs().iter().map(|cidr| cidr.ip()).collect())),
        (Layer::Pod, among(pods)),
        (Layer::Service, snapshot.own_node().map(|_| snapshot.service_families().contains(&family))),
        (Layer::Traffic, is_carried),
    ];
    layers.into_iter().filter_map(|(layer, present)| Some((layer, present?))).collect()
}
