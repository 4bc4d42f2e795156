//! What the agent sends, when all is well and when it is not.

use std::time::Duration;

use super::*;

const SECONDS: u64 = 600;

/// The tries of each probe in ten minutes at the default interval, after a first minute that is not counted.
fn sent(prepare: fn(&mut Script), fails: fn(&ProbeId) -> bool) -> Vec<(ProbeId, u32)> {
    let mut agent = Scripted::with(|script| {
        script.interval = Duration::from_secs(5);
        prepare(script);
    });
    agent.answer(1, Some(Learnt::Name("a.root.example".into())), move |id| id.kind == DnsUpstream && !fails(id));
    agent.fail(Reason::Timeout, fails);
    agent.after(60);
    agent.world.sent.clear();
    agent.after(SECONDS);
    agent.world.sent.into_iter().collect()
}

fn is_dns(id: &ProbeId) -> bool {
    id.kind.to_string().starts_with("dns_") || matches!(id.kind, NodeResolver | NodeLookup)
}

pub fn dns_queries<'a>(sent: impl IntoIterator<Item = (&'a ProbeId, &'a u32)>) -> u32 {
    // The short name is found under the second search domain, and a lookup asks for two types.
    let queries = |(id, tries): (&ProbeId, &u32)| {
        tries * if matches!(id.kind, DnsSearch | DnsLookup | DnsKnownLookup | NodeLookup) { 2 } else { 1 }
    };
    sent.into_iter().filter(|(id, _)| is_dns(id)).map(queries).sum()
}

fn dns_queries_a_second(sent: &[(ProbeId, u32)]) -> f64 {
    f64::from(dns_queries(sent.iter().map(|(id, tries)| (id, tries)))) / SECONDS as f64
}

/// The set-up with the most to ask: dual-stack, a node-local cache, inherited search domains and 100 replicas.
fn busiest(script: &mut Script) {
    let Canary::Connected { pod, .. } = &mut script.sources.canary else { unreachable!() };
    present(&mut pod.resolver).nameservers = all("169.254.20.10");
    present(&mut pod.resolver).search.extend(["a.example", "b.example", "c.example"].map(Into::into));
    set_replicas(&mut script.sources, 100);
    let nameservers = all("192.0.2.53 192.0.2.54 2001:db8::53");
    script.sources.host.node_resolver = Observed::Present(ResolvConf { nameservers, ..ResolvConf::default() });
    let (name, address, created) = ("shop/new".into(), parse("10.96.7.7"), nodenet_sim::driver::EPOCH);
    script.sources.cluster.newest_service =
        Some(NewestService { name, address, created, read_at: Uptime(0), unchanged_since: None, version: 0 });
}

#[test]
fn a_healthy_node_keeps_to_its_budgets() {
    // Neither a missing kube-proxy nor an air gap is trouble.
    let open: fn(&ProbeId) -> bool = |id| id.kind == KubeProxy;
    let closed: fn(&ProbeId) -> bool = |id| matches!(id.kind, DnsUpstream | DnsLookup | NodeResolver | NodeLookup);
    let [plain, busiest]: [fn(&mut Script); 2] = [|_| {}, busiest];
    for (prepare, fails) in [(plain, open), (plain, closed), (busiest, open), (busiest, closed)] {
        let sent = sent(prepare, fails);
        let queries = dns_queries_a_second(&sent);
        assert!((2.0..=3.0).contains(&queries), "{queries} DNS queries a second");
        let tries =
            |which: fn(&ProbeId) -> bool| sent.iter().filter(|(id, _)| which(id)).map(|(_, tries)| tries).sum::<u32>();
        assert!((29..=31).contains(&tries(|id| (id.kind, id.protocol) == (ApiService, Protocol::Https))));
        assert!(u64::from(tries(|id| id.kind == ReplicaPod)) <= 3 * SECONDS);
    }
}

#[test]
fn a_lasting_outage_is_not_met_with_full_bursts() {
    let queries = dns_queries_a_second(&sent(|_| {}, is_dns));
    assert!(queries < 15.0, "{queries} DNS queries a second");
}

#[test]
fn an_api_outage_is_not_passed_on_to_dns() {
    for (reason, seconds) in [(Reason::Refused, 15), (Reason::Timeout, 15), (Reason::Refused, 100)] {
        let mut agent = Scripted::with(|script| {
            script.interval = Duration::from_secs(5);
            set_replicas(&mut script.sources, 100);
        });
        agent.after(60);
        agent.world.sent.clear();
        agent.fail(reason, |id| id.kind.is_to_the_api());
        assert_eq!(ids(&agent.after(seconds)), ["apiserver-unreachable"]);
        agent.mend();
        agent.after(100 - seconds);
        let sent: Vec<_> = agent.world.sent.into_iter().collect();
        let queries = dns_queries_a_second(&sent) * SECONDS as f64 / 100.0;
        assert!(queries <= 3.7, "{reason:?} for {seconds} s: {queries} DNS queries a second");
    }
}

#[test]
fn nor_is_an_api_server_that_restarts_behind_a_balancer() {
    // Some probes shake hands, and only once in four rounds.
    for offset in [0, 5, 10, 15] {
        let mut agent = Scripted::with(|script| {
            script.interval = Duration::from_secs(5);
            script.sources.cluster.api.balancers = all("198.51.100.100:8443");
            set_replicas(&mut script.sources, 100);
        });
        agent.after(60 + offset);
        agent.world.sent.clear();
        agent.fail(Reason::Refused, |id| id.kind.is_to_the_api() || id.kind == ApiBalancer);
        assert_eq!(ids(&agent.after(15)), ["apiserver-unreachable"]);
        agent.mend();
        agent.fail(Reason::Status, |id| id.protocol == Protocol::Https);
        agent.after(20);
        agent.mend();
        agent.after(65);
        let queries = dns_queries(&agent.world.sent);
        assert!(queries <= 320, "{offset} s on: {queries} DNS queries in 100 s");
    }
}

#[test]
fn a_failing_replica_stays_in_view_while_the_others_rotate() {
    let is_the_one =
        |id: &ProbeId| id.address.is_some_and(|address| address.ip() == parse::<std::net::IpAddr>("10.244.99.5"));
    let sent = sent(busiest, is_the_one);
    assert!(
        sent.iter().filter(|(id, _)| id.kind == DnsReplica && is_the_one(id)).map(|(_, tries)| tries).sum::<u32>()
            > 400
    );
    let replicas: std::collections::BTreeSet<_> =
        sent.iter().filter(|(id, _)| id.kind == DnsReplica).map(|(id, _)| id.address).collect();
    assert!(replicas.len() > 80, "only {} replicas were asked", replicas.len());
}

#[test]
fn a_healthy_node_saves_once() {
    let mut agent = Scripted::running();
    agent.after(30);
    let saves = agent.saves;
    agent.after(SECONDS);
    assert!((1..=3).contains(&saves) && agent.saves == saves, "{saves}, then {}", agent.saves);
}
