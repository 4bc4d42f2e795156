//! The cluster's summary as a page, in the style of a node's.

use jiff::Timestamp;
use maud::{Markup, PreEscaped, html};
use nodenet_core::model::Status;
use nodenet_render::page::state;
use nodenet_render::style::{status_of, status_words};
use nodenet_render::{page, plain};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::cluster::causes::ClusterFinding;
use crate::cluster::grid::Grid;
use crate::cluster::report::{ClusterReport, NodeReport};
use crate::cluster::text::{Text, tally};

const ESCAPED_IN_LINKS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
/// More columns than this leave no room for words on a phone.
const ROOMY: usize = 4;
const MOST_LINKS: usize = 10;

pub fn render(summary: &ClusterReport, time: Timestamp, server: Option<&str>) -> String {
    let text = Text { summary, verbose: false };
    let body = html! {
        header class=(summary.verdict) {
            h1 { (state(summary.verdict, status_words(summary.verdict))) " " span.node { (tally(summary)) } }
            (page::as_of(time))
            @for line in &summary.unmet { p { (plain(line)) } }
        }
        main {
            @for one in &summary.causes { (cause(&text, one)) }
            @for group in text.groups() {
                article.unknown {
                    h2 { (state(Status::Unknown, group.title)) " " (group.extent) }
                    ul { @for line in &group.lines { li { (line) } } }
                }
            }
            @if let Some(found) = Grid::of(summary) { (grid(&found)) }
            @if !summary.nodes.is_empty() { (nodes(summary)) }
        }
        footer {
            "nodenet " (env!("CARGO_PKG_VERSION"))
            @if let Some(server) = server { " · API server " code { (plain(server)) } }
        }
    };
    let style = html! { style { (PreEscaped(include_str!("fleet.css"))) } };
    page::live(&format!("cluster: {}", summary.verdict), style, body)
}

fn link(node: &str) -> Markup {
    html! { a href={ "nodes/" (utf8_percent_encode(node, ESCAPED_IN_LINKS)) "/" } { (plain(node)) } }
}

fn cause(text: &Text, cause: &ClusterFinding) -> Markup {
    let status = status_of(cause.severity);
    html! {
        article class=(status) {
            h2 { (state(status, cause.severity.into())) " " (plain(&cause.id)) ": " (text.extent(cause.nodes.iter())) }
            @for line in text.preface(cause) { p { (line) } }
            (page::explanation(&cause.example))
            p.quiet {
                "Since " (page::moment(cause.since))
                @for node in cause.nodes.iter().take(MOST_LINKS) { " · " (link(node)) }
            }
        }
    }
}

fn grid(grid: &Grid) -> Markup {
    let is_dense = grid.names.len() > ROOMY;
    let is_numbered = is_dense || grid.is_numbered();
    html! {
        section #grid .dense[is_dense] {
            h2 { (grid.title()) }
            table {
                tr {
                    td {}
                    @for (name, number) in grid.names.iter().zip(1..) {
                        th scope="col" { @if is_numbered { (number) } @else { (plain(name)) } }
                    }
                }
                @for (from, number) in grid.names.iter().zip(1..) {
                    tr {
                        th scope="row" {
                            @if is_numbered { span.quiet { (number) " " } }
                            @if grid.by_zone { (plain(from)) } @else { (link(from)) }
                        }
                        @for to in &grid.names {
                            @if let Some((status, word)) = grid.cell(from, to) {
                                td class=(status) title=(word) { (page::mark(status)) span { " " (word) } }
                            } @else { td.not_applicable { "-" } }
                        }
                    }
                }
            }
            p.quiet { (grid.legend()) }
        }
    }
}

fn nodes(summary: &ClusterReport) -> Markup {
    let with = |verdict| summary.nodes.iter().filter(move |node| node.verdict == verdict);
    let worst_first = [Status::Failing, Status::Unknown, Status::Degraded, Status::Healthy, Status::NotApplicable];
    html! {
        section #nodes {
            h2 { "Nodes" }
            p.quiet { "Each node's page has its paths, its probes and its history." }
            ul.checks { @for one in worst_first.into_iter().flat_map(with) { (node(one)) } }
        }
    }
}

fn node(node: &NodeReport) -> Markup {
    html! {
        li {
            b { (link(&node.node)) } " " (state(node.verdict, status_words(node.verdict)))
            @if node.ready == Some(false) { " NotReady" }
            @if let Some(zone) = &node.zone { " " span.quiet { (plain(zone)) } }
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

    #[test]
    fn outside_text_stays_text() {
        let answers = [
            (HOSTILE.to_owned(), Ok(AgentReport::full(samples::hostile()))),
            ("w2".to_owned(), Err(Unreached::Silent(HOSTILE.into()))),
        ];
        let page = render(&ClusterReport::of(answers.into(), &[]), Timestamp::UNIX_EPOCH, Some(HOSTILE));
        assert!(page.contains("&lt;script&gt;") && !page.contains("<script") && !page.contains('\x1b'));
    }
}
