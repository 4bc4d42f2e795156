//! Addresses: whether each family works, the fullest pools, and the room for more nodes.

use std::collections::BTreeSet;

use maud::{Markup, html};
use nodenet_core::model::{Check, Family, Finding, Layer, Report, Status};
use nodenet_core::prose::count;
use nodenet_render::page::{pool_bar, state};
use nodenet_render::{plain, text};

use super::View;
use crate::cluster::AgentReport;
use crate::cluster::node_pool::NodePool;

const MOST_POOLS: usize = 6;

pub fn families(view: &View) -> Markup {
    html! { @for family in Family::ALL { li { b { (family) } " " (of_family(view, family)) } } }
}

fn of_family(view: &View, family: Family) -> Markup {
    let of_node = |answer: &Result<AgentReport, _>| answer.as_ref().ok().map(|it| on_node(&it.report, family));
    let statuses: Vec<Option<Status>> = view.answers.values().map(of_node).collect();
    let with = |status| statuses.iter().filter(|it| **it == Some(status)).count();
    let nodes = |number| count(number, "node", "nodes");
    let (works, unused) = (with(Status::Healthy), with(Status::NotApplicable));
    match (with(Status::Failing), with(Status::Degraded)) {
        (failing @ 1.., _) => state(Status::Failing, &format!("fails on {}", nodes(failing))),
        (_, degraded @ 1..) => state(Status::Degraded, &format!("has trouble on {}", nodes(degraded))),
        _ if works == 0 && unused > 0 && with(Status::Unknown) == 0 => state(Status::NotApplicable, "not used"),
        _ if works == 0 => state(Status::Unknown, "unknown"),
        _ => match statuses.len() - works - unused {
            0 if unused == 0 => state(Status::Healthy, "works"),
            0 => state(Status::Healthy, &format!("works on the {} with it", nodes(works))),
            unknown => state(Status::Unknown, &format!("works on {}, unknown on {unknown}", nodes(works))),
        },
    }
}

fn on_node(report: &Report, family: Family) -> Status {
    let Some(own) = report.families.iter().find(|it| it.family == family) else { return Status::Unknown };
    let harms_it = |finding: &Finding| {
        let is_of_traffic = finding.checks.iter().any(|check| [Check::Dualstack, Check::Peers].contains(check));
        is_of_traffic && (finding.family.is_empty() || finding.family == family.label())
    };
    match (own.expected, own.present.get(&Layer::Traffic)) {
        (Some(false), _) => Status::NotApplicable,
        (_, Some(false)) => Status::Failing,
        (Some(true), _) if report.findings.iter().any(harms_it) => Status::Degraded,
        (_, Some(true)) => Status::Healthy,
        (_, None) => Status::Unknown,
    }
}

pub fn room(view: &View) -> Markup {
    let Some(room) = &view.known.room else { return html! {} };
    let status = match room.for_nodes {
        None => Status::Unknown,
        Some(0) => Status::Degraded,
        Some(_) => Status::Healthy,
    };
    html! { li { b { "Pod range" } " " (state(status, &room.words())) } }
}

pub fn pools(view: &View) -> Markup {
    let chosen = view.answers.iter().filter(|(node, _)| view.chosen.contains(&***node));
    let reports = chosen.filter_map(|(node, answer)| Some((node, &answer.as_ref().ok()?.report)));
    let pools = reports.flat_map(|(node, report)| report.pools.iter().map(move |pool| (node.clone(), pool.clone())));
    let mut pools: Vec<_> =
        pools.map(|(node, pool)| NodePool { node, pool }).filter(|it| it.share().is_some()).collect();
    pools.sort_by_cached_key(NodePool::rank);
    let counted: BTreeSet<&str> = pools.iter().map(|it| &*it.node).collect();
    let uncounted = view.chosen.len() - counted.len();
    html! {
        section #pools {
            h2 { "Fullest address pools" }
            @for row in pools.iter().take(MOST_POOLS) { (pool(view, row)) }
            p.quiet {
                small {
                    @if pools.len() > MOST_POOLS { code { "nodenet capacity" } " lists all " (pools.len()) ". " }
                    @if uncounted > 0 { "No pool is counted on " (count(uncounted, "node", "nodes")) ". " }
                    @if view.known.nodes.is_empty() { "The room for more nodes is unknown without the API server." }
                    @for line in view.known.room.iter().flat_map(|room| &room.grounds) { span.grounds { (plain(line)) } }
                }
            }
        }
    }
}

fn pool(view: &View, row: &NodePool) -> Markup {
    html! {
        p.pool {
            span.ends { (view.names.link(&row.node)) " " code.quiet { (plain(&row.pool.cidr)) } }
            span { b { (row.share().unwrap_or_default() / 10_000) "%" } " " span.quiet { (text::pool_usage(&row.pool)) } }
        }
        (pool_bar(&row.pool))
    }
}
