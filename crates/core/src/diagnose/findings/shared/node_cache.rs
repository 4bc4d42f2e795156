//! What the findings about a DNS cache on this node share. It may be a pod, or a service of the node's own.

use crate::diagnose::findings::prelude::*;

/// The link on which NodeLocal DNSCache puts its addresses.
const NODE_LOCAL_LINK: &str = "nodelocaldns";

/// The probes that were sent to a nameserver on this node.
pub fn at_the_cache<'a>(view: &View<'a>, kinds: &[ProbeKind]) -> Probes<'a> {
    view.probes.of(kinds).filter(|probe| view.node_nameservers().any(|cache| probe.ip() == Some(cache)))
}

/// Whether this probe's server is a cache that has not been seen to reach cluster DNS since the probe began to fail.
/// The cluster's old names prove nothing there.
pub fn may_live_on_memory(view: &View, probe: &ProbeResult) -> bool {
    let uncached = at_the_cache(view, &[DnsUncached]).filter(|other| other.ip() == probe.ip() && other.ever_passed);
    uncached.all(|uncached| !uncached.passed() || Some(uncached.at) < probe.failing_since)
}

/// Whether the cache has stopped answering even the usual outside question.
pub fn has_lost_outside_names(view: &View) -> bool {
    at_the_cache(view, &[DnsUpstream]).all(|probe| probe.all_failed() && probe.ever_passed)
}

/// Only a pod in the host's network can listen on an address of the node.
pub fn pod<'v>(view: &'v View) -> Option<&'v Pod> {
    let is_dns = |name: &str| (name.contains("dns") && !name.contains("external-dns")) || name.contains("unbound");
    let is_cache = |pod: &&Pod| pod.host_network && pod.name.strip_prefix("kube-system/").is_some_and(is_dns);
    view.cluster.pods.items().iter().find(is_cache)
}

pub fn describe_pod(text: &str, pod: &Pod) -> NextStep {
    step(text).command(format!("kubectl describe pod {}", kubectl_name(&pod.name)))
}

pub fn read_log(pod: &Pod) -> NextStep {
    step("Read the cache's log.").command(format!("kubectl logs {} --tail 20", kubectl_name(&pod.name)))
}

pub fn find_listener(view: &View) -> NextStep {
    step(format!("On {}, see which program listens on port 53.", view.node)).command("ss -lnup 'sport = :53'")
}

/// How to learn where the cache sends these names.
pub fn read_forwarders(view: &View, names: &str) -> Vec<NextStep> {
    let first = pod(view).map_or_else(|| find_listener(view), read_log);
    vec![first, step(format!("In that cache's config, see where it forwards {names}."))]
}

/// How to find out why it does not answer.
pub fn look_for_it(view: &View) -> Vec<NextStep> {
    if let Some(pod) = pod(view) {
        return vec![describe_pod("Look at the cache's pod.", pod), read_log(pod)];
    }
    let holder = view.nameservers().iter().find_map(|ip| view.link_holding(*ip));
    let was_a_pod = holder.is_some_and(|link| link.name == NODE_LOCAL_LINK);
    let service = step("If none does, find the node's service that should, and read its log.");
    let may_be_a_pod = was_a_pod || holder.is_none() || view.cluster.pods.get().is_none();
    let daemon_set = step("If a DaemonSet should run the cache, see whether it has a pod on every node.")
        .command("kubectl get daemonsets -A");
    let steps = [
        Some(find_listener(view)),
        (!was_a_pod).then(|| service.command("systemctl --failed")),
        may_be_a_pod.then_some(daemon_set),
        Some(step("If a program does listen, see whether it hangs, and look for a firewall rule on port 53.")),
    ];
    steps.into_iter().flatten().collect()
}
