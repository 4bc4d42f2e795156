//! The layouts in tests/layouts, written from each platform's sources and documentation.

use nodenet_core::diagnose::diagnose;
use nodenet_core::model::{Check, Cluster, Phase, Pod, Snapshot, Status};

use super::*;

const HUGE: u64 = 1 << 53;
const OWN: (&str, u64) = ("10.244.1.0/24", 253);
const OWN_IPV6: (&str, u64) = ("fd00:244:0:1::/64", HUGE);
const MICROK8S: &str = "/var/snap/microk8s/current/args/cni-network";

struct Layout {
    name: &'static str,
    conf_dir: &'static str,
    pod_cidrs: &'static [&'static str],
    /// Of the node's one pod.
    addresses: &'static [&'static str],
    bridge: Option<&'static str>,
    /// Where host-local is in use.
    leases: Option<&'static str>,
    pools: &'static [(&'static str, u64)],
}

const FLANNEL: Layout = Layout {
    name: "",
    conf_dir: "/etc/cni/net.d",
    pod_cidrs: &[OWN.0],
    addresses: &["10.244.1.2"],
    bridge: Some("cni0"),
    leases: Some("/var/lib/cni/networks/cbr0"),
    pools: &[OWN],
};
const DUAL: Layout = Layout {
    pod_cidrs: &[OWN.0, OWN_IPV6.0],
    addresses: &["10.244.1.2", "fd00:244:0:1::2"],
    pools: &[OWN, OWN_IPV6],
    ..FLANNEL
};
const OTHER_IPAM: Layout = Layout { addresses: &["192.168.77.5"], bridge: None, leases: None, pools: &[], ..FLANNEL };

const LAYOUTS: [Layout; 17] = [
    Layout { name: "kubeadm", ..DUAL },
    Layout { name: "k3s", conf_dir: "/var/lib/rancher/k3s/agent/etc/cni/net.d", ..FLANNEL },
    Layout { name: "talos", ..FLANNEL },
    Layout { name: "rke2", bridge: None, leases: Some("/var/lib/cni/networks/k8s-pod-network"), ..DUAL },
    Layout { name: "kind", bridge: None, leases: Some("/run/cni-ipam-state/kindnet"), ..FLANNEL },
    Layout {
        name: "gke",
        addresses: &["10.244.1.2", "2001:db8:0:1::2"],
        bridge: None,
        leases: Some("/var/lib/cni/networks/gke-pod-network"),
        pools: &[OWN, ("2001:db8:0:1::/112", 65_534)],
        ..FLANNEL
    },
    Layout { name: "kubenet", bridge: Some("cbr0"), leases: Some("/var/lib/cni/networks/kubenet"), ..FLANNEL },
    Layout { name: "microk8s", conf_dir: MICROK8S, pod_cidrs: &[], ..OTHER_IPAM },
    Layout {
        name: "microk8s-flannel",
        conf_dir: MICROK8S,
        pod_cidrs: &[],
        leases: Some("/var/lib/cni/networks/microk8s-flannel-network"),
        ..FLANNEL
    },
    Layout {
        name: "cri-o",
        addresses: &["10.85.0.2", "1100:200::2"],
        leases: Some("/var/lib/cni/networks/crio"),
        pools: &[("10.85.0.0/16", 65_533), ("1100:200::/24", HUGE)],
        ..FLANNEL
    },
    Layout { name: "calico", ..OTHER_IPAM },
    Layout { name: "cilium", ..OTHER_IPAM },
    Layout { name: "eks", pod_cidrs: &[], ..OTHER_IPAM },
    Layout { name: "multus", ..FLANNEL },
    Layout { name: "multus-thick", ..FLANNEL },
    Layout { name: "antrea", bridge: None, leases: Some("/run/antrea/cni/networks/antrea"), ..DUAL },
    Layout { name: "plugin-folder", leases: Some("/var/lib/cni/networks/pods"), ..FLANNEL },
];

fn copy(from: &Path, to: &Path) {
    if from.is_dir() {
        fs::create_dir_all(to).unwrap();
        from.read_dir().unwrap().map(Result::unwrap).for_each(|entry| copy(&entry.path(), &to.join(entry.file_name())));
    } else {
        fs::copy(from, to).unwrap();
    }
}

fn snapshot(layout: &Layout) -> Snapshot {
    let mut disk = Disk::new();
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/layouts").join(layout.name), disk.root.path());
    for address in layout.addresses {
        layout.leases.inspect(|folder| disk.write(&format!("{folder}/{address}"), "0123abcd\r\neth0"));
    }
    let node = disk.node.as_mut().unwrap();
    node.pod_cidrs = layout.pod_cidrs.iter().map(|cidr| cidr.parse().unwrap()).collect();
    node.max_pods = Some(110);
    disk.reader.conf_dir = layout.conf_dir.into();
    assert_eq!(disk.network().bridge.as_deref(), layout.bridge, "{}", layout.name);

    let addresses = layout.addresses.iter().map(|address| address.parse().unwrap()).collect();
    let pod = Pod { name: "shop/web".into(), addresses, phase: Phase::Running, ready: true, ..Pod::default() };
    let mut cluster = Cluster::default();
    cluster.api.service = "10.96.0.1:443".parse().ok();
    (cluster.node, cluster.pods) = (Observed::Present(disk.node.clone()), Observed::Present(vec![pod].into()));
    let mut snapshot = Snapshot { cni: disk.read(), cluster, taken: nodenet_io::clock::now(), ..Snapshot::default() };
    snapshot.history.one_shot = true;
    snapshot
}

#[test]
fn each_platform_gives_its_pools_and_no_finding() {
    for layout in &LAYOUTS {
        let report = diagnose(&snapshot(layout));
        assert_eq!(report.findings, [], "{}", layout.name);
        let pools: Vec<_> = report.pools.iter().map(|it| (it.cidr.as_str(), it.capacity, it.used, it.leaked)).collect();
        let expected: Vec<_> = layout.pools.iter().map(|&(cidr, size)| (cidr, Some(size), Some(1), Some(0))).collect();
        assert_eq!(pools, expected, "{}", layout.name);
        let status = if pools.is_empty() { Status::NotApplicable } else { Status::Healthy };
        assert_eq!(report.checks[&Check::Pool], status, "{}", layout.name);
    }
}

#[test]
fn the_wrong_config_folder_blinds_the_pool_check_and_names_the_value_to_set() {
    for mounted in [false, true] {
        let mut disk = Disk::new();
        if mounted {
            fs::create_dir_all(disk.path("/etc/cni/net.d")).unwrap();
        }
        let report = diagnose(&Snapshot { cni: disk.read(), ..snapshot(&LAYOUTS[1]) });
        let ids: Vec<&str> = report.findings.iter().map(|finding| finding.id.as_str()).collect();
        assert_eq!((report.checks[&Check::Pool], ids), (Status::Unknown, vec!["check-blind"]));
        assert!(report.notes.iter().any(|note| note.text.contains("hostPaths.cniConf")), "{:#?}", report.notes);
    }
}

#[test]
fn antrea_is_estimated_while_its_leases_are_not_mounted() {
    let report = diagnose(&snapshot(&Layout { name: "antrea", bridge: None, leases: None, ..FLANNEL }));
    assert_eq!((report.checks[&Check::Pool], &report.findings), (Status::Healthy, &Vec::new()));
    let pool = &report.pools[0];
    assert_eq!((pool.capacity, pool.used, pool.leaked, pool.estimate), (Some(253), Some(1), None, true));
    let note = report.notes.iter().find(|note| note.check == Some(Check::Pool)).unwrap();
    assert_mentions(&note.text, &["an estimate", "/var/run/antrea/cni", "hostPaths.cniData"]);
}
