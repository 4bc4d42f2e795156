use super::*;

fn route_to_w1(name: &'static str, command: &str, family: fn(Expected) -> Expected) -> Fault {
    fault(name, family(on(CP, "pod-route-missing").critical().about("w1")))
        .others(Others::MayName("cp"))
        .cause(sh("cp", command))
        .mend(cluster("rewire cp"))
}

fn small_switch_port(name: &'static str) -> Fault {
    fault(name, on(W2, "mtu-blackhole").critical()).others(Others::MayName("w2")).shell(
        "switch",
        "ip link set w2 mtu 1400",
        "ip link set w2 mtu 1500",
    )
}

fn cut_off(name: &'static str) -> Fault {
    fault(name, on(W2, "node-isolated").critical())
        .others(Others::MustName("w2"))
        .after(kubectl("wait --for condition=Ready node/w2 --timeout 90s"))
        .after(dns_settles())
}

pub fn all() -> Vec<Fault> {
    let between_workers = "ip saddr { 198.51.100.11, 198.51.100.12 } ip daddr { 198.51.100.11, 198.51.100.12 } drop; \
        ip6 saddr { fd00:1::11, fd00:1::12 } ip6 daddr { fd00:1::11, fd00:1::12 } meta l4proto { tcp, udp } drop";
    let a_tenth = "numgen random mod 100 < 10 drop";
    vec![
        route_to_w1("peers::route-deleted", "ip route del 10.244.11.0/24", Expected::ipv4).quick(),
        route_to_w1("peers::ipv6-route-deleted", "ip route del fd00:244:0:11::/64", Expected::ipv6),
        route_to_w1("peers::blackhole-route", "ip route replace blackhole 10.244.11.0/24", Expected::ipv4),
        route_to_w1("peers::vxlan-route-deleted", "ip route del 10.244.11.0/24", Expected::ipv4).shape(&OVERLAY),
        fault("peers::vxlan-port-blocked-on-one-node", on(W2, "peer-pods-unreachable").critical().quoting("8472"))
            .shape(&OVERLAY)
            .quick()
            .others(Others::MustName("w2"))
            .firewall("w2", "input", "udp dport 8472 drop"),
        fault("peers::vxlan-port-blocked-everywhere", everywhere("peer-pods-unreachable").critical())
            .shape(&OVERLAY)
            .firewall("switch", "forward", "udp dport 8472 drop"),
        fault("peers::dns-node-drops-forwarded-packets", on(W1, "forward-blocked").critical())
            .others(Others::MustName("w1"))
            .firewall("w1", "forward", "drop"),
        fault("peers::dns-node-stops-forwarding", on(W1, "ip-forwarding-off").critical().ipv4())
            .quick()
            .others(Others::MustName("w1"))
            .sysctl_off("w1", "net.ipv4.ip_forward"),
        fault("peers::one-pair-of-nodes-dropped", on(W1, "peer-node-unreachable").warning().about("w2"))
            .and(on(W2, "peer-node-unreachable").warning().about("w1"))
            // A node that has died stays Ready for nearly a minute.
            .bound(75)
            .firewall("switch", "forward", between_workers),
        cut_off("peers::switch-port-down").quick().shell("switch", "ip link set w2 down", "ip link set w2 up"),
        cut_off("peers::switch-port-on-the-wrong-network").shape(&OVERLAY).shell(
            "switch",
            "ip link set w2 nomaster",
            "ip link set w2 master br0",
        ),
        small_switch_port("peers::small-mtu").quick(),
        small_switch_port("peers::small-mtu-under-vxlan").shape(&OVERLAY),
        fault("peers::uplink-mtu-lowered", on(CP, "uplink-mtu-lowered").quoting("from 1500 to 1400"))
            .others(Others::MayName("cp"))
            .shell("cp", "ip link set eth0 mtu 1400", "ip link set eth0 mtu 1500"),
        fault("peers::a-tenth-of-packets-dropped", on(CP, "packet-loss").warning())
            .bound(90)
            .others(Others::MayName("cp"))
            .firewall("cp", "prerouting", &format!("iifname eth0 {a_tenth}")),
    ]
}
