//! How a link wraps the packets that it carries.

use super::Link;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encapsulation {
    Vxlan {
        port: Option<u16>,
    },
    Geneve {
        port: Option<u16>,
    },
    /// The kernel's. Its port, keys and allowed ranges can be read only with `NET_ADMIN`.
    WireGuard,
    /// Straight into another IP packet, under one of these protocol numbers.
    Ip {
        name: &'static str,
        protocols: &'static str,
    },
    /// A TUN link: a program such as wireguard-go wraps the packets, in ways that the kernel does not know.
    ByProgram,
}

impl Encapsulation {
    /// A program nearly always chooses UDP.
    pub fn is_in_udp(self) -> bool {
        !matches!(self, Self::Ip { .. })
    }
}

impl Link {
    pub fn encapsulation(&self) -> Option<Encapsulation> {
        let in_ip = |name, protocols| Encapsulation::Ip { name, protocols };
        Some(match self.kind.as_str() {
            "vxlan" => Encapsulation::Vxlan { port: self.vxlan.as_ref().map(|vxlan| vxlan.port) },
            "geneve" => Encapsulation::Geneve { port: self.geneve_port },
            "wireguard" => Encapsulation::WireGuard,
            "ipip" => in_ip("IPIP", "4"),
            "sit" => in_ip("SIT", "41"),
            "ip6tnl" => in_ip("IP in IPv6", "4 or 41"),
            "gre" | "gretap" | "ip6gre" | "ip6gretap" => in_ip("GRE", "47"),
            "tun" => Encapsulation::ByProgram,
            _ => return None,
        })
    }

    pub fn is_tunnel(&self) -> bool {
        self.encapsulation().is_some()
    }

    /// Whether nodenet cannot check this tunnel's way to each node, as it does a VXLAN link's entries.
    pub fn is_opaque_tunnel(&self) -> bool {
        match self.encapsulation() {
            Some(Encapsulation::Vxlan { .. }) => self.vxlan.as_ref().is_some_and(|vxlan| vxlan.external),
            other => other.is_some(),
        }
    }
}
