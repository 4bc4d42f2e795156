//! DNS servers that are overloaded, and what looks like that.

use std::time::Duration;

use super::*;

fn agent() -> Scripted {
    let mut agent = Scripted::with(|script| script.interval = Duration::from_secs(5)).started();
    agent.after(30);
    agent
}

fn is_query(id: &ProbeId) -> bool {
    id.kind.to_string().starts_with("dns_")
}

fn opened(agent: &Scripted) -> Vec<&str> {
    let opened = agent.events.iter().filter(|(_, change)| *change == nodenet_core::engine::Transition::Opened);
    opened.map(|(id, _)| id.as_str()).collect()
}

/// It is named within 30 s and stays so, is the only finding there ever is, and is gone 30 s after the mending.
fn is_overloaded(mut agent: Scripted) -> Finding {
    assert_eq!(ids(&agent.after(30)), ["dns-overloaded"]);
    assert!(agent.during(120).iter().all(|report| ids(report) == ["dns-overloaded"]));
    assert!(super::upstream::met_by_lookups(&agent.report).iter().all(Option::is_some));
    let finding = agent.report.findings[0].clone();
    agent.mend();
    assert_eq!(agent.after(30).verdict, Status::Healthy);
    agent.after(60);
    assert_eq!(opened(&agent), ["dns-overloaded"]);
    finding
}

#[test]
fn slow_replicas_are_named_with_their_number_and_limits() {
    let mut agent = agent();
    let pod = Pod { cpu_limit_millis: Some(18), ..Pod::default() };
    agent.sources().cluster.dns_pods = Observed::Present(vec![pod.clone(), pod]);
    agent.answer(667, None, is_query);
    let finding = is_overloaded(agent);
    assert_eq!(finding.severity, Severity::Warning);
    assert!(finding.evidence.contains(&"cluster DNS has 2 replicas, with a CPU limit of 18m".into()), "{finding:#?}");
}

#[test]
fn answers_after_the_timeout_are_critical_and_no_block() {
    let mut agent = agent();
    agent.sources().cluster.dns_pods = Observed::Unknown("pods are not read".into());
    agent.answer(2500, None, is_query);
    let finding = is_overloaded(agent);
    assert_eq!(finding.severity, Severity::Critical);
    assert!(finding.evidence.iter().any(|line| line.contains("limits are unknown: pods are not read")));
}

#[test]
fn a_backlog_that_swallows_every_answer_is_still_an_overload() {
    let mut agent = agent();
    agent.answer(800, None, is_query);
    agent.after(6);
    agent.mend();
    agent.fail(Reason::Timeout, is_query);
    agent.fail(Reason::NoReply, |id| is_query(id) && id.protocol == Protocol::Tcp);
    assert_eq!(is_overloaded(agent).severity, Severity::Critical);
}

#[test]
fn one_slow_replica_is_named_by_its_node() {
    for millis in [300, 2500] {
        let mut agent = agent();
        agent.answer(millis, None, |id| is_query(id) && on(id, "w2"));
        let finding = is_overloaded(agent);
        assert!(finding.severity == Severity::Warning && finding.summary.starts_with("Cluster DNS on w2 is"));
    }
}

#[test]
fn a_slow_cache_is_this_nodes() {
    let mut agent = Scripted::with(|script| {
        script.interval = Duration::from_secs(5);
        let Canary::Connected { pod, .. } = &mut script.sources.canary else { unreachable!() };
        present(&mut pod.resolver).nameservers = all("192.0.2.10");
        present(&mut script.sources.host.links).push(link(9, "nodelocaldns", "dummy", "192.0.2.10/32"));
    })
    .started();
    agent.answer(400, None, |id| is_query(id) && id.address.is_none_or(|to| to == parse("192.0.2.10:53")));
    assert_eq!(&*is_overloaded(agent).subject, "w1");
}

#[test]
fn overloaded_replicas_are_asked_little_more_than_healthy_ones() {
    for millis in [667, 2500] {
        let mut agent = agent();
        agent.answer(millis, None, is_query);
        agent.after(20);
        agent.world.sent.clear();
        agent.after(100);
        let tries: u32 = agent.world.sent.iter().filter(|(id, _)| is_query(id)).map(|(_, tries)| tries).sum();
        assert!(tries <= 350, "{tries} tries in 100 s");
    }
}

#[test]
fn a_burst_that_is_worked_off_is_quiet() {
    for (millis, offset) in [300, 900, 1500].into_iter().flat_map(|millis| (0..5).map(move |offset| (millis, offset))) {
        let mut agent = agent();
        agent.after(offset);
        agent.answer(millis, None, is_query);
        agent.after(6);
        agent.mend();
        agent.after(60);
        assert_eq!(opened(&agent), [""; 0], "{millis} ms at {offset}");
    }
}

#[test]
fn a_far_replica_is_not_overloaded() {
    let mut agent = Scripted::with(|script| script.interval = Duration::from_secs(5));
    agent.answer(150, None, |id| on(id, "w2") && id.kind != Peer || id.kind == DnsService);
    agent.after(200);
    assert_eq!(opened(&agent), [""; 0]);
}

#[test]
fn a_frozen_replica_and_a_blocked_port_keep_their_names() {
    let mut frozen = agent();
    frozen.fail(Reason::Timeout, |id| id.kind == DnsReplica && on(id, "w2"));
    frozen.fail(Reason::NoReply, |id| id.kind == DnsReplica && on(id, "w2") && id.protocol == Protocol::Tcp);
    assert_eq!(ids(&frozen.after(25)), ["dns-replica-failing"]);

    let mut blocked = agent();
    blocked.answer(200, None, is_query);
    blocked.after(5);
    blocked.mend();
    blocked.fail(Reason::Timeout, |id| is_query(id) && id.protocol == Protocol::Udp);
    assert_eq!(ids(&blocked.after(15)), ["dns-port-blocked"]);
    blocked.after(60);
    assert_eq!(opened(&blocked), ["dns-port-blocked"]);
}
