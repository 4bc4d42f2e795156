//! Nodes that many complain of, and that name no cause themselves.

use std::collections::{BTreeMap, BTreeSet};

use super::entry::{Entry, Placement};
use super::groups::Groups;
use super::time::each_peak;
use super::{Blame, Topology};
use crate::model::Reachability;

/// Joins the complaints of a node, if at least two nodes complain and they outnumber those that are seen to reach it.
pub fn join_by_suspect(entries: &mut [Entry], groups: &mut Groups, topology: &Topology) {
    let mut reached_by: BTreeMap<&str, usize> = BTreeMap::new();
    for ((_, peer), link) in &topology.links {
        *reached_by.entry(peer).or_default() += usize::from(*link == Reachability::Works);
    }
    let mut placements = BTreeMap::new();
    each_peak(entries, |open| {
        let complaints = || open.iter().filter_map(|entry| Some((entry, entry.complaint?.class())));
        let mut accusers: BTreeMap<_, BTreeSet<&str>> = BTreeMap::new();
        for (entry, class) in complaints().filter(|(entry, _)| entry.is_of_mesh()) {
            accusers.entry((entry.subject(), class)).or_default().insert(entry.node);
        }
        accusers.retain(|(node, _), by| by.len() > reached_by.get(node).copied().unwrap_or(0).max(1));
        // Nodes that all complain of each other single none out.
        let stands_out = |node, class| {
            accusers.get(&(node, class)).is_some_and(|by| by.iter().any(|it| !accusers.contains_key(&(*it, class))))
        };
        let mut first = BTreeMap::new();
        for (entry, class) in complaints() {
            // The suspect sees the same fault from its own side.
            let Some(suspect) = [entry.subject(), entry.node].into_iter().find(|node| stands_out(*node, class)) else {
                continue;
            };
            groups.join(*first.entry((suspect, class)).or_insert(entry.index), entry.index);
            let (is_accuser, is_confirmed) = (suspect == entry.subject(), reached_by.contains_key(suspect));
            placements.entry(entry.index).or_insert(Placement::Suspect { is_accuser, is_confirmed });
        }
    });
    placements.into_iter().for_each(|(index, placement)| entries[index].placement = placement);
}

/// A fault's suspects, if every report of it is a complaint by or about one of them.
pub fn blame(entries: &[&Entry]) -> Blame {
    let accusations =
        || entries.iter().filter(|it| matches!(it.placement, Placement::Suspect { is_accuser: true, .. }));
    let suspects: BTreeSet<String> = accusations().map(|entry| entry.subject().into()).collect();
    let is_party = |entry: &&Entry| {
        entry.complaint.is_some() && (suspects.contains(entry.subject()) || suspects.contains(entry.node))
    };
    match accusations().find_map(|entry| entry.complaint) {
        Some(seen) if entries.iter().filter(|entry| entry.placement != Placement::Replaced).all(is_party) => {
            Blame::Suspects(suspects, seen.class())
        }
        _ => Blame::AsReported,
    }
}
