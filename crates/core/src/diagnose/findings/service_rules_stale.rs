//! A ClusterIP fails though its endpoints answer, or kube-proxy has stopped keeping the rules.

use super::prelude::*;
use super::shared::cluster_ips::{about_cluster_ips, broken_cluster_ips, proxy_is_down, replacement};
use super::shared::idle_proxy;

pub static FINDING: Definition = Definition {
    rank: Rank::Services,
    ownership: Ownership::ThisNodes,
    checks: &[Check::Service],
    // kube-proxy normally follows an endpoint change within a second or two.
    hold: Duration::from_secs(3),
    explains: &[&dns_port_blocked::FINDING, &hairpin_off::FINDING],
    traced: Some(SummaryEdit::Replaced),
    raise,
    affects: Affects::Services,
    ..Definition::named("service-rules-stale")
};

/// A busy kube-proxy can take this long over a new endpoint, while its other rules work.
const SLOW_SYNC: Duration = Duration::from_secs(15);
const NEW_CANARY_SECONDS: u64 = 60;

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let broken = broken_cluster_ips(view);
    if broken.none() {
        return idle_proxy::stuck(view).into_iter().collect();
    }
    if proxy_is_down(view) {
        return Vec::new();
    }
    let steps = match replacement(view) {
        Some(name) => [
            step(format!("Read the log of this node's {name} pod, which does kube-proxy's work.")),
            step("If it is stuck, restart it."),
        ],
        None => [steps::read_kube_proxy_log(view), step("If that pod is stuck, delete it.")],
    };
    let is_only_a_new_canary = broken.all(|probe| probe.id.kind == CanaryService)
        && view.canary.pod().is_some_and(|canary| canary.age_seconds < NEW_CANARY_SECONDS);
    let suspicion = Suspicion::critical(
        "A Service fails on this node though its endpoints answer: the node's Service rules are out of date.",
    )
    .hold(is_only_a_new_canary.then_some(SLOW_SYNC))
    .next_steps(steps);
    let or_firewall = view.probes.of(&[KubeProxy]).all_passed().then(|| {
        "kube-proxy calls itself healthy, so its rules having been flushed fits too, as does a firewall rule for the ClusterIP".to_owned()
    });
    let unseen = replacement(view).map(|_| "kube-proxy has never been seen to run on this node");
    vec![about_cluster_ips(view, broken, suspicion).facts(or_firewall).facts(unseen)]
}
