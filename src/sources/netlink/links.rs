//! Links with their addresses and bridge ports.

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;

use ipnetwork::IpNetwork;
use netlink_packet_route::address::{AddressAttribute, AddressHeaderFlags, AddressMessage};
use netlink_packet_route::link::{
    InfoBridgePort, InfoData, InfoGeneve, InfoKind, InfoPortData, InfoVxlan, LinkAttribute, LinkExtentMask, LinkFlags,
    LinkInfo, LinkLayerType, LinkMessage,
};
use nodenet_core::model::{Address, Family, Link, Mac, Name, Vxlan};

use super::Client;

/// Far above a full node's 250 pods or a bridge's 1,023 ports.
pub const MOST_LINKS: usize = 16_384;
/// In each family, so that one cannot crowd the other out. kube-proxy's IPVS mode puts every ClusterIP on one link.
const MOST_ADDRESSES_PER_LINK: usize = 256;

/// A link and what the model leaves out.
pub struct KernelLink {
    pub link: Link,
    /// For a veth, the index of its other end.
    pub peer: Option<u32>,
    bridge: Option<u32>,
    hairpin: Option<bool>,
    /// Its other end is in another network namespace.
    ends_elsewhere: bool,
}

impl KernelLink {
    /// For a link that looks like a pod's end. Docker's containers have a bridge of their own.
    pub fn leads_to_a_pod(&self, pod_bridge: Option<u32>) -> bool {
        self.ends_elsewhere && self.bridge == pod_bridge
    }
}

/// Every link, in the order of their indexes.
pub fn dump(client: &mut Client) -> io::Result<Vec<KernelLink>> {
    let mut links = BTreeMap::new();
    let mut too_many = false;
    client.ask(
        |handle| {
            let mut request = handle.link().get();
            request.message_mut().attributes.push(LinkAttribute::ExtMask(vec![LinkExtentMask::SkipStats]));
            request.execute()
        },
        |message| {
            too_many |= links.len() >= MOST_LINKS;
            if !too_many {
                links.insert(message.header.index, decode_link(message));
            }
        },
    )?;
    if too_many {
        return Err(io::Error::other(format!("there are more than {MOST_LINKS}")));
    }
    client.ask(
        |handle| handle.address().get().execute(),
        |message| {
            if let Some((owner, address)) = links.get_mut(&message.header.index).zip(decode_address(&message))
                && owner.link.addresses_in(Family::of(address.cidr.ip())).count() < MOST_ADDRESSES_PER_LINK
            {
                owner.link.addresses.push(address);
            }
        },
    )?;
    let ports: Vec<_> = links.values().filter_map(|it| Some((it.bridge?, it.link.index, it.hairpin))).collect();
    for (bridge, port, hairpin) in ports {
        if let Some(KernelLink { link, .. }) = links.get_mut(&bridge).filter(|it| it.link.kind == "bridge") {
            link.ports += 1;
            link.ports_without_hairpin.extend((hairpin == Some(false)).then_some(port));
        }
    }
    Ok(links.into_values().collect())
}

pub fn name(client: &mut Client, index: u32) -> io::Result<Name> {
    let mut name = Name::default();
    client.ask(|handle| handle.link().get().match_index(index).execute(), |link| name = decode_link(link).link.name)?;
    Ok(name)
}

/// The `ptp` plugin gives each pod's veth the gateway's address, alone in its prefix.
pub fn looks_like_pod_end(link: &Link) -> bool {
    matches!(link.kind.as_str(), "veth" | "netkit")
        && !link.is_for_ipvs()
        && link.addresses.iter().all(|it| is_single_address(it.cidr))
}

pub fn is_single_address(network: IpNetwork) -> bool {
    network.prefix() == if network.is_ipv4() { 32 } else { 128 }
}

pub fn decode_link(message: LinkMessage) -> KernelLink {
    let header = message.header;
    let link = Link {
        index: header.index,
        kind: if header.link_layer_type == LinkLayerType::Loopback { "loopback".into() } else { Default::default() },
        up: header.flags.contains(LinkFlags::Up),
        carrier: header.flags.contains(LinkFlags::LowerUp),
        ..Link::default()
    };
    let mut decoded = KernelLink { link, peer: None, bridge: None, hairpin: None, ends_elsewhere: false };
    let mut mac = Vec::new();
    for attribute in message.attributes {
        match attribute {
            LinkAttribute::Address(bytes) => mac = bytes,
            LinkAttribute::IfName(name) => decoded.link.name = name.into(),
            LinkAttribute::Mtu(mtu) => decoded.link.mtu = mtu,
            LinkAttribute::Link(peer) => decoded.peer = Some(peer),
            LinkAttribute::LinkNetNsId(_) => decoded.ends_elsewhere = true,
            LinkAttribute::Controller(bridge) => decoded.bridge = Some(bridge),
            LinkAttribute::LinkInfo(details) => details.into_iter().for_each(|detail| match detail {
                // The kernel calls both "tun".
                LinkInfo::Kind(InfoKind::Tun) if header.link_layer_type == LinkLayerType::Ether => {
                    decoded.link.kind = "tap".into();
                }
                LinkInfo::Kind(kind) => decoded.link.kind = kind.to_string().into(),
                LinkInfo::Data(InfoData::Vxlan(settings)) => decoded.link.vxlan = Some(decode_vxlan(&settings)),
                LinkInfo::Data(InfoData::Geneve(settings)) => decoded.link.geneve_port = geneve_port(&settings),
                LinkInfo::PortData(InfoPortData::BridgePort(port)) => {
                    decoded.hairpin = port.iter().find_map(|setting| match setting {
                        InfoBridgePort::HairpinMode(on) => Some(*on),
                        _ => None,
                    });
                }
                _ => {}
            }),
            _ => {}
        }
    }
    if let Some(vxlan) = &mut decoded.link.vxlan {
        vxlan.mac = Mac::of(&mac);
    }
    decoded
}

fn decode_vxlan(settings: &[InfoVxlan]) -> Vxlan {
    let mut vxlan = Vxlan::default();
    for setting in settings {
        match *setting {
            InfoVxlan::Id(vni) => vxlan.vni = Some(vni),
            InfoVxlan::Port(port) => vxlan.port = port,
            InfoVxlan::Local(address) => vxlan.local = Some(address.into()),
            InfoVxlan::Local6(address) => vxlan.local = Some(address.into()),
            InfoVxlan::CollectMetadata(external) => vxlan.external = external,
            _ => {}
        }
    }
    vxlan
}

fn geneve_port(settings: &[InfoGeneve]) -> Option<u16> {
    settings.iter().find_map(|setting| if let InfoGeneve::Port(port) = setting { Some(*port) } else { None })
}

/// `None` for IPv6 link-local addresses. IPv4 ones stay, because node-local DNS caches listen on them.
pub fn decode_address(message: &AddressMessage) -> Option<Address> {
    let mut own = None;
    for attribute in &message.attributes {
        match attribute {
            AddressAttribute::Local(address) => own = Some(*address),
            // On a point-to-point link this is the other end.
            AddressAttribute::Address(address) => own = own.or(Some(*address)),
            _ => {}
        }
    }
    let own = own.filter(|address| !matches!(address, IpAddr::V6(address) if address.is_unicast_link_local()))?;
    Some(Address {
        cidr: IpNetwork::new(own, message.header.prefix_len).ok()?,
        duplicate: message.header.flags.contains(AddressHeaderFlags::Dadfailed),
    })
}
