//! What the agent says that it has yet to find out.

use super::*;

fn pending(report: &Report) -> &Pending {
    report.pending.as_ref().unwrap()
}

#[test]
fn peers_that_come_after_the_start_leave_their_probes_pending() {
    let mut agent = Scripted::healthy();
    let peers = std::mem::take(present(&mut agent.sources().cluster.peers));
    assert_eq!(pending(&agent.after(10)), &Pending { peers: true, ..Pending::default() });

    *present(&mut agent.sources().cluster.peers) = peers;
    let reports = agent.during(6);
    assert!(reports.iter().any(|report| report.verdict == Status::Healthy && pending(report).probes == ["peer_mtu"]));
    assert_eq!(pending(&agent.report), &Pending::default());
}

#[test]
fn a_failure_is_pending_until_it_is_named_or_has_proved_harmless() {
    let mut agent = Scripted::running();
    agent.fail(Reason::Timeout, |id| id.kind == Peer && from_a_pod(id) && on(id, "w2"));
    let reports = agent.during(10);
    let unnamed = reports.iter().filter(|report| report.findings.is_empty());
    let failing: Vec<_> = unnamed.filter(|report| report.probes.iter().any(|probe| probe.failed > 0)).collect();
    assert!(!failing.is_empty() && failing.iter().all(|report| !pending(report).suspicions.is_empty()));
    assert_eq!((ids(&agent.report), pending(&agent.report)), (vec!["peer-pods-unreachable"], &Pending::default()));

    let mut agent = Scripted::healthy();
    agent.fail(Reason::Timeout, |id| matches!(id.kind, Peer | PeerMtu) && !from_a_pod(id));
    assert_eq!(pending(&agent.after(30)), &Pending::default());
}

#[test]
fn a_stray_loss_is_pending_for_a_while() {
    let mut agent = Scripted::running();
    agent.lose(Reason::Timeout, 1, |id| (id.kind, id.protocol) == (Peer, Protocol::Udp) && on(id, "w2"));
    agent.after(2);
    agent.mend();
    assert!(pending(&agent.after(10)).loss);
    assert_eq!(pending(&agent.after(15)), &Pending::default());
}

#[test]
fn a_missing_canary_is_not_awaited_where_an_override_ignores_it() {
    let awaits_it = |ignore| {
        let findings = [("canary-missing".into(), FindingOverride { ignore, ..FindingOverride::default() })].into();
        let mut agent = Scripted::with(|script| {
            script.sources.settings.overrides = vec![Override { findings, ..Override::default() }];
            script.sources.canary = Canary::Absent { since: Uptime(0), reason: "gone".into(), other_version: false };
        });
        pending(&agent.after(40)).probes.iter().any(|probe| probe == "canary")
    };
    assert_eq!((awaits_it(false), awaits_it(true)), (true, false));
}
