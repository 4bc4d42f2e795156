//! `nodenet diagnose`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use jiff::{SignedDuration, Timestamp};
use nodenet_core::diagnose;
use nodenet_core::model::{Node, Report, Snapshot};
use nodenet_core::prose::list;
use nodenet_render::text::Text;

use super::api::ClusterName;
use super::cluster::report::ClusterReport;
use super::cluster::{AgentReport, AgentReports};
use super::fleet::Unreached;
use super::saved::layout::Kind;
use super::saved::{Document, Item, Member, layout, refusal};
use super::{Failure, cluster, history, output, saved};

/// Snapshots that are further apart may not show the same fault.
const AT_ONCE: SignedDuration = SignedDuration::from_mins(10);

#[derive(clap::Args)]
pub struct Args {
    /// A snapshot, an incident or a bundle; several are read as one cluster, and `-` is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Replay this incident of the bundle
    #[arg(long, value_name = "ID", value_parser = history::parse_id, conflicts_with = "node")]
    incident: Option<String>,
    /// Give this node's own verdict, in place of the cluster's
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    #[command(flatten)]
    verdict: output::VerdictArgs,
}

pub fn run(args: &Args) -> Result<ExitCode, Failure> {
    let give = |report: &Report| {
        args.verdict.give(report.verdict, Text { report, check: None, verbose: args.verdict.verbose }, report)
    };
    if let Some(id) = &args.incident {
        let incident = Document::Incident(history::saved_incident(&args.files, id)?);
        return give(&diagnose::diagnose(snapshot_in(id, &incident)?));
    }
    let mut nodes = Nodes { chosen: args.node.as_deref(), ..Nodes::default() };
    for path in &args.files {
        saved::read(path, &|kind| kind == Kind::Snapshot, &mut |item| nodes.add(item))?;
    }
    nodes.add_members();
    match (&args.node, nodes.whole.take()) {
        (Some(_), Some(report)) => give(&report),
        (Some(node), None) => Err(match nodes.answers.remove(node) {
            Some(Err(why)) => Failure::Unknown(format!("there is no snapshot of {node}: {why}")),
            _ => Failure::Usage(format!("there is no node named {node}, only {}", list(nodes.answers.keys(), 5))),
        }),
        (None, Some(report)) if nodes.members.is_empty() && nodes.answers.len() == 1 => give(&report),
        (None, _) => {
            if let Some((first, last)) = nodes.span.filter(|(first, last)| last.duration_since(*first) > AT_ONCE) {
                output::remark(&format!("the snapshots are from {first} to {last}, so they show no single moment"));
            }
            let mut summary = ClusterReport::of(nodes.answers, &Vec::from_iter(nodes.facts.into_values()));
            let latest = nodes.span.map_or(summary.time, |(_, last)| last);
            (summary.cluster, summary.time) = nodes.origin.unwrap_or((None, latest));
            cluster::give(&summary, &args.verdict)
        }
    }
}

fn snapshot_in<'a>(name: &str, document: &'a Document) -> Result<&'a Snapshot, Failure> {
    document.snapshot().ok_or_else(|| match document {
        Document::Incident(_) => refusal(
            name,
            "the agent has no snapshot of this incident: it had no room (history.maxSize), or the file is damaged",
        ),
        _ => refusal(name, "this is a list of incidents; `nodenet history ID -o json` prints one with its snapshot"),
    })
}

/// Each snapshot is diagnosed as it is read, and then dropped.
#[derive(Default)]
struct Nodes<'a> {
    chosen: Option<&'a str>,
    answers: AgentReports,
    facts: BTreeMap<String, Node>,
    /// The chosen node's report, or else the first.
    whole: Option<Report>,
    /// Those that bundles should hold.
    members: Vec<Member>,
    /// Where and when a bundle was taken.
    origin: Option<(Option<ClusterName>, Timestamp)>,
    span: Option<(Timestamp, Timestamp)>,
}

impl Nodes<'_> {
    fn add(&mut self, Item { name, folder, document }: Item) -> Result<(), Failure> {
        let (node, answer) = match document {
            Ok(Document::Manifest(manifest)) => {
                self.members.extend(manifest.nodes);
                self.origin = Some((manifest.cluster, manifest.taken));
                return saved::check_nodes(self.members.len());
            }
            Ok(document) => {
                let snapshot = snapshot_in(&name, &document)?;
                let node = folder.unwrap_or_else(|| snapshot.node.to_string());
                let answer = self.diagnose(&node, snapshot);
                (node, Ok(answer))
            }
            Err(cause) => (folder.unwrap_or_default(), Err(Unreached::Silent(cause))),
        };
        if self.answers.insert(node.clone(), answer).is_some() {
            return Err(refusal(&name, format!("a second snapshot of node {node}; give one for each node")));
        }
        saved::check_nodes(self.answers.len())
    }

    fn diagnose(&mut self, node: &str, snapshot: &Snapshot) -> AgentReport {
        let (report, taken) = (diagnose::diagnose(snapshot), snapshot.taken);
        self.span = Some(self.span.map_or((taken, taken), |(first, last)| (first.min(taken), last.max(taken))));
        self.facts.extend(snapshot.own_node().map(|own| (own.name.to_string(), own.clone())));
        if self.whole.is_none() && self.chosen.is_none_or(|chosen| chosen == node) {
            self.whole = Some(report.clone());
        }
        AgentReport::full(report).slim()
    }

    /// A node that a bundle lacks is unknown, as it was to `nodenet cluster`.
    fn add_members(&mut self) {
        for Member { node, gap, facts, .. } in &self.members {
            // The API server's word is newer than an agent's that has lost it.
            self.facts.extend(facts.iter().map(|facts| (facts.name.to_string(), facts.clone())));
            if !self.answers.contains_key(&layout::folder_of(node)) {
                let gap = gap.clone().unwrap_or(Unreached::Missing("the bundle has no snapshot of it".into()));
                self.answers.insert(node.to_string(), Err(gap));
            }
        }
    }
}
