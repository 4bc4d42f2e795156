//! Healthy set-ups that look like the faults in `faults/resolvers.rs` and `faults/workloads.rs`.

use super::quiet::{Quiet, quiet};
use super::step::*;
use super::surroundings::*;

/// Waits until the node's snapshot holds a probe that meets this jq condition, so that quiet means something.
pub fn has_probe(node: &'static str, condition: &str) -> Step {
    until(node, format!("curl -s localhost:9977/snapshot | jq -e 'any(.probes[]; {condition})'"))
}

pub fn all() -> Vec<Quiet> {
    let masquerade = "iptables -t nat -A POSTROUTING -s 10.244.10.0/24 ! -d 10.244.0.0/16 -j MASQUERADE";
    vec![
        quiet("healthy::pods-masqueraded-and-not-routed")
            .during(sequence([sh("cp", masquerade), sh("switch", "ip route del 10.244.10.0/24"), sh("cp", "sleep 10")]))
            .confirm(probed("node_resolver"))
            .after(sh("switch", "ip route replace 10.244.10.0/24 via 198.51.100.10"))
            .after(sh("cp", masquerade.replace("-A", "-D"))),
        quiet("healthy::node-resolver-silent-for-host-and-pods")
            .during(nodes_resolve_with("198.51.100.99"))
            .during(has_probe("cp", r#".kind == "node_resolver" and .vantage == "host" and .failed > 0"#))
            .after(nodes_resolve_with("198.51.100.1")),
        quiet("healthy::loopback-resolver-that-dns-is-not-given")
            .during(sequence([nodes_resolve_with("127.0.0.53"), restart_agents()]))
            .after(sequence([nodes_resolve_with("198.51.100.1"), restart_agents()])),
        quiet("healthy::search-domain-of-its-own-zone")
            .during(sequence([search_domain_answers("NXDOMAIN"), probed("dns_wildcard")]))
            .after(cluster("upstream start")),
        quiet("healthy::service-created-and-deleted")
            // An agent can only tell that a Service is new once it has listed the namespace without it.
            .during(until("cp", "curl -s localhost:9977/snapshot | jq -e .cluster.newest_service"))
            .during(kubectl("create service clusterip passing --tcp 80"))
            .during(has_probe("cp", r#".kind == "dns_record" and (.name | startswith("passing."))"#))
            .during(has_probe("cp", r#".kind == "kube_proxy_sync" and .failed == 0"#))
            .during(kubectl("delete service passing"))
            // A new canary is asked everything again, while the agent may still hold the Service for the newest.
            .during(replace_pod("cp", "canary"))
            .during(sh("cp", "sleep 40")),
        quiet("healthy::host-port-that-works")
            .during(open_host_port(true, 8080))
            .confirm(has_probe("w1", r#".kind == "host_port" and .family == "ipv6" and .failed == 0"#))
            .after(close_host_port()),
        quiet("healthy::host-port-that-nothing-listens-behind")
            .during(open_host_port(true, 9090))
            .confirm(has_probe("w1", r#".kind == "container_port" and .failed > 0"#))
            .after(close_host_port()),
        quiet("churn::kube-proxy-slow-to-restart").during(sequence([
            cluster("stop cp kube-proxy"),
            sh("cp", "sleep 25"),
            cluster("start cp kube-proxy"),
        ])),
    ]
}
