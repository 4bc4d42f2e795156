//! From a request to the conditions under which a packet is traced. A request that could match more is refused.

use std::io;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use nodenet_core::model::{AGENT_PORTS, Family, ProbeFlow, ProbeSender, TCP, TraceRequest, UDP, Wrapping};

const MOST_FLOWS: usize = 48;
const MOST_TUNNELS: usize = 3;
const MOST_LINKS: usize = 8;
const LONGEST_MILLIS: u64 = 8000;

const IP_IN_IP: u8 = 4;
/// The headers of UDP, VXLAN and Ethernet.
const VXLAN_OVERHEAD: u32 = 8 + 8 + 14;
const TCP_SYN: u8 = 2;

/// One direction of one flow, bare or in one tunnel.
#[derive(Debug, Clone, PartialEq)]
pub struct Tap {
    pub flow: usize,
    pub is_reply: bool,
    pub is_tunnelled: bool,
    pub conditions: Vec<Condition>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Condition {
    EtherType(u16),
    Protocol(u8),
    Equals(Field, Vec<u8>),
    Within(Field, RangeInclusive<u16>),
    HasBit(Field, u8),
}

/// An offset from the start of a header.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Field {
    Network(u32),
    Transport(u32),
}

pub fn taps(request: &TraceRequest, mesh_port: u16) -> io::Result<Vec<Tap>> {
    let limits = [
        ("flows", request.flows.len() as u64, MOST_FLOWS as u64),
        ("tunnels", request.tunnels.len() as u64, MOST_TUNNELS as u64),
        ("links", request.links.len() as u64, MOST_LINKS as u64),
        ("milliseconds", request.millis, LONGEST_MILLIS),
    ];
    if let Some((what, asked, most)) = limits.into_iter().find(|(_, asked, most)| asked > most) {
        return Err(io::Error::other(format!("a trace of {asked} {what} was refused; the most is {most}")));
    }
    let mut taps = Vec::new();
    for (index, flow) in request.flows.iter().enumerate() {
        check(flow, mesh_port).map_err(|why| io::Error::other(format!("a trace of {flow:?} was refused: {why}")))?;
        let fits = |wrapping: &Wrapping| *wrapping != Wrapping::IpInIp || flow.family == Family::Ipv4;
        for wrapping in [None].into_iter().chain(request.tunnels.iter().copied().filter(fits).map(Some)) {
            taps.extend([false, true].map(|is_reply| Tap {
                flow: index,
                is_reply,
                is_tunnelled: wrapping.is_some(),
                conditions: conditions(flow, is_reply, wrapping),
            }));
        }
    }
    Ok(taps)
}

fn check(flow: &ProbeFlow, mesh_port: u16) -> Result<(), &'static str> {
    let is_foreign = |ip: IpAddr| Family::of(ip) != flow.family;
    match flow.sender {
        _ if flow.destination.is_some_and(is_foreign) => Err("its destination is of another family"),
        ProbeSender::Canary(ip) if is_foreign(ip) => Err("its source is of another family"),
        ProbeSender::Agent { first_port } if !(1024..=u16::MAX - AGENT_PORTS + 1).contains(&first_port) => {
            Err("those are not a client's ports")
        }
        ProbeSender::Peer if flow.port != mesh_port || flow.destination.is_none() => {
            Err("other nodes' packets are traced only to the mesh's port at one address")
        }
        _ => Ok(()),
    }
}

fn conditions(flow: &ProbeFlow, is_reply: bool, wrapping: Option<Wrapping>) -> Vec<Condition> {
    use Condition::*;
    let protocol = if flow.is_tcp { TCP } else { UDP };
    let (ether_type, protocol_at, mut address_at, header_length) = match flow.family {
        Family::Ipv4 => (0x0800_u16, 9, [12, 16], 20),
        Family::Ipv6 => (0x86dd, 6, [8, 24], 40),
    };
    let (mut all, inner) = match wrapping {
        None => (vec![EtherType(ether_type), Protocol(protocol)], None),
        Some(Wrapping::IpInIp) => (vec![Protocol(IP_IN_IP)], Some(0)),
        Some(Wrapping::Vxlan { port }) => {
            let inner_type = Equals(Field::Transport(VXLAN_OVERHEAD - 2), ether_type.to_be_bytes().into());
            (vec![Protocol(UDP), Within(Field::Transport(2), port..=port), inner_type], Some(VXLAN_OVERHEAD))
        }
    };
    let network = |offset| inner.map_or(Field::Network(offset), |start| Field::Transport(start + offset));
    let transport = |offset| Field::Transport(inner.map_or(0, |start| start + header_length) + offset);
    all.extend(inner.map(|_| Equals(network(protocol_at), vec![protocol])));

    let mut port_at = [0, 2];
    if is_reply {
        address_at.reverse();
        port_at.reverse();
    }
    all.push(Within(transport(port_at[1]), flow.port..=flow.port));
    all.extend(flow.destination.map(|ip| Equals(network(address_at[1]), octets(ip))));
    all.extend(match flow.sender {
        ProbeSender::Canary(ip) => Some(Equals(network(address_at[0]), octets(ip))),
        ProbeSender::Agent { first_port } => {
            Some(Within(transport(port_at[0]), first_port..=first_port + (AGENT_PORTS - 1)))
        }
        ProbeSender::Peer => None,
    });
    all.extend(flow.is_tcp.then(|| HasBit(transport(13), TCP_SYN)));
    all
}

fn octets(ip: IpAddr) -> Vec<u8> {
    match ip {
        IpAddr::V4(ip) => ip.octets().into(),
        IpAddr::V6(ip) => ip.octets().into(),
    }
}
