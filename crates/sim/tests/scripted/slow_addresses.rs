//! Pods that wait for an address while nothing is wrong with the node.

use super::*;

const BY_AWS: &str = "add cmd: failed to assign an IP address to container";
const BY_CILIUM: &str = "unable to allocate IP via local cilium agent: no IPs currently available on the node";

/// What is found once each of these pods has been refused so often.
fn found(pods: &[&str], error: &str, count: u32) -> Vec<(String, Severity)> {
    let mut agent = Scripted::running();
    pods.iter().for_each(|pod| refuse_pod(&mut agent, pod, error, count));
    agent.after(30).findings.into_iter().map(|finding| (finding.id, finding.severity)).collect()
}

#[test]
fn a_pod_that_waits_for_its_own_interface_does_not_fail_the_node() {
    let warning = [("pod-sandbox-failing".to_owned(), Severity::Warning)];
    assert_eq!(found(&["team/db"], BY_AWS, 20), []);
    assert_eq!(found(&["default/db"], BY_AWS, 20), warning);
    assert_eq!(found(&["team/db", "shop/db"], BY_AWS, 20), warning);
}

#[test]
fn a_burst_is_refused_twice_before_anything_is_said() {
    for error in [BY_AWS, BY_CILIUM, "all CIDR ranges are exhausted"] {
        assert_eq!(found(&["kube-system/a", "team/b", "shop/c"], error, 2), [], "{error}");
    }
    assert_eq!(found(&["team/b", "shop/c"], BY_CILIUM, 3), [("cni-not-ready".to_owned(), Severity::Critical)]);
}

#[test]
fn the_canary_asks_for_nothing_special_so_its_refusal_is_the_nodes() {
    let mut agent = Scripted::running();
    refuse_pod(&mut agent, "team/db", BY_AWS, 3);
    refuse_pod(&mut agent, "nodenet/canary-new", BY_AWS, 3);
    present(&mut agent.sources().cluster.pods).last_mut().unwrap().canary = true;
    assert_eq!(sole_finding(agent.after(30)), ("cni-not-ready".into(), Severity::Critical));
}
