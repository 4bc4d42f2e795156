//! `--wait`, `--stable-for` and `--min-nodes`: whether a good verdict rests on enough to be acted on.

mod heartbeats;
mod trial;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::time::Duration;

use humantime::format_duration;
use nodenet_core::model::Status;
use tokio::time::Instant;

use self::heartbeats::Heartbeats;
use self::trial::Trial;
use super::report::{ClusterReport, NodeReport};
use super::{AgentReport, survey, text};
use crate::fleet::{Fleet, Unreached};
use crate::output::{VerdictArgs, worse};
use crate::wait::Wait;
use crate::{Failure, wait};

/// With `--stable-for` alone, the time that the last asking has to end in.
const LAST_ASKING: Duration = Duration::from_secs(3600);
const NO_NEW_POD: &str = "this started no new pod; `nodenet test` proves new pods, Services and node ports";

#[derive(clap::Args)]
#[group(id = "gate")]
pub struct Args {
    /// Keep asking for this long, such as 5m, until every kind of probe has run and the exit code would be 0
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    pub wait: Option<Duration>,
    /// Pass only once the exit code would have been 0 for this long without a break
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    stable_for: Option<Duration>,
    /// Fail unless at least this many nodes are Ready and their agents answer
    #[arg(long, value_name = "COUNT")]
    min_nodes: Option<usize>,
}

/// Why a node's good verdict is not yet enough.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    /// The gate does not pass with it.
    Binding(String),
    /// It is waited out while there is time. A short `--wait` must still be able to pass a sound cluster.
    Passing(String),
}

pub struct Gate<'a> {
    args: &'a Args,
    verdict: &'a VerdictArgs,
    trials: RefCell<BTreeMap<String, Trial>>,
    heartbeats: RefCell<Heartbeats>,
    good_since: Cell<Option<Instant>>,
}

impl<'a> Gate<'a> {
    pub fn new(args: &'a Args, verdict: &'a VerdictArgs) -> Result<Self, Failure> {
        if args.wait.zip(args.stable_for).is_some_and(|(wait, stable)| wait <= stable) {
            return Err(Failure::Usage("--wait must be longer than --stable-for, which it includes".into()));
        }
        let (trials, heartbeats, good_since) = Default::default();
        Ok(Self { args, verdict, trials, heartbeats, good_since })
    }

    /// The last summary, with whatever kept it from passing.
    pub async fn run(&self, fleet: &Fleet<'_>) -> Result<ClusterReport, Failure> {
        let limit = self.args.wait.or(self.args.stable_for.map(|stable| stable.saturating_add(LAST_ASKING)));
        let objection = |found: &Result<ClusterReport, Failure>| self.objection(found);
        let (found, ran_out) = Wait::new(limit).at_most(async || self.ask(fleet).await, objection).await;
        let found = found.map(|summary| if limit.is_some() { self.conclude(summary) } else { summary });
        if let Some(limit) = limit.filter(|_| ran_out && !self.accepts(&found)) {
            wait::give_up(limit);
        }
        found
    }

    /// Takes in a node's answer, while it still has every probe.
    pub fn see(&self, node: &str, answer: &Result<AgentReport, Unreached>) {
        let mut trials = self.trials.borrow_mut();
        match answer {
            Ok(AgentReport { report, access }) => {
                let trial = trials.entry(node.into()).or_insert_with(|| Trial::new(report));
                trial.see(report, *access, self.verdict.accepts(report.verdict), self.is_strict());
            }
            Err(_) => trials.get_mut(node).into_iter().for_each(Trial::reopen),
        }
    }

    fn is_strict(&self) -> bool {
        !self.verdict.accepts(Status::Degraded)
    }

    fn accepts(&self, found: &Result<ClusterReport, Failure>) -> bool {
        found.as_ref().is_ok_and(|summary| self.verdict.accepts(summary.verdict))
    }

    async fn ask(&self, fleet: &Fleet<'_>) -> Result<ClusterReport, Failure> {
        let is_waiting = self.args.wait.or(self.args.stable_for).is_some();
        if let Some(api) = fleet.api().filter(|_| is_waiting && (self.is_strict() || self.args.min_nodes.is_some())) {
            let leases = heartbeats::read(api).await;
            self.heartbeats.borrow_mut().see(leases);
        }
        let found = survey(fleet, Some(self).filter(|_| is_waiting)).await.map(|summary| self.count_nodes(summary));
        self.good_since.set(self.accepts(&found).then(|| self.good_since.get().unwrap_or_else(Instant::now)));
        found
    }

    fn count_nodes(&self, mut summary: ClusterReport) -> ClusterReport {
        let count = summary.nodes.iter().filter(|node| is_present(node)).count();
        if let Some(least) = self.args.min_nodes.filter(|least| count < *least) {
            summary.verdict = Status::Failing;
            summary.unmet.push(format!("--min-nodes is {least}, and the Ready nodes whose agent answers are {count}"));
        }
        summary
    }

    fn objection(&self, found: &Result<ClusterReport, Failure>) -> Option<String> {
        let may_wait = self.args.wait.is_some();
        let summary = match found {
            Ok(summary) => summary,
            Err(Failure::Unknown(reason)) => return may_wait.then(|| reason.clone()),
            Err(Failure::Usage(_)) => return None,
        };
        if !self.accepts(found) {
            return may_wait.then(|| [&[text::tally(summary)], &summary.unmet[..]].concat().join("; "));
        }
        let doubt = self.doubts(summary).into_iter().next().filter(|_| may_wait);
        let doubt = doubt.map(|(Doubt::Binding(text) | Doubt::Passing(text))| text);
        doubt.or_else(|| self.unstable().map(|stable| format!("the verdict must hold for {}", format_duration(stable))))
    }

    /// The time for which the verdict must be good, until it has been.
    fn unstable(&self) -> Option<Duration> {
        self.args.stable_for.filter(|stable| self.good_since.get().is_none_or(|since| since.elapsed() < *stable))
    }

    /// Each with its nodes, the binding ones first.
    fn doubts(&self, summary: &ClusterReport) -> Vec<Doubt> {
        let (trials, heartbeats) = (self.trials.borrow(), self.heartbeats.borrow());
        let has_company = summary.nodes.iter().filter(|node| is_present(node)).count() > 1;
        let mut nodes: BTreeMap<Doubt, Vec<&String>> = BTreeMap::new();
        for node in &summary.nodes {
            let of_probes = trials.get(&node.node).and_then(|trial| trial.doubt(has_company));
            for doubt in of_probes.into_iter().chain(heartbeats.doubt(&node.node).filter(|_| is_present(node))) {
                nodes.entry(doubt).or_default().push(&node.node);
            }
        }
        let text = text::Text { summary, verbose: self.verdict.verbose };
        let placed = |(doubt, nodes): (Doubt, Vec<&String>)| match (doubt, text.extent(nodes.into_iter())) {
            (Doubt::Binding(what), nodes) => Doubt::Binding(format!("on {nodes}, {what}")),
            (Doubt::Passing(what), nodes) => Doubt::Passing(format!("on {nodes}, {what}")),
        };
        nodes.into_iter().map(placed).collect()
    }

    fn conclude(&self, mut summary: ClusterReport) -> ClusterReport {
        if !self.verdict.accepts(summary.verdict) {
            return summary;
        }
        for doubt in self.doubts(&summary) {
            match doubt {
                Doubt::Binding(text) => summary.unmet.push(text),
                Doubt::Passing(text) => summary.notes.push(format!("{text}; a longer --wait would rule out more")),
            }
        }
        let unstable = self.unstable().map(format_duration);
        summary.unmet.extend(unstable.map(|stable| format!("the verdict has not held for {stable}")));
        summary.notes.extend(self.heartbeats.borrow().gap());
        if summary.unmet.is_empty() {
            summary.notes.insert(0, NO_NEW_POD.into());
        } else {
            summary.verdict = worse(summary.verdict, Status::Unknown);
        }
        summary
    }
}

fn is_present(node: &NodeReport) -> bool {
    node.ready != Some(false) && node.agent.is_ok()
}
