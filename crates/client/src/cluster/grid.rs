//! Who reaches whom, as a table of nodes or of zones.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Formatter};

use nodenet_core::correlate::Share;
use nodenet_core::model::{Reachability, Status};
use nodenet_render::{plain, style};

use super::links::Figures;
use super::report::ClusterReport;

/// More rows and columns than this fit no terminal.
const MOST_ROWS: usize = 12;
/// Above columns, longer names give way to their rows' numbers.
const LONGEST_HEADING: usize = 8;

pub struct Grid<'a> {
    pub by_zone: bool,
    pub names: Vec<&'a str>,
    cells: BTreeMap<(&'a str, &'a str), Cell>,
}

#[derive(Clone, Copy)]
pub struct Cell {
    worst: Link,
    share: Share,
}

/// How one node's packets fare on the way to one peer.
#[derive(Clone, Copy)]
pub struct Link {
    pub reach: Reachability,
    pub figures: Figures,
}

impl Link {
    /// Every link that is probed, with the nodes at its two ends.
    pub fn all(summary: &ClusterReport) -> impl Iterator<Item = (&str, &str, Self)> {
        summary.nodes.iter().flat_map(|node| {
            node.peers.iter().map(|(peer, &reach)| {
                (&*node.node, &**peer, Self { reach, figures: node.figures.get(peer).copied().unwrap_or_default() })
            })
        })
    }

    /// The worse is the greater.
    pub fn rank(self) -> impl Ord {
        let millionths = |figure: Option<f64>| figure.map(|figure| (figure * 1e6) as u64);
        (self.reach, self.figures.family.is_none(), millionths(self.figures.loss), millionths(self.figures.seconds))
    }
}

impl<'a> Grid<'a> {
    /// Of all nodes where they are few, else of those in trouble. Of zones where those tell more, or nodes are many.
    pub fn of(summary: &'a ClusterReport) -> Option<Self> {
        let links = || Link::all(summary);
        let ends = |only_bad: bool| -> BTreeSet<&str> {
            links().filter(|(.., link)| link.reach.is_bad() || !only_bad).flat_map(|(from, to, _)| [from, to]).collect()
        };
        let among = |names: BTreeSet<&str>| {
            Self::new(false, links().filter(|(from, to, _)| names.contains(from) && names.contains(to)))
        };
        let zone = |node: &str| summary.zone_of.get(node).map(String::as_str);
        let of_zones = || Self::new(true, links().filter_map(|(from, to, link)| Some((zone(from)?, zone(to)?, link))));
        let is_between_zones = summary.causes.iter().any(|cause| !cause.zones.is_empty());
        let first = if is_between_zones { of_zones() } else { None };
        first.or_else(|| among(ends(false))).or_else(|| among(ends(true))).or_else(of_zones)
    }

    fn new(by_zone: bool, links: impl Iterator<Item = (&'a str, &'a str, Link)>) -> Option<Self> {
        let mut cells = BTreeMap::new();
        for (from, to, link) in links {
            let cell = cells.entry((from, to)).or_insert(Cell { worst: link, share: Share::default() });
            cell.worst = std::cmp::max_by_key(cell.worst, link, |link| link.rank());
            cell.share.count(link.reach != Reachability::Works);
        }
        let names: BTreeSet<_> = cells.keys().flat_map(|(from, to)| [*from, *to]).collect();
        (2..=MOST_ROWS).contains(&names.len()).then(|| Self { by_zone, names: Vec::from_iter(names), cells })
    }

    pub fn shows_trouble(&self) -> bool {
        self.cells.values().any(|cell| cell.worst.reach.is_bad())
    }

    /// The status and the word for a cell. `None` where nothing is probed.
    pub fn cell(&self, from: &'a str, to: &'a str) -> Option<(Status, String)> {
        let Cell { worst, share } = self.cells.get(&(from, to))?;
        let (status, word, _) = look(worst.reach);
        let is_counted = self.by_zone && share.bad > 0;
        Some((status, if is_counted { format!("{word} {}/{}", share.bad, share.all) } else { word.into() }))
    }

    /// Those of the worst link in a cell.
    pub fn figures(&self, from: &'a str, to: &'a str) -> Figures {
        self.cells.get(&(from, to)).map(|cell| cell.worst.figures).unwrap_or_default()
    }

    pub fn is_numbered(&self) -> bool {
        self.names.iter().any(|name| name.chars().count() > LONGEST_HEADING)
    }

    pub fn title(&self) -> &'static str {
        if self.by_zone { "From each zone (rows) to each zone" } else { "From each node (rows) to its peers" }
    }

    /// What the words in the cells mean.
    pub fn legend(&self) -> String {
        let links: BTreeSet<_> =
            self.cells.values().map(|cell| cell.worst.reach).filter(|it| *it != Reachability::Works).collect();
        let words = links.into_iter().rev().map(look).map(|(_, word, meaning)| format!("{word}: {meaning}"));
        words.chain(["-: not probed".into()]).collect::<Vec<_>>().join("; ")
    }
}

/// Its status, its word and what that means.
pub fn look(link: Reachability) -> (Status, &'static str, &'static str) {
    match link {
        Reachability::Works => (Status::Healthy, "ok", ""),
        Reachability::Unconfirmed => (Status::Unknown, "silent", "no answer, and no cause named"),
        Reachability::Slow => (Status::Degraded, "slow", "round trips take much longer than usual"),
        Reachability::Lossy => (Status::Degraded, "lossy", "some packets are lost"),
        Reachability::LargeLost => (Status::Failing, "MTU", "full-size packets vanish"),
        Reachability::PodsLost => (Status::Failing, "PODS", "its pods do not answer"),
        Reachability::Lost => (Status::Failing, "DOWN", "the node does not answer"),
    }
}

impl Display for Grid<'_> {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        let (labels, headings): (Vec<String>, Vec<String>) = (self.names.iter().zip(1..))
            .map(|(name, number)| match self.is_numbered() {
                true => (format!("{number:>2} {}", plain(name)), number.to_string()),
                false => (plain(name).into(), plain(name).into()),
            })
            .unzip();
        let cell = |from, to| self.cell(from, to).unwrap_or((Status::NotApplicable, "-".into()));
        let length = |text: &String| text.chars().count();
        let margin = labels.iter().map(length).max().unwrap_or(0);
        let words = self.cells.keys().map(|(from, to)| length(&cell(from, to).1));
        let width = words.chain(headings.iter().map(length)).max().unwrap_or(0);

        writeln!(f, "{}", style::bold(self.title()))?;
        write!(f, "  {:margin$}", "")?;
        headings.iter().try_for_each(|heading| write!(f, "  {heading:>width$}"))?;
        for (from, label) in self.names.iter().zip(&labels) {
            write!(f, "\n  {label:margin$}")?;
            for (status, word) in self.names.iter().map(|to| cell(from, to)) {
                write!(f, "  {}", style::by_status(status, format!("{word:>width$}")))?;
            }
        }
        writeln!(f, "\n  {}", self.legend())
    }
}
