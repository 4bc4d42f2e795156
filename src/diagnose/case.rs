//! A snapshot as the rules see it: the probes that count, and the figures that several rules share.

use std::ops::Deref;
use std::time::Duration;

use super::selection::Probes;
use super::words;
use crate::analysis::ipam::{self, PoolCount};
use crate::model::ProbeKind::*;
use crate::model::{Family, Learnt, ProbeResult, Protocol, Reason, Recheck, RouteLookup, Snapshot, Uptime, Vantage};

/// How long a failure waits for the API to say whether its target is still there.
const RECHECK_PATIENCE: Duration = Duration::from_secs(15);
/// A new node needs about this long to start kube-proxy and its CNI.
const JOINING: Duration = Duration::from_secs(90);
/// A counter that rose this recently is still rising.
const RISING: Duration = Duration::from_secs(20);

pub struct Case<'a> {
    pub snapshot: &'a Snapshot,
    pub probes: Probes<'a>,
    /// Failures that say nothing of the network, such as those of a peer that is restarting.
    pub excused: Probes<'a>,
    pub pools: Vec<PoolCount>,
}

impl Deref for Case<'_> {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        self.snapshot
    }
}

impl<'a> Case<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let all: Probes = snapshot.probes.iter().collect();
        let excused = all.failing().filter(|probe| is_excused(snapshot, &all, probe));
        Self { snapshot, probes: all.without(&excused), excused, pools: ipam::count(snapshot) }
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

    pub fn api_is_fresh(&self) -> bool {
        self.in_cluster() && self.cluster.api.stale_since.is_none()
    }

    /// Whether the node is new, not Ready yet, and still getting its network.
    pub fn is_joining(&self) -> bool {
        let young = |created| self.taken.duration_since(created).unsigned_abs() < JOINING;
        !self.history.had_cni_config
            && self.own_node().is_some_and(|node| !node.ready && node.created.is_some_and(young))
    }

    /// Whether the failure may be blamed on its target: the API has confirmed that the target should answer,
    /// or cannot be asked.
    pub fn may_blame(&self, probe: &ProbeResult) -> bool {
        !self.api_is_fresh() || recheck(self.snapshot, probe).is_some() || self.failing_for(probe) >= RECHECK_PATIENCE
    }

    /// The probes whose target is on another machine.
    pub fn remote(&self) -> Probes<'a> {
        self.probes.filter(|probe| match &probe.id.node {
            Some(node) => *node != self.node,
            None => probe.id.kind == ApiEndpoint && !matches!(self.route_of(probe), Some(RouteLookup::Local)),
        })
    }

    pub fn route_of(&self, probe: &ProbeResult) -> Option<&'a RouteLookup> {
        self.snapshot.host.routes.get(&probe.ip()?)?.get()
    }

    /// What a broken path in this family would make fail. Outside names count, since a replica here needs the path.
    pub fn path_failures(&self, family: Family) -> Probes<'a> {
        let on_the_path = self.probes.family(family).filter(|probe| probe.id.kind != KubeProxy);
        let stalled = on_the_path.of(&[ApiEndpoint, ApiService]).because(&[Reason::NoReply]);
        on_the_path.losing().and(&stalled).and(&on_the_path.of(&[DnsUpstream]).failing())
    }

    /// Whether workloads suffer from these failures.
    pub fn hurts(&self, failures: &Probes<'a>) -> bool {
        failures.iter().any(|probe| probe.id.kind.is_essential() || (probe.id.kind == Peer && probe.ever_passed))
    }

    /// Whether this node has lost its DNS or its API path altogether, among these failures.
    pub fn loses_dns_or_api(&self, failures: &Probes<'a>) -> bool {
        let all = self.with_dependents(failures);
        let is_pods_dns = |probe: &ProbeResult| probe.ip().is_some_and(|ip| self.nameservers().contains(&ip));
        let dns = all.of(&[DnsService, DnsNameserver]).over(Protocol::Udp).filter(is_pods_dns).dead();
        // A Service with a working backend can lose a whole burst by chance.
        let no_replica_left = |probe: &ProbeResult| {
            let replicas = self.probes.of(&[DnsReplica]).over(Protocol::Udp).from(probe.id.vantage);
            !replicas.filter(|replica| replica.id.family == probe.id.family).any_passed()
        };
        dns.filter(no_replica_left).any() || all.of(&[ApiService]).over(Protocol::Tcp).dead().any()
    }

    /// Whether that node's agent has said that the fault is on its side.
    pub fn admits_fault(&self, node: &str) -> bool {
        self.probes.on_node(node).iter().any(|probe| probe.learnt == Some(Learnt::PeerAtFault))
    }

    /// These failures, and those of the probes that go through them: a Service through its endpoints, a cache
    /// through the Service, a lookup through the nameserver.
    pub fn with_dependents(&self, failures: &Probes<'a>) -> Probes<'a> {
        if failures.none() {
            return Probes::default();
        }
        let failing = self.probes.failing();
        let behind = |found: &Probes<'a>, fronts: &[_], backs: &[_]| {
            let backs = found.of(backs);
            let same_way = |front: &ProbeResult, back: &ProbeResult| {
                (front.id.vantage, front.id.family) == (back.id.vantage, back.id.family)
                    && (front.id.kind != Target || front.id.name == back.id.name)
            };
            found.and(&failing.of(fronts).filter(|front| backs.iter().any(|back| same_way(front, back))))
        };
        let mut found = behind(failures, &[DnsService], &[DnsReplica]);
        found = behind(&found, &[ApiService], &[ApiEndpoint]);
        found = behind(&found, &[Target], &[TargetEndpoint]);
        found = behind(&found, &[DnsNameserver], &[DnsService]);
        let dns = found.of(&[DnsService, DnsNameserver]).over(Protocol::Udp);
        let resolves = |probe: &ProbeResult| {
            matches!(probe.id.kind, DnsSearch | DnsUpstream | DnsZone)
                || probe.failure.as_ref().is_some_and(|failure| failure.resolving)
        };
        let cache_is_cut_off = found.of(&[DnsService]).from(Vantage::Host).any();
        let lookups = failing.filter(|probe| resolves(probe) && dns.from(probe.id.vantage).any());
        found.and(&lookups).and(&failing.of(&[DnsNameserver]).filter(|probe| cache_is_cut_off && !probe.silent()))
    }

    /// What these probes showed, each beside its twin from the other vantage.
    pub fn quote(&self, probes: &Probes<'a>) -> Vec<String> {
        words::quote(probes, &self.probes)
    }
}

/// The API's word on the probe's target, if it is newer than the failure.
fn recheck<'a>(snapshot: &'a Snapshot, probe: &ProbeResult) -> Option<&'a Recheck> {
    let recheck = snapshot.cluster.rechecks.get(&probe.ip()?)?;
    probe.failing_since.is_some_and(|since| recheck.at >= since).then_some(recheck)
}

fn is_excused(snapshot: &Snapshot, all: &Probes, probe: &ProbeResult) -> bool {
    let is_gone = || {
        probe.id.kind != ApiEndpoint
            && probe
                .ip()
                .and_then(|ip| snapshot.cluster.rechecks.get(&ip))
                .is_some_and(|recheck| !recheck.should_answer)
    };
    // The kernel still accepts connections for a frozen responder, which proves the path.
    let responder_is_frozen = || {
        matches!(probe.id.kind, Peer | PeerMtu | CanaryPod)
            && probe.ip().is_some_and(|ip| all.of(&[Peer]).to(ip).because(&[Reason::NoReply]).dead().any())
    };
    // Workloads fall back on the other family when a name has no address, or no way, in one.
    let family_is_unused = || {
        let same_target = all.of(&[Target]).filter(|other| other.id.name == probe.id.name);
        let resolved = |other: &ProbeResult| !other.failure.as_ref().is_some_and(|failure| failure.resolving);
        let better = |other: &ProbeResult| other.ever_passed || (!resolved(probe) && resolved(other));
        probe.id.kind == Target && probe.id.address.is_none() && !probe.ever_passed && same_target.iter().any(better)
    };
    probe.reason() == Some(Reason::Local) || is_gone() || responder_is_frozen() || family_is_unused()
}
