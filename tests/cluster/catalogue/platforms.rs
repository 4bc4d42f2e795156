//! What managed platforms and other CNIs do differently, as far as the lab can play it.

use serde_json::json;

use super::expectation::{Others, everywhere, on};
use super::fault::{Fault, fault};
use super::quiet::{Quiet, quiet};
use super::shapes::*;
use super::step::*;
use super::surroundings::before_the_first_day;

const CP: &[&str] = &["cp"];
const W3: &[&str] = &["w3"];
const DNS_PODS: &str = "kubectl -n kube-system get pods -l k8s-app=kube-dns";

/// Waits until the node's `/status` meets this jq condition.
pub fn says(node: &'static str, condition: &str) -> Step {
    until(node, format!("curl -s localhost:9977/status | jq -e '{condition}'"))
}

fn dns_service_has(spec: &str) -> Step {
    kubectl(format!(r#"-n kube-system patch service kube-dns --type merge -p '{{"spec": {spec}}}'"#))
}

/// Cluster DNS itself on the node, with its own connection to the API.
fn install_node_server() -> Step {
    let plugins =
        r#"kubernetes cluster.local in-addr.arpa {\n kubeconfig '"$KUBECONFIG"'\n }\n forward . 198.51.100.1"#;
    install_node_nameserver(&format!(r".:53 {{\n bind 169.254.20.10\n {plugins}\n}}\n"))
}

fn install_stale_cache() -> Step {
    let cluster = r"cluster.local:53 {\n bind 169.254.20.10\n forward . 10.96.0.10\n cache 5 {\n serve_stale 1h\n }\n}";
    install_node_nameserver(&format!(r"{cluster}\n.:53 {{\n bind 169.254.20.10\n forward . 198.51.100.1\n}}\n"))
}

/// Stands in for a Service proxy that is not kube-proxy, on w3.
pub fn write_service_rules() -> Step {
    let script = format!(
        r#"dns=$({DNS_PODS} -o jsonpath={{.items[0].status.podIP}})
        service=$(kubectl -n nodenet get service nodenet-canary -o jsonpath={{.spec.clusterIP}})
        canary=$(kubectl get {} -o jsonpath={{.items[0].status.podIP}})
        nft -f - <<END
table ip proxy {{
  chain services {{
    ip daddr 10.96.0.1 tcp dport 443 dnat to 198.51.100.10:6443
    ip daddr 10.96.0.10 dnat to $dns
    ip daddr $service dnat to $canary
  }}
  chain in {{ type nat hook prerouting priority dstnat; jump services; }}
  chain own {{ type nat hook output priority -100; jump services; }}
  chain out {{ type nat hook postrouting priority srcnat; ip saddr $canary ip daddr $canary masquerade; }}
}}
END"#,
        own_pod("w3", "canary")
    );
    sh("w3", script)
}

pub fn healthy_set_ups() -> Vec<Quiet> {
    let fargate = json!({"eks.amazonaws.com/compute-type": "fargate", "kubernetes.io/os": "linux"});
    let virtual_node = json!({"type": "virtual-kubelet", "kubernetes.io/os": "linux"});
    let add_node = |name: &str, labels| {
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}});
        Box::new(move |lab: &crate::harness::Lab| lab.apply(&node.to_string())) as Step
    };
    let only_udp =
        r#"nft "table inet groups { chain f { type filter hook forward priority 0; udp dport 9978 drop; }; }""#;
    let replicas_probed = r#"[.probes[] | select(.probe == "dns_replica") | .node] | unique"#;
    vec![
        quiet("platforms::routed-pods-with-no-bridge")
            .shape(&ROUTED)
            .confirm(says("w1", r#".checks.dns == "healthy" and .checks.peers == "healthy""#))
            .confirm(sh("w1", "! ip link show cni0; ip route | grep -E '^10.244.11.[0-9]+ dev pod'")),
        quiet("platforms::mesh-port-open-only-for-tcp")
            .during(before_the_first_day(sh("switch", only_udp)))
            .confirm(says("cp", r#".notes | tostring | contains("allow UDP 9978")"#))
            .after(sh("switch", "nft delete table inet groups")),
        quiet("platforms::nodes-that-run-no-daemonsets")
            .during(sequence([add_node("fargate-1", fargate), add_node("virtual-1", virtual_node)]))
            .confirm(sh("cp", "[[ $(kubectl -n nodenet get pods --no-headers | wc -l) == 6 ]]"))
            .after(kubectl("delete node fargate-1 virtual-1")),
        quiet("platforms::dns-prefers-the-same-zone")
            .during(kubectl("label node cp w1 topology.kubernetes.io/zone=a"))
            .during(kubectl("label node w2 topology.kubernetes.io/zone=b"))
            .during(dns_service_has(r#"{"trafficDistribution": "PreferClose"}"#))
            .confirm(says("cp", &format!(r#"{replicas_probed} == ["w1"]"#)))
            .confirm(says("w2", &format!(r#"{replicas_probed} == ["w2"]"#)))
            .after(dns_service_has(r#"{"trafficDistribution": null}"#))
            .after(kubectl("label node cp w1 w2 topology.kubernetes.io/zone-")),
    ]
}

pub fn faults() -> Vec<Fault> {
    let host_only = "dns-host-unreachable";
    let replicas = format!("$({DNS_PODS} -o 'jsonpath={{.items[*].status.podIP}}' | tr ' ' ,)");
    let only_from_pods = format!("ip saddr 198.51.100.0/24 ip daddr {{ {replicas} }} drop");
    let scale_dns_to_zero = || kubectl("-n kube-system scale deployment/coredns --replicas 0");
    let routed = |name, expected| fault(name, expected).shape(&ROUTED).others(Others::MayName("cp"));
    vec![
        fault("platforms::only-the-host-lacks-dns", on(CP, host_only).warning()).quick().firewall(
            "cp",
            "output",
            "ct original ip daddr 10.96.0.10 reject",
        ),
        fault("platforms::dns-pods-admit-only-pods", everywhere(host_only).warning().quoting("NetworkPolicy"))
            .before(dns_settles())
            .firewall("switch", "forward", &only_from_pods),
        fault("platforms::dns-kept-on-the-node", on(CP, "dns-no-local-endpoint").critical().quoting("w1, w2"))
            .before(dns_settles())
            .cause(dns_service_has(r#"{"internalTrafficPolicy": "Local"}"#))
            .mend(dns_service_has(r#"{"internalTrafficPolicy": "Cluster"}"#)),
        fault("platforms::no-dns-behind-a-stale-cache", on(CP, "dns-no-endpoints").warning().quoting("remembers"))
            .shape(&ONE_NODE)
            .bound(30)
            .before(sequence([install_stale_cache(), probed("dns_search")]))
            .cause(scale_dns_to_zero())
            .mend(restore_dns())
            .after(remove_node_cache()),
        fault("platforms::dns-on-the-node-stops", on(CP, "dns-node-cache-down").critical().quoting("no DNS Service"))
            .shape(&ONE_NODE)
            // It must be healthy beside an empty Service, and with none.
            .before(sequence([install_node_server(), scale_dns_to_zero(), probed("dns_uncached"), healthy()]))
            .before(kubectl("-n kube-system delete service kube-dns"))
            .cause(cluster("stop cp node-cache"))
            .mend(cluster("start cp node-cache"))
            .after(sequence([restore_dns(), remove_node_cache()])),
        fault("platforms::another-service-proxy-loses-its-rules", on(W3, "service-rules-stale").critical())
            .shape(&IPV4_NFTABLES)
            .before(sequence([join(&[("WITHOUT", "kube-proxy")]), pod_runs("w3", "canary"), write_service_rules()]))
            .cause(sh("w3", "nft delete table ip proxy"))
            .mend(write_service_rules())
            .after(leave()),
        routed("platforms::routed-pods-forwarding-off", on(CP, "ip-forwarding-off").critical().ipv4())
            .sysctl_off("cp", "net.ipv4.ip_forward"),
        routed("platforms::routed-pods-forward-dropped", on(CP, "forward-blocked").critical())
            .firewall("cp", "forward", "drop"),
        routed("platforms::routed-pod-loses-its-own-route", on(CP, "pod-route-missing").critical().about("cp"))
            .cause(sh("cp", "ip route | grep ' dev pod' >/run/route; ip route del $(</run/route)"))
            .mend(sh("cp", "ip route add $(</run/route)")),
        fault("platforms::route-to-the-bridge-deleted", on(CP, "pod-route-missing").critical().about("cp"))
            .shape(&IPV4_NFTABLES)
            .others(Others::MayName("cp"))
            .shell("cp", "ip route del 10.244.10.0/24", "ip route add 10.244.10.0/24 dev cni0 src 10.244.10.1"),
        routed("platforms::routed-pods-route-deleted", on(CP, "pod-route-missing").critical().about("w1"))
            .cause(sh("cp", "ip route del 10.244.11.0/24"))
            .mend(cluster("rewire cp")),
    ]
}
