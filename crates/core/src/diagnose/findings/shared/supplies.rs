//! What the findings about pools share.

use super::ipams;
use crate::analysis::ipam;
use crate::analysis::ipam::{Basis, MOST_BRIDGE_PORTS, PoolCount};
use crate::diagnose::findings::prelude::*;
use crate::model::Pool;

/// Anything that pods use up: a range set's addresses, or a bridge's ports.
pub struct Supply<'a> {
    pub subject: &'a str,
    pub family: Option<Family>,
    pub unit: &'static str,
    pub capacity: u64,
    pub used: Option<u64>,
    pub leaked: Option<u64>,
    /// The bridge whose ports are the measure.
    pub bridge: Option<&'a str>,
    pub serves_pods: bool,
    /// Absent for ports.
    pub pool: Option<&'a PoolCount>,
}

pub fn supplies<'a>(view: &'a View) -> Vec<Supply<'a>> {
    let addresses = |pool: &'a PoolCount| Supply {
        subject: &pool.cidr,
        family: Some(pool.family),
        unit: "addresses",
        capacity: pool.capacity,
        used: pool.used,
        leaked: pool.leaked(),
        bridge: if let Basis::Bridge(name) = &pool.basis { Some(name) } else { None },
        pool: Some(pool),
        serves_pods: pool.serves_pods,
    };
    let is_pod_bridge = |link: &Link| view.pod_bridge().is_some_and(|bridge| bridge.index == link.index);
    let ports = |bridge: &'a Link| Supply {
        subject: &bridge.name,
        family: None,
        unit: "bridge ports",
        capacity: MOST_BRIDGE_PORTS,
        used: Some(bridge.ports.into()),
        leaked: None,
        bridge: Some(&bridge.name),
        pool: None,
        serves_pods: is_pod_bridge(bridge),
    };
    let bridges = view
        .host
        .links
        .items()
        .iter()
        .filter(|link| is_pod_bridge(link) || view.settings.counted_bridges.contains(&link.name));
    view.pools.iter().map(addresses).chain(bridges.map(ports)).collect()
}

impl Supply<'_> {
    pub fn is_nearly_full(&self, view: &View, used: u64) -> bool {
        ipam::is_nearly_full(view, used, self.capacity)
    }

    /// Follows "the 253 addresses".
    pub fn whose(&self) -> String {
        match self.pool.map(|pool| &pool.basis) {
            Some(Basis::Calico(_)) => format!("that this node can get from {}", self.subject),
            Some(Basis::Aws(_)) => "that this instance can have".into(),
            _ => format!("of {}", self.subject),
        }
    }

    /// Whether being full does harm.
    pub fn is_fixed(&self) -> bool {
        self.pool.is_none_or(|pool| pool.limit.is_fixed())
    }

    pub fn describe<'a>(&self, view: &View, suspicion: Suspicion<'a>) -> Suspicion<'a> {
        let counted = match self.pool {
            Some(pool) => ipams::how_counted(view, pool),
            None => format!("by the ports of {}", self.subject),
        };
        let leaked = match self.leaked {
            Some(leaked) => Some(format!("{leaked} of them leaked")),
            None => self.bridge.is_none().then(|| "how many are leaked is unknown".to_owned()),
        };
        let steps = match (self.bridge, self.leaked) {
            (Some(bridge), _) => vec![
                step("List the bridge's ports.").command(format!("ip link show master {}", shell_word(bridge))),
                step("Remove containers, or give the bridge a larger range."),
            ],
            (None, Some(1..)) if self.pool.is_some_and(|pool| matches!(pool.basis, Basis::Calico(_))) => vec![
                step("Have Calico check its addresses.").command("calicoctl ipam check --show-problem-ips"),
                step("Free what it confirms, as the runbook shows.").runbook(pool_leaked::FINDING.id),
            ],
            (None, Some(1..)) => vec![
                step("Confirm that no pod has the leaked addresses, as the runbook shows.")
                    .runbook(pool_leaked::FINDING.id),
                step("Free them, as it shows too."),
            ],
            (None, _) => self.pool.and_then(|pool| ipams::next_steps(view, pool)).unwrap_or_else(|| {
                vec![
                    step("List this node's pods.").command(steps::pods_on_node(view)),
                    step("Move pods away, or give the node a larger range."),
                ]
            }),
        };
        let of_all = if self.capacity < Pool::MOST_REPORTED { format!(" of {}", self.capacity) } else { String::new() };
        suspicion
            .family(self.family)
            .subject(self.subject)
            .facts(self.used.map(|used| format!("{used}{of_all} {} are in use, {counted}", self.unit)))
            .facts(leaked)
            .facts(self.pool.into_iter().flat_map(ipams::facts))
            .next_steps(steps)
    }
}

pub fn leak_list(view: &View, subject: &str) -> Option<String> {
    let leaks = view.pools.iter().find(|pool| pool.cidr == subject)?.leaks.as_ref()?;
    (!leaks.certain.is_empty()).then(|| format!("leased to no pod: {}", list(&leaks.certain, 20)))
}
