//! What the findings about outside names share.

use super::dns::dns_pods;
use super::node_cache::read_forwarders;
use crate::analysis::outside_names::cluster_names_resolve;
use crate::diagnose::findings::prelude::*;
use crate::model::Wait;

/// Three rounds are no chance, if they span this long.
const LEAST_RUNS: usize = 3;
const LEAST_SPAN: Duration = Duration::from_secs(8);

/// The lookups of this kind at servers that know the cluster's names.
pub fn lookups<'a>(view: &View<'a>, kinds: &[ProbeKind]) -> Probes<'a> {
    view.probes.of(kinds).filter(|probe| cluster_names_resolve(view, probe))
}

/// Whether the probe's latest runs have all been like that, for long enough. A single look has only two.
pub fn keeps_being(view: &View, probe: &ProbeResult, holds: impl Fn(&Wait) -> bool) -> bool {
    let streak: Vec<&Wait> = probe.waits.iter().rev().take_while(|wait| holds(wait)).collect();
    match streak[..] {
        [_, _, ..] if view.mode().is_one_shot() => true,
        [last, .., first] => streak.len() >= LEAST_RUNS && last.at.since(first.at) >= LEAST_SPAN,
        _ => false,
    }
}

/// Such as "the DNS replica on w1", where these lookups show a fault that another replica's do not.
pub fn only_some_replicas(faulty: &Probes, sound: &Probes) -> Option<String> {
    let nodes = faulty.nodes();
    let replicas =
        if faulty.filter(|probe| probe.id.node.is_some()).addresses().len() > 1 { "replicas" } else { "replica" };
    (!nodes.is_empty() && !sound.nodes().is_empty()).then(|| format!("the DNS {replicas} on {}", list(nodes, 3)))
}

/// A cache on the node may ask the outside by itself, and then these steps for cluster DNS lead nowhere.
pub fn start_at_the_cache(view: &View, steps: impl IntoIterator<Item = NextStep>) -> Vec<NextStep> {
    if view.node_nameservers().next().is_none() {
        return steps.into_iter().collect();
    }
    let fork = step("If that is a resolver outside, ask it yourself. Go on only if it is cluster DNS.");
    read_forwarders(view, "outside names").into_iter().chain([fork]).chain(steps).collect()
}

pub fn read_corefile(view: &View) -> NextStep {
    let namespace = view.dns_service().and_then(|service| service.name.split('/').next()).unwrap_or("kube-system");
    step("See which servers the forward plugin uses, normally those in the nodes' /etc/resolv.conf.")
        .command(format!("kubectl -n {} get configmaps -o yaml | grep 'forward '", shell_word(namespace)))
}

pub fn read_dns_log(view: &View) -> NextStep {
    step("Read the DNS pods' log, which names an upstream that fails them.")
        .command(format!("kubectl logs {} --prefix --tail 20", dns_pods(view)))
}
