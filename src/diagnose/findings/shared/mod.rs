//! What several findings need.

pub mod addressing;
pub mod api_servers;
pub mod cluster_ips;
pub mod dns;
pub mod idle_proxy;
pub mod ipams;
pub mod overlay;
pub mod peers;
pub mod supplies;

pub fn percent(part: u64, whole: u64) -> u64 {
    part.saturating_mul(100).checked_div(whole).unwrap_or(0)
}
