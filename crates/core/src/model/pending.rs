use serde::{Deserialize, Serialize};

/// What an agent has yet to find out. A good verdict may still turn while any of it is there.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pending {
    /// The kinds of probe that have never run, such as `peer_mtu`, and `canary` while no pod probes at all.
    pub probes: Vec<String>,
    /// The ids of findings that are suspected, and the kinds of probe that have just begun to fail for no known cause.
    pub suspicions: Vec<String>,
    /// Some packets have just been lost, and it is too early to say whether that lasts.
    pub loss: bool,
    /// The mesh is on, and no peer is known. On a cluster of one node that stays so.
    pub peers: bool,
}
