//! Hiding, holding and the user's overrides.

use std::time::Duration;

use super::*;

fn forwarding_off() -> Scripted {
    overridden("ip-forwarding-off", FindingOverride::default(), switch_forwarding_off)
}

fn overridden(id: &str, wish: FindingOverride, fault: fn(&mut Scripted)) -> Scripted {
    let mut agent = Scripted::with(|script| script.sources.settings.findings = [(id.into(), wish)].into()).started();
    fault(&mut agent);
    agent
}

fn ignore() -> FindingOverride {
    FindingOverride { ignore: true, ..Default::default() }
}

fn drop_forwarded(agent: &mut Scripted) {
    agent.fail(Reason::Timeout, from_a_pod);
}

fn add_a_stray_pod(agent: &mut Scripted) {
    present(&mut agent.sources().cluster.pods).push(stray_pod(&Family::ALL));
}

#[test]
fn a_warning_does_not_hide_a_later_outage_whether_or_not_it_is_ignored() {
    for wish in [FindingOverride::default(), ignore()] {
        let mut agent = overridden("pool-cidr-mismatch", wish, add_a_stray_pod);
        agent.after(10);
        assert!(!agent.at_fault, "one stray pod is nothing that peers would feel");
        drop_forwarded(&mut agent);
        let report = agent.after(5);
        assert_eq!((report.verdict, ids(&report)[0]), (Status::Failing, "forward-blocked"));
        assert!(
            report.findings[1..].iter().chain(&report.ignored).all(|finding| finding.severity == Severity::Warning)
        );
    }
}

#[test]
fn a_probe_that_has_passed_beside_a_cause_fails_later_by_another() {
    let mut agent = Scripted::running();
    present(&mut agent.sources().host.links)[0]
        .addresses
        .push(Address { cidr: parse("fd00:1::99/64"), duplicate: true });
    assert_eq!(sole_finding(agent.after(10)), ("ipv6-address-duplicate".into(), Severity::Warning));
    agent.fail(Reason::Timeout, |id| forwarded(id) && id.family == Some(Family::Ipv6) && id.kind != DnsService);
    assert_eq!(ids(&agent.after(5)), ["forward-blocked", "ipv6-address-duplicate"]);

    // Unless the cause's own evidence changes with it.
    agent.mend();
    agent.after(30);
    present(&mut agent.sources().host.links)[0].addresses[1].duplicate = true;
    agent.fail(Reason::Timeout, |id| forwarded(id) && id.family == Some(Family::Ipv6) && id.kind != DnsService);
    assert_eq!(sole_finding(agent.after(5)), ("ipv6-address-duplicate".into(), Severity::Critical));
}

#[test]
fn a_cause_hides_its_symptom_and_shows_where_packets_stop() {
    let report = forwarding_off().after(5);
    assert_eq!(ids(&report), ["ip-forwarding-off"]);
    let finding = &report.findings[0];
    assert_eq!((finding.severity, finding.family.as_str()), (Severity::Critical, "ipv4"));
    assert!(finding.explains.contains(&"forward-blocked".into()), "{:?}", finding.explains);
    let broken: Vec<_> = hop_states(finding).into_iter().filter(|(_, state)| *state != HopState::Clear).collect();
    assert!(broken.contains(&("forwarding", HopState::Broken)) && broken.len() <= 2, "{:?}", hop_states(finding));
    assert_eq!([report.checks[&Check::Dns], report.checks[&Check::Pool]], [Status::Failing, Status::Healthy]);
}

#[test]
fn a_fault_in_the_other_family_is_not_hidden() {
    let mut agent = forwarding_off();
    agent.fail(Reason::Refused, |id| from_a_pod(id) && id.family == Some(Family::Ipv6));
    assert_eq!(ids(&agent.after(5)), ["ip-forwarding-off", "forward-blocked"]);
}

#[test]
fn one_fault_in_both_families_is_one_finding() {
    let mut agent = Scripted::running();
    agent.fail(Reason::Timeout, from_a_pod);
    let report = agent.after(5);
    assert_eq!(ids(&report), ["forward-blocked"]);
    assert_eq!(report.findings[0].family, "");
    assert!(report.findings[0].summary.contains("IPv4 and IPv6"));
}

#[test]
fn a_finding_keeps_its_onset_and_cites_the_change_that_its_evidence_names() {
    let mut agent = forwarding_off();
    let began = agent.now().time;
    agent.sysctl("net.ipv6.conf.all.forwarding", 2);
    let finding = agent.after(100).findings.remove(0);
    assert!(finding.since.duration_since(began).as_secs() <= 2);
    assert!(
        finding.evidence.last().unwrap().ends_with("net.ipv4.ip_forward went from 1 to 0"),
        "{:?}",
        finding.evidence
    );
}

#[test]
fn only_ignoring_the_very_finding_that_failing_probes_show_makes_them_healthy() {
    let report = overridden("ip-forwarding-off", ignore(), switch_forwarding_off).after(20);
    assert_eq!((ids(&report), report.ignored[0].id.as_str()), (vec!["forward-blocked"], "ip-forwarding-off"));
    let report = overridden("forward-blocked", ignore(), drop_forwarded).after(20);
    assert_eq!((report.verdict, report.ignored[0].id.as_str()), (Status::Healthy, "forward-blocked"));
}

#[test]
fn the_users_severity_decides_the_verdict() {
    let report = overridden(
        "ip-forwarding-off",
        FindingOverride { severity: Some(Severity::Warning), ..Default::default() },
        switch_forwarding_off,
    )
    .after(20);
    assert_eq!((report.verdict, ids(&report)), (Status::Degraded, vec!["ip-forwarding-off"]));
}

#[test]
fn the_users_hold_time_keeps_the_symptoms_quiet_too() {
    let mut agent = overridden(
        "ip-forwarding-off",
        FindingOverride { hold: Some(Duration::from_secs(60)), ..Default::default() },
        switch_forwarding_off,
    );
    let report = agent.after(59);
    assert_eq!((ids(&report), report.verdict), (vec![], Status::Degraded));
    assert_eq!(ids(&agent.after(4)), ["ip-forwarding-off"]);
}

#[test]
fn an_absent_canary_is_never_healthy() {
    let mut agent = Scripted::running();
    agent.sources().canary = Canary::Absent { since: agent.now().uptime, reason: "gone".into(), other_version: false };
    let report = agent.after(5);
    assert_eq!((report.checks[&Check::Dns], ids(&report)), (Status::Degraded, vec![]));
    assert_eq!(ids(&agent.after(30)), ["canary-missing"]);
}

#[test]
fn a_canary_of_another_version_is_missing_only_once_the_upgrade_has_stalled() {
    let absent = |agent: &mut Scripted, since, other_version| {
        agent.sources().canary = Canary::Absent { since, reason: "gone".into(), other_version };
    };
    let mut stalled = Scripted::running();
    let since = stalled.now().uptime;
    absent(&mut stalled, since, true);
    let report = stalled.after(280);
    assert_eq!((report.checks[&Check::Dns], ids(&report)), (Status::Degraded, vec![]));
    assert_eq!(ids(&stalled.after(60)), ["canary-missing"]);

    let mut replaced = Scripted::running();
    absent(&mut replaced, since, true);
    replaced.after(120);
    absent(&mut replaced, since, false);
    assert_eq!(ids(&replaced.after(20)), [""; 0], "its successor has the usual time to start");
    assert_eq!(ids(&replaced.after(20)), ["canary-missing"]);
}

#[test]
fn with_nothing_seen_the_verdict_is_unknown() {
    assert_eq!(nodenet_core::diagnose::diagnose(&Snapshot::default()).verdict, Status::Unknown);
}
