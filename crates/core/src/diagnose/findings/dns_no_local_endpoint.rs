//! The DNS Service keeps queries on the node, and this node has no ready replica.

use super::prelude::*;
use super::shared::dns::{dns_pods, pods_nameservers, servers_of};

pub static FINDING: Definition = Definition {
    rank: Rank::ClusterDns,
    checks: &[Check::Dns],
    explains: &[&dns_wrong_answer::FINDING, &dns_port_blocked::FINDING],
    reads: &[Source::DnsService],
    raise,
    ..Definition::named("dns-no-local-endpoint")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let Some(service) = view.dns_service().filter(|service| service.local && !service.polled) else {
        return Vec::new();
    };
    let is_stranded =
        |family: Family| service.ready_endpoints(family).next().is_some() && view.backends(service, family).is_empty();
    let stranded = |probe: &ProbeResult| probe.id.family.is_some_and(is_stranded);
    let failing = pods_nameservers(view).filter(stranded).dead();
    if failing.none() {
        return Vec::new();
    }
    let ready = service.endpoints.items().iter().filter(|endpoint| endpoint.ready);
    let elsewhere: BTreeSet<&str> = ready.filter_map(|endpoint| endpoint.node.as_deref()).collect();
    let suspicion = Suspicion::critical(format!(
        "Pods on this node cannot resolve names: the DNS Service {} has no local endpoint.",
        service.name
    ))
    .fact("its internalTrafficPolicy is Local, so only a replica on this node may answer")
    .fact(format!("its ready replicas are on {}", list(elsewhere, 5)))
    .facts(view.quote(&failing))
    .next_steps([
        step("See where the DNS pods run.").command(format!("kubectl get pods {} -o wide", dns_pods(view))),
        step(format!("Run a replica on {}, or set internalTrafficPolicy to Cluster.", view.node)),
    ])
    .breaks(servers_of(&failing.and(&view.probes.of(&[DnsService]).filter(stranded))))
    .shown_by(failing);
    vec![suspicion]
}
