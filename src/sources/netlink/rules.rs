//! Policy rules, and the routes that they lead to.

use std::collections::BTreeMap;
use std::io;
use std::net::IpAddr;

use futures_util::StreamExt;
use ipnetwork::IpNetwork;
use netlink_packet_route::AddressFamily;
use netlink_packet_route::route::{RouteAttribute, RouteFlags, RouteMessage, RouteType};
use netlink_packet_route::rule::{RuleAction, RuleAttribute, RuleFlags, RuleMessage};
use nodenet_core::model::{Family, Route};
use rtnetlink::IpVersion;

use super::{Client, routes};

pub const MAIN_TABLE: u32 = 254;
pub const LOCAL_TABLE: u32 = 255;
const DEFAULT_TABLE: u32 = 253;
/// Some CNIs add two for each pod.
const MOST_RULES: usize = 4096;
/// Ten for each node of the largest cluster.
const MOST_ROUTES: usize = 50_000;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rule {
    pub priority: u32,
    pub inverted: bool,
    pub from: Option<IpNetwork>,
    pub to: Option<IpNetwork>,
    pub arriving_on: Option<String>,
    /// It asks for a mark, a port, a user or the like, which ordinary traffic lacks.
    pub is_special: bool,
    pub action: RuleEffect,
    /// Matches of this length or less are ignored.
    pub suppressed_length: Option<u32>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum RuleEffect {
    Lookup(u32),
    Goto(u32),
    Discard(&'static str),
    #[default]
    Nothing,
}

impl Rule {
    pub fn can_divert(&self) -> bool {
        match self.action {
            RuleEffect::Lookup(table) => ![MAIN_TABLE, LOCAL_TABLE, DEFAULT_TABLE].contains(&table),
            action => matches!(action, RuleEffect::Discard(_)),
        }
    }
}

/// In the kernel's order.
pub fn dump(client: &mut Client, family: Family) -> io::Result<Vec<Rule>> {
    let version = if family == Family::Ipv4 { IpVersion::V4 } else { IpVersion::V6 };
    let mut rules = Vec::new();
    bounded(client, MOST_RULES, |handle| handle.rule().get(version).execute(), |message| rules.push(decode(message)))?;
    Ok(rules)
}

fn decode(RuleMessage { header, attributes, .. }: RuleMessage) -> Rule {
    let inverted = header.flags.contains(RuleFlags::Invert);
    let mut rule = Rule { inverted, is_special: header.tos != 0, ..Rule::default() };
    let (mut table, mut target) = (header.table.into(), 0);
    for attribute in attributes {
        match attribute {
            RuleAttribute::Priority(priority) => rule.priority = priority,
            RuleAttribute::Source(address) => rule.from = IpNetwork::new(address, header.src_len).ok(),
            RuleAttribute::Destination(address) => rule.to = IpNetwork::new(address, header.dst_len).ok(),
            RuleAttribute::Iifname(name) => rule.arriving_on = Some(name),
            RuleAttribute::Table(number) => table = number,
            RuleAttribute::Goto(priority) => target = priority,
            RuleAttribute::SuppressPrefixLen(length) => rule.suppressed_length = (length != u32::MAX).then_some(length),
            RuleAttribute::FwMark(mark) => rule.is_special |= mark != 0,
            RuleAttribute::UidRange(range) => rule.is_special |= range.start != 0,
            RuleAttribute::Oifname(_)
            | RuleAttribute::TunId(_)
            | RuleAttribute::L3MDev(_)
            | RuleAttribute::IpProtocol(_)
            | RuleAttribute::SourcePortRange(_)
            | RuleAttribute::DestinationPortRange(_) => rule.is_special = true,
            _ => {}
        }
    }
    rule.action = match header.action {
        RuleAction::ToTable => RuleEffect::Lookup(table),
        RuleAction::Goto => RuleEffect::Goto(target),
        RuleAction::Blackhole => RuleEffect::Discard("blackhole"),
        RuleAction::Unreachable => RuleEffect::Discard("unreachable"),
        RuleAction::Prohibit => RuleEffect::Discard("prohibit"),
        _ => RuleEffect::Nothing,
    };
    rule
}

/// The longest match, by table and address.
pub type Matches = BTreeMap<(u32, IpAddr), (RouteType, Route)>;

/// Reads every table of the family, since a lookup cannot name one, and keeps only the matches.
pub fn matches(client: &mut Client, family: Family, addresses: &[IpAddr]) -> io::Result<Matches> {
    let mut request = RouteMessage::default();
    request.header.address_family = if family == Family::Ipv4 { AddressFamily::Inet } else { AddressFamily::Inet6 };
    let mut best = Matches::new();
    let keep = |message: RouteMessage| {
        let header = &message.header;
        let is_plain = header.source_prefix_length == 0 && !header.flags.contains(RouteFlags::Cloned);
        let Some(route) = routes::decode(&message).filter(|_| is_plain) else { return };
        let table = message.attributes.iter().find_map(|attribute| match attribute {
            RouteAttribute::Table(table) => Some(*table),
            _ => None,
        });
        for &address in addresses.iter().filter(|address| route.destination.contains(**address)) {
            // Of equal prefixes, the kernel lists the preferred one first.
            let key = (table.unwrap_or(header.table.into()), address);
            if best.get(&key).is_none_or(|(_, known)| known.destination.prefix() < route.destination.prefix()) {
                best.insert(key, (header.kind, route.clone()));
            }
        }
    };
    bounded(client, MOST_ROUTES, |handle| handle.route().get(request).execute(), keep)?;
    Ok(best)
}

fn bounded<T, Replies: futures_util::Stream<Item = Result<T, rtnetlink::Error>>>(
    client: &mut Client,
    most: usize,
    request: impl FnOnce(rtnetlink::Handle) -> Replies,
    mut each: impl FnMut(T),
) -> io::Result<()> {
    let mut count = 0;
    let counting = |reply| {
        count += 1;
        each(reply);
    };
    client.ask(|handle| request(handle).take(most + 1), counting)?;
    if count > most {
        // The rest of the dump is still in its socket.
        *client = Client::default();
        return Err(io::Error::other(format!("there are more than {most}")));
    }
    Ok(())
}
