//! Cluster DNS replies, but not with the right address.

use super::prelude::*;
use super::shared::dns::{dns_pods, lookups_end_on, servers_of};
use super::shared::node_cache::{at_the_cache, read_forwarders};

pub static FINDING: Definition = Definition {
    rank: Rank::ClusterDns,
    scope: Scope::Cluster,
    checks: &[Check::Dns],
    explains: &[&dns_replica_failing::FINDING],
    shows_in_a_pod: true,
    traced: Some(SummaryEdit::Added),
    raise,
    ..Definition::named("dns-wrong-answer")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let wrong = |probes: &Probes<'a>| probes.because(&WRONG_REPLIES).dead();
    let replicas = view.probes.of(&[DnsReplica]);
    let (nameservers, services) = (view.probes.of(&[DnsNameserver]), view.probes.of(&[DnsService]));
    let cluster_is_wrong = !replicas.any_passed() && !services.any_passed() && wrong(&replicas.and(&services)).any();
    let cache_is_wrong = !nameservers.any_passed() && wrong(&nameservers).any();
    let asked = if cluster_is_wrong { nameservers.and(&services).and(&replicas) } else { nameservers };
    let (Some(api), true) = (view.cluster.api.service, cluster_is_wrong || cache_is_wrong) else { return Vec::new() };
    let failing = wrong(&asked);
    let name = failing.first().map(|probe| probe.id.name.as_str()).unwrap_or_default();
    let fallback = lookups_end_on(view);
    let summary = match fallback {
        Some(next) => {
            format!("One of pods' nameservers replies, but not with the right address. Lookups end on {next}.")
        }
        None => "Pods cannot resolve cluster names: DNS replies, but not with the right address.".to_owned(),
    };
    let steps = match !cluster_is_wrong && at_the_cache(view, &[DnsNameserver]).any() {
        true => read_forwarders(view, "the cluster's names"),
        false => vec![
            step("Check the kubernetes plugin and its zone in the Corefile.")
                .command("kubectl -n kube-system get configmap coredns -o yaml"),
            step("Read the DNS pods' log.").command(format!("kubectl logs {} --tail 20", dns_pods(view))),
        ],
    };
    let suspicion = Suspicion::critical_if(fallback.is_none(), summary)
        .fact(format!("{name} should be {}", api.ip()))
        .facts(view.quote(&failing))
        .next_steps(steps)
        .breaks(servers_of(&failing))
        .shown_by(failing);
    vec![suspicion]
}

const WRONG_REPLIES: [Reason; 5] =
    [Reason::Nxdomain, Reason::Servfail, Reason::DnsRefused, Reason::WrongAnswer, Reason::Malformed];
