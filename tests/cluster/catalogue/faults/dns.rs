use super::*;

/// Has both replicas load the Corefile that a command prints. A rollout would mix old and new for a while.
fn reload_corefile(command: &str) -> Step {
    let volume = "/var/lib/kubelet/pods/*/volumes/kubernetes.io~configmap/config";
    let reload = format!("{command} | tee {volume}/Corefile; kill -USR1 $(pidof coredns)");
    sequence([sh("w1", &reload), sh("w2", &reload)])
}

const COREFILE: &str = "kubectl -n kube-system get configmap coredns -o jsonpath={.data.Corefile}";

fn misconfigured(name: &'static str, edit: &str, quote: &'static str) -> Fault {
    fault(name, everywhere("dns-wrong-answer").critical().quoting(quote))
        // The replicas reload a moment apart.
        .on_the_way(&["dns-replica-failing"])
        .cause(reload_corefile(&format!("{COREFILE} | sed '{edit}'")))
        .cause(dns_fails())
        .mend(reload_corefile(COREFILE))
        .mend(dns_works())
}

fn kubelet_gives(name: &'static str, id: &'static str, flag: &str) -> Fault {
    fault(name, on(CP, id).critical())
        .cause(restart_kubelet("cp", flag))
        .cause(replace_pod("cp", "canary"))
        .mend(restart_kubelet("cp", ""))
        .mend(replace_pod("cp", "canary"))
}

/// Names still resolve from a pod, so neither target may fail.
fn two_nameservers(name: &'static str, servers: &str, quote: &'static str) -> Fault {
    fault(name, on(CP, "dns-nameserver-wrong").warning().quoting(quote))
        .before(deploy("targets: [upstream.example, kubernetes.default]"))
        .cause(sequence([restart_kubelet("cp", &format!("--cluster-dns={servers}")), replace_pod("cp", "canary")]))
        .mend(sequence([restart_kubelet("cp", ""), replace_pod("cp", "canary")]))
}

fn replica_blocked(name: &'static str, verdict: &str) -> Fault {
    let pod = "kubectl -n kube-system get pods -l k8s-app=kube-dns --field-selector spec.nodeName=w1";
    let address = format!("$({pod} -o jsonpath={{.items[0].status.podIP}})");
    fault(name, everywhere("dns-replica-failing").warning()).before(dns_settles()).firewall(
        "w1",
        "forward",
        &format!("ip daddr {address} {verdict}"),
    )
}

const WILDCARD_UPSTREAM: &str = r#"corp.example {
  template IN A {
    answer "{{ .Name }} 5 IN A 198.51.100.1"
  }
  template ANY ANY {
    rcode NOERROR
  }
}
"#;

fn serve_wildcard() -> Step {
    Box::new(|lab| {
        let corefile = lab.state.join("wildcard.Corefile");
        std::fs::write(&corefile, [WILDCARD_UPSTREAM, include_str!("../../../lab/upstream.Corefile")].concat())?;
        lab.cluster(&["upstream", "start", &corefile.to_string_lossy()]).map(drop)
    })
}

/// Each replica's cache hides the loss of the upstream for a time of its own, so the Service is asked often enough to
/// meet both.
fn upstream_answer_expires(question: &str) -> Step {
    until("cp", format!("[[ -z $(for _ in {{1..8}}; do {} & done | grep -v '^;') ]]", dig("10.96.0.10", question)))
}

pub fn all() -> Vec<Fault> {
    let break_corefile = r#"-n kube-system patch configmap coredns -p '{"data": {"Corefile": ".:53 {\n typo\n}\n"}}'"#;
    let delete_replicas = || kubectl("-n kube-system delete pods -l k8s-app=kube-dns --wait=false");
    let pinned_address =
        r"s/kubernetes .*/hosts {\n 10.0.0.9 kubernetes.default.svc.cluster.local\n fallthrough\n}\n&/";
    vec![
        fault("dns::service-deleted", everywhere("dns-service-missing").critical())
            .quick()
            .cause(kubectl("-n kube-system delete service kube-dns"))
            .mend(restore_dns()),
        fault("dns::never-installed", everywhere("dns-service-missing").critical())
            .cause(kubectl("-n kube-system delete service/kube-dns deployment/coredns"))
            .cause(kubectl("-n nodenet delete pods -l app.kubernetes.io/component=agent"))
            .cause(sequence([agent_answers("cp"), agent_answers("w1"), agent_answers("w2")]))
            .mend(restore_dns())
            .after(dns_settles()),
        fault("dns::scaled-to-zero", everywhere("dns-no-endpoints").critical())
            .quick()
            .cause(kubectl("-n kube-system scale deployment/coredns --replicas 0"))
            .cause(dns_fails())
            .mend(restore_dns())
            .after(dns_settles()),
        fault("dns::crash-loop", everywhere("dns-no-endpoints").critical())
            .cause(sequence([kubectl(break_corefile), delete_replicas(), dns_fails()]))
            .mend(kubectl(r#"apply --validate=false -f "${KUBECONFIG%/*}/coredns.yaml""#))
            .mend(sequence([delete_replicas(), dns_works()]))
            .after(dns_settles()),
        misconfigured("dns::no-kubernetes-plugin", "/kubernetes /d", "NXDOMAIN").quick(),
        misconfigured("dns::wrong-address", pinned_address, "10.0.0.9"),
        replica_blocked("dns::replica-dropped", "drop"),
        replica_blocked("dns::replica-rejected", "reject"),
        kubelet_gives("dns::cluster-dns-wrong", "dns-nameserver-wrong", "--cluster-dns=10.96.0.99"),
        kubelet_gives("dns::cluster-dns-empty", "dns-nameserver-wrong", "--cluster-dns="),
        two_nameservers("dns::first-nameserver-silent", "10.96.0.99,10.96.0.10", "10.96.0.99 is silent"),
        two_nameservers("dns::second-nameserver-outside", "10.96.0.10,198.51.100.1", "musl"),
        kubelet_gives("dns::other-cluster-domain", "dns-domain-mismatch", "--cluster-domain=other.example"),
        fault("dns::udp-dropped-between-nodes", everywhere("dns-port-blocked").critical()).firewall(
            "switch",
            "forward",
            "udp dport 53 drop",
        ),
        fault("dns::tcp-dropped-between-nodes", everywhere("dns-port-blocked").warning()).firewall(
            "switch",
            "forward",
            "tcp dport 53 drop",
        ),
        fault("dns::udp-rejected-on-one-node", on(CP, "dns-port-blocked").critical())
            .firewall("cp", "forward", "udp dport 53 reject")
            .firewall("cp", "output", "udp dport 53 reject"),
        fault("dns::upstream-stopped", everywhere("dns-upstream-failing").critical())
            .before(probed("dns_upstream"))
            .cause(sequence([cluster("upstream stop"), upstream_answer_expires(". NS")]))
            .mend(cluster("upstream start")),
        fault("dns::upstream-stopped-with-a-configured-name", everywhere("dns-upstream-failing").critical())
            .before(deploy("dns: {externalNames: [upstream.example]}"))
            .cause(sequence([cluster("upstream stop"), upstream_answer_expires("upstream.example")]))
            .mend(cluster("upstream start")),
        fault(
            "dns::wildcard-under-a-search-domain",
            everywhere("dns-search-hijacked").warning().quoting("corp.example"),
        )
        .cause(serve_wildcard())
        .mend(cluster("upstream start")),
        fault("dns::a-fifth-of-queries-dropped", on(CP, "dns-lossy").warning()).bound(90).firewall(
            "cp",
            "postrouting",
            "udp dport 53 numgen random mod 100 < 20 drop",
        ),
        fault("dns::node-cache-stopped", on(CP, "dns-node-cache-down").critical().quoting("169.254.20.10"))
            .before(install_node_cache())
            .cause(cluster("stop cp node-cache"))
            .mend(cluster("start cp node-cache"))
            .after(remove_node_cache()),
    ]
}
