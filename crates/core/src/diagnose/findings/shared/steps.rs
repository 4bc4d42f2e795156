//! Next steps and commands that several findings give.

use std::fmt::Display;

use crate::diagnose::findings::prelude::*;

pub fn read_sysctl(key: &str) -> NextStep {
    step("On the node, read the setting.").command(format!("sysctl {}", shell_word(key)))
}

pub fn set_sysctl(key: &str, wrong: i64, right: i64) -> NextStep {
    step(format!("If it is {wrong}, set it to {right}.")).command(format!("sysctl -w {}={right}", shell_word(key)))
}

pub fn list_bridges() -> NextStep {
    step("Look at the node's bridges.").command("ip -brief address show type bridge")
}

pub fn list_policies() -> NextStep {
    step("Look for a NetworkPolicy that stops it.").command("kubectl get networkpolicy -A")
}

pub fn ask_node(node: &str) -> NextStep {
    step(format!("See what {node}'s own agent finds.")).command(format!("nodenet cluster --node {}", shell_word(node)))
}

pub fn read_cni_log(view: &View) -> NextStep {
    step("Find this node's CNI pod, and read its log.").command(pods_on_node(view))
}

pub fn find_kube_proxy() -> NextStep {
    step("Look at kube-proxy's pods.")
        .command("kubectl -n kube-system get daemonset,pods -o wide -l k8s-app=kube-proxy")
}

pub fn read_kube_proxy_log(view: &View) -> NextStep {
    step(format!("Read the lines of the kube-proxy pod on {}.", view.node))
        .command("kubectl -n kube-system logs -l k8s-app=kube-proxy --prefix --tail 20")
}

pub fn pods_on_node(view: &View) -> String {
    format!("kubectl get pods -A -o wide --field-selector spec.nodeName={}", shell_word(&view.node))
}

pub fn dig_made_up_name(domain: &str) -> String {
    format!("dig {}", shell_word(format!("no-such-name.{domain}")))
}

pub fn read_certificate(server: impl Display) -> String {
    let server = shell_word(server);
    format!("openssl s_client -connect {server} </dev/null | openssl x509 -noout -issuer -dates -ext subjectAltName")
}

/// The label selector of one of the chart's DaemonSets.
pub fn own_component(name: &str) -> String {
    format!("app.kubernetes.io/name=nodenet,app.kubernetes.io/component={name}")
}

pub fn iptables(family: Family) -> &'static str {
    if family == Family::Ipv4 { "iptables" } else { "ip6tables" }
}
