//! A snapshot as findings see it: the probes that count, their paths, and the figures that several findings share.

use std::cell::OnceCell;
use std::ops::Deref;
use std::time::Duration;

use super::definition::Definition;
use super::excuses::is_excused;
use super::phrases;
use super::selection::Probes;
use super::stops::Stop;
use crate::analysis::ipam::PoolCount;
use crate::analysis::path::{OUTSIDE, Path};
use crate::analysis::{ipam, path};
use crate::model::ProbeKind::*;
use crate::model::{
    Break, Fact, Family, Hop, Learnt, ProbeResult, Protocol, Recheck, Route, RouteLookup, Snapshot, Uptime,
};

/// How long a failure waits for the API to say whether its target is still there.
const RECHECK_PATIENCE: Duration = Duration::from_secs(15);
/// A new node needs about this long to start kube-proxy and its CNI.
const JOINING: Duration = Duration::from_secs(90);
/// A counter that rose this recently is still rising.
const RISING: Duration = Duration::from_secs(20);
/// Stands in for `History::starting` in a snapshot that lacks it.
const FIRST_ROUNDS: Duration = Duration::from_secs(10);

pub struct View<'a> {
    pub snapshot: &'a Snapshot,
    pub probes: Probes<'a>,
    /// Failures that say nothing of the network, such as those of a peer that is restarting.
    pub excused: Probes<'a>,
    pub pools: Vec<PoolCount>,
    /// For each of the snapshot's probes. A healthy node never needs them.
    paths: Vec<OnceCell<Vec<Path>>>,
    pub(super) stops: OnceCell<Vec<Stop<'a>>>,
}

impl Deref for View<'_> {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        self.snapshot
    }
}

impl<'a> View<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let all: Probes = snapshot.probes.iter().collect();
        let excused = all.failing().filter(|probe| is_excused(snapshot, &all, probe));
        let paths = vec![OnceCell::new(); snapshot.probes.len()];
        Self {
            snapshot,
            probes: all.without(&excused),
            excused,
            pools: ipam::count(snapshot),
            paths,
            stops: OnceCell::new(),
        }
    }

    pub fn paths(&self, probe: &ProbeResult) -> &[Path] {
        let cell = self.snapshot.probes.element_offset(probe).and_then(|index| self.paths.get(index));
        cell.map_or(&[], |cell| cell.get_or_init(|| path::paths(self.snapshot, probe)))
    }

    /// Whether the agent has yet to see the node sound for the first time.
    pub fn is_starting(&self) -> bool {
        self.history.starting.unwrap_or(!self.mode().is_one_shot() && self.age(Uptime(0)) < FIRST_ROUNDS)
    }

    pub fn age(&self, since: Uptime) -> Duration {
        self.uptime.since(since)
    }

    pub fn failing_for(&self, probe: &ProbeResult) -> Duration {
        probe.failing_since.map_or(Duration::ZERO, |since| self.age(since))
    }

    pub fn is_rising(&self, counter: &str) -> bool {
        self.history.counters_rose.get(counter).is_some_and(|rose| self.age(*rose) <= RISING)
    }

    /// Whether this finding was open before this diagnosis, also before a restart.
    pub fn is_open(&self, finding: &Definition) -> bool {
        self.history.onsets.iter().any(|onset| onset.id == finding.id && onset.stage.is_open())
    }

    pub fn api_is_fresh(&self) -> bool {
        self.in_cluster() && self.cluster.api.stale_since.is_none()
    }

    /// Whether the agent runs in a cluster and has yet to learn what to probe there.
    pub fn awaits_the_api(&self) -> bool {
        !self.mode().runs_as_user() && self.in_cluster() && self.cluster.api.service.is_none()
    }

    /// Whether the node is new, not Ready yet, and still getting its network.
    pub fn is_joining(&self) -> bool {
        let young = |created| self.taken.duration_since(created).unsigned_abs() < JOINING;
        !self.history.had_cni_config
            && self.own_node().is_some_and(|node| !node.ready && node.created.is_some_and(young))
    }

    /// Whether the failure may be blamed on its target: the API has confirmed that the target should answer,
    /// or cannot be asked. A single look cannot wait for that.
    pub fn may_blame(&self, probe: &ProbeResult) -> bool {
        self.mode().is_one_shot()
            || !self.api_is_fresh()
            || recheck(self.snapshot, probe).is_some()
            || self.failing_for(probe) >= RECHECK_PATIENCE
    }

    /// The probes whose target is on another machine.
    pub fn remote(&self) -> Probes<'a> {
        self.probes.filter(|probe| match &probe.id.node {
            _ if probe.id.kind.is_aside() => false,
            Some(node) => *node != self.node,
            None => probe.id.kind == ApiEndpoint && !matches!(self.route_of(probe), Some(RouteLookup::Local)),
        })
    }

    pub fn route_of(&self, probe: &ProbeResult) -> Option<&'a RouteLookup> {
        self.snapshot.host.routes.get(&probe.ip()?)?.get()
    }

    /// The route lookups in this family that find no way, and the way out of the cluster if there is no default route.
    pub fn missing_routes(&self, family: Family) -> Vec<Break> {
        let unusable =
            self.host.routes.iter().filter(|(_, route)| matches!(route.get(), Some(RouteLookup::Unusable(_))));
        let has_default = |routes: &Vec<Route>| routes.iter().any(|route| Family::of(route.destination.ip()) == family);
        let outside = OUTSIDE.into_iter().filter(|_| !self.host.default_routes.get().is_none_or(has_default));
        let addresses = unusable.map(|(ip, _)| *ip).chain(outside).filter(|ip| Family::of(*ip) == family);
        addresses.map(|ip| Hop::Route(ip).drops(family)).collect()
    }

    /// Whether workloads suffer from these failures.
    pub fn hurts(&self, failures: &Probes<'a>) -> bool {
        failures.iter().any(|probe| probe.id.kind.is_essential() || (probe.id.kind == Peer && probe.ever_passed))
    }

    /// Whether this node has lost its DNS or its API path altogether, among these failures.
    pub fn loses_dns_or_api(&self, failures: &Probes<'a>) -> bool {
        let is_pods_dns = |probe: &ProbeResult| probe.ip().is_some_and(|ip| self.nameservers().contains(&ip));
        let dns = failures.of(&[DnsService, DnsNameserver]).over(Protocol::Udp).filter(is_pods_dns).dead();
        // A Service with a working backend can lose a whole burst by chance.
        let no_replica_left = |probe: &ProbeResult| {
            let replicas = self.probes.of(&[DnsReplica]).over(Protocol::Udp).from(probe.id.vantage);
            !replicas.filter(|replica| replica.id.family == probe.id.family).any_passed()
        };
        dns.filter(no_replica_left).any() || failures.of(&[ApiService]).over(Protocol::Tcp).dead().any()
    }

    /// Whether that node's agent has said that the fault is on its side.
    pub fn admits_fault(&self, node: &str) -> bool {
        self.probes.on_node(node).iter().any(|probe| probe.learnt == Some(Learnt::PeerAtFault))
    }

    /// What these probes showed, each beside its twin from the other vantage.
    pub fn quote(&self, probes: &Probes<'a>) -> Vec<Fact> {
        phrases::quote(probes, &self.probes).into_iter().map(Fact::Probe).collect()
    }
}

/// The API's word on the probe's target, if it is newer than the failure.
fn recheck<'a>(snapshot: &'a Snapshot, probe: &ProbeResult) -> Option<&'a Recheck> {
    let recheck = snapshot.cluster.rechecks.get(&probe.ip()?)?;
    probe.failing_since.is_some_and(|since| recheck.at >= since).then_some(recheck)
}
