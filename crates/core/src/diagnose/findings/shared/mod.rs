//! What several findings need.

pub mod addressing;
pub mod api_servers;
pub mod cluster_ips;
pub mod dns;
pub mod drop_counters;
pub mod full_links;
pub mod idle_proxy;
pub mod ipams;
pub mod node_cache;
pub mod overlay;
pub mod peers;
pub mod route_steps;
pub mod samples;
pub mod steps;
pub mod supplies;
pub mod tenants;
pub mod tunnel_steps;
pub mod upstream;

pub fn percent(part: u64, whole: u64) -> u64 {
    part.saturating_mul(100).checked_div(whole).unwrap_or(0)
}

/// An address, with the pod or node that has it where that is known.
pub fn holder(view: &crate::diagnose::view::View, ip: std::net::IpAddr) -> String {
    let pod = view.live_pods().find(|pod| pod.addresses.contains(&ip)).map(|pod| format!("pod {}", pod.name));
    let name = pod.or_else(|| view.node_with(ip).map(|node| format!("node {node}")));
    name.map_or_else(|| ip.to_string(), |name| format!("{name} ({ip})"))
}
