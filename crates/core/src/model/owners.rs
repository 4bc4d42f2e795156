//! Which Node or Service has an address. No agent watches them all, so the API is asked only about addresses in doubt.

use std::collections::{BTreeMap, BTreeSet};
use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

use super::{Node, Service, TenantName};

/// An address is missing from these until the API has answered for it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Owners {
    /// `None`: no Node has it. In a large cluster, no control-plane Node and none that this agent has met.
    pub nodes: BTreeMap<IpAddr, Option<Node>>,
    /// The Service that has it as an external IP or from its load balancer, as `namespace/name`.
    pub services: BTreeMap<IpAddr, TenantName>,
    /// The Services that this node's UDP flows go to, beside those that the agent always follows.
    pub fronts: Vec<FrontedService>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FrontedService {
    /// What clients dial: a ClusterIP, an external IP or a node port.
    pub front: SocketAddr,
    pub service: Service,
}

/// What to fill [`Owners`] with.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct OwnerQueries {
    pub nodes: BTreeSet<IpAddr>,
    /// A finding may rest on those Nodes, so they are read again and again.
    pub is_trouble: bool,
    pub services: BTreeSet<IpAddr>,
    pub fronts: BTreeSet<SocketAddr>,
}

impl Owners {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}
