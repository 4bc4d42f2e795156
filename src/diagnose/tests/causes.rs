//! Faults that need a machine-wide setting, another platform, or more patience than a cluster test has.

use super::scene::*;
use crate::diagnose::{examine, remember_counters};
use crate::model::ProbeKind::*;
use crate::model::*;

fn sole_finding(mut report: Report) -> (String, Severity) {
    assert_eq!(report.findings.len(), 1, "{:#?}", report.findings);
    let finding = report.findings.remove(0);
    (finding.id, finding.severity)
}

fn change_counters(scene: &mut Scene, change: impl Fn(&mut Host)) {
    let before = scene.snapshot.host.clone();
    change(&mut scene.snapshot.host);
    remember_counters(&mut scene.snapshot, &before);
}

#[test]
fn conntrack_warns_from_80_percent_and_is_critical_while_it_drops() {
    let mut scene = Scene::running();
    present(&mut scene.snapshot.host.conntrack).entries = 799;
    assert_eq!(scene.after(3).verdict, Status::Healthy);
    present(&mut scene.snapshot.host.conntrack).entries = 800;
    assert_eq!(sole_finding(scene.after(3)), ("conntrack-full".into(), Severity::Warning));
    change_counters(&mut scene, |host| present(&mut host.conntrack).dropped = Some(5));
    assert_eq!(sole_finding(scene.after(1)), ("conntrack-full".into(), Severity::Critical));
    assert_eq!(sole_finding(scene.after(25)), ("conntrack-full".into(), Severity::Warning));
}

#[test]
fn a_full_conntrack_table_without_counters_explains_lost_probes() {
    let mut scene = Scene::running();
    scene.snapshot.host.conntrack = Observed::Present(Conntrack { entries: 1000, limit: 1000, ..Default::default() });
    scene.lose(Reason::Timeout, 3, |_| true);
    assert_eq!(sole_finding(scene.after(30)), ("conntrack-full".into(), Severity::Critical));
}

#[test]
fn the_neighbour_table_warns_near_its_limit_and_is_critical_while_it_overflows() {
    let mut scene = Scene::running();
    present(&mut scene.snapshot.host.neighbour_tables)[0].entries = 1000;
    assert_eq!(sole_finding(scene.after(3)), ("neighbour-table-full".into(), Severity::Warning));
    change_counters(&mut scene, |host| present(&mut host.neighbour_tables)[0].table_fulls = 7);
    scene.fail(Reason::Timeout, |id| on(id, "w2") && id.family == Some(Family::Ipv4));
    assert_eq!(sole_finding(scene.after(5)), ("neighbour-table-full".into(), Severity::Critical));
}

#[test]
fn lossy_dns_quotes_rising_insert_failures() {
    let mut scene = Scene::running();
    scene.lose(Reason::Timeout, 2, |id| (id.kind, id.protocol) == (DnsService, Protocol::Udp));
    assert_eq!(scene.after(10).verdict, Status::Healthy);
    change_counters(&mut scene, |host| present(&mut host.conntrack).insert_failed = Some(41));
    let report = scene.after(5);
    assert_eq!(ids(&report), ["dns-lossy"]);
    assert!(report.findings[0].summary.contains("25%"));
    assert!(report.findings[0].evidence.iter().any(|line| line.contains("insert_failed is rising, now 41")));
}

#[test]
fn with_cilium_failing_cluster_ips_are_not_blamed_on_kube_proxy() {
    for (plugin, expected) in [("cilium-cni", "service-rules-stale"), ("bridge", "kube-proxy-down")] {
        let mut scene = Scene::healthy();
        scene.network().plugin = plugin.into();
        scene.fail(Reason::Refused, |id| id.kind == KubeProxy);
        assert_eq!(scene.after(3).verdict, Status::Healthy);
        scene.fail(Reason::Timeout, to_cluster_ip);
        assert_eq!(ids(&scene.after(15)), [expected]);
    }
}

#[test]
fn one_of_three_api_servers_is_a_warning() {
    for (reason, expected) in [(Reason::Refused, "apiserver-unreachable"), (Reason::Status, "apiserver-not-ready")] {
        let mut scene = Scene::healthy();
        scene.snapshot.cluster.api.servers = all("198.51.100.7:6443 198.51.100.8:6443 198.51.100.9:6443");
        let affected = move |id: &ProbeId| reason == Reason::Refused || id.protocol == Protocol::Https;
        scene.fail(reason, move |id| id.address == Some(parse("198.51.100.8:6443")) && affected(id));
        assert_eq!(ids(&scene.after(8)), [""; 0], "a restart is no finding");
        assert_eq!(sole_finding(scene.after(8)), (expected.into(), Severity::Warning));
    }
}

#[test]
fn a_cut_off_node_is_named_at_once_by_its_replica_and_then_as_a_whole() {
    let mut scene = Scene::running();
    scene.fail(Reason::Timeout, |id| on(id, "w2"));
    scene.lose(Reason::Timeout, 4, |id| id.kind == DnsService);
    let named =
        |report: Report| report.findings.into_iter().map(|finding| (finding.id, finding.subject)).collect::<Vec<_>>();
    assert_eq!(named(scene.after(55)), [("dns-replica-failing".into(), "w2".into())]);
    assert_eq!(named(scene.after(10)), [("peer-node-unreachable".into(), "w2".into())]);
}

#[test]
fn a_mesh_port_that_never_answered_is_only_possibly_filtered() {
    let mut scene = Scene::healthy();
    scene.fail(Reason::Timeout, |id| matches!(id.kind, Peer | PeerMtu | CanaryPod) && !on(id, "w1"));
    let report = scene.after(70);
    assert!(report.findings[0].summary.contains("possibly filtered"));
    assert_eq!(sole_finding(report), ("peer-pods-unreachable".into(), Severity::Warning));
}

#[test]
fn a_bridge_runs_out_of_ports_before_its_range_does() {
    let mut scene = Scene::running();
    present(&mut scene.snapshot.host.links)[1].ports = 1022;
    assert_eq!(ids(&scene.after(3)), ["pool-nearly-full"]);
    present(&mut scene.snapshot.host.links)[1].ports = 1023;
    let report = scene.after(3);
    assert_eq!((ids(&report), report.findings[0].subject.as_str()), (vec!["pool-exhausted"], "cni0"));
}

#[test]
fn a_leak_needs_a_pod_list_newer_than_the_lease() {
    let mut scene = Scene::running();
    scene.lease(parse("10.244.11.77"), 600);
    assert_eq!(scene.after(3).pools[0].leaked, Some(0));
    assert!(examine(&scene.snapshot).wants_pod_list);
    scene.snapshot.cluster.pods_listed_at = Some(scene.snapshot.uptime);
    let report = scene.after(3);
    assert_eq!((ids(&report), report.pools[0].leaked), (vec!["pool-leaked"], Some(1)));
    assert!(report.findings[0].evidence.contains(&"leased to no pod: 10.244.11.77".into()));
    scene.snapshot.cluster.api.stale_since = Some(scene.snapshot.uptime);
    assert_eq!(scene.after(1).pools[0].leaked, None);
}

#[test]
fn leases_that_a_starting_pod_could_hold_are_counted_but_never_named() {
    let mut scene = Scene::running();
    scene.snapshot.cluster.pods_listed_at = Some(scene.snapshot.uptime);
    let starting = Pod { name: "a/slow".into(), created: Some(scene.seconds_ago(400)), ..Pod::default() };
    present(&mut scene.snapshot.cluster.pods).push(starting);
    scene.lease(parse("10.244.11.77"), 390);
    assert_eq!(scene.after(3).verdict, Status::Healthy);
    scene.lease(parse("10.244.11.78"), 300);
    let report = scene.after(3);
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
        let mut scene = Scene::running();
        present(&mut scene.snapshot.cluster.pods)[0].no_proxy = vec![no_proxy.into()];
        assert_eq!(ids(&scene.after(3)) == ["proxy-captures-cluster"], captured, "{no_proxy:?}");
    }
}

#[test]
fn a_failure_that_fits_no_rule_is_still_reported() {
    let mut scene = Scene::running();
    scene.fail(Reason::WrongAnswer, |id| id.kind == DnsSearch && from_a_pod(id));
    assert_eq!(sole_finding(scene.after(10)), ("unexplained-failure".into(), Severity::Critical));
}

#[test]
fn a_pass_from_before_the_fault_is_not_compared_with_a_failure() {
    let mut scene = Scene::running();
    let earlier = scene.snapshot.probes.clone();
    scene.fail(Reason::Timeout, |id| to_cluster_ip(id) || id.kind == KubeProxy);
    scene.after(5);
    let is_hosts_handshake =
        |id: &ProbeId| (id.kind, id.protocol, id.vantage) == (ApiService, Protocol::Https, Vantage::Host);
    scene.snapshot.probes.retain(|probe| !is_hosts_handshake(&probe.id));
    scene.snapshot.probes.extend(earlier.into_iter().filter(|probe| is_hosts_handshake(&probe.id)));
    let suspected: Vec<String> = examine(&scene.snapshot).onsets.into_iter().map(|onset| onset.id).collect();
    assert_eq!(suspected, ["kube-proxy-down"]);
}

#[test]
fn with_one_peer_the_blame_goes_by_that_peers_own_word() {
    let mut scene = Scene::healthy();
    present(&mut scene.snapshot.cluster.peers).remove(0);
    scene.after(2);
    scene.fail(Reason::Timeout, |id| on(id, "w2") && (from_a_pod(id) || id.kind != Peer));
    assert_eq!(sole_finding(scene.after(5)), ("peer-pods-unreachable".into(), Severity::Warning));
    assert_eq!(sole_finding(scene.after(10)), ("peer-pods-unreachable".into(), Severity::Critical));
    for probe in scene.snapshot.probes.iter_mut().filter(|probe| probe.id.kind == Peer && probe.passed()) {
        probe.learnt = Some(Learnt::PeerAtFault);
    }
    assert_eq!(sole_finding(examine(&scene.snapshot).report), ("peer-pods-unreachable".into(), Severity::Warning));
}

#[test]
fn a_missing_route_is_named_before_the_slower_probes_have_met_it() {
    let mut scene = Scene::running();
    for pod in all("10.244.12.2 10.244.12.3") {
        scene.snapshot.host.routes.insert(pod, Observed::Present(RouteLookup::Unusable("no route".into())));
    }
    let to_its_pods = |id: &ProbeId| id.address.is_some_and(|address| address.to_string().starts_with("10.244.12."));
    scene.fail(Reason::Unreachable, move |id| to_its_pods(id) && id.kind != PeerMtu);
    assert_eq!(sole_finding(scene.after(5)), ("pod-route-missing".into(), Severity::Critical));
}

#[test]
fn api_replies_lost_in_a_blocked_tunnel_are_not_blamed_on_forwarding() {
    let mut scene = Scene::running();
    let to_remote_pods = |id: &ProbeId| {
        (on(id, "cp") || on(id, "w2"))
            && id.kind != ApiEndpoint
            && (from_a_pod(id) || !matches!(id.kind, Peer | PeerMtu))
    };
    scene.fail(Reason::Timeout, to_remote_pods);
    scene.fail(Reason::Timeout, |id| from_a_pod(id) && matches!(id.kind, ApiEndpoint | ApiService));
    assert_eq!(sole_finding(scene.after(8)), ("peer-pods-unreachable".into(), Severity::Critical));
}

#[test]
fn a_single_try_that_meets_a_bad_backend_is_no_sign_of_blocked_forwarding() {
    for unlucky in [(DnsSearch, Protocol::Udp), (ApiService, Protocol::Https)] {
        let mut scene = Scene::running();
        scene.fail(Reason::Timeout, move |id| from_a_pod(id) && (id.kind, id.protocol) == unlucky);
        assert_eq!(ids(&scene.after(4)), [""; 0], "{unlucky:?}");
        assert!(!examine(&scene.snapshot).at_fault);
    }
}

#[test]
fn a_stray_loss_to_another_peer_does_not_shift_the_blame_for_lasting_loss() {
    let mut scene = Scene::running();
    scene.lose(Reason::Timeout, 3, |id| id.kind == Peer && on(id, "w2"));
    scene.after(1);
    scene.mend();
    scene.lose(Reason::Timeout, 1, |id| id.kind == Peer && on(id, "cp"));
    let report = scene.after(15);
    assert_eq!((ids(&report), report.findings[0].subject.as_str()), (vec!["packet-loss"], "cp"));
    scene.lose(Reason::Timeout, 1, |id| id.kind == Peer);
    let report = scene.after(20);
    assert_eq!((ids(&report), report.findings[0].subject.as_str()), (vec!["packet-loss"], ""));
}

#[test]
fn a_pass_from_before_the_fault_is_not_quoted_beside_a_failure() {
    let mut scene = Scene::running();
    scene.fail(Reason::Certificate, |id| id.kind == ApiService && id.protocol == Protocol::Https && from_a_pod(id));
    assert!(scene.after(5).findings[0].evidence[0].contains("answers from the host"));
    scene.snapshot.probes.iter_mut().filter(|probe| probe.passed()).for_each(|probe| probe.at = Uptime(0));
    let evidence = &examine(&scene.snapshot).report.findings[0].evidence[0];
    assert!(evidence.ends_with("HTTPS) has a bad certificate from a pod"), "{evidence}");
}

#[test]
fn a_stray_answer_does_not_close_dns_service_missing() {
    let mut scene = Scene::running();
    scene.snapshot.cluster.dns_service = Observed::Present(None);
    scene.fail(Reason::Timeout, |id| matches!(id.kind, DnsNameserver | DnsSearch | DnsUpstream | DnsZone));
    assert_eq!(ids(&scene.after(3)), ["dns-service-missing"]);
    scene.lose(Reason::Timeout, 7, |id| (id.kind, id.protocol) == (DnsNameserver, Protocol::Udp) && from_a_pod(id));
    for _ in 0..20 {
        assert_eq!(ids(&scene.after(1)), ["dns-service-missing"]);
    }
}

#[test]
fn the_edges_of_an_outage_are_no_lasting_loss_and_a_lucky_peer_does_not_end_one() {
    let mut scene = Scene::running();
    for (tries, seconds) in [(3, 1), (8, 1), (3, 1), (0, 7), (1, 10)] {
        scene.mend();
        scene.lose(Reason::Timeout, tries, move |id| tries > 0 && id.kind == Peer);
        assert_eq!(ids(&scene.after(seconds)), [""; 0]);
    }
    assert_eq!(ids(&scene.after(4)), ["packet-loss"]);
    scene.mend();
    scene.lose(Reason::Timeout, 1, |id| id.kind == Peer && on(id, "w2"));
    for _ in 0..20 {
        let report = scene.after(1);
        assert_eq!((ids(&report), report.findings[0].subject.as_str()), (vec!["packet-loss"], ""));
    }
}
