//! The clusters beside the standard one.

use crate::harness::Shape;

const fn shape(name: &'static str, variables: &'static [(&'static str, &'static str)]) -> Shape {
    Shape { name, variables, values: Some("") }
}

pub const OVERLAY: Shape = shape("overlay", &[("NODES", "cp w1 w2"), ("NETWORK", "vxlan"), ("PROXY", "nftables")]);
pub const IPV4_NFTABLES: Shape = shape("ipv4-nftables", &[("FAMILIES", "4"), ("PROXY", "nftables")]);
pub const IPV6_IPTABLES: Shape = shape("ipv6-iptables", &[("FAMILIES", "6")]);
pub const IPV6_NFTABLES: Shape = shape("ipv6-nftables", &[("FAMILIES", "6"), ("PROXY", "nftables")]);
pub const ROUTED: Shape = shape("routed", &[("NODES", "cp w1 w2"), ("CNI", "routed")]);
pub const BGP: Shape = shape("bgp", &[("NODES", "cp w1 w2"), ("CNI", "routed"), ("NETWORK", "bgp")]);
pub const WIREGUARD: Shape = shape("wireguard", &[("NODES", "cp w1 w2"), ("NETWORK", "wireguard")]);
pub const ONE_NODE: Shape = shape("one-node", &[("NODES", "cp"), ("FAMILIES", "4")]);
pub const IPV6_FIRST: Shape = shape("ipv6-first", &[("FAMILIES", "6 4")]);

/// IPv4 with iptables, and nothing else where convention puts it.
pub const UNCONVENTIONAL: Shape = Shape {
    name: "ipv4-unconventional",
    variables: &[
        ("FAMILIES", "4"),
        ("CNI", "ptp"),
        ("CNI_DATA_DIR", "/run/cni-ipam-state"),
        ("DOMAIN", "k8s.internal"),
        ("DNS_SERVICE", "resolver"),
        ("DNS_HOST", "53"),
        ("APISERVER_FLAGS", "--anonymous-auth=false"),
    ],
    values: Some("platform: kind"),
};
