//! Who reaches whom: the grid, with each path's delay and loss.

use std::cmp::Reverse;

use maud::{Markup, html};
use nodenet_core::model::Reachability;
use nodenet_core::prose::count;
use nodenet_render::page::{mark, state};
use nodenet_render::plain;

use super::View;
use super::choice::search_for;
use crate::cluster::grid::{Grid, Link, look};
use crate::cluster::links::Figures;

/// More columns than this leave no room for words on a phone.
const ROOMY: usize = 4;
const MOST_LISTED: usize = 5;
const MOST_FOUND: usize = 12;

pub fn render(view: &View) -> Markup {
    let is_chosen = |node: &str| view.chosen.contains(node);
    let links: Vec<_> = Link::all(view.summary).filter(|(from, to, _)| is_chosen(from) || is_chosen(to)).collect();
    // What a search leaves of a grid is nearly empty, so it gets the list.
    let grid = Grid::of(view.summary).filter(|_| !view.choice.is_searching());
    let is_dense = grid.as_ref().is_some_and(|grid| grid.names.len() > ROOMY);
    html! {
        @if !links.is_empty() {
            section #grid .dense[is_dense] {
                h2 { (grid.as_ref().map_or("Between the nodes", Grid::title)) }
                @if let Some(grid) = &grid { (table(view, grid, is_dense)) }
                @if is_dense || grid.is_none_or(|grid| grid.by_zone) { (worst(view, links)) }
            }
        }
    }
}

fn table(view: &View, grid: &Grid, is_dense: bool) -> Markup {
    let is_numbered = is_dense || grid.is_numbered();
    html! {
        table {
            tr {
                td {}
                @for (name, number) in grid.names.iter().zip(1..) {
                    th scope="col" title=(plain(name)) { @if is_numbered { (number) } @else { (plain(name)) } }
                }
            }
            @for (from, number) in grid.names.iter().zip(1..) {
                tr {
                    th scope="row" {
                        div {
                            @if is_numbered { span.quiet { (number) } }
                            @if grid.by_zone { a href=(search_for(from)) { (plain(from)) } }
                            @else { (view.names.link(from)) }
                        }
                    }
                    @for to in &grid.names { (cell(grid, from, to)) }
                }
            }
        }
        p.quiet { small { (grid.legend()) @if grid.by_zone { ". The figures are those of the worst path." } } }
    }
}

fn cell<'a>(grid: &Grid<'a>, from: &'a str, to: &'a str) -> Markup {
    let Some((status, word)) = grid.cell(from, to) else { return html! { td.not_applicable { "-" } } };
    let figures = figures(grid.figures(from, to));
    html! {
        td class=(status) title=(plain(&format!("{from} to {to}: {word} {}", figures.join(", ")))) {
            (mark(status)) span { " " (word) }
            @for figure in figures { small { (figure) } }
        }
    }
}

fn figures(Figures { seconds, loss, family }: Figures) -> Vec<String> {
    let delay = seconds.map(|seconds| format!("{:.*} ms", usize::from(seconds < 0.01), seconds * 1000.0));
    let loss = loss.map(|share| format!("{:.*}% lost", usize::from(share < 0.01), share * 100.0));
    [family.map(|family| format!("{family} only")), delay, loss].into_iter().flatten().collect()
}

/// For a grid that has no room for every path's figures.
fn worst(view: &View, mut links: Vec<(&str, &str, Link)>) -> Markup {
    links.sort_by_cached_key(|(.., link)| Reverse(link.rank()));
    let bad = links.iter().filter(|(.., link)| link.reach != Reachability::Works).count();
    let most = if view.choice.is_searching() { MOST_FOUND } else { MOST_LISTED };
    let all = count(links.len(), "probed path", "probed paths");
    html! {
        h3 { @if bad == 0 { "The slowest paths. Of " (all) ", all work" } @else { "The worst paths. Trouble is on " (bad) " of " (all) } }
        ul.worst {
            @for (from, to, link) in links.iter().take(most) {
                @let (status, word, _) = look(link.reach);
                li {
                    span.ends { (view.names.link(from)) " → " (view.names.link(to)) }
                    span { (state(status, word)) " " span.quiet { (figures(link.figures).join(", ")) } }
                }
            }
        }
    }
}
