//! What joins pods to the world outside: their way out, the node's resolver, and host ports.

use std::time::Duration;

use super::*;

fn resolve_with(sources: &mut Snapshot, nameservers: &str) {
    sources.host.node_resolver = Observed::Present(ResolvConf { nameservers: all(nameservers), ..Default::default() });
}

fn node_resolving_with(nameservers: &str) -> Scripted {
    Scripted::with(|script| {
        script.interval = Duration::from_secs(5);
        resolve_with(&mut script.sources, nameservers);
    })
}

fn only_ever(reports: &[Report], id: &str) -> bool {
    reports.iter().flat_map(ids).all(|given| given == id)
}

fn tries(agent: &Scripted, kind: ProbeKind) -> u32 {
    agent.world.sent.iter().filter(|(id, _)| id.kind == kind).map(|(_, tries)| tries).sum()
}

#[test]
fn pods_that_lose_their_way_out_are_named_within_15_seconds_in_that_family() {
    for (family, delay) in Family::ALL.into_iter().flat_map(|family| (0..10).map(move |delay| (family, delay))) {
        let mut agent = node_resolving_with("192.0.2.53 2001:db8::53").started();
        agent.after(20 + delay);
        agent.fail(Reason::Timeout, move |id| id.kind == NodeResolver && from_a_pod(id) && id.family == Some(family));
        let report = agent.after(15);
        assert_eq!(report.findings.first().map(|finding| &*finding.family), Some(family.label()), "{delay}");
        assert_eq!(sole_finding(report), ("pod-egress-failing".into(), Severity::Critical));
        agent.mend();
        assert_eq!(agent.after(7).verdict, Status::Healthy);
    }
}

#[test]
fn lost_egress_is_named_soon_after_the_resolver_answers_the_host_again() {
    for (pods_got_out, silent_for) in [(true, 2), (true, 50), (false, 2)] {
        let mut agent = node_resolving_with("192.0.2.53");
        let fail_from_pods = |agent: &mut Scripted| {
            agent.fail(Reason::Timeout, |id| id.kind == NodeResolver && from_a_pod(id));
        };
        if pods_got_out {
            agent.after(20);
        }
        agent.fail(Reason::Timeout, |id| id.kind == NodeResolver);
        let host_has_asked =
            |agent: &Scripted| agent.world.sent.keys().any(|id| id.kind == NodeResolver && !from_a_pod(id));
        assert!(agent.run_until(Duration::from_secs(30), host_has_asked));
        agent.after(silent_for);
        agent.mend();
        fail_from_pods(&mut agent);
        assert_eq!(ids(&agent.after(25)), ["pod-egress-failing"], "{pods_got_out} {silent_for}");
    }
}

#[test]
fn pods_that_never_got_out_are_an_outage_only_if_outside_names_fail_too() {
    for (names_fail, severity) in [(true, Severity::Critical), (false, Severity::Warning)] {
        let mut agent = node_resolving_with("192.0.2.53");
        agent.fail(Reason::Timeout, |id| id.kind == NodeResolver && from_a_pod(id));
        agent.fail(Reason::Servfail, move |id| id.kind == DnsUpstream && names_fail);
        assert_eq!(sole_finding(agent.after(15)), ("pod-egress-failing".into(), severity));
    }
}

#[test]
fn an_air_gap_is_quiet_and_cheap() {
    let mut agent = node_resolving_with("192.0.2.53");
    let Canary::Connected { pod, .. } = &mut agent.sources().canary else { unreachable!() };
    present(&mut pod.resolver).search.extend(["a.example", "b.example", "c.example"].map(Into::into));
    agent.fail(Reason::Timeout, |id| id.kind == NodeResolver);
    agent.fail(Reason::Servfail, |id| matches!(id.kind, DnsUpstream | DnsWildcard));
    assert!(only_ever(&agent.during(600), ""));
    assert!(tries(&agent, NodeResolver) < 75 && tries(&agent, DnsWildcard) < 75);
    assert!(agent.report.probes.iter().all(|probe| probe.failed == 0 || probe.informational));
}

#[test]
fn one_nameserver_that_only_the_host_may_ask_is_no_loss_of_egress() {
    let mut agent = node_resolving_with("192.0.2.53 192.0.2.54");
    agent.fail(Reason::Timeout, |id| from_a_pod(id) && id.address == Some(parse("192.0.2.53:53")));
    assert!(only_ever(&agent.during(600), ""));
    assert!(tries(&agent, NodeResolver) < 90, "{}", tries(&agent, NodeResolver));
}

#[test]
fn a_fault_that_stops_all_forwarding_is_not_called_lost_egress() {
    let mut agent = node_resolving_with("192.0.2.53").started();
    agent.fail(Reason::Timeout, forwarded);
    assert!(only_ever(&agent.during(60), "forward-blocked") && ids(&agent.report) == ["forward-blocked"]);
    agent.mend();
    assert!(only_ever(&agent.during(30), "forward-blocked"));
}

#[test]
fn the_nodes_resolver_is_asked_only_with_a_canary_in_a_cluster_and_only_if_it_is_outside() {
    let changes: [fn(&mut Snapshot); 4] = [
        |sources| sources.canary = Canary::Disabled,
        |sources| {
            sources.cluster = Cluster { node: Observed::NotApplicable("no cluster".into()), ..Cluster::default() }
        },
        |sources| sources.settings.probe_egress = false,
        |sources| resolve_with(sources, "127.0.0.53 ::1 169.254.0.53 fe80::1 198.51.100.11 10.96.0.10 0.0.0.0"),
    ];
    for change in changes {
        let mut agent = Scripted::with(|script| {
            resolve_with(&mut script.sources, "192.0.2.53");
            change(&mut script.sources);
        });
        agent.after(60);
        assert_eq!(tries(&agent, NodeResolver), 0);
    }
}

fn dns_pods_exit(agent: &mut Scripted, trouble: &str) {
    let pod = Pod { name: "kube-system/coredns".into(), trouble: Some(trouble.into()), ..Pod::default() };
    agent.sources().cluster.dns_pods = Observed::Present(vec![pod]);
    present(&mut agent.sources().cluster.dns_service).as_mut().unwrap().endpoints = Observed::Present(Vec::new());
    agent.fail(Reason::Refused, |id| id.kind.to_string().starts_with("dns_"));
}

#[test]
fn dns_pods_that_exit_are_a_loop_only_by_a_nameserver_that_dns_never_worked_beside() {
    let cases = [
        ("192.0.2.53", "127.0.0.53", "CrashLoopBackOff (Error)", "dns-forward-loop"),
        ("192.0.2.53", "::1", "Error", "dns-forward-loop"),
        ("192.0.2.53", "10.96.0.10", "Error", "dns-forward-loop"),
        ("192.0.2.53", "127.0.0.53", "ImagePullBackOff", "dns-no-endpoints"),
        ("127.0.0.53", "127.0.0.53", "Error", "dns-no-endpoints"),
    ];
    for (before, after, trouble, id) in cases {
        let mut agent = node_resolving_with(before).started();
        resolve_with(agent.sources(), after);
        assert!(only_ever(&agent.during(20), ""));
        dns_pods_exit(&mut agent, trouble);
        assert_eq!(sole_finding(agent.after(15)), (id.into(), Severity::Critical), "{after} {trouble}");
    }
}

#[test]
fn without_the_loop_plugin_only_outside_names_fail() {
    let mut agent = node_resolving_with("192.0.2.53").started();
    resolve_with(agent.sources(), "127.0.0.1");
    agent.fail(Reason::Servfail, |id| id.kind == DnsUpstream);
    assert_eq!(sole_finding(agent.after(20)), ("dns-forward-loop".into(), Severity::Critical));
}

#[test]
fn a_search_domain_is_blamed_only_while_other_outside_names_resolve() {
    for (upstream_fails_too, id) in [(false, "dns-search-failing"), (true, "dns-upstream-failing")] {
        let mut agent = node_resolving_with("192.0.2.53");
        let Canary::Connected { pod, .. } = &mut agent.sources().canary else { unreachable!() };
        present(&mut pod.resolver).search.push("corp.example".into());
        agent.after(20);
        agent.fail(Reason::Servfail, |id| id.kind == DnsWildcard);
        let mut reports = agent.during(20);
        agent.fail(Reason::Servfail, move |id| id.kind == DnsUpstream && upstream_fails_too);
        reports.extend(agent.during(40));
        assert!(only_ever(&reports, id) && ids(&agent.report) == [id], "{:#?}", agent.report.findings);
    }
}

fn with_host_ports(host_ip: Option<&str>, count: u16, change: fn(&mut Snapshot)) -> Scripted {
    Scripted::with(|script| {
        script.interval = Duration::from_secs(5);
        let port = |n| PortMapping { host_ip: host_ip.map(parse), host_port: 8000 + n, container_port: 80 + n };
        present(&mut script.sources.cluster.pods)[0].host_ports = (0..count).map(port).collect();
        change(&mut script.sources);
    })
}

#[test]
fn a_host_port_that_fails_in_one_family_is_found_among_others() {
    let mut agent = with_host_ports(None, 4, |_| {}).started();
    agent.fail(Reason::Refused, |id| id.address == Some(parse("[fd00:1::11]:8003")));
    let report = agent.after(150);
    assert_eq!(report.findings[0].family, "ipv6");
    assert_eq!(sole_finding(report), ("host-port-failing".into(), Severity::Warning));
    assert!(agent.during(300).iter().all(|report| ids(report) == ["host-port-failing"]));
    agent.mend();
    assert_eq!(agent.after(7).verdict, Status::Healthy);
}

#[test]
fn a_port_that_nothing_listens_behind_is_quiet_and_seldom_tried() {
    let mut agent = with_host_ports(None, 1, |_| {}).started();
    agent.fail(Reason::Refused, |id| matches!(id.kind, HostPort | ContainerPort));
    assert!(only_ever(&agent.during(600), ""));
    assert!((18..=30).contains(&tries(&agent, HostPort)) && tries(&agent, ContainerPort) <= 24);
}

#[test]
fn host_ports_are_left_alone_when_switched_off_or_on_another_machines_address() {
    let switched_off = with_host_ports(None, 1, |sources| sources.settings.probe_host_ports = false);
    for mut agent in [switched_off, with_host_ports(Some("192.0.2.9"), 1, |_| {})] {
        agent.after(130);
        assert_eq!(tries(&agent, HostPort), 0);
    }
}
