//! Other platforms' programs, played by what the lab has, and settings that only some clusters use.

use serde_json::json;

use super::expectation::on;
use super::fault::{Fault, fault};
use super::look_alikes::has_probe;
use super::platforms::{says, write_service_rules};
use super::quiet::{Quiet, quiet};
use super::shapes::IPV4_NFTABLES;
use super::step::*;

/// Like Cilium's and OVN-Kubernetes's, CoreDNS's health server has one path, and gives 404 for `/livez`.
fn take_the_health_port() -> Step {
    sequence([
        sh("w3", r"printf '.:5354 {\n bind 127.0.0.1\n health 127.0.0.1:10256\n}\n' >/run/health.Corefile"),
        cluster("daemon w3 health coredns -conf /run/health.Corefile"),
        until("w3", "curl -sf 127.0.0.1:10256/health"),
        replace_pod("w3", "agent"),
        has_probe("w3", r#".kind == "kube_proxy" and .failure.reason != "refused""#),
    ])
}

/// cp's main plugin answers as the AWS VPC CNI's does, for the pods whose names start so.
fn refuse_pods(prefix: &str) -> Step {
    let refusal = json!({"code": 999, "msg": "add cmd: failed to assign an IP address to container"});
    let script = format!(
        r#"cd /run; real=$(readlink -f cni-plugins); mkdir refusing; ln -s "$real"/* refusing; rm refusing/bridge
        cat >refusing/bridge <<END
#!/bin/sh
case "\$CNI_COMMAND \$CNI_ARGS" in ADD*K8S_POD_NAME={prefix}*) echo '{refusal}'; exit 1;; esac
exec $real/bridge
END
        chmod +x refusing/bridge; mv -T cni-plugins cni-plugins.kept; ln -s refusing cni-plugins"#
    );
    sh("cp", script)
}

fn admit_pods() -> Step {
    sh("cp", "cd /run; mv -T cni-plugins.kept cni-plugins; rm -r refusing")
}

fn restart_kube_proxy(flags: &str) -> Step {
    sequence([cluster("stop cp kube-proxy"), cluster(format!("start cp kube-proxy {flags}").trim_end())])
}

fn ignore_empty_services() -> Step {
    let edit = r"s/\(kubernetes .*ip6.arpa\)/\1 {\n        ignore empty_service\n      }/";
    let apply = format!(r#"sed '{edit}' "${{KUBECONFIG%/*}}/coredns.yaml" | kubectl apply --validate=false -f -"#);
    sequence([sh("cp", apply), restart_dns()])
}

fn restart_dns() -> Step {
    let rollout = |verb| kubectl(format!("-n kube-system rollout {verb} deployment/coredns"));
    sequence([rollout("restart"), rollout("status --timeout 90s"), dns_works()])
}

pub fn healthy_set_ups() -> Vec<Quiet> {
    let is_denied = "dig @10.96.0.10 empty.default.svc.cluster.local | grep NXDOMAIN";
    vec![
        quiet("platforms::dns-ignores-empty-services")
            .shape(&IPV4_NFTABLES)
            .during(ignore_empty_services())
            .during(kubectl("create service clusterip empty --tcp 80"))
            .during(has_probe("cp", r#".kind == "dns_record" and (.name | startswith("empty."))"#))
            // Longer than a denial may last.
            .during(sh("cp", "sleep 45"))
            .confirm(sh("cp", is_denied))
            .after(sequence([kubectl("delete service empty"), restore_dns(), restart_dns()])),
        quiet("platforms::kube-proxy-metrics-on-the-ipv6-loopback")
            .shape(&IPV4_NFTABLES)
            .during(restart_kube_proxy("--metrics-bind-address [::1]:10249"))
            // An agent notices only a Service that its last list of the namespace lacked.
            .during(sh("cp", "sleep 35; kubectl create service clusterip heard --tcp 80"))
            .during(has_probe("cp", r#".kind == "kube_proxy_sync" and .family == "ipv6" and .failed == 0"#))
            .after(sequence([kubectl("delete service heard"), restart_kube_proxy("")])),
    ]
}

pub fn faults() -> Vec<Fault> {
    vec![
        fault("platforms::a-proxy-that-is-not-kube-proxy-stops", on(&["w3"], "service-rules-stale").critical())
            .shape(&IPV4_NFTABLES)
            .before(sequence([join(&[("WITHOUT", "kube-proxy")]), pod_runs("w3", "canary"), write_service_rules()]))
            .before(take_the_health_port())
            .cause(sequence([cluster("stop w3 health"), sh("w3", "nft delete table ip proxy")]))
            .confirm(says("w3", r#".findings | tostring | contains("k8s-app=kube-proxy") | not"#))
            .mend(sequence([cluster("start w3 health"), write_service_rules()]))
            .after(leave()),
        fault("platforms::one-pod-waits-for-its-interface", on(&["cp"], "pod-sandbox-failing").warning())
            .shape(&IPV4_NFTABLES)
            // The kubelet's third try, and the next look at its Events.
            .bound(75)
            .before(refuse_pods("workload"))
            .cause(start_pods("cp", 1, json!([])))
            .mend(sequence([admit_pods(), pods_run()]))
            .after(delete_pods()),
    ]
}
