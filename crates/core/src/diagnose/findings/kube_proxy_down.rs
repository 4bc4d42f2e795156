//! kube-proxy is not running: ClusterIPs fail, or only the old ones work.

use super::prelude::*;
use super::shared::cluster_ips::{about_cluster_ips, broken_cluster_ips, proxy_is_down};
use super::shared::idle_proxy;
use crate::analysis::service_proxy::possible_replacement;
use crate::analysis::tenants::kube_proxy_pods;

pub static FINDING: Definition = Definition {
    rank: Rank::Services,
    ownership: Ownership::ThisNodes,
    checks: &[Check::Service],
    explains: &[&dns_port_blocked::FINDING, &hairpin_off::FINDING],
    traced: Some(SummaryEdit::Added),
    raise,
    affects: Affects::Services,
    ..Definition::named("kube-proxy-down")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let broken = broken_cluster_ips(view);
    if broken.none() {
        return idle_proxy::gone(view).into_iter().collect();
    }
    if !proxy_is_down(view) {
        return Vec::new();
    }
    let pods = view.cluster.pods.get().map(|_| match kube_proxy_pods(view).next() {
        Some(pod) => {
            format!("pod {}: {}", pod.name, pod.trouble.as_deref().map_or_else(|| format!("{:?}", pod.phase), excerpt))
        }
        None => "this node has no kube-proxy pod".to_owned(),
    });
    let blind = view
        .cluster
        .api
        .servers
        .is_empty()
        .then(|| "the API servers' own addresses are unknown, so they may be down as well".to_owned());
    let if_missing = match possible_replacement(view) {
        Some(cni) => step(format!("If {} is meant to do its work now, read the log of its pod here.", cni.name)),
        None => {
            step("If it is missing from a kubeadm cluster, install it.").command("kubeadm init phase addon kube-proxy")
        }
    };
    let suspicion = Suspicion::critical("Services do not work on this node: kube-proxy is not running.")
        .next_steps([steps::find_kube_proxy(), if_missing]);
    vec![about_cluster_ips(view, broken, suspicion).facts(pods).facts(blind)]
}
