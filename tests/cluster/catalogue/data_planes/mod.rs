//! Clusters whose pods are joined by real daemons. Their cases also check the marked hop and each line of the advice.

mod bgp;
mod wireguard;

use anyhow::{Context, Result, ensure};
use nodenet_core::model::{Finding, HopState, Report};

use super::fault::Fault;
use super::quiet::Quiet;
use super::step::Step;
use crate::harness::{Lab, PATIENCE, eventually};

pub fn faults() -> Vec<Fault> {
    bgp::faults().into_iter().chain(wireguard::faults()).collect()
}

pub fn healthy_set_ups() -> Vec<Quiet> {
    bgp::healthy_set_ups().into_iter().chain(wireguard::healthy_set_ups()).collect()
}

fn findings(lab: &Lab, node: &str) -> Result<Vec<Finding>> {
    Ok(serde_json::from_str::<Report>(&lab.get(node, "/status")?.1)?.findings)
}

pub fn leading_finding(lab: &Lab, node: &str) -> Result<Finding> {
    findings(lab, node)?.into_iter().next().with_context(|| format!("{node} has no finding"))
}

/// The node's finding marks these hops as broken or suspect, and no other.
fn marks(node: &'static str, hops: &'static [&'static str]) -> Step {
    Box::new(move |lab| {
        eventually("the right hops are marked", PATIENCE, || {
            let path = leading_finding(lab, node)?.path;
            let marked = path.iter().filter(|hop| matches!(hop.state, HopState::Broken | HopState::Suspect));
            let marked: Vec<&str> = marked.map(|hop| hop.name.as_str()).collect();
            ensure!(marked == hops, "{node} marks {marked:?}, not {hops:?}");
            Ok(())
        })
    })
}

/// The node's advice has as many steps as these, and each holds its piece. IPv6's twin of a step does not count.
fn advises(node: &'static str, pieces: &'static [&'static str]) -> Step {
    Box::new(move |lab| {
        let advice = leading_finding(lab, node)?.advice;
        let advice: Vec<_> = advice.iter().filter(|step| !step.text.starts_with("IPv6: ")).collect();
        let is_met =
            advice.len() == pieces.len() && advice.iter().zip(pieces).all(|(it, piece)| it.text.contains(piece));
        ensure!(is_met, "{node} should advise {pieces:#?}, and advises {advice:#?}");
        Ok(())
    })
}

/// The command of this step, counted from 0, works on the node and prints this.
fn command_shows(node: &'static str, step: usize, text: &'static str) -> Step {
    Box::new(move |lab| {
        let advice = leading_finding(lab, node)?.advice;
        let command = advice.get(step).and_then(|step| step.command.as_deref()).context("no such command")?;
        let printed = lab.cluster(&["on", node, "bash", "-c", command])?;
        ensure!(printed.contains(text), "{command} prints no {text}: {printed}");
        Ok(())
    })
}

/// No finding on any node speaks of these things, which the cluster lacks.
fn nobody_mentions(words: &'static [&'static str]) -> Step {
    Box::new(move |lab| {
        for node in lab.nodes() {
            for Finding { id, summary, evidence, advice, .. } in findings(lab, &node)? {
                let text = format!("{summary:?} {evidence:?} {advice:?}").to_lowercase();
                let word = words.iter().find(|word| text.contains(**word));
                ensure!(word.is_none(), "{id} on {node} mentions {word:?}: {text}");
            }
        }
        Ok(())
    })
}
