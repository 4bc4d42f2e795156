//! The cluster's capacity for a terminal.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Formatter};

use nodenet_core::model::{Pool, PoolLimit};
use nodenet_core::prose::list;
use nodenet_k8s::calico::Audience;
use nodenet_render::{plain, style};

use super::overlaps::Overlap;
use super::parts::PodRange;
use super::summary::{CapacityReport, nodes};
use crate::cluster::node_pool::NodePool;

/// Longer lists are cut, unless `--verbose`.
const MOST_LISTED: usize = 10;

pub struct Text<'a> {
    pub summary: &'a CapacityReport,
    pub verbose: bool,
}

fn figure(value: Option<u64>) -> String {
    match value {
        None => "unknown".into(),
        Some(Pool::MOST_REPORTED..) => "endless".into(),
        Some(value) => value.to_string(),
    }
}

pub fn room(nodes: Option<u64>) -> String {
    match nodes {
        None => "the room for more nodes is unknown".into(),
        Some(1) => "room for 1 more node".into(),
        nodes => format!("room for {} more nodes", figure(nodes)),
    }
}

fn usage(used: Option<u64>, capacity: u64) -> String {
    format!("{} used of {}", figure(used), figure(Some(capacity)))
}

pub fn pod_range(range: &PodRange) -> String {
    let PodRange { cidr, node_prefix, source, .. } = range;
    let addresses = range.free_addresses.map(|free| format!(" and {} addresses", figure(Some(free))));
    let (parts, left) = (usage(Some(range.used), range.capacity), figure(Some(range.room_for_nodes)));
    let whose = match &range.audience {
        Audience::EveryNode => String::new(),
        Audience::Nodes(selector) => format!(", for nodes with {selector}"),
        Audience::SomePods => ", for some pods only".into(),
    };
    format!("{cidr} in /{node_prefix}s: {parts}, {left}{} free ({source}{whose})", addresses.unwrap_or_default())
}

fn overlap(Overlap { one, other, parts_away }: &Overlap) -> String {
    let when = parts_away.map(|parts| format!("; harmless until {} more parts are given out", figure(Some(parts))));
    format!("{} ({}) and {} ({}){}", one.cidr, one.what, other.cidr, other.what, when.unwrap_or_default())
}

fn cells(row: &NodePool) -> [String; 7] {
    let Pool { cidr, used, capacity, leaked, source, estimate, limit, .. } = &row.pool;
    let limit = match limit {
        PoolLimit::Fixed => "",
        PoolLimit::Grows => ", grows",
        PoolLimit::MaxPods => ", maxPods first",
    };
    let share = row.share().map_or("-".into(), |share| format!("{}%", share / 10_000));
    let source = format!("{}{}{limit}", plain(source), if *estimate { ", estimate" } else { "" });
    [plain(&row.node).into(), plain(cidr).into(), share, figure(*used), figure(*capacity), figure(*leaked), source]
}

impl Text<'_> {
    fn most_listed(&self) -> usize {
        if self.verbose { usize::MAX } else { MOST_LISTED }
    }

    fn section(&self, f: &mut Formatter, title: &str, lines: impl ExactSizeIterator<Item = String>) -> fmt::Result {
        let count = lines.len();
        if count > 0 {
            writeln!(f, "\n{}", style::bold(title))?;
        }
        lines.take(self.most_listed()).try_for_each(|line| writeln!(f, "  {}", plain(&line)))?;
        self.rest(f, count)
    }

    fn rest(&self, f: &mut Formatter, count: usize) -> fmt::Result {
        match count.saturating_sub(self.most_listed()) {
            0 => Ok(()),
            more => writeln!(f, "  and {more} more; -v lists them all"),
        }
    }

    fn pools(&self, f: &mut Formatter) -> fmt::Result {
        let pools = &self.summary.pools;
        if pools.is_empty() {
            return Ok(());
        }
        let heading = ["NODE", "POOL", "FULL", "USED", "CAPACITY", "LEAKED", "SOURCE"].map(String::from);
        let rows: Vec<_> = [heading].into_iter().chain(pools.iter().take(self.most_listed()).map(cells)).collect();
        let widths: [usize; 7] = std::array::from_fn(|at| rows.iter().map(|row| row[at].len()).max().unwrap_or(0));
        writeln!(f, "\n{}", style::bold("Pools, fullest first"))?;
        for row in &rows {
            let line: String = row.iter().zip(widths).map(|(cell, width)| format!("  {cell:width$}")).collect();
            writeln!(f, "{}", line.trim_end())?;
        }
        self.rest(f, pools.len())
    }
}

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let summary = self.summary;
        writeln!(f, "{}: {}", style::status(summary.verdict), room(summary.room_for_nodes))?;
        summary.concerns.iter().try_for_each(|concern| writeln!(f, "  - {}", plain(concern)))?;
        self.pools(f)?;

        let mut by_reason: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
        summary.uncounted.iter().for_each(|it| by_reason.entry(&it.reason).or_default().push(&it.node));
        let uncounted = by_reason
            .iter()
            .map(|(reason, names)| format!("{} ({}): {reason}", nodes(names.len()), list(names, self.most_listed())));
        self.section(f, "Not counted", uncounted)?;
        self.section(f, "Pod ranges", summary.pod_ranges.iter().map(pod_range))?;
        let services = summary.service_ranges.iter();
        self.section(
            f,
            "Service ranges",
            services.map(|it| format!("{}: {} ({})", it.cidr, usage(it.used, it.capacity), it.source)),
        )?;
        let ports = summary.node_ports.iter();
        let ports = ports
            .map(|it| format!("{}-{}: {} ({})", it.ports.first, it.ports.last, usage(it.used, it.capacity), it.source));
        self.section(f, "NodePorts", ports)?;
        let too_small = summary.max_pods_exceeds_addresses.iter();
        let too_small =
            too_small.map(|it| format!("{}: {} pods, {} {} addresses", it.node, it.max_pods, it.capacity, it.family));
        self.section(f, "maxPods exceeds the addresses", too_small)?;
        self.section(f, "Overlaps", summary.overlaps.iter().map(overlap))?;
        self.section(f, "Notes", summary.notes.iter().cloned())
    }
}
