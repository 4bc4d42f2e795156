use nodenet_core::model::{CalicoPool, Cilium, CiliumMode, Cluster, Observed, Pod};
use nodenet_k8s::calico::{BlockSpec, CustomResource, PoolSpec, block_name, block_of};
use nodenet_k8s::cilium::CiliumNode;
use serde_json::{Value, json};

use super::calico::Holders;
use crate::sources::api::slim;

const MADE: i64 = 1_767_323_045;

fn pool(spec: Value) -> CalicoPool {
    serde_json::from_value::<CustomResource<PoolSpec>>(json!({"metadata": {"name": "p"}, "spec": spec}))
        .unwrap()
        .into_pool()
}

fn block() -> BlockSpec {
    let pod = |node, name| {
        let timestamp = "2026-01-02 03:04:05.678 +0000 UTC";
        json!({"secondary": {"node": node, "namespace": "shop", "pod": name, "timestamp": timestamp}})
    };
    let mut resting = pod("w1", "gone");
    resting["releasedAt"] = "2026-01-02T03:05:00Z".into();
    let tunnel = json!({"secondary": {"node": "w1", "type": "vxlanTunnelAddress"}});
    let attributes = [tunnel, pod("w1", "web"), pod("w2", "guest"), resting, pod("w1", "db")];
    let allocations = json!([0, 1, 2, 3, 4, 99, null, null]);
    let spec =
        json!({"cidr": "10.0.0.8/29", "affinity": "host:w1", "allocations": allocations, "attributes": attributes});
    serde_json::from_value(spec).unwrap()
}

#[test]
fn a_block_is_split_between_its_owner_and_a_borrower() {
    let addresses =
        |node| block().seen_from(node).allocations.iter().map(|it| it.address.to_string()).collect::<Vec<_>>();
    assert_eq!(addresses("w1"), ["10.0.0.8", "10.0.0.9", "10.0.0.12", "10.0.0.13"]);
    assert_eq!(addresses("w2"), ["10.0.0.10"]);
    let (owned, borrowed) = (block().seen_from("w1"), block().seen_from("w2"));
    assert_eq!((owned.own, borrowed.own, owned.free), (true, false, 3));
    assert_eq!(owned.allocations[1].made.unwrap().as_second(), MADE);
}

#[test]
fn pools_have_calicos_defaults_and_name_their_blocks() {
    let pools = [pool(json!({"cidr": "10.0.0.0/16", "nodeSelector": "all()"})), pool(json!({"cidr": "fd00::/48"}))];
    assert!(pools.iter().all(|pool| pool.serves_pods && !pool.selective));
    let name = |address: &str| block_of(&pools, address.parse().unwrap()).map(block_name);
    assert_eq!(name("10.0.3.200").unwrap(), "10-0-3-192-26");
    assert_eq!(name("fd00::1:7f").unwrap(), "fd00--1-40-122");
    assert_eq!(name("10.1.0.1"), None);
    assert!(!pool(json!({"cidr": "10.0.0.0/16", "allowedUses": ["LoadBalancer"]})).serves_pods);
    assert!(pool(json!({"cidr": "10.0.0.0/16", "nodeSelector": "rack == '1'"})).selective);
}

#[test]
fn an_allocation_is_unheld_since_its_pod_went_and_not_since_it_was_made() {
    let pod = |name: &str, address: &str, created| Pod {
        name: name.into(),
        addresses: vec![address.parse().unwrap()],
        created: jiff::Timestamp::from_second(created).ok(),
        ..Pod::default()
    };
    let mut holders = Holders::default();
    let mut unheld = |pods: Vec<Pod>, now| -> Vec<_> {
        let cluster = Cluster { pods: Observed::Present(pods.into()), ..Cluster::default() };
        let leases = holders.unheld(&cluster, &block().seen_from("w1").allocations, now);
        leases.iter().map(|lease| (lease.address.to_string(), lease.modified.unwrap())).collect()
    };
    let web = || pod("shop/web", "10.0.0.9", MADE - 1);
    let second_interface = pod("shop/db", "10.0.9.9", MADE - 1);
    assert_eq!(unheld(vec![web(), second_interface], MADE + 500), []);
    let successor = || pod("shop/db", "10.0.9.10", MADE + 550);
    assert_eq!(unheld(vec![web(), successor()], MADE + 600), [("10.0.0.12".into(), MADE)]);
    for now in [MADE + 700, MADE + 900] {
        assert_eq!(unheld(vec![successor()], now)[0], ("10.0.0.9".into(), MADE + 700));
    }
}

fn cilium(spec: Value, status: Value) -> Result<Cilium, String> {
    slim::<CiliumNode>(json!({"metadata": {"name": "w1"}, "spec": spec, "status": status}))
}

#[test]
fn each_mode_of_cilium_is_told_by_its_fields() {
    let gist = |spec, status| {
        let Cilium { mode, pools, .. } = cilium(spec, status).unwrap();
        (mode, pools.iter().map(|pool| (pool.cidrs.len(), pool.used, pool.needed)).collect::<Vec<_>>())
    };
    let unused = json!(["10.9.0.0/16"]);
    let fixed = json!({"eni": {}, "ipam": {"podCIDRs": ["10.0.1.0/24", "fd00::/120"], "pools": {}}});
    assert_eq!(gist(fixed, json!(null)), (CiliumMode::ClusterPool, vec![(1, None, None); 2]));

    let pools = json!({"requested": [{"pool": "default", "needed": {"ipv4-addrs": 16}}],
                       "allocated": [{"pool": "default", "cidrs": ["10.0.0.0/28", "10.0.0.16/28"]}]});
    assert_eq!(gist(json!({"ipam": {"pools": pools}}), json!({})), (CiliumMode::MultiPool, vec![(2, None, Some(16))]));

    let addresses = json!({"10.0.0.1": {}, "10.0.0.2": {}, "10.0.0.3": {"resource": "eni-1"}});
    let ipam = json!({"podCIDRs": unused, "pool": addresses, "pools": pools, "pre-allocate": 8});
    let eni = json!({"eni": {"instance-type": "m5.large"}, "ipam": ipam});
    let used = json!({"ipam": {"used": {"10.0.0.1": {"owner": "router"}}}});
    assert_eq!(gist(eni.clone(), used), (CiliumMode::Eni, vec![(3, Some(1), Some(9))]));
    assert_eq!(gist(eni, json!({"ipam": {}})), (CiliumMode::Eni, vec![(2, None, Some(16))]));
    let waiting = json!({"eni": {"instance-type": "m5.large"}, "ipam": {"podCIDRs": unused}});
    assert_eq!(gist(waiting, json!({})), (CiliumMode::Eni, vec![]));
}

#[test]
fn a_ciliumnode_of_another_form_names_the_field() {
    let reason = cilium(json!({"ipam": {"podCIDRs": [{"cidr": "10.0.0.0/24"}]}}), json!({})).unwrap_err();
    assert!(reason.contains("spec.ipam.podCIDRs[0]"), "{reason}");
}
