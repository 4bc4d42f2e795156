//! The faults that are mended by a runbook's own commands, taken from its "Fix it" section.

use std::fs;

use anyhow::{Context, Result};

use crate::harness::Lab;

pub struct Repair {
    /// The faults' names.
    faults: &'static [&'static str],
    pub runbook: &'static str,
    /// Text that picks the shell block.
    block: &'static str,
    node: &'static str,
    /// Sets what the runbook tells its reader to set.
    variables: &'static str,
    /// Takes back what the fault's own mending would leave behind.
    undo: &'static str,
    /// It takes the fault away altogether, so that the fault's own mending would fail.
    pub is_complete: bool,
}

const fn repair(
    faults: &'static [&'static str],
    runbook: &'static str,
    block: &'static str,
    node: &'static str,
    variables: &'static str,
) -> Repair {
    Repair { faults, runbook, block, node, variables, undo: "", is_complete: false }
}

impl Repair {
    const fn undo(self, undo: &'static str) -> Self {
        Self { undo, ..self }
    }

    const fn complete(self) -> Self {
        Self { is_complete: true, ..self }
    }

    pub fn of(fault: &str) -> Option<&'static Self> {
        REPAIRS.iter().find(|repair| repair.faults.contains(&fault))
    }

    fn commands(&self) -> Result<String> {
        let text = fs::read_to_string(format!("{}/docs/runbooks/{}.md", env!("CARGO_MANIFEST_DIR"), self.runbook))?;
        let fix = text.split("\n## ").find(|section| section.starts_with("Fix it")).unwrap_or_default();
        let mut blocks = fix.split("```sh\n").skip(1).filter_map(|block| block.split("```").next());
        let block = blocks.find(|block| block.contains(self.block));
        block.map(str::to_owned).with_context(|| format!("{} has no repair with {:?}", self.runbook, self.block))
    }

    pub fn run(&self, lab: &Lab) -> Result<()> {
        lab.sh(self.node, &format!("{}\n{}", self.variables, self.commands()?)).map(drop)
    }

    pub fn take_back(&self, lab: &Lab) -> Result<()> {
        lab.sh(self.node, self.undo).map(drop)
    }
}

/// A fault that is renamed, or a block that is reworded, must not drop a repair in silence.
pub fn check(faults: &[&str]) -> Result<()> {
    for repair in REPAIRS {
        repair.commands()?;
        for name in repair.faults {
            anyhow::ensure!(faults.contains(name), "{} repairs {name}, which is no fault", repair.runbook);
        }
    }
    Ok(())
}

const fn forwarding(faults: &'static [&'static str], key: &'static str) -> Repair {
    repair(faults, "ip-forwarding-off", "sysctl", "cp", key)
}

const fn route_to_w1(faults: &'static [&'static str], variables: &'static str) -> Repair {
    repair(faults, "pod-route-missing", "ip route", "cp", variables)
}

const REPLICA_ON_W1: &str = "POD=$(kubectl -n kube-system get pods -l k8s-app=kube-dns \
    --field-selector spec.nodeName=w1 -o jsonpath={.items[0].metadata.name})";
const CANARY_ON_CP: &str = "NS=nodenet POD=$(kubectl -n nodenet get pods -l app.kubernetes.io/component=canary \
    --field-selector spec.nodeName=cp -o jsonpath={.items[0].metadata.name})";
const DOOR: &str = "POD_NS=default POD=$(kubectl get pods -l app=door -o jsonpath={.items[0].metadata.name})";

const REPAIRS: &[Repair] = &[
    repair(&["peers::uplink-mtu-lowered"], "uplink-mtu-lowered", "ip link set", "cp", "LINK=eth0 MTU=1500"),
    repair(&["dns::scaled-to-zero"], "dns-no-endpoints", "scale", "cp", ""),
    repair(&["dns::wrong-address"], "dns-wrong-answer", "rollout", "cp", "")
        .undo("kubectl -n kube-system rollout status deployment/coredns --timeout 90s")
        .complete(),
    repair(&["dns::replica-rejected"], "dns-replica-failing", "delete", "cp", REPLICA_ON_W1),
    forwarding(&["service::forwarding-off"], "KEY=net.ipv4.ip_forward"),
    forwarding(&["service::forwarding-off-for-ipv6"], "KEY=net.ipv6.conf.all.forwarding"),
    forwarding(&["service::forwarding-off-on-the-bridge"], "KEY=net.ipv4.conf.cni0.forwarding"),
    repair(&["service::forward-policy-drop"], "forward-blocked", "FORWARD", "cp", "POD_RANGE=10.244.0.0/16")
        .undo("iptables -D FORWARD -s 10.244.0.0/16 -j ACCEPT; iptables -D FORWARD -d 10.244.0.0/16 -j ACCEPT"),
    repair(
        &["service::bridge-netfilter-off", "service::bridge-netfilter-off-for-ipv6"],
        "bridge-netfilter-off",
        "sysctl",
        "w1",
        "",
    ),
    repair(&["service::one-node-not-masqueraded"], "pod-egress-failing", "MASQUERADE", "cp", "POD_RANGE=10.244.0.0/16")
        .undo("iptables -t nat -D POSTROUTING -s 10.244.0.0/16 ! -d 10.244.0.0/16 -j MASQUERADE"),
    repair(&["dns::replicas-cut-off-from-the-api"], "dns-records-stale", "rollout", "cp", ""),
    repair(&["dns::forwards-to-itself-and-exits"], "dns-forward-loop", "rollout", "cp", "RESOLVER=198.51.100.1"),
    repair(&["service::host-port-rules-flushed"], "host-port-failing", "delete", "cp", DOOR).complete(),
    repair(&["service::hairpin-off"], "hairpin-off", "hairpin on", "cp", "BRIDGE=cni0"),
    repair(
        &["service::default-route-deleted"],
        "service-route-missing",
        "ip route",
        "cp",
        "SERVICE_RANGE=10.96.0.0/16 UPLINK=eth0",
    )
    .undo("ip route del 10.96.0.0/16"),
    repair(&["pool::leaked"], "pool-leaked", "flock", "cp", "LEASES=/var/lib/cni/networks/lab")
        .undo("rm -r /var/lib/cni/networks/lab.leaked.*"),
    repair(
        &["pool::bridge-readdressed"],
        "pool-cidr-mismatch",
        "ip address",
        "cp",
        "BRIDGE=cni0 WRONG=10.244.99.1/24 RIGHT=10.244.10.1/24",
    )
    .complete(),
    repair(
        &["pool::broken-cni-config-sorts-first"],
        "cni-not-ready",
        "mv",
        "cp",
        "FILE=/etc/cni/net.d/05-broken.conflist",
    )
    .undo("rm /etc/cni/net.d/05-broken.conflist.off")
    .complete(),
    repair(&["pool::lease-deleted"], "pod-address-duplicate", "delete", "cp", CANARY_ON_CP)
        .undo("rm -r /run/leases")
        .complete(),
    repair(
        &["dualstack::address-on-two-nodes"],
        "ipv6-address-duplicate",
        "address del",
        "cp",
        "ADDRESS=fd00:1::12/64 INTERFACE=eth0",
    )
    .complete(),
    repair(
        &["dualstack::default-route-lost"],
        "ipv6-default-route-lost",
        "route add",
        "cp",
        "GATEWAY=fd00:1::1 UPLINK=eth0",
    ),
    route_to_w1(
        &["peers::route-deleted", "peers::blackhole-route"],
        "POD_RANGE=10.244.11.0/24 PEER_ADDRESS=198.51.100.11",
    ),
    route_to_w1(&["peers::ipv6-route-deleted"], "POD_RANGE=fd00:244:0:11::/64 PEER_ADDRESS=fd00:1::11"),
    repair(&["peers::small-mtu"], "mtu-blackhole", "mtu", "switch", "LINK=w2 MTU=1500"),
    repair(&["routing::vpn-table"], "route-diverted", "rule add", "w1", "FAMILY=4 PRIORITY=5200 RANGE=10.244.0.0/16")
        .undo("ip rule del pref 5200"),
    repair(
        &["routing::vpn-table-for-ipv6"],
        "route-diverted",
        "rule add",
        "w1",
        "FAMILY=6 PRIORITY=5200 RANGE=fd00:244::/56",
    )
    .undo("ip -6 rule del pref 5200"),
    repair(
        &["routing::node-address-taken"],
        "node-address-duplicate",
        "address del",
        "switch",
        "ADDRESS=198.51.100.11/32 INTERFACE=br0",
    )
    .complete(),
    repair(&["routing::strict-rp-filter"], "rp-filter-drops", "sysctl", "w1", "LINK=eth1"),
    repair(&["routing::input-rejects-pods"], "forward-blocked", "INPUT", "cp", "POD_RANGE=10.244.0.0/16 PORT=6443")
        .undo("iptables -D INPUT -s 10.244.0.0/16 -p tcp --dport 6443 -j ACCEPT"),
    repair(
        &["overlays::bridge-down"],
        "pod-bridge-down",
        "link set",
        "cp",
        "BRIDGE=cni0 GATEWAYS='10.244.10.1/24 fd00:244:0:10::1/64'",
    ),
    repair(
        &["overlays::neighbour-entry-missing", "overlays::fdb-entry-stale"],
        "tunnel-entry-wrong",
        "fdb replace",
        "cp",
        "TUNNEL=vxlan4 NEXT_HOP=10.244.11.0 MAC=02:00:00:00:04:11 PEER_ADDRESS=198.51.100.11",
    ),
    repair(
        &["next-pod::podmans-config-sorts-first"],
        "cni-config-changed",
        "mv",
        "cp",
        "FILE=/etc/cni/net.d/05-stray.conflist",
    ),
    repair(
        &["next-pod::one-pods-bandwidth-typo"],
        "pod-sandbox-failing",
        "delete pod",
        "cp",
        "NS=default POD=workload",
    ),
];
