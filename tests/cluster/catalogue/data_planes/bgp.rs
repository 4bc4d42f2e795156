//! Routed pods, whose routes BIRD learns over BGP.

use crate::catalogue::churn::everything_in_turn;
use crate::catalogue::expectation::{Expected, Others, on};
use crate::catalogue::fault::{Fault, fault};
use crate::catalogue::quiet::{Quiet, quiet};
use crate::catalogue::reading::{advises, command_shows, marks, nobody_mentions};
use crate::catalogue::shapes::BGP;
use crate::catalogue::step::*;

const CP: &[&str] = &["cp"];
const W1: &[&str] = &["w1"];
const WORKERS: &[&str] = &["w1", "w2"];

const SESSION_ADVICE: &[&str] = &["Compare the route", "sessions are up", "TCP port 179", "check the filters"];
const OWN_POD_ADVICE: &[&str] = &["List the routes", "CNI pod", "find that pod"];

fn unrouted(nodes: &'static [&'static str], to: &'static str) -> Expected {
    on(nodes, "pod-route-missing").about(to)
}

fn over_bgp(name: &'static str, expected: Expected) -> Fault {
    fault(name, expected).shape(&BGP).confirm(nobody_mentions(&["bridge", "cni0", "vxlan", "tunnel", "cloud"]))
}

/// Edits cp's BIRD config with sed.
fn misconfigured(name: &'static str, expected: Expected, edit: &str) -> Fault {
    over_bgp(name, expected)
        .cause(sh("cp", format!(r#"sed -i '{edit}' "${{KUBECONFIG%/*}}/cp/bird.conf"; birdc configure"#)))
        .mend(cluster("connect"))
}

/// The IPv4 route of a node's pod that kubectl selects with these options.
fn own_route_lost(name: &'static str, expected: Expected, node: &'static str, pod: &str) -> Fault {
    let address = format!("$(kubectl get {pod} -o 'jsonpath={{.items[0].status.podIP}}')");
    over_bgp(name, expected.ipv4().quoting("finds a blackhole route"))
        .cause(sh(node, format!("ip route show {address} >/run/route; ip route del $(</run/route)")))
        .confirm(advises(node, OWN_POD_ADVICE))
        .confirm(command_shows(node, 0, "blackhole 10.244."))
        .mend(sh(node, "ip route add $(</run/route)"))
}

pub fn faults() -> Vec<Fault> {
    let suffers = |from| on(CP, "peer-pods-unreachable").ipv4().about(from);
    let replica = "pods -n kube-system -l k8s-app=kube-dns --field-selector spec.nodeName=w1";
    vec![
        over_bgp("bgp::session-down", unrouted(CP, "w1").critical().ipv4())
            .and(unrouted(W1, "cp").critical().ipv4())
            .shell("cp", "birdc disable w1_4", "birdc enable w1_4")
            .confirm(sequence([marks("cp", &["route"]), marks("w1", &["route"])]))
            .confirm(sequence([advises("cp", SESSION_ADVICE), advises("w1", SESSION_ADVICE)]))
            .confirm(command_shows("cp", 1, "198.51.100.12")),
        over_bgp("bgp::every-session-of-a-node-down", unrouted(CP, "").critical().quoting("w1, w2"))
            .and(unrouted(WORKERS, "cp").critical())
            .shell("cp", r#"birdc disable '"w*"'"#, r#"birdc enable '"w*"'"#)
            .confirm(sequence([marks("cp", &["route"]), advises("cp", SESSION_ADVICE)])),
        misconfigured(
            "bgp::route-not-accepted",
            unrouted(CP, "w1").critical().ipv6(),
            "s|ipv6 { import all|ipv6 { import where net != fd00:244:0:11::/64|",
        )
        .others(Others::MayName("cp"))
        .confirm(sequence([marks("cp", &["route"]), advises("cp", SESSION_ADVICE)])),
        misconfigured(
            "bgp::route-not-announced",
            unrouted(WORKERS, "cp").critical().ipv4(),
            r#"s|export where proto = "own4"|export none|"#,
        )
        .and(suffers("w1"))
        .and(suffers("w2"))
        .confirm(sequence([marks("w1", &["route"]), advises("w1", SESSION_ADVICE)])),
        // As when a block has moved to another node, and its old owner has not let go.
        misconfigured(
            "bgp::blackhole-for-another-nodes-range",
            unrouted(CP, "w1").critical().ipv4().quoting("finds a blackhole route"),
            "$a protocol static moved { ipv4; route 10.244.11.0/24 blackhole; }",
        )
        .others(Others::MayName("cp"))
        .confirm(marks("cp", &["route"]))
        .confirm(advises("cp", &["List the routes", "find what wrote it", "sessions", "port 179", "filters"]))
        .confirm(command_shows("cp", 0, "blackhole 10.244.11.0/24 proto bird")),
        own_route_lost(
            "bgp::blackhole-takes-the-canary",
            unrouted(CP, "cp").critical(),
            "cp",
            &own_pod("cp", "canary"),
        )
        .others(Others::MayName("cp"))
        .confirm(marks("cp", &["route"])),
        // The others may see the replica fail before it is taken out of the Service.
        own_route_lost("bgp::blackhole-takes-a-dns-replica", unrouted(W1, "w1").warning(), "w1", replica)
            .before(dns_settles())
            .bound(20)
            .others(Others::MayName("w1"))
            .confirm(command_shows("w1", 2, "coredns"))
            .after(dns_settles()),
    ]
}

pub fn healthy_set_ups() -> Vec<Quiet> {
    let away =
        sequence([cluster("stop w1 bird"), sh("w1", "sleep 15"), cluster("start w1 bird -R"), cluster("connect")]);
    vec![
        quiet("bgp::graceful-restart")
            .shape(&BGP)
            .during(away)
            .confirm(sh("cp", "ip route | grep 'blackhole 10.244.10.0/24 proto bird'; ! ip link show cni0")),
        quiet("bgp::ten-minutes-of-everything").shape(&BGP).during(everything_in_turn()),
    ]
}
