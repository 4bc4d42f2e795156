//! With the inspector on: a fault that a rule causes must name that very rule, and no other fault may name any.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use super::expectation::Reports;
use super::step::Step;
use crate::harness::{Lab, PATIENCE, Rule, eventually};

pub const INSPECTOR_ON: &str = "inspector: {enabled: true}";
const WITHIN: Duration = Duration::from_secs(10);

/// The rules that a fault is made of.
#[derive(Default)]
pub struct Rules {
    /// Each one's node, the start of "family table chain", and a piece of the rule as `nft` lists it.
    pub planted: Vec<(&'static str, String, &'static str)>,
    /// A rule on the switch drops the packets, so some node must say that they left it.
    pub is_beyond_the_nodes: bool,
}

fn named(reports: &Reports) -> impl Iterator<Item = (&str, &Rule)> {
    let findings = reports.iter().flat_map(|(node, report)| report.findings.iter().map(move |finding| (node, finding)));
    findings.flat_map(|(node, finding)| finding.firewall.iter().map(move |rule| (node.as_str(), rule)))
}

impl Rules {
    fn piece_of(&self, node: &str, rule: &Rule) -> Option<&'static str> {
        let mut planted = self.planted.iter();
        planted.find(|(own, place, _)| *own == node && rule.place().starts_with(place)).map(|(_, _, piece)| *piece)
    }

    pub fn check_none_wrong(&self, reports: &Reports) -> Result<()> {
        match named(reports).find(|(node, rule)| self.piece_of(node, rule).is_none()) {
            Some((node, rule)) => bail!("{node} names a rule that is not the fault: {rule:?}"),
            None => Ok(()),
        }
    }

    /// From the moment that the finding is given. Says how long it took, where the inspector is on and has a part.
    pub fn wait(&self, lab: &Lab, mut look: impl FnMut() -> Result<Reports>) -> Result<Option<Duration>> {
        let start = Instant::now();
        let has_a_part = !self.planted.is_empty() || self.is_beyond_the_nodes;
        if !has_a_part || !lab.get("cp", "/snapshot")?.1.contains(r#""inspection":"#) {
            return Ok(None);
        }
        let reports = eventually("the rule is named, or the node cleared", WITHIN, || {
            let reports = look()?;
            let mut evidence = reports.values().flat_map(|report| &report.findings).flat_map(|it| &it.evidence);
            let is_cleared = evidence.any(|line| line.contains("clears this node's firewall"));
            let is_told = if self.is_beyond_the_nodes { is_cleared } else { named(&reports).next().is_some() };
            ensure!(is_told, "{:#?}", reports.values().map(|report| &report.findings).collect::<Vec<_>>());
            Ok(reports)
        })?;
        let took = start.elapsed();
        for (node, rule) in named(&reports) {
            let listing = lab.sh(node, &format!("nft -a list chain {}", rule.place()))?;
            let mark = rule.handle.map_or("policy drop;".into(), |handle| format!("# handle {handle}"));
            let line = listing.lines().find(|line| line.ends_with(&mark) && !line.contains("chain "));
            let (line, piece) =
                line.zip(self.piece_of(node, rule)).with_context(|| format!("no {rule:?} on {node}"))?;
            let is_it = |piece: &str| line.to_lowercase().contains(piece) && rule.rule.contains(piece);
            ensure!(piece.split('|').any(is_it), "{rule:?} is {line}");
        }
        Ok(Some(took))
    }
}

/// Some finding of the node has this in its summary, evidence or next step.
pub fn says(node: &'static str, text: &'static str) -> Step {
    Box::new(move |lab| {
        eventually(text, WITHIN, || {
            let findings = lab.report(node)?.findings;
            let mut lines = findings.iter().flat_map(|it| it.evidence.iter().chain([&it.summary, &it.next_step]));
            ensure!(lines.any(|line| line.contains(text)), "{node} says {findings:#?}");
            Ok(())
        })
    })
}

pub fn owned_by(node: &'static str, owner: &'static str) -> Step {
    Box::new(move |lab| {
        let rules: Vec<Rule> = lab.report(node)?.findings.into_iter().flat_map(|finding| finding.firewall).collect();
        ensure!(!rules.is_empty() && rules.iter().all(|rule| rule.owner == owner), "{rules:#?}");
        Ok(())
    })
}

/// Runs the commands of the node's advice word for word, and any that it gives after that, until every node is healthy.
pub fn follow_the_advice(node: &'static str) -> Step {
    Box::new(move |lab| {
        let mut done = BTreeSet::new();
        eventually("the advice mends it", PATIENCE * 2, || {
            let report = lab.report(node)?;
            let of_findings = report
                .findings
                .iter()
                .filter(|it| !it.firewall.is_empty())
                .map(|it| Vec::from_iter(it.steps.iter().filter_map(|step| step.command.as_deref())));
            let notes = report.rest["notes"].as_array().into_iter().flatten();
            let of_notes = notes.filter_map(|note| note["steps"].as_array());
            let of_notes = of_notes.map(|steps| steps.iter().filter_map(|step| step["command"].as_str()).collect());
            for commands in of_findings.chain(of_notes) {
                let new: Vec<&str> = commands.into_iter().filter(|command| !done.contains(*command)).collect();
                if new.iter().any(|command| !command.ends_with("--reload")) {
                    print!("[{}] ", new.join("; "));
                    lab.sh(node, &new.join("; "))?;
                    done.extend(new.into_iter().filter(|command| !command.ends_with("--reload")).map(String::from));
                }
            }
            lab.check_healthy()
        })
    })
}
