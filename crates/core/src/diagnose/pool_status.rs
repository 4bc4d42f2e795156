//! The pool check's status and notes, for an IPAM that leaves no leases to count.

use super::findings::shared::ipams;
use super::view::View;
use crate::analysis::ipam::Basis;
use crate::model::{IpamRecords, Observed, Status};

/// `name` is the IPAM's.
pub fn without_leases(view: &View, name: &str) -> (Status, Vec<String>) {
    let pools = || view.pools.iter().filter(|pool| pool.serves_pods && !matches!(pool.basis, Basis::Bridge(_)));
    let unknown = |why: &str| (Status::Unknown, vec![format!("the pool of {name} is unknown: {why}")]);
    match view.records() {
        Some(Observed::Present(records)) if pools().next().is_none() => unknown(match records {
            IpamRecords::Calico(_) => "no IPPool is seen to serve this node",
            IpamRecords::Cilium(_) => "its CiliumNode lists no addresses",
            IpamRecords::Aws(_) => "ipamd has not found its ceiling yet",
        }),
        Some(Observed::Present(_)) if pools().any(|pool| pool.used.is_none()) => {
            unknown("it is counted by this node's pods, which cannot be read")
        }
        Some(Observed::Present(_)) => (Status::Healthy, pools().flat_map(ipams::remarks).collect()),
        Some(unread) => unknown(unread.why_unknown().unwrap_or_default()),
        None => {
            let why = match &view.cni.leases {
                Observed::NotApplicable(reason) if view.host_local().is_some() => reason.into(),
                _ => format!("pod addresses come from {name}, which nodenet cannot count"),
            };
            if pools().next().is_none() {
                return (Status::NotApplicable, vec![why]);
            }
            (Status::Healthy, vec![format!("the pool is an estimate from the pods in the Node's pod CIDR: {why}")])
        }
    }
}
