//! Faults that need a machine-wide setting, another platform, or more patience than a cluster test has.

use std::collections::BTreeSet;
use std::time::Duration;

use nodenet_core::diagnose::examine;

use super::*;

#[test]
fn conntrack_warns_from_80_percent_and_is_critical_while_it_drops() {
    let mut agent = Scripted::running();
    present(&mut agent.sources().host.conntrack).entries = 799;
    assert_eq!(agent.after(3).verdict, Status::Healthy);
    present(&mut agent.sources().host.conntrack).entries = 800;
    assert_eq!(sole_finding(agent.after(3)), ("conntrack-full".into(), Severity::Warning));
    present(&mut agent.sources().host.conntrack).dropped = Some(5);
    assert_eq!(sole_finding(agent.after(1)), ("conntrack-full".into(), Severity::Critical));
    assert_eq!(sole_finding(agent.after(25)), ("conntrack-full".into(), Severity::Warning));
}

#[test]
fn a_full_conntrack_table_without_counters_explains_lost_probes() {
    let mut agent = Scripted::running();
    agent.sources().host.conntrack = Observed::Present(Conntrack { entries: 1000, limit: 1000, ..Default::default() });
    agent.lose(Reason::Timeout, 3, |_| true);
    assert_eq!(sole_finding(agent.after(30)), ("conntrack-full".into(), Severity::Critical));
}

#[test]
fn the_neighbour_table_warns_near_its_limit_and_is_critical_while_it_overflows() {
    let mut agent = Scripted::running();
    present(&mut agent.sources().host.neighbour_tables)[0].entries = 1000;
    assert_eq!(sole_finding(agent.after(3)), ("neighbour-table-full".into(), Severity::Warning));
    present(&mut agent.sources().host.neighbour_tables)[0].table_fulls = 7;
    agent.fail(Reason::Timeout, |id| on(id, "w2") && id.family == Some(Family::Ipv4));
    assert_eq!(sole_finding(agent.after(5)), ("neighbour-table-full".into(), Severity::Critical));
}

#[test]
fn lossy_dns_quotes_rising_insert_failures() {
    let mut agent = Scripted::running();
    agent.lose(Reason::Timeout, 2, |id| (id.kind, id.protocol) == (DnsService, Protocol::Udp));
    assert_eq!(agent.after(10).verdict, Status::Healthy);
    present(&mut agent.sources().host.conntrack).insert_failed = Some(41);
    let report = agent.after(5);
    assert_eq!(ids(&report), ["dns-lossy"]);
    assert!(report.findings[0].summary.contains("About 26%"));
    assert!(report.findings[0].evidence.iter().any(|line| line.contains("insert_failed is rising, now 41")));
}

#[test]
fn with_cilium_failing_cluster_ips_are_not_blamed_on_kube_proxy() {
    for (plugin, expected) in [("cilium-cni", "service-rules-stale"), ("bridge", "kube-proxy-down")] {
        let mut agent = Scripted::healthy();
        agent.network().plugin = plugin.into();
        agent.fail(Reason::Refused, |id| id.kind == KubeProxy);
        agent.fail(Reason::Timeout, to_cluster_ip);
        assert_eq!(ids(&agent.after(15)), [expected]);
    }
}

#[test]
fn one_of_three_api_servers_is_a_warning() {
    for (reason, expected) in [(Reason::Refused, "apiserver-unreachable"), (Reason::Status, "apiserver-not-ready")] {
        let mut agent = Scripted::healthy();
        agent.sources().cluster.api.servers = all("198.51.100.7:6443 198.51.100.8:6443 198.51.100.9:6443");
        let affected = move |id: &ProbeId| reason == Reason::Refused || id.protocol == Protocol::Https;
        agent.fail(reason, move |id| id.address == Some(parse("198.51.100.8:6443")) && affected(id));
        assert_eq!(ids(&agent.after(8)), [""; 0], "a restart is no finding");
        assert_eq!(sole_finding(agent.after(8)), (expected.into(), Severity::Warning));
    }
}

#[test]
fn an_api_server_known_only_by_a_loopback_address_is_not_asked_for_from_a_pod() {
    for server in ["[::1]:6443", "127.0.0.1:6443"] {
        let mut agent = Scripted::healthy();
        agent.sources().cluster.api.servers = all(server);
        agent.fail(Reason::Refused, move |id| id.vantage == Vantage::Pod && id.address == Some(parse(server)));
        for report in agent.during(40) {
            assert_eq!(ids(&report), [""; 0], "{server}");
        }
        assert_eq!(agent.report.verdict, Status::Healthy, "{server}");
    }
}

#[test]
fn a_cut_off_node_is_named_and_not_the_dns_pod_on_it() {
    let mut agent = Scripted::running();
    agent.fail(Reason::Timeout, |id| on(id, "w2"));
    agent.lose(Reason::Timeout, 4, |id| id.kind == DnsService);
    for report in agent.during(70).iter().skip(6) {
        assert_eq!((ids(report), report.findings[0].subject.as_str()), (vec!["peer-node-unreachable"], "w2"));
    }
    assert!(hop_states(&agent.report.findings[0]).contains(&("network to w2", HopState::Suspect)));
}

#[test]
fn a_silent_node_that_no_workload_misses_waits_for_the_api_to_notice() {
    let mut agent = Scripted::running();
    agent.sources().cluster.api.servers = all("198.51.100.7:6443");
    agent.fail(Reason::Timeout, |id| on(id, "cp"));
    assert_eq!(ids(&agent.after(55)), [""; 0]);
    assert_eq!(ids(&agent.after(10)), ["peer-node-unreachable"]);
}

#[test]
fn a_mesh_port_that_never_answered_is_only_possibly_filtered() {
    let mut agent = Scripted::healthy();
    agent.fail(Reason::Timeout, |id| matches!(id.kind, Peer | PeerMtu | CanaryPod) && !on(id, "w1"));
    let report = agent.after(70);
    assert!(report.findings[0].summary.contains("possibly filtered"));
    assert_eq!(sole_finding(report), ("peer-pods-unreachable".into(), Severity::Warning));
}

#[test]
fn a_bridge_runs_out_of_ports_before_its_range_does() {
    let mut agent = Scripted::running();
    present(&mut agent.sources().host.links)[1].ports = 1022;
    assert_eq!(ids(&agent.after(3)), ["pool-nearly-full"]);
    present(&mut agent.sources().host.links)[1].ports = 1023;
    let report = agent.after(3);
    assert_eq!((ids(&report), report.findings[0].subject.as_str()), (vec!["pool-exhausted"], "cni0"));
}

#[test]
fn a_leak_needs_a_pod_list_newer_than_the_lease() {
    let mut agent = Scripted::running();
    agent.lease(parse("10.244.11.77"), 600);
    assert_eq!(agent.after(3).pools[0].leaked, Some(0));
    assert!(examine(agent.engine.snapshot()).wants_pod_list);
    agent.list_pods();
    let report = agent.after(3);
    assert_eq!((ids(&report), report.pools[0].leaked), (vec!["pool-leaked"], Some(1)));
    assert!(report.findings[0].evidence.contains(&"leased to no pod: 10.244.11.77".into()));
    agent.sources().cluster.api.stale_since = Some(agent.now().uptime);
    assert_eq!(agent.after(1).pools[0].leaked, None);
}

#[test]
fn leases_that_a_starting_pod_could_hold_are_counted_but_never_named() {
    let mut agent = Scripted::running();
    agent.list_pods();
    let starting = Pod { name: "a/slow".into(), created: Some(agent.seconds_ago(400)), ..Pod::default() };
    present(&mut agent.sources().cluster.pods).push(starting);
    agent.lease(parse("10.244.11.77"), 390);
    assert_eq!(agent.after(3).verdict, Status::Healthy);
    agent.lease(parse("10.244.11.78"), 300);
    let report = agent.after(3);
    assert_eq!(report.pools[0].leaked, Some(1));
    assert!(report.findings[0].evidence.iter().all(|line| !line.contains("10.244.11.7")));
}

#[test]
fn no_proxy_is_read_as_go_reads_it() {
    for (no_proxy, captured) in [
        ("", true),
        (".svc,10.96.0.10", true),
        ("10.96.0.1:80", true),
        ("a, 10.96.0.1", false),
        ("10.0.0.0/8", false),
        ("*", false),
    ] {
        let mut agent = Scripted::running();
        present(&mut agent.sources().cluster.pods)[0].no_proxy = vec![no_proxy.into()];
        assert_eq!(ids(&agent.after(3)) == ["proxy-captures-cluster"], captured, "{no_proxy:?}");
    }
}

#[test]
fn a_failure_that_fits_no_rule_is_still_reported() {
    let mut agent = Scripted::running();
    agent.fail(Reason::WrongAnswer, |id| id.kind == DnsSearch && from_a_pod(id));
    assert_eq!(sole_finding(agent.after(10)), ("unexplained-failure".into(), Severity::Critical));
}

#[test]
fn a_pass_from_before_the_fault_is_not_compared_with_a_failure() {
    let mut agent = Scripted::running();
    agent.fail(Reason::Timeout, |id| to_cluster_ip(id) || id.kind == KubeProxy);
    agent.run_until(Duration::from_secs(20), |agent| {
        assert!(agent.raised().iter().all(|id| *id == "kube-proxy-down"), "{:?}", agent.raised());
        false
    });
    assert_eq!(ids(&agent.report), ["kube-proxy-down"]);
}

#[test]
fn with_one_peer_the_blame_goes_by_that_peers_own_word() {
    let mut agent = Scripted::healthy();
    present(&mut agent.sources().cluster.peers).remove(0);
    agent.after(2);
    agent.fail(Reason::Timeout, |id| on(id, "w2") && (from_a_pod(id) || id.kind != Peer));
    assert_eq!(sole_finding(agent.after(5)), ("peer-pods-unreachable".into(), Severity::Warning));
    assert_eq!(sole_finding(agent.after(10)), ("peer-pods-unreachable".into(), Severity::Critical));
    agent.world.admitting.push("w2");
    assert_eq!(sole_finding(agent.after(2)), ("peer-pods-unreachable".into(), Severity::Warning));
}

#[test]
fn a_missing_route_is_named_before_the_slower_probes_have_met_it() {
    let mut agent = Scripted::running();
    for pod in all("10.244.12.2 10.244.12.3") {
        agent.sources().host.routes.insert(pod, Observed::Present(RouteLookup::Unusable("no route".into())));
    }
    let to_its_pods = |id: &ProbeId| id.address.is_some_and(|address| address.to_string().starts_with("10.244.12."));
    agent.fail(Reason::Unreachable, move |id| to_its_pods(id) && id.kind != PeerMtu);
    assert_eq!(sole_finding(agent.after(5)), ("pod-route-missing".into(), Severity::Critical));
}

#[test]
fn api_replies_lost_in_a_blocked_tunnel_are_not_blamed_on_forwarding() {
    let mut agent = Scripted::running();
    let to_remote_pods = |id: &ProbeId| {
        (on(id, "cp") || on(id, "w2"))
            && id.kind != ApiEndpoint
            && (from_a_pod(id) || !matches!(id.kind, Peer | PeerMtu))
    };
    agent.fail(Reason::Timeout, to_remote_pods);
    agent.fail(Reason::Timeout, |id| from_a_pod(id) && matches!(id.kind, ApiEndpoint | ApiService));
    assert_eq!(sole_finding(agent.after(8)), ("peer-pods-unreachable".into(), Severity::Critical));
}

#[test]
fn a_single_try_that_meets_a_bad_backend_is_no_sign_of_blocked_forwarding() {
    for unlucky in [(DnsSearch, Protocol::Udp), (ApiService, Protocol::Https)] {
        let mut agent = Scripted::running();
        agent.fail(Reason::Timeout, move |id| from_a_pod(id) && (id.kind, id.protocol) == unlucky);
        assert_eq!(ids(&agent.after(4)), [""; 0], "{unlucky:?}");
        assert!(!examine(agent.engine.snapshot()).at_fault);
    }
}

#[test]
fn a_stray_loss_to_another_peer_does_not_shift_the_blame_for_lasting_loss() {
    let mut agent = Scripted::running();
    agent.lose(Reason::Timeout, 3, |id| id.kind == Peer && on(id, "w2"));
    agent.after(1);
    agent.mend();
    agent.lose(Reason::Timeout, 1, |id| id.kind == Peer && on(id, "cp"));
    let report = agent.after(15);
    assert_eq!((ids(&report), report.findings[0].subject.as_str()), (vec!["packet-loss"], "cp"));
    agent.lose(Reason::Timeout, 1, |id| id.kind == Peer);
    let report = agent.after(20);
    assert_eq!((ids(&report), report.findings[0].subject.as_str()), (vec!["packet-loss"], ""));
}

#[test]
fn a_pass_from_before_the_fault_is_not_quoted_beside_a_failure() {
    let mut agent = Scripted::running();
    agent.fail(Reason::Certificate, |id| id.kind == ApiService && id.protocol == Protocol::Https && from_a_pod(id));
    assert!(agent.run_until(Duration::from_secs(12), |agent| !agent.report.findings.is_empty()));
    let evidence = &agent.report.findings[0].evidence[0];
    assert!(evidence.ends_with("HTTPS) has a bad certificate from a pod"), "{evidence}");
    assert!(agent.after(10).findings[0].evidence[0].contains("answers from the host"));
}

#[test]
fn a_stray_answer_does_not_close_dns_service_missing() {
    let mut agent = Scripted::running();
    agent.sources().cluster.dns_service = Observed::Present(None);
    agent.fail(Reason::Timeout, |id| matches!(id.kind, DnsNameserver | DnsSearch | DnsUpstream | DnsZone));
    assert_eq!(ids(&agent.after(3)), ["dns-service-missing"]);
    agent.lose(Reason::Timeout, 7, |id| (id.kind, id.protocol) == (DnsNameserver, Protocol::Udp) && from_a_pod(id));
    for _ in 0..20 {
        assert_eq!(ids(&agent.after(1)), ["dns-service-missing"]);
    }
}

#[test]
fn the_edges_of_an_outage_are_no_lasting_loss_and_a_lucky_peer_does_not_end_one() {
    let mut agent = Scripted::running();
    agent.fail(Reason::Timeout, |id| id.kind == Peer);
    agent.run_until(Duration::from_secs(2), |_| true);
    // The outage ends in the middle of the next burst.
    agent.lose(Reason::Timeout, 3, |id| id.kind == Peer);
    let sent = agent.world.sent.clone();
    while agent.world.sent == sent {
        agent.run(Duration::from_millis(10));
    }
    agent.mend();
    agent.after(7);
    agent.lose(Reason::Timeout, 1, |id| id.kind == Peer);
    let began = agent.clock;
    assert!(agent.run_until(Duration::from_secs(14), |agent| ids(&agent.report) == ["packet-loss"]));
    assert!(agent.clock - began >= 12_000, "after {} ms", agent.clock - began);
    agent.mend();
    agent.lose(Reason::Timeout, 1, |id| id.kind == Peer && on(id, "w2"));
    for _ in 0..20 {
        let report = agent.after(1);
        assert_eq!((ids(&report), report.findings[0].subject.as_str()), (vec!["packet-loss"], ""));
    }
}

#[test]
fn one_dead_replica_among_fifty_is_named_within_thirty_seconds() {
    for dead in [1, 17, 33, 50] {
        let mut agent = Scripted::with(|script| {
            script.interval = Duration::from_secs(5);
            set_replicas(&mut script.sources, 50);
        });
        agent = agent.started();
        let node = format!("n{dead}");
        agent.fail(Reason::Timeout, move |id| on(id, &node));
        let report = agent.after(30);
        assert_eq!(
            (ids(&report), &report.findings[0].subject),
            (vec!["dns-replica-failing"], &format!("n{dead}").into())
        );
    }
}

#[test]
fn a_query_that_the_service_loses_starts_a_sweep_of_its_replicas() {
    let mut agent = Scripted::with(|script| {
        script.interval = Duration::from_secs(5);
        set_replicas(&mut script.sources, 50);
    });
    agent = agent.started();
    // It still accepts connections, so the scan passes it by.
    agent.fail(Reason::Servfail, |id| id.kind == DnsReplica && on(id, "n30"));
    agent.lose(Reason::Servfail, 1, |id| (id.kind, id.protocol) == (DnsService, Protocol::Udp));
    let lost_one = |agent: &Scripted| agent.engine.snapshot().probes.iter().any(|probe| !probe.passed());
    assert!(agent.run_until(Duration::from_secs(60), lost_one));
    let report = agent.after(5);
    assert_eq!((ids(&report), report.findings[0].subject.as_str()), (vec!["dns-replica-failing"], "n30"));
}

#[test]
fn a_lone_node_whose_own_api_server_stops_is_not_cut_off() {
    let mut agent = Scripted::with(|script| {
        (script.sources.canary, script.sources.cluster.peers) = (Canary::Disabled, Observed::Present(Vec::new()));
        script.sources.cluster.api.servers = all("198.51.100.11:6443");
        script.sources.cluster.dns_service = Observed::Present(None);
        script.sources.cluster.canary_service = Observed::Present(None);
    });
    agent.fail(Reason::Refused, |_| true);
    let report = agent.after(10);
    assert!(ids(&report).contains(&"apiserver-unreachable") && !ids(&report).contains(&"node-isolated"), "{report:#?}");
}

#[test]
fn a_replica_that_accepts_and_then_stalls_is_no_blocked_port() {
    let mut agent = Scripted::running();
    agent.fail(Reason::NoReply, |id| (id.kind, id.protocol) == (DnsReplica, Protocol::Tcp) && on(id, "w2"));
    assert_eq!(ids(&agent.after(12)), ["dns-replica-failing"]);
}

/// As when firewalld starts: it flushes kube-proxy's rules, and rejects what pods send.
#[test]
fn service_rules_that_are_gone_are_named_beside_a_firewall_that_stops_pods() {
    let mut agent = Scripted::running();
    agent.fail(Reason::Timeout, |id| from_a_pod(id) || to_cluster_ip(id));
    let said = BTreeSet::from_iter(agent.during(40).into_iter().flat_map(|report| report.findings).map(|it| it.id));
    assert_eq!(Vec::from_iter(said), ["forward-blocked", "service-rules-stale"]);
}

#[test]
fn a_host_that_never_had_cluster_dns_shows_nothing_of_the_service_rules() {
    let mut agent = Scripted::with(|script| set_replicas(&mut script.sources, 1));
    agent.fail(Reason::Timeout, |id| id.kind == DnsService && !from_a_pod(id));
    assert_eq!(ids(&agent.after(90)), ["dns-host-unreachable"]);
    agent.fail(Reason::Timeout, forwarded);
    let reports = agent.during(40);
    assert!(reports.iter().all(|report| !ids(report).contains(&"service-rules-stale")));
    assert!(ids(&agent.report).contains(&"forward-blocked"));
}
