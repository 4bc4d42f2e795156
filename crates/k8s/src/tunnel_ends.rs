//! What flannel and Calico publish of a node's VXLAN links, in the Node's annotations.

use std::net::IpAddr;

use nodenet_core::model::{Family, Mac, TunnelEnd};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Annotations {
    #[serde(rename = "flannel.alpha.coreos.com/backend-data")]
    flannel_ipv4: String,
    #[serde(rename = "flannel.alpha.coreos.com/backend-v6-data")]
    flannel_ipv6: String,
    #[serde(rename = "flannel.alpha.coreos.com/public-ip")]
    flannel_ipv4_address: String,
    #[serde(rename = "flannel.alpha.coreos.com/public-ipv6")]
    flannel_ipv6_address: String,
    #[serde(rename = "projectcalico.org/VXLANTunnelMACAddr")]
    calico_ipv4: String,
    #[serde(rename = "projectcalico.org/VXLANTunnelMACAddrV6")]
    calico_ipv6: String,
}

impl Annotations {
    /// Both CNIs' where there are two, since flannel never takes its own away.
    pub fn tunnel_ends(&self) -> Vec<TunnelEnd> {
        let families = [
            (Family::Ipv4, &self.flannel_ipv4, &self.flannel_ipv4_address, &self.calico_ipv4),
            (Family::Ipv6, &self.flannel_ipv6, &self.flannel_ipv6_address, &self.calico_ipv6),
        ];
        let ends = |(family, flannel, address, calico): (Family, &String, &String, &String)| {
            let data = serde_json::from_str::<serde_json::Value>(flannel).unwrap_or_default();
            let (address, vni) = (address.parse::<IpAddr>().ok(), u32::deserialize(&data["VNI"]).ok());
            let of_flannel = data["VtepMAC"].as_str().and_then(Mac::parse);
            [
                of_flannel.map(|mac| TunnelEnd { family, mac, address, vni }),
                Mac::parse(calico).map(|mac| TunnelEnd { family, mac, address: None, vni: None }),
            ]
        };
        families.into_iter().flat_map(ends).flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::{Node, slim};

    #[test]
    fn only_a_well_formed_mac_is_a_tunnels_end() {
        let ends = |annotations| json!(slim::<Node>(json!({"metadata": {"annotations": annotations}})).tunnel_ends);
        let mut flannel = json!({
            "flannel.alpha.coreos.com/backend-data": r#"{"VNI":1,"VtepMAC":"AE:01:02:03:04:05"}"#,
            "flannel.alpha.coreos.com/public-ip": "192.0.2.1",
        });
        let of_flannel = json!({"family": "ipv4", "mac": "ae:01:02:03:04:05", "address": "192.0.2.1", "vni": 1});
        assert_eq!(ends(flannel.clone()), json!([of_flannel]));
        flannel["projectcalico.org/VXLANTunnelMACAddr"] = "66:01:02:03:04:05".into();
        assert_eq!(ends(flannel), json!([of_flannel, {"family": "ipv4", "mac": "66:01:02:03:04:05", "address": null}]));
        for other_backend in ["null", "[1]", "{", r#"{"PublicKey":"x"}"#, r#"{"VtepMAC":"ae:01; reboot"}"#] {
            assert_eq!(ends(json!({"flannel.alpha.coreos.com/backend-data": other_backend})), json!([]));
        }
    }
}
