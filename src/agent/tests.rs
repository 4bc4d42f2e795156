//! What the plan and the ledger together send, when all is well and when it is not.

use std::time::Duration;

use super::ledger::{Efforts, Ledger};
use crate::diagnose::tests::scene::{Scene, all, present};
use crate::engine::plan::{Context, plan};
use crate::model::ProbeKind::*;
use crate::model::{Attempt, Canary, Endpoint, Observed, ProbeId, Protocol, Reason, Snapshot, Uptime};
use crate::probes::failure;

const ROUNDS: u32 = 120;
const SECONDS: f64 = ROUNDS as f64 * 5.0;

/// The tries of each probe that ten minutes of rounds send, after a first minute that is not counted.
fn sent(mut snapshot: Snapshot, fails: fn(&ProbeId) -> bool) -> Vec<(ProbeId, u32)> {
    let mut ledger = Ledger::default();
    let mut sent = Vec::new();
    for round in 0..u64::from(ROUNDS) + 12 {
        let now = Uptime(round * 5000);
        let plan = plan(&snapshot, Context { round, kube_proxy_port: 10256, responder_port: 9978 });
        let efforts: Efforts = ledger.efforts(now);
        for planned in &plan {
            let Some(tries) = ledger.tries(planned, efforts, Some(round), now) else { continue };
            let attempt =
                Attempt { failure: fails(&planned.id).then(|| failure(Reason::Timeout, "")), ..Attempt::default() };
            ledger.record(planned.id.clone(), now, &vec![attempt; tries as usize], Duration::from_secs(1));
            sent.extend((round >= 12).then(|| (planned.id.clone(), tries)));
        }
        ledger.follow(&plan, now);
        snapshot.probes = ledger.results();
    }
    sent
}

fn is_dns(id: &ProbeId) -> bool {
    matches!(id.kind, DnsNameserver | DnsService | DnsReplica | DnsSearch | DnsUpstream | DnsWildcard | DnsZone)
}

fn dns_queries_a_second(sent: &[(ProbeId, u32)]) -> f64 {
    // The short name is found under the second search domain.
    let queries = |(id, tries): &(ProbeId, u32)| tries * if id.kind == DnsSearch { 2 } else { 1 };
    f64::from(sent.iter().filter(|(id, _)| is_dns(id)).map(queries).sum::<u32>()) / SECONDS
}

/// The set-up with the most to ask: dual-stack, a node-local cache, inherited search domains and 100 replicas.
fn busiest() -> Snapshot {
    let mut snapshot = Scene::healthy().snapshot;
    let Canary::Connected { pod, .. } = &mut snapshot.canary else { unreachable!() };
    present(&mut pod.resolver).nameservers = all("169.254.20.10");
    present(&mut pod.resolver).search.extend(all("a.example b.example c.example"));
    let addresses = (1..=100).flat_map(|host| all(&format!("10.244.99.{host} fd00:244:0:99::{host}")));
    let replicas = addresses.map(|address| Endpoint { address, ready: true, draining: false, node: None, pod: None });
    present(&mut snapshot.cluster.dns_service).as_mut().unwrap().endpoints = Observed::Present(replicas.collect());
    snapshot
}

#[test]
fn a_healthy_node_keeps_to_its_budgets() {
    for snapshot in [Scene::healthy().snapshot, busiest()] {
        // Neither a missing kube-proxy nor an air gap is trouble.
        let sent = sent(snapshot, |id| matches!(id.kind, KubeProxy | DnsUpstream));
        let queries = dns_queries_a_second(&sent);
        assert!((2.0..=3.0).contains(&queries), "{queries} DNS queries a second");
        let handshakes = sent.iter().filter(|(id, _)| (id.kind, id.protocol) == (ApiService, Protocol::Https)).count();
        assert_eq!(handshakes, 30);
    }
}

#[test]
fn a_lasting_outage_is_not_met_with_full_bursts() {
    let queries = dns_queries_a_second(&sent(Scene::healthy().snapshot, is_dns));
    assert!(queries < 15.0, "{queries} DNS queries a second");
}

#[test]
fn a_failing_replica_stays_in_view_while_the_others_rotate() {
    let is_the_one = |id: &ProbeId| id.kind == DnsReplica && id.address == "10.244.99.5:53".parse().ok();
    let sent = sent(busiest(), is_the_one);
    assert!(sent.iter().filter(|(id, _)| is_the_one(id)).count() > 400);
    let replicas: std::collections::BTreeSet<_> =
        sent.iter().filter(|(id, _)| id.kind == DnsReplica).map(|(id, _)| id.address).collect();
    assert!(replicas.len() > 80, "only {} replicas were asked", replicas.len());
}
