//! A DNS cache on the node, as a pod or as a daemon of the host.

use super::platforms::{all_said, dns_service, only, with_nameserver_on_the_node};
use super::*;

const CACHE: &str = "169.254.20.10";

fn at_the_cache(id: &ProbeId) -> bool {
    id.address.is_some_and(|address| address.ip() == parse::<std::net::IpAddr>(CACHE))
}

fn is_not_remembered(id: &ProbeId) -> bool {
    at_the_cache(id) && matches!(id.kind, DnsUncached | DnsLookup | DnsWildcard)
}

fn cached() -> Scripted {
    let mut agent = with_nameserver_on_the_node(CACHE);
    assert_eq!(all_said(&mut agent, 15), []);
    agent
}

#[test]
fn the_advice_names_a_pod_only_where_there_is_one() {
    let advice = |pod: Option<&str>| {
        let mut agent = cached();
        let pod = pod.map(|name| Pod { name: name.into(), host_network: true, ..Pod::default() });
        present(&mut agent.sources().cluster.pods).extend(pod);
        agent.fail(Reason::Refused, |id| at_the_cache(id) || id.kind == DnsSearch);
        assert_eq!(all_said(&mut agent, 15), only("dns-node-cache-down", Severity::Critical));
        agent.report.findings[0].advice.to_string()
    };
    assert!(advice(Some("kube-system/nodelocaldns-x")).contains("describe pod -n kube-system nodelocaldns-x"));
    for pod in [None, Some("kube-system/kube-proxy-x"), Some("shop/dns")] {
        assert!(!advice(pod).contains("kubectl"), "{pod:?}");
    }
}

#[test]
fn a_cache_that_lives_on_its_memory_is_cut_off_and_the_upstream_is_not_blamed() {
    let mut agent = cached();
    agent.fail(Reason::Timeout, is_not_remembered);
    assert_eq!(all_said(&mut agent, 30), only("dns-node-cache-cut-off", Severity::Warning));
    agent.fail(Reason::Servfail, |id| at_the_cache(id) || id.kind == DnsSearch);
    assert_eq!(sole_finding(agent.after(15)), ("dns-node-cache-cut-off".into(), Severity::Critical));
    agent.mend();
    assert_eq!(agent.after(15).verdict, Status::Healthy);
}

#[test]
fn a_cache_is_not_blamed_for_what_the_replicas_fail_too() {
    let mut agent = cached();
    agent.fail(Reason::Servfail, |id| id.kind == DnsUncached);
    assert_eq!(all_said(&mut agent, 30), []);

    let mut agent = cached();
    dns_service(&mut agent).endpoints = Observed::Present(Vec::new());
    agent.fail(Reason::Timeout, is_not_remembered);
    assert_eq!(all_said(&mut agent, 30), only("dns-no-endpoints", Severity::Warning));
}

#[test]
fn a_host_without_cluster_dns_cuts_its_cache_off() {
    let mut agent = cached();
    let to_dns_pods = |id: &ProbeId| matches!(id.kind, DnsService | DnsReplica | ReplicaPod);
    agent.fail(Reason::Timeout, move |id| is_not_remembered(id) || (to_dns_pods(id) && !from_a_pod(id)));
    assert_eq!(sole_finding(agent.after(30)), ("dns-node-cache-cut-off".into(), Severity::Warning));
    assert!(agent.report.findings[0].advice.to_string().contains("firewall"));
}

#[test]
fn a_cache_that_waits_for_its_upstream_has_no_blocked_port() {
    let mut agent = cached();
    agent.fail(Reason::Timeout, is_not_remembered);
    agent.after(5);
    agent.fail(Reason::Timeout, |id| at_the_cache(id) && id.protocol == Protocol::Tcp);
    assert_eq!(all_said(&mut agent, 30), only("dns-node-cache-cut-off", Severity::Warning));
}

#[test]
fn remembered_outside_names_do_not_hide_a_dead_resolver() {
    let mut agent = cached();
    agent.fail(Reason::Timeout, |id| matches!(id.kind, DnsLookup | DnsWildcard | NodeLookup | NodeResolver));
    assert_eq!(all_said(&mut agent, 45), only("dns-upstream-failing", Severity::Critical));
    assert!(agent.report.findings[0].advice[0].text.contains("listens on port 53"));
}

#[test]
fn a_cache_that_closes_connections_gets_no_bursts_of_them() {
    let mut agent = cached();
    let is_connection = |id: &ProbeId| at_the_cache(id) && id.protocol == Protocol::Tcp;
    agent.lose(Reason::NoReply, 7, is_connection);
    agent.after(10);
    let mut probes = agent.engine.snapshot().probes.iter().filter(|probe| is_connection(&probe.id)).peekable();
    assert!(probes.peek().is_some() && probes.all(|probe| probe.sent <= 2));
}

#[test]
fn a_cache_that_waits_and_gives_up_by_turns_stays_cut_off_until_it_dies() {
    let is_asked = |id: &ProbeId| at_the_cache(id) || id.kind == DnsSearch;
    let mut agent = cached();
    agent.fail(Reason::Servfail, is_asked);
    agent.after(10);
    for _ in 0..2 {
        agent.fail(Reason::Timeout, is_asked);
        agent.fail(Reason::NoReply, |id| at_the_cache(id) && id.protocol == Protocol::Tcp);
        assert_eq!(all_said(&mut agent, 15), only("dns-node-cache-cut-off", Severity::Critical));
        agent.fail(Reason::Servfail, is_asked);
        assert_eq!(all_said(&mut agent, 5), only("dns-node-cache-cut-off", Severity::Critical));
    }
    agent.fail(Reason::Refused, is_asked);
    assert_eq!(ids(&agent.after(10)), ["dns-node-cache-down"]);
}
