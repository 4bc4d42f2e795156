//! An overlay through wireguard-go.

use crate::catalogue::churn::everything_in_turn;
use crate::catalogue::expectation::{Expected, Others, everywhere, on};
use crate::catalogue::fault::{Fault, fault};
use crate::catalogue::quiet::{Quiet, quiet};
use crate::catalogue::reading::{advises, command_shows, marks, nobody_mentions};
use crate::catalogue::shapes::WIREGUARD;
use crate::catalogue::step::*;

const CP: &[&str] = &["cp"];
const W1: &[&str] = &["w1"];
const W2: &[&str] = &["w2"];

/// The public key that cp has for w1.
const KEY_OF_W1: &str = "$(wg show wg0 endpoints | grep -F 198.51.100.11: | cut -f1)";

const PROGRAM: &str = "Find the program behind wg0";
const SETTINGS: &str = "key, port and allowed ranges";
const PORT: &str = "the port of the tunnel's program";

fn over_wireguard(name: &'static str, expected: Expected) -> Fault {
    fault(name, expected).shape(&WIREGUARD).confirm(nobody_mentions(&["bridge", "vxlan", "fdb", "cloud", "session"]))
}

fn unreachable(nodes: &'static [&'static str], peer: &'static str) -> Expected {
    on(nodes, "peer-pods-unreachable").about(peer).quoting("the way there is wg0")
}

/// The node reaches no other through its tunnel.
fn cut_off(name: &'static str, node: &'static [&'static str]) -> Fault {
    over_wireguard(name, unreachable(node, "").critical())
        .others(Others::MayName(node[0]))
        .confirm(sequence([marks(node[0], &["wg0"]), advises(node[0], &[PROGRAM, SETTINGS, PORT])]))
        .confirm(command_shows(node[0], 0, "wireguard-go"))
}

/// Neither cp nor w1 can tell which of the two has the wrong setting.
fn wrong_for_w1(name: &'static str, narrow: fn(Expected) -> Expected, script: String) -> Fault {
    over_wireguard(name, narrow(unreachable(CP, "w1")))
        .and(narrow(unreachable(W1, "cp")))
        .cause(sh("cp", script))
        .confirm(marks("cp", &["wg0", "forwarding on w1"]))
        .confirm(advises("cp", &["w1's own agent", PROGRAM, SETTINGS, PORT]))
        .mend(cluster("connect"))
}

/// The canary's link, and the node's links up to these. The canary is never the largest, or it would be told of a limit.
fn set_mtu(node: &'static str, links: &str, mtu: u32) -> Step {
    let canary = r#"nsenter -n -t "$(pgrep -of '^/nodenet canary')" ip link set eth0 mtu"#;
    let on_the_node =
        format!("for link in $(ls /sys/class/net/cni0/brif) {links}; do ip link set $link mtu {mtu}; done");
    sh(node, format!("{canary} 1420; {on_the_node}; {canary} {mtu}"))
}

fn set_every_mtu(mtu: u32) -> Step {
    sequence(["cp", "w1", "w2"].map(|node| set_mtu(node, "cni0 wg0", mtu)))
}

pub fn faults() -> Vec<Fault> {
    let too_large = "icmp type destination-unreachable icmp code frag-needed drop; icmpv6 type packet-too-big drop";
    let ranges = "10.244.11.0/24,fd00:244:0:11::/64,198.51.100.11,fd00:1::11";
    vec![
        cut_off("wireguard::own-key-changed", CP)
            .cause(sh("cp", "wg set wg0 private-key <(wg genkey)"))
            .mend(cluster("connect")),
        wrong_for_w1(
            "wireguard::wrong-key-for-a-peer",
            |both_families| both_families,
            format!(
                "wg set wg0 peer {KEY_OF_W1} remove peer $(wg genkey | wg pubkey) endpoint 198.51.100.11:51820 allowed-ips {ranges}"
            ),
        ),
        wrong_for_w1(
            "wireguard::wrong-allowed-range",
            Expected::ipv4,
            format!("wg set wg0 peer {KEY_OF_W1} allowed-ips {}", ranges.replace("244.11", "244.99")),
        ),
        cut_off("wireguard::port-blocked", W2).firewall(
            "switch",
            "forward",
            "ip daddr 198.51.100.12 udp dport 51820 drop",
        ),
        cut_off("wireguard::program-frozen", CP)
            .cause(cluster("signal cp wireguard STOP"))
            .mend(cluster("signal cp wireguard CONT")),
        over_wireguard("wireguard::program-dies", on(CP, "tunnel-down").critical().quoting("wg0 is gone"))
            .others(Others::MayName("cp"))
            .cause(cluster("stop cp wireguard"))
            .confirm(advises("cp", &["the node's links", "CNI pod", "a service of the node"]))
            .mend(sequence([cluster("start cp wireguard"), cluster("connect")])),
        // The outer packets are split, which works until the network drops fragments, as many clouds do.
        over_wireguard(
            "wireguard::mtu-ignores-the-overhead",
            everywhere("mtu-blackhole").critical().quoting("headers"),
        )
        .bound(30)
        .before(set_every_mtu(1500))
        .firewall("switch", "forward", "ip frag-off and 0x3fff != 0 drop")
        .sparing_the_probes()
        .confirm(marks("cp", &["wg0"]))
        .confirm(advises("cp", &["read the links' MTUs", "MTU of wg0 and of pods set to 1440", "Recreate the pods"]))
        .after(set_every_mtu(1420)),
        over_wireguard("wireguard::pods-mtu-above-the-tunnels", on(CP, "mtu-blackhole").critical().quoting("no ICMP"))
            .bound(30)
            .firewall("cp", "output", too_large)
            .sparing_the_probes()
            .cause(set_mtu("cp", "cni0", 1500))
            .confirm(marks("cp", &["wg0"]))
            .confirm(advises("cp", &["read the links' MTUs", "Lower the CNI's MTU to 1420"]))
            .mend(set_mtu("cp", "cni0", 1420)),
    ]
}

pub fn healthy_set_ups() -> Vec<Quiet> {
    let whole_range = |verb| sh("cp", format!("ip addr {verb} 10.244.10.0/16 dev wg0 noprefixroute"));
    vec![
        quiet("wireguard::outer-packets-fragmented")
            .shape(&WIREGUARD)
            .during(sequence([set_every_mtu(1500), sh("cp", "sleep 15")]))
            .after(set_every_mtu(1420)),
        quiet("wireguard::link-addressed-in-the-whole-pod-range")
            .shape(&WIREGUARD)
            .during(whole_range("add"))
            .after(whole_range("del")),
        quiet("wireguard::ten-minutes-of-everything").shape(&WIREGUARD).during(everything_in_turn()),
    ]
}
