//! Calico's IPAM objects, with only the fields that nodenet uses.

use std::collections::BTreeMap;
use std::net::IpAddr;

use ipnetwork::IpNetwork;
use jiff::Timestamp;
use nodenet_core::model::{CalicoPool, Family, clip, from_number, to_number};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::Meta;
use crate::kind::{Kind, kind};

/// Calico's kinds in one of the API groups that may hold them.
pub struct Group {
    pub pools: Kind,
    pub blocks: Kind,
    pub affinities: Kind,
    pub configs: Kind,
}

/// The usual one. After a migration it stays behind, frozen.
pub const V1: &Group = &Group::of(kind("IPAMConfig", "crd.projectcalico.org", "ipamconfigs", ""));
/// The live one wherever it has blocks. Calico's own API server shows `V1`'s pools in it too, but no blocks.
pub const V3: &Group =
    &Group::of(Kind { version: "v3", ..kind("IPAMConfiguration", "projectcalico.org", "ipamconfigurations", "") });

impl Group {
    const fn of(configs: Kind) -> Self {
        Self {
            pools: Kind { name: "IPPool", plural: "ippools", ..configs },
            blocks: Kind { name: "IPAMBlock", plural: "ipamblocks", ..configs },
            affinities: Kind { name: "BlockAffinity", plural: "blockaffinities", ..configs },
            configs,
        }
    }
}

#[derive(Deserialize)]
pub struct CustomResource<Spec> {
    pub metadata: Meta,
    pub spec: Spec,
    status: Option<Status>,
}

#[derive(Deserialize)]
struct Status {
    conditions: Option<Vec<Condition>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
}

/// Who draws on a pool.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Audience {
    #[default]
    EveryNode,
    /// Those that this expression selects.
    Nodes(String),
    /// Those of some namespaces, or those that ask for it by name.
    SomePods,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolSpec {
    cidr: IpNetwork,
    block_size: Option<u8>,
    disabled: Option<bool>,
    allowed_uses: Option<Vec<String>>,
    node_selector: Option<String>,
    namespace_selector: Option<String>,
    assignment_mode: Option<String>,
}

impl PoolSpec {
    pub fn audience(&self) -> Audience {
        let narrowing = |selector: &Option<String>| {
            selector.as_deref().map(str::trim).filter(|it| !matches!(*it, "" | "all()")).map(clip)
        };
        let is_manual = self.assignment_mode.as_deref() == Some("Manual");
        match narrowing(&self.node_selector) {
            _ if is_manual || narrowing(&self.namespace_selector).is_some() => Audience::SomePods,
            // How a pool was made manual before there was a field for it.
            Some(selector) if selector == "!all()" => Audience::SomePods,
            Some(selector) => Audience::Nodes(selector),
            None => Audience::EveryNode,
        }
    }
}

impl CustomResource<PoolSpec> {
    pub fn into_pool(self) -> CalicoPool {
        let Self { metadata, spec, status } = self;
        let selective = spec.audience() != Audience::EveryNode;
        let mut conditions = status.into_iter().flat_map(|status| status.conditions).flatten();
        let is_barred = conditions.any(|it| it.r#type == "Allocatable" && it.status == "False");
        let uses = spec.allowed_uses.unwrap_or_default();
        let usual_block = if spec.cidr.is_ipv4() { 26 } else { 122 };
        CalicoPool {
            name: metadata.name.into(),
            cidr: spec.cidr,
            block_prefix: spec.block_size.filter(|size| *size > 0).unwrap_or(usual_block).max(spec.cidr.prefix()),
            serves_pods: spec.disabled != Some(true)
                && !is_barred
                && metadata.deletion_timestamp.is_none()
                && (uses.is_empty() || uses.iter().any(|allowed| allowed == "Workload")),
            selective,
            others: None,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ConfigSpec {
    pub strict_affinity: bool,
    max_blocks_per_host: u64,
}

impl ConfigSpec {
    pub fn most_blocks(&self) -> u64 {
        if self.max_blocks_per_host == 0 { 20 } else { self.max_blocks_per_host }
    }
}

#[derive(Deserialize)]
pub struct AffinitySpec {
    pub cidr: IpNetwork,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BlockSpec {
    pub cidr: IpNetwork,
    affinity: Option<String>,
    affinity_claim_time: Option<IgnoredAny>,
    /// For each address, an index into `attributes`.
    allocations: Vec<Option<usize>>,
    attributes: Option<Vec<Attribute>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Attribute {
    secondary: Option<BTreeMap<String, String>>,
    released_at: Option<IgnoredAny>,
}

pub struct Allocation {
    pub address: IpAddr,
    /// `namespace/name`; absent for a tunnel's address, and for one that a virtual machine keeps between its pods.
    pub pod: Option<String>,
    pub made: Option<Timestamp>,
}

/// A block as one node sees it.
pub struct Block {
    pub cidr: IpNetwork,
    pub own: bool,
    pub free: u64,
    pub reclaimable: bool,
    /// That node's.
    pub allocations: Vec<Allocation>,
}

impl BlockSpec {
    pub fn allocated(&self) -> usize {
        self.allocations.iter().flatten().count()
    }

    /// A node that finds no free block takes over an empty one. Only a Calico that does so dates its claims.
    pub fn is_reclaimable(&self) -> bool {
        self.affinity_claim_time.is_some() && self.allocated() == 0
    }

    pub fn seen_from(&self, node: &str) -> Block {
        let own = self.affinity.as_deref().and_then(|affinity| affinity.strip_prefix("host:")) == Some(node);
        let mut block =
            Block { cidr: self.cidr, own, free: 0, reclaimable: self.is_reclaimable(), allocations: Vec::new() };
        for (ordinal, index) in (0_u128..).zip(&self.allocations) {
            let attribute = index.and_then(|index| self.attributes.as_ref()?.get(index));
            // A released address rests for a while, and is then given out again.
            if index.is_none() || attribute.is_some_and(|attribute| attribute.released_at.is_some()) {
                block.free += 1;
                continue;
            }
            let detail = |key: &str| attribute?.secondary.as_ref()?.get(key);
            if detail("node").map_or(own, |holder| holder == node) {
                let mut keys = attribute.iter().flat_map(|it| &it.secondary).flat_map(BTreeMap::keys);
                let is_a_machines = keys.any(|key| key.starts_with("vm"));
                let pod = detail("namespace").zip(detail("pod")).filter(|_| !is_a_machines);
                let number = to_number(self.cidr.network()).saturating_add(ordinal);
                block.allocations.push(Allocation {
                    address: from_number(Family::of(self.cidr.ip()), number),
                    pod: pod.map(|(namespace, name)| format!("{namespace}/{name}")),
                    made: detail("timestamp").and_then(|text| go_time(text)),
                });
            }
        }
        block
    }
}

/// Such as `2026-01-02 03:04:05.678 +0000 UTC`.
fn go_time(text: &str) -> Option<Timestamp> {
    let words: Vec<&str> = text.split(' ').collect();
    match words[..] {
        [date, time, offset, ..] => format!("{date}T{time}{offset}").parse().ok(),
        _ => text.parse().ok(),
    }
}

pub fn block_name(cidr: IpNetwork) -> String {
    cidr.to_string().replace(['.', ':', '/'], "-")
}

pub fn block_of(pools: &[CalicoPool], address: IpAddr) -> Option<IpNetwork> {
    let prefix = pools.iter().find(|pool| pool.cidr.contains(address))?.block_prefix;
    IpNetwork::new(IpNetwork::new(address, prefix).ok()?.network(), prefix).ok()
}
