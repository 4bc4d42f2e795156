//! Which ranges the nodes get their parts from: the user's, the CNI's or the controller manager's.

use std::collections::BTreeMap;

use ipnetwork::IpNetwork;
use nodenet_core::model::{Family, Node};

use super::cni_ranges;
use super::declared::{CLUSTER_CIDR, Declared};
use super::objects::Objects;
use super::parts::{PodRange, PodRanges, overlap};
use super::pools::Pools;

const FLAG: &str = "--cluster-cidr";

pub async fn find(
    objects: &mut Objects<'_>,
    given: &[IpNetwork],
    declared: &Declared,
    pools: &Pools,
    nodes: &[Node],
) -> PodRanges {
    let (found, why_none) = match of_the_cni(objects, pools, nodes).await {
        Some(own) if given.is_empty() => {
            (own, "the IPAM does not use the Nodes' pod CIDRs, and no range of its own was found")
        }
        Some(own) if !own.taken.is_empty() => {
            let range = |cidr: &IpNetwork| PodRange::new(*cidr, usual_prefix(*cidr, &own.taken), FLAG, &own.taken);
            return PodRanges { ranges: given.iter().map(range).collect(), ..own };
        }
        // kubeadm and kube-proxy name a range even where nothing cuts it into parts.
        _ if nodes.iter().all(|node| node.pod_cidrs.is_empty()) => (PodRanges::default(), "no Node has a pod CIDR"),
        _ => (
            of_the_controller_manager(objects, given, declared, nodes),
            "the cluster's pod range was not found; give --cluster-cidr",
        ),
    };
    if found.ranges.is_empty() {
        objects.notes.push(format!("the room for nodes is unknown: {why_none}"));
    }
    found
}

/// `None` where pods' addresses come from the Nodes' pod CIDRs, for all that is known.
async fn of_the_cni(objects: &mut Objects<'_>, pools: &Pools, nodes: &[Node]) -> Option<PodRanges> {
    let may_use = |source| pools.has_source(source) || !pools.names_an_ipam();
    if may_use("calico")
        && let Some(found) = cni_ranges::of_calico(objects).await
    {
        return Some(found);
    }
    // Cilium's `kubernetes` mode follows the controller manager.
    let has_own = ["calico", "cilium", "aws-vpc-cni"].iter().any(|source| pools.has_source(source));
    let has_own = has_own && !pools.lie_in_pod_cidrs(nodes);
    if may_use("cilium")
        && let Some(found) = cni_ranges::of_cilium(objects, has_own).await
    {
        return Some(found);
    }
    has_own.then(PodRanges::default)
}

fn of_the_controller_manager(
    objects: &mut Objects,
    given: &[IpNetwork],
    declared: &Declared,
    nodes: &[Node],
) -> PodRanges {
    let found = if given.is_empty() { declared.ranges(CLUSTER_CIDR) } else { Some((given.to_vec(), FLAG)) };
    let (cidrs, source) = found.unwrap_or_default();
    let taken: Vec<IpNetwork> = nodes.iter().flat_map(|node| node.pod_cidrs.iter().copied()).collect();
    let range = |cidr: &IpNetwork| {
        let flag = |name: &str| declared.get(name, |text| text.parse::<u8>().ok()).map(|(prefix, _)| prefix);
        let prefix = flag(&format!("node-cidr-mask-size-{}", Family::of(cidr.ip()).label()))
            .or_else(|| flag("node-cidr-mask-size").filter(|_| cidrs.len() == 1))
            .unwrap_or_else(|| usual_prefix(*cidr, &taken));
        PodRange::new(*cidr, prefix, source, &taken)
    };
    let ranges = cidrs.iter().map(range).collect();
    let is_outside = |cidr: &&IpNetwork| !cidrs.is_empty() && !cidrs.iter().any(|range| overlap(*range, **cidr));
    if let Some(first) = taken.iter().find(is_outside) {
        let count = taken.iter().filter(is_outside).count();
        let note = format!("{count} of the Nodes' pod CIDRs, such as {first}, are not in the ranges from {source}");
        objects.notes.push(note);
    }
    PodRanges { ranges, uses_pod_cidrs: true, fills_from_the_start: false, taken }
}

/// The commonest size of the parts in `range`, or else the controller manager's default.
fn usual_prefix(range: IpNetwork, taken: &[IpNetwork]) -> u8 {
    let mut counts: BTreeMap<u8, usize> = BTreeMap::new();
    for cidr in taken.iter().filter(|cidr| range.contains(cidr.ip())) {
        *counts.entry(cidr.prefix()).or_default() += 1;
    }
    let default = if range.is_ipv4() { 24 } else { 64 };
    counts.into_iter().max_by_key(|(_, count)| *count).map_or(default, |(prefix, _)| prefix)
}
