//! A finding while it is being correlated.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::TimedFinding;
use super::harm::{complaint_of, harm_to_peers, role_of};
use super::time::is_rate;
use crate::diagnose::PeerRole;
use crate::model::{Finding, Reachability};

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    /// Its place in the list.
    pub index: usize,
    pub node: &'a str,
    pub finding: &'a Finding,
    pub family: Option<&'a str>,
    pub start: Timestamp,
    pub end: Option<Timestamp>,
    /// It judges by a rate, so it opens and closes late.
    pub is_rate: bool,
    pub role: PeerRole,
    /// What it complains of in the node that is its subject.
    pub complaint: Option<Reachability>,
    /// What it does to other nodes' traffic with its own node. A complaint does nothing.
    pub harm: Option<Reachability>,
    pub placement: Placement,
}

/// What has accounted for a finding so far.
#[derive(Clone, Copy, PartialEq)]
pub enum Placement {
    None,
    /// A finding on the node that it complains of.
    Explained,
    /// Its cause, found earlier or later on its own node.
    Replaced,
    /// By its place in the list of cuts.
    Cut(usize),
    /// It is by or about a node that many complain of.
    Suspect {
        is_accuser: bool,
        /// Probes show that few nodes reach the suspect. Without them, it may be one end of a wider fault.
        is_confirmed: bool,
    },
}

impl<'a> Entry<'a> {
    pub fn new((index, timed): (usize, &TimedFinding<'a>)) -> Self {
        let TimedFinding { node, finding, family, start, end } = *timed;
        let role = role_of(&finding.id);
        let complaint = complaint_of(finding);
        let harm = if complaint.is_none() { harm_to_peers(finding) } else { None };
        Self {
            index,
            node,
            finding,
            family,
            start,
            end,
            is_rate: is_rate(finding),
            role,
            complaint,
            harm,
            placement: Placement::None,
        }
    }

    pub fn subject(&self) -> &'a str {
        &self.finding.subject
    }

    /// It tells how other nodes answer the mesh's probes, and not why.
    pub fn is_of_mesh(&self) -> bool {
        matches!(self.role, PeerRole::Sees(_))
    }

    /// The class of what it says of other nodes, unless something accounts for it already.
    pub fn open_class(&self) -> Option<Reachability> {
        let seen = if let PeerRole::Sees(seen) = self.role { Some(seen) } else { self.complaint };
        seen.filter(|_| self.placement == Placement::None).map(Reachability::class)
    }

    /// Evidence has placed it, so a likeness to other findings counts for nothing.
    pub fn is_settled(&self) -> bool {
        !matches!(self.placement, Placement::None | Placement::Suspect { is_confirmed: false, .. })
    }
}

/// Entries by their nodes.
pub struct ByNode<'a>(BTreeMap<&'a str, Vec<Entry<'a>>>);

impl<'a> ByNode<'a> {
    pub fn of(entries: &[Entry<'a>], is_wanted: impl Fn(&Entry) -> bool) -> Self {
        let mut by_node: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for entry in entries.iter().filter(|entry| is_wanted(entry)) {
            by_node.entry(entry.node).or_default().push(*entry);
        }
        Self(by_node)
    }

    /// The others that were open on `node` while `entry` was.
    pub fn during(&self, entry: &Entry, node: &str) -> impl Iterator<Item = &Entry<'a>> {
        self.0.get(node).into_iter().flatten().filter(|other| other.index != entry.index && other.overlaps(entry))
    }
}
