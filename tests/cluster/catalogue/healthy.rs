//! Clusters that are healthy, though many look odd.

use anyhow::ensure;
use serde_json::{Value, json};

use super::quiet::{Quiet, quiet};
use super::shapes::*;
use super::step::*;

/// `/status` of cp holds this value at this JSON pointer.
fn reports(pointer: &'static str, expected: Value) -> Step {
    Box::new(move |lab| {
        let report = lab.report("cp")?.rest;
        ensure!(
            report.pointer(pointer) == Some(&expected),
            "{pointer} is {:?}, not {expected}",
            report.pointer(pointer)
        );
        Ok(())
    })
}

/// Healthy for having looked: the checks ran, and each of these families, and no other, was probed from a pod.
fn covers(families: &'static [&'static str]) -> Step {
    Box::new(move |lab| {
        for node in lab.nodes() {
            let report = lab.report(&node)?;
            for check in ["dns", "service", "pool", "peers"] {
                ensure!(report.checks[check] == "healthy", "{check} is {} on {node}", report.checks[check]);
            }
            for family in ["ipv4", "ipv6"] {
                let mut probes = report.rest["probes"].as_array().into_iter().flatten();
                let is_probed = probes.any(|probe| probe["vantage"] == "pod" && probe["family"] == family);
                ensure!(is_probed == families.contains(&family), "{family} probed on {node}: {is_probed}");
            }
        }
        Ok(())
    })
}

const BOTH: &[&str] = &["ipv4", "ipv6"];

pub fn all() -> Vec<Quiet> {
    let bracketed = || reports("/api_url", json!("https://[fd00:96::1]:443"));
    let accept_pods = "iptables -A FORWARD -s 10.244.0.0/16 -j ACCEPT; iptables -A FORWARD -d 10.244.0.0/16 -j ACCEPT";
    let ipvs_addresses =
        "for address in 10.96.0.1/32 10.96.0.10/32 fd00:96::a/128; do ip addr add $address dev kube-ipvs0; done";
    vec![
        quiet("healthy::dual-stack-iptables").quick().confirm(covers(BOTH)),
        quiet("healthy::dual-stack-nftables-vxlan").shape(&OVERLAY).quick().confirm(covers(BOTH)),
        quiet("healthy::ipv4-nftables").shape(&IPV4_NFTABLES).quick().confirm(covers(&["ipv4"])),
        quiet("healthy::ipv6-nftables").shape(&IPV6_NFTABLES).quick().confirm(covers(&["ipv6"])).confirm(bracketed()),
        quiet("healthy::ipv6-iptables-with-the-certificate-address-spelt-out")
            .shape(&IPV6_IPTABLES)
            .quick()
            .during(reissue_certificate("IP:fd00:96:0:0:0:0:0:1", BY_THE_CLUSTER))
            // A new agent shakes hands at once.
            .during(replace_pod("cp", "agent"))
            .confirm(covers(&["ipv6"]))
            .confirm(bracketed())
            .after(restore_certificate()),
        quiet("healthy::ipv6-first").shape(&IPV6_FIRST).confirm(covers(BOTH)).confirm(bracketed()),
        quiet("healthy::ipv4-ptp-other-data-folder-domain-and-dns-service-anonymous-off")
            .shape(&UNCONVENTIONAL)
            .quick()
            .confirm(covers(&["ipv4"]))
            .confirm(reports("/pools/0/capacity", json!(253)))
            // The canary and one DNS replica.
            .confirm(reports("/pools/0/used", json!(2))),
        quiet("healthy::idle-docker0-kube-ipvs0-and-forward-drop-with-accept-rules")
            .quick()
            .during(add_docker0("cp", 0))
            // A bridge with no ports stands in where the kernel has no dummy links.
            .during(sh("cp", "ip link add kube-ipvs0 type dummy || ip link add kube-ipvs0 type bridge"))
            .during(sh("cp", ipvs_addresses))
            .during(sh("cp", format!("{accept_pods}; iptables -P FORWARD DROP")))
            .after(sh("cp", format!("iptables -P FORWARD ACCEPT; {}", accept_pods.replace("-A", "-D"))))
            .after(sh("cp", "ip link del kube-ipvs0"))
            .after(remove_docker0("cp")),
        quiet("healthy::node-local-cache").during(install_node_cache()).after(remove_node_cache()),
        quiet("healthy::kube-proxy-away-while-its-rules-work")
            .during(cluster("stop cp kube-proxy"))
            .after(cluster("start cp kube-proxy")),
        quiet("healthy::single-stack-dns-service")
            .during(kubectl(
                r#"-n kube-system patch service kube-dns -p '{"spec": {"ipFamilyPolicy": "SingleStack"}}'"#,
            ))
            .confirm(covers(BOTH))
            .after(kubectl(
                r#"-n kube-system patch service kube-dns -p '{"spec": {"ipFamilyPolicy": "PreferDualStack",
                "clusterIPs": ["10.96.0.10", "fd00:96::a"], "ipFamilies": ["IPv4", "IPv6"]}}'"#,
            )),
        quiet("healthy::air-gapped")
            .shape(&IPV4_NFTABLES)
            .during(kubectl("-n nodenet patch daemonset nodenet-agent -p '{\"spec\": {\"template\": {\"spec\": {\"nodeSelector\": {\"off\": \"yes\"}}}}}'"))
            .during(kubectl("-n nodenet wait --for delete pods -l app.kubernetes.io/component=agent --timeout 60s"))
            .during(cluster("upstream stop"))
            // An agent that remembered the upstream would rightly miss it.
            .during(Box::new(|lab| lab.nodes().iter().try_for_each(|node| lab.sh(node, "rm -f /var/lib/nodenet/state.json").map(drop))))
            .during(until("cp", format!("[[ $({} || true) != upstream.example. ]]", dig("10.96.0.10", ". NS"))))
            .during(kubectl("-n nodenet rollout undo daemonset/nodenet-agent"))
            .during(agent_answers("cp"))
            .after(cluster("upstream start")),
    ]
}
