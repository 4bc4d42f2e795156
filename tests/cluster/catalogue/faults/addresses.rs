//! Addresses that lead to the wrong place, and the healthy set-ups that look like them.

use serde_json::json;

use super::firewall::client;
use super::*;
use crate::catalogue::named_rules::{INSPECTOR_ON, follow_the_advice, says};
use crate::catalogue::quiet::{Quiet, quiet};
use crate::catalogue::surroundings::{install_portmap, remove_portmap};

const NODES: [&str; 3] = ["cp", "w1", "w2"];
type Narrow = fn(Expected) -> Expected;

/// The API server rewrites its endpoints from the leases every 10 s.
fn list_api_server(address: &str) -> Step {
    let lease = json!({"kind": "Endpoints", "apiVersion": "v1", "subsets": [{"addresses": [{"ip": address}]}]});
    let listed = format!("kubectl get endpointslice kubernetes -o json | grep -F {address}");
    sequence([sh("cp", format!("etcdctl put /registry/masterleases/{address} '{lease}'")), until("cp", listed)])
}

fn unlist_api_server(address: &str) -> Step {
    sh("cp", format!("etcdctl del /registry/masterleases/{address}"))
}

fn stale_endpoint(name: &'static str, address: &'static str) -> Fault {
    fault(name, everywhere("apiserver-endpoint-stale").warning().quoting(address))
        .bound(30)
        .cause(list_api_server(address))
        .mend(unlist_api_server(address))
}

fn add_link(node: &'static str, name: &str, address: &str) -> Step {
    let add = format!("ip link add {name} arp off up type veth peer name {name}-far; ip link set {name}-far up");
    sh(node, format!("{add}; ip addr add {address} dev {name} nodad 2>/dev/null"))
}

fn expose_at(address: &str) -> Step {
    let family = if address.contains(':') { "IPv6" } else { "IPv4" };
    let spec = json!({"ports": [{"port": 80}], "ipFamilies": [family], "externalIPs": [address]});
    let service = json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "front"}, "spec": spec});
    Box::new(move |lab| lab.apply(&service.to_string()))
}

/// The lab's kernel may lack IPVS, so the address goes where kube-proxy would put it.
fn bind_like_ipvs(address: &str) -> Step {
    sequence(NODES.map(|node| add_link(node, "kube-ipvs0", address)))
}

fn unbind() -> Step {
    let unbind = sequence(NODES.map(|node| sh(node, "ip link del kube-ipvs0; ip neigh flush dev eth0")));
    sequence([unbind, sh("switch", "ip neigh flush dev br0"), kubectl("delete service front")])
}

fn taken(name: &'static str, address: &str, node: &'static str, narrow: Narrow) -> Fault {
    fault(name, narrow(everywhere("service-takes-node-address").critical().about(node)))
        .bound(30)
        .cause(sequence([expose_at(address), bind_like_ipvs(address)]))
        .confirm(says("cp", "The Service default/front"))
        .mend(unbind())
        .after(dns_settles())
}

/// Each of these nodes has the address on a link of its own, and its kubelet publishes that.
fn shared(name: &'static str, expected: Expected, nodes: &[&'static str], address: &str) -> Fault {
    nodes.iter().fold(fault(name, expected.critical()).bound(45), |fault, node| {
        let number = 10 + NODES.iter().position(|it| it == node).unwrap_or_default();
        let own = match address.contains(':') {
            true => format!("198.51.100.{number},{address}"),
            false => format!("{address},fd00:1::{number}"),
        };
        let publishes = |place: usize, prefix: &str| {
            kubectl(format!(
                "wait node/{node} --timeout 60s --for jsonpath={{.status.addresses[{place}].address}}={prefix}{number}"
            ))
        };
        fault
            .cause(sequence([add_link(node, "nat0", address), restart_kubelet(node, &format!("--node-ip {own}"))]))
            .mend(sequence([restart_kubelet(node, ""), publishes(0, "198.51.100."), publishes(1, "fd00:1::")]))
            .after(sh(node, "ip link del nat0"))
    })
}

fn old_rule(name: &'static str, expected: Expected, hook: &str, rule: &str) -> Fault {
    let table = format!("table inet old {{ chain c {{ type nat hook {hook} priority -110; {rule}; }}; }}");
    fault(name, expected).by_rule("w1", "inet old c", "dnat").shell(
        "w1",
        format!("nft '{table}'"),
        "nft delete table inet old",
    )
}

/// A pod that takes UDP on port 8125, also as its host's port and behind the dual-stack Service `sink`.
fn start_sink(node: &str, host_port: Option<u16>) -> Step {
    let ports = json!([{"containerPort": 8125, "hostPort": host_port, "protocol": "UDP"}]);
    let container = json!({"name": "c", "image": "localhost/coredns:lab", "command": ["/coredns", "-dns.port", "8125"], "ports": ports});
    let metadata = json!({"name": "sink", "labels": {"app": "sink"}});
    let pod = json!({"nodeName": node, "terminationGracePeriodSeconds": 0, "containers": [container]});
    let service = json!({
        "type": "NodePort", "selector": {"app": "sink"}, "ports": [{"port": 8125, "nodePort": 30125, "protocol": "UDP"}],
        "ipFamilyPolicy": "RequireDualStack", "clusterIP": "10.96.0.125", "clusterIPs": ["10.96.0.125", "fd00:96::125"],
    });
    let object = |kind, spec| json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec});
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [object("Pod", pod), object("Service", service)]});
    let apply: Step = Box::new(move |lab| lab.apply(&list.to_string()));
    sequence([apply, kubectl("wait --for condition=Ready pod/sink --timeout 90s")])
}

fn remove_sink() -> Step {
    kubectl("delete pod,service sink")
}

fn keep_sending(ip: &str, port: u16) -> Step {
    let family = if ip.contains(':') { "AF_INET6" } else { "AF_INET" };
    let socket = format!("s = socket.socket(socket.{family}, socket.SOCK_DGRAM); s.bind(('', 20125))");
    client("w1", &format!("{socket}\nwhile goes_on(): s.sendto(b'?', ('{ip}', {port})); time.sleep(2)"))
}

/// kube-proxy and portmap clear such entries, so a short-lived rule makes one once they have.
fn stale_flow(name: &'static str, node: &str, ip: &'static str, port: u16) -> Fault {
    let (family, index, narrow): (_, _, Narrow) =
        if ip.contains(':') { ("ip6", 1, Expected::ipv6) } else { ("ip", 0, Expected::ipv4) };
    let host_port = (node == "w1").then_some(port);
    let chain = "chain c { type nat hook prerouting priority -150; udp sport 20125 dnat to $(</run/gone); }";
    // A bridge drops a packet for a pod that answers no ARP before its entry is kept, so that one is put in by hand.
    let canary = format!("$(kubectl get {} -o 'jsonpath={{.items[0].status.podIP}}')", own_pod("w1", "canary"));
    let flow = format!("-p udp -s {canary} -d {ip} --sport 20125 --dport {port}");
    let insert = format!("conntrack -I {flow} --dst-nat $(</run/gone):8125 -t 120");
    let is_hidden = "! curl -s 198.51.100.11:9977/{status,snapshot} | grep -Ew '20125|default/sink'";
    fault(name, narrow(on(W1, "conntrack-stale").warning().quoting("port 20125")))
        .inspected()
        .bound(60)
        .before(sequence([install_portmap(), start_sink(node, host_port)]))
        .before(sh("w1", format!("kubectl get pod sink -o 'jsonpath={{.status.podIPs[{index}].ip}}' >/run/gone")))
        .cause(sequence([kubectl("delete pod sink"), start_sink(node, host_port)]))
        .cause(sh("w1", format!(r#"sleep 3; nft "table {family} stale {{ {chain}; }}""#)))
        .cause(sh("w1", if host_port.is_some() { insert } else { "true".into() }))
        .cause(keep_sending(ip, port))
        .cause(until("w1", "conntrack -L -p udp --sport 20125 --reply-src $(</run/gone) | grep ."))
        .cause(sh("w1", format!("nft delete table {family} stale")))
        .confirm(sh("cp", is_hidden))
        .mend(sh("w1", "curl -s localhost:9977/status | jq -r '.findings[0].steps[].command' | bash -e"))
        .after(sequence([sh("w1", "rm /run/client"), remove_sink(), sh("w1", "sleep 5"), remove_portmap()]))
}

pub fn all() -> Vec<Fault> {
    let id = "node-address-duplicate";
    let rules = || on(W1, "service-rules-stale");
    let second = "198.51.100.58";
    vec![
        stale_endpoint("addresses::stale-api-endpoint", "198.51.100.59"),
        stale_endpoint("addresses::stale-ipv6-api-endpoint", "fd00:1::59").shape(&IPV6_IPTABLES),
        fault("addresses::one-node-cut-off-from-a-second-api-server", on(W1, "apiserver-unreachable").warning())
            .bound(30)
            .before(sequence([sh("cp", format!("ip addr add {second}/32 dev eth0")), list_api_server(second)]))
            .before(until("w1", format!("curl -s localhost:9977/status | grep -F {second}")))
            .firewall("cp", "input", &format!("ip saddr {{ 198.51.100.11, 10.244.11.0/24 }} ip daddr {second} drop"))
            .sparing_the_probes()
            .confirm(says("w1", "See whether other nodes reach it"))
            .after(unlist_api_server(second))
            .after(until("cp", format!("! kubectl get endpointslice kubernetes -o json | grep -F {second}")))
            .after(sh("cp", format!("ip addr del {second}/32 dev eth0"))),
        taken("addresses::external-ip-is-a-nodes", "198.51.100.12", "w2", Expected::ipv4),
        taken("addresses::external-ip-is-a-nodes-ipv6", "fd00:1::12", "w2", Expected::ipv6),
        taken("addresses::external-ip-is-the-api-servers", "198.51.100.10", "cp", Expected::ipv4),
        shared("addresses::every-node-publishes-one-address", everywhere(id).ipv4(), &NODES, "10.0.2.15"),
        shared("addresses::two-nodes-publish-one-ipv6-address", on(&["w1", "w2"], id).ipv6().about("w1,w2"), &NODES[1..], "fd00:2::15").others(Others::MaySay(&["node-address-duplicate"])),
        old_rule("addresses::old-rule-for-dns", rules().critical().ipv4(), "prerouting", "ip daddr 10.96.0.10 dnat ip to 10.244.12.250"),
        old_rule(
            "addresses::old-rule-for-ipv6-dns-over-udp",
            rules().critical().ipv6().quoting("over UDP|:53/udp to"),
            "prerouting",
            "ip6 daddr fd00:96::a udp dport 53 dnat ip6 to fd00:244:0:12::fa",
        ),
        old_rule("addresses::old-rule-for-the-hosts-dns", rules().warning().ipv4(), "output", "ip daddr 10.96.0.10 dnat ip to 10.244.12.250"),
        fault("addresses::old-rule-for-the-api", rules().critical().ipv4())
            .inspected()
            .cause(sh("w1", "nft 'table ip old { chain c { type nat hook prerouting priority -110; ip daddr 10.96.0.1 dnat to 198.51.100.59; }; }'"))
            .by_rule("w1", "ip old c", "dnat")
            .mend(follow_the_advice("w1"))
            .after(sh("w1", "nft delete table ip old")),
        stale_flow("addresses::stale-flow-to-a-host-port", "w1", "198.51.100.11", 8125),
        stale_flow("addresses::stale-flow-to-a-node-port", "w2", "198.51.100.11", 30125),
        stale_flow("addresses::stale-ipv6-flow-to-a-service", "w2", "fd00:96::125", 8125),
    ]
}

pub fn look_alikes() -> Vec<Quiet> {
    let is_followed =
        "curl -s localhost:9977/snapshot | jq -e '.cluster.owners.fronts[0].service.name == \"default/sink\"'";
    let unused =
        "conntrack -I -p udp -s 10.244.11.200 -d 198.51.100.11 --sport 1 --dport 2 --dst-nat 10.244.11.201:2 -t 60";
    vec![
        quiet("healthy::external-ip-beside-the-nodes")
            .during(sequence([expose_at("198.51.100.80"), bind_like_ipvs("198.51.100.80")]))
            .confirm(sh(
                "w1",
                r#"curl -s localhost:9977/snapshot | jq -e '.cluster.owners.nodes | has("198.51.100.80")'"#,
            ))
            .after(unbind()),
        quiet("healthy::external-ip-is-a-nodes-without-ipvs")
            .during(expose_at("198.51.100.12"))
            .after(kubectl("delete service front")),
        quiet("healthy::udp-flow-that-follows-its-pod")
            .during(sequence([deploy(INSPECTOR_ON), start_sink("w2", None), keep_sending("10.96.0.125", 8125)]))
            .during(sequence([until("w1", is_followed), sh("w1", unused)]))
            .during(sequence([kubectl("delete pod sink"), start_sink("w2", None), sh("w1", "sleep 35")]))
            .after(sequence([sh("w1", "rm /run/client"), remove_sink()])),
    ]
}
