//! Starting, flapping, losing sight of the evidence, and restarting.

use std::time::Duration;

use nodenet_core::engine::{Input, Transition};

use super::*;

fn at_the_default_pace() -> Scripted {
    Scripted::with(|script| script.interval = Duration::from_secs(5))
}

#[test]
fn a_sound_node_is_healthy_within_two_seconds() {
    assert_eq!(at_the_default_pace().after(2).verdict, Status::Healthy);
}

#[test]
fn a_new_agent_on_a_broken_node_is_never_healthy() {
    let no_valid_config = |agent: &mut Scripted| {
        agent.sources().cni.config =
            Observed::Present(CniConfig::Invalid { file: "/05-x.conf".into(), reason: "cut short".into() });
    };
    let one_silent_replica =
        |agent: &mut Scripted| agent.fail(Reason::Timeout, |id| id.kind == DnsReplica && on(id, "w2"));
    let only_a_slow_probe = |agent: &mut Scripted| agent.fail(Reason::Timeout, |id| id.kind == DnsSearch);
    for break_it in [switch_forwarding_off, no_valid_config, one_silent_replica, only_a_slow_probe] {
        let mut agent = at_the_default_pace();
        break_it(&mut agent);
        let reports = agent.during(20);
        assert!(reports.iter().all(|report| report.verdict != Status::Healthy), "{reports:#?}");
        assert_eq!(agent.report.findings.len(), 1, "{:#?}", agent.report.findings);
    }
}

#[test]
fn one_bad_moment_opens_nothing() {
    let mut agent = Scripted::running();
    agent.fail(Reason::Timeout, from_a_pod);
    assert!(agent.run_until(Duration::from_secs(3), |agent| !agent.raised().is_empty()));
    agent.mend();
    assert!(agent.during(30).iter().all(|report| report.verdict == Status::Healthy));
}

/// Breaks and mends in turn for a minute, and gives each report with the second at which it came.
fn flap(agent: &mut Scripted, (off, on): (u64, u64), announced: bool) -> Vec<(u64, Report)> {
    let (start, mut reports) = (agent.clock, Vec::new());
    while agent.clock < start + 60_000 {
        for (is_broken, seconds) in [(true, off), (false, on)] {
            agent.mend();
            agent.sysctl("net.ipv4.ip_forward", 1);
            match (is_broken, announced) {
                (true, true) => switch_forwarding_off(agent),
                (true, false) => agent.fail(Reason::Timeout, from_a_pod),
                (false, _) => {}
            }
            if announced {
                agent.tell(Input::HostChanged(Vec::new()));
            }
            agent.run_until(Duration::from_secs(seconds), |agent| {
                reports.push(((agent.clock - start) / 1000, agent.report.clone()));
                false
            });
        }
    }
    reports
}

#[test]
fn a_fault_that_flaps_is_one_finding_that_stays_open() {
    let announced = [((3, 3), true), ((1, 4), true), ((5, 5), true), ((2, 6), true)];
    for (rhythm, announced) in announced.into_iter().chain([((3, 3), false), ((5, 5), false)]) {
        let mut agent = at_the_default_pace().started();
        let reports = flap(&mut agent, rhythm, announced);
        let expected = if announced { "ip-forwarding-off" } else { "forward-blocked" };
        let wrong = reports.iter().find(|(_, report)| ids(report).iter().any(|id| *id != expected));
        assert!(wrong.is_none(), "{rhythm:?}: {:?}", wrong.map(|(second, report)| (second, &report.findings)));
        let flaps = |report: &Report| {
            report.findings.iter().any(|finding| finding.flapping && finding.summary.contains("flaps"))
        };
        let from_then = reports.iter().skip_while(|(_, report)| !flaps(report)).collect::<Vec<_>>();
        let named = from_then.first().map(|(second, _)| *second);
        assert!(
            named.is_some_and(|second| second <= if announced { 20 } else { 30 }),
            "{rhythm:?}, {announced}: {named:?}"
        );
        assert!(from_then.iter().all(|(_, report)| flaps(report) && report.verdict != Status::Healthy), "{rhythm:?}");
        assert!(rhythm.0 < 3 || agent.report.verdict == Status::Failing, "{rhythm:?}");
        assert_eq!(agent.events, [(expected.to_owned(), Transition::Opened)], "{rhythm:?}");
        assert_eq!(agent.after(30).verdict, Status::Healthy);
        agent.after(20);
        assert_eq!(agent.events[1..], [(expected.to_owned(), Transition::Closed)]);
    }
}

#[test]
fn a_single_fault_clears_at_the_next_look() {
    let mut agent = at_the_default_pace().started();
    switch_forwarding_off(&mut agent);
    agent.tell(Input::HostChanged(Vec::new()));
    assert!(agent.run_until(Duration::from_secs(5), |agent| agent.report.verdict == Status::Failing));
    agent.mend();
    agent.sysctl("net.ipv4.ip_forward", 1);
    agent.tell(Input::HostChanged(Vec::new()));
    assert_eq!(agent.after(2).verdict, Status::Healthy);
}

#[test]
fn two_faults_a_quarter_of_a_minute_apart_are_no_flapping() {
    let mut agent = at_the_default_pace().started();
    for _ in 0..2 {
        switch_forwarding_off(&mut agent);
        agent.tell(Input::HostChanged(Vec::new()));
        assert!(!agent.after(7).findings[0].flapping);
        agent.mend();
        agent.sysctl("net.ipv4.ip_forward", 1);
        agent.tell(Input::HostChanged(Vec::new()));
        assert_eq!(agent.after(7).verdict, Status::Healthy);
    }
}

#[test]
fn a_finding_whose_source_cannot_be_read_stays_as_unverifiable() {
    let mut agent = Scripted::running();
    agent.lease(parse("10.244.11.77"), 600);
    agent.list_pods();
    let since = agent.after(3).findings[0].since;
    let leases = std::mem::replace(&mut agent.sources().cni.leases, Observed::Unknown("permission denied".into()));
    let report = agent.after(60);
    let leak = &report.findings[0];
    assert_eq!((ids(&report), leak.unverifiable, leak.since), (vec!["pool-leaked", "check-blind"], true, since));
    assert!(leak.evidence[0].contains("permission denied"), "{:?}", leak.evidence);

    agent.sources().cni.leases = leases;
    assert!(!agent.after(2).findings[0].unverifiable);
    present(&mut agent.sources().cni.leases).retain(|lease| lease.address != parse::<std::net::IpAddr>("10.244.11.77"));
    assert_eq!(agent.after(2).verdict, Status::Healthy);
}

#[test]
fn a_fault_that_only_pods_meet_outlasts_the_canary() {
    let mut agent = Scripted::running();
    agent.fail(Reason::Timeout, from_a_pod);
    assert_eq!(ids(&agent.after(4)), ["forward-blocked"]);
    let absent = Canary::Absent { since: agent.now().uptime, reason: "gone".into(), other_version: false };
    let canary = std::mem::replace(&mut agent.sources().canary, absent);
    let report = agent.after(10);
    assert_eq!((report.verdict, report.findings[0].unverifiable), (Status::Failing, true));
    agent.mend();
    agent.sources().canary = canary;
    assert_eq!(agent.after(2).verdict, Status::Healthy);
}

#[test]
fn probes_that_pass_again_close_a_finding_whose_sysctl_cannot_be_read() {
    let mut agent = Scripted::running();
    switch_forwarding_off(&mut agent);
    agent.after(3);
    agent.sources().host.sysctls.insert("net.ipv4.ip_forward".into(), Observed::Unknown("no procfs".into()));
    let report = agent.after(3);
    assert_eq!((ids(&report), report.findings[0].unverifiable), (vec!["ip-forwarding-off"], true));
    agent.mend();
    assert_eq!(ids(&agent.after(10)), ["check-blind"]);
}

#[test]
fn a_restart_in_an_upstream_outage_is_no_air_gap() {
    let mut agent = at_the_default_pace().started();
    agent.fail(Reason::Timeout, |id| id.kind == DnsUpstream);
    let since = agent.after(45).findings[0].since;
    agent.restart();
    for report in agent.during(60) {
        assert_eq!((ids(&report), report.findings[0].since), (vec!["dns-upstream-failing"], since));
    }
    assert!(!agent.report.findings[0].unverifiable);
    assert_eq!(agent.events, [("dns-upstream-failing".to_owned(), Transition::Opened)]);
    assert_eq!(agent.report.timeline.iter().filter(|entry| entry.kind == TimelineKind::Opened).count(), 1);

    agent.forget_saved_state();
    agent.restart();
    assert_eq!(agent.after(30).verdict, Status::Healthy, "with nothing saved, it cannot know");
}

#[test]
fn what_was_mended_during_a_restart_closes_at_the_first_look() {
    let mut agent = at_the_default_pace().started();
    agent.fail(Reason::Timeout, from_a_pod);
    assert_eq!(ids(&agent.after(15)), ["forward-blocked"]);
    agent.mend();
    agent.restart();
    assert_eq!(agent.after(2).verdict, Status::Healthy);
    agent.after(20);
    assert_eq!(
        agent.events.iter().map(|(_, transition)| *transition).collect::<Vec<_>>(),
        [Transition::Opened, Transition::Closed]
    );
}

#[test]
fn a_rate_of_loss_outlasts_a_restart() {
    let mut agent = at_the_default_pace().started();
    agent.lose(Reason::Timeout, 2, |id| id.kind == Peer && on(id, "cp"));
    assert_eq!(ids(&agent.after(90)), ["packet-loss"]);
    agent.restart();
    assert!(agent.during(60).iter().all(|report| ids(report) == ["packet-loss"]));
}

#[test]
fn an_upstream_that_has_been_gone_for_a_week_is_forgotten() {
    let mut agent = at_the_default_pace().started();
    agent.after(10);
    agent.fail(Reason::Servfail, |id| id.kind == DnsUpstream);
    agent.clock += 8 * 24 * 3_600_000;
    agent.restart();
    assert_eq!(agent.after(30).verdict, Status::Healthy);
}

#[test]
fn a_missing_right_blinds_checks_and_what_is_switched_off_does_not() {
    let denied = || "RBAC denies the agent permission to list nodes".to_owned();
    let mut agent = at_the_default_pace();
    agent.sources().cluster.node = Observed::Unknown(denied().into());
    assert!(agent.during(10).iter().all(|report| report.verdict != Status::Healthy));
    let finding = &agent.report.findings[0];
    assert_eq!((agent.report.verdict, finding.id.as_str()), (Status::Degraded, "check-blind"));
    assert_eq!(
        (&finding.checks[..], agent.report.checks[&Check::Dualstack]),
        (&[Check::Pool, Check::Dualstack][..], Status::Unknown)
    );
    assert!(finding.evidence[0].contains(&denied()));

    let mut agent = Scripted::with(|script| {
        (script.sources.settings.reads_pods, script.sources.settings.mesh_port) = (false, None);
        script.sources.cluster.pods = Observed::Unknown("pod reads are switched off".into());
        script.sources.cluster.peers = Observed::NotApplicable("the mesh is switched off".into());
    });
    assert_eq!(agent.after(30).verdict, Status::Healthy);
}
