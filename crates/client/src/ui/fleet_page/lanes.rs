//! Sorting the incidents into lanes: one for each node or zone in trouble, however large the cluster.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};
use nodenet_core::incidents::{ClusterIncident, Place};
use nodenet_core::model::{Severity, Spell};
use nodenet_core::prose::count;
use nodenet_render::page::lanes::{Bar, Kind, Lane, Window};
use nodenet_render::{incidents, plain};

use super::View;
use super::choice::search_for;
use super::history::anchor;

const MOST_LANES: usize = 10;
/// A fault on more nodes than this is drawn for their zones.
const FEW_NODES: usize = 4;

/// In the order of the lanes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Owner<'a> {
    Cluster,
    ManyNodes,
    Zone(&'a str),
    Node(&'a str),
}

/// `incidents` are the newest first.
pub fn of(view: &View, window: Window, incidents: &[&ClusterIncident]) -> Vec<Lane> {
    let mut lanes: BTreeMap<Owner, Vec<Bar>> = BTreeMap::new();
    for incident in incidents {
        for owner in owners(view, incident) {
            lanes.entry(owner).or_default().extend(bars(incident, Kind::Fault));
        }
    }
    for agent in view.known.agents.values().filter(|agent| view.chosen.contains(&*agent.name)) {
        if let Some(why) = view.known.silence(agent, view.now) {
            let (spell, title) = (Spell::new(agent.heard.unwrap_or(window.start()), None), format!("not heard: {why}"));
            let hole = Bar { spell, kind: Kind::Hole, label: String::new(), title, target: None };
            lanes.entry(Owner::Node(&agent.name)).or_default().push(hole);
        }
    }
    // In a large cluster nearly every node has felt something.
    for incident in incidents.iter().filter(|_| view.chosen.len() <= FEW_NODES * 2) {
        for node in incident.felt_on.iter().filter(|node| view.chosen.contains(&***node)) {
            lanes.entry(Owner::Node(node)).or_default().extend(bars(incident, Kind::Felt));
        }
    }
    at_most(view, window, lanes)
}

fn owners<'a>(view: &View<'a>, incident: &'a ClusterIncident) -> BTreeSet<Owner<'a>> {
    let found = || incident.at.iter().filter(|node| view.chosen.contains(&***node)).map(|node| Owner::Node(node));
    match (incident.place, &incident.cut) {
        (Place::Shared, _) => [Owner::Cluster].into(),
        (Place::BetweenZones, Some(cut)) => {
            let zones = cut.zones();
            let known = view.summary.zone_of.values().filter(|zone| zones.contains(zone));
            Some(BTreeSet::from_iter(known.map(|zone| Owner::Zone(zone))))
                .filter(|it| !it.is_empty())
                .unwrap_or([Owner::Cluster].into())
        }
        _ if (1..=FEW_NODES).contains(&incident.at.len()) => incident.at.iter().map(|node| Owner::Node(node)).collect(),
        _ if view.choice.is_searching() && (1..=FEW_NODES).contains(&found().count()) => found().collect(),
        _ => {
            let zones: BTreeSet<_> = incident.at.iter().map(|node| view.summary.zone_of.get(node)).collect();
            [if let [Some(zone)] = Vec::from_iter(zones)[..] { Owner::Zone(zone) } else { Owner::ManyNodes }].into()
        }
    }
}

fn bars(incident: &ClusterIncident, kind: fn(Severity) -> Kind) -> Vec<Bar> {
    let (id, place) = (&incident.finding.id, incidents::place(incident, 3));
    let bar = |spell: &Spell| Bar {
        spell: *spell,
        kind: kind(spell.severity.unwrap_or(incident.severity)),
        label: id.clone(),
        title: format!("{id} {place}: {}", incidents::spell(spell)),
        target: Some(anchor(incident)),
    };
    incident.spells.iter().map(bar).collect()
}

/// The nodes with the oldest trouble share the last lane, so that no bar is lost.
fn at_most(view: &View, window: Window, lanes: BTreeMap<Owner, Vec<Bar>>) -> Vec<Lane> {
    let mut lanes = Vec::from_iter(lanes);
    let mut rest = Vec::new();
    if lanes.len() > MOST_LANES {
        lanes.sort_by_cached_key(|(owner, bars)| {
            let own = bars.iter().filter(|bar| !matches!(bar.kind, Kind::Felt(_)));
            let latest = own.map(|bar| (bar.spell.end.unwrap_or(window.end), bar.kind != Kind::Hole)).max();
            (matches!(owner, Owner::Node(_)), Reverse(latest))
        });
        rest = lanes.split_off(MOST_LANES - 1);
        lanes.sort_by_key(|(owner, _)| *owner);
    }
    let others = (!rest.is_empty()).then(|| Lane {
        name: html! { span.quiet { (count(rest.len(), "other", "others")) } },
        bars: rest.into_iter().flat_map(|(_, bars)| bars).collect(),
    });
    lanes.into_iter().map(|(owner, bars)| Lane { name: name(view, owner), bars }).chain(others).collect()
}

fn name(view: &View, owner: Owner) -> Markup {
    match owner {
        Owner::Cluster => html! { b { "Whole cluster" } },
        Owner::ManyNodes => html! { b { "Many nodes" } },
        Owner::Zone(zone) => html! { b { "Zone " } a.name href=(search_for(zone)) { (plain(zone)) } },
        Owner::Node(node) => view.names.link(node),
    }
}
