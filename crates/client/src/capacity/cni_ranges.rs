//! The ranges that Calico and Cilium cut into parts themselves.

use std::collections::BTreeMap;

use ipnetwork::IpNetwork;
use nodenet_core::analysis::ipam::{addresses_in, reported};
use nodenet_core::model::{CalicoPool, Family};
use nodenet_k8s::calico::{GROUPS, PoolSpec, Resource};
use nodenet_k8s::cilium::CiliumNodeObject;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use super::declared::cidrs_in;
use super::objects::{Objects, Slim};
use super::parts::{PodRange, PodRanges};

/// `None` without blocks: Canal has an IPPool too, and takes its addresses from the pod CIDRs.
pub async fn of_calico(objects: &mut Objects<'_>) -> Option<PodRanges> {
    #[derive(Deserialize)]
    struct Block {
        spec: Spec,
    }
    #[derive(Deserialize)]
    struct Spec {
        cidr: IpNetwork,
        allocations: Vec<Option<IgnoredAny>>,
    }
    for group in GROUPS {
        let Some(blocks) = objects.list::<Block>(group.prefix, "ipamblocks").await.filter(|it| !it.is_empty()) else {
            continue;
        };
        let pools = objects.list::<Resource<PoolSpec>>(group.prefix, "ippools").await.unwrap_or_default();
        let taken: Vec<IpNetwork> = blocks.iter().map(|block| block.spec.cidr).collect();
        let range = |pool: CalicoPool| {
            let inside = blocks.iter().filter(|block| pool.cidr.contains(block.spec.cidr.ip()));
            let used = inside.flat_map(|block| block.spec.allocations.iter().flatten()).count();
            PodRange {
                free_addresses: Some(reported(addresses_in(pool.cidr).saturating_sub(used as u128))),
                ..PodRange::new(pool.cidr, pool.block_prefix, &format!("Calico's IPPool {}", pool.name), &taken)
            }
        };
        let ranges = pools.into_iter().map(Resource::into_pool).filter(|pool| pool.serves_pods).map(range).collect();
        return Some(PodRanges { ranges, uses_pod_cidrs: false, taken });
    }
    None
}

/// `is_in_use` tells that its nodes' parts are worth reading even where its ConfigMap is not found.
pub async fn of_cilium(objects: &mut Objects<'_>, is_in_use: bool) -> Option<PodRanges> {
    let config = match objects.config_map("kube-system", "cilium-config").await {
        None => objects.config_map("cilium", "cilium-config").await,
        config => config,
    };
    let config = config.or_else(|| is_in_use.then(BTreeMap::new))?;
    let setting = |key: &str| config.get(key).map_or("", String::as_str);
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
            let pools: Vec<Value> = match objects.list("/apis/cilium.io/v2", "ciliumpodippools").await {
                None => objects.list("/apis/cilium.io/v2alpha1", "ciliumpodippools").await.unwrap_or_default(),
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
    let Some(nodes) = objects.list::<Slim<CiliumNodeObject>>("/apis/cilium.io/v2", "ciliumnodes").await else {
        return Some(PodRanges::default());
    };
    let taken: Vec<IpNetwork> =
        nodes.into_iter().flat_map(|node| node.0).flat_map(|it| it.pools).flat_map(|it| it.cidrs).collect();
    let mut ranges = Vec::new();
    for (cidrs, prefix, source) in declared {
        let usual = |cidr: IpNetwork| if cidr.is_ipv4() { 24 } else { 112 };
        ranges
            .extend(cidrs.into_iter().map(|cidr| PodRange::new(cidr, prefix.unwrap_or(usual(cidr)), &source, &taken)));
    }
    Some(PodRanges { ranges, uses_pod_cidrs: false, taken })
}
