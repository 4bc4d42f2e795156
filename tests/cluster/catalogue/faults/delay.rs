//! Slow paths, and the long ones that look like them.

use super::*;
use crate::catalogue::quiet::{Quiet, quiet};
use crate::catalogue::surroundings::{before_the_first_day, restart_agents};

const ZONE: &str = "topology.kubernetes.io/zone";
const PODS: &str = "--only 10.244.0.0/16 --only fd00:244::/32";

/// w2 finds the delay on its own side, and its peers on the way to w2.
fn slow_w2(name: &'static str, wire: &str, said: fn(Expected) -> Expected) -> Fault {
    fault(name, said(on(W2, "path-slow").about("")))
        .and(said(on(&["cp", "w1"], "path-slow").warning().about("w2")))
        .bound(60)
        .delay(&format!("w2 {wire}"))
}

fn put_w2_in_a_far_zone() -> Step {
    sequence([kubectl(format!("label node cp w1 {ZONE}=near")), kubectl(format!("label node w2 {ZONE}=far"))])
}

/// New agents read their peers' labels at once, and old ones only in turn.
fn remove_zones() -> Step {
    sequence([kubectl(format!("label node --all {ZONE}-")), restart_agents()])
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
        // w2 is as slow to one peer as to the other, so it has nothing to go by.
        fault("delay::slow-from-the-first-day", on(&["cp", "w1"], "path-slow").quoting("in its zone"))
            .bound(60)
            .cause(before_the_first_day(cluster("delay w2 100")))
            .mend(cluster("delay off")),
    ];
    faults.map(|fault| fault.before(all_are_near())).into()
}

pub fn look_alikes() -> Vec<Quiet> {
    let far = r#"curl -s localhost:9977/snapshot | jq -e 'any(.probes[]; .kind == "peer" and .usual_micros > 100000)'"#;
    vec![
        quiet("healthy::far-zone")
            .during(before_the_first_day(sequence([put_w2_in_a_far_zone(), cluster("delay w2 140")])))
            .during(sh("cp", "sleep 40"))
            .confirm(sh("cp", far))
            .after(sequence([cluster("delay off"), remove_zones(), all_are_near()])),
        quiet("healthy::a-few-milliseconds-more")
            .during(sequence([all_are_near(), cluster("delay w2 8"), sh("cp", "sleep 30")]))
            .after(cluster("delay off")),
    ]
}
