//! The active CNI network and its address leases.

use std::net::IpAddr;

use ipnetwork::IpNetwork;
use serde::{Deserialize, Serialize};

use super::{CniDetails, Family, IpamRecords, Message, Name, Observed};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cni {
    /// Unknown when the folder cannot be read; the reason then names the value to set.
    pub config: Observed<CniConfig>,
    /// Sorted by address. Not applicable unless the IPAM is host-local.
    pub leases: Observed<Vec<Lease>>,
    pub details: CniDetails,
    /// Only with the AWS VPC CNI.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ipamd: Option<Observed<IpamRecords>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CniConfig {
    /// The folder holds no config file.
    Missing {
        folder: Name,
    },
    /// The runtime or the plugin would refuse the file that wins.
    Invalid {
        file: Name,
        reason: Message,
    },
    Active(Network),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Network {
    /// The path on the node.
    pub file: Name,
    pub name: Name,
    /// The plugin that makes the pod's interface, after delegation.
    pub plugin: Name,
    pub bridge: Option<Name>,
    pub ipam: Ipam,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ipam {
    HostLocal(HostLocal),
    /// Its name.
    Other(Name),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HostLocal {
    /// The path on the node.
    pub lease_folder: Name,
    pub source: RangeSource,
    pub range_sets: Observed<Vec<RangeSet>>,
}

/// Where host-local's ranges come from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RangeSource {
    /// Written into the config, normally from the Node's pod CIDRs.
    Config,
    /// A runtime's stock network, such as CRI-O's, which ignores the pod CIDRs.
    Fixed,
    /// `usePodCidr`, or ranges that the runtime passes in.
    PodCidr,
    Flannel,
}

/// A pod takes one address from every set. A set is never empty and has one family.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct RangeSet(pub Vec<Range>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Range {
    pub subnet: IpNetwork,
    pub start: IpAddr,
    pub end: IpAddr,
    pub gateway: IpAddr,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub address: IpAddr,
    /// The file's modification time, in Unix seconds; absent when it cannot be read.
    pub modified: Option<i64>,
}

impl Range {
    /// host-local's defaults: the first address is the gateway, and IPv4 keeps its broadcast address back.
    pub fn whole(subnet: IpNetwork) -> Self {
        let family = Family::of(subnet.ip());
        let first = from_number(family, to_number(subnet.network()).saturating_add(1));
        let last = to_number(subnet.broadcast()).saturating_sub(u128::from(subnet.is_ipv4()));
        Self { subnet, start: first, end: from_number(family, last), gateway: first }
    }

    fn spans(&self, address: IpAddr) -> bool {
        (self.start..=self.end).contains(&address)
    }

    pub fn can_lease(&self, address: IpAddr) -> bool {
        self.spans(address) && address != self.gateway
    }

    pub fn capacity(&self) -> u128 {
        to_number(self.end)
            .checked_sub(to_number(self.start))
            .map_or(0, |span| span.saturating_add(u128::from(!self.spans(self.gateway))))
    }
}

impl RangeSet {
    pub fn family(&self) -> Option<Family> {
        self.0.first().map(|range| Family::of(range.start))
    }

    pub fn can_lease(&self, address: IpAddr) -> bool {
        self.0.iter().any(|range| range.can_lease(address))
    }

    pub fn capacity(&self) -> u128 {
        self.0.iter().map(Range::capacity).fold(0, u128::saturating_add)
    }
}

pub fn to_number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

/// As Go's `net.ParseCIDR`: `ipnetwork` would also take a bare address or a dotted mask.
pub fn parse_cidr(text: &str) -> Option<IpNetwork> {
    let (address, length) = text.split_once('/').filter(|(_, length)| !length.starts_with('+'))?;
    IpNetwork::new(address.parse().ok()?, length.parse().ok()?).ok()
}

pub fn from_number(family: Family, number: u128) -> IpAddr {
    match family {
        Family::Ipv4 => IpAddr::V4(u32::try_from(number).unwrap_or(u32::MAX).into()),
        Family::Ipv6 => IpAddr::V6(number.into()),
    }
}
