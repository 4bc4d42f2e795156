//! Filing a finding under another that accounts for it.

use jiff::SignedDuration;

use super::entry::{ByNode, Entry, Placement};
use super::groups::Groups;
use super::time::{LONGEST_LAG, SLACK, distance};

/// A finding that takes over from another on the same node does so within a round.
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
    fault.harm.zip(complaint.complaint).is_some_and(|(harm, seen)| harm.includes(seen))
        && ["", fault.node, complaint.node].contains(&fault.subject())
        && fault.family.zip(complaint.family).is_none_or(|(broken, seen)| broken.is_empty() || broken == seen)
        && !(only_touches && stands_alone(complaint, fault))
}

/// Whether a symptom was open until its cause was found, or outlasted it.
fn replaces(cause: &Entry, symptom: &Entry) -> bool {
    let gap = if cause.is_rate || symptom.is_rate { SLACK } else { HANDOVER };
    let meet = |first: &Entry, next: &Entry| {
        first.end.is_some_and(|end| (-SLACK..=gap).contains(&next.start.duration_since(end)))
    };
    cause.finding.explains.contains(&symptom.finding.id)
        && (meet(symptom, cause) || meet(cause, symptom))
        && !stands_alone(symptom, cause)
}

/// Whether it went on for so long without that cause that it had another.
fn stands_alone(symptom: &Entry, cause: &Entry) -> bool {
    !(cause.is_rate || symptom.is_rate) && symptom.time_without(cause).is_some_and(|time| time > LONGEST_LAG)
}
