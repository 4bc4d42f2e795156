//! The findings, one a file. docs/dev/extending.md shows how to add one.

pub mod apiserver_cert_invalid;
pub mod apiserver_not_ready;
pub mod apiserver_unreachable;
pub mod bridge_netfilter_off;
pub mod canary_missing;
pub mod check_blind;
pub mod cidr_overlap;
pub mod cni_config_changed;
pub mod cni_not_ready;
pub mod conntrack_full;
pub mod conntrack_stale;
pub mod dns_domain_mismatch;
pub mod dns_forward_loop;
pub mod dns_host_unreachable;
pub mod dns_lossy;
pub mod dns_nameserver_wrong;
pub mod dns_no_endpoints;
pub mod dns_no_local_endpoint;
pub mod dns_node_cache_down;
pub mod dns_port_blocked;
pub mod dns_records_stale;
pub mod dns_replica_failing;
pub mod dns_search_failing;
pub mod dns_search_hijacked;
pub mod dns_service_missing;
pub mod dns_upstream_failing;
pub mod dns_wrong_answer;
pub mod family_order_mismatch;
pub mod forward_blocked;
pub mod hairpin_off;
pub mod host_port_failing;
pub mod inbound_blocked;
pub mod ip_forwarding_off;
pub mod ipv6_address_duplicate;
pub mod ipv6_default_route_lost;
pub mod ipv6_disabled;
pub mod kube_proxy_down;
pub mod mtu_blackhole;
pub mod neighbour_table_full;
pub mod node_address_duplicate;
pub mod node_address_family_missing;
pub mod node_isolated;
pub mod packet_loss;
pub mod peer_node_unreachable;
pub mod peer_pods_unreachable;
pub mod pod_address_duplicate;
pub mod pod_address_family_missing;
pub mod pod_bridge_down;
pub mod pod_cidr_duplicate;
pub mod pod_cidr_family_missing;
pub mod pod_cidr_missing;
pub mod pod_egress_failing;
pub mod pod_route_missing;
pub mod pod_sandbox_failing;
pub mod pool_cidr_mismatch;
pub mod pool_exhausted;
pub mod pool_leaked;
pub mod pool_nearly_full;
pub mod pool_too_small;
mod prelude;
pub mod proxy_captures_cluster;
pub mod route_diverted;
pub mod rp_filter_drops;
pub mod service_route_missing;
pub mod service_rules_stale;
pub(super) mod shared;
pub mod source_ports_exhausted;
pub mod target_failing;
pub mod tunnel_checksum_suspected;
pub mod tunnel_down;
pub mod tunnel_entry_wrong;
pub mod unexplained_failure;
pub mod uplink_mtu_lowered;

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
