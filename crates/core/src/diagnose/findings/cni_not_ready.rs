//! New pods get no network.

use super::prelude::*;
use super::shared::addressing::{REWRITE, about_sandboxes, sandbox_failures};
use crate::analysis::next_pod;
use crate::analysis::sandboxes::{mentions_network, missing_plugin};
use crate::model::{Finding, Snapshot};

pub static FINDING: Definition = Definition {
    rank: Rank::NewPods,
    ownership: Ownership::ThisNodesIf(lies_in_the_nodes_files),
    checks: &[Check::Pool],
    hold: REWRITE,
    causes: &[&canary_missing::FINDING, &cni_config_changed::FINDING],
    reads: &[Source::CniConfig],
    raise,
    affects: Affects::Nothing,
    ..Definition::named("cni-not-ready")
};

const AWAITS_FLANNEL: &str = "flannel has not written";

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let kubelet_says =
        view.own_node().and_then(|node| node.not_ready_reason.as_deref()).filter(|reason| mentions_network(reason));
    let kubelet_fact = kubelet_says.map(|reason| format!("kubelet says: {}", excerpt(reason)));
    let sandboxes = sandbox_failures(view).of_the_node;

    let suspicion = match (view.cni.config.get(), sandboxes.first()) {
        (Some(CniConfig::Invalid { file, reason }), _) if reason.starts_with(AWAITS_FLANNEL) => {
            Suspicion::critical("flannel's subnet file is missing, so new pods get no network.")
                .fact(format!("{file} is sound, but {}", excerpt(reason)))
                .next_steps([
                    steps::read_cni_log(view),
                    step("Leave the CNI config alone, since flannel writes the file when it starts."),
                ])
        }
        (Some(CniConfig::Invalid { file, reason }), _) => {
            Suspicion::critical("The CNI config is invalid, so new pods get no network.")
                .fact(format!("{file}: {}", excerpt(reason)))
                .next_steps([
                    step("Read the file, and compare it with a sound node's.")
                        .command(format!("cat {}", shell_word(file))),
                    step("Correct it, or rename it if another CNI left it."),
                ])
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
                .next_steps([steps::read_cni_log(view)])
        }
        (_, Some(_)) => match missing_plugin(view, &sandboxes) {
            Some((plugin, folder)) => {
                let summary = format!("The CNI plugin {plugin} is not installed, so new pods get no network.");
                about_sandboxes(Suspicion::critical(summary), &sandboxes).next_steps([
                    step("On the node, see which plugins are there.").command(format!("ls {}", shell_word(folder))),
                    step(format!("If it is missing, install the plugin {plugin} there.")),
                ])
            }
            None => {
                let summary = "Pod sandboxes keep failing on this node, so new pods get no network.";
                about_sandboxes(Suspicion::critical(summary), &sandboxes)
            }
        },
        // Kubelet takes up to 10 s to notice a config that has come back.
        _ if kubelet_says.is_some() && view.api_is_fresh() && view.network().is_none() => {
            Suspicion::critical("The container runtime has no working CNI, so new pods get no network.")
                .next_steps([steps::read_cni_log(view)])
        }
        _ => return Vec::new(),
    };
    let changed = view.network().zip(next_pod::difference(view));
    let changed =
        changed.map(|(network, change)| format!("{} has changed: {}", network.file, change.evidence.join("; ")));
    vec![suspicion.facts(kubelet_fact).facts(changed)]
}

/// A CNI that fails for want of the API, a cloud or its image shows only on nodes that are new or are starting pods.
fn lies_in_the_nodes_files(snapshot: &Snapshot, _: &Finding) -> bool {
    match snapshot.cni.config.get() {
        Some(CniConfig::Invalid { reason, .. }) => !reason.starts_with(AWAITS_FLANNEL),
        Some(CniConfig::Missing { .. }) => snapshot.history.had_cni_config,
        _ => false,
    }
}
