//! The resolver that kubelet gives a pod, and what the cluster's DNS makes of a name.

use std::net::{IpAddr, Ipv4Addr};

use nodenet_k8s::{ConfigMap, DnsPolicy, Pod, Service};

use crate::why::source::{Query, Source};

pub const DNS_NAMESPACE: &str = "kube-system";
pub const DNS_LABEL: (&str, &str) = ("k8s-app", "kube-dns");
/// Where NodeLocal DNSCache listens by convention.
pub const NODE_CACHE: IpAddr = IpAddr::V4(Ipv4Addr::new(169, 254, 20, 10));
const USUAL_DOMAIN: &str = "cluster.local";

pub struct Cluster {
    pub domain: String,
    pub domain_is_assumed: bool,
}

/// What a full name means to the cluster's DNS.
#[derive(Debug, Clone, PartialEq)]
pub enum Meaning {
    Service { namespace: String, name: String, host: Option<String> },
    Address(IpAddr),
    Nothing,
    Outside,
}

impl Cluster {
    pub fn assumed() -> Self {
        Self { domain: USUAL_DOMAIN.into(), domain_is_assumed: true }
    }

    pub async fn read(source: &Source, given: Option<&str>) -> Self {
        let known = |domain: &str| Self { domain: domain.trim_matches('.').to_lowercase(), domain_is_assumed: false };
        if let Some(domain) = given {
            return known(domain);
        }
        let config = source.get::<ConfigMap>(DNS_NAMESPACE, "coredns").await.ok().flatten().unwrap_or_default();
        let corefile = config.get("Corefile").unwrap_or_default();
        let mut zones =
            corefile.lines().filter_map(|line| line.trim().strip_prefix("kubernetes ")).flat_map(str::split_whitespace);
        zones.find(|zone| !zone.contains(".arpa") && !zone.contains(['{', '}'])).map_or_else(Self::assumed, known)
    }

    pub fn suffixes(&self, namespace: &str) -> Vec<String> {
        let domain = &self.domain;
        vec![format!("{namespace}.svc.{domain}"), format!("svc.{domain}"), domain.clone()]
    }

    pub fn meaning(&self, name: &str) -> Meaning {
        let Some(inner) = name.strip_suffix(&self.domain).and_then(|rest| rest.strip_suffix('.')) else {
            return Meaning::Outside;
        };
        match inner.split('.').collect::<Vec<_>>()[..] {
            [name, namespace, "svc"] => Meaning::Service { namespace: namespace.into(), name: name.into(), host: None },
            [host, name, namespace, "svc"] => {
                Meaning::Service { namespace: namespace.into(), name: name.into(), host: Some(host.into()) }
            }
            [dashed, _, "pod"] => undash(dashed).map_or(Meaning::Nothing, Meaning::Address),
            _ => Meaning::Nothing,
        }
    }
}

/// `10-244-1-7` as an address.
pub fn undash(label: &str) -> Option<IpAddr> {
    label.replace('-', ".").parse().or_else(|_| label.replace('-', ":").parse()).ok()
}

pub async fn dns_service(source: &Source) -> crate::why::source::Read<Option<Service>> {
    let labelled = source.list(Query::within(DNS_NAMESPACE).label(DNS_LABEL.0, DNS_LABEL.1)).await?;
    match labelled.into_iter().find(|service: &Service| !service.is_headless()) {
        Some(service) => Ok(Some(service)),
        None => Ok(source.get("openshift-dns", "dns-default").await.ok().flatten()),
    }
}

#[derive(Debug, PartialEq)]
pub enum Servers {
    Cluster,
    /// Why the pod gets the node's resolv.conf.
    Node(&'static str),
    Own(Vec<IpAddr>),
}

#[derive(Debug)]
pub struct Resolver {
    pub servers: Servers,
    /// Without the node's own suffixes, which only the node knows.
    pub search: Vec<String>,
    pub ndots: usize,
}

impl Resolver {
    pub fn of(pod: &Pod, cluster: &Cluster) -> Self {
        let config = &pod.spec.dns_config;
        let (servers, mut search, ndots) = match pod.spec.dns_policy {
            DnsPolicy::None => (Servers::Own(config.nameservers.clone()), Vec::new(), 1),
            DnsPolicy::Default => (Servers::Node("dnsPolicy Default"), Vec::new(), 1),
            DnsPolicy::ClusterFirst if pod.spec.host_network => {
                (Servers::Node("hostNetwork without dnsPolicy ClusterFirstWithHostNet"), Vec::new(), 1)
            }
            _ => (Servers::Cluster, cluster.suffixes(pod.namespace()), 5),
        };
        for suffix in config.searches.iter().map(|suffix| suffix.trim_end_matches('.').to_lowercase()) {
            if !suffix.is_empty() && !search.contains(&suffix) {
                search.push(suffix);
            }
        }
        let own =
            config.options.iter().rfind(|option| option.name == "ndots").and_then(|option| option.text().parse().ok());
        Self { servers, search, ndots: own.unwrap_or(ndots).min(15) }
    }
}

/// The full names that glibc asks for, in order.
pub fn candidates(name: &str, search: &[impl std::fmt::Display], ndots: usize) -> Vec<String> {
    if let Some(absolute) = name.strip_suffix('.') {
        return vec![absolute.into()];
    }
    let mut names: Vec<String> = search.iter().map(|suffix| format!("{name}.{suffix}")).collect();
    names.insert(if name.matches('.').count() >= ndots { 0 } else { names.len() }, name.into());
    names
}
