//! What the findings about pools share.

use crate::analysis::ipam::{MOST_BRIDGE_PORTS, PoolCount};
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
}

pub fn supplies<'a>(view: &'a View) -> Vec<Supply<'a>> {
    let addresses = |pool: &'a PoolCount| Supply {
        subject: &pool.cidr,
        family: Some(pool.family),
        unit: "addresses",
        capacity: pool.capacity,
        used: pool.used,
        leaked: pool.leaked(),
        bridge: pool.counted_bridge.as_deref(),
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
        serves_pods: is_pod_bridge(bridge),
    };
    let bridges = view
        .host
        .links
        .items()
        .iter()
        .filter(|link| is_pod_bridge(link) || view.policy.counted_bridges.contains(&link.name));
    view.pools.iter().map(addresses).chain(bridges.map(ports)).collect()
}

impl Supply<'_> {
    pub fn is_nearly_full(&self, view: &View, used: u64) -> bool {
        used > 0 && u128::from(used) * 100 >= u128::from(self.capacity) * u128::from(view.policy.nearly_full_percent)
    }

    pub fn describe<'a>(&self, view: &View, suspicion: Suspicion<'a>) -> Suspicion<'a> {
        let counted = match (self.bridge, view.host_local()) {
            (Some(bridge), _) => format!(", by the ports of {bridge}"),
            (None, Some(host_local)) => format!(", by the leases in {}", host_local.lease_folder),
            (None, None) => String::new(),
        };
        let leaked = match self.leaked {
            Some(leaked) => Some(format!("{leaked} of them leaked")),
            None => self.bridge.is_none().then(|| "how many are leaked is unknown".to_owned()),
        };
        let step = match (self.bridge, self.leaked) {
            (Some(bridge), _) => {
                format!("ip link show master {bridge}; remove containers, or give the bridge a larger range")
            }
            (None, Some(1..)) => "confirm that no pod has the leaked addresses, then free them, both as `nodenet explain pool-leaked` shows".to_owned(),
            (None, _) => format!(
                "kubectl get pods -A --field-selector spec.nodeName={}; move pods away, or give the node a larger range",
                view.node
            ),
        };
        let of_all = if self.capacity < Pool::MOST_REPORTED { format!(" of {}", self.capacity) } else { String::new() };
        suspicion
            .family(self.family)
            .subject(self.subject)
            .facts(self.used.map(|used| format!("{used}{of_all} {} are in use{counted}", self.unit)))
            .facts(leaked)
            .next_step(step)
    }
}

pub fn leak_list(view: &View, subject: &str) -> Option<String> {
    let leaks = view.pools.iter().find(|pool| pool.cidr == subject)?.leaks.as_ref()?;
    (!leaks.certain.is_empty()).then(|| format!("leased to no pod: {}", list(&leaks.certain, 20)))
}
