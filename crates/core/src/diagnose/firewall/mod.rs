//! What the inspector's traces add to findings: the rule that drops or diverts their probes, or that none does.

mod advice;
mod culprit;
mod needs;
mod observations;
mod opening;
mod shut_out;

pub use advice::advise;
pub use culprit::{Culprit, by_owner, distinct, protocol_name};
pub use needs::{TraceNeeds, needs};
pub use shut_out::{ShutOut, pods_shut_out};

use super::definition::Definition;
use super::suspicion::Suspicion;
use super::view::View;
use crate::model::{
    Aim, Fact, Family, FirewallRule, Headline, Hook, Journey, NextStep, Note, ProbeResult, Vantage, step,
};
use crate::prose::list;

/// How a finding's summary takes the news of a rule.
#[derive(Clone, Copy, PartialEq)]
pub enum SummaryEdit {
    /// It says where packets are lost, which stays true.
    Added,
    /// It guessed at a cause, and now says which probes are dropped.
    Replaced,
    /// The same, where that is pods' traffic at large.
    ReplacedForPods,
}

/// The end of a finding's advice where the inspector is off.
pub fn hint(view: &View, definition: &Definition) -> Option<NextStep> {
    let would_help = view.inspection.is_none() && !view.mode().runs_as_user();
    (would_help && definition.blames_the_firewall)
        .then(|| step("With the chart's inspector.enabled, nodenet names the rule."))
}

type Traced<'a> = (&'a ProbeResult, &'a [Journey]);

/// One that was made since the probe began to fail. A rate of loss has no such moment.
fn current_trace<'a>(view: &View<'a>, probe: &ProbeResult, is_rate: bool) -> Option<&'a [Journey]> {
    let trace = view.snapshot.inspection.as_ref()?.probes.iter().find(|trace| trace.id == probe.id)?;
    let is_current = is_rate || probe.failing_since.is_some_and(|since| trace.at >= since);
    (is_current && !trace.journeys.is_empty()).then_some(&trace.journeys[..])
}

/// Whether its trace shows NAT sending it where it was not meant to go.
pub fn is_sent_astray(view: &View, probe: &ProbeResult) -> bool {
    let mut destinations = current_trace(view, probe, false).into_iter().flatten().filter_map(|it| it.sent_to);
    destinations.any(|to| !culprit::is_meant_for(view, probe, to))
}

/// Adds what the traces of its probes show.
pub fn explain<'a>(view: &View<'a>, definition: &Definition, suspicion: &mut Suspicion<'a>) {
    let (Some(seen), Some(edit)) = (&view.snapshot.inspection, definition.traced) else { return };
    let trace_of = |probe: &'a ProbeResult| Some((probe, current_trace(view, probe, definition.is_rate)?));
    let traced: Vec<Traced> = suspicion.shown_by.iter().filter_map(trace_of).collect();
    let culprits_of = |(probe, journeys): &Traced<'a>| -> Vec<Culprit<'a>> {
        journeys.iter().filter_map(|journey| Culprit::of_probe(view, probe, journey)).collect()
    };
    let mut culprits: Vec<Culprit> = traced.iter().flat_map(culprits_of).collect();
    if culprits.is_empty() {
        let facts = observations::without_a_rule(view, &traced, &seen.legacy_tables);
        return lead_with(suspicion, facts);
    }

    // A firewall that has always dropped one probe of many does not explain why the others fail now.
    let stopped = traced.iter().filter(|traced| !culprits_of(traced).is_empty()).count();
    let is_the_cause = stopped * 2 >= traced.len() && !culprits.iter().all(|it| meets_a_lost_packet(it, suspicion));
    if definition.is_rate || is_the_cause {
        suspicion.summary = summary(&suspicion.summary, edit, &culprits, &traced);
        let began = traced.iter().filter_map(|(probe, _)| probe.failing_since).min();
        let families: Vec<Family> = culprits.iter().map(Culprit::family).collect();
        let arrivals = seen.arrivals.iter().filter(|_| began.is_some_and(|began| seen.arrivals_at >= began));
        culprits.extend(arrivals.filter_map(Culprit::stopping).filter(|one| families.contains(&one.family())));
        // What else was said beside the probes were guesses.
        suspicion.facts.retain(|fact| matches!(fact, Fact::Probe(_)));
        let (steps, caveats) = advise(view, &culprits);
        suspicion.advice = steps.into_iter().collect();
        suspicion.facts.extend(caveats.into_iter().map(Fact::Probe));
    }
    let named = distinct(&culprits);
    lead_with(suspicion, named.iter().map(Culprit::sentence).collect());
    suspicion.firewall = named.iter().map(|culprit| culprit.rule.clone()).collect();
}

/// Whether the packet came to FORWARD with its ClusterIP untranslated, and the host, which never passes that chain,
/// cannot reach it either.
fn meets_a_lost_packet(culprit: &Culprit, suspicion: &Suspicion) -> bool {
    let lost =
        suspicion.shown_by.from(Vantage::Host).dead().filter(|probe| probe.id.kind.traits().aim == Aim::ClusterIp);
    culprit.blockage.is_some_and(|it| it.hook == Hook::Forward && lost.to(it.packet.destination).any())
}

fn lead_with(suspicion: &mut Suspicion, facts: Vec<String>) {
    suspicion.facts.splice(..0, facts.into_iter().map(Fact::Probe));
}

fn summary(before: &Headline, edit: SummaryEdit, culprits: &[Culprit], traced: &[Traced]) -> Headline {
    let verb = if culprits.iter().all(|culprit| culprit.blockage.is_none()) { "diverted" } else { "dropped" };
    let how = format!("{verb} on this node, {}", by_owner(culprits));
    let is_input = |culprit: &Culprit| culprit.blockage.is_some_and(|blockage| blockage.hook == Hook::Input);
    match edit {
        SummaryEdit::ReplacedForPods if culprits.iter().all(is_input) => {
            format!("Pods' new connections to this node's own addresses are {how}.").into()
        }
        SummaryEdit::ReplacedForPods => format!("Pods' new connections are {how}.").into(),
        SummaryEdit::Replaced => {
            let roles = traced.iter().map(|(probe, _)| probe.id.kind.traits().role.trim_start_matches("the "));
            format!("Packets to the {} are {how}.", list(once(roles), 3)).into()
        }
        SummaryEdit::Added => {
            let added = |text: &String| format!("{text} The packets are {how}.");
            Headline { text: added(&before.text), for_both_families: before.for_both_families.as_ref().map(added) }
        }
    }
}

/// In their order, without repeats.
fn once<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    items.into_iter().fold(Vec::new(), |mut all, item| {
        all.extend((!all.contains(&item)).then_some(item));
        all
    })
}

/// The rules of a finding in both families.
pub fn merged<'a>(rules: impl Iterator<Item = &'a FirewallRule>) -> Vec<FirewallRule> {
    once(rules.cloned())
}

pub fn notes(view: &View) -> Vec<Note> {
    let Some(seen) = &view.inspection else { return Vec::new() };
    let mut notes = Vec::new();
    notes.extend(seen.trace_trouble.iter().map(|why| format!("the inspector cannot name firewall rules: {why}")));
    notes.extend(seen.census_trouble.iter().map(|why| format!("the inspector cannot read conntrack's entries: {why}")));
    if !seen.legacy_tables.is_empty() {
        let tables = list(&seen.legacy_tables, 6);
        notes.push(format!("legacy iptables tables are loaded ({tables}), and the inspector cannot see their rules"));
    }
    let mut notes: Vec<Note> = notes.into_iter().map(|text| Note::new(None, text)).collect();
    // Only nodenet uses that port, so no workload feels it.
    for unvisited in seen.unvisited.iter().filter(|unvisited| unvisited.vantage == Vantage::Host) {
        let culprits: Vec<Culprit> = view.turned_away(unvisited).filter_map(Culprit::stopping).collect();
        notes.extend(culprits.first().map(|first| {
            let text =
                format!("other nodes' probes of this agent are dropped {}: {}", by_owner(&culprits), first.sentence());
            Note { check: None, text, steps: advise(view, &culprits).0 }
        }));
    }
    notes
}
