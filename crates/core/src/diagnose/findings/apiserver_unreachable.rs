//! An API server's own address does not answer.

use super::prelude::*;
use super::shared::api_servers::{
    FAILOVER, RESTART, another_is_ready, backends, compare_with_nodes, find_holder, is_on_the_link, node_of, servers,
};

pub static FINDING: Definition = Definition {
    rank: Rank::BetweenNodes,
    peers: PeerRole::SuffersFrom(Reachability::Lost),
    scope: Scope::Cluster,
    checks: &[Check::Service],
    explains: &[&apiserver_not_ready::FINDING, &peer_node_unreachable::FINDING],
    traced: Some(SummaryEdit::Added),
    raise,
    ..Definition::named("apiserver-unreachable")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let servers = servers(view);
    let blind = view.cluster.api.servers.is_empty();
    let down = servers.over(Protocol::Tcp).silent().and(&servers.because(&[Reason::Tls]));
    // With only the ClusterIP to go by, a missing kube-proxy is the better explanation.
    if down.none() || (blind && view.probes.of(&[KubeProxy]).all_silent()) {
        return Vec::new();
    }
    // A black hole for large packets stalls a handshake too, and the probes that show one take a while.
    let only_stalls = down.all(|probe| probe.reason() == Some(Reason::Tls) && view.remote().contains(probe));
    let full_size = view.probes.of(&[PeerMtu]);
    let first_failure = |probes: &Probes| probes.iter().filter_map(|probe| probe.failing_since).min();
    let began = first_failure(&down).max(first_failure(&full_size.filter(|probe| probe.learnt.is_some())));
    let is_awaited = view.history.awaited.iter().any(|id| id.kind == PeerMtu);
    if only_stalls && (is_awaited || full_size.iter().any(|probe| Some(probe.at) < began)) {
        return Vec::new();
    }
    let critical = !another_is_ready(view, &down);
    let nodes = down.nodes();
    let node = nodes.first().copied().filter(|node| nodes.len() == 1 && *node != view.node);
    // Only where the whole machine is silent is that node, rather than its API server, the thing to name.
    // An agent that restarts refuses, which is an answer of its machine, unless a firewall refuses the API too.
    let is_refused = |probe: &ProbeResult| probe.reason() == Some(Reason::Refused);
    let is_silent = |probe: &ProbeResult| probe.silent() && (!is_refused(probe) || down.iter().any(is_refused));
    let silent_node = node.filter(|node| view.probes.on_node(node).of(&[Peer]).from(Vantage::Host).all(is_silent));
    let black_hole = node.filter(|node| only_stalls && !full_size.on_node(node).from(Vantage::Host).any_passed());
    let large = Flows { only_large: true, ..Flows::ALL };
    let summary = match (critical, silent_node) {
        (_, Some(node)) => format!(
            "{node} cannot be reached from this node, and it runs {} API server.",
            if critical { "the only working" } else { "an" }
        ),
        (true, None) => "No API server answers this node.".to_owned(),
        (false, None) => "An API server does not answer this node, so some API connections fail.".to_owned(),
    };
    let reading = if blind {
        "the API servers' own addresses are unknown, so broken Service rules on this node fit too"
    } else if down.because(&[Reason::Tls]).any() {
        "the port accepts connections, so the process is frozen or overloaded"
    } else if down.all(|probe| probe.reason() == Some(Reason::Refused)) {
        "a refusal means that the process is not running, or that a firewall rejects this node"
    } else {
        "silence means that the machine is down, or that the network or a firewall cuts this node off from it"
    };
    // A frozen server has by now let both /readyz and a new handshake run out of time.
    let is_frozen =
        down.because(&[Reason::Tls]).iter().any(|probe| probe.failing_since.is_some_and(|since| since < probe.at));
    let hold = match critical {
        true if is_frozen => Some(Duration::ZERO),
        true => floating_address(view, &down).map(|_| FAILOVER),
        false => Some(RESTART),
    };
    let suspicion = Suspicion::critical_if(critical, summary)
        .subject(silent_node.unwrap_or_default())
        .facts(view.quote(&down))
        .fact(reading)
        .facts(
            black_hole
                .map(|node| format!("no full-size packet is seen to reach {node}, so an MTU black hole fits too")),
        )
        .suspects(black_hole.map(|node| Hop::Network(Machine::node(node)).drops(large)))
        .next_steps(next_steps(view, &down, critical))
        .hold(hold)
        .suspects(silent_node.map(|node| silent_part(view, node).has(Effect::DropsAtTimes, Flows::ALL)))
        .suspects(backends(&down))
        .lost_at(down.iter().filter_map(|probe| view.stop_of(probe)).take(1))
        // With nothing known of the cluster, cluster DNS may well have stopped with its API server.
        .extends_to(
            view.nameservers()
                .iter()
                .filter(|_| blind && view.cluster.dns_service.get().is_none())
                .map(|ip| Hop::Backend(*ip).drops(Flows::ALL)),
        )
        .shown_by(down);
    vec![suspicion]
}

/// Servers may advertise an address that moves among them: one on the nodes' own network that is no Node's.
fn floating_address(view: &View, down: &Probes) -> Option<IpAddr> {
    let may_float = |probe: &ProbeResult| {
        let is_nobodys = view.cluster.peers.get().is_some() && probe.ip().is_some_and(|ip| node_of(view, ip).is_none());
        is_nobodys
            && is_on_the_link(view, probe)
            && matches!(probe.reason(), Some(Reason::Timeout | Reason::Unreachable))
    };
    down.first()?.ip().filter(|_| down.all(may_float))
}

/// A server that is not known to be a Node may be a provider's or long gone, and then has no log to read.
fn next_steps(view: &View, down: &Probes, is_the_last: bool) -> Vec<NextStep> {
    let is_a_node = down.addresses().into_iter().any(|ip| node_of(view, ip).is_some());
    if !is_a_node && !is_the_last {
        return vec![
            compare_with_nodes(),
            step("See whether other nodes reach it.").command("nodenet cluster"),
            step("If they do, check the firewall between this node and that address."),
            step("If none does, ask whoever runs the control plane whether that server should still be listed."),
        ];
    }
    let place = if is_a_node { "On the control-plane node" } else { "Unless a provider runs it, on its machine" };
    let on_its_machine = [
        step(format!("{place}, see whether the API server runs.")).command("crictl ps -a --name kube-apiserver"),
        step("Read its log there.")
            .command("crictl logs --tail 20 \"$(crictl ps -a -q --latest --name kube-apiserver)\""),
        step("If it runs, check the firewall in between."),
    ];
    floating_address(view, down).map(find_holder).into_iter().chain(on_its_machine).collect()
}

/// Where its pods still answer, the way to the node is sound.
fn silent_part(view: &View, node: &str) -> Hop {
    let pods = view.probes.on_node(node).of(&[Peer]).from(Vantage::Pod);
    if pods.all_passed() { Hop::FarHost(Machine::node(node)) } else { Hop::Network(Machine::node(node)) }
}
