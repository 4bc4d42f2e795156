//! What the agent has yet to find out, so that a gate does not pass on a verdict that rests on too little.

use std::collections::BTreeSet;
use std::time::Duration;

use super::cause::Cause;
use super::findings::{canary_missing, check_blind};
use super::overrides;
use super::view::View;
use crate::model::ProbeKind::{CanaryService, Target};
use crate::model::{Canary, Observed, Pending, ProbeId, ProbeResult, Protocol};

/// A failure that has raised no finding in this time is one that healthy clusters have too. A probe that has lost a
/// packet is sent in bursts for as long, so lasting loss shows again within it.
const UNSETTLED: Duration = Duration::from_secs(20);

pub fn report(view: &View, causes: &[Cause]) -> Option<Pending> {
    if view.mode().is_one_shot() {
        return None;
    }
    let is_named =
        |probe: &ProbeResult| causes.iter().any(|cause| cause.onset.stage.is_open() && cause.stands_for(probe));
    let unnamed = view.probes.filter(|probe| !probe.id.kind.is_informational() && !is_named(probe));
    let just_failed = unnamed.iter().filter(|probe| probe.all_failed() && view.failing_for(probe) < UNSETTLED);
    let suspected = causes.iter().filter(|cause| cause.is_suspected() && !cause.overrides.ignore);
    let suspicions: BTreeSet<&str> =
        suspected.map(|cause| cause.definition.id).chain(just_failed.map(|probe| probe.id.kind.into())).collect();
    let has_lost = |probe: &ProbeResult| {
        probe.id.protocol == Protocol::Udp
            && !probe.all_failed()
            && probe.recent.iter().any(|run| run.failed > 0 && view.age(run.at) < UNSETTLED)
    };
    let lacks_peers = match &view.cluster.peers {
        Observed::NotApplicable(_) => false,
        peers => view.settings.mesh_port.is_some() && peers.items().is_empty(),
    };
    Some(Pending {
        probes: never_run(view).into_iter().map(String::from).collect(),
        suspicions: suspicions.into_iter().map(String::from).collect(),
        loss: unnamed.iter().any(has_lost),
        peers: view.in_cluster() && lacks_peers,
    })
}

fn never_run(view: &View) -> BTreeSet<&'static str> {
    // Peers and replicas come and go by rotation, so some single probe is often new.
    let is_alike = |one: &ProbeId, other: &ProbeId| {
        (one.kind, one.vantage, one.family, one.protocol) == (other.kind, other.vantage, other.family, other.protocol)
            && (one.kind != Target || one.name == other.name)
    };
    let results = &view.snapshot.probes;
    let awaited = view.history.awaited.iter().filter(|id| !results.iter().any(|probe| is_alike(id, &probe.id)));
    let mut kinds: BTreeSet<&str> = awaited.map(|id| id.kind.into()).collect();

    let is_ignored = |id: &str| overrides::of(view, id).ignore;
    if !is_ignored(check_blind::FINDING.id) {
        kinds.extend(view.unsent().iter().map(|probe| <&str>::from(probe.id.kind)));
    }
    if view.in_cluster() && matches!(view.canary, Canary::Absent { .. }) && !is_ignored(canary_missing::FINDING.id) {
        kinds.insert("canary");
    }
    // Its Service is not even planned until kube-proxy has had time to point it at a new canary.
    let is_new = view.canary.pod().is_some_and(|canary| canary.age_seconds < UNSETTLED.as_secs());
    if is_new && view.canary_service().is_some() && !results.iter().any(|probe| probe.id.kind == CanaryService) {
        kinds.insert(CanaryService.into());
    }
    kinds
}
