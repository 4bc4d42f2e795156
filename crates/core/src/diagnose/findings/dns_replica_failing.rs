//! A ready DNS replica does not answer.

use super::prelude::*;
use super::shared::dns::{dns_pods, may_be_overloaded, servers_of};

pub static FINDING: Definition = Definition {
    rank: Rank::ClusterDns,
    peers: PeerRole::SuffersFrom(Reachability::PodsLost),
    scope: Scope::Cluster,
    checks: &[Check::Dns],
    explains: &[&dns_lossy::FINDING, &dns_upstream_failing::FINDING, &target_failing::FINDING],
    traced: Some(SummaryEdit::Added),
    takes: Takes::ByHop(takes),
    raise,
    extent: Extent::Partial,
    ..Definition::named("dns-replica-failing")
};

/// An overloaded replica shows itself by answering within this time after all.
const LATE_ANSWERS: Duration = Duration::from_secs(7);

/// A server that is silent, unless it is nodenet's own.
fn takes(_: &View, stop: &Stop) -> bool {
    match stop.hop {
        Hop::Backend(_) => !stop.loses_peers_from(Vantage::Pod),
        Hop::FarHost(_) => !stop.loses_peers_from(Vantage::Host),
        _ => false,
    }
}

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let dead = view.probes.of(&[DnsReplica]).dead().filter(|probe| view.may_blame(probe) && is_at_the_pod(view, probe));
    let places: BTreeSet<(Option<&str>, Option<Family>)> =
        dead.iter().map(|probe| (probe.id.node.as_deref(), probe.id.family)).collect();
    let suspicion = |(node, family): (Option<&str>, Option<Family>)| {
        let failing = dead.filter(|probe| probe.id.node.as_deref() == node && probe.id.family == family);
        let addresses = failing.addresses();
        let endpoints = view.dns_service().map_or(&[][..], |service| service.endpoints.items());
        let pods = endpoints
            .iter()
            .filter(|endpoint| addresses.contains(&endpoint.address))
            .filter_map(|endpoint| endpoint.pod.as_deref());
        let neighbours =
            node.map(|node| view.probes.on_node(node).of(&[Peer, CanaryPod]).filter(|probe| probe.id.family == family));
        let place = node.map(|node| format!(" on {node}")).unwrap_or_default();
        let summary = |effect: &str| format!("A ready DNS replica{place} does not answer, {effect}.");
        let stops: Vec<&Stop> = failing.iter().filter_map(|probe| view.stop_of(probe)).collect();
        let whole_node =
            node.filter(|_| stops.iter().any(|stop| stop.equals().any(|candidate| candidate.hop.far_node() == node)));
        let hold = failing.iter().any(|probe| may_be_overloaded(view, probe)).then_some(LATE_ANSWERS);
        let suspicion = Suspicion::warning(summary("so a share of this node's lookups fail"))
            .critical_saying(Escalation::DnsOrApiLost, summary("and no other does either"))
            .family(family)
            .subject(node.unwrap_or_default())
            .facts(view.quote(&failing))
            .facts(view.quote(&neighbours.unwrap_or_default()).into_iter().take(1))
            .hold(hold)
            .lost_at(stops.first().copied())
            .suspects(servers_of(&failing))
            .shown_by(failing);
        match whole_node {
            Some(node) => suspicion
                .fact(format!("nothing else on {node} is seen to answer, so a fault of that whole node fits too"))
                .next_steps([
                    steps::ask_node(node),
                    step("If it is healthy, look at the DNS pods.")
                        .command(format!("kubectl get pods {} -o wide", dns_pods(view))),
                ]),
            None => suspicion
                .facts(Some(list(pods, 3)).filter(|pods| !pods.is_empty()).map(|pods| format!("the pod is {pods}")))
                .next_steps([
                    step("Find that DNS pod.").command(format!("kubectl get pods {} -o wide", dns_pods(view))),
                    step("Read its log, and check the firewall on its node."),
                ]),
        }
    };
    places.into_iter().map(suspicion).collect()
}

/// False where a hop that other probes share explains the silence better.
fn is_at_the_pod(view: &View, probe: &ProbeResult) -> bool {
    !probe.silent() || view.stop_of(probe).is_some_and(|stop| stop.is_taken_by(&FINDING))
}
