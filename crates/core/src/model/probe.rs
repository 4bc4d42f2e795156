//! Probes and what became of them.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumIter, IntoStaticStr};

use super::{Delay, Family, Message, Name, ProbeKind, Tally, TenantName, Uptime};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Vantage {
    Host,
    Pod,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Protocol {
    Udp,
    Tcp,
    Http,
    Https,
}

/// Why one try failed: the fixed set behind the `reason` label.
#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, IntoStaticStr, EnumIter,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Reason {
    Timeout,
    /// A TCP reset, an ICMP refusal, or a local firewall's EPERM.
    Refused,
    Unreachable,
    /// The connection was accepted, and then nothing came.
    NoReply,
    Nxdomain,
    Servfail,
    /// The DNS server itself answered REFUSED.
    DnsRefused,
    WrongAnswer,
    /// A DNS reply with no error and no record, for a name that does not exist.
    NoData,
    Malformed,
    Certificate,
    Tls,
    Status,
    /// The prober's own trouble, such as no descriptor left; it says nothing of the network.
    Local,
}

impl Reason {
    /// Whether nothing shows that the packet arrived.
    pub fn is_silence(self) -> bool {
        matches!(self, Self::Timeout | Self::Refused | Self::Unreachable)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredFailure")]
pub struct Failure {
    pub reason: Reason,
    /// What came instead, such as "answered 10.0.0.9".
    #[serde(skip_serializing_if = "Message::is_empty")]
    pub detail: Message,
    /// For a target with a name: the name did not resolve.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub resolving: bool,
}

#[derive(Deserialize)]
struct StoredFailure {
    reason: Reason,
    #[serde(default)]
    detail: Message,
    #[serde(default)]
    resolving: bool,
}

impl From<StoredFailure> for Failure {
    fn from(StoredFailure { reason, detail, resolving }: StoredFailure) -> Self {
        // How stored snapshots may spell `NoData`.
        if reason == Reason::Malformed && detail == "an empty success in place of NXDOMAIN" {
            return Self { reason: Reason::NoData, detail: Message::default(), resolving };
        }
        Self { reason, detail, resolving }
    }
}

/// What a probe learnt beside passing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Learnt {
    Name(Name),
    /// The peer's agent has found a fault on its own node.
    PeerAtFault,
    /// The A query was answered, and the AAAA query beside it failed so.
    AaaaFails(Reason),
    /// Both were answered, the AAAA query long after the other.
    AaaaLate,
    /// Full-size packets of `tried` bytes vanish; `largest` passes.
    PathMtu {
        tried: u32,
        largest: u32,
    },
}

/// One try.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attempt {
    /// The time on the network and at the server, without that for which nodenet, at either end, waited for a CPU.
    pub micros: u64,
    pub failure: Option<Failure>,
    pub learnt: Option<Learnt>,
}

pub const LATENCY_RUNS: u32 = 5;

/// The name of the upstream probe where no outside name is configured.
pub const ROOT_NAMESERVERS: &str = "the root's NS records";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
pub struct ProbeId {
    pub kind: ProbeKind,
    pub vantage: Vantage,
    /// Absent for a target's name, where any family will do.
    pub family: Option<Family>,
    pub protocol: Protocol,
    pub address: Option<SocketAddr>,
    /// The name asked for, or the user's name for a target.
    #[serde(default)]
    pub name: Name,
    /// The node that the address is on, where it is known.
    #[serde(default)]
    pub node: Option<Name>,
}

/// By hand, because the kind says whose the name is.
impl Serialize for ProbeId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { kind, vantage, family, protocol, address, name, node } = self;
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("kind", kind)?;
        fields.serialize_entry("vantage", vantage)?;
        fields.serialize_entry("family", family)?;
        fields.serialize_entry("protocol", protocol)?;
        fields.serialize_entry("address", address)?;
        match kind {
            _ if name.is_empty() => {}
            _ if name == ROOT_NAMESERVERS => fields.serialize_entry("name", &Message::from(name.as_str()))?,
            _ if kind.traits().named_by_a_tenant => fields.serialize_entry("name", &TenantName::from(name.as_str()))?,
            _ => fields.serialize_entry("name", name)?,
        }
        node.iter().try_for_each(|node| fields.serialize_entry("node", node))?;
        fields.end()
    }
}

/// A probe's latest run, and what findings need of its past.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProbeResult {
    #[serde(flatten)]
    pub id: ProbeId,
    /// When the run began.
    pub at: Uptime,
    pub sent: u32,
    pub failed: u32,
    /// The most telling failure of the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub learnt: Option<Learnt>,
    /// The quickest try that passed.
    pub micros: Option<u64>,
    /// What one round trip to its node usually takes, where the mesh has measured that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usual_micros: Option<u64>,
    /// Only the mesh's echoes have one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delay: Option<Delay>,
    /// Since when every run has had a failure.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failing_since: Option<Uptime>,
    /// Some try has passed, before a restart too.
    pub ever_passed: bool,
    /// While it fails: when the last run began in which some try passed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub last_passed: Option<Uptime>,
    /// The tries of the runs that have lost every try since then.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub lost_in_a_row: u32,
    /// For a target with a `maxLatency`: a bit for each of its latest runs, the last one lowest, set if it took longer.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub too_slow: u32,
    /// The last answer that came after its timeout, while it is recent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub late: Option<LateAnswer>,
    /// When the responder last turned out to have sat on a try past its timeout, while that is recent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub responder_stalled: Option<Uptime>,
    /// The latest runs, oldest first, for rates of loss; empty unless this probe or another has lost one of late.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub recent: Vec<Tally>,
    /// The latest runs of a probe of DNS, oldest first; empty while each was a quick answer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub waits: Vec<super::Wait>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct LateAnswer {
    /// When it came.
    pub at: Uptime,
    pub micros: u64,
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

impl Protocol {
    /// UDP or TCP.
    pub fn transport(self) -> Self {
        if self == Self::Udp { self } else { Self::Tcp }
    }
}

impl ProbeId {
    /// Whether it may take several seconds, so that a round does not wait for it.
    pub fn is_slow(&self) -> bool {
        self.protocol == Protocol::Https
            || self.kind.traits().slow
            || (self.kind == ProbeKind::Target && (self.address.is_none() || self.protocol == Protocol::Http))
    }

    /// The same probe but, perhaps, for its vantage.
    pub fn is_twin(&self, other: &Self) -> bool {
        (self.kind, self.family, self.protocol, self.address)
            == (other.kind, other.family, other.protocol, other.address)
            && self.name == other.name
    }
}

impl ProbeResult {
    pub fn passed(&self) -> bool {
        self.failed == 0
    }

    pub fn all_failed(&self) -> bool {
        self.sent > 0 && self.failed >= self.sent
    }

    /// Every try failed, and nothing shows that one arrived.
    pub fn silent(&self) -> bool {
        self.all_failed() && self.reason().is_some_and(Reason::is_silence)
    }

    /// Some try of this run, or of a very recent one, was answered after its timeout, and took this long. It counts
    /// as failed, but proves that nothing blocks the way.
    pub fn answered_late(&self) -> Option<Duration> {
        self.late.map(|late| Duration::from_micros(late.micros))
    }

    /// How many of a target's last [`LATENCY_RUNS`] took longer than its `maxLatency`.
    pub fn runs_too_slow(&self) -> u32 {
        self.too_slow.count_ones()
    }

    pub fn judge_latency(&mut self, limit: Duration) {
        let is_slow = self.micros.is_some_and(|micros| Duration::from_micros(micros) > limit);
        self.too_slow = (self.too_slow << 1 | u32::from(is_slow)) % (1 << LATENCY_RUNS);
    }

    /// A made-up name that has only ever failed as it does in an air gap.
    pub fn may_lack_an_upstream(&self) -> bool {
        self.id.kind == ProbeKind::DnsWildcard
            && !self.ever_passed
            && matches!(self.reason(), Some(Reason::Timeout | Reason::Servfail | Reason::DnsRefused))
    }

    /// For a query of the host's to a DNS server: the same from a pod.
    pub fn pods_twin<'p>(&self, mut all: impl Iterator<Item = &'p Self>) -> Option<&'p Self> {
        use ProbeKind::{DnsNameserver, DnsReplica, DnsSearch, DnsService};
        let is_query = matches!(self.id.kind, DnsNameserver | DnsService | DnsReplica | DnsSearch);
        (is_query && self.id.vantage == Vantage::Host).then_some(())?;
        all.find(|other| other.id.vantage == Vantage::Pod && other.id.is_twin(&self.id))
    }

    pub fn ip(&self) -> Option<IpAddr> {
        self.id.address.map(|address| address.ip())
    }

    pub fn reason(&self) -> Option<Reason> {
        self.failure.as_ref().map(|failure| failure.reason)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_empty_success_is_no_data() {
        let reason = |detail| {
            let stored = serde_json::json!({"reason": "malformed", "detail": detail});
            Failure::deserialize(stored).unwrap().reason
        };
        assert_eq!(reason("an empty success in place of NXDOMAIN"), Reason::NoData);
        assert_eq!(reason("not a DNS message"), Reason::Malformed);
    }
}
