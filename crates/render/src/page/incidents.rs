//! Incidents on a page: one node's, newest first, and the account of one, which the cluster's page gives too.

use std::collections::BTreeMap;

use jiff::Timestamp;
use maud::{Markup, html};
use nodenet_core::model::{Finding, Incident, IncidentList, Severity, Spell};

use super::lanes::{self, Bar, Kind, Lane, Window};
use super::{evidence, moment, next_steps, runbook_link, state};
use crate::style::status_of;
use crate::{incidents, plain, text};

pub const MOST_SHOWN: usize = 20;

pub fn render(list: &IncidentList, now: Timestamp) -> Markup {
    let shown = incidents::first_few(list.incidents.iter().rev(), MOST_SHOWN, |one| *one);
    let window = Window::around(shown.iter().flat_map(|one| &one.spells).map(|spell| spell.start), now);
    html! {
        section #incidents {
            h2 { "Incidents" }
            @for note in &list.notes { p.quiet { (plain(note)) } }
            @if list.incidents.is_empty() { p.quiet { "None is on record." } }
            (lanes::render(window, &by_finding(&shown, window)))
            @for one in shown { (incident(one)) }
            @if list.incidents.len() > MOST_SHOWN {
                p.quiet { "Older ones: " code.command { "nodenet history --node " (plain(&list.node)) } }
            }
        }
    }
}

fn by_finding(shown: &[&Incident], window: Window) -> Vec<Lane> {
    let mut lanes = BTreeMap::<&str, Vec<Bar>>::new();
    for incident in shown {
        let bar = |spell: &Spell| Bar {
            spell: *spell,
            kind: Kind::Fault(spell.severity.unwrap_or(incident.finding.severity)),
            label: String::new(),
            title: format!("{}: {}", text::name(&incident.finding), incidents::spell(spell)),
            target: Some(anchor(incident)),
        };
        for spell in incident.spells.iter().filter(|spell| window.shows(**spell)) {
            lanes.entry(&incident.finding.id).or_default().push(bar(spell));
        }
    }
    lanes.into_iter().map(|(id, bars)| Lane { name: html! { (plain(id)) }, bars }).collect()
}

fn anchor(incident: &Incident) -> String {
    incident.id.replace(|c: char| !c.is_ascii_alphanumeric(), "-")
}

fn incident(record: &Incident) -> Markup {
    Account {
        anchor: &anchor(record),
        start: record.start,
        severity: record.finding.severity,
        heading: html! { b { (text::name(&record.finding)) } },
        course: incidents::course(record),
        spells: incidents::spells(&record.spells, record.openings),
        above: html! {},
        finding: &record.finding,
        record,
        below: replay(record, Some("incidents")),
    }
    .render()
}

/// One line that unfolds into the cause, its evidence, what had changed and what to do.
pub struct Account<'a> {
    /// The id of what unfolds.
    pub anchor: &'a str,
    pub start: Timestamp,
    pub severity: Severity,
    pub heading: Markup,
    pub course: String,
    pub spells: Vec<String>,
    pub above: Markup,
    pub finding: &'a Finding,
    /// Whose changes are told.
    pub record: &'a Incident,
    pub below: Markup,
}

impl Account<'_> {
    pub fn render(self) -> Markup {
        let Self { anchor, severity, finding, record, .. } = self;
        html! {
            details.incident id={ "incident-" (anchor) } {
                summary {
                    (moment(self.start)) " " (state(status_of(severity), severity.into())) " " (self.heading) " "
                    span.course.quiet { (self.course) }
                }
                div id=(anchor) {
                    (self.above)
                    p.summary { (plain(&finding.summary)) }
                    (evidence(finding))
                    @if !self.spells.is_empty() { h3 { "Spells" } ul { @for line in &self.spells { li { (line) } } } }
                    h3 { "Changes" }
                    p { (incidents::comparison(record)) }
                    ul { @for difference in &record.differences { li { (incidents::difference(difference)) } } }
                    (next_steps(&finding.advice))
                    (runbook_link(finding))
                    (self.below)
                }
            }
        }
    }
}

/// `route` is the URL of that node's `/incidents`, where the reader can reach it.
pub fn replay(record: &Incident, route: Option<&str>) -> Markup {
    html! {
        @if Incident::is_id(&record.id) && !record.from_events {
            p.quiet {
                "Replay it: " code { "nodenet history " (record.id) " -o json | nodenet diagnose -" }
                @if let Some(route) = route { " · " a href={ (route) "/" (record.id) } { "JSON" } }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use nodenet_core::model::Difference;
    use nodenet_sim::samples;
    use nodenet_sim::samples::HOSTILE;

    use super::*;

    #[test]
    fn outside_text_stays_text_and_an_odd_id_is_no_link_or_command() {
        let mut incident = samples::incident("w1", samples::hostile().findings.remove(1), 0, Some(90));
        incident.differences.push(Difference { what: HOSTILE.into(), before: HOSTILE.into(), after: HOSTILE.into() });
        let odd = Incident { id: "../x; reboot".into(), ..incident.clone() };
        let list = IncidentList { incidents: vec![incident, odd], notes: vec![HOSTILE.into()], ..Default::default() };
        let page = render(&list, samples::healthy().time).into_string();
        assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains('\x1b'));
        assert!(
            page.contains("for 1m 30s") && page.matches("href=\"incidents/").count() == 1 && !page.contains("; reboot")
        );
    }
}
