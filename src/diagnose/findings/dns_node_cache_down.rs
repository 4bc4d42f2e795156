//! The DNS cache on this node is silent.

use super::prelude::*;
use super::shared::dns::{is_node_cache, pods_nameservers, servers_of};

pub static FINDING: Definition = Definition {
    checks: &[Check::Dns],
    explains: &[&service_rules_stale::FINDING, &kube_proxy_down::FINDING, &dns_nameserver_wrong::FINDING],
    reads: &[Source::Links, Source::DnsService],
    raise,
    ..named!("dns-node-cache-down")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let cache = pods_nameservers(view).filter(|probe| is_node_cache(view, probe));
    let replicas = view.probes.of(&[DnsReplica]);
    // A cache that cannot reach its upstream is silent too.
    let upstream_answers =
        replicas.any_passed() && !view.probes.of(&[DnsService]).without(&cache).from(Vantage::Host).all_dead();
    let silent = cache.over(Protocol::Udp).from(Vantage::Host);
    if !(silent.all_silent()
        && upstream_answers
        && cache.over(Protocol::Tcp).from(Vantage::Host).iter().all(ProbeResult::all_failed))
    {
        return Vec::new();
    }
    let suspicion = Suspicion::critical("Pods on this node cannot resolve names: the node's own DNS cache is down.")
        .facts(view.quote(&silent))
        .facts(view.quote(&replicas.filter(ProbeResult::passed)).into_iter().take(1))
        .next_step(format!(
            "kubectl -n kube-system describe pod -l k8s-app=node-local-dns; look at the one on {}",
            view.node
        ))
        .shown_by(silent)
        .breaks(servers_of(&cache));
    vec![suspicion]
}
