//! What tells whether the next pod would get the network that running pods have.

use std::collections::BTreeSet;
use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::{Name, Network};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CniDetails {
    /// The first few valid configs that sort after the active one.
    pub passed_over: Vec<Network>,
    /// Of the active config.
    pub doubts: BTreeSet<Doubt>,
    /// What the active config sets for pods.
    pub mtu: Option<u32>,
}

/// Something in a config that the runtime accepts and a pod may not survive.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    UnknownPlugin(Name),
    UnknownVersion(Name),
    NoDefaultRoute,
    MtuAboveUplink(u32),
}

/// The config under which pods last got their addresses.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProvenConfig {
    pub network: Network,
    pub doubts: BTreeSet<Doubt>,
    #[serde(default)]
    pub mtu: Option<u32>,
    /// The first address of each pod that ran when this config was last active.
    pub pods: BTreeSet<IpAddr>,
}
