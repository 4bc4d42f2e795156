//! Pods' host ports. These probes connect to users' own pods, so they are few and rare, and send no data.

use std::net::{IpAddr, SocketAddr};

use super::{Cadence, Plan, in_view, probe_of};
use crate::model::ProbeKind::{ContainerPort, HostPort};
use crate::model::{Family, Pod, ProbeId, ProbeKind, Protocol, Snapshot, Vantage};
use crate::request::ProbeAction;

/// A minute, at the default interval.
const ROUNDS: usize = 12;
const MOST_IN_VIEW: usize = 4;

/// A host port in one family.
struct Mapping<'a> {
    pod: &'a Pod,
    front: SocketAddr,
    back: SocketAddr,
}

pub fn plan(plan: &mut Plan) {
    let snapshot = plan.snapshot;
    // A single look could not compare a failing port with the one behind it.
    if !snapshot.settings.probe_host_ports || snapshot.mode().is_one_shot() {
        return;
    }
    let mappings: Vec<Mapping> = snapshot
        .live_pods()
        .filter(|pod| pod.ready && !pod.terminating)
        .flat_map(|pod| mappings(snapshot, pod))
        .collect();
    let id = |kind: ProbeKind, mapping: &Mapping, address| ProbeId {
        name: mapping.pod.host_port_name(mapping.front.port()).into(),
        ..probe_of(kind, Vantage::Host, Protocol::Tcp, address, Some(&snapshot.node))
    };
    let result = |id: ProbeId| snapshot.probes.iter().find(|probe| probe.id == id);
    let front_fails =
        |mapping: &Mapping| result(id(HostPort, mapping, mapping.front)).is_some_and(|front| front.all_failed());
    // A port that is declared and not listened on fails both ways, and must not keep the others out of view.
    let in_doubt = |mapping: &Mapping| {
        front_fails(mapping) && result(id(ContainerPort, mapping, mapping.back)).is_none_or(|back| back.passed())
    };
    let turn = plan.context.round / ROUNDS as u64;
    let start = if mappings.len() > MOST_IN_VIEW { turn * MOST_IN_VIEW as u64 } else { 0 };
    for mapping in in_view(&mappings.iter().collect::<Vec<_>>(), start, MOST_IN_VIEW, in_doubt) {
        let rare = Cadence::every(ROUNDS, 0);
        let cadence = if in_doubt(mapping) { Cadence::ALWAYS } else { rare };
        plan.add(id(HostPort, mapping, mapping.front), ProbeAction::Connect { address: mapping.front }, cadence);
        if front_fails(mapping) {
            plan.add(id(ContainerPort, mapping, mapping.back), ProbeAction::Connect { address: mapping.back }, rare);
        }
    }
}

fn mappings<'a>(snapshot: &'a Snapshot, pod: &'a Pod) -> impl Iterator<Item = Mapping<'a>> {
    let node_addresses = snapshot.own_node().map_or(&[][..], |node| &node.addresses);
    pod.host_ports.iter().flat_map(move |port| {
        pod.addresses.iter().filter_map(move |pod_ip| {
            let in_family = |ip: &IpAddr| Family::of(*ip) == Family::of(*pod_ip);
            // A pod's spec may name any address, and must not send the agent to another machine.
            let is_own = |ip: &IpAddr| in_family(ip) && !ip.is_loopback() && snapshot.link_holding(*ip).is_some();
            let host_ip = match port.host_ip {
                Some(ip) if !(ip.is_unspecified() && in_family(&ip)) => Some(ip).filter(is_own),
                _ => node_addresses.iter().copied().find(is_own),
            };
            let back = SocketAddr::new(*pod_ip, port.container_port);
            Some(Mapping { pod, front: SocketAddr::new(host_ip?, port.host_port), back })
        })
    })
}
