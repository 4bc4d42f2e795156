//! Another node answers, and its pods do not.

use super::prelude::*;
use super::shared::peers::{groups, network_routes_pods, on_nodes, sole};
use super::shared::tunnel_steps::{carrier, compare_ends};
use crate::analysis::tunnels;

pub static FINDING: Definition = Definition {
    rank: Rank::BetweenNodes,
    peers: PeerRole::Sees(Reachability::PodsLost),
    checks: &[Check::Peers],
    // A canary that is stopping is silent for a moment before the API knows of it.
    hold: Duration::from_secs(2),
    explains: &[&dns_port_blocked::FINDING, &dns_replica_failing::FINDING, &packet_loss::FINDING],
    traced: Some(SummaryEdit::Added),
    takes: Takes::ByHop(takes),
    raise,
    extent: Extent::Total,
    ..Definition::named("peer-pods-unreachable")
};

fn takes(_: &View, stop: &Stop) -> bool {
    match stop.hop {
        Hop::FarPods(_) | Hop::PodNetwork => true,
        Hop::Network(_) => !stop.loses_peers_from(Vantage::Host),
        Hop::Backend(_) => stop.loses_peers_from(Vantage::Pod),
        _ => stop.is_of_the_mesh_port() && stop.loses_peers_from(Vantage::Pod),
    }
}

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let mut suspicions = Vec::new();
    for family in Family::ALL {
        let stops: Vec<&Stop> = view.stops(&FINDING, family).collect();
        let lost = stops.iter().fold(Probes::default(), |all, stop| all.and(&stop.probes));
        let is_blamed =
            |probe: &ProbeResult| matches!(probe.id.kind, Peer | DnsReplica | TargetEndpoint) && view.may_blame(probe);
        let failing = lost.filter(is_blamed).nodes();
        let is_here = |stop: &&Stop| {
            stop.equals()
                .any(|candidate| candidate.hop.machine().is_none() && !matches!(candidate.hop, Hop::Backend(_)))
        };
        let is_everyone = stops.iter().any(is_here) && !failing.iter().all(|node| view.admits_fault(node));
        // Waiting for the API's word on the rest avoids blaming them one by one first.
        if is_everyone && failing != lost.of(&[Peer, DnsReplica, TargetEndpoint]).nodes() {
            continue;
        }
        for nodes in groups(failing, is_everyone) {
            let theirs = if is_everyone { lost.clone() } else { on_nodes(&lost, &nodes) };
            let suspicion = suspicion(view, family, &nodes, &theirs, is_everyone);
            let located: Vec<&Stop> =
                stops.iter().copied().filter(|stop| stop.probes.iter().any(|probe| theirs.contains(probe))).collect();
            suspicions.push(match located.iter().any(is_here) && !is_everyone {
                true => suspicion.suspects(nodes.iter().map(|node| {
                    let flows = Flows { transport: sole_lost_transport(view, family, node, &theirs), ..family.into() };
                    Hop::FarPods(Machine::node(node)).has(Effect::DropsAtTimes, flows)
                })),
                false => suspicion.lost_at(located),
            });
        }
    }
    suspicions
}

/// Where the other transport has reached that node's canary since the loss began.
fn sole_lost_transport(view: &View, family: Family, node: &str, lost: &Probes) -> Option<Protocol> {
    let transport = lost.first()?.id.protocol.transport();
    let is_over_it = |probe: &ProbeResult| probe.id.protocol.transport() == transport;
    let began = lost.iter().filter_map(|probe| probe.failing_since).max();
    let canaries = view.probes.family(family).on_node(node).of(&[Peer]).from(Vantage::Pod);
    let other = canaries.filter(|probe| !is_over_it(probe) && Some(probe.at) >= began);
    (lost.iter().all(is_over_it) && other.any_passed()).then_some(transport)
}

fn suspicion<'a>(
    view: &View<'a>,
    family: Family,
    nodes: &[&str],
    lost: &Probes<'a>,
    is_everyone: bool,
) -> Suspicion<'a> {
    let there = on_nodes(&view.probes.family(family), nodes);
    let canaries = lost.of(&[Peer]);
    let workloads = there.of(&[DnsReplica, TargetEndpoint]).from(Vantage::Pod);
    let only_our_port = lost.all(|probe| matches!(probe.id.kind, Peer | CanaryPod))
        && (workloads.all_passed() || !canaries.ever_passed());
    // A lone peer gets two rounds in which to own up, before this node calls itself failing.
    let is_ours =
        is_everyone && (nodes.len() > 1 || lost.all(|probe| view.failing_for(probe) >= Duration::from_secs(10)));
    let (port, whom) = (view.settings.mesh_port.unwrap_or_default(), list(nodes, 3));
    let summary = in_family(family, |ip| match nodes.len() {
        _ if only_our_port => format!(
            "The canaries on {whom} do not answer this node's pods over {ip}; port {port} is possibly filtered."
        ),
        1 => format!("This node's pods cannot reach the pods on {whom} over {ip}."),
        _ => format!("This node's pods cannot reach any other node's pods over {ip}."),
    });
    let tunnel = lost.addresses().into_iter().find_map(|address| tunnels::toward(view, address));
    let steps = if only_our_port { open_mesh_port(port, tunnel) } else { next_steps(view, family, nodes, tunnel) };
    let others =
        view.probes.family(family).of(&[Peer]).from(Vantage::Pod).without(&there).filter(ProbeResult::passed).nodes();
    let side = if nodes.iter().all(|node| view.admits_fault(node)) {
        Some(format!("the agent on {whom} has found a fault on its own node; this node only suffers from it"))
    } else if others.is_empty() {
        (nodes.len() == 1)
            .then(|| "there is no other peer to compare with, so the fault may be on either node".to_owned())
    } else {
        Some(format!("pods on other nodes answer: {}", list(others, 5)))
    };
    // A refusal is also what a canary's pod gives while its container restarts.
    let refused = canaries.all(|probe| probe.reason() == Some(Reason::Refused));
    Suspicion::critical_if(is_ours && !only_our_port, summary)
        .critical_when(Escalation::DnsOrApiLost)
        .family(family)
        .subject(sole(nodes))
        .facts(view.quote(lost))
        .facts(view.quote(&there.of(&[Peer]).from(Vantage::Host)).into_iter().take(1))
        .facts(tunnel.map(|link| format!("the way there is {}", tunnels::describe(link))))
        .facts(side)
        .next_steps(steps)
        .hold((refused && workloads.silent().none()).then_some(Duration::from_secs(6)))
        .shown_by(lost.clone())
}

fn open_mesh_port(port: u16, tunnel: Option<&Link>) -> Vec<NextStep> {
    vec![
        step(format!(
            "Check that firewalls and NetworkPolicies let port {port} through between pods, over UDP and TCP."
        )),
        step(format!("Check that they let {} through between nodes.", carrier(tunnel))),
        step("Allow what is blocked, or set mesh.enabled=false."),
    ]
}

fn next_steps(view: &View, family: Family, nodes: &[&str], tunnel: Option<&Link>) -> Vec<NextStep> {
    let carrier = carrier(tunnel);
    match nodes {
        [node, ..] if tunnel.is_none() && network_routes_pods(view, family) => vec![
            steps::ask_node(node),
            step("If it is healthy, check the cloud's route tables, security groups and ACLs between the two subnets."),
        ],
        [node] => {
            let ends = compare_ends(tunnel.filter(|_| !view.admits_fault(node)), node);
            let when = if ends.is_empty() { "If it is healthy" } else { "If they agree" };
            let firewalls =
                step(format!("{when}, check that the firewalls between the two nodes let {carrier} through."));
            [steps::ask_node(node)].into_iter().chain(ends).chain([firewalls]).collect()
        }
        _ => {
            let mut steps = compare_ends(tunnel, "another node");
            let has_own_settings = !steps.is_empty();
            steps.push(step(format!("Check that firewalls let {carrier} through to and from this node.")));
            steps.extend((!has_own_settings).then(|| steps::read_cni_log(view)));
            steps
        }
    }
}
