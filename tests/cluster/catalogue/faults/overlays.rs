//! The links that the CNI makes: the pods' bridge, and the tunnels with their entries.

use super::*;

fn on_the_overlay(name: &'static str, expected: Expected, command: &str) -> Fault {
    let restore = "ip link set vxlan4 address 02:00:00:00:04:10 up; ip link set vxlan6 up
        ip addr replace fd00:244:0:10::/128 dev vxlan6 nodad";
    fault(name, expected.critical())
        .shape(&OVERLAY)
        .others(Others::MayName("cp"))
        .shell("cp", command, restore)
        .mend(cluster("rewire cp"))
}

pub fn all() -> Vec<Fault> {
    let down = || on(CP, "tunnel-down");
    let entry = || on(CP, "tunnel-entry-wrong").about("w1");
    vec![
        fault("overlays::bridge-down", on(CP, "pod-bridge-down").critical().quoting("cni0"))
            .quick()
            .others(Others::MayName("cp"))
            .shell("cp", "ip link set cni0 down", "ip link set cni0 up; ip addr replace fd00:244:0:10::1/64 dev cni0"),
        on_the_overlay("overlays::tunnel-down", down().ipv4().quoting("vxlan4"), "ip link set vxlan4 down"),
        on_the_overlay("overlays::ipv6-tunnel-down", down().ipv6().quoting("vxlan6"), "ip link set vxlan6 down"),
        on_the_overlay(
            "overlays::neighbour-entry-missing",
            entry().ipv4().quoting("no neighbour entry for 10.244.11.0"),
            "ip neigh del 10.244.11.0 dev vxlan4",
        ),
        on_the_overlay(
            "overlays::ipv6-neighbour-entry-stale",
            entry().ipv6().quoting("w1 publishes 02:00:00:00:06:11"),
            "ip neigh replace fd00:244:0:11:: lladdr 02:00:00:00:06:99 dev vxlan6 nud permanent",
        ),
        on_the_overlay(
            "overlays::ipv6-fdb-entry-missing",
            entry().ipv6().quoting("no FDB entry for 02:00:00:00:06:11"),
            "bridge fdb del 02:00:00:00:06:11 dev vxlan6",
        ),
        on_the_overlay(
            "overlays::fdb-entry-stale",
            entry().ipv4().quoting("198.51.100.99"),
            "bridge fdb replace 02:00:00:00:04:11 dev vxlan4 dst 198.51.100.99",
        )
        .quick(),
        // A new MAC costs the link its entries, which the CNI would write again.
        on_the_overlay(
            "overlays::own-tunnel-mac-changed",
            on(CP, "tunnel-entry-wrong").ipv4().quoting("this Node publishes 02:00:00:00:04:10"),
            "ip link set vxlan4 address 02:00:00:00:04:99
            for n in 11 12; do ip neigh replace 10.244.$n.0 lladdr 02:00:00:00:04:$n dev vxlan4 nud permanent; done",
        ),
        // No link of the lab computes a checksum, so a rule loses the packets that a faulty one would spoil.
        fault("overlays::translated-packets-lost-in-the-tunnel", on(CP, "tunnel-checksum-suspected").quoting("vxlan4"))
            .shape(&OVERLAY)
            .firewall("cp", "postrouting", "oifname vxlan4 ct status dnat fib saddr type local drop"),
    ]
}
