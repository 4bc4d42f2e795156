//! Verdicts that are easy to get wrong: behind a cap, in one family, while blind, and beside a deleted pod.

use nodenet_core::engine::Transition;
use nodenet_core::model::Target;

use super::*;

fn with_targets(warnings: usize) -> Scripted {
    let target = |name: String, severity| {
        let kind = TargetKind::Tcp { host: TargetHost::Address(parse("192.0.2.1")), port: 443 };
        Target { severity, vantage: Vantage::Host, ..Target::new(name, kind) }
    };
    let minor = (0..warnings).map(|number| target(format!("minor-{number}"), Severity::Warning));
    let targets = minor.chain([target("payments".into(), Severity::Critical)]).collect();
    Scripted::with(|script| script.sources.settings.targets = targets).started()
}

#[test]
fn a_critical_target_behind_any_number_of_warnings_fails_the_node() {
    for warnings in [10, 49] {
        let mut agent = with_targets(warnings);
        agent.fail(Reason::Refused, |id| id.kind == ProbeKind::Target);
        let report = agent.after(15);
        assert_eq!((report.verdict, report.checks[&Check::Targets]), (Status::Failing, Status::Failing));
        assert_eq!((report.findings.len(), &*report.findings[0].subject), (warnings + 1, "payments"));
        assert!(report.timeline.iter().any(|entry| entry.text.contains("payments")));
    }
}

#[test]
fn more_failing_targets_close_none() {
    let mut agent = with_targets(49);
    agent.fail(Reason::Refused, |id| id.name == "payments");
    agent.after(15);
    agent.fail(Reason::Refused, |id| id.kind == ProbeKind::Target);
    assert!(agent.during(40).iter().all(|report| report.verdict == Status::Failing));
    assert!(agent.events.iter().all(|(_, transition)| *transition == Transition::Opened), "{:?}", agent.events);
}

#[test]
fn the_last_of_many_api_servers_is_probed_too() {
    let servers = (20..29).map(|host| parse(&format!("198.51.100.{host}:6443"))).collect();
    let mut agent = Scripted::with(|script| script.sources.cluster.api.servers = servers).started();
    agent.fail(Reason::Refused, |id| id.address == Some(parse("198.51.100.28:6443")));
    assert_eq!(ids(&agent.after(40)), ["apiserver-unreachable"]);
}

fn traffic(report: &Report) -> Vec<Option<bool>> {
    report.families.iter().map(|family| family.present.get(&Layer::Traffic).copied()).collect()
}

#[test]
fn a_family_that_carries_no_traffic_beside_one_that_does_fails_dualstack() {
    let faults: [fn(&mut Scripted, Family); 4] = [
        |agent, family| {
            agent
                .sysctl(if family == Family::Ipv4 { "net.ipv4.ip_forward" } else { "net.ipv6.conf.all.forwarding" }, 0);
            agent.fail(Reason::Timeout, move |id| forwarded(id) && id.family == Some(family));
        },
        |agent, family| agent.fail(Reason::Timeout, move |id| id.family == Some(family)),
        |agent, family| agent.fail(Reason::Refused, move |id| from_a_pod(id) && id.family == Some(family)),
        |agent, family| {
            agent.fail(Reason::Timeout, move |id| id.family == Some(family) && (on(id, "cp") || on(id, "w2")))
        },
    ];
    for (number, fault) in faults.into_iter().enumerate() {
        for lost in Family::ALL {
            let mut agent = Scripted::running();
            assert_eq!(traffic(&agent.report), [Some(true); 2]);
            fault(&mut agent, lost);
            let report = agent.after(15);
            assert_eq!(report.checks[&Check::Dualstack], Status::Failing, "{number} {lost}: {:#?}", report.findings);
            assert!(report.findings.iter().any(|finding| finding.checks.contains(&Check::Dualstack)));
            assert_eq!(traffic(&report), Family::ALL.map(|family| Some(family != lost)));
            agent.mend();
            agent.sources().host.sysctls = healthy().host.sysctls;
            assert_eq!(agent.after(30).checks[&Check::Dualstack], Status::Healthy);
        }
    }
}

#[test]
fn a_family_that_was_lost_before_the_agent_started_fails_dualstack() {
    let mut agent = Scripted::healthy();
    agent.fail(Reason::Timeout, |id| id.family == Some(Family::Ipv6));
    assert_eq!(agent.after(20).checks[&Check::Dualstack], Status::Failing);
}

#[test]
fn forwarding_that_is_off_in_one_family_shows_with_no_other_node_to_probe() {
    let mut agent = Scripted::with(|script| {
        script.sources.settings.mesh_port = None;
        let dns = present(&mut script.sources.cluster.dns_service).as_mut().unwrap();
        dns.addresses.truncate(1);
        present(&mut dns.endpoints).retain(|endpoint| endpoint.address.is_ipv4());
    })
    .started();
    agent.sysctl("net.ipv6.conf.all.forwarding", 0);
    let report = agent.after(5);
    assert_eq!((report.checks[&Check::Dualstack], traffic(&report)), (Status::Degraded, vec![Some(true), Some(false)]));
}

#[test]
fn faults_of_both_families_or_of_one_peer_leave_dualstack_alone() {
    let faults: [fn(&ProbeId) -> bool; 4] = [
        forwarded,
        // As under a broken tunnel, pods still reach the API server, which has one family.
        |id| from_a_pod(id) && matches!(id.kind, Peer | PeerMtu | DnsReplica) && !on(id, "w1"),
        |id| on(id, "cp") && id.family == Some(Family::Ipv6),
        |id| id.kind == DnsService && id.family == Some(Family::Ipv6),
    ];
    for (number, fault) in faults.into_iter().enumerate() {
        let mut agent = Scripted::running();
        agent.fail(Reason::Timeout, fault);
        let reports = agent.during(20);
        assert_ne!(agent.report.verdict, Status::Healthy, "{number}");
        assert!(reports.iter().all(|report| report.checks[&Check::Dualstack] == Status::Healthy), "{number}");
    }
}

#[test]
fn probes_that_cannot_be_sent_leave_their_checks_blind() {
    type Case = (fn(&ProbeId) -> bool, &'static [Check]);
    let cases: [Case; 4] = [
        (from_a_pod, &[Check::Dns, Check::Service, Check::Dualstack, Check::Peers]),
        (|id| !from_a_pod(id), &[Check::Dns, Check::Service, Check::Peers]),
        (|id| id.kind == Peer && id.protocol == Protocol::Udp && !from_a_pod(id), &[Check::Peers]),
        (|id| id.kind == DnsUpstream, &[Check::Dns]),
    ];
    for (unsent, checks) in cases {
        let mut agent = Scripted::running();
        agent.fail(Reason::Local, unsent);
        agent.after(3);
        assert!(agent.during(120).iter().all(|report| report.verdict == Status::Degraded), "{checks:?}");
        let report = &agent.report;
        assert_eq!((ids(report), &*report.findings[0].checks), (vec!["check-blind"], checks));
        assert!(checks.iter().all(|check| report.checks[check] != Status::Healthy));
        assert!(!report.pending.as_ref().unwrap().probes.is_empty(), "the gate must wait");
        agent.mend();
        assert_eq!(agent.after(5).verdict, Status::Healthy);
    }
}

#[test]
fn an_agent_that_can_send_nothing_does_not_know() {
    let mut agent = Scripted::running();
    agent.fail(Reason::Local, |_| true);
    let report = agent.after(30);
    assert_eq!((report.verdict, ids(&report)), (Status::Unknown, vec!["check-blind"]));
}

#[test]
fn one_probe_that_could_not_be_sent_opens_nothing() {
    let mut agent = Scripted::running();
    agent.fail(Reason::Local, from_a_pod);
    agent.after(1);
    agent.mend();
    assert!(agent.during(30).iter().all(|report| report.findings.is_empty()));
}

#[test]
fn the_broken_hop_is_shown_though_a_sound_one_has_its_name() {
    let mut agent = Scripted::running();
    let by_default = Route { destination: parse("0.0.0.0/0"), gateway: None, link: Some(2), learnt: false };
    agent.sources().host.routes.insert(parse("10.244.11.3"), Observed::Present(RouteLookup::Found(by_default)));
    agent.fail(Reason::Timeout, |id| id.family == Some(Family::Ipv4) && (from_a_pod(id) || id.kind == CanaryService));
    let report = agent.after(15);
    assert_eq!(report.findings[0].id, "pod-route-missing");
    let hops = hop_states(&report.findings[0]);
    assert!(hops.contains(&("route", HopState::Broken)), "{hops:?}");
}

#[test]
fn a_lost_route_to_the_pods_here_explains_the_hosts_lost_queries_too() {
    let mut agent = Scripted::running();
    let by_default = Route { destination: parse("0.0.0.0/0"), gateway: None, link: Some(2), learnt: false };
    for pod in ["10.244.11.2", "10.244.11.3"] {
        agent.sources().host.routes.insert(parse(pod), Observed::Present(RouteLookup::Found(by_default.clone())));
    }
    // Pods reach the replica here across the bridge, with no route.
    let is_lost = |id: &ProbeId| from_a_pod(id) != (id.kind == DnsReplica && on(id, "w1"));
    agent.fail(Reason::Timeout, move |id| id.family == Some(Family::Ipv4) && is_lost(id));
    assert_eq!(ids(&agent.after(15)), ["pod-route-missing"]);
}

/// The DNS pod, which has 10.244.11.2, leaves the API and keeps its link.
fn after_a_forced_deletion() -> Scripted {
    let mut agent = Scripted::with(|script| script.sources.host.pod_links = Some(2)).started();
    agent.list_pods();
    present(&mut agent.sources().cluster.pods).remove(0);
    agent
}

#[test]
fn a_deleted_pod_leaks_nothing_until_its_link_has_gone() {
    let mut agent = after_a_forced_deletion();
    assert!(agent.during(300).iter().all(|report| report.verdict == Status::Healthy));
    agent.restart();
    agent.list_pods();
    assert!(agent.during(300).iter().all(|report| report.findings.is_empty() && report.pools[0].leaked == Some(0)));
    agent.sources().host.pod_links = Some(1);
    assert_eq!(ids(&agent.after(5)), ["pool-leaked"; 2]);
}

#[test]
fn a_real_leak_beside_a_deleted_pod_is_found_and_the_pods_address_never_named() {
    let mut agent = after_a_forced_deletion();
    agent.lease(parse("10.244.11.77"), 600);
    let named = |report: &Report| {
        assert_eq!((ids(report), report.pools[0].leaked), (vec!["pool-leaked"], Some(1)));
        report.findings[0].evidence.iter().find(|line| line.contains("10.244.11.")).cloned()
    };
    assert_eq!(named(&agent.after(300)).as_deref(), Some("leased to no pod: 10.244.11.77"));
    agent.restart();
    agent.list_pods();
    assert_eq!(named(&agent.after(30)), None, "a new agent cannot tell whose the link is");
}

#[test]
fn pods_that_come_and_go_neither_hide_a_leak_nor_make_one() {
    let mut agent = after_a_forced_deletion();
    agent.lease(parse("10.244.11.77"), 600);
    agent.after(300);
    // One has a link and a lease, and its status does not say so yet.
    agent.lease(parse("10.244.11.8"), 0);
    agent.sources().host.pod_links = Some(3);
    assert_eq!(agent.after(3).pools[0].leaked, Some(1));
    // Another has lost both, and its status still has the address.
    let ending = Pod { addresses: pod_addresses(11, 9), phase: Phase::Running, terminating: true, ..Pod::default() };
    present(&mut agent.sources().cluster.pods).push(ending);
    assert_eq!(agent.after(3).pools[0].leaked, Some(1));
}

fn with_pod_mtu(mtu: u32) -> Scripted {
    Scripted::with(|script| script.sources.cni.details.mtu = Some(mtu)).started()
}

fn set_uplink_mtu(agent: &mut Scripted, mtu: u32) {
    present(&mut agent.sources().host.links)[0].mtu = mtu;
}

#[test]
fn a_lowered_uplink_is_named_until_pods_fit_again_and_across_a_restart() {
    let mut agent = with_pod_mtu(1500);
    set_uplink_mtu(&mut agent, 1400);
    let report = agent.after(10);
    assert_eq!(sole_finding(report.clone()), ("uplink-mtu-lowered".into(), Severity::Warning));
    assert!(report.findings[0].summary.contains("eth0 has gone from 1500 to 1400"), "{:?}", report.findings);
    agent.restart();
    assert!(agent.during(60).iter().all(|report| ids(report) == ["uplink-mtu-lowered"]));
    agent.sources().cni.details.mtu = Some(1400);
    assert_eq!(agent.after(10).verdict, Status::Healthy);
}

#[test]
fn an_mtu_that_the_config_raises_is_the_configs_change_and_one_that_still_fits_is_none() {
    let mut agent = with_pod_mtu(1400);
    set_uplink_mtu(&mut agent, 1450);
    assert!(agent.during(20).iter().all(|report| report.verdict == Status::Healthy));
    agent.sources().cni.details.mtu = Some(1500);
    assert_eq!(ids(&agent.after(10)), ["cni-config-changed"]);
}

#[test]
fn state_that_is_read_late_still_tells_an_outage_from_an_air_gap() {
    let mut agent = Scripted::with(|script| script.interval = std::time::Duration::from_secs(5)).started();
    agent.fail(Reason::Timeout, |id| id.kind == DnsUpstream);
    let since = agent.after(45).findings[0].since;
    let late = agent.restart_on_a_slow_disk();
    assert!(agent.after(40).findings.is_empty());
    agent.tell(late);
    let report = agent.after(60);
    assert_eq!((ids(&report), report.findings[0].since), (vec!["dns-upstream-failing"], since));
    assert_eq!(agent.events, [("dns-upstream-failing".to_owned(), Transition::Opened)]);
    assert_eq!(report.timeline.iter().filter(|entry| entry.kind == TimelineKind::Opened).count(), 1);
}

#[test]
fn state_that_is_read_late_dates_what_is_open_again_and_closes_what_is_over() {
    for is_mended in [false, true] {
        let mut agent = Scripted::running();
        switch_forwarding_off(&mut agent);
        let since = agent.after(15).findings[0].since;
        let late = agent.restart_on_a_slow_disk();
        if is_mended {
            agent.mend();
            agent.sysctl("net.ipv4.ip_forward", 1);
        }
        agent.after(10);
        agent.tell(late);
        let dates: Vec<_> = agent.after(30).findings.iter().map(|finding| finding.since).collect();
        assert_eq!(dates, Vec::from_iter((!is_mended).then_some(since)));
        assert_eq!(agent.events.last().unwrap().1 == Transition::Closed, is_mended);
    }
}
