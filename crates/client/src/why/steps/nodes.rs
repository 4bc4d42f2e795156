//! The Nodes step: what the agents at both ends have found on this flow's path.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, stream};
use nodenet_core::impact::{Certainty, Impact};
use nodenet_core::model::{Finding, NextStep, Report, Severity, Status};
use nodenet_core::prose::shell_word;

use super::on_path::meeting;
use crate::cluster;
use crate::cluster::{Access, AgentReport};
use crate::fleet::{AgentPod, Relay, Unreached};
use crate::why::cause::FlowCause;
use crate::why::flow::{Context, Flow};
use crate::why::phrases::list;
use crate::why::report::{Concerns, Record, Stage, State, Step};
use crate::why::source::{Read, Unread};

const MOST_NODES: usize = 256;
const AT_ONCE: usize = 16;

type Asked = Result<AgentReport, Unreached>;

#[derive(Default)]
pub struct Agents {
    /// `None` for a node without an agent.
    answers: Vec<(String, Read<Option<Asked>>)>,
    unasked: usize,
    /// The pods that were asked.
    pub pods: Vec<AgentPod>,
}

pub async fn ask(context: &Context<'_>) -> Agents {
    let flow = &context.flow;
    let Some(api) = context.source.api() else { return Agents::default() };
    let backends = flow.legs.iter().filter(|_| !flow.idle).map(|leg| &leg.to.node);
    let all = [&flow.client().node, &flow.entry_node]
        .into_iter()
        .chain(backends)
        .chain(flow.clients.iter().map(|client| &client.node));
    let mut seen = BTreeSet::new();
    let nodes: Vec<&String> = all.flatten().filter(|node| seen.insert(*node)).collect();
    let relay = Relay::default();
    let answers = stream::iter(nodes.iter().take(MOST_NODES).map(async |&node| {
        let namespace = context.args.agent_namespace.as_deref();
        let (answer, pod) = match AgentPod::find(api, namespace, Some(node)).await.map(|mut agents| agents.pop()) {
            Ok(Some(agent)) => {
                (Ok(Some(cluster::ask_whole(async |path| relay.get(api, &agent, path).await).await)), Some(agent))
            }
            Ok(None) => (Ok(None), None),
            Err(error) => (Err(Unread::of(&error, api, "list", "pods", namespace)), None),
        };
        ((node.clone(), answer), pod)
    }));
    let (answers, pods): (_, Vec<_>) = answers.buffered(AT_ONCE).unzip().await;
    Agents { answers, unasked: nodes.len().saturating_sub(MOST_NODES), pods: pods.into_iter().flatten().collect() }
}

impl Agents {
    /// The nodes whose agents gave nothing by way of the API server, and may yet answer a pod.
    pub fn unheard(&self) -> impl Iterator<Item = &str> {
        let is_unheard =
            |answer: &Read<_>| matches!(answer, Err(_) | Ok(Some(Err(Unreached::Denied(_) | Unreached::Silent(_)))));
        self.answers.iter().filter(move |(_, answer)| is_unheard(answer)).map(|(node, _)| node.as_str())
    }

    /// Takes what the agents told the probe, and judges anew.
    pub fn hear(&mut self, mut told: BTreeMap<String, Result<AgentReport, String>>, flow: &Flow, record: &mut Record) {
        for (node, answer) in &mut self.answers {
            match told.remove(node) {
                Some(Ok(report)) => *answer = Ok(Some(Ok(report))),
                Some(Err(why)) if !matches!(answer, Ok(Some(Err(Unreached::Silent(_))))) => {
                    *answer = Err(format!("the agent on {node} does not answer the probe: {why}").into());
                }
                _ => {}
            }
        }
        record.steps.retain(|step| step.stage != Stage::Nodes);
        self.judge(flow, record);
        record.doubt_legs_that_may_be_skipped(flow);
    }

    pub fn judge(&self, flow: &Flow, record: &mut Record) {
        let (mut quiet, mut without) = (Vec::new(), Vec::new());
        let mut steps: Vec<Step> = Vec::new();
        for (node, answer) in &self.answers {
            let unknown = |why: &str| {
                let step = Stage::Nodes.unknown(format!("the agent on {node} gives no verdict: {why}"));
                Step { concerns: Concerns::legs(flow.legs_through(node)), ..step }
            };
            match answer {
                Err(Unread { reason, right: Some(_) }) => steps.push(forbidden(flow, reason)),
                Err(unread) => {
                    steps.push(Step { concerns: Concerns::legs(flow.legs_through(node)), ..unread.step(Stage::Nodes) })
                }
                Ok(None) => without.push(node),
                Ok(Some(Err(Unreached::Denied(_)))) => {
                    steps.push(forbidden(flow, "you may not get pods/proxy in nodenet's namespace"));
                }
                Ok(Some(Err(Unreached::Missing(why) | Unreached::Silent(why)))) => {
                    steps.push(unknown(why).next_command(
                        "See why its agent is silent.",
                        format!("nodenet cluster --node {}", shell_word(node)),
                    ));
                }
                Ok(Some(Ok(AgentReport { report, access: Access::Full }))) if report.topology.is_none() => {
                    steps.push(unknown("it is older than this client").next("Upgrade the agents."));
                }
                Ok(Some(Ok(AgentReport { report, .. }))) => {
                    let before = steps.len();
                    steps.extend(report.findings.iter().filter_map(|finding| step(flow, node, report, finding)));
                    let has_outage = report.findings.iter().any(|finding| finding.severity == Severity::Critical);
                    match report.verdict {
                        Status::Unknown => steps.push(unknown("its own is unknown")),
                        Status::Failing if !has_outage => steps.push(unknown("it is failing, and names no cause")),
                        _ if steps.len() == before => quiet.push(node),
                        _ => {}
                    }
                }
            }
        }
        let mut seen = BTreeSet::new();
        record.steps.extend(steps.into_iter().filter(|step| seen.insert(step.summary.clone())));
        if !quiet.is_empty() {
            let step = Stage::Nodes.ok(format!(
                "{} report{} nothing on this path",
                list(&quiet),
                if quiet.len() == 1 { "s" } else { "" }
            ));
            record.add(step);
        }
        if self.unasked > 0 {
            let step = Stage::Nodes.unknown(format!("{} more nodes on this path were not asked", self.unasked));
            record.add(step.next_command("See every node's findings.", "nodenet cluster"));
        }
        if !without.is_empty() {
            record.add(Stage::Nodes.step(State::Skipped, format!("no nodenet agent is on {}", list(without))));
        }
    }
}

fn forbidden(flow: &Flow, reason: &str) -> Step {
    let step = Stage::Nodes.unknown(format!("the nodes' agents were not asked: {reason}"));
    match flow.client().pod {
        Some(_) => {
            step.next("With --probe, the agents are asked from the client's own node. That needs no such right.")
        }
        None => step.next("Ask for the right, or try the flow with --probe."),
    }
}

/// `None` for a finding that does not lie on the flow.
fn step(flow: &Flow, node: &str, report: &Report, finding: &Finding) -> Option<Step> {
    let impact = Impact::of(node, report, finding);
    let (certainty, concerns) = meeting(flow, node, &impact)?;
    let state = match certainty {
        _ if !impact.blocks() => State::Warning,
        Certainty::Certain => State::Failed,
        Certainty::Possible => State::Unknown,
    };
    // An agent with restricted routes gives only the id.
    let summary = if finding.summary.is_empty() { &finding.id } else { &finding.summary };
    let for_node =
        |step: &NextStep| NextStep { text: format!("For {node}: {}", step.text), command: step.command.clone() };
    let advice = match finding.advice.is_empty() {
        true => [nodenet_core::model::step("Read the runbook.").runbook(&finding.id)].into(),
        false => finding.advice.iter().map(for_node).collect(),
    };
    let step = Stage::Nodes.step(state, format!("{node}: {summary}")).cause(FlowCause::Finding(finding.id.clone()));
    let step = step.details(finding.evidence.iter().take(2).cloned());
    Some(Step { advice, beyond_probes: impact.is_partial(), concerns, ..step })
}
