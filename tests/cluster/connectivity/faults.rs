//! Each fault is reported once, at its node.

use anyhow::{Result, ensure};
use serde_json::json;

use super::Run;
use crate::commands::words;
use crate::harness::shape::STANDARD;
use crate::harness::{Lab, PATIENCE, Test, eventually, serving};

const ALL: [&str; 3] = ["cp", "w1", "w2"];

pub fn tests() -> Vec<Test> {
    let test =
        |name: &str, body: fn(&Lab) -> Result<()>| Test::new(&format!("connectivity::fault::{name}"), &STANDARD, body);
    let tests = [
        test("cni-plugin-gone", cni_plugin_gone),
        test("node-ports-closed", node_ports_closed),
        test("node-ports-closed-on-the-one-named-node", closed_on_the_named_node),
        test("a-service-loses-half", service_loses_half),
        test("stale-api-endpoint", stale_api_endpoint),
        test("kubelet-port-closed", kubelet_port_closed),
        test("idle-connections-forgotten", idle_connections_forgotten),
        test("small-mtu", small_mtu),
        test("ipv6-routes-gone", ipv6_routes_gone),
        test("udp-dropped", udp_dropped),
        test("forwarding-off", forwarding_off),
        test("kube-proxy-frozen", kube_proxy_frozen),
        test("dns-gone", dns_gone),
        test("one-node-is-not-let-out", not_let_out),
    ];
    tests.into_iter().map(Test::slow).collect()
}

fn rule<'a>(lab: &'a Lab, node: &'a str, hook: &str, rule: &str) -> Result<impl Sized + use<'a>> {
    lab.sh(
        node,
        &format!("nft 'table inet fault {{ chain rules {{ type filter hook {hook} priority -300; {rule}; }}; }}'"),
    )?;
    Ok(lab.undo(move |lab| lab.sh(node, "nft delete table inet fault")))
}

fn sysctl<'a>(lab: &'a Lab, node: &'a str, name: &'a str, value: u32) -> Result<impl Sized + use<'a>> {
    let before = lab.sh(node, &format!("sysctl -n {name}; sysctl -qw {name}={value}"))?;
    Ok(lab.undo(move |lab| lab.sh(node, &format!("sysctl -qw {name}={before}"))))
}

pub fn close_node_ports(lab: &Lab) -> Result<impl Sized> {
    rule(lab, "w2", "prerouting", "iifname eth0 fib daddr type local tcp dport 30000-32767 drop")
}

fn cni_plugin_gone(lab: &Lab) -> Result<()> {
    let _mend = lab.undo(|lab| lab.sh("w1", "rm -r /run/cni-plugins; mv /run/whole-set /run/cni-plugins"));
    lab.sh("w1", "cd /run; mv cni-plugins whole-set; mkdir cni-plugins; ln -s /run/whole-set/* cni-plugins; rm cni-plugins/bridge")?;
    let run = Run::of(lab, "", "failed")?;
    run.blames("new-pod", &["w1"], "the runtime cannot find the CNI plugin \"bridge\"")?;
    run.passes_on("pod-to-pod", &["cp", "w2"])?.passes_on("kubelet", &["cp", "w2"]).map(drop)
}

fn node_ports_closed(lab: &Lab) -> Result<()> {
    let _mend = close_node_ports(lab)?;
    Run::of(lab, "", "failed")?.blames("node-port", &["w2"], "node ports from other nodes").map(drop)
}

fn closed_on_the_named_node(lab: &Lab) -> Result<()> {
    let _mend = close_node_ports(lab)?;
    Run::of(lab, "--only node-port --node w2", "failed")?.blames("node-port", &["w2"], "from other nodes").map(drop)
}

fn service_loses_half(lab: &Lab) -> Result<()> {
    let half = "ip daddr 10.96.0.0/16 tcp dport 8080 tcp sport & 2 == 0 drop";
    let _mend = rule(lab, "w1", "prerouting", half)?;
    Run::of(lab, "--only new-service", "failed")?.blames("new-service", &["w1"], "a new ClusterIP").map(drop)
}

/// An API server that is gone has left its lease behind, so the `kubernetes` Service still leads to its address.
fn stale_api_endpoint(lab: &Lab) -> Result<()> {
    let (address, leases) = ("198.51.100.77", "/registry/masterleases");
    let lease = json!({"apiVersion": "v1", "kind": "Endpoints", "subsets": [{"addresses": [{"ip": address}]}]});
    let _mend = lab.undo(|lab| lab.sh("cp", &format!("etcdctl del {leases}/{address}")));
    lab.sh("cp", &format!("etcdctl put {leases}/{address} '{lease}'"))?;
    eventually("every node leads there", PATIENCE, || {
        ALL.iter().try_for_each(|node| lab.sh(node, &format!("iptables-save -t nat | grep -F {address}")).map(drop))
    })?;
    Run::of(lab, "--only kubelet", "failed")?.blames("kubelet", &ALL, "get endpointslice kubernetes").map(drop)
}

fn kubelet_port_closed(lab: &Lab) -> Result<()> {
    let _mend = rule(lab, "w1", "input", "iifname eth0 tcp dport 10250 drop")?;
    let run = Run::of(lab, "", "failed")?;
    run.blames("kubelet", &["w1"], "the API server cannot reach the kubelet")?.passes_on("dns", &ALL).map(drop)
}

fn idle_connections_forgotten(lab: &Lab) -> Result<()> {
    let flags = "--only long-connection --hold 15s";
    Run::of(lab, flags, "passed")?.passes_on("long-connection", &ALL)?;
    let _mend = sysctl(lab, "w2", "net.netfilter.nf_conntrack_tcp_timeout_established", 8)?;
    let run = Run::of(lab, flags, "failed")?;
    run.blames("long-connection", &["w2"], "w2: idle connections through a Service").map(drop)
}

fn small_mtu(lab: &Lab) -> Result<()> {
    let _mend = rule(lab, "w2", "prerouting", "iifname eth0 meta l4proto udp meta length > 1400 drop")?;
    Run::of(lab, "--skip policy", "failed")?.blames("large-packets", &["w2"], "1500 bytes vanish, 1400 pass").map(drop)
}

fn ipv6_routes_gone(lab: &Lab) -> Result<()> {
    let _mend =
        lab.undo(|lab| lab.sh("cp", "ip -6 route del unreachable fd00:244::/56 table 99; ip -6 rule del table 99"));
    lab.sh("cp", "ip -6 route add unreachable fd00:244::/56 table 99; ip -6 rule add iif cni0 table 99")?;
    Run::of(lab, "--skip policy", "failed")?.blames("pod-to-pod", &["cp"], "(IPv6)").map(drop)
}

fn udp_dropped(lab: &Lab) -> Result<()> {
    let _mend = rule(lab, "w1", "forward", "iifname eth0 meta l4proto udp drop")?;
    let run = Run::of(lab, "--skip policy", "failed")?;
    run.blames("pod-to-pod", &["w1"], "w1: UDP to and from other nodes")?.says("dns", "skipped", "pod-to-pod").map(drop)
}

fn forwarding_off(lab: &Lab) -> Result<()> {
    // The bridge plugin would switch `ip_forward` itself on again for the first new pod.
    let _mend = sysctl(lab, "w1", "net.ipv4.conf.eth0.forwarding", 0)?;
    let run = Run::of(lab, "--skip policy", "failed")?;
    run.blames("pod-to-pod", &["w1"], "The agent on w1 finds ip-forwarding-off").map(drop)
}

fn kube_proxy_frozen(lab: &Lab) -> Result<()> {
    let _mend = lab.undo(|lab| lab.cluster(&["signal", "w2", "kube-proxy", "CONT"]));
    lab.cluster(&["signal", "w2", "kube-proxy", "STOP"])?;
    let run = Run::of(lab, "--skip policy", "failed")?;
    run.blames("new-service", &["w2"], "a new ClusterIP")?.passes_on("node-port", &["cp", "w1"]).map(drop)
}

fn dns_gone(lab: &Lab) -> Result<()> {
    let scale =
        |lab: &Lab, count| lab.kubectl(&words(&format!("-n kube-system scale deployment/coredns --replicas {count}")));
    let _mend = lab.undo(|lab| scale(lab, 2));
    scale(lab, 0)?;
    lab.kubectl(&words("-n kube-system delete pods -l k8s-app=kube-dns --grace-period 1"))?;
    let run = Run::of(lab, "--skip policy", "failed")?;
    run.blames("dns", &ALL, "cluster DNS has no ready pod")?.passes_on("node-port", &ALL)?;
    run.says("new-service", "skipped", "names were not tried").map(drop)
}

fn not_let_out(lab: &Lab) -> Result<()> {
    let flags = "--only outside --url http://198.51.100.1:8088/page?token=hush";
    serving(lab, "switch", "198.51.100.1:8088", String::new, || {
        Run::of(lab, flags, "passed")?.passes_on("outside", &ALL)?;
        let _mend = rule(lab, "w1", "forward", "tcp dport 8088 drop")?;
        let run = Run::of(lab, flags, "failed")?;
        ensure!(!run.0.to_string().contains("hush"), "the query is shown");
        run.blames("outside", &["w1"], "times out").map(drop)
    })
}
