//! Pods send their API requests to an HTTPS proxy.

use super::prelude::*;

pub static FINDING: Definition =
    Definition { checks: &[Check::Service], reads: &[Source::Pods], raise, ..named!("proxy-captures-cluster") };

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let Some(api) = view.cluster.api.service else { return Vec::new() };
    let pods = view.cluster.pods.items().iter().filter(|pod| pod.phase != Phase::Finished && !pod.terminating);
    let captured: Vec<&str> =
        pods.filter(|pod| pod.no_proxy.iter().any(|list| !exempts(list, api))).map(|pod| pod.name.as_str()).collect();
    let range = view.cluster.service_cidrs.items().iter().find(|range| range.contains(api.ip()));
    let suspicion =
        Suspicion::warning("Pods on this node set a proxy that also captures their requests to the API server.")
            .fact(format!("NO_PROXY does not cover {} in {}", api.ip(), list(&captured, 5)))
            .next_step(format!(
                "read the proxy variables in those pods' spec; then add {},.svc to NO_PROXY",
                range.map_or(api.ip().to_string(), IpNetwork::to_string)
            ));
    if captured.is_empty() { Vec::new() } else { vec![suspicion] }
}

/// Reads `NO_PROXY` as Go does, since most API clients are written in it.
fn exempts(no_proxy: &str, api: SocketAddr) -> bool {
    no_proxy.split(',').map(str::trim).any(|entry| {
        entry == "*"
            || entry.parse() == Ok(api)
            || entry.parse::<IpAddr>() == Ok(api.ip())
            || entry.parse::<IpNetwork>().is_ok_and(|range| range.contains(api.ip()))
    })
}
