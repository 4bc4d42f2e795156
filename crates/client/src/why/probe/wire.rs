//! What the command line asks of the container in the pod, and what it prints.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};

use nodenet_core::analysis::policy::Transport;
use serde::{Deserialize, Serialize};

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Order {
    pub name: Option<String>,
    /// To dial on the addresses that the name has.
    pub port: Option<u16>,
    pub transport: Transport,
    pub addresses: BTreeSet<SocketAddr>,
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
