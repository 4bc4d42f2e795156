//! Pods are given a nameserver that does not know the cluster.

use super::prelude::*;
use super::shared::dns::{canary_age, is_node_cache, servers_of};

pub static FINDING: Definition = Definition {
    checks: &[Check::Dns],
    explains: &[&dns_domain_mismatch::FINDING, &dns_wrong_answer::FINDING],
    reads: &[Source::DnsService],
    raise,
    ..named!("dns-nameserver-wrong")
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
    let suspicion = Suspicion::critical(format!(
        "Pods on this node are given the nameserver {}, which does not know the cluster.",
        list(wrong.addresses(), 3)
    ))
    .facts(view.quote(&wrong).into_iter().take(2))
    .facts(view.quote(&working).into_iter().take(1))
    .facts(link_local.then(|| "the address is link-local, so a node-local DNS cache that is not running fits too"))
    .facts(canary_age(view))
    .next_step(format!(
        "set clusterDNS to [{right}] in kubelet's config, restart kubelet, and recreate this node's pods"
    ))
    .breaks(servers_of(&wrong))
    .shown_by(wrong);
    vec![suspicion]
}
