//! A world on top of the model network: what the agent's sources show of it, and what becomes of its probes.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use ipnetwork::IpNetwork;
use nodenet_core::engine::{Config, Now, Observation};
use nodenet_core::model::*;
use nodenet_core::request::{ProbeAction, Question, Request};
use nodenet_sim::driver::{World, attempt};
use nodenet_sim::fixture::{self, pod_addresses, present};

use super::degradation::Degradation;
use super::layout::{BRIDGE, CANARY, FIRST_NUMBER, TUNNEL, UPLINK, node_object, owner, sound_sources};
use super::network::{API_PORT, Destination, Fault, HERE, Journey, Packet, Packets, Part, ServiceName, Shape};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Links,
    Routes,
    Sysctls,
    CniFiles,
    /// The API server does not answer the agent, which keeps what it last heard.
    Api,
    /// The agent's rights are gone.
    Objects,
}

#[derive(Clone)]
pub struct ModelCluster {
    pub shape: Shape,
    pub faults: Vec<Fault>,
    degradation: Option<Degradation>,
    /// Some packet has been lost or delayed by a degradation.
    pub has_suffered: bool,
    /// What the sources show while nothing is broken.
    pub sources: Snapshot,
    pub unreadable: Option<(Source, Uptime)>,
    /// The addresses of pods that have been deleted. Watches and Service rules may not know that yet.
    pub deleted: Vec<IpAddr>,
    pub node_without_agent: Option<u8>,
    /// Picks a Service's backend, and the packets that are lost.
    pub random: fastrand::Rng,
}

impl ModelCluster {
    pub fn new(shape: Shape) -> Self {
        let sources = sound_sources(shape);
        let random = fastrand::Rng::with_seed(0);
        Self {
            shape,
            faults: Vec::new(),
            degradation: None,
            has_suffered: false,
            sources,
            unreadable: None,
            deleted: Vec::new(),
            node_without_agent: None,
            random,
        }
    }

    pub fn degrade(&mut self, degradation: Option<Degradation>) {
        self.degradation = degradation;
    }

    /// The time that a degradation adds to one round trip, or `None` if it loses that.
    fn round_trip(&mut self, journey: &Journey, is_for_the_process: bool) -> Option<Duration> {
        let Some(degradation) = self.degradation else { return Some(Duration::ZERO) };
        let added = degradation.meets(journey, is_for_the_process, &mut self.random);
        self.has_suffered |= added != Some(Duration::ZERO);
        added
    }

    /// The Service that has this address, if it is a ClusterIP.
    pub fn service_at(&self, ip: IpAddr) -> Option<ServiceName> {
        let has = |service: Option<&Service>| service.is_some_and(|service| service.addresses.contains(&ip));
        let is_api = self.sources.cluster.api.service.is_some_and(|api| api.ip() == ip);
        [
            (is_api, ServiceName::Api),
            (has(self.sources.dns_service()), ServiceName::Dns),
            (has(self.sources.canary_service()), ServiceName::Canary),
        ]
        .into_iter()
        .find_map(|(is_it, service)| is_it.then_some(service))
    }

    /// The addresses of the pods of this sort on that node, as the API lists them.
    fn listed(&mut self, pod: Destination) -> Vec<&mut IpAddr> {
        let Cluster { peers, dns_service, .. } = &mut self.sources.cluster;
        let canaries = present(peers).iter_mut().flat_map(|peer| &mut peer.canary_addresses);
        let replicas = present(&mut present(dns_service).as_mut().unwrap().endpoints);
        canaries
            .chain(replicas.iter_mut().map(|replica| &mut replica.address))
            .filter(|ip| owner(**ip) == Some(pod))
            .collect()
    }

    pub fn delete(&mut self, pod: Destination) {
        self.deleted = self.listed(pod).into_iter().map(|ip| *ip).collect();
    }

    pub fn list_successor_of(&mut self, pod: Destination) {
        for ip in self.listed(pod) {
            *ip = match *ip {
                IpAddr::V4(old) => std::net::Ipv4Addr::from_bits(old.to_bits() + 2).into(),
                IpAddr::V6(old) => std::net::Ipv6Addr::from_bits(old.to_bits() + 2).into(),
            };
        }
    }

    fn is_broken(&self, part: Part, family: Family) -> bool {
        self.faults.iter().any(|fault| {
            (fault.part, fault.drops) == (part, Packets::All) && fault.family.is_none_or(|only| only == family)
        })
    }

    fn route(&self, ip: IpAddr) -> RouteLookup {
        let family = Family::of(ip);
        let found = |destination, gateway, link| {
            RouteLookup::Found(Route { destination, gateway, link: Some(link), learnt: false })
        };
        let subnet = IpNetwork::new(ip, if ip.is_ipv4() { 24 } else { 64 }).unwrap();
        let subnet = IpNetwork::new(subnet.network(), subnet.prefix()).unwrap();
        let default =
            self.sources.host.default_routes.items().iter().find(|route| Family::of(route.destination.ip()) == family);
        let default = || RouteLookup::Found(default.unwrap().clone());
        match owner(ip) {
            Some(Destination::Agent(HERE)) => RouteLookup::Local,
            Some(Destination::Agent(_)) => found(subnet, None, UPLINK),
            Some(Destination::Replica(node) | Destination::Canary(node)) => match node {
                HERE => found(subnet, None, BRIDGE),
                _ if self.is_broken(Part::RouteTo(node), family) => default(),
                _ if self.shape.has_tunnel => found(subnet, Some(subnet.network()), TUNNEL),
                _ => found(subnet, Some(node_object(node).addresses[usize::from(ip.is_ipv6())]), UPLINK),
            },
            _ => default(),
        }
    }

    /// The journey of one packet, with the backend that it meets. `None` if nobody has that address any more.
    fn journey(&mut self, from: Vantage, to: SocketAddr, packet: Packet) -> Option<(Journey, Destination)> {
        let service = self.service_at(to.ip());
        let backend = match service {
            None => to,
            Some(ServiceName::Api) => self.sources.cluster.api.servers[0],
            Some(ServiceName::Canary) => (pod_addresses(FIRST_NUMBER, CANARY)[0], to.port()).into(),
            Some(ServiceName::Dns) => {
                let replicas: Vec<&Endpoint> = self.sources.dns_service()?.ready_endpoints(packet.family).collect();
                (self.random.choice(replicas)?.address, to.port()).into()
            }
        };
        let owner = if backend.port() == API_PORT { Destination::ApiServer } else { owner(backend.ip())? };
        let journey = self.shape.journey(from, service, owner, Packet { port: backend.port(), ..packet });
        (!self.deleted.contains(&backend.ip())).then_some((journey, owner))
    }

    fn try_once(&mut self, from: Vantage, action: &ProbeAction, took: &mut Duration) -> Result<Option<Learnt>, Reason> {
        let (to, transport) = match action {
            ProbeAction::Dns { server: address, protocol, .. } | ProbeAction::Echo { address, protocol } => {
                (*address, *protocol)
            }
            ProbeAction::Connect { address }
            | ProbeAction::ApiHandshake { address, .. }
            | ProbeAction::ApiReady { address, .. } => (*address, Protocol::Tcp),
            ProbeAction::PathMtu { address } => (*address, Protocol::Udp),
            ProbeAction::Search { resolver, .. } => ((resolver.nameservers[0], DNS_PORT).into(), Protocol::Udp),
            // The rest stay on the node.
            _ => return Ok(None),
        };
        let packet = Packet { family: Family::of(to.ip()), transport, port: to.port(), is_large: false };
        let is_large = matches!(
            action,
            ProbeAction::PathMtu { .. } | ProbeAction::ApiHandshake { .. } | ProbeAction::ApiReady { .. }
        );
        let (journey, answerer) = self.journey(from, to, packet).ok_or(Reason::Timeout)?;
        let journey = if matches!(action, ProbeAction::ApiReady { .. }) { journey.established() } else { journey };
        if journey.is_cut_by(&self.faults) {
            return Err(Reason::Timeout);
        }
        if self.node_without_agent.is_some_and(|node| answerer == Destination::Agent(node)) {
            return Err(Reason::Refused);
        }
        *took = self.round_trip(&journey, transport == Protocol::Udp).ok_or(Reason::Timeout)?;
        if transport == Protocol::Tcp && !matches!(action, ProbeAction::Connect { .. }) {
            let exchange =
                self.round_trip(&journey, true).ok_or(if is_large { Reason::Tls } else { Reason::NoReply })?;
            // An echo's time is that of its handshake.
            *took += if matches!(action, ProbeAction::Echo { .. }) { Duration::ZERO } else { exchange };
        }
        let large = is_large.then(|| self.journey(from, to, Packet { is_large, ..packet })).flatten();
        // Several copies of a large packet are sent, or it is sent again.
        if large.as_ref().is_some_and(|(journey, _)| (0..4).all(|_| self.round_trip(journey, false).is_none())) {
            return Err(if transport == Protocol::Tcp { Reason::Tls } else { Reason::Timeout });
        }
        if large.is_some_and(|(journey, _)| journey.established().is_cut_by(&self.faults)) {
            return Err(if transport == Protocol::Tcp { Reason::Tls } else { Reason::NoReply });
        }
        if let (ProbeAction::Dns { question: Question::Nameservers, .. }, Destination::Replica(node)) =
            (action, answerer)
        {
            *took += self.round_trip(&self.shape.journey_upstream(node), false).ok_or(Reason::Servfail)?;
        }
        match (action, answerer) {
            (ProbeAction::Dns { question: Question::Nameservers, .. }, Destination::Replica(node))
                if self.shape.journey_upstream(node).is_cut_by(&self.faults) =>
            {
                Err(Reason::Servfail)
            }
            // That node's agent sees its own sysctl at once.
            (ProbeAction::Echo { .. }, Destination::Agent(node)) => {
                let admits = self.faults.iter().any(|fault| fault.part == Part::ForwardingSwitch(node));
                Ok(admits.then_some(Learnt::PeerAtFault))
            }
            _ => Ok(None),
        }
    }
}

impl World for ModelCluster {
    fn config(&self) -> Config {
        fixture::config(self.sources.settings.clone())
    }

    fn observe(&self, _: Now, routed: &BTreeSet<IpAddr>) -> Observation {
        let Snapshot { cluster, canary, cni, host, .. } = &self.sources;
        let (mut cluster, mut cni, mut host) = (cluster.clone(), cni.clone(), host.clone());
        host.routes = routed.iter().map(|ip| (*ip, Observed::Present(self.route(*ip)))).collect();
        for (family, key) in [(Family::Ipv4, "net.ipv4.ip_forward"), (Family::Ipv6, "net.ipv6.conf.all.forwarding")] {
            if self.is_broken(Part::ForwardingSwitch(HERE), family) {
                host.sysctls.insert(key.into(), Observed::Present(0));
            }
        }
        fn unknown<T>() -> Observed<T> {
            Observed::Unknown("permission denied".into())
        }
        match self.unreadable {
            None => {}
            Some((Source::Links, _)) => host.links = unknown(),
            Some((Source::Routes, _)) => host.routes.values_mut().for_each(|route| *route = unknown()),
            Some((Source::Sysctls, _)) => host.sysctls.values_mut().for_each(|value| *value = unknown()),
            Some((Source::CniFiles, _)) => (cni.config, cni.leases) = (unknown(), unknown()),
            Some((Source::Api, since)) => cluster.api.stale_since = Some(since),
            Some((Source::Objects, _)) => {
                (cluster.node, cluster.pods, cluster.peers) = (unknown(), unknown(), unknown())
            }
        }
        Observation { cluster, canary: canary.clone(), cni, host, saving_trouble: None }
    }

    fn send(&mut self, id: &ProbeId, request: &Request) -> Vec<Attempt> {
        let one = |_| {
            let mut took = Duration::ZERO;
            let mut outcome = self.try_once(id.vantage, &request.action, &mut took);
            // A resolver asks twice.
            if outcome.is_err() && matches!(request.action, ProbeAction::Search { .. }) {
                outcome = self.try_once(id.vantage, &request.action, &mut took);
            }
            if took > request.timeout() && !request.action.listens_on() {
                outcome = Err(Reason::Timeout);
            }
            let is_too_large = outcome == Err(Reason::NoReply) && id.protocol == Protocol::Udp;
            let mut attempt = attempt(if is_too_large { Err(Reason::Timeout) } else { outcome }, request);
            attempt.micros += if attempt.failure.is_none() { took.as_micros() as u64 } else { 0 };
            attempt.learnt = attempt.learnt.or(is_too_large.then_some(Learnt::PathMtu { tried: 1500, largest: 1300 }));
            attempt
        };
        (0..request.tries).map(one).collect()
    }

    fn holds(&self, id: &ProbeId, now: Now) -> Duration {
        match (self.degradation, id.kind, id.address.and_then(|address| owner(address.ip()))) {
            (Some(degradation), ProbeKind::Peer | ProbeKind::CanaryPod, Some(Destination::Canary(node))) => {
                degradation.holds(node, now.uptime)
            }
            _ => Duration::ZERO,
        }
    }

    fn should_answer(&self, address: IpAddr) -> Option<bool> {
        (!matches!(self.unreadable, Some((Source::Api | Source::Objects, _)))).then(|| !self.deleted.contains(&address))
    }
}
