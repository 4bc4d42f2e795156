//! The hops between a sender on a node and a destination.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::{Class, Crossing, Path, Step};
use crate::model::{Destination, Family, Hop, Machine, Topology, Vantage};

/// Stands for the addresses beyond the cluster, in each family, which the default route serves.
pub const OUTSIDE: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::UNSPECIFIED), IpAddr::V6(Ipv6Addr::UNSPECIFIED)];

/// From a pod, through a Service, to another node's pod.
const USUAL_STEPS: usize = 11;

pub(super) fn outside(family: Family) -> IpAddr {
    OUTSIDE[usize::from(family == Family::Ipv6)]
}

pub fn trace(from: Class, to: &Destination, topology: &Topology) -> Path {
    let steps = Vec::with_capacity(USUAL_STEPS);
    let tracer = Tracer { topology, class: from, steps, crossing: Crossing::Sure, through_service: false };
    let way = tracer.start().toward(to);
    Path { class: way.class, steps: way.steps }
}

/// A path in the making.
struct Tracer<'a> {
    topology: &'a Topology,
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

    fn start(self) -> Self {
        let has_bridge = self.topology.bridge;
        if self.sent_by_pod() { self.then(Hop::Pod).then_if(has_bridge, Hop::Bridge) } else { self.then(Hop::Host) }
    }

    fn toward(mut self, to: &Destination) -> Self {
        let by_pod = self.sent_by_pod();
        match *to {
            Destination::LocalPod { address, is_sender } => {
                self.toward_local_pod(address, is_sender).then(Hop::Backend(address))
            }
            Destination::RemotePod { address, ref machine, tunnelled: wrapped } => {
                let mut way = self.leaving_for(address).then(Hop::PodNetwork);
                let crossing = way.crossing;
                let carriers = [Hop::Uplink, Hop::Network(machine.clone())];
                way.steps.extend(carriers.map(|hop| Step { hop, crossing, wrapped }));
                way.then(Hop::FarPods(machine.clone())).then(Hop::Backend(address))
            }
            Destination::OwnHost(address) => self.then_if(by_pod, Hop::Input).then(Hop::Backend(address)),
            Destination::OtherHost { address, ref machine } => {
                self.toward_other_host(address, machine).then(Hop::Backend(address))
            }
            Destination::Service { address, port, ref backend } => {
                self.through_service = true;
                self.class.port = port.or(self.class.port);
                // The host needs a route for the ClusterIP before any rule sees its packet.
                self.then_if(!by_pod, Hop::Route(address)).then(Hop::ServiceNat(address)).toward(backend)
            }
            Destination::NoBackend(address) => self.then(Hop::Backend(address)),
            Destination::UnknownBackend(address) => {
                self.toward_anywhere().maybe(Hop::PodNetwork).then(Hop::Backend(address))
            }
            Destination::Cache { address, ref upstream } => {
                let mut way = self.then_if(by_pod, Hop::Input).then(Hop::Backend(address));
                way.crossing = Crossing::BehindCache;
                way.toward(upstream)
            }
            Destination::Nameserver(address) => {
                self.toward_anywhere().maybe(Hop::Route(address)).then(Hop::Backend(address))
            }
            Destination::UpstreamOf(ref nameserver) => self.toward(nameserver).on_to_upstream(),
            Destination::Address(address) => {
                self.toward_anywhere().then(Hop::Route(address)).then(Hop::Backend(address))
            }
            Destination::Anywhere => self.toward_anywhere(),
        }
    }

    fn leaving_for(self, ip: IpAddr) -> Self {
        let forwarded = self.sent_by_pod();
        self.then_if(forwarded, Hop::Firewall).then_if(forwarded, Hop::Forwarding).then(Hop::Route(ip))
    }

    fn toward_other_host(self, ip: IpAddr, machine: &Machine) -> Self {
        // Unless the request was masqueraded, the reply comes back as traffic for a pod.
        let by_pod = self.sent_by_pod();
        let replied_as_to_a_pod = |way: Self, hop| if by_pod { way.maybe(hop) } else { way };
        let way = replied_as_to_a_pod(self.leaving_for(ip), Hop::PodNetwork);
        let way = way.then(Hop::Uplink).then(Hop::Network(machine.clone())).then(Hop::FarHost(machine.clone()));
        match machine {
            Machine::Node(_) => replied_as_to_a_pod(way, Hop::FarPods(machine.clone())),
            Machine::At(_) => way,
        }
    }

    fn toward_local_pod(self, ip: IpAddr, is_sender: bool) -> Self {
        let has_bridge = self.topology.bridge;
        if !self.sent_by_pod() {
            return self.then(Hop::Route(ip)).then_if(has_bridge, Hop::Bridge).then_if(is_sender, Hop::Pod);
        }
        let through_service = self.through_service;
        let way = match self.topology.bridge_netfilter(self.class.family) {
            _ if !has_bridge => self.then(Hop::Firewall).then(Hop::Forwarding),
            Some(false) if through_service => {
                self.maybe(Hop::Firewall).maybe(Hop::Forwarding).maybe(Hop::BridgeNetfilter)
            }
            Some(false) => self,
            // The bridge carries it, though a Service's NAT may have it routed.
            filters => {
                // kube-proxy lets through what it masquerades, as it does a pod's packets to itself.
                let way =
                    if filters.is_some() && !is_sender { self.then(Hop::Firewall) } else { self.maybe(Hop::Firewall) };
                if through_service { way.maybe(Hop::Forwarding) } else { way }
            }
        };
        way.then_if(is_sender, Hop::Hairpin)
    }

    fn toward_anywhere(self) -> Self {
        let way = if self.sent_by_pod() { self.maybe(Hop::Firewall).maybe(Hop::Forwarding) } else { self };
        way.maybe(Hop::Uplink)
    }

    fn on_to_upstream(mut self) -> Self {
        self.crossing = Crossing::BehindCache;
        let replica_is_here = !self.steps.iter().any(|step| matches!(step.hop, Hop::FarPods(_)));
        if replica_is_here {
            let outside = outside(self.class.family);
            self = self.then(Hop::Firewall).then(Hop::Forwarding).then(Hop::Route(outside)).then(Hop::Uplink);
        }
        self.then(Hop::Upstream)
    }
}
