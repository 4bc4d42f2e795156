//! Every node's pools, as its agent counts them.

use std::collections::{BTreeMap, BTreeSet};

use nodenet_core::analysis::ipam::reported;
use nodenet_core::diagnose::findings::{pool_exhausted, pool_leaked, pool_nearly_full};
use nodenet_core::model::{Check, Family, Node, Pool, Range, Report, Severity};

use crate::cluster;
use crate::cluster::AgentReport;
use crate::cluster::node_pool::{NodePool, unmeasured};
use crate::fleet::{Fleet, Member, Unreached};

#[derive(Default)]
pub struct Pools {
    pub rows: Vec<NodePool>,
    /// Why, by node.
    pub uncounted: BTreeMap<String, String>,
    /// The nodes that have each finding about a pool's use.
    pub findings: BTreeMap<(Severity, String), BTreeSet<String>>,
    unheard: BTreeSet<String>,
}

/// Each report is dropped as it arrives.
impl Extend<(String, Result<AgentReport, Unreached>)> for Pools {
    fn extend<T: IntoIterator<Item = (String, Result<AgentReport, Unreached>)>>(&mut self, answers: T) {
        for (node, answer) in answers {
            match answer {
                Ok(AgentReport { report, .. }) => self.add(node, report),
                Err(why) => self.add_unheard(node, why.to_string()),
            }
        }
    }
}

impl Pools {
    pub async fn ask(fleet: &Fleet<'_>, members: &[Member]) -> Self {
        let ask = async |member: &Member| {
            (member.node.clone(), cluster::ask(async |path| fleet.get(member, path).await).await)
        };
        fleet.ask_each(members, ask).await
    }

    pub fn without_agents(nodes: &[Node], why: &str) -> Self {
        let mut pools = Self::default();
        nodes.iter().for_each(|node| pools.add_unheard(node.name.to_string(), why.into()));
        pools
    }

    fn add_unheard(&mut self, node: String, why: String) {
        self.unheard.insert(node.clone());
        self.uncounted.insert(node, why);
    }

    fn add(&mut self, node: String, report: Report) {
        for finding in report.findings {
            if [pool_exhausted::FINDING.id, pool_nearly_full::FINDING.id, pool_leaked::FINDING.id]
                .contains(&&*finding.id)
            {
                self.findings.entry((finding.severity, finding.id)).or_default().insert(node.clone());
            }
        }
        let rows: Vec<NodePool> = report.pools.into_iter().map(|pool| NodePool { node: node.clone(), pool }).collect();
        if !rows.iter().any(|row| row.serves_pods() && row.pool.used.is_some()) {
            let note = report.notes.into_iter().find(|note| note.check == Some(Check::Pool));
            self.uncounted
                .insert(node, note.map_or_else(|| "its agent counts no pool of pods".into(), |note| note.text));
        }
        self.rows.extend(rows);
    }

    pub fn has_source(&self, source: &str) -> bool {
        self.rows.iter().any(|row| row.pool.source == source)
    }

    pub fn names_an_ipam(&self) -> bool {
        self.rows.iter().any(|row| row.serves_pods() && !row.pool.source.is_empty())
    }

    pub fn lie_in_pod_cidrs(&self, nodes: &[Node]) -> bool {
        let cidrs: BTreeSet<String> = nodes.iter().flat_map(|node| &node.pod_cidrs).map(ToString::to_string).collect();
        self.rows.iter().any(|row| cidrs.contains(&row.pool.cidr))
    }

    /// A Node without an agent's word still shows how many addresses it has.
    pub fn add_pod_cidrs(&mut self, nodes: &[Node]) {
        for node in nodes.iter().filter(|node| self.unheard.contains(&*node.name)) {
            self.rows.extend(node.pod_cidrs.iter().map(|cidr| NodePool {
                node: node.name.to_string(),
                pool: Pool {
                    capacity: Some(reported(Range::whole(*cidr).capacity())),
                    source: "pod-cidr".into(),
                    estimate: true,
                    ..unmeasured(Family::of(cidr.ip()), cidr.to_string())
                },
            }));
        }
    }
}
