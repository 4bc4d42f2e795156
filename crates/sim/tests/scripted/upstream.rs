//! Outside names: an upstream that is gone or slow, AAAA queries that fail, and sites that are closed on purpose.

use std::time::Duration;

use nodenet_core::analysis::path::End;
use nodenet_core::impact::{Certainty, Impact};

use super::*;

fn first_day(nameservers: &str) -> Scripted {
    Scripted::with(|script| {
        script.interval = Duration::from_secs(5);
        let resolver = ResolvConf { nameservers: all(nameservers), ..ResolvConf::default() };
        script.sources.host.node_resolver = Observed::Present(resolver);
        let Canary::Connected { pod, .. } = &mut script.sources.canary else { unreachable!() };
        present(&mut pod.resolver).search.push("corp.example".into());
    })
}

fn running() -> Scripted {
    let mut agent = first_day("192.0.2.53").started();
    agent.after(30);
    agent
}

fn is_forwarded(id: &ProbeId) -> bool {
    matches!(id.kind, DnsUpstream | DnsWildcard | DnsLookup | DnsKnownLookup)
}

fn is_to_the_resolver(id: &ProbeId) -> bool {
    matches!(id.kind, NodeResolver | NodeLookup)
}

/// It is named within 45 s, stays the only finding, and is gone 30 s after the mending.
fn named(mut agent: Scripted, id: &str, severity: Severity) -> Finding {
    assert!(agent.during(45).iter().flat_map(ids).all(|given| given == id), "{:?}", agent.events);
    for report in agent.during(120) {
        assert_eq!(sole_finding(report), (id.into(), severity));
    }
    let finding = agent.report.findings[0].clone();
    let [of_a_service, of_an_outside_name] = met_by_lookups(&agent.report);
    let is_about_one_name = finding.summary.contains("gone.example");
    assert_eq!((of_a_service, of_an_outside_name.is_none()), (None, is_about_one_name));
    agent.mend();
    assert_eq!(agent.after(30).verdict, Status::Healthy);
    finding
}

fn says(finding: &Finding, text: &str) -> bool {
    finding.evidence.iter().chain([&finding.summary]).any(|line| line.contains(text))
}

/// How surely a pod on this node meets the finding as it looks up a Service's name, and as it looks up an outside one.
pub fn met_by_lookups(report: &Report) -> [Option<Certainty>; 2] {
    let client = End { node: Some("w1"), address: Some(parse("10.244.11.9")), on_pod_network: true };
    [None, Some("shop.example")].map(|name| Impact::of("w1", report, &report.findings[0]).on_lookup(client, name))
}

fn stays_quiet(agent: &mut Scripted) {
    assert_eq!(agent.during(300).iter().flat_map(ids).next(), None);
    assert_eq!(agent.report.verdict, Status::Healthy);
}

#[test]
fn a_lost_upstream_is_critical_on_the_first_day_if_the_nodes_resolver_answers() {
    for (resolver, has_canary) in
        [("192.0.2.53", true), ("2001:db8::53", true), ("127.0.0.53", true), ("192.0.2.53", false)]
    {
        let mut agent = first_day(resolver);
        if !has_canary {
            agent.sources().canary = Canary::Disabled;
        }
        agent.fail(Reason::Timeout, is_forwarded);
        agent.answer(1, Some(Learnt::Name("a.root-servers.net".into())), |id| id.kind == NodeResolver);
        let finding = named(agent, "dns-upstream-failing", Severity::Critical);
        assert!(says(&finding, &format!("own resolver {resolver} answers")) && !says(&finding, "changed"));
    }
}

#[test]
fn a_stub_that_answers_for_the_root_by_itself_shows_no_upstream() {
    let mut agent = first_day("127.0.0.53");
    agent.fail(Reason::Timeout, is_forwarded);
    stays_quiet(&mut agent);
}

#[test]
fn a_lost_upstream_that_worked_before_is_critical_also_behind_a_long_cache() {
    for is_cached in [false, true] {
        let mut agent = running();
        agent.fail(Reason::Timeout, move |id| {
            is_to_the_resolver(id) || (is_forwarded(id) && !(is_cached && id.kind == DnsUpstream))
        });
        named(agent, "dns-upstream-failing", Severity::Critical);
    }
}

#[test]
fn a_closed_site_is_quiet() {
    for (resolver, cluster_dns, own) in [
        ("192.0.2.53", Reason::Timeout, Reason::Timeout),
        ("192.0.2.53", Reason::DnsRefused, Reason::DnsRefused),
        ("127.0.0.53", Reason::Timeout, Reason::Servfail),
    ] {
        let mut agent = first_day(resolver);
        agent.fail(cluster_dns, is_forwarded);
        agent.fail(own, is_to_the_resolver);
        stays_quiet(&mut agent);
    }
}

#[test]
fn a_site_with_only_its_own_zones_is_quiet_until_cluster_dns_loses_those() {
    let mut agent = first_day("192.0.2.53");
    agent.fail(Reason::DnsRefused, |id| matches!(id.kind, DnsUpstream | NodeResolver) || id.name.ends_with(".invalid"));
    stays_quiet(&mut agent);
    agent.fail(Reason::Timeout, is_forwarded);
    named(agent, "dns-upstream-failing", Severity::Critical);
}

/// Both replicas started an hour ago, and the node's file was written this long ago.
fn resolver_written(agent: &mut Scripted, seconds_ago: i64) {
    let (created, written) = (Some(agent.seconds_ago(3600)), Some(agent.seconds_ago(seconds_ago)));
    let pod = |node| Pod { addresses: pod_addresses(node, 2), created, ..Pod::default() };
    agent.sources().cluster.dns_pods = Observed::Present(vec![pod(11), pod(12)]);
    present(&mut agent.sources().host.node_resolver).written = written;
}

#[test]
fn a_refusal_at_once_is_a_fault_only_if_the_resolver_changed_after_the_replicas_started() {
    let mut agent = first_day("192.0.2.53");
    agent.fail(Reason::Servfail, is_forwarded);
    resolver_written(&mut agent, 7200);
    stays_quiet(&mut agent);
    assert!(agent.report.notes.iter().any(|note| note.text.contains("no forward")));
    resolver_written(&mut agent, 60);
    assert!(says(&named(agent, "dns-upstream-failing", Severity::Critical), "after 2 DNS replicas started"));
}

#[test]
fn one_replica_with_an_old_upstream_is_named() {
    let mut agent = running();
    agent.lose(Reason::Timeout, 4, |id| is_forwarded(id) && id.node.is_none());
    agent.fail(Reason::Timeout, |id| is_forwarded(id) && on(id, "w2"));
    assert!(says(&named(agent, "dns-upstream-failing", Severity::Warning), "through the DNS replica on w2"));
}

#[test]
fn one_dead_name_is_not_the_upstream() {
    let mut agent = Scripted::with(|script| {
        script.interval = Duration::from_secs(5);
        script.sources.settings.external_names = vec!["gone.example".into(), "alive.example".into()];
    });
    agent.fail(Reason::Servfail, |id| id.name == "gone.example");
    let finding = named(agent, "dns-upstream-failing", Severity::Critical);
    assert!(says(&finding, "the fault lies with that name") && !finding.summary.contains("alive"));
}

#[test]
fn a_slow_upstream_is_told_from_slow_replicas_and_a_far_one_is_quiet() {
    let mut agent = running();
    agent.answer(120, None, |id| id.kind == DnsLookup);
    stays_quiet(&mut agent);
    agent.answer(700, None, |id| matches!(id.kind, DnsLookup | NodeLookup));
    assert!(says(&named(agent, "dns-upstream-slow", Severity::Warning), "about 700 ms"));
}

#[test]
fn failing_aaaa_queries_are_as_grave_as_what_the_c_libraries_make_of_them() {
    for (millis, learnt, severity, text) in [
        (3000, Learnt::AaaaFails(Reason::Timeout), Severity::Critical, "get no answer"),
        (2000, Learnt::AaaaFails(Reason::Servfail), Severity::Critical, "get no answer"),
        (1, Learnt::AaaaFails(Reason::DnsRefused), Severity::Warning, "musl"),
        (900, Learnt::AaaaLate, Severity::Warning, "answered late"),
    ] {
        let mut agent = running();
        agent.answer(millis, Some(learnt), |id| matches!(id.kind, DnsLookup | NodeLookup));
        let finding = named(agent, "dns-aaaa-failing", severity);
        assert!(says(&finding, text) && says(&finding, "the fault is outside the cluster"), "{finding:#?}");
    }
}

#[test]
fn one_lost_aaaa_query_is_chance() {
    let mut agent = running();
    for _ in 0..10 {
        agent.answer(3000, Some(Learnt::AaaaFails(Reason::Timeout)), |id| id.kind == DnsLookup);
        agent.after(6);
        agent.mend();
        agent.after(11);
    }
    assert!(agent.events.is_empty(), "{:?}", agent.events);
}
