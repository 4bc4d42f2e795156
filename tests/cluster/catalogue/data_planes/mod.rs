//! Clusters whose pods are joined by real daemons. Their cases also check the marked hop and each line of the advice.

mod bgp;
mod wireguard;

use super::fault::Fault;
use super::quiet::Quiet;

pub fn faults() -> Vec<Fault> {
    bgp::faults().into_iter().chain(wireguard::faults()).collect()
}

pub fn healthy_set_ups() -> Vec<Quiet> {
    bgp::healthy_set_ups().into_iter().chain(wireguard::healthy_set_ups()).collect()
}
