//! The cluster's capacity, and the verdict on it. `-o json` prints this, so field names are public.

use std::collections::{BTreeMap, BTreeSet};

use nodenet_core::model::{Family, Node, REPORT_SCHEMA, Severity, Status};
use serde::Serialize;

use super::overlaps::Overlap;
use super::parts::{PodRange, selectors_without_room};
use super::pools::Pools;
use super::services::{NodePorts, ServiceRange};
use crate::cluster::node_pool::NodePool;
use crate::output::worse;

/// As the agents' default for their pools.
const NEARLY_FULL_PERCENT: u64 = 90;

#[derive(Default, Serialize)]
pub struct CapacityReport {
    pub schema: u32,
    pub verdict: Status,
    /// Why it is not healthy.
    pub concerns: Vec<String>,
    pub pools: Vec<NodePool>,
    pub uncounted: Vec<Uncounted>,
    pub room_for_nodes: Option<u64>,
    pub pod_ranges: Vec<PodRange>,
    pub service_ranges: Vec<ServiceRange>,
    pub node_ports: Option<NodePorts>,
    pub max_pods_exceeds_addresses: Vec<TooSmall>,
    pub overlaps: Vec<Overlap>,
    pub notes: Vec<String>,
    #[serde(skip)]
    pub findings: BTreeMap<(Severity, String), BTreeSet<String>>,
}

#[derive(Serialize)]
pub struct Uncounted {
    pub node: String,
    pub reason: String,
}

#[derive(Serialize)]
pub struct TooSmall {
    pub node: String,
    pub family: Family,
    pub max_pods: u64,
    pub capacity: u64,
}

impl CapacityReport {
    pub fn of(Pools { mut rows, uncounted, findings, .. }: Pools, nodes: &[Node]) -> Self {
        rows.sort_by_cached_key(NodePool::rank);
        let max_pods: BTreeMap<&str, u64> = nodes.iter().filter_map(|it| Some((&*it.name, it.max_pods?))).collect();
        let too_small = |row: &NodePool| {
            let (max_pods, capacity) = (*max_pods.get(&*row.node)?, row.pool.capacity?);
            (row.serves_pods() && row.pool.limit.is_fixed() && capacity < max_pods).then(|| TooSmall {
                node: row.node.clone(),
                family: row.pool.family,
                max_pods,
                capacity,
            })
        };
        Self {
            schema: REPORT_SCHEMA,
            max_pods_exceeds_addresses: rows.iter().filter_map(too_small).collect(),
            pools: rows,
            uncounted: uncounted.into_iter().map(|(node, reason)| Uncounted { node, reason }).collect(),
            findings,
            ..Self::default()
        }
    }

    pub fn judged(self) -> Self {
        let mut concerns = Vec::new();
        let mut warn_if = |holds: bool, text: String| concerns.extend(holds.then_some((Status::Degraded, text)));
        let is_nearly_full = |used: u64, capacity: u64| used > 0 && used * 100 / capacity.max(1) >= NEARLY_FULL_PERCENT;
        warn_if(self.room_for_nodes == Some(0), "the pod range has no room for another node".into());
        for selector in selectors_without_room(&self.pod_ranges) {
            warn_if(self.room_for_nodes != Some(0), format!("there is no room for another node with {selector}"));
        }
        for family in Family::ALL {
            let ranges = || self.service_ranges.iter().filter(|range| range.family == family);
            let all_full = ranges().all(|range| range.used.is_some_and(|used| is_nearly_full(used, range.capacity)));
            warn_if(all_full && ranges().next().is_some(), format!("few {family} addresses are left for Services"));
        }
        let ports = self.node_ports.as_ref().map(|ports| ports.used.map(|used| is_nearly_full(used, ports.capacity)));
        warn_if(ports == Some(Some(true)), "few NodePorts are left".into());
        let too_small: BTreeSet<&str> = self.max_pods_exceeds_addresses.iter().map(|it| &*it.node).collect();
        warn_if(!too_small.is_empty(), format!("maxPods exceeds the addresses on {}", nodes(too_small.len())));
        warn_if(self.overlaps.iter().any(|overlap| overlap.parts_away.is_none()), "some ranges overlap".into());
        for ((severity, id), found) in &self.findings {
            let status = if *severity == Severity::Critical { Status::Failing } else { Status::Degraded };
            concerns.push((status, format!("{id} on {}; see nodenet cluster", nodes(found.len()))));
        }
        if !self.uncounted.is_empty() {
            concerns.push((Status::Unknown, format!("no pool is counted on {}", nodes(self.uncounted.len()))));
        }
        if ports == Some(None) {
            concerns.push((Status::Unknown, "the Services cannot be counted".into()));
        }
        concerns.sort_by_key(|(status, _)| *status != Status::Failing);
        let verdict = concerns.iter().map(|(status, _)| *status).fold(Status::Healthy, worse);
        Self { verdict, concerns: concerns.into_iter().map(|(_, text)| text).collect(), ..self }
    }
}

pub fn nodes(count: usize) -> String {
    format!("{count} node{}", if count == 1 { "" } else { "s" })
}
