//! The page on which someone on call starts: what is broken now, what happened before, and what is running out.

mod causes;
mod choice;
mod history;
mod lanes;
mod names;
mod nodes;
mod paths;
mod supplies;

use std::collections::BTreeSet;

use jiff::Timestamp;
use maud::{Markup, html};
use nodenet_render::page::live::{self, Page};
use nodenet_render::plain;

pub use self::choice::Choice;
use self::names::Names;
use super::known::Known;
use crate::api::Api;
use crate::cluster::AgentReports;
use crate::cluster::report::ClusterReport;
use crate::cluster::text::tally;

/// What every part of the page is drawn from.
struct View<'a> {
    known: &'a Known,
    answers: &'a AgentReports,
    summary: &'a ClusterReport,
    choice: &'a Choice,
    names: Names<'a>,
    /// The nodes that the search finds, or all.
    chosen: BTreeSet<&'a str>,
    now: Timestamp,
}

pub fn render(known: &Known, choice: &Choice, api: Option<&Api>, now: Timestamp) -> String {
    let freshness = known.freshness(now);
    // A page that is out of date shows the cluster as it was last seen.
    let now = known.listed.filter(|_| freshness.left.is_zero()).unwrap_or(now);
    let answers = known.answers(now);
    let summary = ClusterReport::of(answers.clone(), &known.nodes);
    let chosen = summary.nodes.iter().filter(|node| choice.finds_node(node)).map(|node| &*node.node).collect();
    let view = View { known, answers: &answers, summary: &summary, choice, names: Names::of(&summary), chosen, now };
    let subject = api.and_then(|api| api.cluster.name.as_deref()).unwrap_or("cluster");
    let body = html! {
        nav { span { b { "nodenet" } " " span.quiet { (plain(subject)) } } (choice.search_box()) }
        (heading(&view))
        @if known.listed.is_some() { (main(&view)) }
        footer {
            "nodenet " (env!("CARGO_PKG_VERSION"))
            @if let Some(api) = api { " · API server " code { (plain(&api.server)) } }
        }
    };
    Page { subject, verdict: summary.verdict, freshness, style: include_str!("fleet.css"), body }.render()
}

fn heading(view: &View) -> Markup {
    let summary = view.summary;
    html! {
        header class=(summary.verdict) {
            h1 { (live::verdict(summary.verdict)) " " span.node { span.if-fresh { (tally(summary)) } @if view.known.listed.is_some() { span.if-stale { "Below is what was last seen." } } } }
            @if let Some(time) = view.known.listed {
                (live::as_of(time))
                ul.checks { (supplies::families(view)) (supplies::room(view)) }
            }
        }
    }
}

fn main(view: &View) -> Markup {
    let is_searching = view.choice.is_searching();
    html! {
        main {
            @if is_searching { (nodes::render(view)) }
            (causes::render(view))
            (history::render(view))
            div #measures .columns { (paths::render(view)) (supplies::pools(view)) }
            @if !is_searching { (nodes::render(view)) }
        }
    }
}

#[cfg(test)]
mod tests {
    use nodenet_sim::samples;
    use nodenet_sim::samples::HOSTILE;

    use super::*;
    use crate::cluster::AgentReport;
    use crate::fleet::Unreached;
    use crate::history::{Sources, Timeline, Window};

    #[test]
    fn outside_text_stays_text() {
        let answers = AgentReports::from([
            (HOSTILE.to_owned(), Ok(AgentReport::full(samples::hostile()))),
            ("w2".to_owned(), Err(Unreached::Silent(HOSTILE.into()))),
        ]);
        let incident = samples::incident(HOSTILE, samples::hostile().findings.remove(1), 0, Some(1));
        let list = nodenet_core::model::IncidentList { incidents: vec![incident], ..Default::default() };
        let now = samples::healthy().time;
        let sources = Sources::new(now, [(HOSTILE.to_owned(), Ok(list))].into(), Vec::new());
        let timeline = Some(Timeline::of(sources, Window::default()));
        let known = Known { listed: Some(now), timeline, ..Known::default() };
        let (summary, choice) = (ClusterReport::of(answers.clone(), &[]), Choice::of("q=%3Cscript%3E"));
        let (names, chosen) = (Names::of(&summary), [HOSTILE, "w2"].into());
        let view = View { known: &known, answers: &answers, summary: &summary, choice: &choice, names, chosen, now };
        let page = html! { (choice.search_box()) (heading(&view)) (main(&view)) }.into_string();
        assert!(page.contains("class=\"spell") && page.contains("&lt;script&gt;"), "{page}");
        assert!(!page.contains("<script") && !page.contains('\x1b'), "{page}");
    }
}
