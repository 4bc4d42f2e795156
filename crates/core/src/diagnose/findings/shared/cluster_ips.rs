//! What the findings about Service rules share.

use crate::analysis::service_proxy::possible_replacement;
use crate::analysis::tenants::kube_proxy_pods;
use crate::diagnose::findings::prelude::*;
use crate::diagnose::firewall::is_sent_astray;

pub const CLUSTER_IPS: [ProbeKind; 3] = [DnsService, ApiService, CanaryService];

/// Whether the probes stop at a Service's translation, while packets like them reach its endpoints directly.
pub fn is_at_the_translation(view: &View, stop: &Stop) -> bool {
    let to_endpoints = |probe: &ProbeResult| {
        let endpoints = view.probes.family(stop.family).of(&[behind(probe)]).over(probe.id.protocol);
        match probe.id.kind {
            CanaryService => endpoints.on_node(&view.node),
            _ => endpoints.from(probe.id.vantage),
        }
    };
    let lost = stop.probes.of(&CLUSTER_IPS);
    // A second fault may stop pods on every way, and that takes nothing from what the host has seen since.
    let host_shows_it = lost.from(Vantage::Host).any()
        && lost.from(Vantage::Host).all(|probe| {
            let endpoints = to_endpoints(probe);
            let is_news = |endpoint: &ProbeResult| Some(endpoint.at) > probe.failing_since;
            // Some platforms never give the host cluster DNS.
            (probe.ever_passed || probe.id.kind != DnsService) && endpoints.all_passed() && endpoints.all(is_news)
        });
    // Pods' packets cross more of this node than the host's, and any of that may be what loses them.
    let is_rival = |hop: &Hop| *hop != stop.hop && !matches!(hop, Hop::PodNetwork | Hop::FarPods(_));
    let is_sure = stop.probes.from(Vantage::Host).any() || !stop.equals().any(|candidate| is_rival(&candidate.hop));
    matches!(stop.hop, Hop::ServiceNat(_))
        && is_sure
        && (host_shows_it || lost.all(|probe| to_endpoints(probe).all_passed()))
        && (!dns_host_unreachable::takes(view, stop) || leads_the_host_astray(view, stop))
}

/// Some platforms never give the host cluster DNS, and a filter on its way out refuses a datagram at once.
fn leads_the_host_astray(view: &View, stop: &Stop) -> bool {
    let has_vanished = |probe: &ProbeResult| probe.ever_passed && probe.reason() != Some(Reason::Refused);
    stop.probes.over(Protocol::Udp).all(has_vanished) || stop.probes.iter().any(|probe| is_sent_astray(view, probe))
}

fn stops_at_translations<'v, 'a>(view: &'v View<'a>) -> impl Iterator<Item = &'v Stop<'a>> {
    Family::ALL.into_iter().flat_map(|family| view.stops(&service_rules_stale::FINDING, family))
}

/// The probes of ClusterIPs that fail though their endpoints answer.
pub fn broken_cluster_ips<'a>(view: &View<'a>) -> Probes<'a> {
    let located = stops_at_translations(view).fold(Probes::default(), |all, stop| all.and(&stop.probes));
    located.of(&CLUSTER_IPS).and(&lost_beside_a_sick_proxy(view)).and(&missing_from_ipvs_link(view))
}

/// What the probes alone cannot place, and kube-proxy's own state does.
fn lost_beside_a_sick_proxy<'a>(view: &View<'a>) -> Probes<'a> {
    let (host, proxy) = (view.probes.from(Vantage::Host), view.probes.of(&[KubeProxy]));
    let api = host.of(&[ApiService]);
    let is_blind = view.cluster.api.servers.is_empty() && api.over(Protocol::Tcp).all_silent() && proxy.all_silent();
    // Rules for a replica that has gone lose only its share, as random loss would.
    let is_sick = view.history.had_kube_proxy && proxy.all_dead() && view.dns_service().is_some_and(|dns| !dns.polled);
    let dns = host.of(&[DnsService]).filter(|probe| {
        is_sick && host.of(&[DnsReplica]).filter(|replica| replica.id.family == probe.id.family).all_passed()
    });
    api.filter(|_| is_blind).and(&dns).losing().without(&dns_host_unreachable::lost_by_the_host_alone(view))
}

/// The packets that are lost, where the same ClusterIPs are seen to pass all others.
pub fn narrowed_to(view: &View, broken: &Probes) -> Flows {
    let addresses = broken.addresses();
    let all = view.probes.of(&CLUSTER_IPS).filter(|probe| probe.ip().is_some_and(|ip| addresses.contains(&ip)));
    let all = all.filter(|probe| !probe.id.is_slow());
    let spare =
        |is_like: &dyn Fn(&ProbeResult) -> bool| broken.all(is_like) && all.filter(|it| !is_like(it)).all_passed();
    Flows {
        vantage: [Vantage::Host, Vantage::Pod].into_iter().find(|from| spare(&|it| it.id.vantage == *from)),
        transport: [Protocol::Udp, Protocol::Tcp].into_iter().find(|over| spare(&|it| it.id.protocol == *over)),
        ..Flows::ALL
    }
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
    let flows = narrowed_to(view, &broken);
    // The canary's call to itself has more ways to fail, so no stop of its own shows that it shares their fate.
    let canary = view.canary_service().filter(|_| flows.vantage == Some(Vantage::Pod) && broken.addresses().len() > 1);
    let others = nameservers.chain(targets.chain(canary).flat_map(|service| service.addresses.iter().copied()));
    // A connection that is tracked already needs no rule, so a few tries still pass.
    let no_nat = |ip: IpAddr| Hop::ServiceNat(ip).has(Effect::DropsAtTimes, flows);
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

/// What does kube-proxy's work, where kube-proxy has not been seen: a CNI that can, or whatever made Services work.
pub fn replacement(view: &View) -> Option<&'static str> {
    let has_worked = view.probes.of(&CLUSTER_IPS).ever_passed() && kube_proxy_pods(view).next().is_none();
    let unnamed = (has_worked || view.history.had_other_proxy).then_some("CNI or Service proxy");
    possible_replacement(view).map(|cni| cni.name).or(unnamed).filter(|_| !view.history.had_kube_proxy)
}

pub fn read_replacements_log(name: &str) -> NextStep {
    step(format!("Read the log of this node's {name} pod, which does kube-proxy's work."))
}

pub fn proxy_is_down(view: &View) -> bool {
    view.probes.of(&[KubeProxy]).all_silent() && replacement(view).is_none()
}
