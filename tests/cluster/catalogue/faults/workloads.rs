//! Faults that leave the cluster's old, inside traffic alone: pods' way out, host ports and new Services.

use super::*;
use crate::catalogue::surroundings::*;

/// Deletes or replaces the router's ways back to pods. No node masquerades.
fn on_the_router(verb: &str, routes: &str) -> Step {
    sh("switch", routes.split(", ").map(|route| format!("ip route {verb} {route}\n")).collect::<String>())
}

fn unrouted(name: &'static str, expected: Expected, routes: &str) -> Fault {
    let fault = fault(name, expected).before(probed("node_resolver"));
    fault.cause(on_the_router("del", routes)).mend(on_the_router("replace", routes))
}

fn host_port(name: &'static str, expected: Expected) -> Fault {
    // Each host port is probed once a minute.
    fault(name, expected.warning().quoting("default/door")).bound(75)
}

fn new_service_fails() -> Step {
    let address = "$(kubectl get service fresh -o jsonpath={.spec.clusterIP})";
    sh("cp", format!("address={address}; ! iptables-save | grep -F $address"))
}

/// kube-proxy's rules keep the probed Services working.
fn proxy_leaves_its_rules(name: &'static str, id: &'static str, quote: &'static str) -> Fault {
    fault(name, on(CP, id).warning().quoting(quote)).bound(75).before(probed("kube_proxy"))
}

pub fn all() -> Vec<Fault> {
    const ALL_NODES: &str =
        "10.244.10.0/24 via 198.51.100.10, 10.244.11.0/24 via 198.51.100.11, 10.244.12.0/24 via 198.51.100.12";
    let egress = |nodes| on(nodes, "pod-egress-failing").critical();
    let proxy_ports = r#"$(ss -Htnp 'dport = :6443' | awk '/kube-proxy/ {sub(/.*:/, "", $4); print $4}' | paste -sd,)"#;
    let restart_proxy = || sequence([cluster("stop cp kube-proxy"), cluster("start cp kube-proxy")]);
    vec![
        fault("service::never-masqueraded", egress(&[]).ipv4())
            .cause(before_the_first_day(sequence([on_the_router("del", ALL_NODES), delete_replicas(), dns_settles()])))
            .mend(on_the_router("replace", ALL_NODES)),
        unrouted("service::one-node-not-masqueraded", egress(CP).ipv4(), "10.244.10.0/24 via 198.51.100.10")
            .quick(),
        unrouted("service::ipv6-not-masqueraded", egress(CP).ipv6(), "fd00:244:0:10::/64 via fd00:1::10")
            .before(nodes_resolve_with("198.51.100.1 fd00:1::1"))
            .before(until("cp", "curl -s localhost:9977/snapshot | jq -e 'any(.probes[]; .kind == \"node_resolver\" and .family == \"ipv6\" and .failed == 0)'"))
            .after(nodes_resolve_with("198.51.100.1")),
        host_port("service::host-port-rules-flushed", on(W1, "host-port-failing").ipv4())
            .before(open_host_port(true, 8080))
            .before(until("w2", "curl -sf -m 1 198.51.100.11:8088"))
            .cause(sh("w1", "iptables -t nat -F CNI-HOSTPORT-DNAT"))
            .mend(kubectl("delete pods -l app=door"))
            // The finding goes with the old pod, which does not show that the new one's port works.
            .after(until("w2", "curl -sf -m 1 198.51.100.11:8088"))
            .after(close_host_port()),
        host_port("service::host-port-without-portmap", on(W1, "host-port-failing"))
            .cause(open_host_port(false, 8080))
            .mend(remove_door())
            .after(close_host_port()),
        proxy_leaves_its_rules("service::kube-proxy-gone-and-its-rules-left", "kube-proxy-down", "old rules")
            .cause(cluster("stop cp kube-proxy"))
            .mend(cluster("start cp kube-proxy")),
        proxy_leaves_its_rules("service::kube-proxy-frozen", "service-rules-stale", "frozen")
            .cause(cluster("signal cp kube-proxy STOP"))
            .mend(cluster("signal cp kube-proxy CONT")),
        proxy_leaves_its_rules("service::kube-proxy-cut-off-from-the-api", "service-rules-stale", "default/fresh")
            // It reconnects when its connection times out, so its new connections are dropped too.
            .before(sequence([cluster("stop cp kube-proxy"), start_proxy_in_its_own_group(), probed("kube_proxy")]))
            // An arrival is dated by the agent's last list of the namespace, which must be later than this restart.
            .before(sh("cp", "sleep 35"))
            .firewall("cp", "output", &format!("tcp dport {{ {proxy_ports} }} drop; meta skgid 4242 tcp dport 6443 drop"))
            .sparing_the_probes()
            .cause(kubectl("create service clusterip fresh --tcp 80"))
            .confirm(new_service_fails())
            .mend(restart_proxy())
            .after(kubectl("delete service fresh")),
    ]
}

/// So that a firewall rule can tell its packets from the node's others.
fn start_proxy_in_its_own_group() -> Step {
    let folder = r#""${KUBECONFIG%/*}/cp""#;
    sh(
        "cp",
        format!(
            "setsid -f setpriv --regid 4242 --clear-groups bash {folder}/kube-proxy.sh </dev/null &>>{folder}/kube-proxy.log"
        ),
    )
}
