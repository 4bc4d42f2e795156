//! What the inspector is asked, and what it has seen of the firewall and of conntrack.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use ipnetwork::IpNetwork;
use serde::{Deserialize, Serialize};
use strum::Display;

use super::{Family, FirewallText, Message, Name, ProbeId, Service, Snapshot, Uptime, Vantage, clip};

/// A rule, or a chain's policy, that drops or diverts a probe. Field names are public.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FirewallRule {
    /// As nftables names it: `ip`, `ip6`, `inet`, `bridge` or `netdev`.
    pub family: String,
    pub table: Name,
    pub chain: FirewallText,
    /// A policy has none.
    pub handle: Option<u64>,
    /// Readable text with its comment, or `policy drop`.
    pub rule: FirewallText,
    pub owner: RuleOwner,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
pub enum RuleOwner {
    #[serde(rename = "ufw")]
    #[strum(to_string = "ufw")]
    Ufw,
    #[serde(rename = "firewalld")]
    #[strum(to_string = "firewalld")]
    Firewalld,
    Docker,
    #[serde(rename = "kube-proxy")]
    #[strum(to_string = "kube-proxy")]
    KubeProxy,
    Calico,
    Cilium,
    #[serde(rename = "kube-router")]
    #[strum(to_string = "kube-router")]
    KubeRouter,
    Tailscale,
    #[serde(rename = "unknown")]
    #[strum(to_string = "unknown")]
    Unknown,
}

/// In a snapshot only where the inspector is on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inspection {
    /// Why the last request for a trace, or the first greeting, failed.
    pub trace_trouble: Option<Message>,
    pub census_trouble: Option<Message>,
    /// Such as `ip filter`.
    pub legacy_tables: Vec<Name>,
    /// The latest trace of each probe that a finding rests on.
    pub probes: Vec<TracedProbe>,
    /// Other nodes' probes that a rule stopped here, and when that trace began.
    pub arrivals: Vec<Journey>,
    pub arrivals_at: Uptime,
    pub unvisited: Vec<Unvisited>,
    pub heaviest_sources: Vec<SourceCount>,
    pub fullest_mapping: Option<Mapping>,
    /// The last count of conntrack's entries was cut short.
    pub census_is_partial: bool,
    pub stale_entries: Vec<WatchedEntry>,
    /// What this node's translated UDP flows were sent to. The Services behind these are followed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fronts: Vec<SocketAddr>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TracedProbe {
    pub id: ProbeId,
    pub at: Uptime,
    pub journeys: Vec<Journey>,
}

/// Other nodes' probes have stopped coming to the canary or the agent, though this node's reach them.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Unvisited {
    pub vantage: Vantage,
    pub family: Family,
    pub since: Uptime,
}

/// What became of a packet on this node. Packets that fared alike are one journey.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Journey {
    /// As it was first seen. For a packet in a tunnel, the outer one.
    pub packet: Packet,
    pub is_reply: bool,
    pub is_tunnelled: bool,
    /// Its new destination, if it got one.
    pub sent_to: Option<SocketAddr>,
    /// The rule that gave it that.
    pub sent_by: Option<FirewallRule>,
    pub is_masqueraded: bool,
    pub end: JourneyEnd,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Packet {
    /// IP's number for it.
    pub protocol: u8,
    pub source: IpAddr,
    pub destination: IpAddr,
    /// The server's port, which in a reply is the source's. 0 where the protocol has none.
    pub port: u16,
}

pub const TCP: u8 = 6;
pub const UDP: u8 = 17;

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JourneyEnd {
    Stopped(Blockage),
    /// It passed every rule, on its way out of the link with this index.
    Sent(u32),
    /// It passed every rule, on its way to this node's own sockets.
    Delivered,
    /// It was last seen on this hook, and no nftables rule dropped it.
    Vanished(Hook),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Blockage {
    pub rule: FirewallRule,
    pub hook: Hook,
    /// As the rule saw it.
    pub packet: Packet,
    /// The table is one of iptables', which refuses to work on rules that `nft` has written there.
    pub is_iptables: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "UPPERCASE")]
pub enum Hook {
    Prerouting,
    Input,
    Forward,
    Output,
    Postrouting,
    /// A hook of a bridge or of a single link.
    Link,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TraceRequest {
    pub flows: Vec<ProbeFlow>,
    /// The ways in which this node wraps pods' packets.
    pub tunnels: Vec<Wrapping>,
    /// The indexes of the links whose ingress is watched.
    pub links: Vec<u32>,
    pub millis: u64,
}

/// The packets of one probe, and their replies.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct ProbeFlow {
    pub family: Family,
    pub is_tcp: bool,
    pub sender: ProbeSender,
    /// Absent where a name gives it, or any will do.
    pub destination: Option<IpAddr>,
    pub port: u16,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProbeSender {
    Canary(IpAddr),
    /// The agent holds [`AGENT_PORTS`] ports from this one up, so that nothing else on the node sends from them.
    Agent {
        first_port: u16,
    },
    /// Whoever sends to the mesh's port, which is nodenet's own.
    Peer,
}

pub const AGENT_PORTS: u16 = 8;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wrapping {
    Vxlan { port: u16 },
    IpInIp,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct CensusRequest {
    /// A routine census has the kernel leave out every other protocol, and counts no sources or ports.
    pub only_udp: bool,
    pub services: Vec<UdpService>,
    /// Only this node's pods have addresses in these.
    pub pod_ranges: Vec<IpNetwork>,
    /// The addresses of this node and of its pods.
    pub held: BTreeSet<IpAddr>,
    /// Those that its pods had until lately, which may have passed to another node.
    pub departed: BTreeSet<IpAddr>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct UdpService {
    pub address: SocketAddr,
    /// Sorted.
    pub endpoints: Vec<IpAddr>,
}

/// What one pass over conntrack's entries found. Counts are lower bounds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Census {
    pub entries: u64,
    pub is_partial: bool,
    pub heaviest_sources: Vec<SourceCount>,
    pub fullest_mapping: Option<Mapping>,
    pub stale: Vec<StaleEntry>,
    /// Some of the UDP destinations that are translated, the busiest first.
    pub fronts: Vec<SocketAddr>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct SourceCount {
    pub address: IpAddr,
    pub entries: u64,
}

/// The connections that are masqueraded as one address towards one destination. Each needs a port of its own.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Mapping {
    pub protocol: u8,
    pub source: IpAddr,
    pub destination: SocketAddr,
    pub entries: u64,
    pub lowest_port: u16,
    pub highest_port: u16,
    /// The client that holds most of them, if one does.
    pub client: IpAddr,
}

/// An entry that sends UDP traffic to a pod that is gone, or that is no endpoint of its Service.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct StaleEntry {
    pub client: SocketAddr,
    /// What the client dials: a Service's address, a node port or a host port.
    pub service: SocketAddr,
    /// The Service's own address, for an entry that was made before the Service had rules.
    pub endpoint: IpAddr,
    pub seconds_left: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct WatchedEntry {
    pub entry: StaleEntry,
    pub seen: Uptime,
    /// When it was last found to have been renewed, which only a packet does.
    pub used: Option<Uptime>,
    /// The most seconds that have passed between two such times.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub longest_pause: Option<u64>,
}

impl CensusRequest {
    pub fn service_at(&self, front: SocketAddr) -> Option<&UdpService> {
        self.services.iter().find(|service| service.address == front)
    }

    /// For a UDP entry that takes what is sent to `front` to `endpoint`.
    pub fn is_stale(&self, front: SocketAddr, endpoint: IpAddr) -> bool {
        if let Some(service) = self.service_at(front) {
            return service.endpoints.binary_search(&endpoint).is_err();
        }
        // Any tenant's Service may lead to an unused address of this node, so one sign alone is not enough.
        let signs = [
            self.pod_ranges.iter().any(|range| range.contains(endpoint)),
            self.held.contains(&front.ip()),
            self.departed.contains(&endpoint),
        ];
        let was_here = signs.into_iter().filter(|sign| *sign).count() >= 2;
        front.ip() != endpoint && was_here && !self.held.contains(&endpoint)
    }
}

impl Journey {
    pub fn blockage(&self) -> Option<&Blockage> {
        match &self.end {
            JourneyEnd::Stopped(blockage) => Some(blockage),
            _ => None,
        }
    }
}

impl Mapping {
    /// Whether next to no port is left: of all that NAT may use, or of a narrower range that a rule has set.
    pub fn is_exhausted(&self) -> bool {
        /// Fewer can lie side by side by chance.
        const FEWEST: u64 = 32;
        let span = u64::from(self.highest_port.saturating_sub(self.lowest_port)) + 1;
        // The kernel gives up after 128 tries, so a wide range fails before its last port is taken.
        self.entries >= FEWEST && self.entries.saturating_mul(100) >= span * 95
    }
}

/// The inspector's last word on a request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Inspected {
    Traced {
        /// Each with the index of its flow in the request.
        journeys: Vec<(usize, Journey)>,
        legacy_tables: Vec<Name>,
    },
    Counted(Census),
    Failed(String),
}

impl Inspected {
    /// For an answer that is not the one expected.
    pub fn trouble(self) -> String {
        match self {
            Self::Failed(reason) => clip(&reason),
            _ => "it answered another question".into(),
        }
    }
}

impl Snapshot {
    /// Whether it is this node's or its canary's.
    pub fn is_own_address(&self, ip: IpAddr) -> bool {
        ip.is_loopback()
            || self.link_holding(ip).is_some()
            || self.canary.pod().is_some_and(|pod| pod.addresses.contains(&ip))
    }

    /// The Services whose endpoints the agent follows.
    pub fn watched_services(&self) -> impl Iterator<Item = &Service> {
        let targets = self.cluster.target_services.values().filter_map(|service| service.get()?.as_ref());
        self.dns_service().into_iter().chain(targets)
    }

    /// Leaves of conntrack's entries only that they are stale, and which of the platform's Services they are for.
    pub fn hide_flows(&mut self) {
        let watched: Vec<IpAddr> = self.watched_services().flat_map(|service| service.addresses.clone()).collect();
        self.cluster.owners.fronts.clear();
        let Some(seen) = &mut self.inspection else { return };
        seen.fronts.clear();
        for WatchedEntry { entry, .. } in &mut seen.stale_entries {
            let nobody: IpAddr = if entry.client.is_ipv4() { [0_u8; 4].into() } else { [0_u8; 16].into() };
            entry.client = (nobody, 0).into();
            if !watched.contains(&entry.service.ip()) {
                (entry.service, entry.endpoint) = (entry.client, nobody);
            }
        }
    }

    /// Other nodes' probes of that responder that a rule has stopped since its last visit.
    pub fn turned_away(&self, unvisited: &Unvisited) -> impl Iterator<Item = &Journey> {
        let Unvisited { vantage, family, since } = *unvisited;
        let fresh = self.inspection.iter().filter(move |seen| seen.arrivals_at >= since);
        fresh.flat_map(|seen| &seen.arrivals).filter(move |journey| {
            let Packet { source, destination, port, .. } = journey.packet;
            let here = if journey.is_reply { source } else { destination };
            let is_canary = self.canary.pod().is_some_and(|pod| pod.addresses.contains(&here));
            Family::of(here) == family
                && self.settings.mesh_port == Some(port)
                && is_canary == (vantage == Vantage::Pod)
        })
    }
}
