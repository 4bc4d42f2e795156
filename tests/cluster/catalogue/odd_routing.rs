//! Healthy set-ups of routes, links and CNI configs, each as close as can be to a fault.

use super::faults::routing::{add_second_link, add_vpn, remove_second_link, remove_vpn};
use super::quiet::{Quiet, quiet};
use super::shapes::*;
use super::step::*;

/// Routing on the host: the node's address is a /32 on lo, and IPv4 routes have IPv6 next hops.
const UNNUMBERED: &str = "ip addr add 198.51.100.11/32 dev lo
    { echo addr del 198.51.100.11/24 dev eth0
      echo route replace 0.0.0.0/0 src 198.51.100.11 nexthop via inet6 fe80::1 dev eth0 nexthop via inet6 fe80::2 dev eth0
      for n in 10 12; do for range in 198.51.100.$n/32 10.244.$n.0/24; do
        echo route replace $range via inet6 fe80::ff:fe00:$n dev eth0 src 198.51.100.11
      done; done
      echo route replace ::/0 nexthop via fe80::1 dev eth0 nexthop via fe80::2 dev eth0
    } | ip -batch -";

fn set_mac(last: &str) -> Step {
    let announce = "sysctl -w net.ipv4.conf.eth0.arp_notify=1 net.ipv6.conf.eth0.ndisc_notify=1";
    sh("w1", format!("{announce}; ip link set eth0 address 02:00:00:00:00:{last}"))
}

/// Time for the agents to see a state that the next step ends.
fn two_rounds() -> Step {
    sh("cp", "sleep 12")
}

pub fn all() -> Vec<Quiet> {
    let routers = |verb| sh("switch", format!("for n in 1 2; do ip addr {verb} fe80::$n/64 dev br0 nodad; done"));
    let service_ranges =
        |verb| sh("w1", format!("for to in 10.96.0.0/16 fd00:96::/112; do ip route {verb} $to dev eth0; done"));
    let strict = |value| sh("w1", format!("sysctl -w net.ipv4.conf.all.rp_filter={value}"));
    // The first ping resolves the neighbour, since the filter would drop the strays' own ARP requests.
    let strays = "ping -q -c 1 203.0.113.11; ping -q -c 40 -i 0.3 -W 0.1 -I 198.51.100.12 203.0.113.11 || true";
    let later_config = "/etc/cni/net.d/87-podman.conflist";
    let add_portmap = format!(
        r#"cp {CNI_CONFIG} /run/kept
        jq '.name = "podman" | .plugins[0] |= (.bridge = "podman0" | .ipam.ranges = [[{{subnet: "10.88.0.0/16"}}]])' \
          /run/kept >{later_config}
        jq '.plugins += [{{type: "portmap"}}]' /run/kept >/run/first; mv /run/first /etc/cni/net.d/05-lab.conflist"#
    );
    vec![
        quiet("healthy::unnumbered")
            .during(sequence([routers("add"), sh("w1", UNNUMBERED)]))
            .after(cluster("rewire w1"))
            .after(sh("w1", "for n in 10 12; do ip route del 198.51.100.$n/32; done; ip addr del 198.51.100.11/32 dev lo"))
            .after(routers("del")),
        quiet("healthy::service-range-routed").during(service_ranges("add")).after(service_ranges("del")),
        quiet("healthy::vpn-that-spares-the-cluster")
            .during(add_vpn("w1", 4, "10.244.0.0/16"))
            .after(remove_vpn("w1", 4)),
        quiet("healthy::asymmetric-routes-with-a-loose-filter")
            .during(sequence([strict(2), add_second_link()]))
            .after(remove_second_link())
            .after(strict(0)),
        quiet("healthy::strict-filter-drops-stray-packets")
            .during(sequence([add_second_link(), cluster("rewire w2"), strict(1), sh("w2", strays)]))
            .confirm(sh("w1", "nstat --ignore --noupdate | grep IPReversePathFilter"))
            .after(strict(0))
            .after(remove_second_link()),
        quiet("healthy::uplink-fails-over-and-back").during(sequence([set_mac("a1"), two_rounds(), set_mac("11")])),
        quiet("healthy::a-new-node-inherits-a-range-and-an-address")
            .during(sequence([join(&[]), two_rounds(), leave(), join(&[])]))
            .after(leave()),
        quiet("healthy::other-configs-beside-the-active-one")
            .during(sh("cp", add_portmap))
            .after(sh("cp", format!("rm {later_config} /etc/cni/net.d/05-lab.conflist"))),
        quiet("healthy::leftover-tunnel-and-bridge-down")
            .shape(&OVERLAY)
            .during(sh("cp", "ip link add flannel.1 type vxlan id 1 dstport 4789; ip link add cbr0 type bridge"))
            .during(sh("cp", "ip addr add 10.244.10.0/32 dev flannel.1; ip neigh add 10.244.77.0 lladdr 02:00:00:00:04:77 dev vxlan4"))
            .after(sh("cp", "ip link del flannel.1; ip link del cbr0; ip neigh del 10.244.77.0 dev vxlan4")),
    ]
}
