//! Slow paths, and the long ones that look like them.

use super::*;
use crate::catalogue::quiet::{Quiet, quiet};

const ZONE: &str = "topology.kubernetes.io/zone";
const PODS: &str = "--only 10.244.0.0/16 --only fd00:244::/32";

/// w2 finds the delay on its own side, and its peers on the way to w2.
fn slow_w2(name: &'static str, wire: &str, said: fn(Expected) -> Expected) -> Fault {
    fault(name, said(on(W2, "path-slow").about("")))
        .and(said(on(&["cp", "w1"], "path-slow").warning().about("w2")))
        .bound(60)
        .delay(&format!("w2 {wire}"))
}

/// Waits until the agents that probe w2 have seen its label.
fn put_w2_in_zone(zone: &str) -> Step {
    let seen = format!(
        r#"curl -s localhost:9977/snapshot | jq -e 'any(.cluster.peers[][]; .node.name == "w2" and .node.zone == "{zone}")'"#
    );
    sequence([
        kubectl(format!("label --overwrite node cp w1 {ZONE}=near")),
        kubectl(format!("label --overwrite node w2 {ZONE}={zone}")),
        until("cp", &seen),
        until("w1", &seen),
    ])
}

fn remove_zones() -> Step {
    kubectl(format!("label node --all {ZONE}-"))
}

/// Waits until every node has a usual time for each of its peers, and all of them are short.
fn all_are_near() -> Step {
    let script = r#"curl -s localhost:9977/snapshot | jq -e 'all(.probes[] | select(.kind == "peer"); (.usual_micros // 1e9) < 5000)'"#;
    sequence(["cp", "w1", "w2"].map(|node| until(node, script)))
}

pub fn all() -> Vec<Fault> {
    let faults = [
        slow_w2("delay::slow-link", "300", |it| it.warning().quoting("is usual.")),
        slow_w2("delay::slow-under-vxlan", "60", Expected::warning).shape(&OVERLAY),
        slow_w2("delay::only-ipv4", "100 --only 0.0.0.0/0", |it| it.ipv4().quoting("only in IPv4")),
        slow_w2("delay::only-ipv6", "100 --only ::/0", |it| it.ipv6().quoting("only in IPv6")),
        slow_w2("delay::only-pods", &format!("100 {PODS}"), |it| it.quoting("only between pods")),
        slow_w2("delay::jitter", "120 --share 0.5", Expected::warning),
        slow_w2("delay::past-the-timeout", "1500", |it| it.quoting("take 1.5 s")),
    ];
    faults.map(|fault| fault.before(all_are_near())).into()
}

pub fn look_alikes() -> Vec<Quiet> {
    let far = r#"curl -s localhost:9977/snapshot | jq -e 'any(.probes[]; .kind == "peer" and .usual_micros > 100000)'"#;
    vec![
        quiet("healthy::far-zone")
            .during(sequence([put_w2_in_zone("far"), cluster("delay w2 140"), sh("cp", "sleep 45")]))
            .confirm(sh("cp", far))
            .after(sequence([cluster("delay off"), remove_zones(), all_are_near()])),
        quiet("healthy::a-few-milliseconds-more")
            .during(sequence([all_are_near(), cluster("delay w2 8"), sh("cp", "sleep 30")]))
            .after(cluster("delay off")),
    ]
}
