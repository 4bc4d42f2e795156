//! A pod that dials a load balancer's address may never pass the load balancer.

use nodenet_k8s::Service;

use super::{Case, Place};
use crate::why::source::{Query, Source};

/// The note that says so, if a pod has dialled such an address.
pub async fn caveat(case: &Case<'_>, source: &Source) -> Option<String> {
    let from_pods = || case.paths.iter().filter(|path| path.origin.place != Place::Here);
    let mut services = Vec::from_iter(case.flow.service.clone());
    // An Ingress's host is an outside name, which shows whose it is only once it is resolved.
    if case.flow.lookup.is_some() && from_pods().any(|path| path.to().is_some_and(|to| to.is_outside())) {
        services.extend(source.list(Query::everywhere().field("spec.type", "LoadBalancer")).await.unwrap_or_default());
    }
    from_pods().find_map(|path| {
        let address = path.connection.address.ip();
        let has_it = |service: &&Service| {
            service.balancer_ips().contains(&address) || service.spec.external_ips.contains(&address)
        };
        let key = services.iter().find(has_it)?.key();
        Some(format!(
            "{address} is the outside address of {key}, which a pod's own node may send straight to a backend. So this \
             proves nothing for clients outside; give here as FROM"
        ))
    })
}
