//! A NetworkPolicy's `spec`, as the API writes it.

use std::fmt;
use std::net::IpAddr;

use ipnetwork::IpNetwork;
use serde::{Deserialize, Serialize};

use super::Selector;

const PRIVATE_RANGES: [&str; 4] = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"];
const SHARED_RANGE: &str = "100.64.0.0/10";

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a NetworkPolicy's spec")]
pub struct Spec {
    pub pod_selector: Selector,
    pub(super) policy_types: Vec<Direction>,
    pub(super) ingress: Vec<Rule>,
    pub(super) egress: Vec<Rule>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Direction {
    Ingress,
    Egress,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, expecting = "a rule")]
pub struct Rule {
    from: Vec<Peer>,
    to: Vec<Peer>,
    pub ports: Vec<RulePort>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a podSelector, a namespaceSelector or an ipBlock")]
pub struct Peer {
    pub pod_selector: Option<Selector>,
    pub namespace_selector: Option<Selector>,
    pub ip_block: Option<Block>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(expecting = "a cidr and its exceptions")]
pub struct Block {
    pub cidr: IpNetwork,
    #[serde(default)]
    pub except: Vec<IpNetwork>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a port and a protocol")]
pub struct RulePort {
    protocol: Transport,
    port: Option<PortRef>,
    end_port: Option<u16>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(untagged, expecting = "expected a port's name, or a number up to 65535")]
pub enum PortRef {
    Number(u16),
    Name(String),
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "UPPERCASE")]
#[strum(serialize_all = "UPPERCASE", ascii_case_insensitive)]
pub enum Transport {
    #[default]
    Tcp,
    Udp,
    Sctp,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase", expecting = "a container's port")]
pub struct ContainerPort {
    pub name: String,
    #[serde(rename = "containerPort")]
    pub number: u16,
    pub host_port: Option<u16>,
    #[serde(rename = "hostIP")]
    pub host_ip: String,
    pub protocol: Transport,
}

impl Spec {
    pub fn applies_to(&self, direction: Direction) -> bool {
        if self.policy_types.is_empty() {
            direction == Direction::Ingress || !self.egress.is_empty()
        } else {
            self.policy_types.contains(&direction)
        }
    }

    pub fn rules(&self, direction: Direction) -> &[Rule] {
        match direction {
            Direction::Ingress => &self.ingress,
            Direction::Egress => &self.egress,
        }
    }

    /// Refuses what the API server would, with the direction and the index of the rule at fault.
    pub fn check(&self) -> Result<(), (Option<(Direction, usize)>, String)> {
        self.pod_selector.check().map_err(|cause| (None, cause))?;
        for direction in [Direction::Ingress, Direction::Egress] {
            for (index, rule) in self.rules(direction).iter().enumerate() {
                let peers = rule.peers(direction).iter().try_for_each(Peer::check);
                let both = peers.and_then(|()| rule.ports.iter().try_for_each(RulePort::check));
                both.map_err(|cause| (Some((direction, index)), cause))?;
            }
        }
        Ok(())
    }
}

impl Rule {
    pub fn peers(&self, direction: Direction) -> &[Peer] {
        match direction {
            Direction::Ingress => &self.from,
            Direction::Egress => &self.to,
        }
    }
}

impl Peer {
    fn check(&self) -> Result<(), String> {
        match (&self.ip_block, self.pod_selector.is_some() || self.namespace_selector.is_some()) {
            (None, false) => Err("a peer is empty; write `podSelector: {}` for every pod in the namespace".into()),
            (Some(_), true) => Err("a peer cannot have both an ipBlock and a selector".into()),
            _ => self.pod_selector.iter().chain(&self.namespace_selector).try_for_each(Selector::check),
        }
    }
}

impl Block {
    /// Whether any of it lies in the private ranges, from which pods get their addresses. The shared range counts only
    /// for a block within it, since few who except the private ranges think of it.
    pub fn may_hold_pods(&self) -> bool {
        let holds =
            |outer: &IpNetwork, inner: &IpNetwork| outer.contains(inner.ip()) && outer.prefix() <= inner.prefix();
        let overlaps = |private: IpNetwork| {
            let common = if holds(&self.cidr, &private) { &private } else { &self.cidr };
            holds(&private, common) && !self.except.iter().any(|range| holds(range, common))
        };
        let is_shared = SHARED_RANGE.parse().is_ok_and(|shared| holds(&shared, &self.cidr));
        is_shared || (!self.cidr.ip().is_multicast() && PRIVATE_RANGES.iter().flat_map(|it| it.parse()).any(overlaps))
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        self.cidr.contains(address) && !self.except.iter().any(|range| range.contains(address))
    }
}

impl ContainerPort {
    pub(super) fn is(&self, name: &str, number: u16, transport: Transport) -> bool {
        self.name == name && self.number == number && self.protocol == transport
    }
}

impl RulePort {
    /// `named` are the destination's ports.
    pub fn covers(&self, number: u16, transport: Transport, named: &[ContainerPort]) -> bool {
        self.protocol == transport
            && match &self.port {
                None => true,
                Some(PortRef::Number(first)) => (*first..=self.end_port.unwrap_or(*first)).contains(&number),
                Some(PortRef::Name(name)) => named.iter().any(|port| port.is(name, number, transport)),
            }
    }

    fn check(&self) -> Result<(), String> {
        match (&self.port, self.end_port) {
            (Some(PortRef::Name(name)), _) if !name.contains(|c: char| c.is_ascii_alphabetic()) => {
                Err(format!("the port {name:?} is no name; write a number without quotes"))
            }
            (Some(PortRef::Number(first)), Some(last)) if last < *first => {
                Err(format!("endPort {last} is below port {first}"))
            }
            (None | Some(PortRef::Name(_)), Some(_)) => Err("endPort needs a numbered port".into()),
            _ => Ok(()),
        }
    }
}

impl fmt::Display for PortRef {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Name(name) => write!(f, "{name:?}"),
        }
    }
}

impl fmt::Display for RulePort {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (&self.port, self.end_port) {
            (None, _) => write!(f, "every {} port", self.protocol),
            (Some(first), Some(last)) => write!(f, "{first}-{last}/{}", self.protocol),
            (Some(port), None) => write!(f, "{port}/{}", self.protocol),
        }
    }
}

impl fmt::Display for Block {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.cidr)?;
        self.except
            .iter()
            .enumerate()
            .try_for_each(|(index, range)| write!(f, "{}{range}", if index == 0 { " except " } else { ", " }))
    }
}
