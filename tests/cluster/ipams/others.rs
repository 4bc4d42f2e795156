use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use super::objects::{CILIUM, apply, cilium_crd, cilium_node, delete_crds, object};
use super::*;
use crate::harness::serving;

/// Those of the canary and the DNS replicas.
fn pods_with_addresses(lab: &Lab) -> Result<usize> {
    Ok(lab.kubectl(&["get", "pods", "-A", "-o", "wide"])?.matches(" 10.244.10.").count())
}

pub fn cilium(lab: &Lab) -> Result<()> {
    let pods = pods_with_addresses(lab)?;
    playing(lab, json!({"type": "cilium-cni"}), || {
        is_unknown(lab, "the CRD is missing")?;
        apply(lab, [cilium_crd("cilium.io/v3")])?;
        is_unknown(lab, "version v3")?;
        delete_crds(lab)?;
        apply(lab, [cilium_crd(CILIUM)])?;
        is_unknown(lab, "no CiliumNode named cp")?;

        let router = json!([{"type": "CiliumInternalIP", "ip": "10.244.10.250"}]);
        let fixed =
            json!({"addresses": router, "health": {"ipv4": "10.244.10.251"}, "ipam": {"podCIDRs": ["10.244.10.0/24"]}});
        apply(lab, [cilium_node(fixed, json!({}))])?;
        counts(lab, json!({"source": "cilium", "capacity": 254, "used": pods + 2, "leaked": null, "estimate": true}))?;
        let _remove = lab.undo(|lab| lab.kubectl(&["-n", "kube-system", "delete", "configmap", "cilium-config"]));
        let mut config = object("v1", "ConfigMap", "cilium-config", Value::Null);
        config["metadata"]["namespace"] = "kube-system".into();
        config["data"] = json!({"ipam": "cluster-pool", "cluster-pool-ipv4-cidr": "10.244.8.0/22 10.9.0.0/23", "cluster-pool-ipv4-mask-size": "24"});
        apply(lab, [config])?;
        let capacity = capacity(lab, "")?;
        ensure!(capacity["room_for_nodes"] == 5, "{capacity:#}");

        let pools = json!({"requested": [{"pool": "default", "needed": {"ipv4-addrs": 300}}],
                           "allocated": [{"pool": "default", "cidrs": ["10.244.10.0/24"]}]});
        apply(lab, [cilium_node(json!({"ipam": {"pools": pools}}), json!({}))])?;
        counts(lab, json!({"capacity": 254, "used": pods, "limit": "grows"}))?;
        apply(
            lab,
            [cilium_node(json!({"ipam": {"pools": pools}}), json!({"operator-status": {"error": "pool empty"}}))],
        )?;
        finds(lab, "pool-nearly-full", &["pool empty", "CiliumPodIPPool default"])?;
        record(lab, "cilium-operator-fails")?;

        let addresses = json!({"10.0.0.1": {"owner": "router"}, "10.0.0.2": {"owner": "shop/web"}});
        let eni = json!({"eni": {"instance-type": "m5.large"}, "ipam": {"pool": addresses}});
        apply(lab, [cilium_node(eni, json!({"used": addresses}))])?;
        counts(lab, json!({"cidr": "eni-ipv4", "capacity": 2, "used": 2, "limit": "grows"}))?;

        // A watch outlives the right that opened it, so this also starts a new agent, with nothing saved.
        lab.deploy("{rbac: {ipams: []}, hostPaths: {data: none}}")?;
        is_unknown(lab, "permission to list ciliumnodes")
    })
}

pub fn aws(lab: &Lab) -> Result<()> {
    let (attached, is_full, refused) = (AtomicU64::new(9), AtomicU64::new(0), AtomicU64::new(40));
    let metrics = || {
        let (attached, refused) = (attached.load(SeqCst), refused.fetch_add(is_full.load(SeqCst), SeqCst));
        format!(
            "awscni_assigned_ip_addresses 9\nawscni_ip_max 234\nawscni_total_ip_addresses {attached}\n\
             awscni_no_available_ip_addresses {refused}\n\
             awscni_aws_api_error_count{{api=\"AssignPrivateIpAddresses\",error=\"InsufficientFreeAddressesInSubnet\"}} {refused}\n"
        )
    };
    playing(lab, json!({"type": "aws-cni"}), || {
        is_unknown(lab, "127.0.0.1:61678")?;
        serving(lab, "cp", "127.0.0.1:61678", metrics, || {
            counts(lab, json!({"source": "aws-vpc-cni", "capacity": 234, "used": 9}))?;
            ensure!(
                lab.get("cp", "/metrics")?
                    .1
                    .contains(r#"nodenet_pool_capacity_addresses{cidr="vpc-ipv4",family="ipv4"} 234"#)
            );
            is_full.store(1, SeqCst);
            finds(lab, "pool-exhausted", &["The VPC subnet has no room", "9 of 234"])?;
            record(lab, "aws-subnet-full")?;
            is_full.store(0, SeqCst);
            attached.store(18, SeqCst);
            counts(lab, json!({"used": 9}))
        })
    })
}

pub fn estimated(lab: &Lab) -> Result<()> {
    let pods = pods_with_addresses(lab)?;
    let estimate =
        json!({"source": "pod-cidr", "cidr": "10.244.10.0/24", "capacity": 253, "used": pods, "estimate": true});
    playing(lab, json!({"type": "ptp", "ipam": {"type": "whereabouts"}}), || counts(lab, estimate.clone()))?;
    playing(lab, json!({"type": "antrea", "ipam": {"type": "host-local"}}), || {
        counts(lab, estimate)?;
        let _remove = lab.undo(|lab| lab.sh("cp", "rm -r /run/antrea/cni/networks"));
        lab.sh(
            "cp",
            "mkdir -p /run/antrea/cni/networks; cp -a /var/lib/cni/networks/lab /run/antrea/cni/networks/played",
        )?;
        lab.deploy("hostPaths: {cniData: /var/run/antrea/cni}")?;
        counts(lab, json!({"source": "host-local", "capacity": 253, "used": pods, "leaked": 0}))
    })
}
