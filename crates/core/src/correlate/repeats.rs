//! Joining findings that nothing else accounts for, where they say the same at the same time.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::entry::{ByNode, Entry, Placement};
use super::groups::Groups;
use super::time::{SLACK, distance, lasts};
use crate::diagnose::PeerRole;
use crate::model::{Reachability, Scope};

/// The same fault of their own on two nodes is one if it began this close together, as in a rollout.
const TOGETHER: SignedDuration = SignedDuration::from_mins(5);

/// The same finding about the same subject.
pub fn join_alike(entries: &[Entry], groups: &mut Groups) {
    let mut by_start: Vec<&Entry> = entries.iter().filter(|entry| !entry.is_settled()).collect();
    by_start.sort_by_key(|entry| entry.start);
    // The latest of each sort, and when the last of those that were joined to it ends.
    let mut latest: BTreeMap<(&str, &str), (&Entry, Option<Timestamp>)> = BTreeMap::new();
    for entry in by_start {
        let is_shared = entry.finding.scope == Scope::Cluster || entry.complaint.is_some();
        let sort = (&*entry.finding.id, entry.subject());
        let mut until = entry.until();
        if let Some(&(before, earlier)) = latest.get(&sort)
            && lasts(earlier, entry.start)
            && (is_shared || distance(before.start, entry.start) <= TOGETHER)
        {
            groups.join(before.index, entry.index);
            until = until.zip(earlier).map(|(one, other)| one.max(other));
        }
        latest.insert(sort, (entry, until));
    }
}

/// Both sides of a cut complain, though in a large mesh seldom of each other.
pub fn join_mutual(entries: &[Entry], groups: &mut Groups) {
    let is_loose = |entry: &Entry| entry.complaint.is_some() && !entry.is_settled();
    let complaints = ByNode::of(entries, is_loose);
    for entry in entries.iter().filter(|entry| is_loose(entry)) {
        let answers = |other: &&Entry| {
            other.finding.id == entry.finding.id
                && (other.subject() == entry.node || distance(other.start, entry.start) <= SLACK)
        };
        for other in complaints.during(entry, entry.subject()).filter(answers) {
            groups.join(other.index, entry.index);
        }
    }
}

/// A way that is both slow and lossy has one full queue on it.
pub fn join_slow_to_lossy(entries: &[Entry], groups: &mut Groups) {
    let lossy = ByNode::of(entries, |entry| matches!(entry.role, PeerRole::Sees(Reachability::Lossy)));
    for slow in entries.iter().filter(|entry| matches!(entry.role, PeerRole::Sees(Reachability::Slow))) {
        // Each may have a named cause of its own.
        let are_explained = |other: &Entry| slow.placement == Placement::Explained && other.placement == slow.placement;
        let is_its_twin = |other: &&Entry| other.subject() == slow.subject() && !are_explained(other);
        for other in lossy.during(slow, slow.node).filter(is_its_twin) {
            groups.join(other.index, slow.index);
        }
    }
}
