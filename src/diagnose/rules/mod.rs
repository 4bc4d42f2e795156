//! The catalogue of findings.

mod api_server;
mod cni;
mod dns_config;
mod dns_path;
mod dual_stack;
mod forwarding;
mod ipv6;
mod kernel_tables;
mod overlap;
mod peers;
mod pool;
mod services;
mod targets;
mod unexplained;

use super::rule::Rule;
pub use targets::why_unprobed;
pub use unexplained::{UNEXPLAINED_FAILURE, unexplained};

/// Every cause stands before its symptoms. Findings of one severity are reported in this order.
static CATALOGUE: &[&Rule] = &[
    &ipv6::IPV6_DISABLED,
    &ipv6::IPV6_ADDRESS_DUPLICATE,
    &kernel_tables::CONNTRACK_FULL,
    &kernel_tables::NEIGHBOUR_TABLE_FULL,
    &cni::POD_CIDR_MISSING,
    &cni::POOL_CIDR_MISMATCH,
    &cni::POD_ADDRESS_DUPLICATE,
    &dual_stack::POD_CIDR_FAMILY_MISSING,
    &dual_stack::POD_ADDRESS_FAMILY_MISSING,
    &peers::NODE_ISOLATED,
    &ipv6::IPV6_DEFAULT_ROUTE_LOST,
    &services::SERVICE_ROUTE_MISSING,
    &forwarding::IP_FORWARDING_OFF,
    &forwarding::BRIDGE_NETFILTER_OFF,
    &forwarding::FORWARD_BLOCKED,
    &peers::MTU_BLACKHOLE,
    &api_server::APISERVER_UNREACHABLE,
    &peers::POD_ROUTE_MISSING,
    &peers::PEER_NODE_UNREACHABLE,
    &peers::PEER_PODS_UNREACHABLE,
    &dns_config::DNS_NODE_CACHE_DOWN,
    &services::KUBE_PROXY_DOWN,
    &services::SERVICE_RULES_STALE,
    &api_server::APISERVER_NOT_READY,
    &api_server::APISERVER_CERT_INVALID,
    &pool::POOL_EXHAUSTED,
    &cni::CNI_NOT_READY,
    &dns_config::DNS_SERVICE_MISSING,
    &dns_config::DNS_NO_ENDPOINTS,
    &dns_config::DNS_NAMESERVER_WRONG,
    &dns_config::DNS_DOMAIN_MISMATCH,
    &dns_config::DNS_WRONG_ANSWER,
    &dns_path::DNS_PORT_BLOCKED,
    &dns_path::DNS_REPLICA_FAILING,
    &peers::PACKET_LOSS,
    &dns_path::DNS_LOSSY,
    &overlap::CIDR_OVERLAP,
    &dns_path::DNS_UPSTREAM_FAILING,
    &dns_config::DNS_SEARCH_HIJACKED,
    &forwarding::HAIRPIN_OFF,
    &pool::POOL_LEAKED,
    &pool::POOL_NEARLY_FULL,
    &pool::POOL_TOO_SMALL,
    &dual_stack::NODE_ADDRESS_FAMILY_MISSING,
    &dual_stack::FAMILY_ORDER_MISMATCH,
    &services::PROXY_CAPTURES_CLUSTER,
    &cni::CANARY_MISSING,
    &targets::TARGET_FAILING,
    &UNEXPLAINED_FAILURE,
];

pub fn catalogue() -> impl Iterator<Item = &'static Rule> {
    CATALOGUE.iter().copied()
}

/// Whether that finding is a symptom of this one, directly or through others.
pub fn can_explain(cause: &Rule, symptom: &str) -> bool {
    // Causes come first, so one pass finds the whole chain.
    let mut symptoms = cause.explains.to_vec();
    for rule in catalogue() {
        if symptoms.contains(&rule.id) {
            symptoms.extend(rule.explains);
        }
    }
    symptoms.contains(&symptom)
}
