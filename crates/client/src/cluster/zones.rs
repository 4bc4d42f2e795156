//! Faults that lie between zones: pairs of nodes across them fail, and pairs within them do not.

use std::collections::{BTreeMap, BTreeSet};

use nodenet_core::model::{Finding, step};

use super::links::Link;
use super::report::NodeReport;

/// One zone, and the zones that it is parted from.
pub struct Cut {
    pub link: Link,
    zone: String,
    others: Vec<String>,
    across: Share,
    within: Share,
}

/// How many of the pairs that were probed fail.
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

type Pair<'a> = (&'a str, &'a str);

pub fn cuts(nodes: &[NodeReport], zone_of: &BTreeMap<&str, &str>) -> Vec<Cut> {
    [Link::Lost, Link::LargeLost, Link::Lossy].into_iter().flat_map(|link| cuts_of(link, nodes, zone_of)).collect()
}

fn cuts_of(class: Link, nodes: &[NodeReport], zone_of: &BTreeMap<&str, &str>) -> Vec<Cut> {
    let mut pairs: BTreeMap<Pair, (Share, BTreeSet<&str>)> = BTreeMap::new();
    for node in nodes {
        for (peer, link) in node.peers.iter().filter(|(_, link)| **link != Link::Unconfirmed) {
            let Some((&one, &other)) = zone_of.get(&*node.node).zip(zone_of.get(&**peer)) else { continue };
            let (share, hurt) = pairs.entry((one.min(other), one.max(other))).or_default();
            share.count(link.class() == class);
            if link.class() == class {
                hurt.extend([&*node.node, &**peer]);
            }
        }
    }
    let share = |pair: &Pair| pairs.get(pair).map(|(share, _)| *share).unwrap_or_default();
    let is_cut = |(one, other): Pair, across: Share, hurt: &BTreeSet<&str>| {
        let within = [one, other].map(|zone| share(&(zone, zone)));
        // A fault that meets only one node of a zone is that node's.
        let is_wide = |zone| hurt.iter().filter(|node| zone_of.get(*node) == Some(&zone)).count() >= 2;
        one != other
            && across.bad * 2 >= across.all
            && is_wide(one)
            && is_wide(other)
            && within.iter().all(|share| share.bad * 10 <= share.all)
            && within.iter().any(|share| share.all > 0)
    };
    let mut left: Vec<Pair> =
        pairs.iter().filter(|(pair, (across, hurt))| is_cut(**pair, *across, hurt)).map(|(pair, _)| *pair).collect();

    let mut cuts = Vec::new();
    loop {
        let has = |pair: &Pair, zone: &str| pair.0 == zone || pair.1 == zone;
        let ends = left.iter().rev().flat_map(|pair| [pair.1, pair.0]);
        let Some(zone) = ends.max_by_key(|zone| left.iter().filter(|pair| has(pair, zone)).count()) else { break };
        let (own, rest): (Vec<Pair>, Vec<Pair>) = left.iter().partition(|pair| has(pair, zone));
        let others: Vec<&str> = own.iter().map(|pair| if pair.0 == zone { pair.1 } else { pair.0 }).collect();
        cuts.push(Cut {
            link: class,
            across: own.iter().map(share).fold(Share::default(), Share::and),
            within: others.iter().map(|it| share(&(it, it))).fold(share(&(zone, zone)), Share::and),
            zone: zone.into(),
            others: others.into_iter().map(String::from).collect(),
        });
        left = rest;
    }
    cuts
}

impl Cut {
    pub fn parts(&self, one: &str, other: &str) -> bool {
        let is_far = |zone: &str| self.others.iter().any(|it| it == zone);
        (one == self.zone && is_far(other)) || (other == self.zone && is_far(one))
    }

    /// The zone that is cut off comes first.
    pub fn zones(&self) -> Vec<String> {
        [&self.zone].into_iter().chain(&self.others).cloned().collect()
    }

    /// The finding as the cluster sees it, with one node's for an example.
    pub fn describe(&self, node: &str, example: &Finding) -> Finding {
        let (what, suspects) = match self.link {
            Link::LargeLost => ("Full-size packets vanish", "the MTU of the links"),
            Link::Lossy => ("A share of packets is lost", "the errors and drops on the links"),
            _ => ("Packets are lost", "the routes, peering and firewall rules"),
        };
        let far = format!("zone{} {}", if self.others.len() > 1 { "s" } else { "" }, self.others.join(", "));
        let Self { zone, across, within, .. } = self;
        let figures = [
            format!("across the zones, {} of the {} node-to-node paths that are probed fail", across.bad, across.all),
            format!("within them, {} of {} fail", within.bad, within.all),
            format!("on {node}: {}", example.summary),
        ];
        Finding {
            summary: format!("{what} between zone {zone} and {far}, and not within a zone."),
            evidence: figures.into_iter().chain(example.evidence.iter().take(1).cloned()).collect(),
            advice: [
                step("See which nodes are in each zone.")
                    .command("kubectl get nodes -o wide -L topology.kubernetes.io/zone"),
                step(format!("Check {suspects} between the zones.")),
            ]
            .into(),
            explains: Vec::new(),
            ..example.clone()
        }
    }
}
