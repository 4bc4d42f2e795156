//! What the findings about address families and the CNI share.

use crate::analysis::ipam::PoolCount;
use crate::analysis::sandboxes;
use crate::analysis::sandboxes::Failures;
use crate::diagnose::findings::prelude::*;
use crate::model::SandboxFailure;

/// A CNI's installer may take its file away for a moment while it rewrites it.
pub const REWRITE: Duration = Duration::from_secs(4);

pub fn families(addresses: impl IntoIterator<Item = IpAddr>) -> BTreeSet<Family> {
    addresses.into_iter().map(Family::of).collect()
}

pub fn cidr_families(view: &View) -> BTreeSet<Family> {
    families(view.pod_cidrs().iter().map(IpNetwork::ip))
}

/// The canary can send nothing in a family in which it has no address.
pub fn stranded(view: &View, family: Family) -> Option<Break> {
    let lacks = view.canary.pod().is_some_and(|canary| !families(canary.addresses.iter().copied()).contains(&family));
    lacks.then(|| Hop::Pod.drops(family))
}

/// Without those for want of an address, once the pools have room again.
pub fn sandbox_failures<'a>(view: &View<'a>) -> Failures<'a> {
    let has_room = |pool: &PoolCount| pool.used.is_some_and(|used| used < pool.capacity);
    let mut failures = sandboxes::sort_out(view.snapshot);
    if !view.pools.is_empty() && view.pools.iter().all(has_room) {
        failures.of_the_node.retain(|failure| !failure.message.contains("no IP addresses available"));
    }
    failures
}

pub fn about_sandboxes<'a>(suspicion: Suspicion<'a>, failures: &[&SandboxFailure]) -> Suspicion<'a> {
    // Kubelet retries a sandbox about every 12 s, so a failure that outlasts this has happened again.
    const SANDBOX_RETRY: Duration = Duration::from_secs(15);
    let Some(first) = failures.first() else { return suspicion };
    suspicion
        .facts(failures.iter().map(|failure| format!("{}: {}", failure.pod, excerpt(&failure.message))))
        .next_steps([
            step("Read the pod's Events.").command(format!("kubectl describe pod {}", kubectl_name(&first.pod)))
        ])
        .hold(if first.count < 2 { SANDBOX_RETRY } else { REWRITE })
}
