//! The ways in which managed platforms and other CNIs differ from the lab.

use std::net::IpAddr;

use super::quiet::stays_quiet;
use super::*;

fn is_query(id: &ProbeId) -> bool {
    matches!(id.kind, DnsService | DnsNameserver | DnsSearch)
}

pub fn dns_service(agent: &mut Scripted) -> &mut Service {
    present(&mut agent.sources().cluster.dns_service).as_mut().unwrap()
}

/// Pods are given this address, which the node itself holds.
pub fn with_nameserver_on_the_node(address: &str) -> Scripted {
    let mut agent = Scripted::healthy();
    let Canary::Connected { pod, .. } = &mut agent.sources().canary else { unreachable!() };
    present(&mut pod.resolver).nameservers = all(address);
    present(&mut agent.sources().host.links).push(link(9, "dns0", "dummy", &format!("{address}/32")));
    agent
}

/// The findings and severities that any report in this time gives.
pub fn all_said(agent: &mut Scripted, seconds: u64) -> Vec<(String, Severity)> {
    let findings = agent.during(seconds).into_iter().flat_map(|report| report.findings);
    let mut said: Vec<_> = findings.map(|finding| (finding.id, finding.severity)).collect();
    said.dedup();
    said
}

pub fn only(id: &str, severity: Severity) -> Vec<(String, Severity)> {
    vec![(id.into(), severity)]
}

pub fn route(agent: &mut Scripted, addresses: &str, destination: &str, gateway: Option<&str>) {
    for address in all::<IpAddr>(addresses) {
        let route =
            Route { destination: parse(destination), gateway: gateway.map(parse), link: Some(2), learnt: false };
        agent.sources().host.routes.insert(address, Observed::Present(RouteLookup::Found(route)));
    }
}

#[test]
fn dns_that_only_the_host_lacks_is_one_warning() {
    let host_only = only("dns-host-unreachable", Severity::Warning);
    for mut agent in [Scripted::healthy(), Scripted::running(), with_nameserver_on_the_node("169.254.20.10")] {
        agent.fail(Reason::Refused, |id| is_query(id) && !from_a_pod(id));
        assert_eq!(all_said(&mut agent, 90), host_only);
    }
    // A policy with only selectors admits the replica's own node.
    let mut agent = Scripted::running();
    agent.lose(Reason::Timeout, 4, |id| is_query(id) && !from_a_pod(id));
    agent.fail(Reason::Timeout, |id| matches!(id.kind, DnsReplica | ReplicaPod) && !from_a_pod(id) && on(id, "w2"));
    assert_eq!(all_said(&mut agent, 90), host_only);
}

#[test]
fn a_host_without_dns_hides_no_outage_and_costs_few_queries() {
    let mut agent = Scripted::healthy();
    agent.fail(Reason::Refused, |id| is_query(id) && !from_a_pod(id));
    agent.after(40);
    agent.world.sent.clear();
    agent.after(60);
    let is_answered =
        |id: &ProbeId| id.kind == DnsReplica || (id.kind.to_string().starts_with("dns") && from_a_pod(id));
    let answered: u32 = agent.world.sent.iter().filter(|(id, _)| is_answered(id)).map(|(_, sent)| sent).sum();
    assert!(answered <= 15 * 60, "{answered} queries in 60 rounds");

    switch_forwarding_off(&mut agent);
    let report = agent.after(15);
    assert_eq!(ids(&report), ["ip-forwarding-off", "dns-host-unreachable"]);
    assert!(!report.findings[1].summary.contains("Other pods can"));
}

#[test]
fn a_host_that_loses_every_service_has_more_than_a_dns_fault() {
    let mut agent = Scripted::running();
    agent.fail(Reason::Timeout, |id| to_cluster_ip(id) && !from_a_pod(id));
    assert_eq!(all_said(&mut agent, 30), only("service-rules-stale", Severity::Critical));
}

#[test]
fn a_mesh_port_that_has_only_ever_passed_tcp_gives_a_note() {
    let udp = |id: &ProbeId| matches!(id.kind, Peer | PeerMtu | CanaryPod) && id.protocol == Protocol::Udp;
    let mut agent = Scripted::healthy();
    agent.fail(Reason::Timeout, move |id| udp(id) && !on(id, "w1"));
    agent.after(3);
    assert!(stays_quiet(&mut agent).notes.iter().any(|note| note.text.contains("allow UDP 9978")));
    agent.fail(Reason::Timeout, |id| id.kind == Peer && from_a_pod(id) && on(id, "cp"));
    assert!(ids(&agent.after(15)).iter().all(|id| *id == "peer-pods-unreachable") && !agent.report.findings.is_empty());

    let mut agent = Scripted::running();
    agent.fail(Reason::Timeout, move |id| udp(id) && !on(id, "w1"));
    assert!(ids(&agent.after(15)).contains(&"peer-pods-unreachable"), "UDP has worked here");

    let mut agent = Scripted::healthy();
    agent.fail(Reason::Timeout, move |id| udp(id) && on(id, "cp") && (from_a_pod(id) || id.kind == CanaryPod));
    assert_eq!(ids(&agent.after(20)), ["peer-pods-unreachable"], "the port is open between the machines");
}

#[test]
fn in_a_vpc_a_silent_subnet_is_no_missing_route() {
    for has_worked in [true, false] {
        let mut agent = Scripted::healthy();
        (agent.network().ipam, agent.network().bridge) = (Ipam::Other("a-vpc-cni".into()), None);
        present(&mut agent.sources().host.links)[0] = link(2, "eth0", "", "198.51.100.11/24 10.244.10.200/24");
        route(&mut agent, "10.244.10.3", "10.244.10.0/24", None);
        route(&mut agent, "10.244.12.2 10.244.12.3", "0.0.0.0/0", Some("10.244.10.1"));
        if has_worked {
            agent = agent.started();
        }
        let is_ipv4 = |id: &ProbeId| id.family == Some(Family::Ipv4);
        agent.fail(Reason::Timeout, move |id| on(id, "w2") && is_ipv4(id) && (id.kind != Peer || from_a_pod(id)));
        assert_eq!(all_said(&mut agent, 30), only("peer-pods-unreachable", Severity::Warning));
        assert!(agent.report.findings[0].advice.to_string().contains("security groups"));
    }
}

#[test]
fn the_only_node_may_hand_out_the_whole_range() {
    let mut agent = Scripted::healthy();
    let Ipam::HostLocal(host_local) = &mut agent.network().ipam else { unreachable!() };
    present(&mut host_local.range_sets)[0] = RangeSet(vec![Range::whole(parse("10.244.0.0/16"))]);
    present(&mut agent.sources().host.links)[1] = link(3, "cni0", "bridge", "10.244.0.1/16 fd00:244:0:11::1/64");
    let peers = std::mem::take(present(&mut agent.sources().cluster.peers));
    dns_service(&mut agent).endpoints = Observed::Present(replica("w1", 11, 2));
    stays_quiet(&mut agent);
    agent.sources().cluster.peers = Observed::Present(peers);
    assert_eq!(ids(&agent.after(5)), ["pool-cidr-mismatch"]);
}

#[test]
fn a_cache_with_nothing_behind_it_is_a_warning_until_it_fails() {
    for cache in ["169.254.20.10", "10.96.0.10"] {
        let mut agent = with_nameserver_on_the_node(cache).started();
        dns_service(&mut agent).endpoints = Observed::Present(Vec::new());
        agent.fail(Reason::Servfail, |id| id.kind == DnsUncached);
        assert_eq!(all_said(&mut agent, 30), only("dns-no-endpoints", Severity::Warning));
        agent.fail(Reason::Servfail, is_query);
        assert_eq!(sole_finding(agent.after(10)), ("dns-no-endpoints".into(), Severity::Critical));
    }
}

#[test]
fn an_empty_dns_service_beside_a_nameserver_with_its_own_source_is_fine() {
    for nameserver in ["169.254.20.10", "10.96.0.10"] {
        let mut agent = with_nameserver_on_the_node(nameserver);
        dns_service(&mut agent).endpoints = Observed::Present(Vec::new());
        stays_quiet(&mut agent);
    }
}

#[test]
fn dns_that_runs_on_the_node_with_no_service() {
    let mut agent = with_nameserver_on_the_node("10.96.0.10");
    agent.sources().cluster.dns_service = Observed::Present(None);
    stays_quiet(&mut agent);
    agent.fail(Reason::Refused, |id| is_query(id) || id.kind == DnsUpstream);
    assert_eq!(all_said(&mut agent, 30), only("dns-node-cache-down", Severity::Critical));
    assert!(!agent.report.findings[0].advice.to_string().contains("kube"));

    let mut agent = with_nameserver_on_the_node("169.254.20.10").started();
    agent.sources().cluster.dns_service = Observed::Present(None);
    agent.fail(Reason::Timeout, is_query);
    agent.fail(Reason::NoReply, |id| is_query(id) && id.protocol == Protocol::Tcp);
    assert_eq!(all_said(&mut agent, 30), only("dns-service-missing", Severity::Critical), "this cache runs");
}

#[test]
fn until_the_api_is_found_the_verdict_is_unknown() {
    let mut agent = Scripted::healthy();
    let known = std::mem::take(&mut agent.sources().cluster);
    agent.sources().cluster.api.stale_since = Some(Uptime(0));
    assert!(agent.during(90).iter().all(|report| report.verdict == Status::Unknown));
    assert!(agent.report.findings[0].advice.to_string().contains("api.addresses"));
    agent.sources().cluster = known;
    assert_eq!(agent.after(10).verdict, Status::Healthy);
}

#[test]
fn only_this_nodes_own_replicas_count() {
    let hint = |agent: &mut Scripted, hints: fn(String) -> Hints| {
        agent.own_node().zone = Some("w1".into());
        for endpoint in present(&mut dns_service(agent).endpoints) {
            endpoint.hints = endpoint.node.clone().map(|node| Box::new(hints(node.into())));
        }
    };
    let ways: [&dyn Fn(&mut Scripted); 3] = [
        &|agent| dns_service(agent).local = true,
        &|agent| hint(agent, |node| Hints { nodes: vec![node.into()], zones: Vec::new() }),
        &|agent| hint(agent, |zone| Hints { nodes: Vec::new(), zones: vec![zone.into()] }),
    ];
    for keep_queries_here in ways {
        let mut agent = Scripted::healthy();
        keep_queries_here(&mut agent);
        agent.fail(Reason::Timeout, |id| id.kind == DnsReplica && on(id, "w2"));
        stays_quiet(&mut agent);
        agent.mend();
        agent.fail(Reason::Servfail, |id| is_query(id) || (id.kind == DnsReplica && on(id, "w1")));
        assert_eq!(agent.after(10).verdict, Status::Failing, "the replica on w2 is of no use to this node");
    }
}

#[test]
fn hints_that_are_partial_or_for_others_are_ignored() {
    let mut sources = healthy();
    let mut service = sources.dns_service().unwrap().clone();
    present(&mut sources.cluster.node).as_mut().unwrap().zone = Some("a".into());
    let mut count_with = |zones: [Option<&str>; 2]| {
        for (endpoint, zone) in present(&mut service.endpoints).iter_mut().step_by(2).zip(zones) {
            endpoint.hints = zone.map(|zone| Box::new(Hints { nodes: Vec::new(), zones: vec![zone.into()] }));
        }
        sources.backends(&service, Family::Ipv4).len()
    };
    let cases = [[Some("a"), Some("b")], [Some("a"), None], [Some("b"), Some("c")]];
    assert_eq!(cases.map(&mut count_with), [1, 2, 2]);
}

#[test]
fn terminating_replicas_get_the_queries_when_none_is_ready() {
    let mut agent = Scripted::running();
    for endpoint in present(&mut dns_service(&mut agent).endpoints) {
        (endpoint.ready, endpoint.draining) = (false, true);
    }
    let service = dns_service(&mut agent).clone();
    assert_eq!(healthy().backends(&service, Family::Ipv4).len(), 2);
    stays_quiet(&mut agent);
    agent.fail(Reason::Timeout, |id| is_query(id) || [DnsUpstream, DnsReplica, ReplicaPod].contains(&id.kind));
    assert_eq!(all_said(&mut agent, 30), only("dns-no-endpoints", Severity::Critical));
}

#[test]
fn no_local_endpoint_is_a_cause() {
    let mut agent = Scripted::running();
    (dns_service(&mut agent).local, dns_service(&mut agent).endpoints) =
        (true, Observed::Present(replica("w2", 12, 2)));
    agent.fail(Reason::Timeout, |id| is_query(id) || id.kind == DnsUpstream);
    assert_eq!(all_said(&mut agent, 30), only("dns-no-local-endpoint", Severity::Critical));
}

#[test]
fn without_service_cidrs_the_cluster_ips_stand_in() {
    let mut agent = with_nameserver_on_the_node("10.96.0.10");
    agent.sources().cluster.service_cidrs = Observed::NotApplicable("not served".into());
    assert!(stays_quiet(&mut agent).notes.iter().any(|note| note.text.contains("no ServiceCIDRs")));
    present(&mut agent.sources().host.links).push(link(4, "eth1", "", "10.96.0.77/24"));
    assert_eq!(ids(&agent.after(5)), ["cidr-overlap"]);
}

#[test]
fn an_external_address_gives_the_node_its_second_family() {
    let mut agent = Scripted::healthy();
    agent.own_node().outer_addresses = agent.own_node().addresses.split_off(1);
    stays_quiet(&mut agent);
}

#[test]
fn permanent_neighbours_fill_no_table() {
    let mut agent = Scripted::healthy();
    let table = &mut present(&mut agent.sources().host.neighbour_tables)[0];
    (table.entries, table.exempt) = (2000, 1900);
    stays_quiet(&mut agent);
    present(&mut agent.sources().host.neighbour_tables)[0].entries = 2900;
    assert_eq!(ids(&agent.after(5)), ["neighbour-table-full"]);
}

#[test]
fn an_insert_clash_is_no_drop_for_lack_of_room() {
    let mut agent = Scripted::running();
    let mut count = |dropped, clashes| {
        let table = Conntrack { entries: 850, limit: 1000, dropped: Some(dropped), insert_failed: Some(clashes) };
        agent.sources().host.conntrack = Observed::Present(table);
        sole_finding(agent.after(4)).1
    };
    assert_eq!([count(0, 50), count(7, 57), count(9, 57)], [Severity::Warning, Severity::Warning, Severity::Critical]);
}

#[test]
fn a_cni_may_switch_forwarding_on_for_its_own_links_alone() {
    let mut agent = Scripted::healthy();
    present(&mut agent.sources().host.links).push(link(7, "genev_sys_6081", "geneve", "192.0.2.9/32"));
    for key in ["ipv4.ip_forward", "ipv6.conf.all.forwarding", "ipv4.conf.genev_sys_6081.forwarding"] {
        agent.sysctl(&format!("net.{key}"), 0);
    }
    for name in ["eth0", "cni0"] {
        agent.sysctl(&format!("net.ipv4.conf.{name}.forwarding"), 1);
        agent.sysctl(&format!("net.ipv6.conf.{name}.force_forwarding"), 1);
    }
    stays_quiet(&mut agent);
    agent.fail(Reason::Timeout, |id| forwarded(id) && id.family == Some(Family::Ipv4));
    assert_eq!(all_said(&mut agent, 20), only("forward-blocked", Severity::Critical));

    agent.mend();
    agent.sysctl("net.ipv6.conf.cni0.force_forwarding", 0);
    assert!(agent.after(30).findings[0].advice.to_string().contains("net.ipv6.conf.cni0.force_forwarding"));
}

#[test]
fn hairpin_advice_names_a_bridge_only_where_there_is_one() {
    let mut agent = Scripted::with(|script| network(&mut script.sources).bridge = None).started();
    agent.fail(Reason::Timeout, |id| id.kind == CanaryService && from_a_pod(id));
    let report = agent.after(10);
    assert!(!report.findings[0].advice.to_string().contains("bridge"));
    assert_eq!(sole_finding(report).0, "hairpin-off");
}

#[test]
fn kube_proxy_may_take_a_while_over_a_new_canary() {
    let mut agent = Scripted::running();
    let Canary::Connected { pod, .. } = &mut agent.sources().canary else { unreachable!() };
    pod.age_seconds = 20;
    agent.fail(Reason::Refused, |id| id.kind == CanaryService);
    assert_eq!(all_said(&mut agent, 14), []);
    assert_eq!(all_said(&mut agent, 15), only("service-rules-stale", Severity::Critical));
}

#[test]
fn a_proxys_dummy_link_is_no_dns_cache() {
    for (name, addresses) in [("kube-dummy-if", "10.96.0.10/32"), ("svc0", "10.96.0.1/32 10.96.0.10/32")] {
        let mut agent = Scripted::running();
        present(&mut agent.sources().host.links).push(link(4, name, "dummy", addresses));
        agent.fail(Reason::Refused, to_cluster_ip);
        assert_eq!(all_said(&mut agent, 20), only("service-rules-stale", Severity::Critical), "{name}");
    }
}

#[test]
fn services_that_have_worked_without_kube_proxy_do_not_miss_it() {
    let mut agent = Scripted::healthy();
    agent.fail(Reason::Refused, |id| id.kind == KubeProxy);
    stays_quiet(&mut agent);
    agent.fail(Reason::Timeout, to_cluster_ip);
    assert_eq!(all_said(&mut agent, 20), only("service-rules-stale", Severity::Critical));
    assert!(!agent.report.findings[0].advice.to_string().contains("k8s-app=kube-proxy"));
}

#[test]
fn a_default_install_says_which_preset_it_needs() {
    let mut agent = Scripted::healthy();
    agent.sources().cni.config = Observed::Present(CniConfig::Missing { folder: "/etc/cni/net.d".into() });
    agent.own_node().preset = Some("k3s".into());
    let report = agent.after(10);
    assert!(report.findings[0].advice.to_string().contains("platform=k3s"), "{:#?}", report.findings);
}

/// Pods get nothing from the DNS Service's IPv4 address, which the node does not hold.
fn without_the_dns_address(held: &str) -> Report {
    let mut agent = Scripted::running();
    present(&mut agent.sources().host.links).push(link(4, "kube-ipvs0", "dummy", "10.96.0.1/32"));
    route(&mut agent, "10.96.0.1 10.96.0.10", "0.0.0.0/0", Some("198.51.100.1"));
    agent.sources().host.routes.insert(parse(held), Observed::Present(RouteLookup::Local));
    agent.fail(Reason::Timeout, |id| {
        let is_to_dns = to_cluster_ip(id) && !matches!(id.kind, ApiService | CanaryService);
        is_to_dns && id.vantage == Vantage::Pod && id.family != Some(Family::Ipv6)
    });
    agent.after(15)
}

#[test]
fn in_ipvs_mode_a_cluster_ip_that_the_node_does_not_hold_is_no_blocked_port() {
    let report = without_the_dns_address("10.96.0.1");
    assert_eq!(ids(&report), ["service-rules-stale"]);
    assert!(report.findings[0].evidence.iter().any(|line| line.starts_with("10.96.0.10 is missing from kube-ipvs0")));
    let report = without_the_dns_address("10.96.9.9");
    assert_eq!(ids(&report), ["service-rules-stale"]);
    assert!(!report.findings[0].evidence.iter().any(|line| line.contains("kube-ipvs0")), "the link is a leftover");
}
