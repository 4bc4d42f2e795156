use serde_json::json;

use super::*;

fn remove_kube_proxy() -> Step {
    sequence([cluster("stop cp kube-proxy"), sh("cp", "kube-proxy --cleanup")])
}

fn start_kube_proxy(node: &'static str) -> Step {
    let has_rules = until(node, "curl -sk -m 1 https://10.96.0.1/readyz");
    sequence([cluster(format!("start {node} kube-proxy")), has_rules])
}

fn kube_proxy_removed(name: &'static str) -> Fault {
    fault(name, on(CP, "kube-proxy-down").critical()).cause(remove_kube_proxy()).mend(start_kube_proxy("cp"))
}

fn kube_proxy_frozen(name: &'static str) -> Fault {
    fault(name, on(CP, "service-rules-stale").critical()).cause(cluster("signal cp kube-proxy STOP"))
}

/// The other nodes probe cp's pods, so they notice too.
fn cuts_off_pods(name: &'static str, expected: Expected) -> Fault {
    fault(name, expected).others(Others::MustName("cp"))
}

pub fn all() -> Vec<Fault> {
    let forwarding_off = || on(CP, "ip-forwarding-off").critical();
    let blocked = || on(CP, "forward-blocked").critical();
    let proxy = json!([
        {"name": "HTTPS_PROXY", "value": "http://proxy.corp.example:3128"},
        {"name": "NO_PROXY", "value": "localhost"},
    ]);
    let hairpin = |mode| format!("echo {mode} | tee /sys/class/net/cni0/brif/*/hairpin_mode");
    vec![
        cuts_off_pods("service::forwarding-off", forwarding_off().ipv4().quoting("net.ipv4.ip_forward"))
            .quick()
            .sysctl_off("cp", "net.ipv4.ip_forward"),
        cuts_off_pods("service::forwarding-off-for-ipv6", forwarding_off().ipv6())
            .sysctl_off("cp", "net.ipv6.conf.all.forwarding"),
        cuts_off_pods("service::forwarding-off-on-the-bridge", forwarding_off().ipv4().quoting("cni0"))
            .sysctl_off("cp", "net.ipv4.conf.cni0.forwarding"),
        cuts_off_pods("service::forwarding-off-on-the-uplink", forwarding_off().ipv4().quoting("eth0"))
            .sysctl_off("cp", "net.ipv4.conf.eth0.forwarding"),
        cuts_off_pods("service::forwarding-off-with-ptp", forwarding_off().ipv4())
            .shape(&UNCONVENTIONAL)
            .sysctl_off("cp", "net.ipv4.ip_forward"),
        cuts_off_pods("service::forward-policy-drop", blocked().ipv4())
            .by_rule("cp", "ip filter FORWARD", "policy drop")
            .shell("cp", "iptables -P FORWARD DROP", "iptables -P FORWARD ACCEPT"),
        fault("service::forward-policy-drop-leaves-workers-healthy-without-the-mesh", blocked().ipv4())
            .quick()
            .before(deploy("mesh: {enabled: false}"))
            .by_rule("cp", "ip filter FORWARD", "policy drop")
            .shell("cp", "iptables -P FORWARD DROP", "iptables -P FORWARD ACCEPT"),
        cuts_off_pods("service::forward-rejected-in-another-table", blocked()).firewall("cp", "forward", "reject"),
        cuts_off_pods("service::forward-dropped-for-ipv6", blocked().ipv6())
            .by_rule("cp", "ip6 filter FORWARD", "drop")
            .shell("cp", "ip6tables -I FORWARD -j DROP", "ip6tables -D FORWARD -j DROP"),
        cuts_off_pods("service::pods-dropped-after-routing", blocked().ipv4()).firewall(
            "cp",
            "postrouting",
            "ip saddr 10.244.10.0/24 oifname eth0 drop",
        ),
        kube_proxy_removed("service::kube-proxy-removed").quick(),
        kube_proxy_removed("service::kube-proxy-removed-with-nftables").shape(&OVERLAY),
        kube_proxy_removed("service::kube-proxy-removed-then-agent-restarted")
            .cause(sequence([delete_pod("cp", "agent"), agent_answers("cp")])),
        fault("service::kube-proxy-never-started", on(W3, "kube-proxy-down").critical())
            .quick()
            .cause(join(&[("WITHOUT", "kube-proxy")]))
            .mend(start_kube_proxy("w3"))
            .after(leave()),
        kube_proxy_frozen("service::kube-proxy-frozen-while-dns-moves")
            .cause(sequence([kubectl("-n kube-system rollout restart deployment/coredns"), dns_fails()]))
            .mend(sequence([cluster("signal cp kube-proxy CONT"), dns_works()]))
            .after(dns_settles()),
        kube_proxy_frozen("service::nftables-rules-flushed")
            .shape(&OVERLAY)
            .cause(sh("cp", "nft flush chain ip kube-proxy services"))
            .mend(sequence([cluster("stop cp kube-proxy"), start_kube_proxy("cp")])),
        fault("service::default-route-deleted", on(CP, "service-route-missing").critical().ipv4())
            .cause(sh("cp", "ip route del default"))
            .mend(cluster("rewire cp")),
        fault("service::bridge-netfilter-off", on(W1, "bridge-netfilter-off").ipv4())
            .quick()
            .sysctl_off("w1", "net.bridge.bridge-nf-call-iptables"),
        fault("service::bridge-netfilter-off-for-ipv6", on(W1, "bridge-netfilter-off").ipv6())
            .sysctl_off("w1", "net.bridge.bridge-nf-call-ip6tables"),
        fault("service::hairpin-off", on(CP, "hairpin-off").warning()).shell("cp", hairpin(0), hairpin(1)),
        fault("service::host-network-in-the-service-range", on(CP, "cidr-overlap").warning().quoting("10.96.5."))
            .shell("cp", "ip addr add 10.96.5.1/24 dev eth0", "ip addr del 10.96.5.1/24 dev eth0"),
        fault("service::host-network-over-the-pod-range", on(CP, "cidr-overlap").warning()).shell(
            "cp",
            "ip addr add 10.244.200.1/16 dev eth0",
            "ip addr del 10.244.200.1/16 dev eth0",
        ),
        fault("service::pod-with-a-proxy", on(W1, "proxy-captures-cluster").warning())
            .cause(start_pods("w1", 1, proxy))
            .mend(delete_pods()),
        fault("service::udp-from-the-host-to-its-canary-dropped", on(CP, "unexplained-failure").critical().ipv4())
            // The last resort waits for the evidence that another rule might need.
            .bound(25)
            .firewall("cp", "output", "ip daddr 10.244.10.0/24 udp dport 9978 drop"),
        fault("service::canary-cannot-start", on(CP, "canary-missing").warning().quoting("ErrImageNeverPull"))
            .bound(45)
            .cause(sh("cp", format!("{IMAGES} rm $({CANARY_IMAGE})")))
            .cause(delete_pod("cp", "canary"))
            .mend(sh(
                "cp",
                format!(r#"for archive in "${{KUBECONFIG%/*}}"/images/*.tar; do {IMAGES} import "$archive"; done"#),
            ))
            .mend(replace_pod("cp", "canary")),
    ]
}

const IMAGES: &str = "ctr -n k8s.io images";
const CANARY_IMAGE: &str =
    "kubectl -n nodenet get daemonset nodenet-canary -o jsonpath={.spec.template.spec.containers[0].image}";
