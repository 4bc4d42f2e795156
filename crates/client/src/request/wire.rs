//! What the command line asks of the probe, and what comes back. Times are in microseconds.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use nodenet_core::analysis::policy::Transport;
use nodenet_core::model::Family;
use serde::{Deserialize, Serialize};

pub type Micros = u64;

/// From here on, a try or a lookup has stalled. It is just under TCP's first wait for a lost SYN.
pub const STALL: Micros = 900_000;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Order {
    pub name: Option<String>,
    /// To dial on the addresses that the name has.
    pub port: Option<u16>,
    pub transport: Transport,
    /// Without any, the name's addresses get the full number of tries.
    pub addresses: BTreeSet<SocketAddr>,
    /// Addresses that get a few bare connections, for comparison.
    pub glances: BTreeSet<SocketAddr>,
    /// Without it, no data is sent.
    pub url: Option<Url>,
    pub trust: Trust,
    pub effort: Effort,
    /// This is a pod's own network, so it may ask its gateway whether its link works.
    pub in_pod: bool,
    /// The port whose accept queue to watch. Whoever asks for this also gets the link tested.
    pub listener: Option<u16>,
}

/// It has no `Debug`, since a query may hold a secret.
#[derive(Clone, Serialize, Deserialize)]
pub struct Url {
    pub tls: bool,
    /// A name or an address, without brackets.
    pub host: String,
    pub port: u16,
    /// With the query.
    pub path: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trust {
    /// What this machine trusts.
    #[default]
    System,
    /// The public authorities, and the certificates in this PEM.
    PublicAnd(String),
    Only(String),
    Anything,
}

/// With neither a count nor a span, the probe decides.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Effort {
    pub count: Option<usize>,
    pub span: Option<Duration>,
    /// How long to hold connections.
    pub idle: Option<Duration>,
    /// With a URL: they are used every second, and not only at the end.
    #[serde(default)]
    pub is_busy: bool,
}

/// How far a request has come. It is given about once a second.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Progress {
    pub tries: usize,
    pub failed: usize,
    pub seconds: u64,
    pub is_idling: bool,
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let idling = if self.is_idling { "; holding connections idle" } else { "" };
        write!(f, "{} s: {} tried, {} failed or stalled{idling}", self.seconds, self.tries, self.failed)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Results {
    pub lookups: Lookups,
    pub connections: Vec<Connection>,
    /// Only in a pod.
    pub counters: Option<Counters>,
    pub queue: Option<Queue>,
    /// Present if the link was tested, and nothing came over it.
    pub silence: Option<Silence>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Lookups {
    pub tries: usize,
    pub failed: usize,
    /// Those that gave an address, but late.
    pub stalled: usize,
    pub median: Micros,
    pub worst: Micros,
    pub resolved: Vec<IpAddr>,
    /// Of the first lookup that failed, else of the slowest.
    pub example: Lookup,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Lookup {
    /// Empty where the hosts file or the system's resolver was asked.
    pub queries: Vec<Query>,
    pub resolved: Vec<IpAddr>,
}

/// A and AAAA for one full name.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Query {
    pub name: String,
    pub micros: Micros,
    /// The addresses, or what came instead.
    pub answer: String,
    /// No server replied.
    pub unanswered: bool,
    /// The types whose reply did not come in the resolver's time, with the server that was asked.
    pub missed: Vec<(Family, IpAddr)>,
    /// The type whose reply came last, and its code if that is an error.
    pub last: Option<(Family, Option<String>)>,
}

/// All the tries of one address.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Connection {
    pub address: SocketAddr,
    pub tries: usize,
    /// The tries that got as far as an open connection.
    pub opened: usize,
    /// With the number of tries that ended so, the commonest first.
    pub faults: Vec<(Fault, usize)>,
    /// The tries that had to send something again, and waited for that.
    pub resent: usize,
    /// The tries that stalled with nothing sent again.
    pub slow: usize,
    /// Of the tries without a fault, like the other times.
    pub median: Phases,
    pub worst: Phases,
    /// The handshake's round trip, by the kernel's clock if it tells. Nine in ten were no longer.
    pub round_trip: Micros,
    /// The last one below 500.
    pub status: Option<u16>,
    /// The server neither spoke on any bare connection nor closed one.
    pub is_ignored: bool,
    /// The tries were cut short, for the server's sake.
    pub spared: Option<Spared>,
    /// Present if stalled requests succeed in smaller packets: the largest size that was seen to pass.
    pub passing_packet: Option<u16>,
    pub held: Vec<Held>,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Phases {
    pub connect: Micros,
    pub tls: Micros,
    /// From the request to the reply's head.
    pub reply: Micros,
    pub body: Micros,
    pub total: Micros,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[strum(to_string = "as soon as it opens")]
    Open,
    #[strum(to_string = "in the TLS handshake")]
    Tls,
    #[strum(to_string = "before any reply")]
    Reply,
    #[strum(to_string = "in the middle of the reply")]
    Body,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    Timeout,
    Unreachable,
    Refused,
    /// The kernel had no source port or address to give.
    NoSource,
    /// Or closed too early.
    Reset(Phase),
    Hung(Phase),
    Status(u16),
    /// What is wrong with it, in words, other than its issuer.
    Certificate {
        flaws: Vec<String>,
        is_untrusted: bool,
    },
    /// The server ended the handshake, or speaks no TLS.
    Handshake(String),
    /// The probe cannot go on where the real client may. The words say why.
    Undecided(String),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Spared {
    /// Servers that speak first, such as MySQL and OpenSSH, ban a client that keeps hanging up.
    Greets,
    TooManyRequests,
}

/// What became of a connection that was held idle.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Held {
    Works,
    /// The other side ended it openly, after this long.
    Closed(Micros),
    Reset,
    Dropped,
}

/// The pod's own, so its programs count too.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Counters {
    /// During the probe, like the next two.
    pub segments_sent: u64,
    pub segments_resent: u64,
    pub listen_overflows: u64,
    pub listen_overflows_ever: u64,
    /// TCP sockets, with those in TIME_WAIT.
    pub ports_in_use: u64,
    pub ports: u64,
}

/// A listener's accept queue, at its longest.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Queue {
    pub waiting: u32,
    pub limit: u32,
}

/// Who did not answer a pod that receives nothing.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Silence {
    /// Absent without a default route.
    pub gateway: Option<IpAddr>,
    /// The gateway does not answer ARP either, which no policy stops.
    pub is_unresolved: bool,
    pub nameserver: Option<IpAddr>,
}

impl Fault {
    /// Whether the connection never opened.
    pub fn is_before_opening(&self) -> bool {
        matches!(self, Self::Timeout | Self::Unreachable | Self::Refused | Self::NoSource)
    }
}

impl Counters {
    pub fn since(self, before: Self) -> Self {
        Self {
            segments_sent: self.segments_sent.saturating_sub(before.segments_sent),
            segments_resent: self.segments_resent.saturating_sub(before.segments_resent),
            listen_overflows: self.listen_overflows.saturating_sub(before.listen_overflows),
            ..self
        }
    }
}

impl Lookup {
    pub fn is_unanswered(&self) -> bool {
        self.queries.last().is_some_and(|query| query.unanswered)
    }

    pub fn has_missed_a_reply(&self) -> bool {
        self.queries.iter().any(|query| !query.missed.is_empty())
    }
}

impl Connection {
    pub fn count(&self, is_counted: impl Fn(&Fault) -> bool) -> usize {
        self.faults.iter().filter(|(fault, _)| is_counted(fault)).map(|(_, count)| count).sum()
    }

    pub fn failed(&self) -> usize {
        self.count(|_| true)
    }

    /// Refusals by ICMP are rate-limited, so timeouts may be among them.
    pub fn is_refused(&self) -> bool {
        self.opened == 0 && self.count(|fault| *fault == Fault::Refused) > 0
    }
}

impl Results {
    pub fn connection(&self, address: SocketAddr) -> Option<&Connection> {
        self.connections.iter().find(|connection| connection.address == address)
    }
}
