//! A model of a cluster's network: its parts, the way that a packet takes through them, and what can break.
//!
//! It shares no code with `analysis::path`, and knows things that the engine does not, such as what is inside other
//! nodes and that a tunnel's packets cross firewalls as UDP.

use nodenet_core::model::{DNS_PORT, Family, Flows, Protocol, Vantage};

/// The node whose agent is simulated. The others are numbered from 1.
pub const HERE: u8 = 0;
pub const API_PORT: u16 = 6443;
const TUNNEL_PORT: u16 = 4789;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Shape {
    pub nodes: u8,
    /// The first is the one that the API and pods' nameserver use.
    pub families: &'static [Family],
    pub has_tunnel: bool,
    pub has_bridge: bool,
    /// The nodes that run a DNS replica.
    pub replicas: &'static [u8],
    pub api_node: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ServiceName {
    Dns,
    Api,
    Canary,
}

/// The number in a part is its node's, or that of the node that it leads to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// The sender of what the host sends. It never breaks, and nor does a canary itself.
    HostStack,
    Canary(u8),
    CanaryLink,
    Bridge,
    Hairpin,
    ServiceRules(ServiceName),
    InputChain(u8),
    ForwardChain(u8),
    ForwardingSwitch(u8),
    RouteTo(u8),
    RouteBackFrom(u8),
    /// This node's end of the tunnel, or the routers that carry pods' addresses.
    PodNetwork,
    TunnelEnd(u8),
    Nic(u8),
    WireTo(u8),
    Replica(u8),
    ApiServer,
    Upstream,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Packets {
    All,
    Udp,
    Tcp,
    Dns,
    Large,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fault {
    pub part: Part,
    /// `None` for both.
    pub family: Option<Family>,
    pub drops: Packets,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Packet {
    pub family: Family,
    pub transport: Protocol,
    pub port: u16,
    pub is_large: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Destination {
    Replica(u8),
    Canary(u8),
    Agent(u8),
    ApiServer,
}

/// The parts that a request and its reply cross, each with the packet as that part sees it.
#[derive(Debug, Clone, Default)]
pub struct Journey(Vec<(Part, Packet)>);

impl Fault {
    fn drops(&self, part: Part, packet: Packet) -> bool {
        let matches = match self.drops {
            Packets::All => true,
            Packets::Udp => packet.transport == Protocol::Udp,
            Packets::Tcp => packet.transport == Protocol::Tcp,
            Packets::Dns => packet.port == DNS_PORT,
            Packets::Large => packet.is_large,
        };
        self.part == part && matches && self.family.is_none_or(|family| family == packet.family)
    }
}

impl Journey {
    pub fn is_cut_by(&self, faults: &[Fault]) -> bool {
        faults.iter().any(|fault| self.0.iter().any(|(part, packet)| fault.drops(*part, *packet)))
    }

    /// Whether such packets of it cross this part. No agent knows that a tunnel's packets cross firewalls.
    pub fn crosses(&self, part: Part, flows: Flows) -> bool {
        let from = if self.0[0].0 == Part::HostStack { Vantage::Host } else { Vantage::Pod };
        let is_such = |packet: &Packet| {
            flows.family.is_none_or(|family| family == packet.family)
                && flows.vantage.is_none_or(|vantage| vantage == from)
                && flows.transport.is_none_or(|transport| transport == packet.transport)
                && flows.port.is_none_or(|port| port == packet.port)
                && (packet.is_large || !flows.only_large)
                && !(matches!(part, Part::InputChain(_)) && packet.port == TUNNEL_PORT)
        };
        self.0.iter().any(|(crossed, packet)| *crossed == part && is_such(packet))
    }

    /// The packet as this part sees it, if it crosses that.
    pub fn packet_at(&self, part: Part) -> Option<Packet> {
        self.0.iter().find(|(crossed, _)| *crossed == part).map(|(_, packet)| *packet)
    }

    /// A connection that is open already passes the firewalls.
    pub fn established(mut self) -> Self {
        self.0.retain(|(part, _)| !matches!(part, Part::InputChain(_) | Part::ForwardChain(_)));
        self
    }

    fn cross(&mut self, packet: Packet, parts: impl IntoIterator<Item = Part>) {
        self.0.extend(parts.into_iter().map(|part| (part, packet)));
    }
}

impl Shape {
    pub fn peers(&self) -> impl Iterator<Item = u8> + use<> {
        1..self.nodes
    }

    pub fn journey(&self, from: Vantage, through: Option<ServiceName>, to: Destination, packet: Packet) -> Journey {
        use Part::*;
        let mut journey = Journey::default();
        let (by_pod, bridge) = (from == Vantage::Pod, self.has_bridge.then_some(Bridge));
        let forwarded = |node| [ForwardChain(node), ForwardingSwitch(node)];
        let between = |node| [Nic(HERE), WireTo(node), Nic(node)];
        let (node, is_pod, process) = match to {
            Destination::Replica(node) => (node, true, Some(Replica(node))),
            Destination::Canary(node) => (node, true, Some(Canary(node))),
            Destination::Agent(node) => (node, false, None),
            Destination::ApiServer => (self.api_node, false, Some(ApiServer)),
        };
        let to_own_canary = to == Destination::Canary(HERE);
        journey.cross(packet, (!by_pod).then_some(HostStack));
        if by_pod || (is_pod && node == HERE) {
            journey.cross(packet, bridge.into_iter().chain((by_pod || to_own_canary).then_some(CanaryLink)));
        }
        journey.cross(packet, through.map(ServiceRules).into_iter().chain(process));
        match (node == HERE, is_pod) {
            (true, _) if !by_pod => {}
            (true, false) => journey.cross(packet, [InputChain(HERE)]),
            (true, true) if !self.has_bridge => {
                journey.cross(packet, forwarded(HERE).into_iter().chain(to_own_canary.then_some(Hairpin)))
            }
            // kube-proxy accepts what it masquerades, as it does a pod's packets to itself.
            (true, true) => journey.cross(packet, [if to_own_canary { Hairpin } else { ForwardChain(HERE) }]),
            (false, _) if by_pod => journey.cross(packet, forwarded(HERE)),
            (false, _) => {}
        }
        match (node == HERE, is_pod) {
            (true, _) => {}
            (false, false) => journey.cross(packet, between(node).into_iter().chain([InputChain(node)])),
            (false, true) => {
                // Without a tunnel the host sends from its own address, which needs no route for pods.
                let route_back = (by_pod || self.has_tunnel).then_some(RouteBackFrom(node));
                journey.cross(packet, forwarded(node).into_iter().chain([RouteTo(node), PodNetwork]).chain(route_back));
                if self.has_tunnel {
                    let outer = Packet { transport: Protocol::Udp, port: TUNNEL_PORT, ..packet };
                    journey.cross(packet, [TunnelEnd(node)]);
                    journey.cross(outer, between(node).into_iter().chain([InputChain(node), InputChain(HERE)]));
                } else {
                    journey.cross(packet, between(node));
                }
            }
        }
        journey
    }

    /// From the replica on this node to the resolver outside the cluster.
    pub fn journey_upstream(&self, node: u8) -> Journey {
        let packet = Packet { family: self.families[0], transport: Protocol::Udp, port: DNS_PORT, is_large: false };
        let mut journey = Journey::default();
        journey
            .cross(packet, [Part::ForwardChain(node), Part::ForwardingSwitch(node), Part::Nic(node), Part::Upstream]);
        journey
    }

    /// Everything that can go wrong in such a cluster.
    pub fn faults(&self) -> Vec<Fault> {
        use Packets::*;
        use Part::*;
        let (whole, firewall, link): (&[_], &[_], &[_]) = (&[All], &[All, Udp, Tcp, Dns], &[All, Udp, Tcp, Large]);
        let mut parts =
            vec![(CanaryLink, whole), (Hairpin, whole), (PodNetwork, firewall), (ApiServer, whole), (Upstream, whole)];
        parts.extend([ServiceName::Dns, ServiceName::Api].map(|service| (ServiceRules(service), whole)));
        parts.extend(self.has_bridge.then_some((Bridge, whole)));
        parts.extend(self.replicas.iter().map(|node| (Replica(*node), whole)));
        for node in 0..self.nodes {
            parts.extend([(InputChain(node), &firewall[..3]), (ForwardChain(node), firewall)]);
            parts.extend([(ForwardingSwitch(node), whole), (Nic(node), link)]);
        }
        for node in self.peers() {
            parts.extend([(RouteTo(node), whole), (RouteBackFrom(node), whole), (WireTo(node), link)]);
            parts.extend(self.has_tunnel.then_some((TunnelEnd(node), whole)));
        }
        let each_family = self.families.iter().copied().map(Some).filter(|_| self.families.len() > 1);
        let families: Vec<Option<Family>> = [None].into_iter().chain(each_family).collect();
        let mut faults = Vec::new();
        for (part, sorts) in parts {
            for drops in sorts.iter().copied() {
                faults.extend(families.iter().map(|family| Fault { part, family: *family, drops }));
            }
        }
        faults
    }
}
