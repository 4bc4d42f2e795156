//! The findings, one a file. docs/dev/extending.md shows how to add one.

pub mod apiserver_balancer_down;
pub mod apiserver_cert_invalid;
pub mod apiserver_endpoint_stale;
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
pub mod dns_aaaa_failing;
pub mod dns_domain_mismatch;
pub mod dns_forward_loop;
pub mod dns_host_unreachable;
pub mod dns_lossy;
pub mod dns_nameserver_wrong;
pub mod dns_no_endpoints;
pub mod dns_no_local_endpoint;
pub mod dns_node_cache_cut_off;
pub mod dns_node_cache_down;
pub mod dns_overloaded;
pub mod dns_port_blocked;
pub mod dns_records_stale;
pub mod dns_replica_failing;
pub mod dns_search_failing;
pub mod dns_search_hijacked;
pub mod dns_service_missing;
pub mod dns_upstream_failing;
pub mod dns_upstream_slow;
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
pub mod link_congested;
pub mod mtu_blackhole;
pub mod neighbour_table_full;
pub mod node_address_duplicate;
pub mod node_address_family_missing;
pub mod node_drops_packets;
pub mod node_isolated;
pub mod packet_loss;
pub mod path_slow;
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
pub mod service_takes_node_address;
pub(super) mod shared;
pub mod source_ports_exhausted;
pub mod target_failing;
#[cfg(test)]
mod tests;
pub mod tunnel_checksum_suspected;
pub mod tunnel_down;
pub mod tunnel_entry_wrong;
pub mod unexplained_failure;
pub mod uplink_mtu_lowered;

pub use super::definition::Definition;

/// In any order: `graph` sorts them.
pub(super) static ALL: &[&Definition] = &[
    &apiserver_balancer_down::FINDING,
    &apiserver_cert_invalid::FINDING,
    &apiserver_endpoint_stale::FINDING,
    &apiserver_not_ready::FINDING,
    &apiserver_unreachable::FINDING,
    &bridge_netfilter_off::FINDING,
    &canary_missing::FINDING,
    &check_blind::FINDING,
    &cidr_overlap::FINDING,
    &cni_config_changed::FINDING,
    &cni_not_ready::FINDING,
    &conntrack_full::FINDING,
    &conntrack_stale::FINDING,
    &dns_aaaa_failing::FINDING,
    &dns_domain_mismatch::FINDING,
    &dns_forward_loop::FINDING,
    &dns_host_unreachable::FINDING,
    &dns_lossy::FINDING,
    &dns_nameserver_wrong::FINDING,
    &dns_no_endpoints::FINDING,
    &dns_no_local_endpoint::FINDING,
    &dns_node_cache_cut_off::FINDING,
    &dns_node_cache_down::FINDING,
    &dns_overloaded::FINDING,
    &dns_port_blocked::FINDING,
    &dns_records_stale::FINDING,
    &dns_replica_failing::FINDING,
    &dns_search_failing::FINDING,
    &dns_search_hijacked::FINDING,
    &dns_service_missing::FINDING,
    &dns_upstream_failing::FINDING,
    &dns_upstream_slow::FINDING,
    &dns_wrong_answer::FINDING,
    &family_order_mismatch::FINDING,
    &forward_blocked::FINDING,
    &hairpin_off::FINDING,
    &host_port_failing::FINDING,
    &inbound_blocked::FINDING,
    &ip_forwarding_off::FINDING,
    &ipv6_address_duplicate::FINDING,
    &ipv6_default_route_lost::FINDING,
    &ipv6_disabled::FINDING,
    &kube_proxy_down::FINDING,
    &link_congested::FINDING,
    &mtu_blackhole::FINDING,
    &neighbour_table_full::FINDING,
    &node_address_duplicate::FINDING,
    &node_address_family_missing::FINDING,
    &node_drops_packets::FINDING,
    &node_isolated::FINDING,
    &packet_loss::FINDING,
    &path_slow::FINDING,
    &peer_node_unreachable::FINDING,
    &peer_pods_unreachable::FINDING,
    &pod_address_duplicate::FINDING,
    &pod_address_family_missing::FINDING,
    &pod_bridge_down::FINDING,
    &pod_cidr_duplicate::FINDING,
    &pod_cidr_family_missing::FINDING,
    &pod_cidr_missing::FINDING,
    &pod_egress_failing::FINDING,
    &pod_route_missing::FINDING,
    &pod_sandbox_failing::FINDING,
    &pool_cidr_mismatch::FINDING,
    &pool_exhausted::FINDING,
    &pool_leaked::FINDING,
    &pool_nearly_full::FINDING,
    &pool_too_small::FINDING,
    &proxy_captures_cluster::FINDING,
    &route_diverted::FINDING,
    &rp_filter_drops::FINDING,
    &service_route_missing::FINDING,
    &service_rules_stale::FINDING,
    &service_takes_node_address::FINDING,
    &source_ports_exhausted::FINDING,
    &target_failing::FINDING,
    &tunnel_checksum_suspected::FINDING,
    &tunnel_down::FINDING,
    &tunnel_entry_wrong::FINDING,
    &unexplained_failure::FINDING,
    &uplink_mtu_lowered::FINDING,
];
