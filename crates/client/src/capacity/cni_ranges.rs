//! The ranges that Calico and Cilium cut into parts themselves.

use ipnetwork::IpNetwork;
use nodenet_core::analysis::ipam::{addresses_in, reported};
use nodenet_core::model::Family;
use nodenet_k8s::calico::{BlockSpec, CustomResource, PoolSpec, V1, V3};
use nodenet_k8s::cilium::CiliumNode;
use nodenet_k8s::kind::{ALPHA_CILIUM_POOL, CILIUM_POOL};
use nodenet_k8s::{ConfigMap, Object, Resource};
use serde::Deserialize;
use serde_json::Value;

use super::declared::cidrs_in;
use super::objects::Objects;
use super::parts::{PodRange, PodRanges};

/// `None` without blocks: Canal has an IPPool too, and takes its addresses from the pod CIDRs.
pub async fn of_calico(objects: &mut Objects<'_>) -> Option<PodRanges> {
    let keep = |CustomResource::<BlockSpec> { spec, .. }| (spec.cidr, spec.allocated(), spec.is_reclaimable());
    for group in [V3, V1] {
        let Some(blocks) = objects.list(&group.blocks, keep).await.filter(|it| !it.is_empty()) else {
            continue;
        };
        let pools =
            objects.list(&group.pools, |it: CustomResource<PoolSpec>| (it.spec.audience(), it.into_pool())).await;
        let taken: Vec<IpNetwork> =
            blocks.iter().filter(|(.., reclaimable)| !reclaimable).map(|(cidr, ..)| *cidr).collect();
        let ranges = pools.into_iter().flatten().filter(|(_, pool)| pool.serves_pods).map(|(audience, pool)| {
            let inside = blocks.iter().filter(|(cidr, ..)| pool.cidr.contains(cidr.ip()));
            let used: usize = inside.map(|(_, allocated, _)| allocated).sum();
            PodRange {
                free_addresses: Some(reported(addresses_in(pool.cidr).saturating_sub(used as u128))),
                audience,
                ..PodRange::new(pool.cidr, pool.block_prefix, &format!("Calico's IPPool {}", pool.name), &taken)
            }
        });
        return Some(PodRanges { ranges: ranges.collect(), taken, ..PodRanges::default() });
    }
    None
}

/// `is_in_use` tells that its nodes' parts are worth reading even where its ConfigMap is not found.
pub async fn of_cilium(objects: &mut Objects<'_>, is_in_use: bool) -> Option<PodRanges> {
    let config = match objects.config_map("kube-system", "cilium-config").await {
        None => objects.config_map("cilium", "cilium-config").await,
        config => config,
    };
    let config = config.or_else(|| is_in_use.then(ConfigMap::default))?;
    let setting = |key: &str| config.get(key).unwrap_or_default();
    let mut declared: Vec<(Vec<IpNetwork>, Option<u8>, String)> = Vec::new();
    match setting("ipam") {
        "kubernetes" => return None,
        "cluster-pool" => {
            for family in
                Family::ALL.map(Family::label).into_iter().filter(|it| setting(&format!("enable-{it}")) != "false")
            {
                let of_pool = |key| setting(&format!("cluster-pool-{family}-{key}"));
                declared.push((cidrs_in(of_pool("cidr")), of_pool("mask-size").parse().ok(), "cilium-config".into()));
            }
        }
        "multi-pool" => {
            let pools = match objects.list(CILIUM_POOL, |pool: Value| pool).await {
                None => objects.list(ALPHA_CILIUM_POOL, |pool: Value| pool).await.unwrap_or_default(),
                Some(pools) => pools,
            };
            for (pool, family) in pools.iter().flat_map(|pool| Family::ALL.map(|family| (pool, family))) {
                let (spec, name) =
                    (&pool["spec"][family.label()], pool["metadata"]["name"].as_str().unwrap_or_default());
                let cidrs = Vec::deserialize(&spec["cidrs"]).unwrap_or_default();
                declared.push((cidrs, u8::deserialize(&spec["maskSize"]).ok(), format!("CiliumPodIPPool {name}")));
            }
        }
        "" if is_in_use => {}
        _ => return Some(PodRanges::default()),
    }
    let Some(nodes) = objects.list(CiliumNode::KIND, CiliumNode::slim).await else {
        return Some(PodRanges::default());
    };
    let taken: Vec<IpNetwork> = nodes.into_iter().flatten().flat_map(|it| it.pools).flat_map(|it| it.cidrs).collect();
    let mut ranges = Vec::new();
    for (cidrs, prefix, source) in declared {
        let usual = |cidr: IpNetwork| if cidr.is_ipv4() { 24 } else { 112 };
        ranges
            .extend(cidrs.into_iter().map(|cidr| PodRange::new(cidr, prefix.unwrap_or(usual(cidr)), &source, &taken)));
    }
    Some(PodRanges { ranges, uses_pod_cidrs: false, fills_from_the_start: true, taken })
}
