//! A range from which nodes get their parts, and how many parts are left.

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnetwork::IpNetwork;
use nodenet_core::analysis::ipam::reported;
use nodenet_core::model::{Family, to_number};
use nodenet_k8s::calico::Audience;
use serde::Serialize;

/// A cluster may soon double, and a small one may soon grow by this many nodes.
const LEAST_GROWTH: u64 = 16;

#[derive(Serialize)]
pub struct PodRange {
    pub cidr: IpNetwork,
    pub family: Family,
    /// Where it was found.
    pub source: String,
    /// The size of one part: a Node's pod CIDR, or a block.
    pub node_prefix: u8,
    /// In parts.
    pub capacity: u64,
    pub used: u64,
    pub room_for_nodes: u64,
    /// Only for Calico, whose nodes share what is left.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub free_addresses: Option<u64>,
    #[serde(skip)]
    pub audience: Audience,
}

#[derive(Default)]
pub struct PodRanges {
    pub ranges: Vec<PodRange>,
    /// Pods get their addresses from their Node's pod CIDRs, for all that is known.
    pub uses_pod_cidrs: bool,
    /// Parts are given out in order, and the rest of a range is in nobody's way until then.
    pub fills_from_the_start: bool,
    /// The parts that nodes have.
    pub taken: Vec<IpNetwork>,
}

impl PodRange {
    pub fn new(cidr: IpNetwork, node_prefix: u8, source: &str, taken: &[IpNetwork]) -> Self {
        let node_prefix = node_prefix.clamp(cidr.prefix(), if cidr.is_ipv4() { 32 } else { 128 });
        let capacity = reported(1_u128.checked_shl((node_prefix - cidr.prefix()).into()).unwrap_or(u128::MAX));
        let used = reported(parts_touched(cidr, node_prefix, taken));
        let (family, source) = (Family::of(cidr.ip()), source.into());
        Self {
            cidr,
            family,
            source,
            node_prefix,
            capacity,
            used,
            room_for_nodes: capacity - used,
            free_addresses: None,
            audience: Audience::EveryNode,
        }
    }

    /// How many parts lie between the last that is taken and `other`, if it will be long before they are given out.
    pub fn parts_before(&self, other: IpNetwork, taken: &[IpNetwork]) -> Option<u64> {
        let part = |address| part_of(address, self.node_prefix);
        let after_each =
            taken.iter().filter(|it| overlap(self.cidr, **it)).map(|it| part(it.broadcast()).saturating_add(1));
        let next = after_each.max().unwrap_or_else(|| part(self.cidr.network()));
        Some(reported(part(other.network()).saturating_sub(next))).filter(|parts| *parts >= self.used.max(LEAST_GROWTH))
    }
}

fn part_of(address: IpAddr, part_prefix: u8) -> u128 {
    let host_bits = u32::from(if address.is_ipv4() { 32 } else { 128 } - part_prefix);
    to_number(address).checked_shr(host_bits).unwrap_or(0)
}

/// How many of the range's parts have an address in any of `taken`, whatever their sizes.
fn parts_touched(range: IpNetwork, part_prefix: u8, taken: &[IpNetwork]) -> u128 {
    let part = |address| part_of(address, part_prefix);
    let span = |cidr: &IpNetwork| {
        let inner = if cidr.prefix() >= range.prefix() { *cidr } else { range };
        (part(inner.network()), part(inner.broadcast()))
    };
    let mut spans: Vec<(u128, u128)> = taken.iter().filter(|cidr| overlap(range, **cidr)).map(span).collect();
    spans.sort_unstable();
    let (mut count, mut counted_to) = (0_u128, None);
    for (first, last) in spans {
        let new = match counted_to {
            Some(end) if end >= last => continue,
            Some(end) if end >= first => last - end,
            _ => (last - first).saturating_add(1),
        };
        (count, counted_to) = (count.saturating_add(new), Some(last));
    }
    count
}

pub fn overlap(one: IpNetwork, other: IpNetwork) -> bool {
    one.contains(other.network()) || other.contains(one.network())
}

impl PodRanges {
    /// The controller manager gives no node a part that a Service range touches.
    pub fn without(mut self, service_ranges: &[IpNetwork]) -> Self {
        if self.uses_pod_cidrs {
            self.taken.extend(service_ranges);
            for range in &mut self.ranges {
                *range = PodRange::new(range.cidr, range.node_prefix, &range.source, &self.taken);
            }
        }
        self
    }

    /// A node needs a part in each family.
    pub fn room_for_nodes(&self) -> Option<u64> {
        let in_family = |family| {
            room_in(&self.ranges, family, |audience| *audience != Audience::SomePods)
                .or_else(|| room_in(&self.ranges, family, |_| true))
        };
        Family::ALL.into_iter().filter_map(in_family).min()
    }
}

fn room_in(ranges: &[PodRange], family: Family, counts: impl Fn(&Audience) -> bool) -> Option<u64> {
    let counted = ranges.iter().filter(|range| range.family == family && counts(&range.audience));
    counted.map(|range| range.room_for_nodes).reduce(u64::saturating_add)
}

/// The node selectors whose own ranges are full, as are those that every node may use.
pub fn selectors_without_room(ranges: &[PodRange]) -> BTreeSet<&str> {
    let mut full = BTreeSet::new();
    for range in ranges {
        let serves_them = |audience: &Audience| [&range.audience, &Audience::EveryNode].contains(&audience);
        if let Audience::Nodes(selector) = &range.audience
            && room_in(ranges, range.family, serves_them) == Some(0)
        {
            full.insert(selector.as_str());
        }
    }
    full
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_parts_left_are_those_that_nothing_touches(
            taken in prop::collection::vec((0..=255_u8, 23..=32_u8), 0..8),
            prefix in 25..=32_u8,
        ) {
            let cidr = |host: u8, prefix| IpNetwork::new([10, 0, 0, host].into(), prefix).unwrap();
            let taken: Vec<_> = taken.into_iter().map(|(host, prefix)| cidr(host, prefix)).collect();
            let parts = (128..=255).step_by(1 << (32 - prefix)).map(|host| cidr(host, prefix));
            let free = parts.filter(|part| !taken.iter().any(|other| overlap(*part, *other))).count();
            prop_assert_eq!(PodRange::new(cidr(128, 25), prefix, "", &taken).room_for_nodes, free as u64);
        }
    }

    #[test]
    fn the_widest_ranges_do_not_overflow() {
        let all = "::/0".parse().unwrap();
        assert_eq!(PodRange::new(all, 128, "", &[all]).room_for_nodes, 0);
        assert_eq!(PodRange::new(all, 0, "", &["10.0.0.0/8".parse().unwrap()]).room_for_nodes, 1);
    }
}
