//! The kernel's trace messages: one for each rule that a traced packet matches, and for each policy that it meets.

use std::net::{IpAddr, SocketAddr};

use nodenet_core::model::{TCP, UDP};

use super::attributes::Attributes;
use super::netlink::messages;

const NFT_MSG_TRACE: u16 = 10 << 8 | 17;
const NFTA_TRACE_TABLE: u16 = 1;
const NFTA_TRACE_CHAIN: u16 = 2;
const NFTA_TRACE_RULE_HANDLE: u16 = 3;
const NFTA_TRACE_VERDICT: u16 = 5;
const NFTA_TRACE_ID: u16 = 6;
const NFTA_TRACE_NETWORK_HEADER: u16 = 8;
const NFTA_TRACE_TRANSPORT_HEADER: u16 = 9;
const NFTA_TRACE_OIF: u16 = 12;
const NFTA_TRACE_POLICY: u16 = 16;
const NFTA_VERDICT_CODE: u16 = 1;
const NFTA_VERDICT_CHAIN: u16 = 2;

#[derive(Debug, Clone, PartialEq)]
pub struct Event {
    /// The same for one packet, until it enters by another link.
    pub id: u32,
    pub place: Place,
    pub verdict: RuleVerdict,
    /// This and the link come only in the first event of each base chain.
    pub header: Option<Header>,
    pub out_link: Option<u32>,
}

/// A rule or, without a handle, the end of a chain.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub family: u8,
    pub table: String,
    pub chain: String,
    pub handle: Option<u64>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum RuleVerdict {
    Accept,
    Drop,
    /// Queued for a program, or sent elsewhere. It may yet come back.
    Taken,
    Jump(String),
    GoOn,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Header {
    pub protocol: u8,
    pub source: SocketAddr,
    pub destination: SocketAddr,
}

pub fn parse(datagram: &[u8]) -> impl Iterator<Item = Event> {
    let traces = messages(datagram).filter(|message| message.kind == NFT_MSG_TRACE);
    traces.filter_map(|message| event(*message.payload.first()?, Attributes(message.attributes())))
}

fn event(family: u8, attributes: Attributes) -> Option<Event> {
    let (policy, given) = (attributes.u32(NFTA_TRACE_POLICY), attributes.nested(NFTA_TRACE_VERDICT));
    let code = policy.or(given.u32(NFTA_VERDICT_CODE))?.cast_signed();
    // The upper bits of a final verdict hold a queue's number or a drop's reason, which is negative too.
    let verdict = match (code, code & 0xff) {
        (-4 | -3, _) => RuleVerdict::Jump(given.text(NFTA_VERDICT_CHAIN).unwrap_or_default()),
        (_, 0) => RuleVerdict::Drop,
        (_, 1) => RuleVerdict::Accept,
        (_, 2 | 3) => RuleVerdict::Taken,
        _ => RuleVerdict::GoOn,
    };
    let place = Place {
        family,
        table: attributes.text(NFTA_TRACE_TABLE)?,
        chain: attributes.text(NFTA_TRACE_CHAIN)?,
        handle: attributes.u64(NFTA_TRACE_RULE_HANDLE).filter(|_| policy.is_none()),
    };
    let transport = attributes.bytes(NFTA_TRACE_TRANSPORT_HEADER).unwrap_or_default();
    let header = attributes.bytes(NFTA_TRACE_NETWORK_HEADER).and_then(|network| header(network, transport));
    Some(Event { id: attributes.u32(NFTA_TRACE_ID)?, place, verdict, header, out_link: attributes.u32(NFTA_TRACE_OIF) })
}

fn header(network: &[u8], transport: &[u8]) -> Option<Header> {
    fn at<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
        bytes.get(offset..)?.first_chunk().copied()
    }
    let (protocol, source, destination): (u8, IpAddr, IpAddr) = match network.first()? >> 4 {
        4 => (*network.get(9)?, at::<4>(network, 12)?.into(), at::<4>(network, 16)?.into()),
        6 => (*network.get(6)?, at::<16>(network, 8)?.into(), at::<16>(network, 24)?.into()),
        _ => return None,
    };
    let port = |offset| at(transport, offset).filter(|_| [TCP, UDP].contains(&protocol)).map_or(0, u16::from_be_bytes);
    Some(Header { protocol, source: (source, port(0)).into(), destination: (destination, port(2)).into() })
}
