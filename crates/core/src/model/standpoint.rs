use serde::{Deserialize, Serialize};

use super::{Message, Snapshot, Vantage};

/// Where a single look was taken from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Standpoint {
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

impl Snapshot {
    /// `None` for the agent.
    pub fn place(&self) -> Option<Place> {
        self.standpoint.as_ref().map(|standpoint| standpoint.place)
    }

    /// Where the probes that this process sends itself come from.
    pub fn own_vantage(&self) -> Vantage {
        if self.place() == Some(Place::Pod) { Vantage::Pod } else { Vantage::Host }
    }

    /// As under `dnsPolicy: Default`. Such a pod's nameserver need not know the cluster.
    pub fn is_pod_with_other_dns(&self) -> bool {
        self.place() == Some(Place::Pod) && self.pod_resolver().is_some_and(|it| it.cluster_domain().is_none())
    }
}
