//! Which probes are worth a trace.

use std::collections::BTreeSet;

use crate::diagnose::cause::Cause;
use crate::diagnose::life_cycle::Presence;
use crate::model::{Aim, ProbeId, ProbeKind, ProbeResult, Reason};

const MOST_OF_A_FINDING: usize = 8;
const MOST: usize = 16;

#[derive(Debug, Clone, Default)]
pub struct TraceNeeds {
    /// The next trace's.
    pub chosen: Vec<ProbeId>,
    /// Those of them that fail every time, and not by the choice of a backend. When they change, the fault has.
    pub lasting: BTreeSet<ProbeId>,
    /// Those that lose a share of their packets.
    pub lossy: BTreeSet<ProbeId>,
    /// All whose earlier traces still matter.
    pub kept: BTreeSet<ProbeId>,
}

pub fn needs(causes: &[Cause]) -> TraceNeeds {
    let mut needs = TraceNeeds::default();
    let mut ranked: Vec<(usize, &ProbeResult)> = Vec::new();
    let is_traced = |cause: &&Cause| {
        cause.presence == Presence::Raised && !cause.overrides.ignore && cause.definition.traced.is_some()
    };
    for cause in causes.iter().filter(is_traced) {
        let probes =
            cause.shown_by.filter(|probe| is_traceable(probe) && (cause.definition.is_rate || !probe.passed()));
        let ids = || probes.iter().map(|probe| probe.id.clone());
        needs.kept.extend(ids());
        needs.lossy.extend(ids().filter(|_| cause.definition.is_rate));
        // One of each sort says more than several of one, and a probe that always fails more than one that may not.
        let sort = |probe: &ProbeResult| (probe.id.kind, probe.id.vantage, probe.id.protocol);
        let mut own: Vec<(usize, &ProbeResult)> = Vec::new();
        for probe in probes.iter() {
            own.push((own.iter().filter(|(_, other)| sort(other) == sort(probe)).count(), probe));
        }
        own.sort_by_key(|(turn, probe)| (*turn, !probe.all_failed()));
        ranked.extend(own.into_iter().map(|(_, probe)| probe).take(MOST_OF_A_FINDING).enumerate());
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    for (_, probe) in ranked.into_iter().take(MOST) {
        if probe.all_failed() && probe.id.kind.traits().aim != Aim::ClusterIp && !needs.lossy.contains(&probe.id) {
            needs.lasting.insert(probe.id.clone());
        }
        needs.chosen.push(probe.id.clone());
    }
    needs
}

/// A server that answers with an error has been reached, and a lookup of a name has no packet of its own to follow.
fn is_traceable(probe: &ProbeResult) -> bool {
    let is_resolving = probe.failure.as_ref().is_some_and(|failure| failure.resolving);
    let has_a_packet = match probe.id.kind.traits().aim {
        Aim::ClusterName | Aim::OutsideName => false,
        Aim::Loopback => probe.id.kind == ProbeKind::HostPort,
        _ => !is_resolving,
    };
    has_a_packet && !matches!(probe.reason(), Some(Reason::Local | Reason::Status))
}
