//! Every node, worst first. Where they are many, the healthy ones are folded away.

use std::collections::BTreeSet;

use maud::{Markup, html};
use nodenet_core::model::Status;
use nodenet_core::prose::{count, list};
use nodenet_render::page::state;
use nodenet_render::plain;
use nodenet_render::style::status_words;

use super::View;
use crate::cluster::report::NodeReport;

const MOST_UNFOLDED: usize = 12;
/// A browser patches this many in a moment.
const MOST_SHOWN: usize = 600;

pub fn render(view: &View) -> Markup {
    let worst_first = [Status::Failing, Status::Unknown, Status::Degraded, Status::Healthy];
    let mut nodes: Vec<_> = view.summary.nodes.iter().filter(|node| view.chosen.contains(&*node.node)).collect();
    nodes.sort_by_key(|node| worst_first.iter().position(|status| *status == node.verdict));
    let (first, rest) = nodes.split_at(nodes.len().min(MOST_UNFOLDED));
    let are_healthy = rest.iter().all(|node| node.verdict == Status::Healthy);
    html! {
        section #nodes {
            h2 {
                @if view.choice.is_searching() {
                    (nodes.len()) " of " (count(view.summary.nodes.len(), "node", "nodes")) " found "
                    a.quiet href="./" { "Show all" }
                } @else { "Nodes" }
            }
            ul.tiles { @for one in first { (node(view, one)) } }
            @if !rest.is_empty() {
                details #more-nodes .more {
                    summary { (rest.len()) " more" @if are_healthy { ", all healthy" } }
                    ul.tiles { @for one in rest.iter().take(MOST_SHOWN) { (node(view, one)) } }
                    @if rest.len() > MOST_SHOWN { p.quiet { "Search for the others." } }
                }
            }
        }
    }
}

fn node(view: &View, node: &NodeReport) -> Markup {
    let ids: BTreeSet<_> = node.findings.iter().map(|finding| &finding.id).collect();
    html! {
        li id={ "node-" (plain(&node.node)) } class=(node.verdict) {
            b { (view.names.link(&node.node)) } " " (state(node.verdict, status_words(node.verdict)))
            small.quiet {
                @if node.ready == Some(false) { b { "NotReady" } " " }
                @if let Some(zone) = &node.zone { (plain(zone)) " " }
                (plain(&list(ids, 2)))
            }
        }
    }
}
