//! `nodenet capacity`, on clusters that the lab is not. tests/cluster runs it against a real API server.

use serde_json::{Value, json};

use crate::cluster::{machine_with_kubeconfig, node, page, pod};
use crate::machine::Machine;
use crate::scripted::Scripted;

const SYSTEM_PODS: &str = "/api/v1/namespaces/kube-system/pods";
const KUBEADM: &str = "/api/v1/namespaces/kube-system/configmaps/kubeadm-config";
const KUBE_PROXY: &str = "/api/v1/namespaces/kube-system/configmaps/kube-proxy";
const CILIUM: &str = "/api/v1/namespaces/kube-system/configmaps/cilium-config";

fn with_a_range(number: usize) -> Value {
    let mut node = node(number);
    node["spec"] = json!({"podCIDRs": [format!("10.{}.{}.0/24", number / 256, number % 256)]});
    let address = json!({"type": "InternalIP", "address": format!("192.168.{}.{}", number / 256, number % 256)});
    node["status"] = json!({"allocatable": {"pods": "110"}, "addresses": [address]});
    node
}

fn list(items: Value) -> Value {
    json!({"metadata": {}, "items": items})
}

fn report(pool: Value) -> Value {
    json!({"schema": 1, "node": "", "verdict": "healthy", "checks": {}, "findings": [], "pools": [pool]})
}

pub fn pool(source: &str, used: usize, capacity: usize) -> Value {
    json!({"family": "ipv4", "cidr": "a", "capacity": capacity, "used": used, "leaked": 0, "source": source})
}

/// `objects` are by path; a number is a status, and what is not there is not found.
pub fn serve(nodes: usize, pool_of: fn(usize) -> Value, objects: Value) -> (Machine, Scripted) {
    let machine = machine_with_kubeconfig();
    let api = Scripted::serve(&machine.port, move |path| {
        let bare = path.split('?').next().unwrap();
        let agent = bare.split_once("/agent-").and_then(|(_, rest)| rest.split(':').next()?.parse().ok());
        match (&objects[bare], bare, agent) {
            (Value::Number(status), ..) => {
                (status.as_u64().unwrap() as u16, json!({"message": "you may not"}).to_string())
            }
            (object @ Value::Object(_), ..) => (200, object.to_string()),
            (_, "/api/v1/nodes", _) => page(path, nodes, with_a_range),
            (_, "/api/v1/pods", _) => page(path, nodes, pod),
            (_, "/api/v1/services", _) => (200, list(json!([])).to_string()),
            (_, _, Some(number)) => (200, report(pool_of(number)).to_string()),
            _ => (404, String::new()),
        }
    });
    (machine, api)
}

fn capacity(objects: Value, flags: &[&str]) -> Value {
    let (machine, _api) = serve(3, |_| pool("host-local", 5, 253), objects);
    machine.run(&[&["capacity", "-o", "json"], flags].concat()).json()
}

fn config_map(key: &str, text: &str) -> Value {
    json!({"data": {key: text}})
}

#[test]
fn every_page_of_nodes_is_counted_and_the_fullest_comes_first() {
    let pool_of = |number| match number {
        7 => pool("host-local", 9, 13),
        8 => json!({"family": "ipv4", "cidr": "eni", "capacity": 9, "used": 9, "source": "cilium", "limit": "grows"}),
        _ => pool("host-local", number / 10, 253),
    };
    let (machine, _api) = serve(600, pool_of, json!({}));
    let found = machine.run(&["capacity", "-o", "json", "--cluster-cidr", "10.0.0.0/14"]).exits(0).json();
    let nodes: Vec<&Value> = found["pools"].as_array().unwrap().iter().map(|pool| &pool["node"]).collect();
    assert_eq!((nodes.len(), nodes[0], nodes[1], nodes[599]), (600, &json!("n7"), &json!("n590"), &json!("n8")));
    assert_eq!((&found["verdict"], &found["room_for_nodes"]), (&json!("degraded"), &json!(1024 - 600)));
    assert_eq!(
        found["max_pods_exceeds_addresses"],
        json!([{"node": "n7", "family": "ipv4", "max_pods": 110, "capacity": 13}])
    );

    let text = machine.run(&["capacity", "--strict", "--node", "n7,n20"]).exits(1);
    text.prints("n7    a     69%   9     13        0       host-local").prints("n7: 110 pods, 13 IPv4 addresses");
    machine.run(&["cluster", "--node", "n7,n8,n20"]).exits(0).prints("Fullest pool: a on n7, 9 used of 13, 0 leaked");
}

#[test]
fn the_pod_range_is_found_wherever_the_installer_left_it() {
    let manager = |command: Value| {
        let labels = json!({"component": "kube-controller-manager"});
        list(json!([{"metadata": {"labels": labels}, "spec": {"containers": [{"command": command}]}}]))
    };
    let kubeadm = |extra: &str| {
        config_map(
            "ClusterConfiguration",
            &format!("networking:\r\n  podSubnet: 10.0.0.0/20\r\ncontrollerManager:\r\n  extraArgs: {extra}\r\n"),
        )
    };
    for (objects, room) in [
        (json!({}), json!(null)),
        (json!({SYSTEM_PODS: manager(json!(["x", "--cluster-cidr=10.0.0.0/16"])), KUBEADM: kubeadm("{}")}), json!(253)),
        (json!({SYSTEM_PODS: manager(json!(["sh", "-c", "exec x --cluster-cidr '10.0.0.0/22' --v 2"]))}), json!(1)),
        (json!({SYSTEM_PODS: 403, KUBEADM: kubeadm("{}")}), json!(13)),
        (json!({KUBEADM: kubeadm("{node-cidr-mask-size: 25}")}), json!(26)),
        (json!({KUBEADM: kubeadm("[{name: node-cidr-mask-size-ipv4, value: '23'}]")}), json!(6)),
        (json!({KUBE_PROXY: config_map("config.conf", "clusterCIDR: 10.0.0.0/16,fd00::/62")}), json!(4)),
        (
            json!({KUBEADM: config_map("ClusterConfiguration", "a: ["), KUBE_PROXY: config_map("config.conf", "clusterCIDR: ''")}),
            json!(null),
        ),
    ] {
        assert_eq!(capacity(objects.clone(), &[])["room_for_nodes"], room, "{objects}");
    }
}

#[test]
fn an_ipam_with_ranges_of_its_own_is_not_judged_by_the_controller_managers() {
    let kubeadm = config_map("ClusterConfiguration", "networking: {podSubnet: 10.0.0.0/16}");
    let room = |pool_of: fn(usize) -> Value, objects| {
        let (machine, _api) = serve(1, pool_of, objects);
        machine.run(&["capacity", "-o", "json"]).json()["room_for_nodes"].take()
    };
    assert_eq!(room(|_| pool("aws-vpc-cni", 1, 234), json!({KUBEADM: kubeadm})), json!(null));
    let allocated = json!({"spec": {"ipam": {"pools": {"allocated": [{"pool": "a", "cidrs": ["10.8.0.0/27"]}]}}}});
    let pools =
        list(json!([{"metadata": {"name": "a"}, "spec": {"ipv4": {"cidrs": ["10.8.0.0/24"], "maskSize": 27}}}]));
    let multi_pool = json!({KUBEADM: kubeadm, CILIUM: config_map("ipam", "multi-pool"),
        "/apis/cilium.io/v2/ciliumnodes": list(json!([allocated])), "/apis/cilium.io/v2alpha1/ciliumpodippools": pools});
    assert_eq!(room(|_| pool("cilium", 1, 254), multi_pool), json!(7));
    let in_its_pod_cidr =
        |_| json!({"family": "ipv4", "cidr": "10.0.0.0/24", "capacity": 254, "used": 1, "source": "cilium"});
    assert_eq!(room(in_its_pod_cidr, json!({KUBEADM: kubeadm, CILIUM: config_map("ipam", "kubernetes")})), json!(255));
}

#[test]
fn a_given_range_is_counted_in_the_parts_that_the_ipam_really_uses() {
    let ciliums = |cidr: &str| json!({"spec": {"ipam": {"podCIDRs": [cidr]}}});
    let objects = json!({"/apis/cilium.io/v2/ciliumnodes": list(json!(["10.8.0.0/25", "10.8.1.0/25"].map(ciliums)))});
    let (machine, _api) = serve(2, |_| pool("cilium", 1, 126), objects);
    assert_eq!(machine.run(&["capacity", "-o", "json"]).json()["room_for_nodes"], json!(null));
    assert_eq!(machine.run(&["capacity", "-o", "json", "--cluster-cidr", "10.8.0.0/22"]).json()["room_for_nodes"], 6);
}

#[test]
fn a_range_that_nothing_cuts_into_parts_gives_no_figure() {
    let kubeadm = config_map("ClusterConfiguration", "networking: {podSubnet: 10.0.0.0/16}");
    let found = capacity(json!({KUBEADM: kubeadm, "/api/v1/nodes": list(json!([node(0)]))}), &[]);
    assert_eq!(found["room_for_nodes"], json!(null));
    assert!(found["notes"].to_string().contains("no Node has a pod CIDR"), "{found:#}");
}

#[test]
fn services_and_node_ports_are_counted_in_their_ranges() {
    let ranges = list(json!([{"metadata": {"name": "kubernetes"}, "spec": {"cidrs": ["10.0.3.0/30", "fd00::/112"]}}]));
    let services = list(json!([
        {"spec": {"clusterIPs": ["10.0.3.1", "fd00::1"], "ports": [{"nodePort": 30001}, {"nodePort": 30001}, {}]}},
        {"spec": {"clusterIPs": ["10.0.3.2"], "healthCheckNodePort": 30002, "ports": [{"nodePort": 80}]}},
        {"spec": {"clusterIPs": ["None"]}}, {"spec": {"type": "ExternalName"}},
    ]));
    let objects = json!({"/apis/networking.k8s.io/v1beta1/servicecidrs": ranges, "/api/v1/services": services});
    let found = capacity(objects, &["--cluster-cidr", "10.0.0.0/22", "--node-port-range", "30000+9"]);
    let usage = |range: &Value| (range["used"].as_u64().unwrap(), range["capacity"].as_u64().unwrap());
    let ranges = [&found["service_ranges"][0], &found["service_ranges"][1], &found["node_ports"]];
    assert_eq!(ranges.map(usage), [(2, 2), (1, 65_535), (2, 10)]);
    let concerns = [
        "the pod range has no room for another node",
        "few IPv4 addresses are left for Services",
        "some ranges overlap",
    ];
    assert_eq!(found["concerns"], json!(concerns));
    assert!(found["notes"].to_string().contains("NodePorts outside 30000-30009: 1"), "{found:#}");
}

#[test]
fn overlaps_name_both_sides() {
    let found = capacity(json!({}), &["--service-cidr", "10.0.1.0/25,192.168.0.2/31"]);
    let sides = |overlap: &Value| format!("{} {}", overlap["one"]["what"], overlap["other"]["what"]);
    assert_eq!(
        found["overlaps"].as_array().unwrap().iter().map(sides).collect::<Vec<_>>(),
        [r#""the pod CIDR of n1" "a Service range""#, r#""a Service range" "the address of n2""#]
    );
}

#[test]
fn what_cannot_be_counted_is_unknown_and_the_rest_is_still_given() {
    let (machine, _api) = serve(2, |_| json!(null), json!({"/api/v1/pods": list(json!([])), "/api/v1/services": 403}));
    let text =
        machine.run(&["capacity", "--cluster-cidr", "10.0.0.0/22"]).exits(3).prints("unknown: room for 2 more nodes");
    let text = text.prints("2 nodes (n0, n1): no nodenet agent").prints("unknown  253");
    text.prints("30000-32767: unknown used of 2768").prints("cannot list services").prints("you may not");
    machine.run(&["capacity", "--cluster-cidr", "10.0.0.0"]).exits(2).complains("such as 10.244.0.0/16");
    machine.run(&["capacity", "--node-port-range", "9-1"]).exits(2).complains("the lower first");
    machine.run(&["capacity", "--node", "absent"]).exits(3).complains("absent");
}

#[test]
fn a_range_that_fills_from_its_start_overlaps_only_where_it_soon_will_be() {
    let overlap = |parts: &[&str], services: &str| {
        let nodes: Vec<Value> = parts.iter().map(|cidr| json!({"spec": {"ipam": {"podCIDRs": [cidr]}}})).collect();
        let config = json!({"data": {"ipam": "cluster-pool", "cluster-pool-ipv4-cidr": "10.0.0.0/8"}});
        let objects = json!({CILIUM: config, "/apis/cilium.io/v2/ciliumnodes": list(json!(nodes))});
        let (machine, _api) = serve(2, |_| pool("cilium", 1, 254), objects);
        let found = machine.run(&["capacity", "-o", "json", "--service-cidr", services]).json();
        assert_eq!(found["overlaps"][0]["other"]["cidr"], services);
        (found["verdict"].as_str().unwrap().to_owned(), found["overlaps"][0]["parts_away"].as_u64())
    };
    assert_eq!(overlap(&["10.0.0.0/24", "10.0.1.0/24"], "10.96.0.0/12"), ("healthy".into(), Some(96 * 256 - 2)));
    for (last, services) in [
        ("10.96.0.0/24", "10.96.0.0/12"),
        ("10.95.250.0/24", "10.96.0.0/12"),
        ("10.200.0.0/24", "10.96.0.0/12"),
        ("10.0.1.0/24", "10.0.0.0/7"),
    ] {
        assert_eq!(overlap(&["10.0.0.0/24", last], services), ("degraded".into(), None), "{last} {services}");
    }
}

const CALICO_V1: &str = "/apis/crd.projectcalico.org/v1";
const CALICO_V3: &str = "/apis/projectcalico.org/v3";

fn calico_object(spec: Value) -> Value {
    json!({"metadata": {"name": "it"}, "spec": spec})
}

fn used_block(cidr: &str) -> Value {
    calico_object(json!({"cidr": cidr, "allocations": [0, null]}))
}

/// Each group has its pools, and its blocks or the status with which it refuses them.
fn on_calico(groups: &[(&str, Value, Value)]) -> Value {
    let mut objects = json!({});
    for (group, pools, blocks) in groups {
        objects[format!("{group}/ippools")] = list(pools.clone());
        objects[format!("{group}/ipamblocks")] = if blocks.is_array() { list(blocks.clone()) } else { blocks.clone() };
    }
    let (machine, _api) = serve(1, |_| pool("calico", 1, 1280), objects);
    machine.run(&["capacity", "-o", "json"]).json()
}

#[test]
fn calicos_newer_group_is_the_live_one_wherever_it_has_blocks() {
    let pools = || json!([calico_object(json!({"cidr": "10.8.0.0/24"}))]);
    let room = |newer: Value| {
        let older = json!([used_block("10.8.0.0/26")]);
        on_calico(&[(CALICO_V1, pools(), older), (CALICO_V3, pools(), newer)])["room_for_nodes"].take()
    };
    assert_eq!(room(json!(["10.8.0.0/26", "10.8.0.64/26"].map(used_block))), 2);
    assert_eq!([room(json!([])), room(json!(404)), room(json!(503))], [3, 3, 3]);
}

#[test]
fn a_calico_pool_gives_room_only_to_the_nodes_that_it_selects() {
    let beside_a_full_zone = |mut spec: Value| {
        spec["cidr"] = "10.9.0.0/24".into();
        let pools = [json!({"cidr": "10.8.0.0/26", "nodeSelector": "zone == 'a'"}), spec].map(calico_object);
        on_calico(&[(CALICO_V1, json!(pools), json!([used_block("10.8.0.0/26")]))])["concerns"].take()
    };
    let zone_is_full = json!(["there is no room for another node with zone == 'a'"]);
    assert_eq!(beside_a_full_zone(json!({"nodeSelector": "zone == 'b'"})), zone_is_full);
    for selector in ["zone == 'a'", "all()"] {
        assert_eq!(beside_a_full_zone(json!({"nodeSelector": selector})), json!([]));
    }
    for (field, value) in [("assignmentMode", "Manual"), ("nodeSelector", "!all()"), ("namespaceSelector", "has(x)")] {
        assert_eq!(beside_a_full_zone(json!({field: value})), json!(["the pod range has no room for another node"]));
    }
}

#[test]
fn calico_gives_nothing_from_a_barred_pool_and_takes_empty_blocks_back() {
    let with_status = |cidr: &str, status: &str| {
        let mut pool = calico_object(json!({"cidr": cidr}));
        pool["status"] = json!({"conditions": [{"type": "Allocatable", "status": status}]});
        pool
    };
    let pools = json!([with_status("10.8.0.0/24", "True"), with_status("10.8.0.0/16", "False")]);
    let dated = |cidr: &str, holder: Value| {
        calico_object(json!({"cidr": cidr, "allocations": [holder], "affinityClaimTime": "2026-01-02T03:04:05Z"}))
    };
    let undated = calico_object(json!({"cidr": "10.8.0.128/26", "allocations": [null]}));
    let blocks = json!([dated("10.8.0.0/26", json!(0)), dated("10.8.0.64/26", json!(null)), undated]);
    let found = on_calico(&[(CALICO_V3, pools, blocks)]);
    assert_eq!((&found["verdict"], &found["room_for_nodes"]), (&json!("healthy"), &json!(2)), "{found:#}");
}
