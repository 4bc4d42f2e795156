//! The pieces of the network, and what a fault does to one.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::{Family, HopState, Name, Protocol, Vantage};

/// A piece of the network as this node sees it. A hop stands for the way there and the way back.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hop {
    /// The canary's own network stack and link.
    Pod,
    /// This node's own network stack, as a sender.
    Host,
    Bridge,
    /// The firewall between pods and this node's own addresses.
    Input,
    ServiceNat(IpAddr),
    /// What takes a reply from a backend on the same bridge back through the Service's NAT.
    BridgeNetfilter,
    /// The firewall that sees all of pods' traffic that is not for the node itself.
    Firewall,
    Forwarding,
    /// The way from a pod back to itself through a Service.
    Hairpin,
    Route(IpAddr),
    /// What carries pods' addresses between nodes: a tunnel, or routers that this node cannot see.
    PodNetwork,
    Uplink,
    Network(Machine),
    /// Another machine's own addresses, behind its firewall.
    FarHost(Machine),
    /// Another node's way to its pods and back: its end of the tunnel, its forwarding and its routes.
    FarPods(Machine),
    /// The pod or process that answers. At a ClusterIP, it stands for endpoints that are unknown or missing.
    Backend(IpAddr),
    /// The resolver that cluster DNS forwards to.
    Upstream,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Machine {
    Node(Name),
    /// One that is known only by an address.
    At(IpAddr),
}

/// The packets that a fault concerns. A field that is not set matches any.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(default)]
pub struct Flows {
    pub family: Option<Family>,
    pub vantage: Option<Vantage>,
    /// UDP or TCP.
    pub transport: Option<Protocol>,
    /// The port on the backend.
    pub port: Option<u16>,
    pub only_large: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// Every packet is lost.
    Drops,
    /// Any share of the packets is lost, from none to all, as when a table is full.
    DropsAtTimes,
    /// Some packets are lost, and others get through.
    DropsSome,
    /// Every probe fails, whether by silence or by a wrong answer.
    Spoils,
    /// Packets arrive, but late.
    Delays,
    /// Packets are late, and any share of them is lost, as in a full queue.
    Degrades,
}

/// A finding's claim: at this hop, these flows suffer in this way. What the finding explains follows from it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Break {
    pub hop: Hop,
    pub flows: Flows,
    pub effect: Effect,
    /// `Broken` or `Suspect`. Absent where the fault may merely extend to this hop.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state: Option<HopState>,
}

impl Break {
    /// The claim, whatever the evidence for it.
    pub fn harm(&self) -> (&Hop, Flows, Effect) {
        (&self.hop, self.flows, self.effect)
    }
}

impl Effect {
    pub fn delays(self) -> bool {
        matches!(self, Self::Delays | Self::Degrades)
    }
}

impl Hop {
    /// The other machine that the hop is on, or leads to.
    pub fn machine(&self) -> Option<&Machine> {
        match self {
            Self::Network(machine) | Self::FarHost(machine) | Self::FarPods(machine) => Some(machine),
            _ => None,
        }
    }

    pub fn far_node(&self) -> Option<&str> {
        match self.machine()? {
            Machine::Node(name) => Some(name),
            Machine::At(_) => None,
        }
    }

    pub fn drops(self, flows: impl Into<Flows>) -> Break {
        self.has(Effect::Drops, flows)
    }

    pub fn spoils(self, flows: impl Into<Flows>) -> Break {
        self.has(Effect::Spoils, flows)
    }

    pub fn has(self, effect: Effect, flows: impl Into<Flows>) -> Break {
        Break { hop: self, flows: flows.into(), effect, state: None }
    }
}

impl Machine {
    pub fn node(name: &str) -> Self {
        Self::Node(name.into())
    }
}

impl Flows {
    pub const ALL: Self = Self { family: None, vantage: None, transport: None, port: None, only_large: false };

    pub fn from_pods(family: Family) -> Self {
        Self { vantage: Some(Vantage::Pod), ..family.into() }
    }

    pub fn on_port(self, port: u16) -> Self {
        Self { port: Some(port), ..self }
    }

    /// How many things beside the family a packet must match.
    pub fn conditions(self) -> usize {
        [self.vantage.is_some(), self.transport.is_some(), self.port.is_some()].into_iter().filter(|set| *set).count()
    }
}

impl From<Family> for Flows {
    fn from(family: Family) -> Self {
        Some(family).into()
    }
}

impl From<Option<Family>> for Flows {
    fn from(family: Option<Family>) -> Self {
        Self { family, ..Self::ALL }
    }
}
