//! Whether the agent is looking, or a command that looks once, and from where.

use serde::{Deserialize, Serialize};

use super::{Message, Snapshot, Vantage};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Agent,
    /// One thorough look, as by `nodenet check`. It waits out no hold time, saves nothing and writes no Event.
    /// Snapshots of the first release give no place, and are taken to have had the agent's rights and view.
    OneShot(Option<Place>),
}

/// Where a command looked from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Location {
    pub place: Place,
    /// A sentence that says where, and with what access.
    pub description: Message,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// A node's own network: its console, or a pod on the host network.
    Node,
    /// A pod's own network, from which nothing of the node can be seen.
    Pod,
    /// A machine that is no cluster node.
    Machine,
}

impl Mode {
    pub fn is_one_shot(self) -> bool {
        self != Self::Agent
    }

    pub fn is_at(self, place: Place) -> bool {
        self == Self::OneShot(Some(place))
    }

    /// A command has its user's rights, so what it cannot read is no fault of the installation.
    pub fn runs_as_user(self) -> bool {
        matches!(self, Self::OneShot(Some(_)))
    }
}

impl Snapshot {
    /// The stored format keeps it in two fields, which nothing else should read.
    pub fn mode(&self) -> Mode {
        match &self.location {
            None if !self.history.one_shot => Mode::Agent,
            location => Mode::OneShot(location.as_ref().map(|location| location.place)),
        }
    }

    /// Where the probes that this process sends itself come from.
    pub fn own_vantage(&self) -> Vantage {
        if self.mode().is_at(Place::Pod) { Vantage::Pod } else { Vantage::Host }
    }

    /// Where workloads' view is best had from.
    pub fn main_vantage(&self) -> Vantage {
        if self.canary.pod().is_some() { Vantage::Pod } else { self.own_vantage() }
    }

    /// As under `dnsPolicy: Default`. Such a pod's nameserver need not know the cluster.
    pub fn is_pod_with_other_dns(&self) -> bool {
        self.mode().is_at(Place::Pod) && self.pod_resolver().is_some_and(|it| it.cluster_domain().is_none())
    }
}
