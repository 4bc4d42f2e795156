//! This node has no usable route to another node's pods, or to its own.

use super::prelude::*;
use super::shared::peers::{groups, machine_answers, on_nodes, peer_hosts, route_fault, sole, to_remote_pods};
use super::shared::route_steps;

pub static FINDING: Definition = Definition {
    rank: Rank::BetweenNodes,
    peers: PeerRole::Causes(Reachability::PodsLost),
    checks: &[Check::Peers],
    explains: &[&peer_pods_unreachable::FINDING, &forward_blocked::FINDING],
    reads: &[Source::Routes],
    raise,
    ..Definition::named("pod-route-missing")
};

/// The API's word on a pod lags behind its sandbox.
const STATUS_LAG: Duration = Duration::from_secs(5);

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let mut suspicions = Vec::new();
    for family in Family::ALL {
        suspicions.extend(to_own_pods(view, family).or_else(|| to_one_own_pod(view, family)));
        let pods = to_remote_pods(view, family);
        let telling = pods.of(&[Peer, DnsReplica]);
        let is_unrouted = |node: &&str| {
            let there = telling.on_node(node).since_the_silence_began();
            let hosts = peer_hosts(view, family).on_node(node);
            let node_is_up = hosts.none() || machine_answers(&hosts) || !hosts.ever_passed();
            // Without a route of its own to lose, a mesh port that never answered may simply be filtered.
            let has_worked =
                there.ever_passed() || there.of(&[DnsReplica]).any() || view.history.had_pod_routes.contains(&family);
            let no_way = there.iter().any(|probe| matches!(view.route_of(probe), Some(RouteLookup::Unusable(_))));
            there.all_silent()
                && pods.on_node(node).since_the_silence_began().of(&[CanaryPod]).reached().none()
                && node_is_up
                && (has_worked || no_way)
                && there.iter().any(|probe| view.may_blame(probe))
                && there.all(|probe| route_fault(view, probe).is_some())
        };
        for nodes in groups(telling.nodes().into_iter().filter(is_unrouted).collect(), true) {
            let failing = on_nodes(&telling, &nodes).silent();
            let Some(example) = failing.addresses().first().copied() else { continue };
            // A session that is down takes the routes at both its ends, so replies to pods here are lost there.
            let is_learnt = view.history.routing.learnt_families.contains(&family);
            let ways_back = nodes.iter().filter(|_| is_learnt).map(|node| Hop::FarPods(Machine::node(node)));
            let suspicion = Suspicion::critical(in_family(family, |ip| {
                format!("This node has no usable {ip} route to the pods on {}.", list(&nodes, 3))
            }))
            .family(family)
            .subject(sole(&nodes))
            .facts(nodes.iter().take(3).filter_map(|node| route_fault(view, failing.on_node(node).first()?)))
            .facts(view.quote(&failing))
            .next_steps(route_steps::to_far_pods(view, example, &nodes))
            .shown_by(failing)
            .breaks(on_nodes(&pods, &nodes).addresses().into_iter().map(|ip| Hop::Route(ip).drops(family)))
            .extends_to(ways_back.map(|hop| hop.has(Effect::DropsAtTimes, Flows::from_pods(family))));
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
        .next_steps(route_steps::to_own_pod(view, ip, "Read the route to the canary, and to other pods here."))
        .shown_by(lost)
        .breaks([Hop::Route(ip).drops(family)])
        .extends_to(other_pods.into_iter().filter(|other| *other != ip).map(|other| Hop::Route(other).drops(family)))
        // No reply finds its way back to the pod.
        .extends_to([Hop::Pod.drops(family)]);
    Some(suspicion.hurts_peers())
}

/// Where each pod has a route of its own, one can lose it while the canary keeps its own. Such a pod fails its probes,
/// and the kubelet's.
fn to_one_own_pod<'a>(view: &View<'a>, family: Family) -> Option<Suspicion<'a>> {
    let lookup = |ip: IpAddr| view.host.routes.get(&ip).and_then(Observed::get);
    let canary = *view.canary.pod()?.addresses.iter().find(|ip| Family::of(**ip) == family)?;
    let RouteLookup::Found(route) = lookup(canary).filter(|_| view.api_is_fresh())? else { return None };
    // Other pods may be on another network, which the default route serves.
    let is_leased_here = |ip| view.range_sets().iter().any(|set| set.can_lease(ip));
    let fault = |ip: IpAddr| match lookup(ip)? {
        unusable @ RouteLookup::Unusable(why) if unusable.discards() || is_leased_here(ip) => {
            Some(format!("the route lookup for {ip}, a pod on this node, finds {why}"))
        }
        RouteLookup::Found(route) if route.destination.prefix() == 0 && is_leased_here(ip) => {
            Some(format!("only the default route matches {ip}, a pod on this node"))
        }
        _ => None,
    };
    let lost_to = |ip: IpAddr| view.probes.to(ip).silent();
    let suffers = |pod: &Pod, ip| pod.runs_unready || (pod.ready && lost_to(ip).any());
    let pods = view.live_pods().filter(|pod| !pod.terminating && route.destination.prefix() > 0);
    let addresses = pods.flat_map(|pod| pod.addresses.iter().copied().filter(move |ip| suffers(pod, *ip)));
    let unrouted: BTreeMap<IpAddr, String> =
        addresses.filter(|ip| Family::of(*ip) == family).filter_map(|ip| Some((ip, fault(ip)?))).collect();
    let example = *unrouted.keys().next()?;
    let summary = in_family(family, |ip| format!("This node has no usable {ip} route to a pod of its own."));
    let suspicion = Suspicion::warning(summary)
        .critical_when(Escalation::DnsOrApiLost)
        .family(family)
        .subject(&view.node)
        .facts(unrouted.values().take(3).map(String::as_str))
        .fact("the canary has its route, so other pods here may be well")
        .next_steps(route_steps::to_own_pod(view, example, "Read the route to that pod."))
        .hold(STATUS_LAG)
        .breaks(unrouted.keys().map(|ip| Hop::Route(*ip).drops(family)))
        .extends_to(unrouted.keys().map(|ip| Hop::Backend(*ip).drops(family)));
    Some(suspicion)
}
