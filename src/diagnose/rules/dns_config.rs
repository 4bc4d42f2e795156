//! Cluster DNS that is absent, empty, or not what pods are told to use.

use std::collections::BTreeMap;
use std::net::IpAddr;

use crate::diagnose::case::Case;
use crate::diagnose::rule::{Rule, Suspicion};
use crate::diagnose::selection::Probes;
use crate::diagnose::words::{count, excerpt, kubectl_name, list, span};
use crate::model::ProbeKind::*;
use crate::model::{Check, Family, Learnt, Observed, Phase, ProbeResult, Protocol, Reason, Scope, Service, Vantage};

const WRONG_REPLIES: [Reason; 5] =
    [Reason::Nxdomain, Reason::Servfail, Reason::DnsRefused, Reason::WrongAnswer, Reason::Malformed];

/// The probes of the addresses in pods' resolv.conf.
fn pods_nameservers<'a>(case: &Case<'a>) -> Probes<'a> {
    case.probes
        .of(&[DnsNameserver, DnsService])
        .filter(|probe| probe.ip().is_some_and(|ip| case.nameservers().contains(&ip)))
}

fn canary_age(case: &Case) -> Option<String> {
    let age = std::time::Duration::from_secs(case.canary.pod()?.age_seconds);
    Some(format!("this is what kubelet gave the canary {} ago; a pod keeps it until it is recreated", span(age)))
}

fn is_node_cache(case: &Case, probe: &ProbeResult) -> bool {
    // NodeLocal DNSCache takes its link-local address away when it stops cleanly.
    let was_here = |ip: IpAddr| probe.ever_passed && matches!(ip, IpAddr::V4(ip) if ip.is_link_local());
    probe.ip().is_some_and(|ip| !ip.is_loopback() && (case.link_holding(ip).is_some() || was_here(ip)))
}

pub static DNS_NODE_CACHE_DOWN: Rule = Rule {
    id: "dns-node-cache-down",
    checks: &[Check::Dns],
    explains: &["service-rules-stale", "kube-proxy-down", "dns-nameserver-wrong"],
    suspect: dns_node_cache_down,
    ..Rule::USUAL
};

fn dns_node_cache_down<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let cache = pods_nameservers(case).filter(|probe| is_node_cache(case, probe));
    let replicas = case.probes.of(&[DnsReplica]);
    // A cache that cannot reach its upstream is silent too.
    let upstream_answers =
        replicas.any_passed() && !case.probes.of(&[DnsService]).without(&cache).from(Vantage::Host).all_dead();
    let silent = cache.over(Protocol::Udp).from(Vantage::Host);
    if !(silent.all_silent()
        && upstream_answers
        && cache.over(Protocol::Tcp).from(Vantage::Host).iter().all(ProbeResult::all_failed))
    {
        return Vec::new();
    }
    let suspicion = Suspicion::critical("Pods on this node cannot resolve names: the node's own DNS cache is down.")
        .facts(case.quote(&silent))
        .facts(case.quote(&replicas.filter(ProbeResult::passed)).into_iter().take(1))
        .next_step(format!(
            "kubectl -n kube-system describe pod -l k8s-app=node-local-dns; look at the one on {}",
            case.node
        ))
        .shown_by(silent)
        .covers(cache);
    vec![suspicion]
}

pub static DNS_SERVICE_MISSING: Rule = Rule {
    id: "dns-service-missing",
    scope: Scope::Cluster,
    checks: &[Check::Dns],
    explains: &["dns-wrong-answer", "dns-domain-mismatch", "dns-port-blocked"],
    suspect: dns_service_missing,
    ..Rule::USUAL
};

fn dns_service_missing<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let nameservers = pods_nameservers(case);
    // A query that reuses the port of an earlier one can still follow its conntrack entry to a replica.
    let udp = nameservers.over(Protocol::Udp);
    let is_silent = nameservers.dead().any() && udp.all(|probe| probe.failed * 2 > probe.sent);
    if case.cluster.dns_service != Observed::Present(None) || !is_silent {
        return Vec::new();
    }
    let suspicion = Suspicion::critical("Pods cannot resolve names: cluster DNS is not installed, or its Service was deleted.")
        .fact(format!("no Service has the address {}, and none in kube-system serves port 53", list(case.nameservers(), 3)))
        .facts(case.quote(&nameservers))
        .next_step("kubectl -n kube-system get service,deployment -l k8s-app=kube-dns; to install it: kubeadm init phase addon coredns")
        .shown_by(nameservers.dead())
        .covers(nameservers);
    vec![suspicion]
}

pub static DNS_NO_ENDPOINTS: Rule = Rule {
    id: "dns-no-endpoints",
    scope: Scope::Cluster,
    checks: &[Check::Dns],
    explains: &["dns-wrong-answer"],
    suspect: dns_no_endpoints,
    ..Rule::USUAL
};

fn dns_no_endpoints<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let Some(service) = case.dns_service().filter(|service| service.endpoints.get().is_some()) else {
        return Vec::new();
    };
    let is_empty = |family: Family| service.ready_endpoints(family).next().is_none();
    let all_empty = Family::ALL.into_iter().all(is_empty);
    let in_empty_family =
        |probe: &ProbeResult| all_empty || (probe.id.kind == DnsService && probe.id.family.is_some_and(is_empty));
    let failing = pods_nameservers(case).filter(in_empty_family).dead();
    if failing.none() {
        return Vec::new();
    }
    let namespace = service.name.split('/').next().unwrap_or_default();
    let step = match service.selector.as_str() {
        "" => format!("kubectl describe service {}", kubectl_name(&service.name)),
        selector => format!(
            "kubectl -n {namespace} get deployment,pods -l {selector}, then describe and read the logs of what is not ready"
        ),
    };
    let suspicion =
        Suspicion::critical(format!("Pods cannot resolve names: the DNS Service {} has no ready pod.", service.name))
            .family(failing.sole_family().filter(|_| !all_empty))
            .facts(pod_states(case, service, all_empty))
            .facts(case.quote(&failing))
            .next_step(step)
            .shown_by(failing)
            .covers(case.probes.of(&[DnsService]).filter(in_empty_family));
    vec![suspicion]
}

fn pod_states(case: &Case, service: &Service, all_empty: bool) -> Vec<String> {
    match &case.cluster.dns_pods {
        _ if !all_empty => vec!["its ready pods have no address in this family".into()],
        Observed::Present(pods) if pods.is_empty() => vec![format!("no pod matches its selector {}", service.selector)],
        Observed::Present(pods) => {
            let mut states: BTreeMap<String, usize> = BTreeMap::new();
            for pod in pods {
                let state = match (&pod.trouble, pod.phase) {
                    _ if pod.terminating => "Terminating".into(),
                    (Some(trouble), _) => excerpt(trouble),
                    (None, Phase::Running) => "running but not ready".into(),
                    (None, phase) => format!("{phase:?}"),
                };
                *states.entry(state).or_default() += 1;
            }
            states.iter().take(4).map(|(state, pods)| format!("{}: {state}", count(pods, "pod", "pods"))).collect()
        }
        Observed::Pending => Vec::new(),
        Observed::Unknown(reason) | Observed::NotApplicable(reason) => {
            vec![format!("its pods' state is unknown: {reason}")]
        }
    }
}

pub static DNS_NAMESERVER_WRONG: Rule = Rule {
    id: "dns-nameserver-wrong",
    checks: &[Check::Dns],
    explains: &["dns-domain-mismatch", "dns-wrong-answer"],
    suspect: dns_nameserver_wrong,
    ..Rule::USUAL
};

fn dns_nameserver_wrong<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let Some(service) = case.dns_service() else { return Vec::new() };
    let nameservers = case.probes.of(&[DnsNameserver]);
    let is_wrong = |probe: &ProbeResult| {
        let same = nameservers.filter(|other| other.ip() == probe.ip());
        same.all_dead() && !(probe.ever_passed && is_node_cache(case, probe))
    };
    let wrong = nameservers.filter(is_wrong);
    let working = case.probes.of(&[DnsService]).over(Protocol::Udp).filter(|probe| !probe.all_failed());
    if wrong.none() || working.none() {
        return Vec::new();
    }
    let right = service.addresses.first().map(IpAddr::to_string).unwrap_or_default();
    let link_local = wrong.addresses().iter().any(|ip| matches!(ip, IpAddr::V4(ip) if ip.is_link_local()));
    let suspicion = Suspicion::critical(format!(
        "Pods on this node are given the nameserver {}, which does not know the cluster.",
        list(wrong.addresses(), 3)
    ))
    .facts(case.quote(&wrong).into_iter().take(2))
    .facts(case.quote(&working).into_iter().take(1))
    .facts(
        link_local.then(|| "the address is link-local, so a node-local DNS cache that is not running fits too".into()),
    )
    .facts(canary_age(case))
    .next_step(format!(
        "set clusterDNS to [{right}] in kubelet's config, restart kubelet, and recreate this node's pods"
    ))
    .shown_by(wrong);
    vec![suspicion]
}

pub static DNS_DOMAIN_MISMATCH: Rule = Rule {
    id: "dns-domain-mismatch",
    checks: &[Check::Dns],
    explains: &["dns-wrong-answer", "dns-search-hijacked"],
    suspect: dns_domain_mismatch,
    ..Rule::USUAL
};

fn dns_domain_mismatch<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let served = case.probes.of(&[DnsZone]).iter().find_map(|probe| match &probe.learnt {
        Some(Learnt::Name(zone)) => Some(zone),
        _ => None,
    });
    let (Some(served), Some(resolver)) = (served, case.pod_resolver()) else { return Vec::new() };
    let by_name =
        case.probes.of(&[DnsNameserver, DnsService, DnsReplica]).filter(|_| resolver.cluster_domain().is_some());
    let failing = by_name.and(&case.probes.of(&[DnsSearch])).dead();
    if resolver.cluster_domain() == Some(served) || failing.none() {
        return Vec::new();
    }
    let searched = resolver.cluster_domain().unwrap_or("no cluster domain");
    let suspicion = Suspicion::critical(format!("Pods on this node search {searched}, but cluster DNS serves {served}."))
        .fact(format!("pods' search list is: {}", list(&resolver.search, 6)))
        .fact(format!("the kubernetes Service's reverse record is kubernetes.default.svc.{served}"))
        .facts(case.quote(&failing).into_iter().take(2))
        .facts(canary_age(case))
        .next_step(format!("set clusterDomain to {served} in kubelet's config and recreate the pods; if every node says this, correct the Corefile instead"))
        .shown_by(failing);
    vec![suspicion]
}

pub static DNS_WRONG_ANSWER: Rule = Rule {
    id: "dns-wrong-answer",
    scope: Scope::Cluster,
    checks: &[Check::Dns],
    explains: &["dns-replica-failing"],
    suspect: dns_wrong_answer,
    ..Rule::USUAL
};

fn dns_wrong_answer<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let wrong = |probes: &Probes<'a>| probes.because(&WRONG_REPLIES).dead();
    let replicas = case.probes.of(&[DnsReplica]);
    let (nameservers, services) = (case.probes.of(&[DnsNameserver]), case.probes.of(&[DnsService]));
    let cluster_is_wrong = !replicas.any_passed() && !services.any_passed() && wrong(&replicas.and(&services)).any();
    let cache_is_wrong = !nameservers.any_passed() && wrong(&nameservers).any();
    let asked = if cluster_is_wrong { nameservers.and(&services).and(&replicas) } else { nameservers };
    let (Some(api), true) = (case.cluster.api.service, cluster_is_wrong || cache_is_wrong) else { return Vec::new() };
    let failing = wrong(&asked);
    let name = failing.first().map(|probe| probe.id.name.as_str()).unwrap_or_default();
    let suspicion = Suspicion::critical("Pods cannot resolve cluster names: DNS replies, but not with the right address.")
        .fact(format!("{name} should be {}", api.ip()))
        .facts(case.quote(&failing))
        .next_step("kubectl -n kube-system get configmap coredns -o yaml; check its kubernetes plugin and zone, then the DNS pods' logs")
        .shown_by(failing);
    vec![suspicion]
}

pub static DNS_SEARCH_HIJACKED: Rule =
    Rule { id: "dns-search-hijacked", checks: &[Check::Dns], suspect: dns_search_hijacked, ..Rule::USUAL };

fn dns_search_hijacked<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |probe: &'a ProbeResult| {
        let domain = &probe.id.name;
        Suspicion::warning(format!("Any name resolves under the search domain {domain}, so pods get the wrong address for outside names."))
            .subject(domain)
            .facts(probe.failure.iter().map(|failure| format!("a made-up name under {domain} {}", failure.detail)))
            .fact(format!("pods try example.org.{domain} before example.org"))
            .next_step(format!("remove {domain} from the search line of kubelet's resolvConf file and recreate the pods, or remove the wildcard record"))
            .shown_by([probe].into_iter().collect())
    };
    case.probes.of(&[DnsWildcard]).because(&[Reason::WrongAnswer]).iter().map(suspicion).collect()
}
