//! flannel's subnet file. Its plugin is no shell: it splits each line at the first `=` and trims nothing.

use ipnetwork::IpNetwork;
use nodenet_core::model::{RangeSet, parse_cidr};

use super::host_local::whole;
use crate::sources::files::{encoding_hint, excerpt};

pub const DEFAULT_SUBNET_FILE: &str = "/run/flannel/subnet.env";
const KEYS: [&str; 2] = ["FLANNEL_SUBNET", "FLANNEL_IPV6_SUBNET"];

/// One set for each family.
pub fn range_sets(bytes: &[u8]) -> Result<Vec<RangeSet>, String> {
    let mut ranges = [None, None];
    let mut near_miss = None;
    for (line, number) in String::from_utf8_lossy(bytes).lines().zip(1..) {
        let (key, value) = line.split_once('=').unwrap_or((line, ""));
        if let Some(index) = KEYS.iter().position(|known| *known == key) {
            // The file holds the bridge's address, and the plugin masks it.
            let subnet = parse_cidr(value).and_then(|cidr| IpNetwork::new(cidr.network(), cidr.prefix()).ok());
            let range =
                subnet.ok_or_else(|| format!("{key} is {}, which is not a CIDR", excerpt(value))).and_then(whole);
            ranges[index] = Some(range.map_err(|cause| format!("line {number}: {cause}"))?);
        } else if !key.starts_with('#') && KEYS.iter().any(|known| key.to_uppercase().contains(known)) {
            near_miss.get_or_insert_with(|| format!("; flannel skips line {number}, whose key is {}", excerpt(key)));
        }
    }
    let sets: Vec<_> = ranges.into_iter().flatten().map(|range| RangeSet(vec![range])).collect();
    if sets.is_empty() {
        return Err(format!("no {} line{}{}", KEYS.join(" or "), near_miss.unwrap_or_default(), encoding_hint(bytes)));
    }
    Ok(sets)
}
