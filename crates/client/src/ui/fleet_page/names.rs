//! Nodes' names as links that stay short. Clouds give names of 50 characters, which differ only near their end.

use std::collections::BTreeSet;

use maud::{Markup, html};
use nodenet_render::plain;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::cluster::report::ClusterReport;

const ESCAPED_IN_LINKS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
/// Where there is no room, a name loses its middle and keeps this many of its last characters.
const TAIL: usize = 9;
const MOST_INLINE: usize = 3;
const MOST_FOLDED: usize = 100;

pub struct Names<'a> {
    asked: BTreeSet<&'a str>,
    /// No two names are the same without their domains.
    drops_domains: bool,
}

fn without_domain(name: &str) -> &str {
    // An address is no domain.
    let is_domain = |rest: &str| rest.contains(char::is_alphabetic) && !rest.contains(':');
    name.split_once('.').filter(|(_, rest)| is_domain(rest)).map_or(name, |(host, _)| host)
}

impl<'a> Names<'a> {
    pub fn of(summary: &'a ClusterReport) -> Self {
        let asked: BTreeSet<&str> = summary.nodes.iter().map(|node| &*node.node).collect();
        let hosts: BTreeSet<&str> = asked.iter().copied().map(without_domain).collect();
        Self { drops_domains: hosts.len() == asked.len(), asked }
    }

    pub fn short<'n>(&self, node: &'n str) -> &'n str {
        if self.drops_domains { without_domain(node) } else { node }
    }

    /// A node that has gone, or is not asked, has no page.
    pub fn link(&self, node: &str) -> Markup {
        let name = plain(self.short(node));
        let cut = name.char_indices().rev().nth(TAIL - 1).map_or(0, |(index, _)| index);
        let (head, tail) = name.split_at(cut);
        let page = self.asked.contains(node).then(|| format!("nodes/{}/", utf8_percent_encode(node, ESCAPED_IN_LINKS)));
        html! {
            @if head.is_empty() { a.name href=[page] title=(plain(node)) { (name) } }
            @else { a.name.long href=[page] title=(plain(node)) { span { (head) } span { (tail) } } }
        }
    }

    /// A few, and the rest folded away under the id `id`.
    pub fn list<'n>(&self, id: &str, label: &str, nodes: impl IntoIterator<Item = &'n String>) -> Markup {
        let nodes = Vec::from_iter(nodes);
        let (first, rest) = nodes.split_at(if nodes.len() > MOST_INLINE + 1 { MOST_INLINE - 1 } else { nodes.len() });
        html! {
            @if !nodes.is_empty() {
                div.names {
                    span.quiet { (label) }
                    @for node in first { " " (self.link(node)) }
                    @if !rest.is_empty() {
                        details id=(id) {
                            summary { "and " (rest.len()) " more" }
                            div.names {
                                @for node in rest.iter().take(MOST_FOLDED) { (self.link(node)) " " }
                                @if rest.len() > MOST_FOLDED { span.quiet { "Search for the others." } }
                            }
                        }
                    }
                }
            }
        }
    }
}
