//! Every node's answer, grouped by cause. `-o json` prints this, so field names are public.

use std::collections::BTreeMap;

use jiff::Timestamp;
use nodenet_core::correlate::Topology;
use nodenet_core::incidents::ClusterIncident;
use nodenet_core::model;
use nodenet_core::model::{Check, Finding, Note, REPORT_SCHEMA, Reachability, Report, Status};
use nodenet_io::clock;
use nodenet_render::style::status_of;
use serde::{Serialize, Serializer};

use super::agent_report::{Access, AgentReport, AgentReports};
use super::causes::ClusterFinding;
use super::node_pool::NodePool;
use super::{causes, collisions, links, node_pool, recent};
use crate::api::ClusterName;
use crate::fleet::Unreached;
use crate::output::worse;

#[derive(Serialize)]
pub struct ClusterReport {
    schema: u32,
    pub cluster: Option<ClusterName>,
    /// When the answers were in.
    pub time: Timestamp,
    pub verdict: Status,
    /// Worst and widest first.
    pub causes: Vec<ClusterFinding>,
    pub nodes: Vec<NodeReport>,
    /// What counts against the verdict beside the nodes' own.
    pub unmet: Vec<String>,
    pub notes: Vec<String>,
    pub fullest_pool: Option<NodePool>,
    /// Those that ended within the last hour, oldest first. `None` where they were not asked for, or are not known.
    #[serde(serialize_with = "recent::in_brief")]
    pub recent_incidents: Option<Vec<ClusterIncident>>,
    #[serde(skip)]
    pub witnesses: recent::Witnesses,
    /// Also for peers that were not asked.
    #[serde(skip)]
    pub zone_of: BTreeMap<String, String>,
}

#[derive(Serialize)]
pub struct NodeReport {
    pub node: String,
    pub verdict: Status,
    #[serde(flatten, serialize_with = "agent_and_reason")]
    pub agent: Result<Access, Unreached>,
    checks: BTreeMap<Check, Status>,
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
    pub zone: Option<String>,
    /// `None` where the Node was not read, or has no such condition yet.
    pub ready: Option<bool>,
    pub not_ready_reason: Option<String>,
    pub peers: BTreeMap<String, Reachability>,
    #[serde(skip)]
    pub figures: BTreeMap<String, links::Figures>,
}

fn agent_and_reason<S: Serializer>(agent: &Result<Access, Unreached>, serializer: S) -> Result<S::Ok, S::Error> {
    match agent {
        Ok(access) => serde_json::json!({"agent": access, "reason": null}).serialize(serializer),
        Err(unreached) => unreached.serialize(serializer),
    }
}

impl ClusterReport {
    /// `facts` is what is known of the Nodes, which may be more nodes than were asked, or none.
    pub fn of(answers: AgentReports, facts: &[model::Node]) -> Self {
        let mut collisions = collisions::findings(facts, &answers);
        let fullest_pool = node_pool::fullest(&answers);
        let by_name: BTreeMap<&str, &model::Node> = facts.iter().map(|node| (&*node.name, node)).collect();
        let node = |(name, answer): (String, _)| {
            let (facts, found) = (by_name.get(&*name).copied(), collisions.remove(&name).unwrap_or_default());
            NodeReport::of(name, answer, facts).with(found)
        };
        let nodes: Vec<_> = answers.into_iter().map(node).collect();
        let topology = Topology::of(facts);
        Self {
            schema: REPORT_SCHEMA,
            cluster: None,
            time: clock::now(),
            recent_incidents: None,
            witnesses: recent::Witnesses::default(),
            verdict: nodes.iter().map(|node| node.verdict).reduce(worse).unwrap_or(Status::Unknown),
            zone_of: topology.zones.iter().map(|(node, zone)| (node.to_string(), zone.to_string())).collect(),
            causes: causes::of(&nodes, topology),
            nodes,
            unmet: Vec::new(),
            notes: Vec::new(),
            fullest_pool,
        }
    }

    /// For a view that goes on when the nodes cannot even be listed.
    pub fn of_nothing(reason: String) -> Self {
        Self { unmet: vec![reason], ..Self::of(BTreeMap::new(), &[]) }
    }
}

impl NodeReport {
    fn of(node: String, fetched: Result<AgentReport, Unreached>, facts: Option<&model::Node>) -> Self {
        let (agent, report) = match fetched {
            Ok(AgentReport { report, access }) => (Ok(access), report),
            Err(unreached) => (Err(unreached), Report::default()),
        };
        let peers = links::of(&report);
        let figures = peers.iter().map(|(peer, link)| (peer.clone(), links::figures(&report, peer, *link))).collect();
        let Report { verdict, checks, findings, notes, .. } = report;
        let applies = |check: Check| checks.get(&check) != Some(&Status::NotApplicable);
        let notes = notes.into_iter().filter(|note| note.check.is_none_or(applies)).map(Note::on_one_line).collect();
        let not_ready_reason = facts.and_then(|facts| facts.not_ready_reason.clone());
        let ready = facts.map(|facts| facts.ready).filter(|ready| *ready || not_ready_reason.is_some());
        let verdict = if ready == Some(false) { worse(verdict, Status::Degraded) } else { verdict };
        let zone = facts.and_then(|facts| facts.zone.clone());
        Self {
            node,
            verdict,
            agent,
            checks,
            findings,
            notes,
            zone: zone.map(String::from),
            ready,
            not_ready_reason: not_ready_reason.map(String::from),
            peers,
            figures,
        }
    }

    /// Adds what only a view of the whole cluster shows.
    fn with(mut self, findings: Vec<Finding>) -> Self {
        for finding in findings {
            let status = status_of(finding.severity);
            self.verdict = worse(self.verdict, status);
            for check in &finding.checks {
                self.checks.entry(*check).and_modify(|known| *known = worse(*known, status));
            }
            self.findings.push(finding);
        }
        self.findings.sort_by_key(|finding| finding.severity);
        self
    }
}
