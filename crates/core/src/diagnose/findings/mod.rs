//! The findings, one a file. docs/engine.md shows how to add one.

mod apiserver_cert_invalid;
mod apiserver_not_ready;
mod apiserver_unreachable;
mod bridge_netfilter_off;
mod canary_missing;
pub mod check_blind;
mod cidr_overlap;
mod cni_config_changed;
mod cni_not_ready;
mod conntrack_full;
mod conntrack_stale;
mod dns_domain_mismatch;
mod dns_forward_loop;
pub mod dns_host_unreachable;
mod dns_lossy;
mod dns_nameserver_wrong;
mod dns_no_endpoints;
mod dns_no_local_endpoint;
mod dns_node_cache_down;
mod dns_port_blocked;
mod dns_records_stale;
mod dns_replica_failing;
mod dns_search_failing;
mod dns_search_hijacked;
mod dns_service_missing;
mod dns_upstream_failing;
mod dns_wrong_answer;
mod family_order_mismatch;
mod forward_blocked;
mod hairpin_off;
mod host_port_failing;
mod inbound_blocked;
mod ip_forwarding_off;
mod ipv6_address_duplicate;
mod ipv6_default_route_lost;
mod ipv6_disabled;
pub mod kube_proxy_down;
mod mtu_blackhole;
mod neighbour_table_full;
mod node_address_duplicate;
mod node_address_family_missing;
mod node_isolated;
mod packet_loss;
mod peer_node_unreachable;
mod peer_pods_unreachable;
mod pod_address_duplicate;
mod pod_address_family_missing;
mod pod_bridge_down;
mod pod_cidr_duplicate;
mod pod_cidr_family_missing;
mod pod_cidr_missing;
mod pod_egress_failing;
mod pod_route_missing;
mod pod_sandbox_failing;
mod pool_cidr_mismatch;
mod pool_exhausted;
mod pool_leaked;
mod pool_nearly_full;
mod pool_too_small;
mod prelude;
mod proxy_captures_cluster;
mod route_diverted;
mod rp_filter_drops;
mod service_route_missing;
mod service_rules_stale;
pub mod shared;
mod source_ports_exhausted;
pub mod target_failing;
mod tunnel_checksum_suspected;
mod tunnel_down;
mod tunnel_entry_wrong;
pub mod unexplained_failure;
mod uplink_mtu_lowered;

pub use super::definition::Definition;

/// Causes are weighed before their symptoms, whatever their place here. Only findings that no edge orders are
/// reported in this order.
pub static ALL: &[&Definition] = &[
    &ipv6_disabled::FINDING,
    &ipv6_address_duplicate::FINDING,
    &conntrack_full::FINDING,
    &neighbour_table_full::FINDING,
    &pod_cidr_missing::FINDING,
    &pool_cidr_mismatch::FINDING,
    &pod_address_duplicate::FINDING,
    &pod_cidr_family_missing::FINDING,
    &pod_address_family_missing::FINDING,
    &pod_bridge_down::FINDING,
    &pod_cidr_duplicate::FINDING,
    &node_address_duplicate::FINDING,
    &route_diverted::FINDING,
    &rp_filter_drops::FINDING,
    &node_isolated::FINDING,
    &ipv6_default_route_lost::FINDING,
    &service_route_missing::FINDING,
    &ip_forwarding_off::FINDING,
    &bridge_netfilter_off::FINDING,
    &forward_blocked::FINDING,
    &uplink_mtu_lowered::FINDING,
    &mtu_blackhole::FINDING,
    &apiserver_unreachable::FINDING,
    &tunnel_down::FINDING,
    &tunnel_entry_wrong::FINDING,
    &pod_route_missing::FINDING,
    &peer_node_unreachable::FINDING,
    &peer_pods_unreachable::FINDING,
    &dns_node_cache_down::FINDING,
    &tunnel_checksum_suspected::FINDING,
    &kube_proxy_down::FINDING,
    &service_rules_stale::FINDING,
    &apiserver_not_ready::FINDING,
    &apiserver_cert_invalid::FINDING,
    &pool_exhausted::FINDING,
    &cni_not_ready::FINDING,
    &cni_config_changed::FINDING,
    &pod_sandbox_failing::FINDING,
    &dns_service_missing::FINDING,
    &dns_forward_loop::FINDING,
    &dns_no_endpoints::FINDING,
    &dns_no_local_endpoint::FINDING,
    &dns_nameserver_wrong::FINDING,
    &dns_domain_mismatch::FINDING,
    &dns_wrong_answer::FINDING,
    &dns_port_blocked::FINDING,
    &dns_replica_failing::FINDING,
    &dns_host_unreachable::FINDING,
    &packet_loss::FINDING,
    &dns_lossy::FINDING,
    &cidr_overlap::FINDING,
    &pod_egress_failing::FINDING,
    &dns_upstream_failing::FINDING,
    &dns_search_hijacked::FINDING,
    &dns_search_failing::FINDING,
    &dns_records_stale::FINDING,
    &host_port_failing::FINDING,
    &hairpin_off::FINDING,
    &inbound_blocked::FINDING,
    &conntrack_stale::FINDING,
    &source_ports_exhausted::FINDING,
    &pool_leaked::FINDING,
    &pool_nearly_full::FINDING,
    &pool_too_small::FINDING,
    &node_address_family_missing::FINDING,
    &family_order_mismatch::FINDING,
    &proxy_captures_cluster::FINDING,
    &canary_missing::FINDING,
    &check_blind::FINDING,
    &target_failing::FINDING,
    &unexplained_failure::FINDING,
];
