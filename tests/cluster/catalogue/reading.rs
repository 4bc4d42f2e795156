//! Checks of a node's leading finding, as someone on call would read it.

use anyhow::{Context, Result, ensure};
use nodenet_core::model::{Finding, HopState, Report};

use super::step::Step;
use crate::harness::{Lab, PATIENCE, eventually};

fn findings(lab: &Lab, node: &str) -> Result<Vec<Finding>> {
    Ok(serde_json::from_str::<Report>(&lab.get(node, "/status")?.1)?.findings)
}

fn leading_finding(lab: &Lab, node: &str) -> Result<Finding> {
    findings(lab, node)?.into_iter().next().with_context(|| format!("{node} has no finding"))
}

fn marked_hops(lab: &Lab, node: &str) -> Result<Vec<(String, HopState)>> {
    let path = leading_finding(lab, node)?.path.into_iter();
    let marked = path.filter(|hop| matches!(hop.state, HopState::Broken | HopState::Suspect));
    Ok(marked.map(|hop| (hop.name.to_string(), hop.state)).collect())
}

/// Its path comes to mark these hops as broken or suspect, and no other.
pub fn marks(node: &'static str, hops: &'static [&'static str]) -> Step {
    Box::new(move |lab| {
        eventually("the right hops are marked", PATIENCE, || {
            let marked = marked_hops(lab, node)?;
            ensure!(marked.iter().map(|(name, _)| name).eq(hops), "{node} marks {marked:?}, not {hops:?}");
            Ok(())
        })
    })
}

/// The same for one hop, in this very way.
pub fn marks_only(node: &'static str, hop: &'static str, state: HopState) -> Step {
    Box::new(move |lab| {
        eventually("the hop is marked", PATIENCE, || {
            let marked = marked_hops(lab, node)?;
            ensure!(marked == [(hop.to_owned(), state)], "{node} marks {marked:?}");
            Ok(())
        })
    })
}

/// Its advice has just these commands, each given by its start.
pub fn gives_commands(node: &'static str, starts: &'static [&'static str]) -> Step {
    Box::new(move |lab| {
        let steps = leading_finding(lab, node)?.advice;
        let commands: Vec<&str> = steps.iter().filter_map(|step| step.command.as_deref()).collect();
        let are_those = commands.iter().zip(starts).all(|(command, start)| command.starts_with(start));
        ensure!(are_those && commands.len() == starts.len(), "{node} advises {steps:#?}");
        Ok(())
    })
}

/// The node's advice has as many steps as these, and each holds its piece. IPv6's twin of a step does not count.
pub fn advises(node: &'static str, pieces: &'static [&'static str]) -> Step {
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
pub fn command_shows(node: &'static str, step: usize, text: &'static str) -> Step {
    Box::new(move |lab| {
        let advice = leading_finding(lab, node)?.advice;
        let command = advice.get(step).and_then(|step| step.command.as_deref()).context("no such command")?;
        let printed = lab.cluster(&["on", node, "bash", "-c", command])?;
        ensure!(printed.contains(text), "{command} prints no {text}: {printed}");
        Ok(())
    })
}

/// No finding on any node speaks of these things, which the cluster lacks.
pub fn nobody_mentions(words: &'static [&'static str]) -> Step {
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
