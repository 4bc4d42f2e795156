//! One tenant's own trouble. It is told in notes, which change no verdict and raise no alert.

use super::addressing::sandbox_failures;
use crate::analysis::tenants::is_beyond_one_tenant;
use crate::diagnose::findings::prelude::*;
use crate::model::KUBE_PROXY_PORTS;

pub fn notes(view: &View) -> Vec<String> {
    let of_one_tenant = |pods| Some(pods).filter(|pods: &Vec<&str>| !is_beyond_one_tenant(view, pods));
    let pods_that = |holds: fn(&Pod) -> bool| {
        view.cluster.pods.items().iter().filter(|pod| holds(pod)).map(|pod| &*pod.name).collect::<Vec<&str>>()
    };
    let is_proxy_unseen = view.history.had_kube_proxy && view.probes.of(&[KubeProxy]).none();
    let citing = |finding: &Definition, text: &str| format!("{text} ({})", finding.id);
    let notes = [
        (
            citing(
                &pod_sandbox_failing::FINDING,
                "Events say that these pods get no network, and nothing else shows the node at fault",
            ),
            Some(sandbox_failures(view).of_tenants.iter().map(|failure| &*failure.pod).collect()),
        ),
        (
            citing(&proxy_captures_cluster::FINDING, "these pods of one namespace send their API requests to a proxy"),
            of_one_tenant(proxy_captures_cluster::captured_pods(view)),
        ),
        (
            citing(&host_port_failing::FINDING, "a host port does not lead to these pods of one namespace"),
            of_one_tenant(host_port_failing::unreached_pods(view)),
        ),
        (
            "kube-proxy's own health is not probed, since these pods' host ports may hide its ports".into(),
            is_proxy_unseen
                .then(|| pods_that(|pod| KUBE_PROXY_PORTS.iter().any(|port| pod.may_take_loopback_port(*port)))),
        ),
        ("these pods are too large, so part of their spec was skipped".into(), Some(pods_that(|pod| pod.too_large))),
    ];
    let write = |(text, pods): (String, Option<Vec<&str>>)| {
        pods.filter(|pods| !pods.is_empty()).map(|pods| format!("{text}: {}", list(pods, 5)))
    };
    notes.into_iter().filter_map(write).collect()
}
