//! What the findings about address families and the CNI share.

use crate::diagnose::findings::prelude::*;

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
