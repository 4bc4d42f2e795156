//! Faults that lie between zones: pairs of nodes across them fail, and pairs within them do not.

use std::collections::{BTreeMap, BTreeSet};

use super::Topology;
use super::entry::{Entry, Placement};
use super::groups::Groups;
use super::time::each_peak;
use crate::model::Reachability;

/// One zone, and the zones that it is parted from.
#[derive(Debug, Clone, PartialEq)]
pub struct Cut {
    pub class: Reachability,
    pub zone: String,
    pub others: Vec<String>,
    pub across: Share,
    pub within: Share,
    /// Probes were counted. Otherwise only complaints were, so nothing is known of the pairs that work.
    pub is_probed: bool,
}

/// How many pairs of nodes fail, of those that something is known of.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Share {
    pub bad: usize,
    pub all: usize,
}

impl Share {
    pub fn count(&mut self, is_bad: bool) {
        *self = self.and(Self { bad: is_bad.into(), all: 1 });
    }

    fn and(self, other: Self) -> Self {
        Self { bad: self.bad + other.bad, all: self.all + other.all }
    }
}

impl Cut {
    /// The zone that is cut off comes first.
    pub fn zones(&self) -> Vec<String> {
        [&self.zone].into_iter().chain(&self.others).cloned().collect()
    }

    pub fn summary(&self) -> String {
        let what = match self.class {
            Reachability::LargeLost => "Full-size packets vanish",
            Reachability::Lossy => "A share of packets is lost",
            Reachability::Slow => "Round trips are slower than usual",
            _ => "Packets are lost",
        };
        let far = format!("zone{} {}", if self.others.len() > 1 { "s" } else { "" }, self.others.join(", "));
        format!("{what} between zone {} and {far}, and not within a zone.", self.zone)
    }

    fn parts(&self, one: &str, other: &str) -> bool {
        let is_far = |zone: &str| self.others.iter().any(|it| it == zone);
        (one == self.zone && is_far(other)) || (other == self.zone && is_far(one))
    }
}

type Pair<'a> = (&'a str, &'a str);

/// Returns the cuts that the entries' placements refer to.
pub(super) fn join_across_cuts(entries: &mut [Entry], groups: &mut Groups, topology: &Topology) -> Vec<Cut> {
    let mut sizes: BTreeMap<&str, usize> = BTreeMap::new();
    topology.zones.values().for_each(|zone| *sizes.entry(zone).or_default() += 1);
    let (mut cuts, mut placements) = (Vec::new(), BTreeMap::new());
    each_peak(entries, |open| {
        let classes: BTreeSet<_> = open.iter().filter(|it| it.is_of_mesh()).filter_map(Entry::open_class).collect();
        for class in classes {
            let open: Vec<&Entry> = open.iter().filter(|entry| entry.open_class() == Some(class)).collect();
            let links = Links::of(class, &open, topology);
            for cut in links.cuts(&sizes) {
                let across: Vec<_> = open.iter().filter(|entry| links.crosses(entry, &cut)).collect();
                let Some(first) = across.iter().find(|entry| entry.is_of_mesh()) else { continue };
                for entry in &across {
                    groups.join(first.index, entry.index);
                    placements.insert(entry.index, Placement::Cut(cuts.len()));
                }
                cuts.push(cut);
            }
        }
    });
    placements.into_iter().for_each(|(index, placement)| entries[index].placement = placement);
    cuts
}

/// Which pairs of nodes fail in one way at one moment.
struct Links<'a> {
    class: Reachability,
    fails: BTreeMap<Pair<'a>, bool>,
    is_probed: bool,
    zones: &'a BTreeMap<&'a str, &'a str>,
}

impl<'a> Links<'a> {
    fn of(class: Reachability, open: &[&Entry<'a>], topology: &'a Topology<'a>) -> Self {
        let is_probed = !topology.links.is_empty();
        let fails = if is_probed {
            let known = topology.links.iter().filter(|(_, link)| **link != Reachability::Unconfirmed);
            known.map(|(pair, link)| (*pair, link.class() == class)).collect()
        } else {
            let complaints = open.iter().filter(|entry| entry.is_of_mesh() && entry.complaint.is_some());
            complaints.map(|entry| ((entry.node, entry.subject()), true)).collect()
        };
        Self { class, fails, is_probed, zones: &topology.zones }
    }

    fn zones_of(&self, (one, other): Pair) -> Option<Pair<'a>> {
        self.zones.get(one).copied().zip(self.zones.get(other).copied())
    }

    fn crosses(&self, entry: &Entry<'a>, cut: &Cut) -> bool {
        let is_parted =
            |peer: &str| self.zones_of((entry.node, peer)).is_some_and(|(one, other)| cut.parts(one, other));
        if entry.complaint.is_some() {
            return is_parted(entry.subject());
        }
        // A node whose peers are all in the other zone takes the fault for its own.
        let peers: Vec<&str> = if self.is_probed {
            let own = self.fails.range((entry.node, "")..).take_while(|((from, _), _)| *from == entry.node);
            own.filter(|(_, fails)| **fails).map(|((_, to), _)| *to).collect()
        } else {
            self.fails.keys().filter(|(_, to)| *to == entry.node).map(|(from, _)| *from).collect()
        };
        !peers.is_empty() && peers.into_iter().all(is_parted)
    }

    /// `sizes` is the number of nodes in each zone.
    fn cuts(&self, sizes: &BTreeMap<&str, usize>) -> Vec<Cut> {
        let mut by_zones: BTreeMap<Pair, (Share, BTreeSet<&str>)> = BTreeMap::new();
        for (&(node, peer), &fails) in &self.fails {
            let Some((one, other)) = self.zones_of((node, peer)) else { continue };
            let (share, hurt) = by_zones.entry((one.min(other), one.max(other))).or_default();
            share.count(fails);
            hurt.extend([node, peer].into_iter().filter(|_| fails));
        }
        let share = |pair: &Pair<'a>| by_zones.get(pair).map(|(share, _)| *share).unwrap_or_default();
        let is_cut = |(one, other): Pair<'a>, across: Share, hurt: &BTreeSet<&str>| {
            let within = [one, other].map(|zone| share(&(zone, zone)));
            let hurt_in = |zone: &str| hurt.iter().filter(|node| self.zones.get(*node) == Some(&zone)).count();
            let stands_out = if self.is_probed {
                across.bad * 2 >= across.all
                    && within.iter().all(|share| share.bad * 10 <= share.all)
                    && within.iter().any(|share| share.all > 0)
            } else {
                [one, other].iter().any(|zone| sizes.get(zone).is_some_and(|size| hurt_in(zone) * 2 >= *size))
                    && within.iter().all(|share| share.bad * 10 <= across.bad)
            };
            // A fault that meets only one node of a zone is that node's.
            one != other && stands_out && hurt_in(one) >= 2 && hurt_in(other) >= 2
        };
        let parted = by_zones.iter().filter(|(pair, (across, hurt))| is_cut(**pair, *across, hurt));
        let mut left: Vec<Pair> = parted.map(|(pair, _)| *pair).collect();

        // The zone that is parted from the most others is the one that is cut off.
        let mut cuts = Vec::new();
        loop {
            let has = |pair: &Pair, zone: &str| pair.0 == zone || pair.1 == zone;
            let ends = left.iter().rev().flat_map(|pair| [pair.1, pair.0]);
            let Some(zone) = ends.max_by_key(|zone| left.iter().filter(|pair| has(pair, zone)).count()) else { break };
            let (own, rest): (Vec<Pair>, Vec<Pair>) = left.iter().partition(|pair| has(pair, zone));
            let others: Vec<&str> = own.iter().map(|pair| if pair.0 == zone { pair.1 } else { pair.0 }).collect();
            cuts.push(Cut {
                class: self.class,
                across: own.iter().map(share).fold(Share::default(), Share::and),
                within: others.iter().map(|it| share(&(it, it))).fold(share(&(zone, zone)), Share::and),
                zone: zone.into(),
                others: others.into_iter().map(String::from).collect(),
                is_probed: self.is_probed,
            });
            left = rest;
        }
        cuts
    }
}
