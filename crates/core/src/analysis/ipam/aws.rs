//! The AWS VPC CNI: ipamd attaches addresses as they are needed, up to what the instance type allows.

use super::{Basis, PoolCount, reported};
use crate::model::{Family, Ipamd, Phase, PoolLimit, Snapshot};

/// EKS sets `maxPods` to the addresses plus these: aws-node and kube-proxy, which need none.
const HOST_NETWORK_PODS: u64 = 2;
/// More than any instance can have of IPv4, and less than an IPv6 prefix.
const IPV6_PREFIX: u64 = 1 << 32;

pub fn count(snapshot: &Snapshot, ipamd: &Ipamd) -> Option<PoolCount> {
    let is_ipv6 = ipamd.attached >= IPV6_PREFIX;
    // The ceiling is 0 until ipamd has looked at its interfaces.
    if !is_ipv6 && ipamd.ceiling == 0 {
        return None;
    }
    let family = if is_ipv6 { Family::Ipv6 } else { Family::Ipv4 };
    let capacity = reported(real_ceiling(ipamd).max(ipamd.attached).into());
    let may_fill = scheduler_stops_first(snapshot, capacity) && !is_refusing(ipamd);
    Some(PoolCount {
        used: Some(ipamd.assigned),
        limit: if may_fill { PoolLimit::MaxPods } else { PoolLimit::Fixed },
        ..PoolCount::new(family, format!("vpc-{}", family.label()), capacity, Basis::Aws(ipamd.clone()))
    })
}

/// ipamd's own ceiling counts a trunk, and the primary interface under custom networking, which give pods no addresses.
/// No metric names those. They show when ipamd stops whole interfaces short of it.
fn real_ceiling(ipamd: &Ipamd) -> u64 {
    let each = ipamd.ceiling.checked_div(ipamd.most_interfaces).unwrap_or(0);
    ipamd.stopped_at.filter(|most| *most > 0 && most.checked_rem(each) == Some(0)).unwrap_or(ipamd.ceiling)
}

pub fn scheduler_stops_first(snapshot: &Snapshot, capacity: u64) -> bool {
    let on_the_host = snapshot.cluster.pods.items().iter().filter(|it| it.host_network && it.phase != Phase::Finished);
    let room_for_pods = capacity + HOST_NETWORK_PODS.max(on_the_host.count() as u64);
    snapshot.own_node().and_then(|node| node.max_pods).is_some_and(|most| most <= room_for_pods)
}

/// One refusal with addresses to spare is a pod that came while freed ones were resting.
pub fn is_refusing(ipamd: &Ipamd) -> bool {
    ipamd.refusals > 1 || (ipamd.refusals == 1 && ipamd.assigned >= ipamd.attached)
}
