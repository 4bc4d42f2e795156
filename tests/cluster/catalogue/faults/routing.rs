//! Routes that are there and not taken, and addresses or ranges that two machines have.

use super::*;

const CLAIM_PID: &str = r#""${KUBECONFIG%/*}/claim.pid""#;

/// A VPN's rule comes before the main table, and its table spares only the nodes' network.
fn vpn(name: &'static str, family: u8, narrow: fn(Expected) -> Expected) -> Fault {
    fault(name, narrow(on(W1, "route-diverted").critical().quoting("tailscale0")))
        .others(Others::MayName("w1"))
        .cause(add_vpn("w1", family, ""))
        .mend(remove_vpn("w1", family))
}

fn joins_with(name: &'static str, expected: Expected, variables: &'static [(&'static str, &'static str)]) -> Fault {
    fault(name, expected.about("w2,w3"))
        .cause(sequence([join(variables), pod_runs("w3", "canary")]))
        // The clock would otherwise start before the others have chosen w3 as a peer.
        .bound(30)
        .mend(leave())
}

fn trust_neighbours_for(milliseconds: u32) -> Step {
    let script =
        format!("for ip in ipv4 ipv6; do sysctl -w net.$ip.neigh.eth0.base_reachable_time_ms={milliseconds}; done");
    sequence(["cp", "w2"].map(|node| sh(node, script.clone())))
}

/// The switch takes w1's address, and runs `announce` in the background for two minutes at most.
fn address_taken(name: &'static str, narrow: fn(Expected) -> Expected, address: &str, announce: &str) -> Fault {
    let announcing = format!("echo \\$\\$ >{CLAIM_PID}; for _ in {{1..120}}; do {announce}; sleep 1; done");
    let routes =
        "ip route replace 10.244.11.0/24 via 198.51.100.11; ip route replace fd00:244:0:11::/64 via fd00:1::11";
    fault(name, narrow(on(&["cp", "w2"], "node-address-duplicate").critical().about("w1")))
        .others(Others::MaySay(&["node-isolated", "peer-pods-unreachable", "apiserver-unreachable", "packet-loss"]))
        // Neighbours would otherwise keep the wrong MAC for up to 45 s after the mending.
        .before(trust_neighbours_for(4000))
        .after(trust_neighbours_for(30_000))
        .cause(sh("switch", format!("ip addr add {address} dev br0 nodad 2>/dev/null")))
        .cause(sh("switch", format!(r#"setsid -f bash -c "{announcing}" </dev/null &>/dev/null"#)))
        .mend(sh("switch", format!("ip addr del {address} dev br0")))
        .after(sh("switch", format!("kill $(<{CLAIM_PID}) || true; {routes}")))
        .after(dns_settles())
}

pub fn all() -> Vec<Fault> {
    let arp = "busybox arping -q -U -c 1 -w 0 -I br0 -s 198.51.100.11 198.51.100.11";
    // A solicitation tells its receiver the sender's MAC.
    let ndp = "ip -6 neigh flush dev br0; for n in 10 12; do ping -c 1 -W 0.1 -I fd00:1::11 fd00:1::\\$n; done";
    let duplicate = || everywhere("pod-cidr-duplicate");
    vec![
        vpn("routing::vpn-table", 4, Expected::ipv4),
        vpn("routing::vpn-table-for-ipv6", 6, Expected::ipv6),
        fault(
            "routing::a-rule-discards-what-pods-send",
            on(CP, "route-diverted").critical().ipv4().quoting("iif cni0"),
        )
        .others(Others::MayName("cp"))
        .shell("cp", "ip rule add pref 900 iif cni0 to 10.0.0.0/8 blackhole", "ip rule del pref 900"),
        fault(
            "routing::a-table-discards-one-nodes-ipv6-pods",
            on(CP, "route-diverted").critical().ipv6().quoting("table 7"),
        )
        .others(Others::MayName("cp"))
        .shell(
            "cp",
            "ip route add blackhole fd00:244:0:12::/64 table 7; ip -6 rule add pref 700 lookup 7",
            "ip -6 rule del pref 700; ip -6 route flush table 7",
        ),
        // No other machine has answered, so none must be blamed.
        fault("routing::static-neighbour-entry-wrong", on(CP, "peer-node-unreachable").ipv6().about("w1"))
            .others(Others::MayName("cp"))
            .shell(
                "cp",
                "ip neigh replace fd00:1::11 lladdr 02:00:00:00:00:99 dev eth0 nud permanent",
                "ip neigh del fd00:1::11 dev eth0",
            ),
        joins_with("routing::same-pod-cidr", duplicate(), &[("POD_CIDRS", "10.244.12.0/24,fd00:244:0:12::/64")]),
        joins_with(
            "routing::ipv6-pod-cidr-inside-another",
            duplicate().ipv6(),
            &[("POD_CIDRS", "10.244.13.0/24,fd00:244:0:12:8000::/80")],
        ),
        address_taken("routing::node-address-taken", Expected::ipv4, "198.51.100.11/32", arp),
        address_taken("routing::ipv6-node-address-taken", Expected::ipv6, "fd00:1::11/128", ndp),
        fault("routing::strict-rp-filter", on(W1, "rp-filter-drops").critical().ipv4().quoting("eth1"))
            .others(Others::MayName("w1"))
            .before(add_second_link())
            .shell("w1", "sysctl -w net.ipv4.conf.all.rp_filter=1", "sysctl -w net.ipv4.conf.all.rp_filter=0")
            .after(remove_second_link()),
        fault("routing::input-rejects-pods", on(CP, "forward-blocked").critical().ipv4().quoting("INPUT"))
            .by_rule("cp", "ip filter INPUT", "reject")
            .shell(
                "cp",
                "iptables -A INPUT -i cni0 -p tcp --syn -j REJECT --reject-with icmp-admin-prohibited",
                "iptables -D INPUT -i cni0 -p tcp --syn -j REJECT --reject-with icmp-admin-prohibited",
            ),
        fault("routing::input-rejects-pods-for-both-families", on(CP, "forward-blocked").critical().quoting("INPUT"))
            .others(Others::MayName("cp"))
            .firewall("cp", "input", "iifname cni0 meta l4proto { tcp, udp } ct state new reject"),
    ]
}

pub fn add_vpn(node: &'static str, family: u8, spared: &str) -> Step {
    let (own, lan) = if family == 4 { ("100.64.0.11/32", "198.51.100.0/24") } else { ("fd7a::11/128", "fd00:1::/64") };
    let script = format!(
        "ip link add tailscale0 arp off up type veth peer name tailscale0-far; ip link set tailscale0-far up
        ip addr add {own} dev tailscale0
        ip -{family} route add default dev tailscale0 table 52
        for range in {lan} {spared}; do ip route add throw $range table 52; done
        ip -{family} rule add pref 5270 lookup 52"
    );
    sh(node, script)
}

pub fn remove_vpn(node: &'static str, family: u8) -> Step {
    sh(node, format!("ip -{family} rule del pref 5270; ip -{family} route flush table 52; ip link del tailscale0"))
}

/// w2 sends to w1's pods over a second link, and w1 answers over the first.
pub fn add_second_link() -> Step {
    sequence([
        sh("switch", "ip link add eth1 netns $LAB-w1 type veth peer name eth1 netns $LAB-w2"),
        sh("w1", "ip addr add 203.0.113.11/24 dev eth1; ip link set eth1 up"),
        sh("w2", "ip addr add 203.0.113.12/24 dev eth1; ip link set eth1 up"),
        sh("w2", "ip route replace 10.244.11.0/24 via 203.0.113.11"),
    ])
}

pub fn remove_second_link() -> Step {
    sequence([cluster("rewire w2"), sh("w1", "ip link del eth1")])
}
