//! From a probe to the hops that it crosses, by what the snapshot shows of the node and the cluster.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::{Class, Crossing, Path, Step};
use crate::model::{
    Aim, DNS_PORT, Endpoint, Family, Hop, Link, Machine, Observed, ProbeKind, ProbeResult, Protocol, RouteLookup,
    Service, Snapshot, Vantage,
};

/// Stands for the addresses beyond the cluster, in each family, which the default route serves.
pub const OUTSIDE: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::UNSPECIFIED), IpAddr::V6(Ipv6Addr::UNSPECIFIED)];

const UDP_TUNNELS: [&str; 3] = ["vxlan", "geneve", "wireguard"];

/// Empty for a probe that crosses no network.
pub fn paths(snapshot: &Snapshot, probe: &ProbeResult) -> Vec<Path> {
    let id = &probe.id;
    let tracer = |family: Family| Tracer {
        snapshot,
        class: Class {
            family,
            vantage: id.vantage,
            transport: id.protocol.transport(),
            port: id.address.map(|address| address.port()),
            large: id.protocol == Protocol::Https || id.kind == ProbeKind::PeerMtu,
        },
        steps: Vec::new(),
        // A kept connection passes a firewall that stops new ones.
        crossing: match (id.kind, id.protocol) {
            (ProbeKind::ApiEndpoint, Protocol::Https) => Crossing::Maybe,
            _ => Crossing::Sure,
        },
        through_service: false,
    };
    let lookup = |outside: bool| {
        let asked = |server: &IpAddr| {
            let mut tracer = tracer(Family::of(*server));
            tracer.class = Class { transport: Protocol::Udp, port: Some(DNS_PORT), large: false, ..tracer.class };
            tracer.start().toward_nameserver(*server)
        };
        let ways = snapshot.nameservers().iter().flat_map(asked);
        ways.map(|way| if outside { way.on_to_upstream() } else { way }).collect()
    };
    let aim = id.kind.traits().aim;
    let node = id.node.as_deref();
    let ways: Vec<Tracer> = match (aim, id.address) {
        (Aim::Loopback, _) => Vec::new(),
        (Aim::ClusterName, _) => lookup(false),
        (Aim::OutsideName, _) => lookup(true),
        _ if probe.failure.as_ref().is_some_and(|failure| failure.resolving) => lookup(true),
        (_, None) => id.family.map(|family| tracer(family).start().toward_anywhere()).into_iter().collect(),
        (_, Some(address)) => {
            let (ip, tracer) = (address.ip(), tracer(Family::of(address.ip())).start());
            match (aim, id.vantage) {
                (Aim::Pod, _) | (Aim::Peer, Vantage::Pod) => vec![tracer.toward_pod(ip, node)],
                (Aim::Peer, Vantage::Host) => vec![tracer.toward_machine(ip, node)],
                (Aim::Nameserver, _) => tracer.toward_nameserver(ip),
                (Aim::ClusterIp, _) => tracer.through_service(address),
                (Aim::Target, _) if service_at(snapshot, ip).is_some() => tracer.through_service(address),
                (Aim::Target, _) => vec![tracer.toward_anywhere().then(Hop::Route(ip)).then(Hop::Backend(ip))],
                _ => vec![tracer.toward_machine(ip, node).then(Hop::Backend(ip))],
            }
        }
    };
    ways.into_iter().map(|way| Path { class: way.class, steps: way.steps }).collect()
}

pub(super) fn link_to(snapshot: &Snapshot, ip: IpAddr) -> Option<&Link> {
    let RouteLookup::Found(route) = snapshot.host.routes.get(&ip)?.get()? else { return None };
    snapshot.host.links.items().iter().find(|link| Some(link.index) == route.link)
}

fn service_at(snapshot: &Snapshot, ip: IpAddr) -> Option<&Service> {
    let targets = snapshot.cluster.target_services.values().filter_map(|service| service.get()?.as_ref());
    snapshot.dns_service().into_iter().chain(targets).find(|service| service.addresses.contains(&ip))
}

/// A path in the making.
#[derive(Clone)]
struct Tracer<'a> {
    snapshot: &'a Snapshot,
    class: Class,
    steps: Vec<Step>,
    /// How the hops from here on are crossed.
    crossing: Crossing,
    through_service: bool,
}

impl Tracer<'_> {
    fn then(mut self, hop: Hop) -> Self {
        self.steps.push(Step { hop, crossing: self.crossing, wrapped: false });
        self
    }

    fn then_if(self, applies: bool, hop: Hop) -> Self {
        if applies { self.then(hop) } else { self }
    }

    fn maybe(mut self, hop: Hop) -> Self {
        let crossing = if self.crossing == Crossing::Sure { Crossing::Maybe } else { self.crossing };
        self.steps.push(Step { hop, crossing, wrapped: false });
        self
    }

    /// Behind a cache on the node, the sender is the host.
    fn sent_by_pod(&self) -> bool {
        self.class.vantage == Vantage::Pod && self.crossing != Crossing::BehindCache
    }

    fn has_bridge(&self) -> bool {
        self.snapshot.network().is_some_and(|network| network.bridge.is_some())
    }

    fn is_own(&self, ip: IpAddr, node: Option<&str>) -> bool {
        match node {
            Some(node) => node == self.snapshot.node,
            None => {
                let route = self.snapshot.host.routes.get(&ip).and_then(Observed::get);
                ip.is_loopback() || route == Some(&RouteLookup::Local) || self.snapshot.link_holding(ip).is_some()
            }
        }
    }

    fn start(self) -> Self {
        let has_bridge = self.has_bridge();
        if self.sent_by_pod() { self.then(Hop::Pod).then_if(has_bridge, Hop::Bridge) } else { self.then(Hop::Host) }
    }

    fn leaving_for(self, ip: IpAddr) -> Self {
        let forwarded = self.sent_by_pod();
        self.then_if(forwarded, Hop::Firewall).then_if(forwarded, Hop::Forwarding).then(Hop::Route(ip))
    }

    fn toward_machine(self, ip: IpAddr, node: Option<&str>) -> Self {
        let by_pod = self.sent_by_pod();
        if self.is_own(ip, node) {
            return self.then_if(by_pod, Hop::Input);
        }
        let machine = node.map_or(Machine::At(ip), Machine::node);
        // Unless the request was masqueraded, the reply comes back as traffic for a pod.
        let replied_as_to_a_pod = |way: Self, hop| if by_pod { way.maybe(hop) } else { way };
        let way = replied_as_to_a_pod(self.leaving_for(ip), Hop::PodNetwork);
        let way = way.then(Hop::Uplink).then(Hop::Network(machine.clone())).then(Hop::FarHost(machine.clone()));
        if node.is_some() { replied_as_to_a_pod(way, Hop::FarPods(machine)) } else { way }
    }

    fn toward_pod(self, ip: IpAddr, node: Option<&str>) -> Self {
        let is_here = match node {
            Some(node) => node == self.snapshot.node,
            None => self.snapshot.live_pods().any(|pod| pod.addresses.contains(&ip)),
        };
        let way = if is_here {
            self.toward_local_pod(ip)
        } else {
            let machine = node.map_or(Machine::At(ip), Machine::node);
            let wrapped = link_to(self.snapshot, ip).is_some_and(|link| UDP_TUNNELS.contains(&link.kind.as_str()));
            let mut way = self.leaving_for(ip).then(Hop::PodNetwork);
            let crossing = way.crossing;
            way.steps.extend([Hop::Uplink, Hop::Network(machine.clone())].map(|hop| Step { hop, crossing, wrapped }));
            way.then(Hop::FarPods(machine))
        };
        way.then(Hop::Backend(ip))
    }

    fn toward_local_pod(self, ip: IpAddr) -> Self {
        let has_bridge = self.has_bridge();
        let is_canary = self.snapshot.canary.pod().is_some_and(|canary| canary.addresses.contains(&ip));
        if !self.sent_by_pod() {
            return self.then(Hop::Route(ip)).then_if(has_bridge, Hop::Bridge).then_if(is_canary, Hop::Pod);
        }
        let through_service = self.through_service;
        let way = match self.snapshot.bridge_netfilter(self.class.family) {
            _ if !has_bridge => self.then(Hop::Firewall).then(Hop::Forwarding),
            Some(false) if through_service => {
                self.maybe(Hop::Firewall).maybe(Hop::Forwarding).maybe(Hop::BridgeNetfilter)
            }
            Some(false) => self,
            // The bridge carries it, though a Service's NAT may have it routed.
            filters => {
                // kube-proxy lets through what it masquerades, as it does a pod's packets to itself.
                let way =
                    if filters.is_some() && !is_canary { self.then(Hop::Firewall) } else { self.maybe(Hop::Firewall) };
                if through_service { way.maybe(Hop::Forwarding) } else { way }
            }
        };
        way.then_if(is_canary, Hop::Hairpin)
    }

    /// To an address of which nothing is known.
    fn toward_anywhere(self) -> Self {
        let way = if self.sent_by_pod() { self.maybe(Hop::Firewall).maybe(Hop::Forwarding) } else { self };
        way.maybe(Hop::Uplink)
    }

    fn through_service(mut self, address: SocketAddr) -> Vec<Self> {
        let (snapshot, ip) = (self.snapshot, address.ip());
        self.through_service = true;
        // The host needs a route for the ClusterIP before any rule sees its packet.
        let by_host = !self.sent_by_pod();
        let way = self.then_if(by_host, Hop::Route(ip)).then(Hop::ServiceNat(ip));
        let on_port = |port: Option<u16>| Self { class: Class { port, ..way.class }, ..way.clone() };
        let mut ways = Vec::new();
        if snapshot.cluster.api.service == Some(address) {
            for server in &snapshot.cluster.api.servers {
                let way = on_port(Some(server.port())).toward_machine(server.ip(), snapshot.node_with(server.ip()));
                ways.push(way.then(Hop::Backend(server.ip())));
            }
        } else if snapshot.canary_service().is_some_and(|service| service.addresses.contains(&ip)) {
            let own = snapshot.canary.pod().into_iter().flat_map(|canary| &canary.addresses);
            let own = own.filter(|own| Family::of(**own) == way.class.family);
            ways.extend(own.map(|own| way.clone().toward_pod(*own, Some(&snapshot.node))));
        } else if let Some(service) = service_at(snapshot, ip) {
            let port =
                service.ports.iter().find(|port| port.port == address.port()).and_then(|port| port.endpoint_port);
            let to = |endpoint: &Endpoint| {
                on_port(port.or(way.class.port)).toward_pod(endpoint.address, endpoint.node.as_deref())
            };
            ways.extend(snapshot.backends(service, way.class.family).into_iter().map(to));
            // A sample of a large Service may miss this node's endpoint.
            if ways.is_empty() && service.endpoints.get().is_some() && !(service.local && service.polled) {
                return vec![way.then(Hop::Backend(ip))];
            }
        }
        if ways.is_empty() { vec![way.toward_anywhere().maybe(Hop::PodNetwork).then(Hop::Backend(ip))] } else { ways }
    }

    fn toward_nameserver(self, ip: IpAddr) -> Vec<Self> {
        let snapshot = self.snapshot;
        let address = SocketAddr::new(ip, DNS_PORT);
        let is_link_local = matches!(ip, IpAddr::V4(ip) if ip.is_link_local());
        let service = snapshot.dns_service();
        if snapshot.link_holding(ip).is_some() || is_link_local {
            let by_pod = self.sent_by_pod();
            let mut way = self.then_if(by_pod, Hop::Input).then(Hop::Backend(ip));
            way.crossing = Crossing::BehindCache;
            let addresses = service.into_iter().flat_map(|service| &service.addresses);
            return match addresses.copied().find(|upstream| Family::of(*upstream) == way.class.family) {
                Some(upstream) => way.through_service(SocketAddr::new(upstream, DNS_PORT)),
                None => vec![way.toward_anywhere()],
            };
        }
        // With the API out of reach, pods' nameserver is most likely the DNS Service.
        if service_at(snapshot, ip).is_some() || snapshot.cluster.dns_service.get().is_none() {
            return self.through_service(address);
        }
        vec![self.toward_anywhere().maybe(Hop::Route(ip)).then(Hop::Backend(ip))]
    }

    fn on_to_upstream(mut self) -> Self {
        self.crossing = Crossing::BehindCache;
        let replica_is_here = !self.steps.iter().any(|step| matches!(step.hop, Hop::FarPods(_)));
        if replica_is_here {
            let outside = OUTSIDE[usize::from(self.class.family == Family::Ipv6)];
            self = self.then(Hop::Firewall).then(Hop::Forwarding).then(Hop::Route(outside)).then(Hop::Uplink);
        }
        self.then(Hop::Upstream)
    }
}
