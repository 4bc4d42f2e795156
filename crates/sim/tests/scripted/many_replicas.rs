//! The DNS of a large cluster: it is asked less, and its faults are named as soon.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use super::budgets::dns_queries;
use super::*;

/// The most replicas that are asked as in a small cluster.
const FEW: u8 = 16;

fn dns_service(sources: &mut Snapshot) -> &mut Service {
    present(&mut sources.cluster.dns_service).as_mut().unwrap()
}

/// Dual-stack, with an inherited search domain and a Service whose record is checked.
fn among(replicas: u8, is_sample: bool) -> Scripted {
    let mut agent = Scripted::with(|script| {
        script.interval = Duration::from_secs(5);
        set_replicas(&mut script.sources, replicas);
        dns_service(&mut script.sources).polled = is_sample;
        let Canary::Connected { pod, .. } = &mut script.sources.canary else { unreachable!() };
        present(&mut pod.resolver).search.push("site.example".into());
        let (name, address, created) = ("shop/new".into(), parse("10.96.7.7"), nodenet_sim::driver::EPOCH);
        script.sources.cluster.newest_service =
            Some(NewestService { name, address, created, read_at: Uptime(0), unchanged_since: None, version: 0 });
    });
    agent.answer(1, Some(Learnt::Name("a.root.example".into())), |id| id.kind == DnsUpstream);
    assert_eq!(agent.after(60).verdict, Status::Healthy);
    agent.world.sent.clear();
    agent
}

fn is_to(id: &ProbeId, addresses: &[IpAddr]) -> bool {
    id.address.is_some_and(|address| addresses.contains(&address.ip()))
}

fn is_on_port_53(id: &ProbeId) -> bool {
    id.address.is_none_or(|address| address.port() == DNS_PORT)
}

/// What is said of a fault that begins in each of six rounds, and after how many milliseconds.
#[derive(Debug, Default)]
struct Naming {
    ids: BTreeSet<String>,
    mean: u64,
    worst: u64,
}

fn naming(mut healthy: Scripted, fault: impl Fn(&mut Scripted)) -> Naming {
    let mut naming = Naming::default();
    for _ in 0..6 {
        healthy.after(5);
        let mut agent = healthy.clone();
        fault(&mut agent);
        assert!(agent.run_until(Duration::from_secs(60), |agent| !agent.report.findings.is_empty()));
        let time = agent.clock - healthy.clock;
        naming.ids.extend(ids(&agent.report).into_iter().map(String::from));
        (naming.mean, naming.worst) = (naming.mean + time / 6, naming.worst.max(time));
    }
    naming
}

#[test]
fn a_node_asks_twice_a_second_while_a_replica_leaves_its_sample_each_minute() {
    let mut agent = among(50, true);
    for host in 1..=10 {
        let gone = pod_addresses(99, host * 4);
        agent.world.leaving.extend(&gone);
        agent.fail(if host % 2 == 0 { Reason::Timeout } else { Reason::Refused }, {
            let gone = gone.clone();
            move |id| is_to(id, &gone)
        });
        let dropped = |agent: &Scripted| {
            let listed = agent.engine.snapshot().dns_service().unwrap().endpoints.items();
            listed.iter().all(|endpoint| endpoint.address != gone[0])
        };
        let start = agent.clock;
        assert!(agent.run_until(Duration::from_secs(30), dropped), "replica {host} is not found to be gone");
        present(&mut dns_service(agent.sources()).endpoints).retain(|endpoint| !gone.contains(&endpoint.address));
        let reports = agent.during(60 - (agent.clock - start) / 1000);
        assert!(reports.iter().all(|report| report.findings.is_empty()));
    }
    let queries = dns_queries(&agent.world.sent);
    assert!(queries <= 2 * 600, "{queries} queries in ten minutes");
}

#[test]
fn a_fault_of_dns_is_named_as_soon_as_among_few_replicas() {
    type Fails = fn(&ProbeId) -> bool;
    let faults: [(&str, Fails); 9] = [
        ("port 53", is_on_port_53),
        ("UDP", |id| is_on_port_53(id) && id.protocol == Protocol::Udp),
        ("TCP", |id| is_on_port_53(id) && id.protocol == Protocol::Tcp),
        ("the host", |id| is_on_port_53(id) && !from_a_pod(id)),
        ("the host's TCP", |id| is_on_port_53(id) && !from_a_pod(id) && id.protocol == Protocol::Tcp),
        ("IPv6", |id| is_on_port_53(id) && id.family == Some(Family::Ipv6)),
        ("IPv6 over TCP", |id| is_on_port_53(id) && (id.family, id.protocol) == (Some(Family::Ipv6), Protocol::Tcp)),
        ("the ClusterIP", |id| is_on_port_53(id) && to_cluster_ip(id)),
        ("the upstream", |id| id.kind.traits().aim == Aim::OutsideName),
    ];
    let [many, few] = [FEW + 1, FEW].map(|replicas| among(replicas, false));
    for (name, fails) in faults {
        let fault = |agent: &mut Scripted| {
            agent.mend();
            agent.fail(Reason::Timeout, fails);
        };
        let [many, few] = [&many, &few].map(|healthy| naming(healthy.clone(), fault));
        assert!(many.ids == few.ids && many.mean <= few.mean && many.worst <= few.worst, "{name}: {many:?}, {few:?}");
    }
}

#[test]
fn a_dead_replica_in_a_sample_is_named_within_one_scan() {
    let healthy = among(50, true);
    for reason in [Reason::Timeout, Reason::Refused] {
        let dead = naming(healthy.clone(), |agent| agent.fail(reason, |id| is_to(id, &pod_addresses(99, 30))));
        assert_eq!(Vec::from_iter(&dead.ids), ["dns-replica-failing"]);
        assert!(dead.worst <= 25_000, "{reason:?}: {dead:?}");
    }
}

#[test]
fn a_dead_replica_in_a_sample_is_named_though_the_api_says_nothing_of_it() {
    let mut agent = among(50, true);
    agent.world.answers_rechecks = false;
    agent.fail(Reason::Timeout, |id| is_to(id, &pod_addresses(99, 30)));
    let is_named = |agent: &Scripted| ids(&agent.report).contains(&"dns-replica-failing");
    assert!(agent.run_until(Duration::from_secs(45), is_named), "{:#?}", agent.report);
}

#[test]
fn a_replica_that_accepts_connections_and_fails_queries_is_named_when_it_comes_into_view() {
    let mut agent = among(FEW + 2, true);
    agent.fail(Reason::Servfail, |id| id.kind == DnsReplica && is_to(id, &pod_addresses(99, 7)));
    // Two replicas come into view every six rounds.
    let is_named = |agent: &Scripted| ids(&agent.report).contains(&"dns-replica-failing");
    assert!(agent.run_until(Duration::from_secs(9 * 30 + 10), is_named), "{:#?}", agent.report);
}

#[test]
fn slow_answers_bring_back_the_usual_queries() {
    let mut agent = among(50, true);
    agent.delay(120, |id| matches!(id.kind, DnsService | DnsReplica));
    assert_eq!(ids(&agent.after(60)), ["dns-overloaded"]);
}
