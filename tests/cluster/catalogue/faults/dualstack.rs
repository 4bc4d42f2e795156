use super::*;

const DROP_IPV6: &str = "table bridge fault { chain fault { type filter hook prerouting priority 0; \
    iifname \"cp\" ether type ip6 drop; }; }";

fn node_has_addresses(addresses: &str) -> Step {
    let path = r#"{.status.addresses[?(@.type=="InternalIP")].address}"#;
    until("cp", format!("[[ $(kubectl get node w1 -o 'jsonpath={path}') == '{addresses}' ]]"))
}

fn node_ips(name: &'static str, id: &'static str, addresses: &str) -> Fault {
    fault(name, on(W1, id).warning())
        .cause(restart_kubelet("w1", &format!("--node-ip {}", addresses.replace(' ', ","))))
        .cause(node_has_addresses(addresses))
        .mend(restart_kubelet("w1", ""))
        .mend(node_has_addresses("198.51.100.11 fd00:1::11"))
}

/// Enabling IPv6 again does not bring the addresses back.
fn ipv6_disabled(name: &'static str, interface: &str) -> Fault {
    let set = |value| format!("sysctl -w net.ipv6.conf.{interface}.disable_ipv6={value}");
    fault(name, on(CP, "ipv6-disabled").critical().quoting("disable_ipv6"))
        .others(Others::MayName("cp"))
        .shell("cp", set(1), set(0))
        .mend(sh("cp", "ip addr replace fd00:244:0:10::1/64 dev cni0 nodad"))
        .mend(cluster("rewire cp"))
}

/// The check fails, and the families' table says which one carries no traffic.
fn only_one_family_works(ipv4: bool) -> Step {
    let traffic = format!("[.families[].present.traffic] == [{ipv4}, {}]", !ipv4);
    let status = until("cp", format!("curl -s localhost:9977/status | jq -e '{traffic}'"));
    sequence([
        status,
        sh("cp", "[[ $(curl -so /dev/null -w '%{http_code}' localhost:9977/healthz/dualstack) == 503 ]]"),
    ])
}

pub fn all() -> Vec<Fault> {
    let forwarding_off = |name, expected: Expected, key| {
        fault(name, expected.critical()).others(Others::MayName("cp")).sysctl_off("cp", key)
    };
    vec![
        forwarding_off(
            "dualstack::only-ipv4-is-forwarded",
            on(CP, "ip-forwarding-off").ipv6(),
            "net.ipv6.conf.all.forwarding",
        )
        .confirm(only_one_family_works(true)),
        forwarding_off("dualstack::only-ipv6-is-forwarded", on(CP, "ip-forwarding-off").ipv4(), "net.ipv4.ip_forward")
            .confirm(only_one_family_works(false)),
        fault("dualstack::all-ipv6-dropped", on(CP, "node-isolated").critical().ipv6())
            .others(Others::MayName("cp"))
            .shell("switch", format!("nft '{DROP_IPV6}'"), "nft delete table bridge fault")
            .confirm(only_one_family_works(true)),
        ipv6_disabled("dualstack::ipv6-disabled", "all").quick(),
        ipv6_disabled("dualstack::ipv6-disabled-on-the-bridge", "cni0"),
        ipv6_disabled("dualstack::ipv6-disabled-on-the-uplink", "eth0"),
        node_ips("dualstack::one-node-ip", "node-address-family-missing", "198.51.100.11"),
        node_ips("dualstack::node-ips-swapped", "family-order-mismatch", "fd00:1::11 198.51.100.11"),
        fault("dualstack::node-with-one-range", on(W3, "pod-cidr-family-missing").warning().ipv6())
            .cause(join(&[("POD_CIDRS", "10.244.13.0/24")]))
            // A Node's ranges cannot be changed.
            .mend(sequence([leave(), join(&[])]))
            .after(leave()),
        fault("dualstack::range-dropped-from-the-config", on(CP, "pod-address-family-missing").warning().ipv6())
            .cni_config("cp", "del(.plugins[0].ipam.ranges[1])"),
        fault("dualstack::address-on-two-nodes", on(CP, "ipv6-address-duplicate").quoting("fd00:1::12"))
            .shell("cp", "ip addr add fd00:1::12/64 dev eth0", "ip addr del fd00:1::12/64 dev eth0")
            .cause(until("cp", "ip addr show dev eth0 | grep dadfailed")),
        fault("dualstack::default-route-lost", on(CP, "ipv6-default-route-lost").quoting("accept_ra"))
            .cause(sh("cp", "ip -6 route del default"))
            .mend(cluster("rewire cp")),
    ]
}
