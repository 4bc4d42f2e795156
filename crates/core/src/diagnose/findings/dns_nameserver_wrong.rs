//! Pods are given a nameserver that does not know the cluster.

use super::prelude::*;
use super::shared::dns::{canary_age, come_before, is_node_cache, lookups_end_on, servers_of};

pub static FINDING: Definition = Definition {
    rank: Rank::ClusterDns,
    ownership: Ownership::ThisNodes,
    checks: &[Check::Dns],
    explains: &[&dns_domain_mismatch::FINDING, &dns_wrong_answer::FINDING],
    reads: &[Source::DnsService],
    raise,
    ..Definition::named("dns-nameserver-wrong")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let Some(service) = view.dns_service() else { return Vec::new() };
    let nameservers = view.probes.of(&[DnsNameserver]);
    let is_wrong = |probe: &ProbeResult| {
        let same = nameservers.filter(|other| other.ip() == probe.ip());
        same.all_dead() && !(probe.ever_passed && is_node_cache(view, probe))
    };
    let wrong = nameservers.filter(is_wrong);
    let working = view.probes.of(&[DnsService]).over(Protocol::Udp).filter(|probe| !probe.all_failed());
    if wrong.none() || working.none() {
        return Vec::new();
    }
    let right = service.addresses.first().map(IpAddr::to_string).unwrap_or_default();
    let link_local = wrong.addresses().iter().any(|ip| matches!(ip, IpAddr::V4(ip) if ip.is_link_local()));
    let servers = list(wrong.addresses(), 3);
    let fallback = lookups_end_on(view);
    let summary = match fallback {
        None => format!("Pods on this node are given the nameserver {servers}, which does not know the cluster."),
        Some(next) if !wrong.all_silent() => format!(
            "Pods on this node are given the nameserver {servers} beside {next}. It does not know the cluster, so some lookups may fail."
        ),
        Some(next) if come_before(view, &wrong, next) => format!(
            "Pods on this node resolve names slowly: their nameserver {servers} is silent, and is asked before {next}."
        ),
        Some(next) => format!("Pods on this node have no fallback for {next}: their nameserver {servers} is silent."),
    };
    let is_raced = fallback.is_some() && wrong.because(&[Reason::Nxdomain, Reason::WrongAnswer]).any();
    let suspicion = Suspicion::critical_if(fallback.is_none(), summary)
        .facts(view.quote(&wrong).into_iter().take(2))
        .facts(view.quote(&working).into_iter().take(1))
        .facts(is_raced.then_some("musl, as in Alpine, asks all nameservers at once and believes the first reply"))
        .facts(
            link_local.then_some("the address is link-local, so a node-local DNS cache that is not running fits too"),
        )
        .facts(canary_age(view))
        .next_steps([
            step("Read clusterDNS in kubelet's config."),
            step(format!(
                "If it has {servers} by mistake, set it to [{right}], restart kubelet, and recreate this node's pods."
            )),
        ])
        .breaks(servers_of(&wrong))
        .shown_by(wrong);
    vec![suspicion]
}
