//! An admin policy's `spec`. One type takes every kind and published shape, and refuses a key that it does not know,
//! since that could turn the answer.

use ipnetwork::IpNetwork;
use serde::Deserialize;
use serde_json::Value;

use crate::analysis::policy::{ContainerPort, Direction, Transport};
use crate::analysis::selector::{Labels, Requirement, Selector};

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a policy's spec")]
pub(super) struct Spec {
    pub tier: Option<Tier>,
    pub priority: Option<u16>,
    pub subject: Pods,
    #[serde(default)]
    ingress: Vec<Rule>,
    #[serde(default)]
    egress: Vec<Rule>,
}

/// NetworkPolicies come between the two.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum Tier {
    Admin,
    Baseline,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
pub enum Action {
    #[serde(alias = "Accept")]
    Allow,
    Deny,
    /// Skips the rest of its tier.
    Pass,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a rule")]
pub(super) struct Rule {
    #[serde(default)]
    pub name: String,
    pub action: Action,
    #[serde(rename = "from", alias = "to")]
    pub peers: Vec<Peer>,
    #[serde(default, alias = "protocols")]
    pub ports: Vec<Port>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(in crate::analysis::policy) enum Pods {
    Namespaces(StrictSelector),
    #[serde(rename = "pods", rename_all = "camelCase")]
    Labelled {
        #[serde(default, alias = "namespaces")]
        namespace_selector: StrictSelector,
        #[serde(default)]
        pod_selector: StrictSelector,
    },
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Peer {
    Nodes(StrictSelector),
    Networks(Vec<IpNetwork>),
    DomainNames(Vec<String>),
    #[serde(untagged)]
    Pods(Pods),
    /// Of a later version. It is empty where the API server has pruned it.
    #[serde(untagged)]
    Unknown(serde_json::Map<String, Value>),
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) enum Port {
    #[serde(rename = "portNumber")]
    Number {
        #[serde(default)]
        protocol: Transport,
        port: u16,
    },
    #[serde(rename = "portRange")]
    Range {
        #[serde(default)]
        protocol: Transport,
        start: u16,
        end: u16,
    },
    #[serde(rename = "namedPort", alias = "destinationNamedPort")]
    Named(String),
    Tcp(Destination),
    Udp(Destination),
    Sctp(Destination),
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(super) struct Destination {
    destination_port: Option<Numbers>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
enum Numbers {
    Number(u16),
    Range { start: u16, end: u16 },
}

/// With a stray key, a plain selector would match everything.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(try_from = "WrittenSelector")]
pub(in crate::analysis::policy) struct StrictSelector(pub Selector);

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields, expecting = "a label selector")]
struct WrittenSelector {
    match_labels: Labels,
    match_expressions: Vec<Requirement>,
    /// The first releases of v1alpha1 have a peer's selector one level down.
    namespace_selector: Option<StrictSelector>,
}

impl TryFrom<WrittenSelector> for StrictSelector {
    type Error = String;

    fn try_from(written: WrittenSelector) -> Result<Self, String> {
        let WrittenSelector { match_labels, match_expressions, namespace_selector } = written;
        let selector = namespace_selector.map_or(Selector { match_labels, match_expressions }, |inner| inner.0);
        selector.check().map(|()| Self(selector))
    }
}

impl Spec {
    pub fn rules(&self, direction: Direction) -> &[Rule] {
        match direction {
            Direction::Ingress => &self.ingress,
            Direction::Egress => &self.egress,
        }
    }
}

impl Port {
    /// `named` are the destination's ports.
    pub fn covers(&self, number: u16, transport: Transport, named: &[ContainerPort]) -> bool {
        match self {
            Self::Number { protocol, port } => *protocol == transport && *port == number,
            Self::Range { protocol, start, end } => *protocol == transport && (*start..=*end).contains(&number),
            Self::Named(name) => named.iter().any(|port| port.is(name, number, transport)),
            Self::Tcp(to) => transport == Transport::Tcp && to.covers(number),
            Self::Udp(to) => transport == Transport::Udp && to.covers(number),
            Self::Sctp(to) => transport == Transport::Sctp && to.covers(number),
        }
    }
}

impl Destination {
    fn covers(&self, number: u16) -> bool {
        match self.destination_port {
            None => true,
            Some(Numbers::Number(own)) => own == number,
            Some(Numbers::Range { start, end }) => (start..=end).contains(&number),
        }
    }
}
