//! Ranges that claim the same addresses.

use ipnetwork::IpNetwork;
use nodenet_core::model::Node;
use serde::Serialize;

use super::parts::{PodRanges, overlap};

#[derive(Clone, Serialize)]
pub struct Claim {
    pub cidr: IpNetwork,
    /// Such as "the pod CIDR of w1".
    pub what: String,
}

#[derive(Serialize)]
pub struct Overlap {
    pub one: Claim,
    pub other: Claim,
    /// So many parts of `one` will be given out before it reaches `other`. Absent where they clash now, or soon may.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parts_away: Option<u64>,
}

impl Overlap {
    fn of(one: &Claim, other: &Claim) -> Self {
        Self { one: one.clone(), other: other.clone(), parts_away: None }
    }
}

/// Service ranges may overlap one another, and a pod range holds its Nodes' pod CIDRs.
pub fn find(pods: &PodRanges, services: &[IpNetwork], nodes: &[Node]) -> Vec<Overlap> {
    let pod_ranges: Vec<Claim> = pods
        .ranges
        .iter()
        .map(|it| Claim { cidr: it.cidr, what: format!("the pod range from {}", it.source) })
        .collect();
    let service_ranges: Vec<Claim> =
        services.iter().map(|cidr| Claim { cidr: *cidr, what: "a Service range".into() }).collect();
    let (mut pod_cidrs, mut addresses) = (Vec::new(), Vec::new());
    for node in nodes {
        let used = node.pod_cidrs.iter().filter(|_| pods.uses_pod_cidrs);
        pod_cidrs.extend(used.map(|cidr| Claim { cidr: *cidr, what: format!("the pod CIDR of {}", node.name) }));
        addresses.extend(
            node.addresses.iter().map(|ip| Claim { cidr: (*ip).into(), what: format!("the address of {}", node.name) }),
        );
    }
    let mut found = among(&pod_ranges);
    found.extend(among(&pod_cidrs));
    // Where the whole range is known, it speaks for the pod CIDRs in it.
    pod_cidrs.retain(|claim| !pod_ranges.iter().any(|range| range.cidr.contains(claim.cidr.ip())));
    for others in [&service_ranges, &addresses] {
        found.extend(between(&pod_ranges, others).into_iter().map(|overlap| with_distance(pods, overlap)));
        found.extend(between(&pod_cidrs, others));
    }
    found.extend(between(&service_ranges, &addresses));
    found
}

fn with_distance(pods: &PodRanges, overlap: Overlap) -> Overlap {
    let range = pods.ranges.iter().find(|range| pods.fills_from_the_start && range.cidr == overlap.one.cidr);
    Overlap { parts_away: range.and_then(|range| range.parts_before(overlap.other.cidr, &pods.taken)), ..overlap }
}

/// Each claim that overlaps another is in at least one pair.
fn among(claims: &[Claim]) -> Vec<Overlap> {
    let mut sorted: Vec<&Claim> = claims.iter().collect();
    sorted.sort_by_key(|claim| (claim.cidr.network(), claim.cidr.prefix()));
    let (mut found, mut widest) = (Vec::new(), None::<&Claim>);
    for claim in sorted {
        match widest.filter(|wide| overlap(wide.cidr, claim.cidr)) {
            Some(wide) => found.push(Overlap::of(wide, claim)),
            None => widest = Some(claim),
        }
    }
    found
}

/// For each of `ones`, the first of `others` that it overlaps.
fn between(ones: &[Claim], others: &[Claim]) -> Vec<Overlap> {
    let mut sorted: Vec<&Claim> = others.iter().collect();
    sorted.sort_by_key(|claim| claim.cidr.network());
    let wide: Vec<&Claim> = others.iter().filter(|claim| claim.cidr.network() != claim.cidr.broadcast()).collect();
    let first = |one: &Claim| {
        let next = sorted.get(sorted.partition_point(|other| other.cidr.network() < one.cidr.network()));
        let other = next.into_iter().chain(&wide).find(|other| overlap(one.cidr, other.cidr))?;
        Some(Overlap::of(one, other))
    };
    ones.iter().filter_map(first).collect()
}
