//! Whether an agent's finding lies on a workload's connection, or on the lookup before it.

use std::mem::discriminant;
use std::net::IpAddr;

use crate::analysis::path::{Connection, Crossing, End, Path, Step, Way, query_ways};
use crate::diagnose::{Affects, Definition, Extent, definition};
use crate::model::{
    Break, Check, DNS_PORT, Family, Finding, Flows, Hop, HopState, Machine, Owner, ProbeKind, ROOT_NAMESERVERS, Report,
    Severity, Topology,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    /// The way crosses only some of the suspected hops, or hops that are merely like the broken ones.
    Possible,
    Certain,
}

use Certainty::{Certain, Possible};

/// For alternatives, of which a connection takes one.
pub fn across(ways: impl IntoIterator<Item = Option<Certainty>>) -> Option<Certainty> {
    ways.into_iter().reduce(|one, other| if one == other { one } else { Some(Possible) }).flatten()
}

/// One finding of one node's report.
pub struct Impact<'a> {
    node: &'a str,
    report: &'a Report,
    finding: &'a Finding,
    definition: Option<&'static Definition>,
}

impl<'a> Impact<'a> {
    pub fn of(node: &'a str, report: &'a Report, finding: &'a Finding) -> Self {
        Self { node, report, finding, definition: definition(&finding.id) }
    }

    /// Whether a connection that meets it fails.
    pub fn blocks(&self) -> bool {
        match self.extent() {
            Extent::BySeverity | Extent::Partial => self.finding.severity == Severity::Critical,
            Extent::Total => true,
            Extent::Delay => false,
        }
    }

    /// Whether a connection can open and still suffer from it.
    pub fn is_partial(&self) -> bool {
        matches!(self.extent(), Extent::Partial | Extent::Delay)
    }

    pub fn on_connection(&self, connection: &Connection) -> Option<Certainty> {
        let Connection { client, backend, front, entry_node, family, is_to_the_api, .. } = *connection;
        let is_here = |end: End| end.node == Some(self.node);
        let is_affected = match self.affects() {
            Affects::Nothing | Affects::OutsideNames => return None,
            _ if !self.is_in(family) => return None,
            Affects::Breaks => false,
            Affects::Services => front.is_some() && entry_node.or(client.node) == Some(self.node),
            Affects::ApiServer => is_here(client) && is_to_the_api,
            Affects::Ingress => is_here(backend) && backend.on_pod_network && !is_here(client),
            Affects::Egress => is_here(client) && client.on_pod_network && backend.is_outside(),
            Affects::Everything => true,
        };
        let traced = self.report.topology.as_ref().and_then(|topology| {
            // Its probes say nothing of other traffic, whichever hops they suspect.
            let is_spared = self.is_about_dns() && connection.port != DNS_PORT;
            self.on_way(&connection.way_on(self.node, topology), topology).filter(|_| !is_spared)
        });
        let unplaced = self.is_unplaced() && !self.is_about_dns();
        // What arrives is seen only at the mesh's port, and a firewall may admit others.
        let most = if self.affects() == Affects::Ingress { Possible } else { Certain };
        traced.max(self.by_definition().filter(|_| is_affected).min(Some(most))).max(unplaced.then_some(Possible))
    }

    /// For a client on this node that asks cluster DNS. `outside_name` is the name, if it is not the cluster's.
    pub fn on_lookup(&self, client: End, outside_name: Option<&str>) -> Option<Certainty> {
        let is_affected = match self.affects() {
            Affects::Nothing => return None,
            Affects::OutsideNames => outside_name.is_some(),
            _ => self.is_about_dns() && self.finding.breaks.is_empty(),
        };
        let traced = self.report.topology.as_ref().and_then(|topology| {
            let ways = query_ways(client, outside_name.is_some(), topology);
            let met = across(ways.iter().map(|way| self.on_way(way, topology)));
            // A finding about DNS has already weighed how many of the ways must fail.
            met.map(|certainty| if self.is_about_dns() { Certain } else { certainty })
        });
        let found = traced.max(self.by_definition().filter(|_| is_affected));
        let found = found.max((self.is_unplaced() && !self.is_about_dns()).then_some(Possible));
        let is_upstream = |broken: &Break| broken.hop == Hop::Upstream && broken.state.is_some();
        match outside_name.filter(|_| self.finding.breaks.iter().any(is_upstream)) {
            Some(name) => found.min(self.upstream_fails_for(name)),
            None => found,
        }
    }

    fn affects(&self) -> Affects {
        self.definition.map_or(Affects::Breaks, |definition| definition.affects)
    }

    fn extent(&self) -> Extent {
        self.definition.map_or(Extent::BySeverity, |definition| definition.extent)
    }

    fn is_about_dns(&self) -> bool {
        self.definition.is_some_and(|definition| definition.checks == [Check::Dns])
    }

    fn is_in(&self, family: Family) -> bool {
        self.finding.family.is_empty() || self.finding.family == family.label()
    }

    /// How far to trust [`Affects`]. Marked breaks tell better, and a report without a topology may have hidden them.
    fn by_definition(&self) -> Option<Certainty> {
        let has_no_marks = self.finding.breaks.iter().all(|broken| broken.state.is_none());
        has_no_marks.then_some(if self.report.topology.is_some() { Certain } else { Possible })
    }

    /// It may harm traffic, and nothing says where.
    fn is_unplaced(&self) -> bool {
        let is_silent = self.finding.severity == Severity::Critical && self.finding.breaks.is_empty();
        self.affects() == Affects::Breaks && (is_silent || self.report.topology.is_none())
    }

    /// A name that fails may be dead itself, so it takes the root or several names to speak for all.
    fn upstream_fails_for(&self, name: &str) -> Option<Certainty> {
        let asked = self.report.probes.iter().filter(|probe| probe.probe == ProbeKind::DnsUpstream && probe.sent > 0);
        let (dead, alive): (Vec<_>, Vec<_>) = asked.partition(|probe| probe.failed == probe.sent);
        let is_same = |other: &str| other.trim_end_matches('.').eq_ignore_ascii_case(name.trim_end_matches('.'));
        let answering = || alive.iter().filter(|probe| dead.iter().all(|other| other.target != probe.target));
        let is_one_name = dead.iter().all(|probe| probe.target == dead[0].target);
        match dead.first() {
            _ if dead.iter().any(|probe| is_same(&probe.target)) => Some(Certain),
            None => Some(Possible),
            _ if answering().any(|probe| probe.failed == 0 && (is_one_name || is_same(&probe.target))) => None,
            // The names that answer may be in a zone with a resolver of its own.
            _ if answering().next().is_some() => Some(Possible),
            Some(first) if first.target == ROOT_NAMESERVERS => Some(Certain),
            Some(_) => Some(if is_one_name { Possible } else { Certain }),
        }
    }

    fn on_way(&self, way: &Way, topology: &Topology) -> Option<Certainty> {
        let family = way.paths.first().map(|path| path.class.family).filter(|family| self.is_in(*family))?;
        let marked = |state| {
            let breaks = self.finding.breaks.iter().filter(move |broken| broken.state == state);
            breaks.filter(move |broken| broken.flows.family.is_none_or(|own| own == family))
        };
        let met = |broken: &Break| {
            let steps = way.paths.iter().flat_map(|path| path.steps.iter().map(move |step| (path, step)));
            let at = |(path, step): (&Path, &Step)| {
                self.likeness(&broken.hop, &step.hop, way, topology).min(harm(broken, path, step))
            };
            steps.filter_map(at).max()
        };
        // The fault is at one of the suspected kinds of hop. Those of one kind are each a place of their own.
        let suspects = || marked(Some(HopState::Suspect));
        let of_its_kind = |one: &Break| {
            suspects().filter(|other| discriminant(&other.hop) == discriminant(&one.hop)).filter_map(met).max()
        };
        let broken = marked(Some(HopState::Broken)).filter_map(met).max();
        broken.max(across(suspects().map(of_its_kind))).max(marked(None).find_map(met).map(|_| Possible))
    }

    /// How surely a break at one hop is a break at another. The probes only sample each owner's addresses.
    fn likeness(&self, broken: &Hop, crossed: &Hop, way: &Way, topology: &Topology) -> Option<Certainty> {
        let owner_of = |ip: &IpAddr| match way.owners.iter().find(|(known, _)| known == ip) {
            _ if ip.is_unspecified() => Some(&Owner::Outside),
            Some((_, owner)) => Some(owner),
            None => topology.probed.get(ip),
        };
        let (sample, ip, hop): (_, _, fn(IpAddr) -> Hop) = match (broken, crossed) {
            // That is the canary, and other pods may be sound.
            (Hop::Pod, Hop::Pod) => return Some(Possible),
            _ if broken == crossed => return Some(Certain),
            (Hop::Network(Machine::At(sample)), Hop::Network(Machine::At(ip))) => {
                let outside = Some(&Owner::Outside);
                return (topology.probed.get(sample) == outside && owner_of(ip) == outside).then_some(Possible);
            }
            (Hop::Route(sample), Hop::Route(ip)) => (sample, ip, Hop::Route),
            (Hop::ServiceNat(sample), Hop::ServiceNat(ip)) => (sample, ip, Hop::ServiceNat),
            _ => return None,
        };
        let owner = if matches!(crossed, Hop::ServiceNat(_)) { &Owner::Service } else { owner_of(ip)? };
        // A probed address has spoken for itself.
        if topology.probed.get(ip) == Some(owner) || Family::of(*sample) != Family::of(*ip) {
            return None;
        }
        let probed = || topology.probed.iter().filter(|(other, _)| Family::of(**other) == Family::of(*ip));
        let is_broken = |(ip, _): (&IpAddr, &Owner)| self.finding.breaks.iter().any(|broken| broken.hop == hop(*ip));
        let is_own_pod = |owner: &Owner| matches!(owner, Owner::PodOn(node) if node == self.node);
        if owner_of(sample) == Some(owner) {
            // Without a bridge each pod has a route of its own, and so may anything outside.
            let share_a_fate = *owner != Owner::Outside && (topology.bridge || !is_own_pod(owner));
            let all_fail = probed().filter(|(_, other)| *other == owner).all(is_broken);
            return Some(if share_a_fate && all_fail { Certain } else { Possible });
        }
        // In a large cluster only some nodes are probed.
        let is_alike = |other: &Owner| discriminant(other) == discriminant(owner) && !is_own_pod(other);
        let is_unprobed = is_alike(owner) && probed().all(|(_, other)| other != owner);
        let all_fail = probed().filter(|(_, other)| is_alike(other)).all(is_broken);
        (is_unprobed && owner_of(sample).is_some_and(is_alike) && all_fail).then_some(Possible)
    }
}

/// Whether the packets at this step are among those that the break harms.
fn harm(broken: &Break, path: &Path, step: &Step) -> Option<Certainty> {
    if path.is_among(step, broken.flows) {
        // A pass would not clear the bridge's netfilter, but without it the reply is never translated.
        let is_sure = step.crossing == Crossing::Sure || matches!(step.hop, Hop::BridgeNetfilter | Hop::Upstream);
        return Some(if is_sure { Certain } else { Possible });
    }
    // A firewall that is seen to stop one port may stop others that no probe tries.
    let is_on_the_way = !matches!(broken.hop, Hop::Backend(_)) && broken.flows.port != Some(DNS_PORT);
    let is_untried = path.class.port != Some(DNS_PORT);
    (is_on_the_way && is_untried && path.is_among(step, Flows { port: None, ..broken.flows })).then_some(Possible)
}
