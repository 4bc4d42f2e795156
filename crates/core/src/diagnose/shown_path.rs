//! The one path that a finding shows, and the state of each hop on it.

use super::selection::Probes;
use super::suspicion::Suspicion;
use super::view::View;
use crate::analysis::path;
use crate::analysis::path::{Crossing, Path, Step};
use crate::model::{Break, Effect, Flows, Hop, HopState, Link, Observed, PathHop, ProbeResult, RouteLookup, Vantage};

pub fn of(view: &View, suspicion: &Suspicion, explained: &Probes) -> Vec<PathHop> {
    let mark = |hop: &Hop| suspicion.breaks.iter().filter(|broken| broken.hop == *hop).find_map(|broken| broken.state);
    let is_marked = |path: &Path| path.steps.iter().any(|step| mark(&step.hop).is_some());
    // A Service that loses a share has a path to each backend, and the one to show is that with the most marks.
    let is_rate = suspicion.breaks.iter().any(|broken| broken.effect == Effect::DropsSome);
    let is_shown =
        |probe: &ProbeResult| !probe.passed() || probe.slowness().is_some() || suspicion.shown_by.contains(probe);
    let ways = explained
        .iter()
        .filter(|probe| is_shown(probe))
        .flat_map(|probe| view.paths(probe).iter().map(move |path| (probe, path)));
    // The path that a workload would take says most, where it is certain that the probe took it.
    let telling = |(probe, path): &(&ProbeResult, &Path)| {
        let is_certain = view.paths(probe).len() == 1;
        let by_a_pod = probe.id.vantage == Vantage::Pod;
        let rests_on = suspicion.shown_by.contains(probe);
        let surely_crosses = |step: &Step| step.crossing == Crossing::Sure && mark(&step.hop).is_some();
        (
            is_marked(path),
            rests_on,
            is_certain,
            path.steps.iter().any(surely_crosses),
            probe.id.kind.is_essential(),
            by_a_pod,
            !probe.id.is_slow(),
            (path.steps.iter().filter(|step| is_rate && mark(&step.hop).is_some()).count(), path.steps.len()),
        )
    };
    let Some((probe, path)) = ways.max_by_key(telling) else { return Vec::new() };

    let own_class = Flows { transport: Some(path.class.transport), port: path.class.port, ..Flows::ALL };
    let flows = suspicion.breaks.first().map_or(own_class, |broken| broken.flows);
    let flows = Flows { family: Some(path.class.family), vantage: None, ..flows };
    let passes = view
        .probes
        .filter(|other| !other.silent() && Some(other.at) >= probe.failing_since && !explained.contains(other));
    let clears = |pass: &ProbeResult, hop: &Hop| {
        let paths = view.paths(pass);
        !paths.is_empty() && paths.iter().all(|path| path.crossing(hop, flows) == Some(Crossing::Sure))
    };
    let is_clear = |hop: &Hop| match hop {
        Hop::Route(ip) if matches!(view.host.routes.get(ip).and_then(Observed::get), Some(RouteLookup::Found(_))) => {
            true
        }
        _ => passes.iter().any(|pass| clears(pass, hop)),
    };
    // An answer of any kind has come all the way from the last hop.
    let answered =
        |hop: &Hop| !probe.silent() && probe.all_failed() && path.crossing(hop, Flows::ALL) == Some(Crossing::Sure);
    let last = path.steps.last().map(|step| &step.hop);
    let far_end = path.steps.iter().map(|step| &step.hop).find(|hop| is_far_end_in_doubt(view, path, hop, mark(hop)));
    let state = |hop: &Hop| match mark(hop) {
        Some(state) => state,
        None if *hop == Hop::PodNetwork && far_end.is_some() => HopState::Suspect,
        None if !is_marked(path) && answered(hop) && last == Some(hop) => HopState::Suspect,
        None if is_clear(hop) || answered(hop) => HopState::Clear,
        None if is_marked(path) => HopState::Unseen,
        None => HopState::Suspect,
    };
    let widest_flows = |hop: &Hop| {
        let hop = far_end.filter(|_| *hop == Hop::PodNetwork && mark(hop).is_none()).unwrap_or(hop);
        let breaks = suspicion.breaks.iter().filter(|broken| broken.hop == *hop);
        let Break { flows: lost, effect, .. } = *breaks.min_by_key(|broken| broken.flows.conditions())?;
        // A finding may claim the whole hop, though the other transport is seen to pass it.
        let over_another = |pass: &ProbeResult| {
            let is_sure = |way: &Path| {
                way.class.transport != path.class.transport && way.crossing(hop, lost) == Some(Crossing::Sure)
            };
            pass.passed() && pass.id.vantage == probe.id.vantage && matches!(view.paths(pass), [way] if is_sure(way))
        };
        let only = (effect != Effect::DropsSome && passes.iter().any(over_another)).then_some(path.class.transport);
        Some(Flows { transport: lost.transport.or(only), ..lost })
    };
    path::describe(view, path, state, widest_flows)
}

/// Whether the hop is a suspected far end of a tunnel whose near end may as well be at fault: that other nodes answer
/// through it says nothing of its key, range or port for this one.
fn is_far_end_in_doubt(view: &View, path: &Path, hop: &Hop, mark: Option<HopState>) -> bool {
    let tunnel = || path.last_backend().and_then(|ip| view.link_toward(ip));
    matches!(hop, Hop::FarPods(_))
        && mark == Some(HopState::Suspect)
        && !hop.far_node().is_some_and(|node| view.admits_fault(node))
        && tunnel().is_some_and(Link::is_opaque_tunnel)
}
