//! What real traffic has left in the kernel's counters. Every figure is a rise within one sample, never a total.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Name;

/// How far back the samples reach.
pub const TRAFFIC_WINDOW: Duration = Duration::from_secs(45);

/// What happened between two readings, which are about a round apart.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TrafficSample {
    pub millis: u64,
    /// Those that lead off the node. One that was idle, new or reset is left out.
    pub links: Vec<LinkTraffic>,
    /// Those that belong to no link.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counters: Counters,
    /// The share of the time in which some task waited for a CPU. Not every kernel measures it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_wait_percent: Option<u64>,
    /// The busiest pods' links. They are read only while a link seems congested.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<Vec<PodTraffic>>,
}

/// Only those that rose.
pub type Counters = BTreeMap<Counter, u64>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LinkTraffic {
    pub index: u32,
    pub sent: Volume,
    pub received: Volume,
    /// Absent where packets are sent without queueing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<Queue>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub counters: Counters,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Volume {
    pub bytes: u64,
    pub packets: u64,
}

/// A link's root qdisc. The kernel counts its children's drops and backlog in it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Queue {
    /// As `tc` names it.
    pub kind: Name,
    /// It is known to be one line for all packets, so whoever fills it delays everyone.
    pub single_line: bool,
    /// The bytes that waited when the sample ended.
    pub backlog: u64,
    /// The bytes a second that it lets through, where it has one such limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit: Option<u64>,
}

/// As the pod sees it: what it sent is what the node's end of its link received.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PodTraffic {
    /// The node's end.
    pub link: Name,
    /// Those that the node has seen behind that link.
    pub addresses: Vec<IpAddr>,
    pub sent: Volume,
    pub received: Volume,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Counter {
    /// By the link's root qdisc.
    QueueDrops,
    /// By a policer or a BPF program on the link's `ingress` or `clsact` qdisc.
    FilterDrops,
    ReceiveErrors,
    SendErrors,
    /// The card had no room for them.
    ReceiveOverruns,
    /// Also counts frames of protocols that the node does not speak.
    ReceiveDrops,
    SendDrops,
    /// The allowances of an AWS instance, from the ENA driver.
    InboundAllowance,
    OutboundAllowance,
    PacketAllowance,
    ConntrackAllowance,
    LinkLocalAllowance,
    /// A CPU's backlog was full. It counts for every network namespace of the machine.
    SoftnetDrops,
    ConntrackInvalid,
    ConntrackInsertFailures,
    /// One socket's buffer was full.
    UdpBufferErrors,
    /// All UDP sockets together were at their limit.
    UdpMemoryErrors,
    /// Those of the node's own sockets; each pod counts its own.
    TcpRetransmits,
    TcpSegmentsSent,
}

impl TrafficSample {
    pub fn link(&self, index: u32) -> Option<&LinkTraffic> {
        self.links.iter().find(|link| link.index == index)
    }
}

impl Volume {
    /// For two totals. `None` if the counting has started again.
    pub fn since(self, before: Self) -> Option<Self> {
        Some(Self { bytes: self.bytes.checked_sub(before.bytes)?, packets: self.packets.checked_sub(before.packets)? })
    }
}

impl LinkTraffic {
    pub fn count(&self, counter: Counter) -> u64 {
        self.counters.get(&counter).copied().unwrap_or(0)
    }
}
