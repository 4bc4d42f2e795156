//! Checks of a node's leading finding, as someone on call would read it.

use anyhow::ensure;
use nodenet_core::model::HopState;

use super::data_planes::leading_finding;
use super::step::Step;
use crate::harness::{PATIENCE, eventually};

/// Its path comes to mark this hop in this way, and no other.
pub fn marks_only(node: &'static str, hop: &'static str, state: HopState) -> Step {
    Box::new(move |lab| {
        eventually("the hop is marked", PATIENCE, || {
            let path = leading_finding(lab, node)?.path;
            let marked = path.iter().filter(|hop| matches!(hop.state, HopState::Broken | HopState::Suspect));
            let marked: Vec<_> = marked.map(|hop| (hop.name.as_str(), hop.state)).collect();
            ensure!(marked == [(hop, state)], "{node} marks {marked:?}");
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
