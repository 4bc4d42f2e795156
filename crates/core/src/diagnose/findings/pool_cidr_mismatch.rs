//! The bridge, the CNI config or some pods disagree with the Node's pod CIDR.

use super::prelude::*;
use super::shared::addressing::sandbox_failures;
use crate::model::RangeSource;

pub static FINDING: Definition = Definition {
    rank: Rank::Addressing,
    ownership: Ownership::ThisNodes,
    checks: &[Check::Pool],
    explains: &[&node_isolated::FINDING],
    causes: &[&cni_not_ready::FINDING, &canary_missing::FINDING, &cni_config_changed::FINDING],
    reads: &[Source::Node, Source::CniConfig, Source::Links, Source::Pods],
    raise,
    ..Definition::named("pool-cidr-mismatch")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let (Some(network), Some(host_local)) = (view.network(), view.host_local()) else { return Vec::new() };
    if host_local.source == RangeSource::Fixed {
        return Vec::new();
    }
    let suspicion = |cidr: &IpNetwork| {
        let family = Family::of(cidr.ip());
        let ranges = view.range_sets().iter().filter(|set| set.family() == Some(family)).flat_map(|set| &set.0);
        // The only node may hand out the whole cluster's range, since no other has a claim on it.
        let wider = |subnet: &&IpNetwork| subnet.contains(cidr.ip()) && subnet.prefix() < cidr.prefix();
        let cidr = ranges.clone().map(|range| &range.subnet).find(wider).filter(|_| is_alone(view)).unwrap_or(cidr);
        let (inside, outside): (Vec<_>, Vec<_>) =
            ranges.partition(|range| cidr.contains(range.start) && cidr.contains(range.end));
        // A range beside the pod CIDR is an addition by the platform; only one in its place is a mismatch.
        let is_foreign = |ip: IpAddr| {
            let added = !inside.is_empty() && outside.iter().any(|range| range.subnet.contains(ip));
            Family::of(ip) == family && !cidr.contains(ip) && !added
        };
        let (mut facts, mut breaks) = (Vec::new(), Vec::new());
        let mut bridge_is_foreign = false;
        if inside.is_empty() && !outside.is_empty() {
            facts.push(format!("{} hands out {}", network.file, list(outside.iter().map(|range| range.subnet), 3)));
        }
        if let Some(bridge) = view.pod_bridge() {
            let foreign: Vec<IpNetwork> =
                bridge.addresses_in(family).filter(|address| is_foreign(address.ip())).collect();
            let has_own = bridge.addresses_in(family).any(|address| cidr.contains(address.ip()));
            // The bridge plugin refuses a second IPv4 address, but lets IPv6 ones stand side by side.
            if !foreign.is_empty() && (family == Family::Ipv4 || !has_own) {
                bridge_is_foreign = true;
                facts.push(format!("{} has {}", bridge.name, list(foreign, 3)));
                breaks.extend((!has_own).then(|| Hop::Bridge.drops(family)));
            } else if !has_own
                && !inside.is_empty()
                && bridge.up
                && bridge.ports > 0
                && view.hurts(&view.explained_by(&[Hop::Bridge.drops(family)]).failing())
            {
                facts.push(format!("{} has no {family} address, so pods have no gateway", bridge.name));
                breaks.push(Hop::Bridge.drops(family));
            }
        }
        let strays: Vec<&str> = view
            .live_pods()
            .filter(|pod| pod.addresses.iter().any(|ip| is_foreign(*ip)))
            .map(|pod| pod.name.as_str())
            .collect();
        if !strays.is_empty() {
            facts.push(format!("pods with an address outside it: {}", list(strays, 5)));
        }
        // A pod with a foreign address is lost to the cluster, but takes no other pod with it.
        let is_canary = |ip: &IpAddr| view.canary.pod().is_some_and(|canary| canary.addresses.contains(ip));
        let hurts_peers = !breaks.is_empty()
            || view.live_pods().flat_map(|pod| &pod.addresses).any(|ip| is_foreign(*ip) && is_canary(ip));
        let foreign = view.live_pods().flat_map(|pod| &pod.addresses).filter(|ip| is_foreign(**ip));
        breaks.extend(foreign.map(|ip| if is_canary(ip) { Hop::Pod } else { Hop::Backend(*ip) }.drops(family)));
        (!facts.is_empty()).then(|| {
            let failures = sandbox_failures(view);
            let refuses_pods = bridge_is_foreign
                && failures.of_tenants.iter().any(|failure| failure.message.contains("already has an IP address"));
            let critical = refuses_pods || !failures.of_the_node.is_empty();
            Suspicion::critical_if(critical, format!("This node's pod network does not match its pod CIDR {cidr}."))
                .family(family)
                .subject(cidr.to_string())
                .facts(facts)
                .critical_when(Escalation::Felt)
                .next_steps([
                    step("Read the CNI config.").command(format!("cat {}", shell_word(&network.file))),
                    steps::list_bridges(),
                    step(format!("Mend what differs from {cidr}, as the runbook shows.")).runbook(FINDING.id),
                ])
                .breaks(breaks)
                .hurts_peers_if(hurts_peers)
        })
    };
    view.pod_cidrs().iter().filter_map(suspicion).collect()
}

/// Whether nothing shows that the cluster has another node.
fn is_alone(view: &View) -> bool {
    let endpoints = view.dns_service().map_or(&[][..], |service| service.endpoints.items());
    view.cluster.peers.items().is_empty()
        && endpoints.iter().all(|endpoint| endpoint.node.as_ref().is_none_or(|node| *node == view.node))
}
