//! Whether each address family carries traffic, and which failures set one family apart from the other.

use super::cause::Cause;
use super::life_cycle::Presence;
use super::selection::Probes;
use super::view::View;
use crate::model::ProbeKind::*;
use crate::model::{Check, Effect, Family, Flows, Hop, ProbeResult, Vantage};

/// `None` where no probe tells.
pub fn is_carried(view: &View, causes: &[Cause], family: Family) -> Option<bool> {
    if !view.expected_families().contains(&family) {
        return None;
    }
    if causes.iter().any(|cause| cause.onset.stage.is_open() && shuts_in_unseen(view, cause, family)) {
        return Some(false);
    }
    let probes = witnesses(view, family);
    // The mesh's port may never have been open.
    let should_pass = |probe: &ProbeResult| probe.ever_passed || probe.id.kind.is_essential();
    let is_lost = || probes.filter(should_pass).any() || lost_alone(view, family).any();
    if probes.reached().any() { Some(true) } else { is_lost().then_some(false) }
}

/// The probes of a family that carries no traffic, if the same ones get through in the other.
pub fn lost_alone<'a>(view: &View<'a>, family: Family) -> Probes<'a> {
    if view.expected_families().len() < Family::ALL.len() {
        return Probes::default();
    }
    let lost = witnesses(view, family);
    // Families differ in what is probed, so a fault of both can leave some probe of one passing.
    let is_alike = |one: &ProbeResult, other: &ProbeResult| {
        (one.id.kind, one.id.vantage, one.id.protocol) == (other.id.kind, other.id.vantage, other.id.protocol)
            && one.id.node == other.id.node
    };
    let passes_in_the_other = |probe: &ProbeResult| {
        let twins = view.probes.filter(|other| other.id.family != Some(family) && is_alike(probe, other));
        twins.reached().iter().any(|twin| Some(twin.at) >= probe.failing_since)
    };
    if lost.all_silent() && lost.iter().any(passes_in_the_other) { lost } else { Probes::default() }
}

/// Whatever stops one family while the other works also affects the dualstack check.
pub fn mark_causes<'a>(view: &View<'a>, causes: &mut [Cause<'a>]) {
    for (family, other) in [(Family::Ipv4, Family::Ipv6), (Family::Ipv6, Family::Ipv4)] {
        let lost = lost_alone(view, family);
        let is_shut_in = |family| causes.iter().any(|cause| shuts_in_unseen(view, cause, family));
        let is_shut_in_alone =
            is_shut_in(family) && !is_shut_in(other) && is_carried(view, causes, other) == Some(true);
        for cause in causes.iter_mut().filter(|cause| cause.presence == Presence::Raised) {
            if lost.iter().any(|probe| cause.stands_for(probe))
                || (is_shut_in_alone && shuts_in_unseen(view, cause, family))
            {
                cause.claim.checks.insert(Check::Dualstack);
            }
        }
    }
}

/// The probes that stand for workloads' traffic: those to other nodes' pods, or else all that there are.
fn witnesses<'a>(view: &View<'a>, family: Family) -> Probes<'a> {
    let between_nodes = between_nodes(view, family);
    let own = || view.probes.family(family).from(vantage(view)).filter(|probe| probe.id.kind.is_essential());
    if between_nodes.any() { between_nodes } else { own().filter(|probe| !is_anothers_fault(view, probe)) }
}

fn between_nodes<'a>(view: &View<'a>, family: Family) -> Probes<'a> {
    let probes = view.remote().family(family).from(vantage(view)).of(&[Peer, DnsReplica]);
    probes.filter(|probe| !is_anothers_fault(view, probe))
}

fn is_anothers_fault(view: &View, probe: &ProbeResult) -> bool {
    probe.silent() && probe.id.node.as_deref().is_some_and(|node| view.admits_fault(node))
}

fn vantage(view: &View) -> Vantage {
    if view.canary.pod().is_some() { Vantage::Pod } else { view.own_vantage() }
}

/// Whether the node's own state shows that no pod's packet can leave, where no pod's probe tries to.
fn shuts_in_unseen(view: &View, cause: &Cause, family: Family) -> bool {
    let stops_all = |hop: &Hop, flows: Flows| *hop == Hop::Forwarding && flows == family.into();
    cause.presence == Presence::Raised
        && !cause.claim.from_probes
        && cause.claim.breaks.iter().any(|it| it.effect == Effect::Drops && stops_all(&it.hop, it.flows))
        && between_nodes(view, family).from(Vantage::Pod).none()
}
