//! Rules, tunnels, filters and claims: when each is named, and when something that looks like it is not.

use super::*;

const W2_PODS: [&str; 2] = ["10.244.12.2", "10.244.12.3"];

fn to_w2s_pods(id: &ProbeId) -> bool {
    id.address.is_some_and(|address| W2_PODS.contains(&&*address.ip().to_string()))
}

fn add_link(agent: &mut Scripted, link: Link) {
    present(&mut agent.sources().host.links).push(link);
}

fn route(range: &str, link: u32) -> Route {
    Route { destination: parse(range), gateway: None, link: Some(link), learnt: false }
}

fn route_w2s_pods(agent: &mut Scripted, range: &str, link: u32) {
    for pod in W2_PODS {
        agent.sources().host.routes.insert(parse(pod), Observed::Present(RouteLookup::Found(route(range, link))));
    }
}

fn divert_w2s_pods(agent: &mut Scripted, link: u32) {
    route_w2s_pods(agent, "10.244.0.0/16", link);
    let diversion = |pod, vantage| Diversion {
        vantage,
        address: parse(pod),
        priority: 99,
        rule: "from all lookup 52".into(),
        for_one_pod: false,
        table: Some(52),
        taken: Some(route("10.244.0.0/16", link)),
        main: route("10.244.12.0/24", 2),
    };
    let diversions = W2_PODS.into_iter().flat_map(|pod| [Vantage::Host, Vantage::Pod].map(|from| diversion(pod, from)));
    agent.sources().host.routing.diversions = Observed::Present(diversions.collect());
}

/// w2's pods have answered through vx0.
fn on_an_overlay() -> Scripted {
    let mut agent = Scripted::healthy();
    let vxlan = Some(Vxlan { port: 8472, ..Vxlan::default() });
    add_link(&mut agent, Link { vxlan, ..link(9, "vx0", "vxlan", "10.244.11.0/32") });
    route_w2s_pods(&mut agent, "10.244.12.0/24", 9);
    agent.after(5);
    agent.started()
}

fn peer<'a>(agent: &'a mut Scripted, name: &str) -> &'a mut Node {
    let mut peers = present(&mut agent.sources().cluster.peers).iter_mut().map(|peer| &mut peer.node);
    peers.find(|node| node.name == name).unwrap()
}

fn says(report: &Report, text: &str) -> bool {
    report.findings.iter().flat_map(|finding| &finding.evidence).any(|line| line.contains(text))
}

#[test]
fn a_rule_is_named_only_if_pods_never_answered_by_its_tunnel() {
    for (had_worked, expected) in [(false, "route-diverted"), (true, "peer-pods-unreachable")] {
        let mut agent = Scripted::running();
        add_link(&mut agent, link(9, "wg0", "wireguard", "100.64.0.1/32"));
        divert_w2s_pods(&mut agent, 9);
        if had_worked {
            assert_eq!(agent.after(5).verdict, Status::Healthy);
        }
        agent.fail(Reason::Timeout, to_w2s_pods);
        assert_eq!(ids(&agent.after(10)), [expected]);
    }
}

#[test]
fn a_rule_that_lets_some_probes_through_is_not_the_cause() {
    let mut agent = Scripted::running();
    add_link(&mut agent, link(9, "eth1", "", "100.64.0.1/32"));
    divert_w2s_pods(&mut agent, 9);
    agent.fail(Reason::Timeout, |id| id.kind == DnsReplica && to_w2s_pods(id));
    let report = agent.after(10);
    assert!(!report.findings.is_empty() && !ids(&report).contains(&"route-diverted"), "{:?}", ids(&report));
}

#[test]
fn a_diversion_stays_open_while_the_rules_cannot_be_read() {
    let mut agent = Scripted::running();
    divert_w2s_pods(&mut agent, 3);
    agent.fail(Reason::Timeout, to_w2s_pods);
    assert_eq!(ids(&agent.after(10)), ["route-diverted"]);
    agent.sources().host.routing.diversions = Observed::Unknown("no answer".into());
    let report = agent.after(10);
    assert_eq!((ids(&report), report.findings[0].unverifiable), (vec!["route-diverted"], true));
    agent.mend();
    assert_eq!(agent.after(10).verdict, Status::Healthy);
}

#[test]
fn a_tunnel_that_is_gone_is_named_from_memory_and_a_silent_one_by_its_port() {
    let mut agent = on_an_overlay();
    agent.fail(Reason::Timeout, to_w2s_pods);
    let report = agent.after(10);
    assert!(ids(&report) == ["peer-pods-unreachable"] && says(&report, "vx0 (VXLAN, UDP port 8472)"));
    present(&mut agent.sources().host.links).pop();
    route_w2s_pods(&mut agent, "0.0.0.0/0", 2);
    let report = agent.after(10);
    assert!(ids(&report) == ["tunnel-down"] && says(&report, "vx0 is gone"), "{:#?}", report.findings);
}

#[test]
fn what_an_earlier_cni_left_on_the_nodes_says_nothing_of_the_tunnel() {
    let end = |byte, vni| TunnelEnd { family: Family::Ipv4, mac: Mac::of(&[byte; 6]), address: None, vni };
    let (flannels, right, wrong) = (end(8, Some(1)), end(2, None), end(4, None));
    for (published, expected) in [
        (vec![flannels.clone()], "peer-pods-unreachable"),
        (vec![flannels.clone(), right.clone()], "peer-pods-unreachable"),
        (vec![flannels.clone(), wrong], "tunnel-entry-wrong"),
        (vec![end(8, Some(4096))], "tunnel-entry-wrong"),
    ] {
        let mut agent = on_an_overlay();
        present(&mut agent.sources().host.links).last_mut().unwrap().vxlan.as_mut().unwrap().vni = Some(4096);
        (agent.own_node().tunnel_ends, peer(&mut agent, "w2").tunnel_ends) = (vec![end(6, Some(1))], published);
        let (next_hop, mac, remote) = (parse("10.244.12.0"), Some(right.mac.clone()), Some(parse("198.51.100.12")));
        let entries = Observed::Present(TunnelEntries { next_hop, mac, remote, floods: false });
        agent.sources().host.routing.tunnel_entries.extend(W2_PODS.map(|pod| (parse(pod), entries.clone())));
        agent.fail(Reason::Timeout, to_w2s_pods);
        assert_eq!(ids(&agent.after(10)), [expected]);
    }
}

#[test]
fn a_service_that_loses_its_share_across_a_tunnel_has_offload_for_a_suspect() {
    let mut agent = on_an_overlay();
    agent.lose(Reason::Timeout, 4, |id| id.kind == DnsService && !from_a_pod(id) && id.family == Some(Family::Ipv4));
    let report = agent.after(30);
    assert!(ids(&report) == ["dns-lossy"] && says(&report, "ethtool --show-offload vx0"), "{:#?}", report.findings);
}

#[test]
fn the_reverse_path_filter_is_blamed_only_for_drops_that_came_with_the_loss() {
    for (usual, is_blamed) in [(0, true), (5, false)] {
        let mut agent = Scripted::healthy();
        route_w2s_pods(&mut agent, "10.244.12.0/24", 2);
        agent.sources().host.routing.strict_links = vec!["eth0".into(), "eth1".into()];
        let mut drops = 0;
        let mut run = |agent: &mut Scripted, seconds, rate| {
            for _ in 0..seconds {
                drops += rate;
                agent.sources().host.routing.reverse_path_drops = Observed::Present(drops);
                agent.after(1);
            }
        };
        run(&mut agent, 60, usual);
        assert_eq!(agent.report.verdict, Status::Healthy);
        agent.fail(Reason::Timeout, to_w2s_pods);
        for _ in 0..6 {
            run(&mut agent, 15, 5);
            assert_eq!(ids(&agent.report), [if is_blamed { "rp-filter-drops" } else { "peer-pods-unreachable" }]);
        }
    }
}

#[test]
fn a_new_mac_is_a_failover_while_the_peer_answers_and_another_machine_when_it_stops() {
    let answer = |agent: &mut Scripted, last| {
        agent.sources().host.routing.neighbours.insert(parse("198.51.100.12"), Mac::of(&[2, 0, 0, 0, 0, last]));
    };
    let cut_off = |id: &ProbeId| on(id, "w2") && id.family == Some(Family::Ipv4);
    for (pause, expected) in [(0, "node-address-duplicate"), (30, "peer-node-unreachable")] {
        let mut agent = Scripted::healthy();
        answer(&mut agent, 1);
        let mut agent = agent.started();
        answer(&mut agent, 2);
        assert!(agent.during(pause).iter().all(|report| report.findings.is_empty()));
        agent.fail(Reason::Timeout, cut_off);
        assert_eq!(ids(&agent.after(10)), [expected]);
        assert_eq!(ids(&agent.after(120)), [expected]);
    }
}

#[test]
fn a_peer_that_has_answered_with_a_mac_for_each_family_is_no_impostor() {
    let mut agent = Scripted::healthy();
    for (address, last) in [("198.51.100.10", 1), ("198.51.100.12", 2), ("fd00:1::12", 3)] {
        agent.sources().host.routing.neighbours.insert(parse(address), Mac::of(&[2, 0, 0, 0, 0, last]));
    }
    let mut fresh = Scripted::with(|script| script.sources = agent.sources().clone());
    let mut agent = agent.started();
    for (agent, expected) in [(&mut agent, "peer-node-unreachable"), (&mut fresh, "node-address-duplicate")] {
        agent.fail(Reason::Timeout, |id| on(id, "w2") && id.family == Some(Family::Ipv4));
        assert_eq!(ids(&agent.after(15)), [expected]);
    }
}

#[test]
fn two_nodes_with_one_address_wait_for_the_old_one_to_turn_not_ready() {
    let mut agent = Scripted::running();
    peer(&mut agent, "w2").addresses[1] = parse("fd00:1::10");
    // Nothing shows that it is still switched on.
    let peers = present(&mut agent.sources().cluster.peers).iter_mut();
    peers.filter(|peer| peer.node.name == "w2").for_each(|peer| peer.canary_addresses.clear());
    assert_eq!(ids(&agent.after(50)), [""; 0]);
    assert_eq!(sole_finding(agent.after(15)), ("node-address-duplicate".into(), Severity::Warning));
}

#[test]
fn overlapping_pod_cidrs_matter_only_where_the_ipam_uses_them() {
    let mut agent = Scripted::running();
    peer(&mut agent, "w2").pod_cidrs[0] = parse("10.244.10.128/25");
    let report = agent.after(6);
    assert_eq!((ids(&report), report.findings[0].subject.as_str()), (vec!["pod-cidr-duplicate"], "cp,w2"));
    agent.network().ipam = Ipam::Other("calico-ipam".into());
    assert!(!ids(&agent.after(6)).contains(&"pod-cidr-duplicate"));
}

#[test]
fn a_deleted_bridge_is_named_once_pods_feel_it() {
    let mut agent = Scripted::running();
    present(&mut agent.sources().host.links).pop();
    assert_eq!(ids(&agent.after(5)), [""; 0]);
    agent.fail(Reason::Timeout, |id| from_a_pod(id) || on(id, "w1") || id.kind == CanaryService);
    assert_eq!(sole_finding(agent.after(10)), ("pod-bridge-down".into(), Severity::Critical));
}
