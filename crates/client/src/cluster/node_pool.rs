//! One node's pool, and its place among the cluster's.

use std::cmp::Reverse;
use std::fmt;

use nodenet_core::model::{Family, Pool, PoolLimit};
use nodenet_render::{plain, text};
use serde::Serialize;

use super::AgentReports;

/// Any other source is a bridge's name. Metrics give none.
const OF_PODS: [&str; 6] = ["host-local", "calico", "cilium", "aws-vpc-cni", "pod-cidr", ""];

#[derive(Serialize)]
pub struct NodePool {
    pub node: String,
    #[serde(flatten)]
    pub pool: Pool,
}

impl NodePool {
    pub fn serves_pods(&self) -> bool {
        OF_PODS.contains(&self.pool.source.as_str())
    }

    /// In millionths.
    pub fn share(&self) -> Option<u64> {
        let (used, capacity) = self.pool.used.zip(self.pool.capacity)?;
        Some(used.saturating_mul(1_000_000).checked_div(capacity).unwrap_or(1_000_000))
    }

    /// Fullest first. A pool that grows is always nearly full, so it comes after those that do not.
    pub fn rank(&self) -> impl Ord + use<> {
        let (share, grows) = (self.share(), self.pool.limit == PoolLimit::Grows);
        (share.is_none(), grows, Reverse(share), self.node.clone(), self.pool.family)
    }
}

impl fmt::Display for NodePool {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} on {}, {}", plain(&self.pool.cidr), plain(&self.node), text::pool_usage(&self.pool))
    }
}

/// Among the pools whose use is known.
pub fn fullest(answers: &AgentReports) -> Option<NodePool> {
    let reports = answers.iter().filter_map(|(node, answer)| Some((node, &answer.as_ref().ok()?.report)));
    let rows =
        reports.flat_map(|(node, it)| it.pools.iter().map(|pool| NodePool { node: node.clone(), pool: pool.clone() }));
    rows.filter(|row| row.share().is_some()).min_by_key(NodePool::rank)
}

/// Adds a metric's sample, if it is about a pool. An agent with `restrictRoutes` gives nothing else.
pub fn add_sample(pools: &mut Vec<Pool>, metric: &str, label: impl Fn(&'static str) -> String, value: i64) {
    let Some(figure) = metric.strip_prefix("nodenet_pool_") else { return };
    let (cidr, value) = (label("cidr"), u64::try_from(value).ok());
    let family = if label("family") == Family::Ipv6.label() { Family::Ipv6 } else { Family::Ipv4 };
    let index = pools.iter().position(|pool| pool.cidr == cidr).unwrap_or(pools.len());
    if index == pools.len() {
        pools.push(unmeasured(family, cidr));
    }
    match figure {
        "capacity_addresses" => pools[index].capacity = value,
        "used_addresses" => pools[index].used = value,
        "leaked_addresses" => pools[index].leaked = value,
        "may_fill" if label("limit") == "grows" => pools[index].limit = PoolLimit::Grows,
        "may_fill" => pools[index].limit = PoolLimit::MaxPods,
        _ => {}
    }
}

pub fn unmeasured(family: Family, cidr: String) -> Pool {
    let (source, limit) = (String::new(), PoolLimit::Fixed);
    Pool { family, cidr, capacity: None, used: None, leaked: None, source, estimate: false, limit }
}
