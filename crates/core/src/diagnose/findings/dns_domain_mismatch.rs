//! Pods search another domain than cluster DNS serves.

use super::prelude::*;
use super::shared::dns::canary_age;

pub static FINDING: Definition = Definition {
    rank: Rank::ClusterDns,
    ownership: Ownership::ThisNodes,
    checks: &[Check::Dns],
    explains: &[&dns_wrong_answer::FINDING, &dns_search_hijacked::FINDING],
    shows_in_a_pod: true,
    raise,
    ..Definition::named("dns-domain-mismatch")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let served = view.probes.of(&[DnsZone]).iter().find_map(|probe| match &probe.learnt {
        Some(Learnt::Name(zone)) => Some(zone),
        _ => None,
    });
    let (Some(served), Some(resolver)) = (served, view.pod_resolver()) else { return Vec::new() };
    let by_name =
        view.probes.of(&[DnsNameserver, DnsService, DnsReplica]).filter(|_| resolver.cluster_domain().is_some());
    let failing = by_name.and(&view.probes.of(&[DnsSearch])).dead();
    if resolver.cluster_domain() == Some(served) || failing.none() {
        return Vec::new();
    }
    let searched = resolver.cluster_domain().unwrap_or("no cluster domain");
    let suspicion =
        Suspicion::critical(format!("Pods on this node search {searched}, but cluster DNS serves {served}."))
            .fact(format!("pods' search list is: {}", list(&resolver.search, 6)))
            .fact(format!("the kubernetes Service's reverse record is kubernetes.default.svc.{served}"))
            .facts(view.quote(&failing).into_iter().take(2))
            .facts(canary_age(view))
            .next_steps([
                step("Compare clusterDomain in kubelet's config with other nodes'."),
                step(format!("If it differs, set it to {served} and recreate the pods.")),
                step("If every node has the same, correct the Corefile instead."),
            ])
            .shown_by(failing);
    vec![suspicion]
}
