//! A real DNS cache on each node, as a daemon of the host. Both kinds serve expired answers.

use nodenet_core::model::HopState::{Broken, Suspect};

use super::churn::everything_in_turn;
use super::expectation::{everywhere, on};
use super::fault::{Fault, fault};
use super::quiet::{Quiet, quiet};
use super::reading::{gives_commands, marks_only};
use super::step::*;
use crate::harness::Shape;

/// cp and w2 have Unbound, and w1 has dnsmasq.
const NODE_CACHES: Shape = Shape {
    name: "node-caches",
    variables: &[("NODES", "cp w1 w2"), ("DNS_CACHES", "unbound dnsmasq")],
    values: Some(""),
};

const UNBOUND: &str = "169.254.20.10";
const DNSMASQ: &str = "198.51.100.11";
const FIND_THE_CACHE: &str = "ss -lnup 'sport = :53'";

fn restart(node: &str) -> Step {
    sequence([cluster(format!("stop {node} dns-cache")), cluster(format!("start {node} dns-cache"))])
}

fn stopped(name: &'static str, node: &'static [&'static str; 1], address: &'static str) -> Fault {
    fault(name, on(node, "dns-node-cache-down").critical().quoting(address))
        .shape(&NODE_CACHES)
        .cause(cluster(format!("stop {} dns-cache", node[0])))
        .confirm(marks_only(node[0], address, Broken))
        .confirm(gives_commands(node[0], &[FIND_THE_CACHE, "systemctl --failed"]))
        .mend(cluster(format!("start {} dns-cache", node[0])))
}

/// The caches have the usual names in memory before the fault begins.
fn while_stale(fault: Fault) -> Fault {
    let is_remembered =
        |node, cache| sh(node, format!("[[ $({}) == 10.96.0.1 ]]", dig(cache, "kubernetes.default.svc.cluster.local")));
    fault
        .shape(&NODE_CACHES)
        .bound(45)
        .before(sequence([probed("dns_search"), probed("dns_uncached"), probed("dns_lookup")]))
        .confirm(sequence([is_remembered("cp", UNBOUND), is_remembered("w1", DNSMASQ)]))
}

/// dnsmasq sends outside names the same way, and does not remember the root's servers.
fn on_memory(name: &'static str, id: &'static str, with_unbound: &'static [&'static str]) -> Fault {
    while_stale(fault(name, on(with_unbound, id).warning().quoting("remembers")))
        .and(on(&["w1"], id).critical().quoting("remembers"))
}

pub fn faults() -> Vec<Fault> {
    let reads_the_config = &[FIND_THE_CACHE, "kubectl get service -n kube-system kube-dns"];
    let starts_at_the_cache = &[FIND_THE_CACHE, "kubectl logs -n kube-system", "kubectl -n kube-system get configmaps"];
    let to_the_service = "ct original ip daddr 10.96.0.10 drop";
    vec![
        stopped("node-caches::unbound-stopped", &["cp"], UNBOUND),
        stopped("node-caches::dnsmasq-stopped", &["w1"], DNSMASQ),
        on_memory("node-caches::no-dns-pods", "dns-no-endpoints", &["cp", "w2"])
            .cause(kubectl("-n kube-system scale deployment/coredns --replicas 0"))
            .confirm(marks_only("w1", "its endpoints", Broken))
            .confirm(gives_commands("w1", &["kubectl -n kube-system get deployment,pods"]))
            .mend(sequence([restore_dns(), dns_settles()])),
        on_memory("node-caches::own-queries-dropped", "dns-node-cache-cut-off", &["cp"])
            .firewall("cp", "output", &format!("meta skuid unbound {to_the_service}"))
            .firewall("w1", "output", &format!("meta skuid nobody {to_the_service}"))
            .sparing_the_probes()
            .confirm(sequence([marks_only("cp", UNBOUND, Suspect), marks_only("w1", DNSMASQ, Suspect)]))
            .confirm(sequence([gives_commands("cp", reads_the_config), gives_commands("w1", reads_the_config)])),
        fault("node-caches::forwards-to-a-wrong-address", on(&["cp"], "dns-node-cache-cut-off").critical())
            .shape(&NODE_CACHES)
            .bound(45)
            // With nothing in memory, it is silent until it gives up.
            .on_the_way(&["dns-node-cache-down"])
            .cause(sequence([sh("cp", "sed -i s/10.96.0.10/198.51.100.12/ /etc/dns-cache.conf"), restart("cp")]))
            .confirm(sequence([marks_only("cp", UNBOUND, Suspect), gives_commands("cp", reads_the_config)]))
            .mend(sequence([sh("cp", "sed -i s/198.51.100.12/10.96.0.10/ /etc/dns-cache.conf"), restart("cp")])),
        while_stale(fault("node-caches::site-resolver-stopped", everywhere("dns-upstream-failing").critical()))
            .cause(cluster("upstream stop"))
            .confirm(sequence([
                marks_only("cp", "upstream resolver", Suspect),
                gives_commands("cp", starts_at_the_cache),
            ]))
            .mend(cluster("upstream start")),
    ]
}

pub fn healthy_set_ups() -> Vec<Quiet> {
    vec![quiet("node-caches::ten-minutes-of-everything").shape(&NODE_CACHES).during(everything_in_turn())]
}
