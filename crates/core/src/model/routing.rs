//! What lies behind a route: policy rules, neighbours, tunnel entries and the reverse path filter.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::{Family, Link, Message, Name, Observed, ProbeKind, Route, RouteLookup, Snapshot, Uptime, Vantage};

/// Only what bears on the probed addresses. The costlier parts are read only while a probe is lost.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Routing {
    pub diversions: Observed<Vec<Diversion>>,
    /// The hardware addresses that answer for the probed machines on this node's own networks, and for its gateways.
    pub neighbours: BTreeMap<IpAddr, Mac>,
    /// By the probed address whose route leads into a VXLAN link.
    pub tunnel_entries: BTreeMap<IpAddr, Observed<TunnelEntries>>,
    /// `IPReversePathFilter`, which counts for the whole node.
    pub reverse_path_drops: Observed<u64>,
    /// The links whose effective `rp_filter` is strict.
    pub strict_links: Vec<Name>,
}

/// A policy rule that takes a flow another way than the main table would.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Diversion {
    pub vantage: Vantage,
    pub address: IpAddr,
    pub priority: u32,
    /// As `ip rule` prints it, such as `from all lookup 52`.
    pub rule: Message,
    /// It selects the canary's address alone, as the rules do that some CNIs add for each pod.
    pub for_one_pod: bool,
    /// `None` where the rule itself discards.
    pub table: Option<u32>,
    /// `None` where the rule or the table's route discards.
    pub taken: Option<Route>,
    pub main: Route,
}

/// A hardware address, in lower case with colons.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Mac(String);

impl Mac {
    pub fn of(bytes: &[u8]) -> Self {
        Self(bytes.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":"))
    }

    pub fn parse(text: &str) -> Option<Self> {
        let bytes: Vec<u8> = text.split(':').map(|byte| u8::from_str_radix(byte, 16).ok()).collect::<Option<_>>()?;
        (bytes.len() == 6).then(|| Self::of(&bytes))
    }
}

impl fmt::Display for Mac {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Vxlan {
    pub port: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vni: Option<u32>,
    pub mac: Mac,
    /// The source of the outer packets, where it is fixed.
    pub local: Option<IpAddr>,
    /// Another program gives each packet its destination, so the link needs no entries.
    pub external: bool,
}

/// The two steps from a route's next hop to the machine that gets the outer packet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TunnelEntries {
    pub next_hop: IpAddr,
    /// From the neighbour entry.
    pub mac: Option<Mac>,
    /// From the FDB entry of that address.
    pub remote: Option<IpAddr>,
    /// The link has a catch-all FDB entry, so it learns the others by itself.
    pub floods: bool,
}

/// A tunnel's end, as the CNI publishes it on the Node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TunnelEnd {
    pub family: Family,
    pub mac: Mac,
    pub address: Option<IpAddr>,
    /// The VXLAN network that it is an end of, where that is published.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub vni: Option<u32>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RoutingHistory {
    /// By the peers' own addresses.
    pub macs: BTreeMap<IpAddr, MacHistory>,
    /// The tunnel through which other nodes' pods last answered.
    pub pod_tunnels: BTreeMap<Family, Name>,
    /// For each probed pod on another node, the tunnel that its route leads into, if any, and since when.
    pub ways: BTreeMap<IpAddr, (Option<Name>, Uptime)>,
    /// The families in which a routing daemon has written the routes to other nodes' pods.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub learnt_families: BTreeSet<Family>,
    pub reverse_path: DropHistory,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct MacHistory {
    pub latest: Mac,
    pub previous: Option<Mac>,
    /// The last few, oldest first.
    pub changes: Vec<Uptime>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DropHistory {
    /// The counter's latest readings, oldest first.
    pub readings: Vec<(Uptime, u64)>,
    pub last_loss: Option<Uptime>,
    /// How fast it rose while no probe was lost.
    pub usual_per_minute: u64,
}

impl Snapshot {
    /// The link that the host's route to a probed address leaves by.
    pub fn link_toward(&self, address: IpAddr) -> Option<&Link> {
        let RouteLookup::Found(route) = self.host.routes.get(&address)?.get()? else { return None };
        self.host.links.items().iter().find(|link| Some(link.index) == route.link)
    }

    /// Whether some probe that should pass has lost every try on the way.
    pub fn loses_probes(&self) -> bool {
        let should_pass = |kind: ProbeKind| kind.is_essential() || kind == ProbeKind::Peer;
        self.probes.iter().any(|probe| probe.silent() && should_pass(probe.id.kind))
    }
}
