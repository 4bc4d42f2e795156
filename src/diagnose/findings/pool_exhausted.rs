//! A pool has nothing left to give.

use super::prelude::*;
use super::shared::supplies::{Supply, leak_list, supplies};
use crate::model::{Finding, Snapshot};

pub static FINDING: Definition = Definition {
    ownership: Ownership::ThisNodesIf(has_leaked_here),
    checks: &[Check::Pool],
    causes: &[
        &cni_not_ready::FINDING,
        &canary_missing::FINDING,
        &pool_leaked::FINDING,
        &pool_nearly_full::FINDING,
        &pool_too_small::FINDING,
    ],
    reads: &[Source::CniConfig, Source::Leases, Source::Links],
    raise,
    ..named!("pool-exhausted")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let waiting: Vec<&str> = view
        .live_pods()
        .filter(|pod| pod.addresses.is_empty() && !pod.terminating)
        .map(|pod| pod.name.as_str())
        .collect();
    let suspicion = |supply: &Supply| {
        let who = if supply.serves_pods { "pods" } else { "containers on it" };
        let summary = format!(
            "All {} {} of {} are in use, so new {who} cannot start.",
            supply.capacity, supply.unit, supply.subject
        );
        supply
            .describe(view, Suspicion::critical(summary))
            .hides(if supply.serves_pods { Hides::All } else { Hides::SameSubject })
            .facts(leak_list(view, supply.subject))
            .facts((supply.serves_pods && !waiting.is_empty()).then(|| {
                format!("{} for an address: {}", count(waiting.len(), "pod waits", "pods wait"), list(&waiting, 5))
            }))
    };
    supplies(view)
        .iter()
        .filter(|supply| supply.used.is_some_and(|used| used >= supply.capacity))
        .map(suspicion)
        .collect()
}

/// A range full of real pods would only send them on to fill the next node's, and other IPAMs share their supply.
fn has_leaked_here(snapshot: &Snapshot, finding: &Finding) -> bool {
    snapshot.host_local().is_some() && finding.explains.iter().any(|id| id == pool_leaked::FINDING.id)
}
