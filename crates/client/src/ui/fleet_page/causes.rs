//! What is broken now. Each cause says what before it says where.

use maud::{Markup, html};
use nodenet_core::model::Status;
use nodenet_core::prose::{self, count};
use nodenet_render::page::{self, state};
use nodenet_render::plain;
use nodenet_render::style::status_of;

use super::View;
use crate::cluster::causes::ClusterFinding;
use crate::cluster::text::{Group, Text};

pub fn render(view: &View) -> Markup {
    let is_found = |cause: &&ClusterFinding| {
        let nodes = || cause.nodes.iter().chain(&cause.suspects).chain(&cause.affected);
        let texts = [&cause.id, &cause.example.summary].into_iter().chain(&cause.zones);
        view.choice.finds(texts.map(String::as_str)) || nodes().any(|node| view.chosen.contains(&**node))
    };
    let groups = Text { summary: view.summary, verbose: false }.groups();
    html! {
        @for one in view.summary.causes.iter().filter(is_found) { (cause(view, one)) }
        @for one in groups.iter().filter(|it| it.nodes.iter().any(|node| view.chosen.contains(&**node))) {
            (group(view, one))
        }
    }
}

fn extent<'a>(view: &View, mut nodes: impl ExactSizeIterator<Item = &'a String>) -> String {
    match (nodes.len(), nodes.next()) {
        (1, Some(only)) => format!("1 node ({})", plain(view.names.short(only))),
        (all, _) if all == view.summary.nodes.len() => format!("all {all} nodes"),
        (some, _) => count(some, "node", "nodes"),
    }
}

fn cause(view: &View, cause: &ClusterFinding) -> Markup {
    let (status, example) = (status_of(cause.severity), &cause.example);
    // Faults between zones, and faults that peers only suspect, can share an id with others.
    let kind = if cause.suspects.is_empty() { cause.zones.join("-") } else { "suspected".into() };
    let id = plain(&format!("cause-{}-{kind}", cause.id)).replace(' ', "");
    let witness = cause.witness.as_ref().filter(|_| cause.nodes.len() > 1 && !example.summary.is_empty());
    let list = |part: &str, label: &str, nodes| view.names.list(&format!("{id}-{part}"), label, nodes);
    html! {
        article id=(id) class=(status) {
            h2 { (state(status, cause.severity.into())) " " (plain(&cause.id)) ": " span.extent { (extent(view, cause.nodes.iter())) } }
            p.summary {
                (plain(&example.summary))
                @if let Some(node) = witness { " " span.quiet { "(as " (plain(view.names.short(node))) " sees it)" } }
            }
            (list("suspects", "The fault is at or on the way to", &cause.suspects))
            (page::path(&example.path, &example.breaks))
            div.where {
                (list("nodes", "Reported by", &cause.nodes))
                (list("felt", &format!("Also felt on {}:", count(cause.affected.len(), "node", "nodes")), &cause.affected))
                span.quiet { "Since " (page::moment(cause.since)) }
            }
            div.further {
                details.more id={ (id) "-evidence" } {
                    summary { "Evidence and next steps" }
                    (page::evidence(example))
                    @if cause.subjects.len() > 1 { p { "About " (plain(&prose::list(&cause.subjects, 10))) } }
                    @if !cause.explains.is_empty() { p { "Also reported as " (plain(&prose::list(&cause.explains, 10))) } }
                    (page::next_steps(&example.advice))
                }
                (page::runbook_link(example))
            }
        }
    }
}

fn group(view: &View, group: &Group) -> Markup {
    let id = group.title.replace(' ', "-");
    let is_alike = group.lines.len() == 1;
    html! {
        article id=(id) .unknown {
            h2 { (state(Status::Unknown, group.title)) ": " span.extent { (extent(view, group.nodes.iter())) } }
            @if is_alike { @for line in &group.lines { p { (line) } } }
            (view.names.list(&format!("{id}-nodes"), "On", &group.nodes))
            @if !is_alike {
                details.more id={ (id) "-reasons" } { summary { "Why" } ul { @for line in &group.lines { li { (line) } } } }
            }
        }
    }
}
