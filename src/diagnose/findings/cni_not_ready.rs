//! New pods get no network.

use super::prelude::*;
use super::shared::addressing::REWRITE;
use crate::analysis::ipam::PoolCount;
use crate::model::SandboxFailure;

pub static FINDING: Definition = Definition {
    checks: &[Check::Pool],
    hold: REWRITE,
    causes: &[&canary_missing::FINDING],
    reads: &[Source::CniConfig],
    raise,
    ..named!("cni-not-ready")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    // Kubelet retries a sandbox about every 12 s, so a failure that outlasts this has happened again.
    const SANDBOX_RETRY: Duration = Duration::from_secs(15);
    let mentions_network =
        |text: &str| ["network", "cni", "plugin"].iter().any(|word| text.to_lowercase().contains(word));
    let kubelet_says =
        view.own_node().and_then(|node| node.not_ready_reason.as_deref()).filter(|reason| mentions_network(reason));
    let kubelet_fact = kubelet_says.map(|reason| format!("kubelet says: {}", excerpt(reason)));
    let has_room = |pool: &PoolCount| pool.used.is_some_and(|used| used < pool.capacity);
    let is_mended = |failure: &SandboxFailure| {
        failure.message.contains("no IP addresses available")
            && !view.pools.is_empty()
            && view.pools.iter().all(has_room)
    };
    let sandboxes: Vec<&SandboxFailure> = view
        .cluster
        .sandbox_failures
        .iter()
        .filter(|failure| mentions_network(&failure.message) && !is_mended(failure))
        .collect();
    let find_installer = format!(
        "kubectl get pods -A -o wide --field-selector spec.nodeName={}, and read the log of the CNI's pod",
        view.node
    );

    let suspicion = match (view.cni.config.get(), sandboxes.first()) {
        (Some(CniConfig::Invalid { file, reason }), _) => {
            Suspicion::critical("The CNI config is invalid, so new pods get no network.")
                .fact(format!("{file}: {}", excerpt(reason)))
                .next_step(format!("correct or remove {file}"))
        }
        // On a Ready node where no config was ever seen, the likelier fault is that we look in the wrong folder.
        (Some(CniConfig::Missing { folder }), _) if view.history.had_cni_config || kubelet_says.is_some() => {
            Suspicion::critical("This node has no CNI config, so new pods get no network.")
                .fact(format!("{folder} holds no .conf, .conflist or .json file"))
                .facts(
                    view.own_node()
                        .filter(|node| node.pod_cidrs.is_empty())
                        .map(|_| "the Node has no pod CIDR, which many CNIs wait for"),
                )
                .next_step(find_installer)
        }
        (_, Some(first)) => Suspicion::critical("Pod sandboxes keep failing on this node, so new pods get no network.")
            .facts(sandboxes.iter().map(|failure| format!("{}: {}", failure.pod, excerpt(&failure.message))))
            .next_step(format!("kubectl describe pod {}", kubectl_name(&first.pod)))
            .hold((first.count < 2).then_some(SANDBOX_RETRY)),
        // Kubelet takes up to 10 s to notice a config that has come back.
        _ if kubelet_says.is_some() && view.api_is_fresh() && view.network().is_none() => {
            Suspicion::critical("The container runtime has no working CNI, so new pods get no network.")
                .next_step(find_installer)
        }
        _ => return Vec::new(),
    };
    vec![suspicion.facts(kubelet_fact)]
}
