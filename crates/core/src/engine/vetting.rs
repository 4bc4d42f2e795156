//! Asks the API about a silent DNS replica before asking DNS, where the list of replicas may be minutes old.
//!
//! In a large cluster some replica has always just left, and every node that lists it would answer with bursts.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use super::effort::Efforts;
use crate::model::ProbeKind::{DnsReplica, ReplicaPod};
use crate::model::{ProbeResult, Snapshot, Uptime};

/// The API server's cache answers within milliseconds. A slow one must not hold up the diagnosis.
const PATIENCE: Duration = Duration::from_millis(300);

#[derive(Debug, Clone)]
pub struct Vetting {
    /// The replica's addresses, and since when each has failed.
    pub failing: BTreeMap<IpAddr, Uptime>,
    pub until: Uptime,
}

impl Vetting {
    /// `None` unless all the trouble is with sampled replicas on one node.
    pub fn of(snapshot: &Snapshot, now: Uptime) -> Option<Self> {
        let is_sampled = snapshot.dns_service().is_some_and(|service| service.polled);
        if !is_sampled || snapshot.cluster.api.stale_since.is_some() || snapshot.mode().is_one_shot() {
            return None;
        }
        let is_trouble =
            |probe: &&ProbeResult| !probe.passed() && Efforts::called_for_by(probe, now) != Efforts::default();
        let trouble = || snapshot.probes.iter().filter(is_trouble);
        let node = &trouble().next()?.id.node;
        let failing = trouble().map(|probe| {
            let is_its = matches!(probe.id.kind, DnsReplica | ReplicaPod) && probe.id.node == *node;
            probe.ip().zip(probe.failing_since).filter(|_| is_its)
        });
        Some(Self { failing: failing.collect::<Option<_>>()?, until: now + PATIENCE })
    }

    /// Whether the replica has left the list since.
    pub fn has_left(snapshot: &Snapshot, address: IpAddr) -> bool {
        let endpoints = snapshot.dns_service().and_then(|service| service.endpoints.get());
        endpoints.is_some_and(|endpoints| endpoints.iter().all(|endpoint| endpoint.address != address))
    }

    pub fn is_over(&self, snapshot: &Snapshot, now: Uptime) -> bool {
        let should_answer = |address| snapshot.cluster.rechecks.get(address).is_some_and(|it| it.should_answer);
        now >= self.until
            || self.failing.keys().any(should_answer)
            || self.failing.keys().all(|address| Self::has_left(snapshot, *address))
    }
}
