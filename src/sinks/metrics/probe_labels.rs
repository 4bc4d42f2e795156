//! Which probes have series, and under which labels.

use nodenet_core::model::{Family, ProbeKind, Protocol, Vantage};

/// The labels that the probes of one kind share, whatever address they ask.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProbeLabels {
    pub probe: &'static str,
    pub vantage: &'static str,
    family: &'static str,
    protocol: &'static str,
}

impl ProbeLabels {
    /// `None` for a probe that only tells causes apart, that fails on some healthy clusters, or that is a target.
    pub fn of(kind: ProbeKind, vantage: Vantage, family: Option<Family>, protocol: Protocol) -> Option<Self> {
        use ProbeKind::*;
        let probe = match kind {
            DnsNameserver | DnsService => DnsService.into(),
            DnsReplica | DnsSearch | ApiService | ApiEndpoint | CanaryService | Peer => kind.into(),
            _ => return None,
        };
        Some(Self {
            probe,
            vantage: vantage.into(),
            family: family.map_or("", Family::label),
            protocol: protocol.into(),
        })
    }

    pub fn values(self) -> [&'static str; 4] {
        [self.probe, self.vantage, self.family, self.protocol]
    }

    pub fn with_result(self, result: &'static str) -> [&'static str; 5] {
        [self.probe, self.vantage, self.family, self.protocol, result]
    }

    /// Only the paths that workloads wait on have a histogram. A TLS handshake would blur the API's round trip.
    pub fn is_timed(self) -> bool {
        matches!((self.probe, self.protocol), ("dns_service" | "peer", "udp") | ("api_service", "tcp"))
    }
}
