//! Faults that test the engine more than any one finding: hiding, locating, flapping, blindness and restarts.

use std::sync::Mutex;

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use super::*;
use crate::harness::{Lab, PATIENCE, eventually};

const STRAY_CONFIG: &str = r#"{"cniVersion": "0.4.0", "name": "stray", "plugins": [{"type": "bridge", "bridge": "stray0",
    "isGateway": true, "ipam": {"type": "host-local", "ranges": [[{"subnet": "10.77.0.0/24"}]]}}]}"#;

/// One pod keeps an address from a CNI config that has since been removed.
fn leave_a_stray_pod() -> Step {
    let file = "/etc/cni/net.d/05-stray.conflist";
    let is_in_use = until("w1", "curl -s localhost:9977/snapshot | grep -q 05-stray");
    let is_gone = until("w1", "! curl -s localhost:9977/snapshot | jq .cni | grep -q 05-stray");
    let write = sh("w1", format!("echo '{STRAY_CONFIG}' >{file}"));
    sequence([write, is_in_use, start_pods("w1", 1, json!([])), pods_run(), sh("w1", format!("rm {file}")), is_gone])
}

fn outage_behind_a_warning(name: &'static str) -> Fault {
    fault(name, on(W1, "forward-blocked").critical())
        .and(on(W1, "pod-address-family-missing").warning())
        .others(Others::MustName("w1"))
        .cause(leave_a_stray_pod())
        .firewall("w1", "forward", "ct state new drop")
        .confirm(first_finding("w1", |finding| finding["id"] == "forward-blocked"))
        .mend(sequence([delete_pods(), sh("w1", "ip link del stray0")]))
}

fn first_finding(node: &'static str, holds: fn(&Value) -> bool) -> Step {
    Box::new(move |lab| {
        let finding = status(lab, node)?["findings"][0].take();
        ensure!(holds(&finding), "the first finding of {node} is {finding:#}");
        Ok(())
    })
}

fn status(lab: &Lab, node: &str) -> anyhow::Result<Value> {
    Ok(serde_json::from_str(&lab.get(node, "/status")?.1)?)
}

fn marks(finding: &Value, hop: &str, state: &str) -> bool {
    finding["path"].as_array().is_some_and(|path| path.iter().any(|one| one["hop"] == hop && one["state"] == state))
}

/// What a host firewall does by default, for these packets, with the kubelet's port opened.
fn host_firewall(
    name: &'static str,
    node: &'static [&'static str],
    packets: &str,
    expected: fn(Expected) -> Expected,
) -> Fault {
    let spared = "ct state established,related accept; iif lo accept; meta l4proto { icmp, icmpv6 } accept";
    fault(name, expected(on(node, "forward-blocked").critical()))
        .others(Others::MustName(node[0]))
        .before(dns_settles())
        .firewall(node[0], "input", &format!("{spared}; tcp dport 10250 accept; {packets} drop"))
        .firewall(node[0], "forward", &format!("ct state established,related accept; {packets} drop"))
        .confirm(first_finding(node[0], |finding| marks(finding, "firewall", "suspect")))
        .confirm(first_finding("cp", |finding| {
            finding["id"] == "peer-node-unreachable" && marks(finding, "network", "suspect")
        }))
}

fn replace_agents() -> Step {
    let delete = kubectl("-n nodenet delete pods -l app.kubernetes.io/component=agent");
    sequence([delete, pod_runs("cp", "agent"), pod_runs("w1", "agent"), pod_runs("w2", "agent")])
}

fn restart_in_upstream_outage() -> Fault {
    static SINCE: Mutex<Value> = Mutex::new(Value::Null);
    let note_since: Step = Box::new(|lab| {
        eventually("the outage is named and saved", PATIENCE, || {
            for node in lab.nodes() {
                lab.sh(&node, "grep -q '\"id\":\"dns-upstream-failing\"' /var/lib/nodenet/state.json")?;
            }
            *SINCE.lock().unwrap() = status(lab, "cp")?["findings"][0].get("since").context("no finding")?.clone();
            Ok(())
        })
    });
    fault("engine::restart-in-an-upstream-outage", everywhere("dns-upstream-failing").critical())
        .before(probed("dns_upstream"))
        .cause(sequence([cluster("upstream stop"), note_since, replace_agents()]))
        .confirm(first_finding("cp", |finding| finding["since"] == *SINCE.lock().unwrap()))
        .mend(cluster("upstream start"))
}

/// Asks a new agent as fast as it answers, from its first moment until it names the fault.
fn replace_agent_and_never_see_it_healthy(node: &'static str) -> Step {
    let watch = r#"for _ in {1..1000}; do
          verdict=$(curl -s -m 1 localhost:9977/status | jq -r .verdict) || true
          [[ $verdict != healthy ]] || exit 1
          [[ $verdict != failing ]] || exit 0
          sleep 0.05
        done; exit 1"#;
    let forget = sh(node, "rm -f /var/lib/nodenet/state.json");
    sequence([
        until(node, "! curl -fs localhost:9977/healthz"),
        until(node, "grep -q '\"open\":true' /var/lib/nodenet/state.json"),
        forget,
        delete_pod(node, "agent"),
        sh(node, watch),
    ])
}

fn flapping() -> Fault {
    let flap = "echo $$ >/run/flapping; for _ in {1..20}; do for state in 0 1; do sysctl -qw net.ipv4.ip_forward=$state; sleep 3; done; done";
    let count_events = "kubectl get events --field-selector involvedObject.name=w1 | grep -c ip-forwarding-off";
    fault("engine::forwarding-flaps", on(W1, "ip-forwarding-off").critical().ipv4().quoting("flaps"))
        // It takes a second outage to flap, and 20 s without one to close.
        .bound(20)
        .others(Others::MayName("w1"))
        .before(kubectl("delete events --field-selector involvedObject.name=w1"))
        .cause(sh("w1", format!("setsid bash -c '{flap}' </dev/null &>/dev/null &")))
        .confirm(first_finding("w1", |finding| finding["flapping"] == true))
        .confirm(sh("cp", format!("[[ $({count_events}) == 1 ]]")))
        .mend(sh("w1", "kill $(</run/flapping); sysctl -w net.ipv4.ip_forward=1"))
}

fn one_of_fifty_endpoints_dead() -> Fault {
    let endpoints = (101..=148).map(|host| json!({"addresses": [format!("10.244.12.{host}")], "nodeName": "w2"}));
    let slice = json!({
        "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
        "metadata": {"name": "more-dns", "namespace": "kube-system", "labels": {"kubernetes.io/service-name": "kube-dns"}},
        "ports": [{"name": "dns", "port": 53, "protocol": "UDP"}, {"name": "dns-tcp", "port": 53, "protocol": "TCP"}],
        "endpoints": endpoints.collect::<Vec<_>>(),
    });
    // The replica on w2 answers at 48 more addresses.
    let in_its_network = |action: &str| {
        let commands = format!("for host in {{101..148}}; do echo addr {action} 10.244.12.$host/32 dev eth0; done");
        sh("w2", format!("{commands} | nsenter -n -t $(pidof coredns) ip -batch -"))
    };
    fault(
        "engine::one-of-fifty-dns-endpoints-dead",
        everywhere("dns-replica-failing").warning().quoting("10.244.12.133"),
    )
    // The scan of the replicas comes round in four rounds.
    .bound(30)
    .before(sequence([dns_settles(), in_its_network("add"), Box::new(move |lab| lab.apply(&slice.to_string()))]))
    .before(Box::new(|lab| {
        let lists_it = "curl -s localhost:9977/snapshot | grep -q 10.244.12.148";
        lab.nodes()
            .iter()
            .try_for_each(|node| eventually("the endpoints are read", PATIENCE, || lab.sh(node, lists_it)).map(drop))
    }))
    .firewall("w2", "postrouting", "ip daddr 10.244.12.133 drop")
    .after(sequence([kubectl("-n kube-system delete endpointslice more-dns"), dns_works(), in_its_network("del")]))
}

pub fn all() -> Vec<Fault> {
    let keep_binding = "kubectl get clusterrolebinding nodenet -o json | jq 'del(.metadata.resourceVersion, .metadata.uid)' >/run/binding";
    vec![
        outage_behind_a_warning("engine::outage-behind-a-warning").and(on(W1, "pool-cidr-mismatch").warning()),
        outage_behind_a_warning("engine::outage-behind-an-ignored-warning")
            .before(deploy("findings: {pool-cidr-mismatch: {ignore: true}}")),
        host_firewall("engine::host-firewall", W1, "", |expected| expected).quick(),
        host_firewall("engine::host-firewall-for-ipv6", W2, "meta nfproto ipv6", Expected::ipv6),
        host_firewall("engine::host-firewall-for-udp", W2, "meta l4proto udp", |expected| expected),
        restart_in_upstream_outage().quick(),
        fault("engine::new-agent-with-forwarding-off", on(CP, "ip-forwarding-off").critical())
            .others(Others::MayName("cp"))
            .sysctl_off("cp", "net.ipv4.ip_forward")
            .cause(replace_agent_and_never_see_it_healthy("cp")),
        fault("engine::new-agent-with-a-broken-cni-config", on(CP, "cni-not-ready").critical())
            .shell("cp", "echo '{' >/etc/cni/net.d/05-broken.conflist", "rm /etc/cni/net.d/05-broken.conflist")
            .cause(replace_agent_and_never_see_it_healthy("cp")),
        fault("engine::no-api-rights", everywhere("check-blind").warning().quoting("RBAC denies"))
            .cause(sequence([sh("cp", keep_binding), kubectl("delete clusterrolebinding nodenet"), replace_agents()]))
            // An agent asks again for what was denied only now and then.
            .mend(sequence([kubectl("create -f /run/binding"), replace_agents()])),
        flapping(),
        one_of_fifty_endpoints_dead(),
    ]
}
