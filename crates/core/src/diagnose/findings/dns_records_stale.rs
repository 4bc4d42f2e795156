//! A DNS replica knows old Services and not a new one: it no longer hears from the API.

use super::prelude::*;
use super::shared::dns::{PAST_THE_CACHE, dns_pods};

pub static FINDING: Definition = Definition {
    rank: Rank::SomeWorkloads,
    scope: Scope::Cluster,
    checks: &[Check::Dns],
    reads: &[Source::LiveApi, Source::DnsService, Source::Canary, Source::RecentPast],
    raise,
    extent: Extent::Partial,
    ..Definition::named("dns-records-stale")
};

const CACHE_TIME: Duration = Duration::from_secs(30);

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let Some(service) = &view.cluster.newest_service else { return Vec::new() };
    // A Service that keeps being changed or made anew keeps DNS's cache behind.
    let is_settled = service.unchanged_since.is_none_or(|since| service.read_at.since(since) >= CACHE_TIME);
    // The API is asked again after the denial, since the Service may only have been deleted.
    let is_confirmed = |probe: &ProbeResult| {
        is_settled
            && probe.failing_since.is_some_and(|since| service.read_at > since)
            && view.failing_for(probe) >= PAST_THE_CACHE
    };
    let knows_old_names = |probe: &ProbeResult| {
        view.probes.of(&[DnsReplica]).over(Protocol::Udp).filter(|other| other.ip() == probe.ip()).any_passed()
    };
    let is_open = view.is_open(&FINDING);
    let stale = view
        .probes
        .filter(|probe| probe.shows_stale_record() && (is_open || is_confirmed(probe)) && knows_old_names(probe));
    if stale.none() {
        return Vec::new();
    }
    let current = view.probes.of(&[DnsRecord]).filter(ProbeResult::passed);
    let who = if current.any() { "Some of cluster DNS's replicas do" } else { "Cluster DNS does" };
    let suspicion = Suspicion::warning(format!("{who} not follow the API, so new Services do not resolve."))
        .fact(format!(
            "the API gives {} the address {}; it was created at {}",
            service.name, service.address, service.created
        ))
        .facts(view.quote(&stale.and(&current)))
        .fact("older names resolve, and this has outlasted the usual cache time of 30s")
        .next_steps([
            step("Confirm that the Service exists.")
                .command(format!("kubectl get service {}", kubectl_name(&service.name))),
            step("Look in the DNS pods' log for errors in reaching the API server.")
                .command(format!("kubectl logs {} --prefix --tail 20", dns_pods(view))),
        ])
        .shown_by(stale);
    vec![suspicion]
}
