//! Weighs every finding, causes first, and files each symptom under the causes that explain it.

use std::time::Duration;

use super::cause::Cause;
use super::definition::Definition;
use super::findings::unexplained_failure;
use super::graph::GRAPH;
use super::life_cycle::{Presence, are_out_of_date, probes_like};
use super::one_shot::can_judge;
use super::selection::Probes;
use super::suspicion::{Hides, Suspicion};
use super::view::View;
use crate::model::{Onset, ProbeResult};

/// A cause whose own hold is longer than this lets its symptoms show meanwhile, so that real harm is not kept quiet.
const SHORT_HOLD: Duration = Duration::from_secs(15);
/// A rate of loss or a delay is named in this time.
const RATE_PATIENCE: Duration = Duration::from_secs(20);

/// The findings that nothing else explains.
pub fn causes<'a>(view: &View<'a>) -> Vec<Cause<'a>> {
    let mut causes = Vec::new();
    let last_resort = &unexplained_failure::FINDING;
    for definition in GRAPH.order.iter().filter(|definition| **definition != last_resort && can_judge(view, definition))
    {
        let mut suspicions = (definition.raise)(view);
        suspicions.retain(|suspicion| !rests_on_chance(view, definition, suspicion));
        weigh(view, definition, suspicions, &mut causes);
    }
    let is_explained =
        |probe: &ProbeResult| causes.iter().any(|cause| speaks_for_others(cause) && cause.stands_for(probe));
    let left = view.probes.filter(|probe| probe.all_failed() && probe.id.kind.is_essential() && !is_explained(probe));
    let is_due = |left: &Probes<'a>| !are_out_of_date(view, last_resort, left) && !awaits_a_rate(view, left);
    let left = Some(left).filter(is_due).unwrap_or_default();
    weigh(view, last_resort, unexplained_failure::raise_for(view, left).into_iter().collect(), &mut causes);
    hand_over(view, causes)
}

/// Whether loss or delay would explain these failures, and its own finding may yet open.
fn awaits_a_rate<'a>(view: &View<'a>, failing: &Probes<'a>) -> bool {
    let is_new = |probe: &ProbeResult| view.failing_for(probe) < RATE_PATIENCE;
    !view.mode().is_one_shot() && failing.all(is_new) && view.is_mere_chance(failing)
}

/// Whether it would call an outage what loss or delay explains. One that is open has been shown to be more.
fn rests_on_chance<'a>(view: &View<'a>, definition: &Definition, suspicion: &Suspicion<'a>) -> bool {
    let is_this = |onset: &&Onset| {
        onset.id == definition.id && onset.family == suspicion.family && onset.subject == suspicion.subject
    };
    let is_proven = view.history.onsets.iter().find(is_this).is_some_and(|onset| onset.stage.is_open())
        && !suspicion.shown_by.iter().any(|probe| probe.answered_late().is_some());
    !is_proven && !definition.is_partial(&suspicion.breaks) && view.is_mere_chance(&suspicion.shown_by)
}

/// Closes each doubted finding whose failing probes other open findings have taken over.
fn hand_over<'a>(view: &View<'a>, causes: Vec<Cause<'a>>) -> Vec<Cause<'a>> {
    let is_taken_over = |probe: &ProbeResult| {
        causes
            .iter()
            .any(|other| other.onset.stage.is_open() && other.presence == Presence::Raised && other.stands_for(probe))
    };
    let is_superseded = |cause: &Cause| {
        cause.presence == Presence::Doubted
            && probes_like(view, &cause.claim).all(is_taken_over)
            && !cause.claim.probes.iter().any(|id| view.history.awaited.contains(id))
    };
    let superseded: Vec<bool> = causes.iter().map(is_superseded).collect();
    let kept =
        |(cause, is_superseded): (Cause<'a>, bool)| if is_superseded { cause.superseded(view) } else { Some(cause) };
    causes.into_iter().zip(superseded).filter_map(kept).collect()
}

fn weigh<'a>(
    view: &View<'a>,
    definition: &'static Definition,
    suspicions: Vec<Suspicion<'a>>,
    causes: &mut Vec<Cause<'a>>,
) {
    #[cfg(feature = "disable-a-rule")]
    let suspicions = super::disabled_rule::unless_disabled(definition, suspicions);
    let is_raised =
        |onset: &Onset| suspicions.iter().any(|one| one.family == onset.family && one.subject == onset.subject);
    let silent = view.history.onsets.iter().filter(|onset| onset.id == definition.id && !is_raised(onset));
    let lingering: Vec<Cause> = silent.filter_map(|onset| Cause::lingering(view, definition, onset)).collect();
    for cause in suspicions.into_iter().map(|suspicion| Cause::raised(view, definition, suspicion)) {
        if !hide_behind(view, causes, &cause) {
            causes.push(cause);
        }
    }
    causes.extend(lingering);
}

fn speaks_for_others(cause: &Cause) -> bool {
    match cause.presence {
        Presence::Fading | Presence::Doubted => !matches!(cause.hides, Hides::Nothing),
        _ => cause.onset.stage.is_open() || cause.claim.hold <= SHORT_HOLD || cause.overrides.hold.is_some(),
    }
}

/// Files the symptom under the causes that explain it, if together they explain all of it.
fn hide_behind<'a>(view: &View<'a>, causes: &mut [Cause<'a>], symptom: &Cause<'a>) -> bool {
    let mut explaining: Vec<&mut Cause> =
        causes.iter_mut().filter(|cause| could_explain(view, cause, symptom)).collect();
    let is_explained = |probe| explaining.iter().any(|cause| cause.stands_for(probe));
    if explaining.is_empty() || !symptom.shown_by.failing().and(&symptom.shown_by.slow()).iter().all(is_explained) {
        return false;
    }
    for cause in &mut explaining {
        cause.claim.explains.insert(symptom.definition.id.into());
        if cause.presence != Presence::Fading {
            // A symptom may claim a hop for both families, and so cover a second fault in the other.
            let family = cause.onset.family;
            let is_its_own = |probe: &ProbeResult| {
                family.is_none()
                    || probe.id.family.is_none()
                    || probe.id.family == family
                    || symptom.shown_by.contains(probe)
            };
            cause.explain(&symptom.explained.filter(is_its_own));
        }
    }
    true
}

fn could_explain(view: &View, cause: &Cause, symptom: &Cause) -> bool {
    let (one, other) = (&cause.onset, &symptom.onset);
    // An open finding stays until its cause opens, so that the verdict has no gap.
    let in_force = one.stage.is_open() || (speaks_for_others(cause) && !symptom.was_open);
    // A warning never hides an outage, only the tries that met its one bad backend by chance.
    let is_chance = || symptom.shown_by.all(|probe| view.has_another_way(&cause.claim.breaks, probe));
    let is_as_grave =
        || cause.own_severity <= symptom.own_severity || cause.presence == Presence::Fading || is_chance();
    let may_hide = match cause.hides {
        Hides::All => true,
        Hides::SameSubject => one.subject == other.subject,
        Hides::Nothing => false,
    };
    let follows = || {
        if symptom.shown_by.any() {
            return symptom.shown_by.iter().any(|probe| cause.stands_for(probe))
                && GRAPH.can_explain(cause.definition, symptom.definition);
        }
        // With no probe to tie the two together, only a direct symptom in the same place counts.
        let same_family = one.family.is_none() || other.family.is_none() || one.family == other.family;
        let same_subject = one.subject.is_empty() || other.subject.is_empty() || one.subject == other.subject;
        cause.presence != Presence::Fading
            && cause.definition.causes.contains(&symptom.definition)
            && same_family
            && same_subject
            && symptom.explained.failing().iter().all(|probe| cause.stands_for(probe))
    };
    may_hide && in_force && follows() && is_as_grave()
}
