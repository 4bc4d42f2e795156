//! Facts that follow from a snapshot, on which the plan and the findings must agree.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnetwork::IpNetwork;

use super::{
    Cluster, CniConfig, Endpoint, Family, HostLocal, Ipam, Link, Name, Network, Node, Observed, Phase, Place, Pod,
    RangeSet, ResolvConf, Route, Service, Snapshot,
};

/// kube-proxy's and kube-router's.
const IPVS_LINKS: [&str; 2] = ["kube-ipvs0", "kube-dummy-if"];
/// Each costs a route lookup.
const MOST_UNREADY_PODS: usize = 8;

impl Snapshot {
    pub fn in_cluster(&self) -> bool {
        let Cluster { api, node, .. } = &self.cluster;
        let has_asked_the_api = api.stale_since.is_some() || !matches!(node, Observed::NotApplicable(_));
        api.service.is_some()
            || has_asked_the_api
            || matches!(self.mode(), super::Mode::OneShot(Some(Place::Node | Place::Pod)))
    }

    pub fn own_node(&self) -> Option<&Node> {
        self.cluster.node.get()?.as_ref()
    }

    pub fn pod_cidrs(&self) -> &[IpNetwork] {
        self.own_node().map_or(&[], |node| &node.pod_cidrs)
    }

    pub fn dns_service(&self) -> Option<&Service> {
        self.cluster.dns_service.get()?.as_ref()
    }

    pub fn canary_service(&self) -> Option<&Service> {
        self.cluster.canary_service.get()?.as_ref()
    }

    pub fn network(&self) -> Option<&Network> {
        match self.cni.config.get()? {
            CniConfig::Active(network) => Some(network),
            _ => None,
        }
    }

    pub fn host_local(&self) -> Option<&HostLocal> {
        match &self.network()?.ipam {
            Ipam::HostLocal(host_local) => Some(host_local),
            Ipam::Other(_) => None,
        }
    }

    pub fn ipam_ignores_pod_cidr(&self) -> bool {
        self.network().is_some_and(|network| matches!(network.ipam, Ipam::Other(_)))
    }

    pub fn range_sets(&self) -> &[RangeSet] {
        self.host_local().map_or(&[], |host_local| host_local.range_sets.items())
    }

    pub fn link(&self, name: &str) -> Option<&Link> {
        self.host.links.items().iter().find(|link| link.name == name)
    }

    pub fn pod_bridge(&self) -> Option<&Link> {
        self.link(self.network()?.bridge.as_deref()?)
    }

    /// The links that hold one of the Node's addresses or carry a default route.
    pub fn uplinks(&self) -> impl Iterator<Item = &Link> {
        let node_addresses = self.own_node().map_or(&[][..], |node| &node.addresses);
        self.host.links.items().iter().filter(|link| !link.is_for_ipvs()).filter(move |link| {
            link.addresses.iter().any(|address| node_addresses.contains(&address.cidr.ip()))
                || self.host.default_routes.items().iter().any(|route| route.link == Some(link.index))
        })
    }

    /// `None` until the Node has said which links are uplinks.
    pub fn widest_uplink(&self) -> Option<&Link> {
        self.own_node().and(self.uplinks().max_by_key(|link| link.mtu))
    }

    /// What the CNI config sets, else what the canary has.
    pub fn pod_mtu(&self) -> Option<u32> {
        self.cni.details.mtu.or(self.canary.pod().and_then(|canary| canary.mtu))
    }

    pub fn ipvs_link(&self) -> Option<&Link> {
        self.host.links.items().iter().find(|link| link.is_for_ipvs())
    }

    /// The link that holds this address. The dummy on which an IPVS proxy keeps every ClusterIP does not count.
    pub fn link_holding(&self, ip: IpAddr) -> Option<&Link> {
        let holds = |link: &Link, ip: IpAddr| link.addresses.iter().any(|address| address.cidr.ip() == ip);
        let is_the_proxys =
            |link: &Link| link.is_for_ipvs() || self.cluster.api.service.is_some_and(|api| holds(link, api.ip()));
        self.host.links.items().iter().find(|link| holds(link, ip) && !is_the_proxys(link))
    }

    /// Those of pods' nameservers that run on this node, though the address may be a Service's too.
    pub fn node_nameservers(&self) -> impl Iterator<Item = IpAddr> {
        self.nameservers().iter().copied().filter(|ip| !ip.is_loopback() && self.link_holding(*ip).is_some())
    }

    /// Whether this route leaves it to the network to find a pod, as in a VPC, rather than being one that a CNI wrote.
    pub fn is_left_to_the_network(&self, route: &Route) -> bool {
        let is_default = |default: &Route| (default.gateway, default.link) == (route.gateway, route.link);
        route.destination.prefix() == 0
            || (route.gateway.is_some() && self.host.default_routes.items().iter().any(is_default))
            || self.is_uplinks_subnet(route)
    }

    pub fn is_uplinks_subnet(&self, route: &Route) -> bool {
        let is_on = |link: &Link| {
            let mut subnets = link.addresses.iter().map(|address| address.cidr);
            subnets.any(|own| own.prefix() == route.destination.prefix() && route.destination.contains(own.ip()))
        };
        route.gateway.is_none() && self.uplinks().any(|link| Some(link.index) == route.link && is_on(link))
    }

    pub fn sysctl(&self, name: &str) -> Option<i64> {
        self.host.sysctls.get(name)?.get().copied()
    }

    /// Whether traffic over the pods' bridge passes through netfilter, if that is known.
    pub fn bridge_netfilter(&self, family: Family) -> Option<bool> {
        match self.host.sysctls.get(bridge_netfilter_key(family))? {
            Observed::Present(value) => Some(*value != 0),
            Observed::NotApplicable(_) => Some(false),
            Observed::Unknown(_) | Observed::Pending => None,
        }
    }

    /// The name of the node that has this address, among this node and its peers.
    pub fn node_with(&self, address: IpAddr) -> Option<&str> {
        let peers = self.cluster.peers.items().iter().map(|peer| &peer.node);
        let mut nodes = self.own_node().into_iter().chain(peers);
        nodes.find(|node| node.addresses.contains(&address)).map(|node| node.name.as_str())
    }

    /// The pods that have, or are about to get, an address of their own.
    pub fn live_pods(&self) -> impl Iterator<Item = &Pod> {
        self.cluster.pods.items().iter().filter(|pod| !pod.host_network && pod.phase != Phase::Finished)
    }

    /// The first few pods that run and are not ready, which is how a pod without its route looks.
    pub fn unready_pods(&self) -> impl Iterator<Item = &Pod> {
        self.live_pods().filter(|pod| pod.runs_unready && !pod.terminating).take(MOST_UNREADY_PODS)
    }

    /// What pods are given: the canary's resolv.conf, else the agent's.
    pub fn pod_resolver(&self) -> Option<&ResolvConf> {
        self.canary.pod().and_then(|pod| pod.resolver.get()).or(self.host.resolver.get())
    }

    pub fn nameservers(&self) -> &[IpAddr] {
        self.pod_resolver().map_or(&[], |resolver| &resolver.nameservers)
    }

    /// The families of the cluster's Service ranges, or of its Services where the API has no ranges to give.
    pub fn service_families(&self) -> BTreeSet<Family> {
        let ranges = self.cluster.service_cidrs.items().iter().map(IpNetwork::ip);
        let services = [self.dns_service(), self.canary_service()].into_iter().flatten();
        let addresses = services.flat_map(|service| service.addresses.iter().copied());
        ranges.chain(addresses).chain(self.cluster.api.service.map(|api| api.ip())).map(Family::of).collect()
    }

    /// The families that the cluster declares.
    pub fn expected_families(&self) -> BTreeSet<Family> {
        let mut families = self.service_families();
        families.extend(self.pod_cidrs().iter().map(|cidr| Family::of(cidr.ip())));
        families
    }

    /// The families that pods on this node use, by the most direct evidence at hand.
    pub fn pod_families(&self) -> BTreeSet<Family> {
        let canary = self.canary.pod().into_iter().flat_map(|pod| &pod.addresses).map(|ip| Family::of(*ip));
        let candidates: [BTreeSet<Family>; 4] = [
            canary.collect(),
            self.range_sets().iter().filter_map(RangeSet::family).collect(),
            self.live_pods().flat_map(|pod| &pod.addresses).map(|ip| Family::of(*ip)).collect(),
            self.expected_families(),
        ];
        let mut families = candidates.into_iter().find(|families| !families.is_empty()).unwrap_or_default();
        // A stock CNI config hands out both families, whatever the cluster routes.
        let expected = self.expected_families();
        families.retain(|family| expected.is_empty() || expected.contains(family));
        families
    }
}

pub fn bridge_netfilter_key(family: Family) -> &'static str {
    match family {
        Family::Ipv4 => "net.bridge.bridge-nf-call-iptables",
        Family::Ipv6 => "net.bridge.bridge-nf-call-ip6tables",
    }
}

impl ResolvConf {
    /// The cluster domain, which kubelet writes as `svc.<domain>` followed by `<domain>`.
    pub fn cluster_domain(&self) -> Option<&str> {
        let domains = self.search.iter().filter_map(|entry| entry.strip_prefix("svc."));
        domains.into_iter().find(|domain| self.search.iter().any(|entry| entry == domain))
    }

    /// The search domains that pods inherit from the node.
    pub fn inherited_domains(&self) -> impl Iterator<Item = &str> {
        let cluster = self.cluster_domain();
        let is_clusters = move |entry: &str| {
            cluster
                .and_then(|domain| entry.strip_suffix(domain))
                .is_some_and(|rest| rest.is_empty() || rest.ends_with("svc."))
        };
        self.search.iter().map(Name::as_str).filter(move |entry| !is_clusters(entry))
    }
}

impl Link {
    /// An IPVS proxy keeps every Service's addresses on it.
    pub fn is_for_ipvs(&self) -> bool {
        IPVS_LINKS.contains(&self.name.as_str())
    }

    pub fn addresses_in(&self, family: Family) -> impl Iterator<Item = IpNetwork> {
        self.addresses.iter().map(|address| address.cidr).filter(move |cidr| Family::of(cidr.ip()) == family)
    }
}

impl Service {
    pub fn ready_endpoints(&self, family: Family) -> impl Iterator<Item = &Endpoint> {
        self.endpoints.items().iter().filter(move |endpoint| endpoint.ready && Family::of(endpoint.address) == family)
    }

    /// Whether its endpoints are known, and none of them is ready.
    pub fn is_unserved(&self) -> bool {
        self.endpoints.get().is_some_and(|endpoints| !endpoints.iter().any(|endpoint| endpoint.ready))
    }

    /// The port with this number or name, TCP for preference.
    pub fn port(&self, wanted: &str) -> Option<&super::ServicePort> {
        let matching = self.ports.iter().filter(|port| port.name == wanted || wanted.parse() == Ok(port.port));
        matching.min_by_key(|port| port.protocol != super::Protocol::Tcp)
    }
}
