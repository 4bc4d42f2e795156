//! What an IPAM other than host-local says of this node's addresses.

use std::net::IpAddr;

use ipnetwork::IpNetwork;
use serde::{Deserialize, Serialize};

use super::{Family, Ipam, Lease, Message, Name, Network, Observed, Snapshot, Uptime};

/// The IPAMs that keep records which nodenet can read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IpamKind {
    Calico,
    Cilium,
    Aws,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IpamRecords {
    Calico(Calico),
    Cilium(Cilium),
    Aws(Ipamd),
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Calico {
    /// The API group that serves its objects.
    pub group: Name,
    pub pools: Vec<CalicoPool>,
    /// Those that this node owns or has addresses in.
    pub blocks: Vec<CalicoBlock>,
    pub strict_affinity: bool,
    /// For each family.
    pub most_blocks: u64,
    /// Allocations to this node's pods that no pod held at `read_at`, each dated since when that has been so.
    pub unheld: Vec<Lease>,
    pub read_at: Uptime,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CalicoPool {
    pub name: Name,
    pub cidr: IpNetwork,
    pub block_prefix: u8,
    /// Enabled, and allowed for pods.
    pub serves_pods: bool,
    /// Only some nodes, namespaces or pods draw on it.
    pub selective: bool,
    /// The blocks that this node does not own. Absent where the cluster has too many for an agent to read.
    pub others: Option<OtherBlocks>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct OtherBlocks {
    pub blocks: u64,
    pub free_addresses: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CalicoBlock {
    pub cidr: IpNetwork,
    /// Affine to this node.
    pub own: bool,
    /// By this node.
    pub used: u64,
    pub free: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cilium {
    pub mode: CiliumMode,
    pub pools: Vec<CiliumPool>,
    /// Its router, health and ingress addresses, which come out of the pools.
    pub own_addresses: Vec<IpAddr>,
    /// The operator does not always clear it.
    pub operator_error: Option<Message>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CiliumMode {
    /// Also `kubernetes` mode, which copies the Node's pod CIDRs to the same field.
    #[default]
    ClusterPool,
    MultiPool,
    /// Also the other clouds' modes, which fill the same fields.
    Eni,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CiliumPool {
    pub name: Name,
    pub family: Family,
    pub cidrs: Vec<IpNetwork>,
    /// Where Cilium publishes it.
    pub used: Option<u64>,
    /// What the node has asked the operator for, spares included.
    pub needed: Option<u64>,
    /// The most that the operator will give.
    pub ceiling: Option<u64>,
}

/// The AWS VPC CNI's daemon.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ipamd {
    pub assigned: u64,
    /// On the instance's interfaces now.
    pub attached: u64,
    /// What the instance type allows, if every interface served pods. 0 with IPv6, where a node needs only one prefix.
    pub ceiling: u64,
    pub interfaces: u64,
    pub most_interfaces: u64,
    /// What was attached when it had every interface and no spare address, and added none though the subnet had room.
    pub stopped_at: Option<u64>,
    pub prefixes: u64,
    /// In how many recent readings it had refused a pod, since it last attached more addresses.
    pub refusals: u32,
    /// EC2's code for a subnet without room, if ipamd has met it in the last minutes.
    pub subnet_error: Option<Message>,
}

impl Network {
    pub fn ipam_kind(&self) -> Option<IpamKind> {
        let Ipam::Other(name) = &self.ipam else { return None };
        match name.as_str() {
            "calico-ipam" => Some(IpamKind::Calico),
            "cilium-cni" => Some(IpamKind::Cilium),
            "aws-cni" => Some(IpamKind::Aws),
            _ => None,
        }
    }
}

impl Snapshot {
    /// `None` where the IPAM keeps none, or this look does not read it.
    pub fn records(&self) -> Option<&Observed<IpamRecords>> {
        match self.network()?.ipam_kind()? {
            IpamKind::Aws => self.cni.ipamd.as_ref(),
            IpamKind::Calico | IpamKind::Cilium => self.cluster.ipam.as_ref(),
        }
    }
}
