//! Where packets stop, by the probes alone. Each finding says which of these stops it takes.

use super::definition::Definition;
use super::findings;
use super::selection::Probes;
use super::view::View;
use crate::analysis::path;
use crate::analysis::path::{Candidate, PathObservation};
use crate::model::ProbeKind::*;
use crate::model::{Aim, Break, Effect, Family, Flows, Hop, ProbeResult, Reason, Vantage};

/// One fault that the probes have located.
#[derive(Debug, Clone)]
pub struct Stop<'a> {
    /// The id of the finding that reports it.
    taken_by: Option<&'static str>,
    pub family: Family,
    /// The likeliest of the hops that explain the probes equally well.
    pub hop: Hop,
    pub flows: Flows,
    /// All of those hops, with the flows that each would have to drop, the widest first.
    pub candidates: Vec<Candidate>,
    pub probes: Probes<'a>,
}

/// Which stops a finding reports. No two findings take the same stop by the same sort of test.
#[derive(Clone, Copy)]
pub enum Takes {
    Nothing,
    /// By where packets are lost.
    ByHop(fn(&View, &Stop) -> bool),
    /// By which probes are lost, wherever that is. This says more, so it goes before `ByHop`.
    ByProbes(fn(&View, &Stop) -> bool),
}

impl Stop<'_> {
    pub fn is_taken_by(&self, finding: &Definition) -> bool {
        self.taken_by == Some(finding.id)
    }

    /// Whether the mesh's probes are among the lost: those of other nodes' agents from the host, or their canaries
    /// from a pod.
    pub fn loses_peers_from(&self, vantage: Vantage) -> bool {
        self.probes.of(&[Peer]).from(vantage).any()
    }

    /// Whether its hop lies on the way that all traffic takes out of this node, or into it.
    pub fn is_on_this_node(&self) -> bool {
        use Hop::*;
        matches!(self.hop, Pod | Bridge | Host | Input | Firewall | Forwarding | ServiceNat(_) | Route(_) | Uplink)
    }

    /// Whether only the mesh's port is lost. A filter of that port may be anywhere, whichever hop is likeliest.
    pub fn is_of_the_mesh_port(&self) -> bool {
        self.is_on_this_node()
            && self.flows.port.is_some()
            && self.probes.all(|probe| matches!(probe.id.kind, Peer | CanaryPod))
    }

    /// The candidates that need no more conditions than the likeliest.
    pub fn equals(&self) -> impl Iterator<Item = &Candidate> {
        let most = self.flows.conditions();
        self.candidates.iter().filter(move |candidate| candidate.flows.conditions() <= most)
    }

    pub fn breaks(&self) -> impl Iterator<Item = Break> {
        // Nothing but the probes shows the fault, so a stray pass must not rule it out.
        self.equals().map(|candidate| candidate.hop.clone().has(Effect::DropsAtTimes, candidate.flows))
    }

    /// The other node that would explain these probes as well, if there is one.
    pub fn could_be_far_node(&self) -> Option<&str> {
        self.candidates.iter().find_map(|candidate| candidate.hop.far_node())
    }

    pub fn could_be(&self, hop: &Hop) -> bool {
        self.equals().any(|candidate| candidate.hop == *hop)
    }

    /// Such as " over UDP", where only one transport is lost.
    pub fn over(&self) -> String {
        self.flows
            .transport
            .map(|transport| format!(" over {}", transport.to_string().to_uppercase()))
            .unwrap_or_default()
    }
}

impl<'a> View<'a> {
    /// Those that this finding takes.
    pub fn stops(&self, finding: &Definition, family: Family) -> impl Iterator<Item = &Stop<'a>> {
        self.all_stops().iter().filter(move |stop| stop.is_taken_by(finding) && stop.family == family)
    }

    pub fn stop_of(&self, probe: &ProbeResult) -> Option<&Stop<'a>> {
        self.all_stops().iter().find(|stop| stop.probes.contains(probe))
    }

    pub fn all_stops(&self) -> &[Stop<'a>] {
        self.stops.get_or_init(|| Family::ALL.into_iter().flat_map(|family| locate(self, family)).collect())
    }
}

fn locate<'a>(view: &View<'a>, family: Family) -> Vec<Stop<'a>> {
    // A single try may meet a bad backend by chance, and the user's own targets may simply be down.
    let tells = |probe: &ProbeResult| {
        probe.id.family == Some(family)
            && !probe.id.is_slow()
            && matches!(
                probe.id.kind.traits().aim,
                Aim::Pod | Aim::Machine | Aim::Peer | Aim::ClusterIp | Aim::Nameserver
            )
    };
    if !view.probes.iter().any(|probe| probe.all_failed() && tells(probe)) {
        return Vec::new();
    }
    let probes = view.probes.filter(tells);
    let seen: Vec<&ProbeResult> = probes.iter().collect();
    let observations: Vec<PathObservation> = seen.iter().map(|probe| observation(view, &probes, probe)).collect();
    let stop = |suspect: path::Suspect| {
        let probes: Probes = suspect.lost.iter().map(|index| seen[*index]).collect();
        let Candidate { hop, flows } = likeliest(view, &suspect.candidates)?.clone();
        let stop = Stop { taken_by: None, family, hop, flows, candidates: suspect.candidates, probes };
        Some(Stop { taken_by: taker(view, &stop), ..stop })
    };
    path::locate(&observations).into_iter().filter_map(stop).collect()
}

fn observation<'v>(view: &'v View, all: &Probes, probe: &ProbeResult) -> PathObservation<'v> {
    let is_refused = probe.reason() == Some(Reason::Refused);
    let same_address = || all.filter(|other| other.ip() == probe.ip());
    let (arrived, lost) = match (probe.id.kind, probe.id.vantage) {
        _ if !probe.all_failed() => (true, false),
        (DnsReplica, _) if probe.reason() == Some(Reason::NoReply) => (true, true),
        _ if !probe.silent() => (true, false),
        // An agent that restarts refuses, and some networks have never let the mesh's port through between hosts.
        (Peer, Vantage::Host) => (false, !is_refused && all.of(&[Peer]).from(Vantage::Host).ever_passed()),
        // A closed port refuses. So does a firewall, but then it refuses DNS too, or only one of the vantages.
        (ReplicaPod, _)
            if same_address().of(&[ReplicaPod]).all(|other| other.reason() == Some(Reason::Refused))
                && all.of(&[DnsService, DnsReplica]).because(&[Reason::Refused]).none() =>
        {
            (true, false)
        }
        (ReplicaPod, vantage) => (false, same_address().of(&[DnsReplica]).from(vantage).all_silent()),
        (TargetEndpoint, _) => (false, !is_refused),
        _ => (false, true),
    };
    // What a restarting agent answered a moment ago still tells of a loss that had begun by then.
    let before_its_restart = probe.last_passed.filter(|_| probe.id.kind == Peer && is_refused && !lost);
    PathObservation {
        paths: view.paths(probe),
        arrived_at: arrived.then_some(probe.at).or(before_its_restart),
        lost_since: probe.failing_since.filter(|_| lost),
        lost_in_a_row: probe.lost_in_a_row,
    }
}

/// Another node's own word settles it. Otherwise the hop that claims least, among those that drop the most flows.
fn likeliest<'c>(view: &View, candidates: &'c [Candidate]) -> Option<&'c Candidate> {
    let is_admitted = |candidate: &&Candidate| {
        matches!(candidate.hop, Hop::FarPods(_)) && candidate.hop.far_node().is_some_and(|node| view.admits_fault(node))
    };
    let claims = |candidate: &&Candidate| match candidate.hop {
        Hop::Hairpin => 0,
        Hop::Backend(_) => 1,
        Hop::Input | Hop::FarHost(_) | Hop::BridgeNetfilter => 2,
        Hop::Firewall => 3,
        Hop::Forwarding | Hop::ServiceNat(_) => 4,
        Hop::FarPods(_) => 5,
        Hop::PodNetwork => 6,
        Hop::Network(_) => 7,
        Hop::Uplink => 8,
        Hop::Bridge => 9,
        Hop::Pod | Hop::Host | Hop::Route(_) | Hop::Upstream => 10,
    };
    let widest = candidates.iter().min_by_key(|candidate| (candidate.flows.conditions(), claims(candidate)));
    candidates.iter().find(is_admitted).or(widest)
}

fn taker(view: &View, stop: &Stop) -> Option<&'static str> {
    if stop.probes.all(|probe| probe.id.kind.is_informational()) {
        return None;
    }
    let sole = |takes_it: &dyn Fn(Takes) -> bool| {
        let mut takers = findings::ALL.iter().filter(|finding| takes_it(finding.takes)).map(|finding| finding.id);
        let first = takers.next();
        debug_assert_eq!(takers.next(), None, "{first:?} takes this stop too: {stop:?}");
        first
    };
    sole(&|takes| matches!(takes, Takes::ByProbes(test) if test(view, stop)))
        .or_else(|| sole(&|takes| matches!(takes, Takes::ByHop(test) if test(view, stop))))
}
