//! Pods' nameserver fails, and there is no DNS Service.

use super::prelude::*;
use super::shared::dns::{pods_nameservers, servers_of};

pub static FINDING: Definition = Definition {
    rank: Rank::ClusterDns,
    scope: Scope::Cluster,
    checks: &[Check::Dns],
    explains: &[&dns_wrong_answer::FINDING, &dns_domain_mismatch::FINDING, &dns_port_blocked::FINDING],
    reads: &[Source::DnsService],
    raise,
    ..Definition::named("dns-service-missing")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let nameservers = pods_nameservers(view);
    // A query that reuses the port of an earlier one can still follow its conntrack entry to a replica.
    let udp = nameservers.over(Protocol::Udp);
    let is_silent = nameservers.dead().any() && udp.all(|probe| probe.failed * 2 > probe.sent);
    if view.cluster.dns_service != Observed::Present(None) || !is_silent {
        return Vec::new();
    }
    let suspicion =
        Suspicion::critical("Pods cannot resolve names: cluster DNS is not installed, or its Service was deleted.")
            .fact(format!(
                "no Service has the address {}, and none in kube-system serves port 53",
                list(view.nameservers(), 3)
            ))
            .facts(view.quote(&nameservers))
            .next_steps([
                step("See what there is of cluster DNS.")
                    .command("kubectl -n kube-system get service,deployment -l k8s-app=kube-dns"),
                step("If it is missing from a kubeadm cluster, install it.")
                    .command("kubeadm init phase addon coredns"),
            ])
            .shown_by(nameservers.dead())
            .breaks(servers_of(&nameservers));
    vec![suspicion]
}
