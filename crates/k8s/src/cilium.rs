//! A CiliumNode, in each of Cilium's IPAM modes.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnetwork::IpNetwork;
use nodenet_core::model::{Cilium, CiliumMode, CiliumPool, Family, clip};
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;

use crate::kind::{CILIUM_NODE, Kind};
use crate::{Meta, Object, Resource};

/// Its parts are read in a second step, so that a form that is not known does not pass for an outage of the API.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct CiliumNode {
    metadata: Meta,
    spec: Value,
    status: Value,
}

type Addresses = BTreeMap<IpAddr, IgnoredAny>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Spec {
    #[serde(rename = "podCIDRs")]
    pod_cidrs: Vec<IpNetwork>,
    pools: Pools,
    pool: Addresses,
    ipv6_pool: Addresses,
    pre_allocate: u64,
    max_allocate: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Pools {
    requested: Vec<Entry>,
    allocated: Vec<Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    pool: String,
    cidrs: Vec<IpNetwork>,
    needed: BTreeMap<String, u64>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Status {
    used: Addresses,
    ipv6_used: Addresses,
    operator_status: OperatorStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OperatorStatus {
    error: String,
}

impl Resource for CiliumNode {
    const KIND: &'static Kind = CILIUM_NODE;
}

impl Object for CiliumNode {
    type Slim = Result<Cilium, String>;

    fn meta(&self) -> &Meta {
        &self.metadata
    }

    fn slim(self) -> Self::Slim {
        let (spec, status): (Spec, Status) = (ipam_of(&self.spec, "spec")?, ipam_of(&self.status, "status")?);
        let has_eni =
            [&self.spec["eni"], &self.status["eni"]].iter().any(|it| it.as_object().is_some_and(|it| !it.is_empty()));
        let has_addresses = !(spec.pool.is_empty() && spec.ipv6_pool.is_empty());
        let has_pools = !(spec.pools.allocated.is_empty() && spec.pools.requested.is_empty());
        // During an upgrade the operator writes both forms, and only the older agent publishes what it uses.
        let is_by_address = !has_pools || !status.used.is_empty();
        // The cloud modes write `podCIDRs` too, with a range that no pod uses.
        let (mode, pools) = match (has_eni || has_addresses, has_pools) {
            (true, _) if is_by_address => (CiliumMode::Eni, by_address(&spec, &status)),
            (true, _) => (CiliumMode::Eni, by_pool(&spec)),
            (false, true) => (CiliumMode::MultiPool, by_pool(&spec)),
            (false, false) => (CiliumMode::ClusterPool, by_pod_cidr(&spec)),
        };
        let operator_error = Some(clip(&status.operator_status.error)).filter(|error| !error.is_empty());
        Ok(Cilium { mode, pools, own_addresses: self.own_addresses(), operator_error: operator_error.map(Into::into) })
    }
}

impl CiliumNode {
    fn own_addresses(&self) -> Vec<IpAddr> {
        let listed = self.spec["addresses"].as_array().into_iter().flatten();
        let router = listed.filter(|address| address["type"] == "CiliumInternalIP").map(|address| &address["ip"]);
        let others = ["health", "ingress"].into_iter().flat_map(|it| ["ipv4", "ipv6"].map(|key| &self.spec[it][key]));
        router.chain(others).filter_map(|address| address.as_str()?.parse().ok()).collect()
    }
}

fn ipam_of<'a, T: Default + Deserialize<'a>>(part: &'a Value, name: &str) -> Result<T, String> {
    let unknown = |error: serde_path_to_error::Error<_>| {
        format!(
            "the CiliumNode's {name}.ipam.{} has a form that nodenet does not know",
            clip(&error.path().to_string())
        )
    };
    serde_path_to_error::deserialize::<_, Option<T>>(&part["ipam"]).map(Option::unwrap_or_default).map_err(unknown)
}

fn pool(name: &str, family: Family, cidrs: impl Iterator<Item = IpNetwork>) -> CiliumPool {
    let cidrs = cidrs.filter(|cidr| Family::of(cidr.ip()) == family).collect();
    CiliumPool { name: clip(name).into(), family, cidrs, used: None, needed: None, ceiling: None }
}

fn by_pod_cidr(spec: &Spec) -> Vec<CiliumPool> {
    // The agent uses only the first of each family.
    let first = |family| spec.pod_cidrs.iter().copied().find(|cidr| Family::of(cidr.ip()) == family);
    Family::ALL
        .into_iter()
        .filter_map(|family| Some(pool("cluster-pool", family, [first(family)?].into_iter())))
        .collect()
}

fn by_address(spec: &Spec, status: &Status) -> Vec<CiliumPool> {
    let in_family = |family| {
        let held = spec.pool.keys().chain(spec.ipv6_pool.keys()).map(|address| IpNetwork::from(*address));
        let used = status.used.keys().chain(status.ipv6_used.keys()).filter(|ip| Family::of(**ip) == family);
        let used = used.count() as u64;
        let if_set = |setting: u64| (setting > 0 && family == Family::Ipv4).then_some(setting);
        let needed = if_set(spec.pre_allocate).map(|spares| used.saturating_add(spares));
        CiliumPool { used: Some(used), needed, ceiling: if_set(spec.max_allocate), ..pool("eni", family, held) }
    };
    Family::ALL.into_iter().map(in_family).filter(|pool| !pool.cidrs.is_empty()).collect()
}

fn by_pool(spec: &Spec) -> Vec<CiliumPool> {
    let Pools { requested, allocated } = &spec.pools;
    let names: BTreeSet<&str> = requested.iter().chain(allocated).map(|entry| entry.pool.as_str()).collect();
    let one = |name: &str, family: Family| {
        let cidrs = allocated.iter().filter(|entry| entry.pool == name).flat_map(|entry| entry.cidrs.iter().copied());
        let request = requested.iter().find(|entry| entry.pool == name);
        CiliumPool {
            needed: request.and_then(|entry| entry.needed.get(&format!("{}-addrs", family.label())).copied()),
            ceiling: Some(spec.max_allocate).filter(|most| *most > 0 && family == Family::Ipv4),
            ..pool(name, family, cidrs)
        }
    };
    let pools = names.into_iter().flat_map(|name| Family::ALL.map(|family| one(name, family)));
    pools.filter(|pool| !pool.cidrs.is_empty() || pool.needed > Some(0)).collect()
}
