//! The DNS cache on this node runs, and gets nothing from a cluster DNS that works.

use super::prelude::*;
use super::shared::dns::{lookups_end_on, servers_of};
use super::shared::node_cache::{at_the_cache, has_lost_outside_names, read_forwarders};

pub static FINDING: Definition = Definition {
    rank: Rank::Services,
    checks: &[Check::Dns],
    explains: &[
        &dns_host_unreachable::FINDING,
        &dns_nameserver_wrong::FINDING,
        &dns_wrong_answer::FINDING,
        &dns_upstream_failing::FINDING,
    ],
    explained_by: &[&dns_node_cache_down::FINDING],
    reads: &[Source::Links, Source::DnsService],
    raise,
    extent: Extent::Partial,
    ..Definition::named("dns-node-cache-cut-off")
};

/// A cache remembers a failure, and shuns the server that failed, for some seconds after that is back.
const RECOVERY: Duration = Duration::from_secs(10);

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    Vec::from_iter(suspicion(view))
}

fn suspicion<'a>(view: &View<'a>) -> Option<Suspicion<'a>> {
    const GAVE_UP: [Reason; 2] = [Reason::Servfail, Reason::DnsRefused];
    let uncached = at_the_cache(view, &[DnsUncached]).dead();
    let uncached = uncached.because(&GAVE_UP).and(&uncached.because(&[Reason::Timeout]));
    let cache = uncached.first()?.ip()?;
    let known = view.probes.of(&[DnsNameserver, DnsService]).to(cache).from(view.main_vantage()).over(Protocol::Udp);
    let remembers = known.any_passed();
    let failing = if waits_again(view) { known.dead() } else { known.dead().because(&GAVE_UP) };
    let witness = view.probes.of(&[DnsUncached]).without(&uncached).filter(ProbeResult::passed);
    if !(remembers || failing.any()) || witness.none() || !cluster_dns_is_sound(view, cache) {
        return None;
    }
    let (is_critical, harm) = match (remembers, lookups_end_on(view)) {
        (true, _) if has_lost_outside_names(view) => {
            (true, "It answers only with what it remembers, and outside names fail too")
        }
        (true, _) => (false, "It still answers, but only with what it remembers"),
        (false, Some(_)) => (false, "Lookups work only through another nameserver"),
        (false, None) => (true, "Pods here cannot resolve cluster names"),
    };
    let summary = format!("This node's DNS cache {cache} gets nothing from cluster DNS, which works. {harm}.");
    let by_the_host = dns_host_unreachable::lost_by_the_host_alone(view);
    let suspicion = Suspicion::critical_if(is_critical, summary)
        .facts(view.quote(&failing.and(&uncached).and(&witness)))
        .hold(remembers.then_some(RECOVERY))
        .shown_by(failing.and(&uncached).and(&by_the_host));
    Some(match by_the_host.any() {
        true => by_the_hosts_way(view, suspicion, &by_the_host),
        false => suspicion
            .fact("a wrong address in the cache's config fits, as does a firewall rule for its user")
            .next_steps(read_forwarders(view, "the cluster's names").into_iter().chain(compare_with_the_service(view)))
            .suspects(servers_of(&uncached)),
    })
}

/// Whether a cache that is known to be cut off still accepts connections. Unbound gives up on a silent server for a
/// while and then tries it again, so its own silence is then no new fault.
pub(super) fn waits_again(view: &View) -> bool {
    let connections = at_the_cache(view, &[DnsNameserver, DnsService]).over(Protocol::Tcp);
    view.is_open(&FINDING) && connections.reached().any()
}

/// Whether every query that a pod sends past the cache is answered.
fn cluster_dns_is_sound(view: &View, cache: IpAddr) -> bool {
    let queries = view.probes.of(&[DnsService, DnsReplica]).from(view.main_vantage()).family(Family::of(cache));
    queries.without(&queries.to(cache)).all_passed()
}

fn compare_with_the_service(view: &View) -> Option<NextStep> {
    let service = kubectl_name(&view.dns_service()?.name);
    Some(step("Compare that with the DNS Service's address.").command(format!("kubectl get service {service}")))
}

/// The cache asks from the host, which has no cluster DNS itself.
fn by_the_hosts_way<'a>(view: &View<'a>, suspicion: Suspicion<'a>, lost: &Probes<'a>) -> Suspicion<'a> {
    suspicion
        .facts(view.quote(lost).into_iter().take(2))
        .fact("the cache asks from the host, whose own queries are lost while pods' get through")
        .next_steps([
            step("Look for a rule about port 53 in this node's firewall.").command("nft list ruleset"),
            steps::list_policies(),
        ])
        .lost_at(lost.iter().filter_map(|probe| view.stop_of(probe)))
        .extends_to(servers_of(&at_the_cache(view, &[DnsUncached])))
}
