//! A pool has nothing left to give.

use super::prelude::*;
use super::shared::ipams;
use super::shared::supplies::{Supply, leak_list, supplies};
use crate::analysis::ipam::{Basis, aws};
use crate::model::{Finding, Snapshot};

/// Kubelet tries a refused pod again within this, and an IPAM that can add addresses has done so.
const RETRY: Duration = Duration::from_secs(15);

pub static FINDING: Definition = Definition {
    rank: Rank::NewPods,
    ownership: Ownership::ThisNodesIf(has_leaked_here),
    checks: &[Check::Pool],
    causes: &[
        &cni_not_ready::FINDING,
        &canary_missing::FINDING,
        &pod_sandbox_failing::FINDING,
        &pool_leaked::FINDING,
        &pool_nearly_full::FINDING,
        &pool_too_small::FINDING,
    ],
    reads: &[Source::CniConfig, Source::Leases, Source::IpamRecords, Source::Links],
    raise,
    affects: Affects::Nothing,
    ..Definition::named("pool-exhausted")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let waiting: Vec<&str> = view
        .live_pods()
        .filter(|pod| pod.addresses.is_empty() && !pod.terminating)
        .map(|pod| pod.name.as_str())
        .collect();
    let suspicion = |supply: &Supply| {
        let refused = supply.pool.map(|pool| ipams::refused(view, pool)).unwrap_or_default();
        let is_full = supply.is_fixed() && supply.used.is_some_and(|used| used >= supply.capacity);
        let (is_certain, is_likely) = match supply.pool.map(|pool| (&pool.basis, pool.estimate)) {
            Some((Basis::Aws(ipamd), _)) => (is_full, aws::is_refusing(ipamd)),
            // The capacity is a guess here. Cilium's is known, and its pods are the least that is in use.
            Some((Basis::PodCidr | Basis::Calico(_), true)) => (false, is_full && !waiting.is_empty()),
            _ => (is_full, false),
        };
        if !is_certain && !is_likely && refused.is_empty() {
            return None;
        }
        let who = if supply.serves_pods { "pods" } else { "containers on it" };
        let summary = supply.pool.and_then(ipams::exhaustion).unwrap_or_else(|| {
            format!(
                "All {} {} of {} are in use, so new {who} cannot start.",
                supply.capacity, supply.unit, supply.subject
            )
        });
        let suspicion = supply
            .describe(view, Suspicion::critical(summary))
            .hold((!is_certain).then_some(RETRY))
            .facts(refused.iter().map(|failure| format!("{}: {}", failure.pod, excerpt(&failure.message))))
            .hides(if supply.serves_pods { Hides::All } else { Hides::SameSubject })
            .facts(leak_list(view, supply.subject))
            .facts((supply.serves_pods && !waiting.is_empty()).then(|| {
                format!("{} for an address: {}", count(waiting.len(), "pod waits", "pods wait"), list(&waiting, 5))
            }));
        Some(suspicion)
    };
    supplies(view).iter().filter_map(suspicion).collect()
}

/// A range full of real pods would only send them on to fill the next node's, and other IPAMs share their supply.
fn has_leaked_here(snapshot: &Snapshot, finding: &Finding) -> bool {
    snapshot.host_local().is_some() && finding.explains.iter().any(|id| id == pool_leaked::FINDING.id)
}
