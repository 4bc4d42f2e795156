//! Hiding, holding and the user's overrides.

use std::collections::BTreeSet;
use std::time::Duration;

use super::scene::*;
use crate::diagnose::catalogue;
use crate::model::*;

#[test]
fn ids_are_unique_and_causes_stand_before_their_symptoms() {
    let mut later: BTreeSet<&str> = catalogue().map(|rule| rule.id).collect();
    assert_eq!(later.len(), catalogue().count());
    for rule in catalogue() {
        later.remove(rule.id);
        for symptom in rule.explains.iter().chain(rule.causes) {
            assert!(later.contains(symptom), "{} explains {symptom}, which does not come after it", rule.id);
        }
    }
}

#[test]
fn the_docs_list_every_finding_with_its_scope() {
    let docs = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/findings.md")).unwrap();
    for rule in catalogue() {
        let row = docs.lines().find(|row| row.starts_with(&format!("| [`{0}`](runbooks/{0}.md)", rule.id)));
        assert_eq!(row.map(|row| row.contains('†')), Some(rule.scope == Scope::Cluster), "{}", rule.id);
    }
}

fn forwarding_off() -> Scene {
    let mut scene = Scene::running();
    scene.sysctl("net.ipv4.ip_forward", 0);
    scene.fail(Reason::Timeout, |id| from_a_pod(id) && id.family == Some(Family::Ipv4));
    scene
}

#[test]
fn a_cause_hides_a_chain_of_symptoms() {
    let report = forwarding_off().after(5);
    assert_eq!(ids(&report), ["ip-forwarding-off"]);
    let finding = &report.findings[0];
    assert_eq!((finding.severity, finding.family.as_str()), (Severity::Critical, "ipv4"));
    for symptom in ["forward-blocked", "peer-pods-unreachable", "dns-replica-failing"] {
        assert!(finding.explains.iter().any(|id| id == symptom), "{symptom} is not in {:?}", finding.explains);
    }
    assert_eq!([report.checks[&Check::Dns], report.checks[&Check::Pool]], [Status::Failing, Status::Healthy]);
}

#[test]
fn a_fault_in_the_other_family_is_not_hidden() {
    let mut scene = forwarding_off();
    scene.fail(Reason::Refused, |id| from_a_pod(id) && id.family == Some(Family::Ipv6));
    assert_eq!(ids(&scene.after(5)), ["ip-forwarding-off", "forward-blocked"]);
}

#[test]
fn one_fault_in_both_families_is_one_finding() {
    let mut scene = Scene::running();
    scene.fail(Reason::Timeout, from_a_pod);
    let report = scene.after(5);
    assert_eq!(ids(&report), ["forward-blocked"]);
    assert_eq!(report.findings[0].family, "");
    assert!(report.findings[0].summary.contains("IPv4 and IPv6"));
}

#[test]
fn one_bad_round_opens_nothing() {
    let mut scene = Scene::running();
    scene.fail(Reason::Timeout, from_a_pod);
    assert_eq!(scene.after(1).verdict, Status::Healthy);
    scene.mend();
    assert_eq!(scene.after(1).verdict, Status::Healthy);
}

#[test]
fn a_finding_keeps_its_onset_and_cites_the_change_before_it() {
    let mut scene = forwarding_off();
    let change = TimelineEntry { time: scene.snapshot.taken, kind: TimelineKind::Sysctl, text: "it went to 0".into() };
    scene.snapshot.history.timeline.push(change.clone());
    let began = scene.seconds_ago(-1);
    let finding = scene.after(100).findings.remove(0);
    assert_eq!((finding.since, finding.change), (began, Some(change)));
    assert!(finding.evidence.last().unwrap().ends_with("it went to 0"));
}

fn overridden(wish: FindingOverride) -> Scene {
    let mut scene = forwarding_off();
    scene.snapshot.policy.findings.insert("ip-forwarding-off".into(), wish);
    scene
}

#[test]
fn an_ignored_finding_is_listed_apart_and_takes_its_symptoms_along() {
    let report = overridden(FindingOverride { ignore: true, ..Default::default() }).after(20);
    assert_eq!((report.verdict, ids(&report)), (Status::Healthy, vec![]));
    assert_eq!(report.ignored[0].id, "ip-forwarding-off");
}

#[test]
fn the_users_severity_decides_the_verdict() {
    let report = overridden(FindingOverride { severity: Some(Severity::Warning), ..Default::default() }).after(20);
    assert_eq!((report.verdict, ids(&report)), (Status::Degraded, vec!["ip-forwarding-off"]));
}

#[test]
fn the_users_hold_time_keeps_the_symptoms_quiet_too() {
    let mut scene = overridden(FindingOverride { hold: Some(Duration::from_secs(60)), ..Default::default() });
    assert_eq!(ids(&scene.after(60)), [""; 0]);
    assert_eq!(ids(&scene.after(1)), ["ip-forwarding-off"]);
}

#[test]
fn an_absent_canary_is_never_healthy() {
    let mut scene = Scene::running();
    scene.snapshot.canary = Canary::Absent { since: scene.snapshot.uptime, reason: "gone".into() };
    let report = scene.after(5);
    assert_eq!((report.checks[&Check::Dns], ids(&report)), (Status::Degraded, vec![]));
    assert_eq!(ids(&scene.after(30)), ["canary-missing"]);
}

#[test]
fn with_nothing_seen_the_verdict_is_unknown() {
    assert_eq!(crate::diagnose::diagnose(&Snapshot::default()).verdict, Status::Unknown);
}
