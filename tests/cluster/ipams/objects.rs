//! Calico's and Cilium's CRDs, with their real groups, versions and fields, and objects of them.

use anyhow::Result;
use serde_json::{Map, Value, json};

use crate::harness::{Lab, PATIENCE, eventually};

pub const CALICO: &str = "crd.projectcalico.org/v1";
pub const NEWER_CALICO: &str = "projectcalico.org/v3";
pub const CILIUM: &str = "cilium.io/v2";

/// A schema from a sample: a string names a type, a list has one item, and the key `*` makes a map.
fn schema(sample: &Value) -> Value {
    match sample {
        Value::String(kind) if kind == "integer?" => json!({"type": "integer", "nullable": true}),
        Value::Array(items) => json!({"type": "array", "items": schema(&items[0])}),
        Value::Object(fields) if fields.contains_key("*") => {
            json!({"type": "object", "additionalProperties": schema(&fields["*"])})
        }
        Value::Object(fields) => {
            let properties: Map<_, _> = fields.iter().map(|(name, field)| (name.clone(), schema(field))).collect();
            json!({"type": "object", "properties": properties})
        }
        kind => json!({"type": kind}),
    }
}

fn crd(api_version: &str, kind: &str, plural: &str, fields: Value) -> Value {
    let (group, version) = api_version.split_once('/').unwrap();
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}"), "labels": {"lab": "ipam"}},
        "spec": {"group": group, "scope": "Cluster", "names": {"kind": kind, "plural": plural}, "versions": [
            {"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema(&fields)}}]},
    })
}

pub fn calico_crds(api_version: &str) -> Vec<Value> {
    let pool = json!({"cidr": "string", "blockSize": "integer", "disabled": "boolean", "allowedUses": ["string"],
                      "nodeSelector": "string", "namespaceSelector": "string", "assignmentMode": "string"});
    let attribute = json!({"handle_id": "string", "secondary": {"*": "string"}});
    let block = json!({"cidr": "string", "affinity": "string", "allocations": ["integer?"], "unallocated": ["integer"],
                       "attributes": [attribute], "strictAffinity": "boolean", "deleted": "boolean",
                       "affinityClaimTime": "string"});
    let status = json!({"conditions": [{"type": "string", "status": "string"}]});
    let affinity = json!({"cidr": "string", "node": "string", "state": "string"});
    let config = json!({"strictAffinity": "boolean", "autoAllocateBlocks": "boolean", "maxBlocksPerHost": "integer"});
    let (kind, plural) = config_kind(api_version);
    vec![
        crd(api_version, "IPPool", "ippools", json!({"spec": pool, "status": status})),
        crd(api_version, "IPAMBlock", "ipamblocks", json!({"spec": block})),
        crd(api_version, "BlockAffinity", "blockaffinities", json!({"spec": affinity})),
        crd(api_version, kind, plural, json!({"spec": config})),
    ]
}

fn config_kind(api_version: &str) -> (&'static str, &'static str) {
    if api_version == NEWER_CALICO {
        ("IPAMConfiguration", "ipamconfigurations")
    } else {
        ("IPAMConfig", "ipamconfigs")
    }
}

pub fn cilium_crd(api_version: &str) -> Value {
    let addresses = json!({"*": {"owner": "string", "resource": "string"}});
    let requested = json!([{"pool": "string", "needed": {"ipv4-addrs": "integer", "ipv6-addrs": "integer"}}]);
    let pools = json!({"requested": requested, "allocated": [{"pool": "string", "cidrs": ["string"]}]});
    let fields = json!({
        "spec": {"addresses": [{"type": "string", "ip": "string"}], "health": {"ipv4": "string", "ipv6": "string"},
                 "eni": {"instance-type": "string"}, "ipam": {"podCIDRs": ["string"], "pool": addresses, "pools": pools}},
        "status": {"ipam": {"used": addresses, "operator-status": {"error": "string"}}},
    });
    crd(api_version, "CiliumNode", "ciliumnodes", fields)
}

/// Tries again while a new CRD is not served yet.
pub fn apply(lab: &Lab, objects: impl IntoIterator<Item = Value>) -> Result<()> {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects)}).to_string();
    eventually("the objects are written", PATIENCE, || lab.apply(&list))
}

pub fn delete_crds(lab: &Lab) -> Result<String> {
    lab.kubectl(&["delete", "crds", "-l", "lab=ipam"])
}

pub fn object(api_version: &str, kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn config(api_version: &str, spec: Value) -> Value {
    object(api_version, config_kind(api_version).0, "default", spec)
}

pub fn name_of(cidr: &str) -> String {
    cidr.replace(['.', ':', '/'], "-")
}

/// What Calico notes of a tunnel's address, which no pod holds and which is no leak.
pub fn tunnel(node: &str) -> Value {
    json!({"node": node, "type": "vxlanTunnelAddress"})
}

pub fn pod_that_is_gone(node: &str) -> Value {
    json!({"node": node, "namespace": "shop", "pod": "gone", "timestamp": "2020-01-02 03:04:05.678901234 +0000 UTC"})
}

/// A block of `size` addresses. Each holder takes so many from its start.
pub fn block(api_version: &str, cidr: &str, size: usize, owner: &str, holders: &[(usize, Value)]) -> Value {
    let taken = holders.iter().enumerate().flat_map(|(index, (count, _))| vec![json!(index); *count]);
    let mut allocations: Vec<Value> = taken.collect();
    let unallocated: Vec<usize> = (allocations.len()..size).collect();
    allocations.resize(size, Value::Null);
    let attributes: Vec<Value> = holders.iter().map(|(_, it)| json!({"handle_id": "h", "secondary": it})).collect();
    let spec = json!({"cidr": cidr, "affinity": format!("host:{owner}"), "strictAffinity": false,
                      "allocations": allocations, "unallocated": unallocated, "attributes": attributes});
    object(api_version, "IPAMBlock", &name_of(cidr), spec)
}

pub fn cilium_node(spec: Value, ipam_status: Value) -> Value {
    let mut node = object(CILIUM, "CiliumNode", "cp", spec);
    node["status"] = json!({"ipam": ipam_status});
    node
}
