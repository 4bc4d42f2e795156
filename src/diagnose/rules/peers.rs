//! The way between this node and others.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::diagnose::case::Case;
use crate::diagnose::loss::Loss;
use crate::diagnose::rule::{FAMILIES, Rule, Suspicion};
use crate::diagnose::selection::Probes;
use crate::diagnose::words::{list, span};
use crate::model::ProbeKind::*;
use crate::model::{Check, Family, Learnt, Node, ProbeResult, Protocol, Reason, RouteLookup, Vantage};

/// The probes that end at another node's pods.
fn to_remote_pods<'a>(case: &Case<'a>, family: Family) -> Probes<'a> {
    case.remote().family(family).filter(|probe| match probe.id.kind {
        Peer | PeerMtu => probe.id.vantage == Vantage::Pod,
        kind => matches!(kind, DnsReplica | ReplicaPod | CanaryPod | TargetEndpoint),
    })
}

fn peer_hosts<'a>(case: &Case<'a>, family: Family) -> Probes<'a> {
    case.probes.family(family).of(&[Peer]).from(Vantage::Host)
}

/// A refusal comes from the machine itself, whose agent may simply be restarting.
fn machine_answers(probes: &Probes) -> bool {
    probes.reached().any() || probes.because(&[Reason::Refused]).any()
}

fn node_named<'a>(case: &'a Case, name: &str) -> Option<&'a Node> {
    let rechecked = case.cluster.rechecks.values().filter_map(|recheck| recheck.node.as_ref());
    rechecked.chain(case.cluster.peers.items().iter().map(|peer| &peer.node)).find(|node| node.name == name)
}

/// One group for all the nodes where they are all that we see, since the fault is then on our side; else one each.
fn groups<'a>(failing: BTreeSet<&'a str>, is_everyone: bool) -> Vec<Vec<&'a str>> {
    if is_everyone && failing.len() > 1 {
        vec![failing.into_iter().collect()]
    } else {
        failing.into_iter().map(|node| vec![node]).collect()
    }
}

fn on_nodes<'a>(probes: &Probes<'a>, nodes: &[&str]) -> Probes<'a> {
    probes.filter(|probe| probe.id.node.as_deref().is_some_and(|node| nodes.contains(&node)))
}

fn sole<'a>(nodes: &[&'a str]) -> &'a str {
    if let [node] = nodes { node } else { "" }
}

pub static NODE_ISOLATED: Rule = Rule {
    id: "node-isolated",
    checks: &[Check::Service],
    explains: &[
        "service-route-missing",
        "forward-blocked",
        "mtu-blackhole",
        "apiserver-unreachable",
        "pod-route-missing",
    ],
    causes: &["ipv6-default-route-lost"],
    suspect: node_isolated,
    ..Rule::USUAL
};

fn node_isolated<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let dead_uplink = case.uplinks().find(|link| !link.up || !link.carrier);
    let suspicion = |family: Family| {
        let remote = case
            .remote()
            .family(family)
            .filter(|probe| probe.id.protocol != Protocol::Https && probe.id.kind != PeerMtu);
        let machines = remote.of(&[Peer, ApiEndpoint]).from(Vantage::Host);
        let known = machines.nodes().len().max(remote.nodes().len())
            + machines.filter(|probe| probe.id.node.is_none()).addresses().len();
        // One silent machine may be the one that is down, and a mesh port that never answered may be filtered.
        let several = known > 1 && (machines.ever_passed() || machines.of(&[ApiEndpoint]).any());
        let all_refuse =
            machines.all(|probe| probe.reason() == Some(Reason::Refused)) && remote.without(&machines).none();
        if !(remote.all_silent() && machines.any() && !all_refuse && (several || dead_uplink.is_some())) {
            return None;
        }
        let link = dead_uplink.or(case.uplinks().next()).map_or("UPLINK", |link| &link.name);
        let suspicion = Suspicion::critical(format!("This node is cut off: no other machine answers over {FAMILIES}."))
            .family(family)
            .facts(
                dead_uplink.map(|link| format!("{} {}", link.name, if link.up { "has no carrier" } else { "is down" })),
            )
            .facts(case.quote(&remote))
            .next_step(format!(
                "ip addr show {link}; ip neigh; then check the node's firewall, cable, switch port or security group"
            ))
            .shown_by(machines)
            .covers(case.path_failures(family));
        Some(suspicion.hurts_peers())
    };
    Family::ALL.into_iter().filter_map(suspicion).collect()
}

pub static POD_ROUTE_MISSING: Rule = Rule {
    id: "pod-route-missing",
    checks: &[Check::Peers],
    explains: &["peer-pods-unreachable"],
    suspect: pod_route_missing,
    ..Rule::USUAL
};

/// What is wrong with the route that this probe takes, if anything.
fn route_fault(case: &Case, probe: &ProbeResult) -> Option<String> {
    let (ip, family) = (probe.ip()?, probe.id.family?);
    let route = match case.route_of(probe)? {
        RouteLookup::Local => return Some(format!("{ip} is taken for one of this node's own addresses")),
        RouteLookup::Unusable(why) => return Some(format!("the route lookup for {ip} finds {why}")),
        RouteLookup::Found(route) => route,
    };
    let link = case.host.links.items().iter().find(|link| Some(link.index) == route.link);
    if route.destination.prefix() == 0 {
        // In a cloud the default route is the way to other nodes' pods.
        let had_own = case.history.had_pod_routes.contains(&family);
        let doubt = if had_own { "" } else { "; if the gateway is meant to route pods, the fault is there" };
        let is_usual = !had_own && case.history.default_route_carried_pods.contains(&family);
        return (!is_usual).then(|| format!("only the default route matches {ip}{doubt}"));
    }
    let owner = node_named(case, probe.id.node.as_deref()?)?;
    let is_direct = link.is_some_and(|link| case.uplinks().any(|uplink| uplink.index == link.index));
    let is_for_that_node = owner.pod_cidrs.contains(&route.destination)
        && owner.addresses.iter().any(|address| Family::of(*address) == family);
    let is_link_local = |gateway| matches!(gateway, std::net::IpAddr::V6(gateway) if gateway.is_unicast_link_local());
    let gateway = route.gateway.filter(|gateway| {
        is_direct && is_for_that_node && !owner.addresses.contains(gateway) && !is_link_local(*gateway)
    })?;
    Some(format!("{} is routed to {gateway}, which is not an address of {}", route.destination, owner.name))
}

fn pod_route_missing<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let mut suspicions = Vec::new();
    for family in Family::ALL {
        let pods = to_remote_pods(case, family);
        let telling = pods.of(&[Peer, DnsReplica]);
        let is_unrouted = |node: &&str| {
            let there = telling.on_node(node);
            let hosts = peer_hosts(case, family).on_node(node);
            let node_is_up = hosts.none() || machine_answers(&hosts) || !hosts.ever_passed();
            // Without a route of its own to lose, a mesh port that never answered may simply be filtered.
            let has_worked =
                there.ever_passed() || there.of(&[DnsReplica]).any() || case.history.had_pod_routes.contains(&family);
            let no_way = there.iter().any(|probe| matches!(case.route_of(probe), Some(RouteLookup::Unusable(_))));
            pods.on_node(node).all_silent()
                && node_is_up
                && (has_worked || no_way)
                && there.all(|probe| case.may_blame(probe) && route_fault(case, probe).is_some())
        };
        for nodes in groups(telling.nodes().into_iter().filter(is_unrouted).collect(), true) {
            let failing = on_nodes(&telling, &nodes);
            let in_family = |ip: &std::net::IpAddr| Family::of(*ip) == family;
            let by_hand = node_named(case, nodes[0]).and_then(|node| {
                let range = node.pod_cidrs.iter().find(|range| in_family(&range.ip()))?;
                Some(format!(
                    "; with direct routes: ip route replace {range} via {}",
                    node.addresses.iter().copied().find(in_family)?
                ))
            });
            let suspicion = Suspicion::critical(format!(
                "This node has no usable {FAMILIES} route to the pods on {}.",
                list(&nodes, 3)
            ))
            .family(family)
            .subject(sole(&nodes))
            .facts(nodes.iter().take(3).filter_map(|node| route_fault(case, failing.on_node(node).first()?)))
            .facts(case.quote(&failing))
            .next_step(format!(
                "restart the CNI's pod on this node, which writes the routes{}",
                by_hand.unwrap_or_default()
            ))
            .shown_by(failing)
            .covers(on_nodes(&pods, &nodes));
            suspicions.push(suspicion.hurts_peers());
        }
    }
    suspicions
}

pub static PEER_NODE_UNREACHABLE: Rule = Rule {
    id: "peer-node-unreachable",
    checks: &[Check::Peers],
    // A node that is switched off stays Ready for up to 55 s.
    hold: Duration::from_secs(60),
    explains: &["peer-pods-unreachable"],
    suspect: peer_node_unreachable,
    ..Rule::USUAL
};

/// Whether the node's own address is silent, where silence cannot be put down to a filtered mesh port.
fn node_is_silent(case: &Case, family: Family, node: &str) -> bool {
    let hosts = peer_hosts(case, family);
    let there = hosts.on_node(node);
    there.any() && !machine_answers(&there) && hosts.ever_passed()
}

fn peer_node_unreachable<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let mut suspicions = Vec::new();
    for family in Family::ALL {
        let hosts = peer_hosts(case, family);
        for node in hosts.nodes().into_iter().filter(|node| node_is_silent(case, family, node)) {
            let failing = hosts.on_node(node);
            let there = case.probes.family(family).on_node(node);
            let others = hosts.without(&failing).filter(ProbeResult::passed);
            let suspicion = Suspicion::warning(format!(
                "{node} is Ready, but its own address does not answer this node over {FAMILIES}."
            ))
            .family(family)
            .subject(node)
            .facts(case.quote(&failing))
            .fact(match others.nodes() {
                nodes if nodes.is_empty() => {
                    "no other peer answers either, so the fault may be on this node's side".to_owned()
                }
                nodes => format!("other nodes answer: {}", list(nodes, 5)),
            })
            .facts(
                there
                    .any_passed()
                    .then(|| format!("other things on {node} answer, so a firewall rule for the mesh port fits too")),
            )
            .next_step(format!(
                "nodenet cluster --node {node}; then check the firewall and the network between the two nodes"
            ))
            .shown_by(failing)
            .covers(
                there.losing().filter(|probe| !probe.id.kind.is_essential() || !case.loses_dns_or_api(&there.losing())),
            );
            suspicions.push(suspicion);
        }
    }
    suspicions
}

pub static PEER_PODS_UNREACHABLE: Rule = Rule {
    id: "peer-pods-unreachable",
    checks: &[Check::Peers],
    // A canary that is stopping is silent for a moment before the API knows of it.
    hold: Duration::from_secs(2),
    explains: &["dns-port-blocked", "dns-replica-failing", "packet-loss"],
    suspect: peer_pods_unreachable,
    ..Rule::USUAL
};

fn peer_pods_unreachable<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let mut suspicions = Vec::new();
    for family in Family::ALL {
        let canaries = case.probes.family(family).of(&[Peer]).from(Vantage::Pod);
        let silent = canaries.silent().filter(|probe| case.may_blame(probe));
        let failing: BTreeSet<&str> =
            silent.nodes().into_iter().filter(|node| !node_is_silent(case, family, node)).collect();
        let is_everyone =
            canaries.nodes() == canaries.silent().nodes() && !failing.iter().all(|node| case.admits_fault(node));
        // Waiting for the API's word on the rest avoids blaming them one by one first.
        if is_everyone && silent.nodes() != canaries.nodes() {
            continue;
        }
        for nodes in groups(failing, is_everyone) {
            suspicions.push(pods_unreachable(case, family, &nodes, on_nodes(&silent, &nodes), is_everyone));
        }
    }
    suspicions
}

fn pods_unreachable<'a>(
    case: &Case<'a>,
    family: Family,
    nodes: &[&str],
    silent: Probes<'a>,
    is_everyone: bool,
) -> Suspicion<'a> {
    let there = on_nodes(&case.probes.family(family), nodes);
    // Pods' requests to that node's own address fail too when it has no way back to them.
    let lost = on_nodes(&to_remote_pods(case, family), nodes).and(&there.from(Vantage::Pod)).losing();
    let workloads = there.of(&[DnsReplica, TargetEndpoint]).from(Vantage::Pod);
    let only_our_port = workloads.all_passed() || (!silent.ever_passed() && workloads.silent().none());
    let lost = if only_our_port { lost.of(&[Peer, PeerMtu, CanaryPod]) } else { lost };
    let critical = case.loses_dns_or_api(&lost) || (is_everyone && !only_our_port);
    let port = case.policy.mesh_port.unwrap_or_default();
    let whom = list(nodes, 3);
    let (summary, step) = if only_our_port {
        let summary = format!(
            "The canaries on {whom} do not answer this node's pods over {FAMILIES}; port {port} is possibly filtered."
        );
        (
            summary,
            format!(
                "allow port {port}, UDP and TCP, between pods, or set mesh.enabled=false; if it is allowed, check the overlay's port"
            ),
        )
    } else if nodes.len() > 1 {
        let summary = format!("This node's pods cannot reach any other node's pods over {FAMILIES}.");
        (summary, "check that the overlay's port is open to and from this node (VXLAN: UDP 8472 or 4789), and read the log of its CNI pod".to_owned())
    } else {
        let summary = format!("This node's pods cannot reach the pods on {whom} over {FAMILIES}.");
        (
            summary,
            format!(
                "nodenet cluster --node {whom}; if it is healthy, check the overlay's port and the firewall between the two nodes"
            ),
        )
    };
    let others =
        case.probes.family(family).of(&[Peer]).from(Vantage::Pod).without(&there).filter(ProbeResult::passed).nodes();
    let side = if nodes.iter().all(|node| case.admits_fault(node)) {
        Some(format!("the agent on {whom} has found a fault on its own node; this node only suffers from it"))
    } else if others.is_empty() {
        (nodes.len() == 1)
            .then(|| "there is no other peer to compare with, so the fault may be on either node".to_owned())
    } else {
        Some(format!("pods on other nodes answer: {}", list(others, 5)))
    };
    // A refusal is also what a canary's pod gives while its container restarts.
    let refused = silent.all(|probe| probe.reason() == Some(Reason::Refused));
    Suspicion::critical_if(critical, summary)
        .family(family)
        .subject(sole(nodes))
        .facts(case.quote(&silent.and(&workloads.silent())))
        .facts(case.quote(&there.of(&[Peer]).from(Vantage::Host)).into_iter().take(1))
        .facts(side)
        .next_step(step)
        .hold((refused && workloads.silent().none()).then_some(Duration::from_secs(6)))
        .shown_by(silent)
        .covers(lost)
}

pub static MTU_BLACKHOLE: Rule = Rule {
    id: "mtu-blackhole",
    checks: &[Check::Peers],
    explains: &["apiserver-unreachable"],
    suspect: mtu_blackhole,
    ..Rule::USUAL
};

fn mtu_blackhole<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let sizes = |probe: &ProbeResult| match probe.learnt {
        Some(Learnt::PathMtu { tried, largest }) => Some((largest, tried)),
        _ => None,
    };
    let probes = case.probes.of(&[PeerMtu]);
    let vanishing = probes.dead().filter(|probe| sizes(probe).is_some());
    let is_everyone = probes.filter(ProbeResult::passed).nodes().is_subset(&vanishing.nodes());
    let suspicion = |nodes: Vec<&str>| {
        let failing = on_nodes(&vanishing, &nodes);
        let (largest, _) = failing.iter().filter_map(sizes).min()?;
        let fact = |probe: &ProbeResult| {
            let (largest, tried) = sizes(probe)?;
            let from = if probe.id.vantage == Vantage::Pod { "a pod" } else { "the host" };
            Some(format!(
                "from {from} to {} on {}: {tried} bytes vanish, {largest} pass",
                probe.ip()?,
                probe.id.node.as_deref()?
            ))
        };
        let pod_mtu = case.canary.pod().and_then(|canary| canary.mtu).map(|mtu| format!("pods' MTU is {mtu}"));
        let uplinks = case.uplinks().take(2).map(|link| format!("the MTU of {} is {}", link.name, link.mtu));
        // A TLS handshake is the first thing to need a full-size packet.
        let remote_api = case
            .remote()
            .of(&[ApiEndpoint])
            .filter(|probe| is_everyone || on_nodes(&case.probes, &nodes).contains(probe));
        let api = remote_api.and(&case.probes.of(&[ApiService]).filter(|_| remote_api.any()));
        let stalled = api.because(&[Reason::Tls, Reason::NoReply]);
        let summary = format!(
            "Packets larger than {largest} bytes vanish between this node and {}, so connections open and then hang.",
            list(&nodes, 3)
        );
        let suspicion = Suspicion::critical_if(is_everyone || stalled.any(), summary)
            .family(failing.sole_family())
            .subject(sole(&nodes))
            .facts(failing.iter().filter_map(fact).take(4))
            .facts(pod_mtu.into_iter().chain(uplinks))
            .next_step(format!("raise the MTU of the links and switch ports on the way, or lower the CNI's MTU to {largest} and recreate the pods"))
            .shown_by(failing)
            .covers(stalled);
        Some(suspicion)
    };
    groups(vanishing.nodes(), is_everyone).into_iter().filter_map(suspicion).collect()
}

pub static PACKET_LOSS: Rule = Rule {
    id: "packet-loss",
    checks: &[Check::Peers],
    explains: &["dns-lossy"],
    is_rate: true,
    suspect: packet_loss,
    ..Rule::USUAL
};

fn packet_loss<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let peers = case.probes.of(&[Peer]).over(Protocol::Udp);
    let lossy = peers.filter(|probe| !probe.all_failed() && probe.recent.iter().any(|run| run.failed > 0));
    let is_everyone = lossy.nodes().len() * 2 > peers.nodes().len();
    let suspicion = |nodes: Vec<&str>| {
        let probes = on_nodes(&lossy, &nodes);
        let loss = Loss::lasting(&probes, case.uptime)?;
        let through_them = is_everyone || on_nodes(&case.probes.of(&[DnsReplica]), &nodes).any();
        let dns = case
            .probes
            .of(&[DnsService, DnsNameserver, DnsReplica])
            .filter(|probe| through_them && !probe.all_failed());
        let mut suspicion = Suspicion::warning(format!(
            "About {}% of round trips between this node and {} are lost.",
            loss.percent(),
            list(&nodes, 3)
        ))
        .family(probes.sole_family())
        .subject(sole(&nodes))
        .fact(format!(
            "of {} probes in the last {}, {} were lost and {} were slow",
            loss.sent,
            span(loss.over),
            loss.lost,
            loss.slow
        ))
        .next_step("ip -s link on both nodes, for errors and drops; then check the switch ports between them")
        .shown_by(probes);
        // Loss comes and goes from round to round, so it also accounts for lookups that passed just now.
        suspicion.covers = suspicion.covers.and(&dns);
        Some(suspicion)
    };
    groups(lossy.nodes(), is_everyone).into_iter().filter_map(suspicion).collect()
}
