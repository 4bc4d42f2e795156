//! The node's own resolver answers the host and not a pod, though pods reach the cluster.

use super::prelude::*;
use crate::analysis::path::{Crossing, Path};

pub static FINDING: Definition = Definition {
    rank: Rank::Outside,
    checks: &[Check::Service],
    // Time for a few bursts, which rule out chance loss.
    hold: Duration::from_secs(3),
    explains: &[&dns_upstream_failing::FINDING],
    explained_by: &[&forward_blocked::FINDING, &dns_port_blocked::FINDING],
    reads: &[Source::NodeResolver],
    traced: Some(SummaryEdit::Added),
    blames_the_firewall: true,
    raise,
    ..Definition::named("pod-egress-failing")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    Family::ALL.into_iter().filter_map(|family| suspicion(view, family)).collect()
}

fn suspicion<'a>(view: &View<'a>, family: Family) -> Option<Suspicion<'a>> {
    let resolvers = view.probes.of(&[NodeResolver]);
    let (host, pod) = (resolvers.from(Vantage::Host), resolvers.from(Vantage::Pod).family(family));
    let host_gets_out = |probe: &ProbeResult| {
        host.reached().iter().any(|host| host.ip() == probe.ip() && Some(host.at) >= probe.failing_since)
    };
    let lost = pod.filter(host_gets_out);
    if !pod.all_silent() || !pods_reach_the_cluster(view, lost.first()?) {
        return None;
    }
    // Where pods get out in the other family, cluster DNS may be using that one.
    let outside_names = view.probes.of(&[DnsUpstream]).dead().filter(|_| resolvers.from(Vantage::Pod).all_silent());
    let range = view.pod_cidrs().iter().find(|range| Family::of(range.ip()) == family && !view.ipam_ignores_pod_cidr());
    let range = range.map_or_else(|| "the pods' range".to_owned(), ToString::to_string);

    let summary = in_family(family, |ip| {
        format!("Pods on this node get no answer from outside the cluster over {ip}, and the host does.")
    });
    let way_out = |ip| Hop::Network(Machine::At(ip)).drops(Flows::from_pods(family));
    // Where only the DNS pods have ever got out, that may be a policy.
    let suspicion = Suspicion::critical_if(outside_names.any() || lost.ever_passed(), summary)
        .family(family)
        .facts(view.quote(&lost))
        .facts(view.quote(&outside_names).into_iter().take(1))
        .fact(format!(
            "either {range} is neither masqueraded nor routed back to this node, or a firewall or NetworkPolicy stops it"
        ))
        .next_steps([step(format!("Look for a masquerade rule that covers {range}.")).command(format!("{}-save -t nat | grep MASQUERADE; nft list ruleset | grep masquerade", steps::iptables(family)))])
        .suspects(lost.addresses().into_iter().map(way_out))
        .extends_to(outside_names.any().then(|| Hop::Upstream.spoils(Flows::ALL)))
        .shown_by(lost);
    Some(suspicion)
}

/// Since this probe began to fail, and through the node's forwarding wherever some probe goes that way.
fn pods_reach_the_cluster(view: &View, lost: &ProbeResult) -> bool {
    let inside = view.probes.from(Vantage::Pod).filter(|probe| {
        probe.id.family == lost.id.family
            && (probe.id.kind.is_essential() || probe.id.kind == Peer)
            && !probe.id.is_slow()
    });
    let is_forwarded = |path: &Path| path.crossing(&Hop::Forwarding, Flows::ALL) == Some(Crossing::Sure);
    let forwarded = inside.filter(|probe| view.paths(probe).iter().all(is_forwarded));
    let telling = if forwarded.any() { forwarded } else { inside };
    telling.filter(|probe| Some(probe.at) >= lost.failing_since).any_passed()
}
