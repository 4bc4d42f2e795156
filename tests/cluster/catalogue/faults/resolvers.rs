//! Faults in what cluster DNS depends on: the API, the nodes' resolv.conf and the resolver outside.

use super::*;
use crate::catalogue::surroundings::*;

const DNS_PODS: &str = "kubectl -n kube-system get pods -l k8s-app=kube-dns";
const MANIFEST: &str = r#""${KUBECONFIG%/*}/coredns.yaml""#;

/// The replicas that these `kubectl` options select stay ready, and hear nothing more from the API.
fn deaf(name: &'static str, options: &str, quote: &'static str) -> Fault {
    let addresses = format!("$({DNS_PODS} {options} -o 'jsonpath={{.items[*].status.podIP}}' | tr ' ' ,)");
    fault(name, everywhere("dns-records-stale").warning().quoting(quote))
        // A turn for each of three namespaces, and the cache time.
        .bound(80)
        .before(dns_settles())
        .firewall("cp", "output", &format!("ip daddr {{ {addresses} }} tcp sport 6443 drop"))
        .sparing_the_probes()
        .cause(kubectl("create service clusterip newcomer --tcp 80"))
        // A watch that has been cut off for long takes minutes to be sent again.
        .mend(sequence([delete_replicas(), dns_settles()]))
        .after(kubectl("delete service newcomer"))
}

fn forwards_to(name: &'static str, server: &'static str, expected: Expected) -> Fault {
    fault(name, expected.quoting(server))
        .before(probed("dns_upstream"))
        .cause(nodes_resolve_with(server))
        .mend(nodes_resolve_with("198.51.100.1"))
        .mend(sequence([kubectl(format!("apply --validate=false -f {MANIFEST}")), delete_replicas(), dns_works()]))
        .after(dns_settles())
}

fn search_domain(name: &'static str, code: &'static str, quote: &'static str) -> Fault {
    fault(name, everywhere("dns-search-failing").warning().about("corp.example").quoting(quote))
        .cause(search_domain_answers(code))
        .mend(cluster("upstream start"))
}

pub fn all() -> Vec<Fault> {
    let add_loop_plugin =
        format!(r"sed 's/^\( *\)cache 30/&\n\1loop/' {MANIFEST} | kubectl apply --validate=false -f -");
    vec![
        deaf("dns::replicas-cut-off-from-the-api", "", "default/newcomer"),
        deaf("dns::one-replica-cut-off-from-the-api", "--field-selector spec.nodeName=w1", "Some of"),
        forwards_to("dns::forwards-to-itself-and-exits", "127.0.0.53", everywhere("dns-forward-loop").critical())
            // Until the new pods have started and exited, there are only no endpoints.
            .on_the_way(&["dns-no-endpoints"])
            .cause(sequence([sh("cp", add_loop_plugin), delete_replicas(), dns_fails()])),
        search_domain("dns::search-domain-gives-an-empty-success", "NOERROR", "empty success").quick(),
        search_domain("dns::search-domain-gives-servfail", "SERVFAIL", "SERVFAIL").bound(50),
    ]
}
