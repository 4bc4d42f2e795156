//! Full links and dropped packets, and the busy nodes that look like them.

use serde_json::{Value, json};

use super::expectation::{Expected, Others, on};
use super::fault::{Fault, fault};
use super::quiet::{Quiet, quiet};
use super::shapes::{OVERLAY, ROUTED};
use super::step::*;
use super::surroundings::{add_plugins, remove_portmap};

const W2: &[&str] = &["w2"];
const POD: &str = "default/bulk";
const POD_ADDRESS: &str = "$(kubectl get pod bulk -o 'jsonpath={.status.podIP}')";
/// Port 19 sends without end, and port 9 takes whatever comes.
const SOURCE: &str = "nc -ll -p 19 -e cat /dev/zero";
const SINK: &str = "nc -ll -p 9 -e sh -c 'cat >/dev/null'";

fn start_bulk_pod(node: &str, annotations: Value) -> Step {
    let container = json!({"name": "bulk", "image": "localhost/busybox:lab", "command": ["sh", "-c", format!("{SOURCE} & {SINK}")]});
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": "bulk", "labels": {"app": "workload"}, "annotations": annotations},
        "spec": {"nodeName": node, "terminationGracePeriodSeconds": 0, "containers": [container]},
    });
    sequence([Box::new(move |lab| lab.apply(&pod.to_string())), pods_run()])
}

/// Eight connections from cp's namespaces, where whatever is left ends with the lab.
fn flows(each: String) -> Step {
    let script = format!("for _ in {{1..8}}; do timeout 240 {each} 2>/dev/null & echo $! >>/run/flows; done");
    sh("cp", script)
}

fn pull_from(address: &str) -> Step {
    flows(format!("cat </dev/tcp/{address}/19 >/dev/null"))
}

fn push_to(address: &str) -> Step {
    flows(format!("cat /dev/zero >/dev/tcp/{address}/9"))
}

fn stop_flows() -> Step {
    sh("cp", "[[ ! -e /run/flows ]] || { xargs kill </run/flows || true; rm /run/flows; }")
}

fn tbf(link: &str, rate: &str, latency: &str) -> String {
    format!("tc qdisc add dev {link} root tbf rate {rate} burst 32k latency {latency}")
}

fn congested(quote: &'static str) -> Expected {
    on(W2, "link-congested").quoting(quote)
}

/// The limit alone must be quiet. Mending ends only the load, since a load without the limit would take a whole CPU.
fn limited(
    name: &'static str,
    expected: Expected,
    place: &'static str,
    limit: String,
    undo: &str,
    load: Step,
) -> Fault {
    fault(name, expected)
        .bound(60)
        .others(Others::MayName("w2"))
        .before(start_bulk_pod("w2", json!({})))
        .before(sh(place, limit))
        .cause(load)
        .mend(stop_flows())
        .after(sh(place, undo))
        .after(delete_pods())
}

fn upload(name: &'static str, expected: Expected, limit: String) -> Fault {
    limited(name, expected, "w2", limit, "tc qdisc del dev eth0 root", pull_from(POD_ADDRESS))
}

/// w2's pod is named on the node, and to nobody else.
fn hides_the_pod() -> Step {
    let shown = "curl -sf 198.51.100.12:9977/status 198.51.100.12:9977/snapshot";
    sh("cp", format!(r#"shown=$({shown}); [[ $shown == *"pod default/hidden-"* && $shown != *bulk* ]]"#))
}

/// A classic BPF program: it draws a random number, and drops the packet if that is in the lowest tenth.
fn drop_a_tenth(way: &str) -> String {
    let program = "4,32 0 0 4294963256,37 1 0 429496729,6 0 0 2,6 0 0 0";
    format!("tc qdisc add dev eth0 clsact; tc filter add dev eth0 {way} bpf da bytecode '{program}'")
}

pub fn faults() -> Vec<Fault> {
    let ten_megabits = || tbf("eth0", "10mbit", "50ms");
    let htb = |queue: &str| {
        format!(
            "tc qdisc add dev eth0 root handle 1: htb default 1
            tc class add dev eth0 parent 1: classid 1:1 htb rate 10mbit; tc qdisc add dev eth0 parent 1:1 {queue}"
        )
    };
    let by_an_ifb = format!(
        "ip link add shaper up type ifb; {}; tc qdisc add dev eth0 ingress
        tc filter add dev eth0 ingress protocol all u32 match u32 0 0 action mirred egress redirect dev shaper",
        tbf("shaper", "10mbit", "80ms")
    );
    let filtered = |name, way| {
        fault(name, on(W2, "node-drops-packets").warning().quoting("tc filter"))
            .bound(60)
            .others(Others::MayName("w2"))
            .shell("w2", drop_a_tenth(way), "tc qdisc del dev eth0 clsact")
    };
    vec![
        upload("traffic::pod-fills-the-uplink", congested(POD).warning(), ten_megabits())
            .others(Others::MustName("w2"))
            .confirm(hides_the_pod()),
        limited(
            "traffic::pod-fills-the-uplink-over-ipv6",
            congested(POD),
            "w2",
            ten_megabits(),
            "tc qdisc del dev eth0 root",
            pull_from("$(kubectl get pod bulk -o 'jsonpath={.status.podIPs[1].ip}')"),
        ),
        upload("traffic::pod-fills-the-uplink-beneath-a-tunnel", congested(POD), ten_megabits()).shape(&OVERLAY),
        upload("traffic::routed-pod-fills-the-uplink", congested(POD), ten_megabits()).shape(&ROUTED),
        upload("traffic::pod-swamps-a-thin-uplink", congested(POD), tbf("eth0", "1mbit", "100ms")),
        upload("traffic::pod-fills-an-htb-class", congested("htb"), htb("bfifo limit 100k")),
        upload("traffic::pod-swamps-a-short-queue", congested(POD), htb("pfifo limit 12")),
        limited(
            "traffic::host-process-fills-the-uplink",
            congested("from the node itself"),
            "w2",
            ten_megabits(),
            "tc qdisc del dev eth0 root",
            pull_from("198.51.100.12"),
        )
        .before(cluster(format!("daemon w2 source busybox {SOURCE}")))
        .after(cluster("stop w2 source")),
        limited(
            "traffic::download-fills-an-ifb",
            congested("default/bulk receives"),
            "w2",
            by_an_ifb,
            "tc qdisc del dev eth0 ingress; ip link del shaper",
            push_to(POD_ADDRESS),
        ),
        limited(
            "traffic::download-fills-the-switch-port",
            congested("default/bulk receives"),
            "switch",
            tbf("w2", "10mbit", "80ms"),
            "tc qdisc del dev w2 root",
            push_to(POD_ADDRESS),
        ),
        filtered("traffic::filter-drops-a-tenth-on-the-way-in", "ingress"),
        filtered("traffic::filter-drops-a-tenth-on-the-way-out", "egress").shape(&OVERLAY),
    ]
}

/// Waits until the node's latest sample meets this jq condition, and then for longer than a finding needs.
fn shows(node: &'static str, condition: &str) -> Step {
    let script = format!("curl -s localhost:9977/snapshot | jq -e '.host.traffic.present[-1] | {condition}'");
    sequence([until(node, script), sh(node, "sleep 30")])
}

pub fn healthy_set_ups() -> Vec<Quiet> {
    let own_class = format!(
        "tc qdisc add dev eth0 root handle 1: htb default 1
        tc class add dev eth0 parent 1: classid 1:1 htb rate 1gbit quantum 1514
        tc class add dev eth0 parent 1: classid 1:2 htb rate 10mbit; tc qdisc add dev eth0 parent 1:2 bfifo limit 100k
        tc filter add dev eth0 parent 1: protocol ip u32 match ip src {POD_ADDRESS} flowid 1:2"
    );
    // This program drops what is for port 9, as a CNI's drops what a policy denies.
    let unwanted = "tc qdisc add dev eth0 clsact
        tc filter add dev eth0 ingress protocol ip bpf da bytecode '4,40 0 0 36,21 0 1 9,6 0 0 2,6 0 0 0'";
    vec![
        quiet("healthy::busy-link-with-room-to-spare")
            .during(add_plugins(r#"[{type: "bandwidth", capabilities: {bandwidth: true}}]"#))
            .during(start_bulk_pod(
                "w1",
                json!({"kubernetes.io/egress-bandwidth": "20M", "kubernetes.io/ingress-bandwidth": "20M"}),
            ))
            .during(sequence([pull_from(POD_ADDRESS), push_to(POD_ADDRESS)]))
            // The plugin lets some hundred megabytes through before its limit holds.
            .during(sh("w1", "sleep 15"))
            .during(sh("w1", "tc qdisc add dev eth0 root tbf rate 100mbit burst 256k latency 50ms"))
            .during(shows("w1", "any(.links[]; .sent.bytes > 5e6 and .sent.bytes < 2e7)"))
            .after(stop_flows())
            .after(sh("w1", "tc qdisc del dev eth0 root"))
            .after(delete_pods())
            .after(remove_portmap()),
        quiet("healthy::pod-fills-a-class-of-its-own")
            .during(sequence([start_bulk_pod("w2", json!({})), sh("w2", own_class), pull_from(POD_ADDRESS)]))
            .during(shows("w2", "any(.links[]; .counters.queue_drops > 0 and .queue.backlog > 20000)"))
            .after(stop_flows())
            .after(sh("w2", "tc qdisc del dev eth0 root"))
            .after(delete_pods()),
        quiet("healthy::filter-drops-what-nobody-wants")
            .during(sh("w2", unwanted))
            .during(flows("bash -c 'while sleep 0.2; do echo >/dev/udp/198.51.100.12/9; done' >/dev/null".into()))
            .during(shows("w2", "any(.links[]; .counters.filter_drops > 50)"))
            .after(stop_flows())
            .after(sh("w2", "tc qdisc del dev eth0 clsact")),
    ]
}
