//! The DNS cache on this node is silent.

use super::prelude::*;
use super::shared::dns::{come_before, is_node_cache, lookups_end_on, pods_nameservers, servers_of};
use super::shared::node_cache::{look_for_it, read_forwarders};

pub static FINDING: Definition = Definition {
    rank: Rank::Services,
    ownership: Ownership::ThisNodes,
    checks: &[Check::Dns],
    explains: &[
        &service_rules_stale::FINDING,
        &kube_proxy_down::FINDING,
        &dns_nameserver_wrong::FINDING,
        &dns_service_missing::FINDING,
    ],
    reads: &[Source::Links, Source::DnsService],
    traced: Some(SummaryEdit::Replaced),
    raise,
    ..Definition::named("dns-node-cache-down")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let cache = pods_nameservers(view).filter(|probe| is_node_cache(view, probe));
    let replicas = view.probes.of(&[DnsReplica]);
    // A cache that cannot reach its upstream is silent too.
    let upstream_answers =
        replicas.any_passed() && !view.probes.of(&[DnsService]).without(&cache).from(Vantage::Host).all_dead();
    // Some platforms run all of cluster DNS on each node. A cache that merely lacks its Service accepts connections.
    let stands_alone = view.cluster.dns_service == Observed::Present(None) && cache.over(Protocol::Tcp).all_silent();
    let silent =
        cache.over(Protocol::Udp).from(Vantage::Host).without(&dns_host_unreachable::lost_by_the_host_alone(view));
    if !(silent.all_silent()
        && !dns_node_cache_cut_off::waits_again(view)
        && (upstream_answers || stands_alone)
        && cache.over(Protocol::Tcp).from(Vantage::Host).iter().all(ProbeResult::all_failed))
    {
        return Vec::new();
    }
    let (server, fallback) = (list(cache.addresses(), 2), lookups_end_on(view));
    // A pod's query may have passed just before the cache stopped.
    let fallback = fallback.filter(|next| cache.to(*next).none());
    let summary = match fallback {
        None => "Pods on this node cannot resolve names: the node's own DNS cache is down.".to_owned(),
        Some(next) if come_before(view, &cache, next) => format!(
            "Pods on this node resolve names slowly: the node's own DNS cache {server} is down, and is asked before {next}."
        ),
        Some(next) => {
            format!("Pods on this node have no fallback for {next}: the node's own DNS cache {server} is down.")
        }
    };
    let is_stalled = cache.because(&[Reason::NoReply]).any();
    let suspicion = Suspicion::critical_if(fallback.is_none(), summary)
        .facts(view.quote(&silent))
        .facts(view.quote(&replicas.filter(ProbeResult::passed)).into_iter().take(1))
        .facts(stands_alone.then(|| format!("this node holds {server}, and there is no DNS Service behind it")))
        .facts(is_stalled.then_some("it accepts connections, so it is frozen, or waits for a server that is silent"))
        .next_steps(if is_stalled { read_forwarders(view, "the cluster's names") } else { look_for_it(view) })
        .shown_by(silent)
        .breaks(servers_of(&cache));
    vec![suspicion]
}
