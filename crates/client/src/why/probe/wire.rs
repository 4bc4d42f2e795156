//! What the command line asks of the container in the pod, and what it prints.

use std::collections::BTreeSet;
use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use nodenet_core::analysis::policy::Transport;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Order {
    pub name: Option<String>,
    /// To dial on the addresses that the name has.
    pub port: Option<u16>,
    pub transport: Transport,
    pub addresses: BTreeSet<SocketAddr>,
}

impl Order {
    /// Carrying it out never takes longer.
    pub fn longest(&self) -> Duration {
        Duration::from_secs(60)
    }
}

/// How far a request has come. It is given about once a second.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Progress {
    pub tries: usize,
    pub failed: usize,
    pub seconds: u64,
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} tries in {} s, {} failed", self.tries, self.seconds, self.failed)
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Lookup {
    pub queries: Vec<Query>,
    pub resolved: Vec<IpAddr>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Results {
    pub queries: Vec<Query>,
    pub resolved: Vec<IpAddr>,
    pub connections: Vec<Connection>,
}

/// A and AAAA for one full name.
#[derive(Debug, Serialize, Deserialize)]
pub struct Query {
    pub name: String,
    pub micros: u64,
    /// The addresses, or what came instead.
    pub answer: String,
    /// No server replied.
    pub unanswered: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Connection {
    pub address: SocketAddr,
    pub micros: u64,
    /// The worst of the tries.
    pub outcome: Outcome,
    pub tries: usize,
    pub failed: usize,
}

/// Ordered best first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    #[strum(to_string = "answers")]
    Connected,
    /// A datagram was neither answered nor refused, which proves nothing.
    #[strum(to_string = "neither answers nor refuses")]
    Silent,
    #[strum(to_string = "times out")]
    Timeout,
    #[strum(to_string = "is unreachable")]
    Unreachable,
    #[strum(to_string = "is refused")]
    Refused,
    #[strum(to_string = "could not be tried")]
    Untried,
}

impl Outcome {
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Timeout | Self::Unreachable | Self::Refused)
    }
}

impl Results {
    pub fn connection(&self, address: SocketAddr) -> Option<&Connection> {
        self.connections.iter().find(|connection| connection.address == address)
    }

    pub fn outcome(&self, address: SocketAddr) -> Option<Outcome> {
        self.connection(address).map(|connection| connection.outcome)
    }
}
