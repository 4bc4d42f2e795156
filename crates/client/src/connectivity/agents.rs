//! Where agents run, their findings name the cause of a fault that the probes have only located.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use nodenet_core::analysis::path::{Connection, End};
use nodenet_core::analysis::policy::Transport;
use nodenet_core::impact::{Certainty, Impact};
use nodenet_core::model::{Break, Check, Family, Finding, HopState, Protocol, Report, Severity};

use super::Plan;
use super::report::TestId;
use super::tally::{Fault, Tally};
use super::trial::{Trial, Via};
use super::wire::WEB_PORT;
use crate::cluster::report::ClusterReport;
use crate::cluster::{AgentReport, ask_whole};
use crate::fleet::Relay;

/// Of each fault. More would say the same.
const MOST_ASKED: usize = 5;

pub async fn quote(plan: &Plan<'_>, tallies: &mut BTreeMap<TestId, Tally>) {
    let faults = tallies.iter().flat_map(|(test, tally)| {
        tally.faults.iter().filter(|fault| *test == TestId::NewPod || !fault.witnesses.is_empty())
    });
    let reports = ask(plan, &faults.flat_map(|fault| fault.nodes.iter().take(MOST_ASKED)).collect()).await;
    let answers = reports.iter().map(|(node, report)| (node.clone(), Ok(AgentReport::full(report.clone()))));
    let causes = ClusterReport::of(answers.collect(), &[]).causes;
    // Correlation has left out what one node only suffers from another, and has put the worst first.
    let said = causes.iter().flat_map(|cause| cause.nodes.iter().map(move |node| (cause, node)));
    let said = Vec::from_iter(said.flat_map(|(cause, node)| {
        let report = &reports[node];
        report.findings.iter().filter(|it| it.id == cause.id).map(move |finding| (node, report, finding))
    }));
    for (test, tally) in tallies {
        let blamed = tally.at_fault();
        for fault in &mut tally.faults {
            let found = said.iter().find(|(node, report, finding)| {
                fault.nodes.contains(*node) && explains(*test, fault, &Impact::of(node, report, finding), finding)
            });
            found.into_iter().for_each(|(node, _, finding)| add(fault, node, finding));
        }
        for cleared in &blamed - &tally.at_fault() {
            tally.miss(&cleared, "it is the other end of a path that fails".into(), Some(*test));
        }
    }
}

fn add(fault: &mut Fault, node: &str, finding: &Finding) {
    let Finding { id, summary, breaks, .. } = finding;
    let words = if summary.is_empty() { String::new() } else { format!(": {}", summary.trim_end_matches('.')) };
    fault.cause += &format!(". The agent on {node} finds {id}{words} (nodenet explain {id})");
    fault.findings.insert(id.clone());
    // Probes cannot tell the two ends of one pair apart, but an agent that has seen a hop of its own broken can.
    let is_one_pair = |trial: &Trial| !trial.stays_on_its_node() && trial.nodes().all(|end| fault.nodes.contains(end));
    let is_its_own = |broken: &Break| broken.state == Some(HopState::Broken) && broken.hop.machine().is_none();
    let is_between_pods = |trial: &Trial| trial.via == Via::Pod && is_one_pair(trial);
    if fault.nodes.len() == 2
        && !fault.witnesses.is_empty()
        && fault.witnesses.iter().all(is_between_pods)
        && breaks.iter().any(is_its_own)
    {
        fault.nodes = [node.into()].into();
    }
}

async fn ask(plan: &Plan<'_>, nodes: &BTreeSet<&String>) -> BTreeMap<String, Report> {
    let relay = Relay::default();
    let asked = plan.agents.iter().filter(|agent| nodes.contains(&agent.node)).map(async |agent| {
        let answer = ask_whole(async |path| relay.get(&plan.api, agent, path).await).await;
        Some((agent.node.clone(), answer.ok()?.report))
    });
    join_all(asked).await.into_iter().flatten().collect()
}

fn explains(test: TestId, fault: &Fault, impact: &Impact, finding: &Finding) -> bool {
    let is_about_size = finding.breaks.iter().any(|broken| broken.flows.only_large);
    match test {
        TestId::NewPod => {
            let is_about = |check| finding.checks.contains(&check);
            (is_about(Check::Pool) && finding.severity == Severity::Critical)
                || (is_about(Check::Dualstack) && fault.cause.contains("IPv"))
        }
        // No finding is about what a policy lets through.
        TestId::Policy => false,
        _ if is_about_size != (test == TestId::LargePackets) => false,
        _ => {
            (impact.blocks() || impact.is_partial())
                && fault.witnesses.iter().any(|trial| meets(trial, impact) == Some(Certainty::Certain))
        }
    }
}

fn meets(trial: &Trial, impact: &Impact) -> Option<Certainty> {
    let family = trial.family().unwrap_or(Family::of(trial.from.client.addresses[0]));
    let dialled = trial.dialled.map(|address| address.ip());
    let client = End { node: Some(&trial.from.node), address: trial.from.client.address(family), on_pod_network: true };
    let far = trial.backend.as_ref().or(trial.to.as_ref()).map(|to| End {
        node: Some(&to.node),
        address: to.server.address(family),
        ..client
    });
    let backend = match trial.via {
        Via::Dns => return impact.on_lookup(client, None),
        Via::Hairpin => client,
        _ => far.unwrap_or_default(),
    };
    impact.on_connection(&Connection {
        client,
        backend,
        family,
        transport: if trial.transport() == Transport::Udp { Protocol::Udp } else { Protocol::Tcp },
        port: trial.dialled.filter(|_| trial.via != Via::NodePort).map_or(WEB_PORT, |address| address.port()),
        front: dialled.filter(|_| !matches!(trial.via, Via::Pod | Via::Outside)),
        entry_node: trial.to.as_ref().map(|to| to.node.as_str()).filter(|_| trial.via == Via::NodePort),
        is_to_itself: trial.via == Via::Hairpin,
        is_to_the_api: trial.via == Via::Api,
    })
}
