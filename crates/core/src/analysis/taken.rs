//! Other machines' addresses that this node takes for its own, and what to ask the API about addresses in doubt.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use crate::model::{
    Attempt, Failure, Family, Link, Node, Observed, OwnerQueries, ProbeId, ProbeKind, Reason, RouteLookup, Snapshot,
    TenantName, Vantage,
};

/// Of the addresses that an IPVS proxy holds on the nodes' own network.
const MOST_SUSPECTS: usize = 256;

pub struct Taken<'a> {
    pub address: IpAddr,
    /// Absent for an API server that is no Node.
    pub node: Option<&'a Node>,
    /// Absent where only a local route takes it.
    pub link: Option<&'a Link>,
    pub service: Option<&'a TenantName>,
    /// The link is the one on which an IPVS proxy keeps every Service's addresses.
    pub by_the_proxy: bool,
}

impl Taken<'_> {
    pub fn is_a_services(&self) -> bool {
        self.by_the_proxy || self.service.is_some()
    }
}

impl Snapshot {
    /// Whether the kernel delivers to this node what is sent to a probed address.
    pub fn routes_to_itself(&self, address: IpAddr) -> bool {
        self.host.routes.get(&address).and_then(Observed::get) == Some(&RouteLookup::Local)
    }
}

fn holds(link: &Link, address: IpAddr) -> bool {
    link.addresses.iter().any(|own| own.cidr.ip() == address)
}

/// The first in each family, by which a Node is reached. Its others may be on links that every machine has alike.
pub fn main_addresses(node: &Node) -> impl Iterator<Item = IpAddr> {
    Family::ALL.into_iter().filter_map(|family| node.addresses.iter().copied().find(|ip| Family::of(*ip) == family))
}

pub fn proxy_holds(snapshot: &Snapshot, address: IpAddr) -> bool {
    snapshot.ipvs_link().is_some_and(|link| holds(link, address))
}

/// Whether it is this node's by right. Without the Node, only an address on an uplink is known to be.
pub fn is_own(snapshot: &Snapshot, address: IpAddr) -> bool {
    match snapshot.own_node() {
        Some(node) => node.addresses.contains(&address),
        None => snapshot.uplinks().any(|link| holds(link, address)),
    }
}

/// Without those that this node's own Node publishes too, which are in [`super::claims`].
pub fn from_others(snapshot: &Snapshot) -> Vec<Taken<'_>> {
    let cluster = &snapshot.cluster;
    // A node that is cut off in this way goes NotReady and stops being a peer, so the API's later word counts too.
    let nodes = cluster.peers.items().iter().map(|peer| &peer.node).chain(cluster.owners.nodes.values().flatten());
    let others = nodes.filter(|node| node.name != snapshot.node && !node.leaving);
    // An API server may be reached through a proxy or a floating address on this node.
    let servers = cluster.api.servers.iter().map(|server| server.ip());
    let servers = servers.filter(|ip| proxy_holds(snapshot, *ip) && snapshot.link_holding(*ip).is_none());
    let mut machines: BTreeMap<IpAddr, Option<&Node>> = servers.map(|ip| (ip, None)).collect();
    machines.extend(others.flat_map(|node| main_addresses(node).map(move |ip| (ip, Some(node)))));

    let taken = |(address, node)| {
        let by_the_proxy = proxy_holds(snapshot, address);
        let link = if by_the_proxy { snapshot.ipvs_link() } else { snapshot.link_holding(address) };
        // An IPv6 address that has not passed duplicate detection is on its link, and takes nothing.
        let is_held = link.is_some() && (address.is_ipv4() || by_the_proxy);
        let is_taken = (is_held || snapshot.routes_to_itself(address)) && !is_own(snapshot, address);
        is_taken.then(|| Taken { address, node, link, service: cluster.owners.services.get(&address), by_the_proxy })
    };
    machines.into_iter().filter_map(taken).collect()
}

/// This node's addresses in the families in which no peer answers the host, where the proxies hold Services' addresses.
pub fn own_in_doubt(snapshot: &Snapshot) -> Vec<IpAddr> {
    let is_shunned = |address: &IpAddr| {
        let to_peers = (ProbeKind::Peer, Vantage::Host, Some(Family::of(*address)));
        let mut probes = snapshot.probes.iter().filter(|it| (it.id.kind, it.id.vantage, it.id.family) == to_peers);
        probes.clone().next().is_some() && probes.all(|probe| probe.silent())
    };
    let own = snapshot.own_node().filter(|_| snapshot.ipvs_link().is_some()).into_iter().flat_map(main_addresses);
    own.filter(is_shunned).collect()
}

/// The tries as failures, if they were meant for a peer and never left this node, whatever answered them here.
pub fn disown_answers(snapshot: &Snapshot, id: &ProbeId, attempts: &[Attempt]) -> Option<Vec<Attempt>> {
    let is_to_a_peer = matches!(id.kind, ProbeKind::Peer | ProbeKind::PeerMtu) && id.vantage == Vantage::Host;
    id.address.filter(|address| is_to_a_peer && snapshot.routes_to_itself(address.ip()))?;
    let failure =
        Failure { reason: Reason::Unreachable, detail: "it is this node's own address".into(), resolving: false };
    Some(vec![Attempt { failure: Some(failure), ..Attempt::default() }; attempts.len()])
}

pub fn queries(snapshot: &Snapshot) -> OwnerQueries {
    let taken: BTreeSet<IpAddr> = from_others(snapshot).iter().map(|taken| taken.address).collect();
    let servers = &snapshot.cluster.api.servers;
    let has_silent_server =
        servers.len() > 1 && snapshot.probes.iter().any(|it| it.id.kind == ProbeKind::ApiEndpoint && it.silent());
    let servers = servers.iter().map(|server| server.ip()).filter(|_| has_silent_server);
    // These may belong to a Node that was cut off before this agent started.
    let networks: Vec<_> = snapshot.uplinks().flat_map(|link| &link.addresses).map(|own| own.cidr).collect();
    let is_nearby = |ip: &IpAddr| networks.iter().any(|own| own.contains(*ip) && own.ip() != *ip);
    let held = snapshot.ipvs_link().into_iter().flat_map(|link| &link.addresses).map(|held| held.cidr.ip());
    OwnerQueries {
        nodes: held.filter(is_nearby).take(MOST_SUSPECTS).chain(servers).chain(taken.iter().copied()).collect(),
        is_trouble: has_silent_server || !taken.is_empty(),
        services: taken.into_iter().chain(own_in_doubt(snapshot)).collect(),
        fronts: snapshot.inspection.iter().flat_map(|seen| &seen.fronts).copied().collect(),
    }
}
