//! The faults, by the check that they upset. Most are caused on cp, which hosts no DNS replica.

pub mod addresses;
mod api;
pub mod delay;
mod dns;
mod dualstack;
mod engine;
mod firewall;
mod next_pod;
mod overlays;
mod peers;
mod pool;
mod resolvers;
pub mod routing;
mod service;
mod targets;
mod together;
mod workloads;

use super::expectation::{Expected, Others, everywhere, on};
use super::fault::{Fault, fault};
use super::shapes::*;
use super::step::*;

const CP: &[&str] = &["cp"];
const W1: &[&str] = &["w1"];
const W2: &[&str] = &["w2"];
const W3: &[&str] = &["w3"];

pub fn all() -> Vec<Fault> {
    let groups = [
        dns::all,
        resolvers::all,
        super::slow_dns::faults,
        service::all,
        workloads::all,
        api::all,
        pool::all,
        dualstack::all,
        peers::all,
        delay::all,
        super::loss::faults,
        routing::all,
        addresses::all,
        overlays::all,
        super::data_planes::faults,
        super::traffic::faults,
        next_pod::all,
        together::all,
        engine::all,
        targets::all,
        super::platforms::faults,
        super::stand_ins::faults,
        super::node_caches::faults,
        super::balanced_api::faults,
        firewall::all,
    ];
    groups.into_iter().flat_map(|group| group()).collect()
}
