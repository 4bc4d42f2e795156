//! This node has no usable route to another node's pods, or to its own.

use super::prelude::*;
use super::shared::peers::{groups, machine_answers, on_nodes, peer_hosts, route_fault, sole, to_remote_pods};

pub static FINDING: Definition = Definition {
    rank: Rank::BetweenNodes,
    peers: PeerRole::Causes(Reachability::PodsLost),
    checks: &[Check::Peers],
    explains: &[&peer_pods_unreachable::FINDING, &forward_blocked::FINDING],
    reads: &[Source::Routes],
    raise,
    ..Definition::named("pod-route-missing")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let mut suspicions = Vec::new();
    for family in Family::ALL {
        suspicions.extend(to_own_pods(view, family));
        let pods = to_remote_pods(view, family);
        let telling = pods.of(&[Peer, DnsReplica]);
        let is_unrouted = |node: &&str| {
            let there = telling.on_node(node);
            let hosts = peer_hosts(view, family).on_node(node);
            let node_is_up = hosts.none() || machine_answers(&hosts) || !hosts.ever_passed();
            // Without a route of its own to lose, a mesh port that never answered may simply be filtered.
            let has_worked =
                there.ever_passed() || there.of(&[DnsReplica]).any() || view.history.had_pod_routes.contains(&family);
            let no_way = there.iter().any(|probe| matches!(view.route_of(probe), Some(RouteLookup::Unusable(_))));
            there.all_silent()
                && pods.on_node(node).of(&[CanaryPod]).reached().none()
                && node_is_up
                && (has_worked || no_way)
                && there.iter().any(|probe| view.may_blame(probe))
                && there.all(|probe| route_fault(view, probe).is_some())
        };
        for nodes in groups(telling.nodes().into_iter().filter(is_unrouted).collect(), true) {
            let failing = on_nodes(&telling, &nodes);
            let example = failing.addresses().first().map(|ip| format!("ip route get {ip}"));
            let suspicion = Suspicion::critical(in_family(family, |ip| {
                format!("This node has no usable {ip} route to the pods on {}.", list(&nodes, 3))
            }))
            .family(family)
            .subject(sole(&nodes))
            .facts(nodes.iter().take(3).filter_map(|node| route_fault(view, failing.on_node(node).first()?)))
            .facts(view.quote(&failing))
            .next_steps([
                step("Compare the route here and on a sound node.")
                    .command(example.unwrap_or_else(|| "ip route".into())),
                steps::read_cni_log(view),
                step("Restart that pod, which writes the routes."),
            ])
            .shown_by(failing)
            .breaks(on_nodes(&pods, &nodes).addresses().into_iter().map(|ip| Hop::Route(ip).drops(family)));
            suspicions.push(suspicion.hurts_peers());
        }
    }
    suspicions
}

/// Whatever the CNI, the way to a pod of this node is never the default route.
fn to_own_pods<'a>(view: &View<'a>, family: Family) -> Option<Suspicion<'a>> {
    let ip = *view.canary.pod()?.addresses.iter().find(|ip| Family::of(**ip) == family)?;
    let lost = view.probes.from(Vantage::Pod).family(family).of(&[ApiService, DnsService, DnsNameserver, Peer]).dead();
    lost.silent().first()?;
    let lacks_route = |ip: IpAddr| match view.host.routes.get(&ip)?.get()? {
        RouteLookup::Unusable(why) => Some(format!("the route lookup for {ip}, this node's canary, finds {why}")),
        RouteLookup::Found(route) if route.destination.prefix() == 0 => {
            Some(format!("only the default route matches {ip}, this node's canary"))
        }
        _ => None,
    };
    let fact = lacks_route(ip)?;
    let is_unrouted = |probe: &ProbeResult| probe.ip().and_then(lacks_route).is_some();
    let other_pods = view.probes.family(family).on_node(&view.node).filter(is_unrouted).addresses();
    let summary = in_family(family, |ip| format!("This node has no usable {ip} route to a pod of its own."));
    let suspicion = Suspicion::critical(summary)
        .family(family)
        .subject(&view.node)
        .fact(fact)
        .facts(view.quote(&lost))
        .next_steps([
            step("Read the route to the canary, and to other pods here.").command(format!("ip route get {ip}")),
            steps::read_cni_log(view),
        ])
        .shown_by(lost)
        .breaks([Hop::Route(ip).drops(family)])
        .extends_to(other_pods.into_iter().filter(|other| *other != ip).map(|other| Hop::Route(other).drops(family)))
        // No reply finds its way back to the pod.
        .extends_to([Hop::Pod.drops(family)]);
    Some(suspicion.hurts_peers())
}
