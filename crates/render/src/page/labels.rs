//! The page's words for what the report names in code.

use std::time::Duration;

use nodenet_core::model::{Check, HopState, Layer, Scope};
use nodenet_core::prose::span;

pub fn check(check: Check) -> &'static str {
    match check {
        Check::Dns => "DNS",
        Check::Service => "Services",
        Check::Pool => "Pod addresses",
        Check::Dualstack => "IPv4 and IPv6",
        Check::Peers => "Other nodes",
        Check::Targets => "Your targets",
    }
}

pub fn layer(layer: Layer) -> &'static str {
    match layer {
        Layer::Node => "The node has an address",
        Layer::Bridge => "The pods' bridge has one",
        Layer::Route => "The node has a route",
        Layer::PodCidr => "The node has a pod range",
        Layer::Pod => "Pods have an address",
        Layer::Service => "Services have a range",
        Layer::Traffic => "Traffic gets through",
    }
}

pub fn hop_state(state: HopState, is_slow: bool) -> &'static str {
    match state {
        HopState::Clear => "works",
        HopState::Broken if is_slow => "slow",
        HopState::Suspect if is_slow => "may be slow",
        HopState::Broken => "broken",
        HopState::Suspect => "may be broken",
        HopState::Unseen => "not tested",
    }
}

pub fn scope(scope: Scope) -> &'static str {
    match scope {
        Scope::Node => "seen from this node",
        Scope::Cluster => "concerns the whole cluster",
    }
}

pub fn age(seconds: u64) -> String {
    format!("{} ago", span(Duration::from_secs(seconds)))
}
