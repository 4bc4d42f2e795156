//! The last hours: a drawing of every spell, and below it each incident's account.

use std::collections::BTreeMap;

use maud::{Markup, html};
use nodenet_core::incidents::ClusterIncident;
use nodenet_core::model::Status;
use nodenet_core::prose::count;
use nodenet_render::page::incidents::{Account, replay};
use nodenet_render::page::lanes::Window;
use nodenet_render::page::{self, state};
use nodenet_render::{incidents, plain};

use super::choice::span_name;
use super::{View, lanes};
use crate::history::Timeline;

const MOST_UNFOLDED: usize = 5;
const MOST_SHOWN: usize = 200;
const MOST_HOLES: usize = 20;

pub fn render(view: &View) -> Markup {
    let Some(timeline) = &view.known.timeline else {
        return html! { section #history { h2 { "Timeline" } p.quiet { "The nodes' incidents are being read." } } };
    };
    let is_found = |incident: &&ClusterIncident| {
        let zones = incident.cut.iter().flat_map(|cut| cut.zones()).collect::<Vec<_>>();
        let texts = [&incident.finding.id, &incident.finding.summary].into_iter().chain(&incident.nodes).chain(&zones);
        let zones_of_nodes = incident.at.iter().filter_map(|node| view.summary.zone_of.get(node));
        view.choice.finds(texts.chain(zones_of_nodes).map(String::as_str))
    };
    let mut found: Vec<_> = timeline.incidents.iter().rev().filter(is_found).collect();
    let starts = found.iter().flat_map(|incident| &incident.spells).map(|spell| spell.start);
    let window = view.choice.last.map_or_else(|| Window::around(starts, view.now), |last| Window::of(last, view.now));
    found.retain(|incident| incident.spells.iter().any(|spell| window.shows(*spell)));
    found.sort_by_key(|incident| incident.end.is_some());
    let (shown, left_out) = found.split_at(found.len().min(MOST_SHOWN));
    html! {
        section #history {
            h2 { "Timeline" (view.choice.spans(window.span)) }
            (page::lanes::render(window, &lanes::of(view, window, shown)))
            (holes(view, timeline))
            @if shown.is_empty() {
                p.quiet {
                    "No incident " @if view.choice.is_searching() { "that matches " } "is on record for the last "
                    (span_name(view.choice.last.map_or(page::lanes::LONGEST_SPAN, |_| window.span))) "."
                }
            }
            @for (index, one) in shown.iter().enumerate() {
                @if index == MOST_UNFOLDED { details #earlier .more { summary { (shown.len() - index) " earlier" } } }
                (incident(view, one))
            }
            @if !left_out.is_empty() {
                p.quiet { "The oldest " (left_out.len()) " are neither drawn nor listed: " code { "nodenet history -v" } }
            }
        }
    }
}

fn holes(view: &View, timeline: &Timeline) -> Markup {
    let silent = view.known.agents.values();
    let silent = silent.filter_map(|agent| Some((&agent.name, view.known.silence(agent, view.now)?.reason().into())));
    let known = timeline.holes.iter().map(|hole| (&hole.node, hole.reason.clone()));
    let holes: BTreeMap<&String, String> = silent.chain(known).collect();
    html! {
        @if !holes.is_empty() {
            details #holes .more {
                summary { (state(Status::Unknown, &format!("The records of {} are missing", count(holes.len(), "node", "nodes")))) }
                ul { @for (node, why) in holes.iter().take(MOST_HOLES) { li { (view.names.link(node)) ": " (plain(why)) } } }
            }
        }
        @for note in &timeline.notes { p.quiet { (plain(note)) } }
    }
}

/// It stays the same while the incident lasts, so that a link to it holds.
pub fn anchor(incident: &ClusterIncident) -> String {
    let name = format!("{}-{}-{}", incident.finding.id, incident.start.as_second(), incident.id);
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}

fn incident(view: &View, incident: &ClusterIncident) -> Markup {
    let Some(lead) = incident.records.first() else { return html! {} };
    let id = anchor(incident);
    let place = match &incident.at[..] {
        [] if incident.cut.is_some() => incidents::place(incident, 0),
        [] => format!("seen from {}", count(incident.felt_on.len(), "node", "nodes")),
        [only] => format!("on {}", view.names.short(only)),
        [_, _] => incident
            .at
            .iter()
            .fold(incidents::place(incident, 2), |text, node| text.replace(node, view.names.short(node))),
        many => format!("on {} nodes", many.len()),
    };
    let above = html! {
        @if let Some(cut) = &incident.cut { p { (plain(&cut.summary())) } }
        div.where {
            (view.names.list(&format!("{id}-at"), "The fault was at", &incident.at))
            (view.names.list(&format!("{id}-felt"), "It was felt on", &incident.felt_on))
        }
        @if let Some(source) = incidents::source(incident) { p.quiet { (source) } }
    };
    Account {
        anchor: &id,
        start: incident.start,
        severity: incident.severity,
        heading: html! { b { (plain(&incident.finding.id)) } " " span.place { (plain(&place)) } },
        course: incidents::cluster_course(incident),
        spells: incidents::spells(&incident.spells, incident.openings),
        above,
        finding: &incident.finding,
        record: lead,
        below: replay(lead, None),
    }
    .render()
}
