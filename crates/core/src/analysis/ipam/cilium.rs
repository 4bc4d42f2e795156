//! Cilium: a fixed range for each node, or a supply that its operator tops up.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnetwork::IpNetwork;

use super::{Basis, PoolCount, addresses_in, aws, is_nearly_full, reported};
use crate::model::{Cilium, CiliumMode, CiliumPool, Family, PoolLimit, Snapshot};

/// The name is a metric's label.
const MOST_CIDRS_NAMED: usize = 4;

pub struct Standing {
    pub mode: CiliumMode,
    pub pool: String,
    pub operator_error: Option<String>,
    /// The supply should grow, and the operator's error says why it does not.
    pub stalled: bool,
    /// What a cloud node asks for, while it has less. There the operator only logs why.
    pub unmet_need: Option<u64>,
}

pub fn count(snapshot: &Snapshot, cilium: &Cilium) -> Vec<PoolCount> {
    // A node to which the operator could give nothing.
    if cilium.pools.is_empty() && cilium.operator_error.is_some() {
        let family = snapshot.pod_families().first().copied().unwrap_or(Family::Ipv4);
        let empty =
            CiliumPool { name: "cilium".into(), family, cidrs: Vec::new(), used: Some(0), needed: None, ceiling: None };
        return vec![count_one(snapshot, cilium, &empty)];
    }
    cilium.pools.iter().map(|pool| count_one(snapshot, cilium, pool)).collect()
}

fn count_one(snapshot: &Snapshot, cilium: &Cilium, pool: &CiliumPool) -> PoolCount {
    let size = |cidr: &IpNetwork| match addresses_in(*cidr) {
        size @ 3.. if cilium.mode != CiliumMode::Eni => size - 2,
        size => size,
    };
    let held = reported(pool.cidrs.iter().map(size).fold(0, u128::saturating_add));
    let counted = snapshot.cluster.pods.get().map(|_| {
        let taken = snapshot.live_pods().flat_map(|pod| &pod.addresses).chain(&cilium.own_addresses);
        let inside: BTreeSet<&IpAddr> = taken.filter(|ip| pool.cidrs.iter().any(|cidr| cidr.contains(**ip))).collect();
        inside.len() as u64
    });
    let used = pool.used.or(counted);
    let may_grow = cilium.mode != CiliumMode::ClusterPool && pool.ceiling.is_none_or(|ceiling| held < ceiling);
    // The error alone may be one that was mended long ago.
    let is_short = match pool.needed.filter(|_| cilium.mode != CiliumMode::Eni) {
        Some(needed) => needed > held,
        None => held == 0 || used.is_some_and(|used| is_nearly_full(snapshot, used, held)),
    };
    let stalled = cilium.operator_error.is_some() && is_short && (may_grow || held == 0);
    // A well-filled instance has no spares either, and needs none.
    let could_use_more = cilium.mode == CiliumMode::Eni && may_grow && !aws::scheduler_stops_first(snapshot, held);
    let name = match &pool.cidrs[..] {
        _ if cilium.mode == CiliumMode::Eni => format!("eni-{}", pool.family.label()),
        [] => format!("{}-{}", pool.name, pool.family.label()),
        cidrs => cidrs.iter().take(MOST_CIDRS_NAMED).map(ToString::to_string).collect::<Vec<_>>().join(","),
    };
    let operator_error = cilium.operator_error.clone();
    let standing = Standing {
        mode: cilium.mode,
        pool: pool.name.to_string(),
        operator_error: operator_error.map(String::from),
        stalled,
        unmet_need: pool.needed.filter(|needed| could_use_more && *needed > held),
    };
    PoolCount {
        used,
        estimate: pool.used.is_none(),
        limit: if may_grow && !stalled { PoolLimit::Grows } else { PoolLimit::Fixed },
        ..PoolCount::new(pool.family, name, held, Basis::Cilium(standing))
    }
}
