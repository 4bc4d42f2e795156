//! The DNS Service has no ready pod.

use super::prelude::*;
use super::shared::dns::{pods_nameservers, servers_of};
use super::shared::node_cache::has_lost_outside_names;

pub static FINDING: Definition = Definition {
    rank: Rank::ClusterDns,
    scope: Scope::Cluster,
    checks: &[Check::Dns],
    explains: &[&dns_wrong_answer::FINDING],
    reads: &[Source::DnsService],
    raise,
    ..Definition::named("dns-no-endpoints")
};

/// A cache is there to bridge the restart of a lone replica.
const RESTART: Duration = Duration::from_secs(10);

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let Some(service) = view.dns_service().filter(|service| service.endpoints.get().is_some()) else {
        return Vec::new();
    };
    let is_empty = |family: Family| service.ready_endpoints(family).next().is_none();
    let all_empty = Family::ALL.into_iter().all(is_empty);
    let in_empty_family =
        |probe: &ProbeResult| all_empty || (probe.id.kind == DnsService && probe.id.family.is_some_and(is_empty));
    let failing = pods_nameservers(view).filter(in_empty_family).dead();
    if failing.none() && !(all_empty && lives_on_a_cache(view, service)) {
        return Vec::new();
    }
    let namespace = service.name.split('/').next().unwrap_or_default();
    let steps = match service.selector.as_str() {
        "" => vec![
            step("See what should be behind the Service.")
                .command(format!("kubectl describe service {}", kubectl_name(&service.name))),
        ],
        selector => vec![
            step("List the DNS pods.").command(format!(
                "kubectl -n {} get deployment,pods -l {}",
                shell_word(namespace),
                shell_word(selector)
            )),
            step("Describe what is not ready, and read its log."),
        ],
    };
    if failing.none() {
        let summary = format!(
            "The DNS Service {} has no ready pod. This node's cache still answers, but only with what it remembers.",
            service.name
        );
        let suspicion = Suspicion::critical_if(has_lost_outside_names(view), summary)
            .facts(pod_states(view, service, all_empty))
            .facts(view.quote(&view.probes.of(&[DnsUncached])))
            .next_steps(steps)
            .hold(RESTART)
            .breaks(service.addresses.iter().map(|ip| Hop::Backend(*ip).spoils(Flows::ALL)));
        return vec![suspicion];
    }
    // With no ready pod, the queries go to those that are on their way out.
    let terminating =
        Family::ALL.into_iter().filter(|family| is_empty(*family)).flat_map(|family| view.backends(service, family));
    let suspicion =
        Suspicion::critical(format!("Pods cannot resolve names: the DNS Service {} has no ready pod.", service.name))
            .family(failing.sole_family().filter(|_| !all_empty))
            .facts(pod_states(view, service, all_empty))
            .facts(view.quote(&failing))
            .next_steps(steps)
            .shown_by(failing)
            .breaks(servers_of(&view.probes.of(&[DnsService]).filter(in_empty_family)))
            .breaks(terminating.map(|endpoint| Hop::Backend(endpoint.address).spoils(Flows::ALL)));
    vec![suspicion]
}

/// Whether a nameserver on this node answers, and has no other source of cluster names.
fn lives_on_a_cache(view: &View, service: &Service) -> bool {
    let Some(cache) = view.node_nameservers().next() else { return false };
    let uncached = view.probes.of(&[DnsUncached]);
    // Where DNS runs on each node, users make an empty Service at its address for programs that look for one.
    let may_be_a_placeholder = service.addresses.contains(&cache) && view.cluster.dns_pods.items().is_empty();
    let is_alone = if uncached.any() { uncached.all_dead() } else { !may_be_a_placeholder };
    is_alone && pods_nameservers(view).to(cache).any_passed()
}

fn pod_states(view: &View, service: &Service, all_empty: bool) -> Vec<String> {
    match &view.cluster.dns_pods {
        _ if !all_empty => vec!["its ready pods have no address in this family".into()],
        Observed::Present(pods) if pods.is_empty() => vec![format!("no pod matches its selector {}", service.selector)],
        Observed::Present(pods) => {
            let mut states: BTreeMap<String, usize> = BTreeMap::new();
            for pod in pods {
                let state = match (&pod.trouble, pod.phase) {
                    _ if pod.terminating => "Terminating".into(),
                    (Some(trouble), _) => excerpt(trouble),
                    (None, Phase::Running) => "running but not ready".into(),
                    (None, phase) => format!("{phase:?}"),
                };
                *states.entry(state).or_default() += 1;
            }
            states.iter().take(4).map(|(state, pods)| format!("{}: {state}", count(pods, "pod", "pods"))).collect()
        }
        Observed::Pending => Vec::new(),
        Observed::Unknown(reason) | Observed::NotApplicable(reason) => {
            vec![format!("its pods' state is unknown: {reason}")]
        }
    }
}
