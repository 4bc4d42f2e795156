//! Addresses that lead to the wrong place: a leftover API endpoint, a node's address on another, old Service rules.

use std::net::IpAddr;

use super::*;

const GONE: &str = "198.51.100.59";

fn is_to(id: &ProbeId, ip: &str) -> bool {
    id.address.is_some_and(|address| address.ip() == parse::<IpAddr>(ip))
}

fn peer<'a>(agent: &'a mut Scripted, name: &str) -> &'a mut Node {
    present(&mut agent.sources().cluster.peers)
        .iter_mut()
        .map(|peer| &mut peer.node)
        .find(|it| it.name == name)
        .unwrap()
}

fn list_a_second_server(agent: &mut Scripted, owner: Option<Node>) {
    let cluster = &mut agent.sources().cluster;
    cluster.api.servers.push((parse::<IpAddr>(GONE), 6443).into());
    cluster.owners.nodes.insert(parse(GONE), owner);
}

fn silence_it(agent: &mut Scripted) {
    agent.fail(Reason::Timeout, |id| is_to(id, GONE));
    agent.lose(Reason::Timeout, 4, |id| id.kind == ApiService && id.protocol == Protocol::Tcp);
}

fn make_local(agent: &mut Scripted, name: &str, address: &str) {
    let host = &mut agent.sources().host;
    present(&mut host.links).push(link(9, name, "dummy", address));
    host.routes.insert(parse(address), Observed::Present(RouteLookup::Local));
}

/// The one finding that every report from the first with any has.
fn steady_finding(agent: &mut Scripted, seconds: u64) -> Finding {
    let reports = agent.during(seconds);
    let finding = agent.report.findings.first().expect("a finding").clone();
    for report in reports.iter().skip_while(|report| report.findings.is_empty()) {
        assert_eq!(ids(report), [&finding.id], "{:#?}", report.findings);
    }
    finding
}

#[test]
fn an_endpoint_that_no_node_has_is_stale_until_it_is_unlisted() {
    let mut agent = Scripted::running();
    list_a_second_server(&mut agent, None);
    agent.after(3);
    silence_it(&mut agent);
    let finding = steady_finding(&mut agent, 40);
    assert_eq!((&*finding.id, finding.severity), ("apiserver-endpoint-stale", Severity::Warning));
    assert!(finding.summary.contains(GONE) && !finding.advice.to_string().contains("logs"), "{finding:#?}");
    agent.sources().cluster.api.servers.pop();
    agent.mend();
    assert_eq!(agent.after(15).verdict, Status::Healthy);
}

#[test]
fn a_silent_server_that_may_exist_is_only_unreachable() {
    let unreachable = |owner: Option<Node>, change: fn(&mut Scripted)| {
        let mut agent = Scripted::running();
        list_a_second_server(&mut agent, owner);
        change(&mut agent);
        agent.after(10);
        silence_it(&mut agent);
        let finding = steady_finding(&mut agent, 25);
        assert_eq!(finding.id, "apiserver-unreachable");
        finding.advice.to_string()
    };
    assert!(unreachable(Some(Node { ready: false, ..node("cp2", 59) }), |_| {}).contains("crictl logs"));
    let managed = unreachable(None, |agent| peer(agent, "cp").addresses = node("cp", 20).addresses);
    let answers_arp = unreachable(None, |agent| {
        agent.sources().host.routing.neighbours.insert(parse(GONE), Mac::of(&[2; 6]));
    });
    assert!(!managed.contains("crictl") && !answers_arp.contains("crictl"), "{managed}");
}

#[test]
fn a_peers_address_on_the_proxys_link_is_a_services_also_once_it_is_no_peer() {
    for address in ["198.51.100.12", "fd00:1::12"] {
        let mut agent = Scripted::running();
        make_local(&mut agent, "kube-ipvs0", address);
        agent.sources().cluster.owners.services.insert(parse(address), "shop/front".into());
        let finding = steady_finding(&mut agent, 20);
        assert_eq!((&*finding.id, &*finding.subject), ("service-takes-node-address", "w2"));
        assert!(finding.summary.starts_with("The Service shop/front has taken w2's"), "{finding:#?}");

        let cluster = &mut agent.sources().cluster;
        present(&mut cluster.peers).pop();
        cluster.owners.nodes.insert(parse(address), Some(Node { ready: false, ..node("w2", 12) }));
        assert_eq!(steady_finding(&mut agent, 20).id, finding.id);
        let host = &mut agent.sources().host;
        present(&mut host.links).pop();
        host.routes.clear();
        assert_eq!(agent.after(5).verdict, Status::Healthy);
    }
}

#[test]
fn the_api_servers_address_is_taken_whether_or_not_it_is_a_node() {
    for subject in ["cp", ""] {
        let mut agent = Scripted::running();
        if subject.is_empty() {
            present(&mut agent.sources().cluster.peers).remove(0);
        }
        make_local(&mut agent, "kube-ipvs0", "198.51.100.10");
        agent.fail(Reason::Refused, |id| id.kind.is_to_the_api());
        let finding = steady_finding(&mut agent, 30);
        assert_eq!((&*finding.id, &*finding.subject), ("service-takes-node-address", subject));
    }
}

#[test]
fn the_node_that_is_taken_blames_the_service_only_while_it_is_cut_off() {
    let mut agent = Scripted::running();
    make_local(&mut agent, "kube-ipvs0", "198.51.100.11");
    assert_eq!(agent.after(20).verdict, Status::Healthy);
    agent.fail(Reason::Timeout, |id| {
        id.family == Some(Family::Ipv4) && (on(id, "cp") || on(id, "w2") || id.kind == ApiService)
    });
    let finding = steady_finding(&mut agent, 30);
    assert_eq!((&*finding.id, &*finding.subject), ("service-takes-node-address", "w1"));
}

#[test]
fn a_peers_address_on_another_link_is_a_duplicate_and_a_second_address_is_not() {
    let mut agent = Scripted::running();
    peer(&mut agent, "w2").addresses.push(parse("172.17.0.1"));
    make_local(&mut agent, "virbr0", "172.17.0.1");
    assert_eq!(agent.after(90).verdict, Status::Healthy);
    make_local(&mut agent, "lo", "198.51.100.12");
    let finding = steady_finding(&mut agent, 15);
    assert_eq!((&*finding.id, &*finding.subject), ("node-address-duplicate", "w2"));
}

#[test]
fn running_nodes_that_publish_one_address_are_one_fault_at_once() {
    let cases = [(&["cp", "w2"][..], ""), (&["w2"], "w1,w2")];
    for ((others, subject), (place, shared)) in cases.into_iter().zip([(0, "10.0.2.15"), (1, "fd00:2::15")]) {
        let mut agent = Scripted::running();
        make_local(&mut agent, "nat0", shared);
        agent.own_node().addresses[place] = parse(shared);
        others.iter().for_each(|name| peer(&mut agent, name).addresses[place] = parse(shared));
        let finding = steady_finding(&mut agent, 15);
        assert_eq!((&*finding.id, &*finding.subject), ("node-address-duplicate", subject));
        assert_eq!(finding.severity, Severity::Critical);
        let mut to_it = agent.report.probes.iter().filter(|probe| probe.probe == Peer && probe.target.contains(shared));
        assert!(to_it.clone().count() > 0 && to_it.all(|probe| probe.failed == probe.sent));
    }
}

#[test]
fn a_cluster_ip_that_fails_alone_is_the_rules_for_whichever_packets() {
    type Lost = fn(&ProbeId) -> bool;
    let cases: [(Lost, &str, Severity); 7] = [
        (|id| is_to(id, "10.96.0.10") && from_a_pod(id), "fails for pods on", Severity::Critical),
        (|id| is_to(id, "fd00:96::a") && from_a_pod(id), "fails for pods on", Severity::Critical),
        (|id| is_to(id, "10.96.0.1") && from_a_pod(id), "fails for pods on", Severity::Critical),
        (|id| id.kind.traits().aim == Aim::ClusterIp && from_a_pod(id), "fails for pods on", Severity::Critical),
        (|id| is_to(id, "10.96.0.10") && !from_a_pod(id), "fails for the host on", Severity::Warning),
        (|id| is_to(id, "10.96.0.10") && id.protocol == Protocol::Udp, "fails over UDP on", Severity::Critical),
        (|id| is_to(id, "10.96.0.10") && id.protocol == Protocol::Tcp, "fails over TCP on", Severity::Warning),
    ];
    for (lost, words, severity) in cases {
        let mut agent = Scripted::running();
        agent.after(10);
        agent.fail(Reason::Timeout, lost);
        let finding = steady_finding(&mut agent, 15);
        assert_eq!((&*finding.id, finding.severity), ("service-rules-stale", severity), "{finding:#?}");
        assert!(finding.summary.contains(words), "{words}: {finding:#?}");
        agent.mend();
        assert_eq!(agent.after(15).verdict, Status::Healthy);
    }
}
