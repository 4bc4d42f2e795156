//! What the findings about Service rules share.

use crate::analysis::tenants::kube_proxy_pods;
use crate::diagnose::findings::prelude::*;

pub const CLUSTER_IPS: [ProbeKind; 3] = [DnsService, ApiService, CanaryService];

/// The probes of ClusterIPs that fail though their endpoints answer.
pub fn broken_cluster_ips<'a>(view: &View<'a>) -> Probes<'a> {
    let host = view.probes.from(Vantage::Host);
    // Rules for a replica that has gone lose only its share, as random loss would; a sick kube-proxy tells them apart.
    let proxy_is_sick = view.history.had_kube_proxy && view.probes.of(&[KubeProxy]).all_dead();
    let sees_every_replica = view.dns_service().is_some_and(|service| !service.polled);
    let is_broken = |probe: &ProbeResult| {
        let same_family = host.filter(|other| other.id.family == probe.id.family);
        let service = same_family.of(&[probe.id.kind]).filter(|other| other.id.protocol != Protocol::Https);
        match probe.id.kind {
            ApiService if view.cluster.api.servers.is_empty() => {
                service.all_silent() && view.probes.of(&[KubeProxy]).all_silent()
            }
            ApiService => service.all_silent() && same_family.of(&[ApiEndpoint]).over(Protocol::Tcp).all_passed(),
            CanaryService => service.all_silent() && same_family.of(&[CanaryPod]).on_node(&view.node).all_passed(),
            _ => {
                let partly = proxy_is_sick && sees_every_replica && service.losing().any();
                (service.all_silent() || partly) && same_family.of(&[DnsReplica]).all_passed()
            }
        }
    };
    let broken =
        host.of(&CLUSTER_IPS).losing().filter(is_broken).without(&dns_host_unreachable::lost_by_the_host_alone(view));
    broken.and(&missing_from_ipvs_link(view))
}

fn behind(probe: &ProbeResult) -> ProbeKind {
    match probe.id.kind {
        DnsService => DnsReplica,
        ApiService => ApiEndpoint,
        _ => CanaryPod,
    }
}

/// IPVS sees all that the host sends, but of a pod's packets only those to an address that the node holds.
fn missing_from_ipvs_link<'a>(view: &View<'a>) -> Probes<'a> {
    let pod = view.probes.from(Vantage::Pod);
    let is_held = |probe: &ProbeResult| matches!(view.route_of(probe), Some(RouteLookup::Local));
    // The link outlives a change to another mode.
    let is_in_use = view.ipvs_link().is_some() && pod.of(&CLUSTER_IPS).filter(is_held).any_passed();
    pod.of(&CLUSTER_IPS).silent().filter(|probe| {
        let same_family = pod.filter(|other| other.id.family == probe.id.family);
        is_in_use
            && matches!(view.route_of(probe), Some(RouteLookup::Found(_)))
            && !same_family.of(&[probe.id.kind]).any_passed()
            && same_family.of(&[behind(probe)]).all_passed()
    })
}

pub fn about_cluster_ips<'a>(view: &View<'a>, broken: Probes<'a>, suspicion: Suspicion<'a>) -> Suspicion<'a> {
    let link = view.ipvs_link().map_or("", |link| &link.name);
    let missing = missing_from_ipvs_link(view).addresses().into_iter();
    let endpoints = view.probes.filter(|endpoint| {
        endpoint.passed()
            && broken.iter().any(|probe| behind(probe) == endpoint.id.kind && probe.id.family == endpoint.id.family)
    });
    // With the API out of reach, the DNS Service is known only as pods' nameserver.
    let nameservers = view.nameservers().iter().copied().filter(|_| view.cluster.dns_service.get().is_none());
    let targets = view.cluster.target_services.values().filter_map(|service| service.get()?.as_ref());
    let others = nameservers.chain(targets.flat_map(|service| service.addresses.iter().copied()));
    // A connection that is tracked already needs no rule, so a few tries still pass.
    let no_nat = |ip: IpAddr| Hop::ServiceNat(ip).has(Effect::DropsAtTimes, Flows::ALL);
    suspicion
        .family(
            broken.sole_family().filter(|_| view.pod_families().len() > 1 && view.probes.of(&[KubeProxy]).all_passed()),
        )
        .facts(view.quote(&view.probes.of(&[KubeProxy])))
        .facts(missing.map(|ip| format!("{ip} is missing from {link}, so pods' packets to it never reach IPVS")))
        .facts(view.quote(&broken))
        .facts(view.quote(&endpoints).into_iter().take(2))
        .facts(super::overlay::checksum_doubt(view, &broken))
        .suspects(broken.addresses().into_iter().map(no_nat))
        .extends_to(others.map(no_nat))
        .shown_by(broken)
}

/// What does kube-proxy's work, where kube-proxy has never been seen: a CNI that can, or whatever made Services work.
pub fn replacement(view: &View) -> Option<&'static str> {
    let has_proxy_pod = kube_proxy_pods(view).next().is_some();
    let unnamed = (view.probes.of(&CLUSTER_IPS).ever_passed() && !has_proxy_pod).then_some("CNI or Service proxy");
    possible_replacement(view).or(unnamed).filter(|_| !view.history.had_kube_proxy)
}

/// A CNI on this node that is able to do kube-proxy's work.
pub fn possible_replacement(view: &View) -> Option<&'static str> {
    let plugin = view.network().map(|network| format!("{} {}", network.plugin, network.file)).unwrap_or_default();
    let runs =
        |name: &&str| plugin.contains(name) || view.host.links.items().iter().any(|link| link.name.starts_with(name));
    ["cilium", "ovn", "antrea", "kuberouter", "bpfin.cali"].into_iter().find(runs)
}

pub fn proxy_is_down(view: &View) -> bool {
    view.probes.of(&[KubeProxy]).all_silent() && replacement(view).is_none()
}
