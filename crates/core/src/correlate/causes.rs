//! Filing a finding under another that accounts for it.

use std::collections::BTreeMap;

use jiff::SignedDuration;

use super::entry::{ByNode, Entry, Placement};
use super::groups::Groups;
use super::time::{LONGEST_LAG, PROMPT, SLACK, distance, lasts};
use crate::diagnose::{PeerRole, can_explain};

/// A symptom that outlasts its cause opens within a round of that.
const HANDOVER: SignedDuration = SignedDuration::from_secs(5);

pub fn join_to_named_causes(entries: &mut [Entry], groups: &mut Groups) {
    let explainers = ByNode::of(entries, |cause| !cause.finding.explains.is_empty());
    let faults = ByNode::of(entries, |cause| cause.harm.is_some() && !cause.is_of_mesh());
    for entry in entries {
        let here = explainers.during(entry, entry.node).filter(|cause| replaces(cause, entry));
        let there = faults.during(entry, entry.subject()).filter(|cause| accounts_for(cause, entry));
        if let Some(cause) = likeliest(here.chain(there), entry) {
            groups.join(cause.index, entry.index);
            let is_replaced = cause.node == entry.node && replaces(&cause, entry);
            entry.placement = if is_replaced { Placement::Replaced } else { Placement::Explained };
        }
    }
}

/// Files the complaints of a node under its own finding that it reaches none of its peers.
pub fn join_to_isolated_nodes(entries: &mut [Entry], groups: &mut Groups) {
    let faults = ByNode::of(entries, |cause| cause.harm.is_some() && cause.is_of_mesh() && !cause.is_settled());
    for entry in entries.iter_mut().filter(|entry| entry.placement == Placement::None) {
        let there = faults.during(entry, entry.subject()).filter(|cause| accounts_for(cause, entry));
        if let Some(cause) = likeliest(there, entry) {
            groups.join(cause.index, entry.index);
            entry.placement = Placement::Explained;
        }
    }
}

/// Files a symptom under a cause that can have it, where the two began and ended together.
///
/// A fault on every node leaves each agent little that works to compare with, so only some of them name it.
pub fn join_to_coinciding_causes(entries: &mut [Entry], groups: &mut Groups) {
    let names_a_cause = |entry: &Entry| matches!(entry.role, PeerRole::Causes(_));
    let mut by_id: BTreeMap<&str, Vec<Entry>> = BTreeMap::new();
    for cause in entries.iter().filter(|entry| names_a_cause(entry) && entry.end.is_some()) {
        by_id.entry(&cause.finding.id).or_default().push(*cause);
    }
    by_id.values_mut().for_each(|causes| causes.sort_by_key(|cause| cause.start));
    let is_loose = |entry: &&mut Entry| !entry.is_settled() && entry.subject().is_empty() && !names_a_cause(entry);
    for symptom in entries.iter_mut().filter(is_loose) {
        let mut possible = by_id.iter().filter(|(id, _)| can_explain(id, &symptom.finding.id));
        if let Some(cause) = possible.find_map(|(_, causes)| coinciding(causes, symptom)) {
            groups.join(cause, symptom.index);
            symptom.placement = Placement::Explained;
        }
    }
}

/// The index of one of these causes, which are in the order of their starts.
fn coinciding(causes: &[Entry], symptom: &Entry) -> Option<usize> {
    let later = &causes[causes.partition_point(|cause| symptom.start.duration_since(cause.start) > PROMPT)..];
    let mut together = (later.iter().take_while(|cause| distance(cause.start, symptom.start) <= PROMPT))
        .filter(|cause| cause.end.zip(symptom.end).is_some_and(|(one, other)| distance(one, other) <= PROMPT));
    let first = together.next()?;
    // One node's fault does not reach into another node's own traffic.
    (first.node == symptom.node || together.next().is_some()).then_some(first.index)
}

/// Of those that were open for most of the symptom's time, the one that began nearest to it, and then the worst.
fn likeliest<'e, 'a: 'e>(causes: impl Iterator<Item = &'e Entry<'a>>, symptom: &Entry) -> Option<Entry<'a>> {
    let rank = |cause: &Entry| {
        let is_aside = symptom.time_without(cause) > symptom.time_with(cause);
        (is_aside, distance(cause.start, symptom.start).max(SLACK), cause.finding.severity, cause.start)
    };
    causes.copied().min_by_key(rank)
}

/// Whether a node's own fault would do what another node complains of in it.
fn accounts_for(fault: &Entry, complaint: &Entry) -> bool {
    let only_touches = complaint.time_with(fault).is_some_and(|time| !time.is_positive());
    // What is not of the mesh may give no family because it has tried only one.
    let family = complaint.family.filter(|family| complaint.is_of_mesh() || !family.is_empty());
    fault.harm.zip(complaint.complaint).is_some_and(|(harm, seen)| harm.includes(seen))
        && ["", fault.node, complaint.node].contains(&fault.subject())
        && fault.family.zip(family).is_none_or(|(broken, seen)| broken.is_empty() || broken == seen)
        && !(only_touches && stands_alone(complaint, fault))
}

/// Whether a symptom was open until its cause was found, or outlasted it.
fn replaces(cause: &Entry, symptom: &Entry) -> bool {
    // A symptom closes only once its cause is there. One that closed sooner was mended.
    let (before, after) =
        if cause.is_rate || symptom.is_rate { (SLACK, SLACK) } else { (SignedDuration::ZERO, HANDOVER) };
    let meet = |first: &Entry, next: &Entry, gap: SignedDuration| {
        first.end.is_some_and(|end| lasts(next.end, end) && (-SLACK..=gap).contains(&next.start.duration_since(end)))
    };
    cause.finding.explains.contains(&symptom.finding.id)
        && (meet(symptom, cause, before) || meet(cause, symptom, after))
        && !stands_alone(symptom, cause)
}

/// Whether it went on for so long without that cause that it had another.
fn stands_alone(symptom: &Entry, cause: &Entry) -> bool {
    !(cause.is_rate || symptom.is_rate) && symptom.time_without(cause).is_some_and(|time| time > LONGEST_LAG)
}
