//! What to probe. Requests cross the socket to the canary, so a change here raises `PROTOCOL` in src/canary/wire.rs.

use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::{Family, Protocol, ResolvConf, TargetHost};

/// The most tries in one request, whatever it asks for.
pub const BURST: u32 = 8;
/// How long past its timeout the answer to an echo, a query or a connection is still listened for.
pub const LISTEN_ON: Duration = Duration::from_secs(5);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub action: ProbeAction,
    pub tries: u32,
    /// For each step that takes one round trip.
    pub timeout_ms: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ProbeAction {
    /// One question, which is never sent again.
    Dns {
        server: SocketAddr,
        protocol: Protocol,
        name: String,
        question: Question,
    },
    /// A lookup through the search list.
    Search {
        resolver: ResolvConf,
        name: String,
        expected: IpAddr,
    },
    Connect {
        address: SocketAddr,
    },
    /// A plain HTTP request that must give 200.
    Get {
        address: SocketAddr,
        path: String,
    },
    /// A new TLS connection to the `kubernetes` ClusterIP, and `/readyz`; with `judge`, its status counts.
    ApiHandshake {
        address: SocketAddr,
        judge: bool,
    },
    /// `/readyz` on a kept connection, whose certificate must name `service` as pods need it to.
    ApiReady {
        address: SocketAddr,
        service: IpAddr,
    },
    Echo {
        address: SocketAddr,
        protocol: Protocol,
    },
    PathMtu {
        address: SocketAddr,
    },
    Target(TargetRequest),
    /// kube-proxy's metrics must show that it has heard of a change since then.
    ProxyHeardSince {
        address: SocketAddr,
        since: Timestamp,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Question {
    /// The name must have this address.
    HasAddress(IpAddr),
    /// The same, or else the address must have the name: a server may be set to deny Services with no endpoints.
    KnowsService(IpAddr),
    /// The name must exist.
    Exists,
    /// The name must not exist.
    IsAbsent(Family),
    /// The name's NS records, or word that there are none, must come from beyond cluster DNS.
    Nameservers,
    /// A and AAAA on one socket, as a C library asks. Their times compare only if no cache holds the name.
    BothTypes { is_uncached: bool },
    /// Learn the cluster domain from the reverse record of the `kubernetes` Service at this address.
    ZoneOf(IpAddr),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TargetRequest {
    pub host: TargetHost,
    pub family: Family,
    pub resolver: ResolvConf,
    /// Without one, resolving is all.
    pub port: Option<u16>,
    /// Without one, connecting is all.
    pub path: Option<String>,
    pub tls: bool,
    /// Where there are none, any 2xx or 3xx passes.
    #[serde(default)]
    pub expect_status: Vec<RangeInclusive<u16>>,
}

impl ProbeAction {
    /// Whether a try that has timed out goes on listening, for [`LISTEN_ON`].
    pub fn listens_on(&self) -> bool {
        matches!(self, Self::Dns { .. } | Self::Connect { .. } | Self::Echo { .. })
            && !matches!(self, Self::Dns { question: Question::BothTypes { .. }, .. })
    }
}

impl Request {
    pub fn timeout(&self) -> Duration {
        Duration::from_millis(self.timeout_ms).min(LONGEST_TIMEOUT)
    }
}
