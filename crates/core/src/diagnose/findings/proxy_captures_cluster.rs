//! Pods send their API requests to an HTTPS proxy.

use super::prelude::*;
use crate::analysis::{no_proxy, tenants};

pub static FINDING: Definition = Definition {
    rank: Rank::Risk,
    checks: &[Check::Service],
    reads: &[Source::Pods],
    raise,
    affects: Affects::Nothing,
    ..Definition::named("proxy-captures-cluster")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let Some(api) = view.cluster.api.service else { return Vec::new() };
    let captured = captured_pods(view);
    if !tenants::is_beyond_one_tenant(view, &captured) {
        return Vec::new();
    }
    let range = view.cluster.service_cidrs.items().iter().find(|range| range.contains(api.ip()));
    let suspicion =
        Suspicion::warning("Pods on this node set a proxy that also captures their requests to the API server.")
            .fact(format!("NO_PROXY does not cover {} in {}", api.ip(), list(&captured, 5)))
            .next_steps([
                step("Read the proxy variables in those pods' spec."),
                step(format!("Add {},.svc to NO_PROXY.", range.map_or(api.ip().to_string(), IpNetwork::to_string))),
            ]);
    vec![suspicion]
}

pub(crate) fn captured_pods<'a>(view: &View<'a>) -> Vec<&'a str> {
    let Some(api) = view.cluster.api.service else { return Vec::new() };
    let pods = view.snapshot.cluster.pods.items().iter().filter(|pod| pod.phase != Phase::Finished && !pod.terminating);
    let captured = pods.filter(|pod| no_proxy::captures(pod, api));
    captured.map(|pod| &*pod.name).collect()
}
