//! Faults that only new Services would feel: DNS or kube-proxy has stopped following the API.

use std::time::Duration;

use super::*;

fn at_default_pace() -> Scripted {
    Scripted::with(|script| script.interval = Duration::from_secs(5))
}

fn stays_quiet(agent: &mut Scripted, seconds: u64) {
    for report in agent.during(seconds) {
        assert_eq!(report.findings, []);
    }
}

fn read_service(agent: &mut Scripted) {
    let (created, read_at) = (agent.seconds_ago(0), agent.now().uptime);
    let (name, address) = ("shop/new".into(), parse("10.96.7.7"));
    agent.sources().cluster.newest_service =
        Some(NewestService { name, address, created, read_at, unchanged_since: None, version: 0 });
}

fn with_a_deaf_replica() -> Scripted {
    let mut agent = Scripted::running();
    agent.fail(Reason::Nxdomain, |id| id.kind == DnsRecord && on(id, "w2"));
    read_service(&mut agent);
    agent.after(10);
    read_service(&mut agent);
    agent
}

#[test]
fn a_replica_that_denies_a_new_service_is_named_after_the_cache_time() {
    let mut agent = with_a_deaf_replica();
    stays_quiet(&mut agent, 20);
    let report = agent.after(10);
    assert!(report.findings[0].evidence.iter().any(|line| line.contains("on w2") && line.contains("NXDOMAIN")));
    assert_eq!(sole_finding(report), ("dns-records-stale".into(), Severity::Warning));
    agent.mend();
    assert_eq!(agent.after(3).verdict, Status::Healthy);
}

#[test]
fn a_service_that_keeps_being_made_anew_shows_nothing_of_dns() {
    let mut agent = with_a_deaf_replica();
    let mut read_every_ten_seconds = |keeps_changing: bool| {
        let began = agent.now().uptime;
        for _ in 0..8 {
            read_service(&mut agent);
            let service = agent.sources().cluster.newest_service.as_mut().unwrap();
            service.unchanged_since = Some(if keeps_changing { service.read_at } else { began });
            agent.after(10);
        }
        agent.report.verdict
    };
    assert_eq!(read_every_ten_seconds(true), Status::Healthy);
    assert_eq!(read_every_ten_seconds(false), Status::Degraded);
}

#[test]
fn stale_records_outlast_a_restart() {
    let mut agent = with_a_deaf_replica();
    let since = agent.after(60).findings[0].since;
    agent.restart();
    agent.sources().cluster.newest_service = None;
    let mut reports = agent.during(10);
    read_service(&mut agent);
    reports.extend(agent.during(60));
    assert!(reports.iter().all(|report| report.findings.len() == 1 && report.findings[0].since == since));
}

#[test]
fn a_denial_that_the_api_has_not_confirmed_may_be_a_deleted_service() {
    let mut agent = Scripted::running();
    read_service(&mut agent);
    agent.after(5);
    agent.fail(Reason::Nxdomain, |id| id.kind == DnsRecord);
    stays_quiet(&mut agent, 200);
    assert!(agent.engine.snapshot().probes.iter().any(ProbeResult::shows_stale_record));
}

fn proxy_pod(agent: &mut Scripted, ready: bool, trouble: Option<&str>) {
    let name = "kube-system/kube-proxy-abcde".into();
    let pod = Pod { name, host_network: true, ready, trouble: trouble.map(Into::into), ..Pod::default() };
    present(&mut agent.sources().cluster.pods).push(pod);
}

#[test]
fn a_kube_proxy_that_is_gone_frozen_or_deaf_is_named_within_75_seconds() {
    let cases = [
        (KubeProxy, Reason::Refused, "kube-proxy-down"),
        (KubeProxy, Reason::NoReply, "service-rules-stale"),
        (KubeProxySync, Reason::WrongAnswer, "service-rules-stale"),
    ];
    for (kind, reason, id) in cases {
        let mut agent = at_default_pace().started();
        agent.after(30);
        agent.fail(reason, move |id| id.kind == kind);
        let (absent_at, noticed) = (agent.seconds_ago(10), agent.now().uptime);
        agent.sources().cluster.service_arrival = Some(ServiceArrival { name: "a/b".into(), absent_at, noticed });
        stays_quiet(&mut agent, 28);
        assert_eq!(sole_finding(agent.after(32)), (id.into(), Severity::Warning));
        agent.mend();
        assert_eq!(agent.after(12).verdict, Status::Healthy, "{kind} {reason}");
    }
}

#[test]
fn a_kube_proxy_that_went_before_a_restart_is_still_missed() {
    let mut agent = at_default_pace().started();
    agent.after(60);
    agent.fail(Reason::Refused, |id| id.kind == KubeProxy);
    agent.restart();
    assert_eq!(ids(&agent.after(60)), ["kube-proxy-down"]);
}

#[test]
fn restarts_of_kube_proxy_are_quiet() {
    let mut agent = at_default_pace().started();
    for _ in 0..5 {
        agent.fail(Reason::Refused, |id| id.kind == KubeProxy);
        stays_quiet(&mut agent, 25);
        agent.mend();
        stays_quiet(&mut agent, 10);
    }
}

#[test]
fn a_rollout_of_kube_proxy_may_pull_an_image_but_not_crash() {
    for (trouble, quiet_for) in [("ContainerCreating", 280), ("CrashLoopBackOff (Error)", 35)] {
        let mut agent = at_default_pace().started();
        proxy_pod(&mut agent, false, Some(trouble));
        agent.fail(Reason::Refused, |id| id.kind == KubeProxy);
        stays_quiet(&mut agent, quiet_for);
        assert_eq!(ids(&agent.after(40)), ["kube-proxy-down"]);
    }
}

#[test]
fn a_kube_proxy_that_is_replaced_moved_old_or_was_never_there_is_not_missed() {
    type Change = fn(&mut Scripted);
    let changes: [(Reason, Change); 4] = [
        (Reason::Refused, |agent| {
            present(&mut agent.sources().host.links).push(link(9, "cilium_host", "veth", "10.244.11.9/32"))
        }),
        (Reason::Refused, |agent| proxy_pod(agent, true, None)),
        (Reason::Status, |_| {}),
        (Reason::Refused, |agent| {
            agent.forget_saved_state();
            agent.restart();
        }),
    ];
    for (reason, change) in changes {
        let mut agent = at_default_pace().started();
        agent.fail(reason, |id| id.kind == KubeProxy);
        change(&mut agent);
        stays_quiet(&mut agent, 400);
    }
}
