//! What the cluster says of a fault between zones.

use nodenet_core::correlate::Cut;
use nodenet_core::model::{Finding, Reachability, step};

/// The finding as the cluster sees it, with one node's for an example.
pub fn describe(cut: &Cut, node: &str, example: &Finding) -> Finding {
    let suspects = match cut.class {
        Reachability::LargeLost => "the MTU of the links",
        Reachability::Lossy => "the errors and drops on the links",
        Reachability::Slow => "the load and the routes of the links",
        _ => "the routes, peering and firewall rules",
    };
    let Cut { across, within, .. } = cut;
    let fail = if cut.class == Reachability::Slow { "are slow" } else { "fail" };
    let figures = if cut.is_probed {
        vec![
            format!("across the zones, {} of the {} node-to-node paths that are probed {fail}", across.bad, across.all),
            format!("within them, {} of {} {fail}", within.bad, within.all),
            format!("on {node}: {}", example.summary),
        ]
    } else {
        let fail = if cut.class == Reachability::Slow { "be slow" } else { "fail" };
        vec![format!(
            "{} node-to-node paths are reported to {fail} across the zones, and {} within them",
            across.bad, within.bad
        )]
    };
    Finding {
        summary: cut.summary(),
        evidence: figures.into_iter().chain(example.evidence.iter().take(1).cloned()).collect(),
        advice: [
            step("See which nodes are in each zone.")
                .command("kubectl get nodes -o wide -L topology.kubernetes.io/zone"),
            step(format!("Check {suspects} between the zones.")),
        ]
        .into(),
        explains: Vec::new(),
        ..example.clone()
    }
}
