//! ClusterIPs that fail while what is behind them works.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use ipnetwork::IpNetwork;

use crate::diagnose::case::Case;
use crate::diagnose::rule::{FAMILIES, Rule, Suspicion};
use crate::diagnose::selection::Probes;
use crate::diagnose::words::{excerpt, list};
use crate::model::ProbeKind::{self, *};
use crate::model::{Check, Family, Phase, ProbeResult, Protocol, RouteLookup, Vantage};

const CLUSTER_IPS: [ProbeKind; 3] = [DnsService, ApiService, CanaryService];

pub static SERVICE_ROUTE_MISSING: Rule = Rule {
    id: "service-route-missing",
    checks: &[Check::Service],
    explains: &["kube-proxy-down", "service-rules-stale"],
    suspect: service_route_missing,
    ..Rule::USUAL
};

fn service_route_missing<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |family: Family| {
        let failures = case.path_failures(family);
        let unrouted = failures.filter(|probe| matches!(case.route_of(probe), Some(RouteLookup::Unusable(_))));
        let services = unrouted.from(Vantage::Host).of(&CLUSTER_IPS).silent();
        let probe = services.first()?;
        let (ip, RouteLookup::Unusable(why)) = (probe.ip()?, case.route_of(probe)?) else { return None };
        let range = case.cluster.service_cidrs.items().iter().find(|range| range.contains(ip));
        let range = range.map_or_else(|| "SERVICE_RANGE".to_owned(), IpNetwork::to_string);
        let uplink = case.uplinks().next().map_or("UPLINK", |link| &link.name);
        let suspicion = Suspicion::critical(format!(
            "The host has no {FAMILIES} route for Services, so host-network pods cannot reach them."
        ))
        .family(family)
        .fact(format!("the route lookup for {ip} finds {why}; the kernel needs one before kube-proxy's rules apply"))
        .facts(case.quote(&services))
        .next_step(format!("restore the default route, or: ip route add {range} dev {uplink}"))
        .shown_by(services)
        .covers(unrouted.of(&[DnsService, ApiService, CanaryService, DnsNameserver, Target]))
        .covers(failures.of(&[DnsUpstream]));
        Some(suspicion)
    };
    Family::ALL.into_iter().filter_map(suspicion).collect()
}

/// The host's probes of ClusterIPs that fail though their endpoints answer.
fn broken_cluster_ips<'a>(case: &Case<'a>) -> Probes<'a> {
    let host = case.probes.from(Vantage::Host);
    // Rules for a replica that has gone lose only its share, as random loss would; a sick kube-proxy tells them apart.
    let proxy_is_sick = case.history.had_kube_proxy && case.probes.of(&[KubeProxy]).all_dead();
    let sees_every_replica = case.dns_service().is_some_and(|service| !service.polled);
    let is_broken = |probe: &ProbeResult| {
        let same_family = host.filter(|other| other.id.family == probe.id.family);
        let service = same_family.of(&[probe.id.kind]).filter(|other| other.id.protocol != Protocol::Https);
        match probe.id.kind {
            ApiService if case.cluster.api.servers.is_empty() => {
                service.all_silent() && case.probes.of(&[KubeProxy]).all_silent()
            }
            ApiService => service.all_silent() && same_family.of(&[ApiEndpoint]).over(Protocol::Tcp).all_passed(),
            CanaryService => service.all_silent() && same_family.of(&[CanaryPod]).on_node(&case.node).all_passed(),
            _ => {
                let partly = proxy_is_sick && sees_every_replica && service.losing().any();
                (service.all_silent() || partly) && same_family.of(&[DnsReplica]).all_passed()
            }
        }
    };
    host.of(&CLUSTER_IPS).losing().filter(is_broken)
}

fn about_cluster_ips<'a>(case: &Case<'a>, broken: Probes<'a>, suspicion: Suspicion<'a>) -> Suspicion<'a> {
    let behind = |probe: &ProbeResult| match probe.id.kind {
        DnsService => DnsReplica,
        ApiService => ApiEndpoint,
        _ => CanaryPod,
    };
    let endpoints = case.probes.filter(|endpoint| {
        endpoint.passed()
            && broken.iter().any(|probe| behind(probe) == endpoint.id.kind && probe.id.family == endpoint.id.family)
    });
    let same_service = case.probes.losing().filter(|probe| broken.iter().any(|other| other.ip() == probe.ip()));
    // With the API out of reach, the DNS Service is known only as pods' nameserver.
    let nameservers = case.probes.of(&[DnsNameserver]).losing().filter(|_| case.cluster.dns_service.get().is_none());
    let is_service = |probe: &ProbeResult| {
        case.probes.of(&[TargetEndpoint]).filter(|other| other.id.name == probe.id.name).all_passed()
    };
    suspicion
        .family(
            broken.sole_family().filter(|_| case.pod_families().len() > 1 && case.probes.of(&[KubeProxy]).all_passed()),
        )
        .facts(case.quote(&case.probes.of(&[KubeProxy])))
        .facts(case.quote(&broken))
        .facts(case.quote(&endpoints).into_iter().take(2))
        .shown_by(broken)
        .covers(same_service.and(&nameservers))
        .covers(case.probes.of(&[Target]).losing().filter(is_service))
}

/// The CNI that does kube-proxy's work, where kube-proxy has never been seen.
fn replacement(case: &Case) -> Option<&'static str> {
    let plugin = case.network().map(|network| format!("{} {}", network.plugin, network.file)).unwrap_or_default();
    let runs =
        |name: &&str| plugin.contains(name) || case.host.links.items().iter().any(|link| link.name.starts_with(name));
    ["cilium", "ovn", "antrea", "kuberouter", "bpfin.cali"]
        .into_iter()
        .find(runs)
        .filter(|_| !case.history.had_kube_proxy)
}

fn proxy_is_down(case: &Case) -> bool {
    case.probes.of(&[KubeProxy]).all_silent() && replacement(case).is_none()
}

pub static KUBE_PROXY_DOWN: Rule = Rule {
    id: "kube-proxy-down",
    checks: &[Check::Service],
    explains: &["dns-port-blocked", "hairpin-off"],
    suspect: kube_proxy_down,
    ..Rule::USUAL
};

fn kube_proxy_down<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let broken = broken_cluster_ips(case);
    if broken.none() || !proxy_is_down(case) {
        return Vec::new();
    }
    let pods = case.cluster.pods.get().map(|pods| match pods.iter().find(|pod| pod.name.contains("/kube-proxy")) {
        Some(pod) => {
            format!("pod {}: {}", pod.name, pod.trouble.as_deref().map_or_else(|| format!("{:?}", pod.phase), excerpt))
        }
        None => "this node has no kube-proxy pod".to_owned(),
    });
    let blind = case
        .cluster
        .api
        .servers
        .is_empty()
        .then(|| "the API servers' own addresses are unknown, so they may be down as well".to_owned());
    let suspicion = Suspicion::critical("Services do not work on this node: kube-proxy is not running.")
        .next_step("kubectl -n kube-system get daemonset,pods -o wide -l k8s-app=kube-proxy; if there is none: kubeadm init phase addon kube-proxy");
    vec![about_cluster_ips(case, broken, suspicion).facts(pods).facts(blind)]
}

pub static SERVICE_RULES_STALE: Rule = Rule {
    id: "service-rules-stale",
    checks: &[Check::Service],
    // kube-proxy normally follows an endpoint change within a second or two.
    hold: Duration::from_secs(3),
    explains: &["dns-port-blocked", "hairpin-off"],
    suspect: service_rules_stale,
    ..Rule::USUAL
};

fn service_rules_stale<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let broken = broken_cluster_ips(case);
    if broken.none() || proxy_is_down(case) {
        return Vec::new();
    }
    let step = match replacement(case) {
        Some(name) => format!("read the log of this node's {name} pod, which does kube-proxy's work, and restart it"),
        None => format!(
            "kubectl -n kube-system delete pod -l k8s-app=kube-proxy --field-selector spec.nodeName={}, after reading its log",
            case.node
        ),
    };
    let suspicion = Suspicion::critical(
        "A Service fails on this node though its endpoints answer: the node's Service rules are out of date.",
    )
    .next_step(step);
    let or_firewall = case.probes.of(&[KubeProxy]).all_passed().then(|| {
        "kube-proxy calls itself healthy, so its rules having been flushed fits too, as does a firewall rule for the ClusterIP".to_owned()
    });
    vec![about_cluster_ips(case, broken, suspicion).facts(or_firewall)]
}

pub static PROXY_CAPTURES_CLUSTER: Rule =
    Rule { id: "proxy-captures-cluster", checks: &[Check::Service], suspect: proxy_captures_cluster, ..Rule::USUAL };

fn proxy_captures_cluster<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let Some(api) = case.cluster.api.service else { return Vec::new() };
    let pods = case.cluster.pods.items().iter().filter(|pod| pod.phase != Phase::Finished && !pod.terminating);
    let captured: Vec<&str> =
        pods.filter(|pod| pod.no_proxy.iter().any(|list| !exempts(list, api))).map(|pod| pod.name.as_str()).collect();
    let range = case.cluster.service_cidrs.items().iter().find(|range| range.contains(api.ip()));
    let suspicion =
        Suspicion::warning("Pods on this node set a proxy that also captures their requests to the API server.")
            .fact(format!("NO_PROXY does not cover {} in {}", api.ip(), list(&captured, 5)))
            .next_step(format!(
                "add {},.svc to NO_PROXY in those pods' spec",
                range.map_or(api.ip().to_string(), IpNetwork::to_string)
            ));
    if captured.is_empty() { Vec::new() } else { vec![suspicion] }
}

/// Reads `NO_PROXY` as Go does, since most API clients are written in it.
fn exempts(no_proxy: &str, api: SocketAddr) -> bool {
    no_proxy.split(',').map(str::trim).any(|entry| {
        entry == "*"
            || entry.parse() == Ok(api)
            || entry.parse::<IpAddr>() == Ok(api.ip())
            || entry.parse::<IpNetwork>().is_ok_and(|range| range.contains(api.ip()))
    })
}
