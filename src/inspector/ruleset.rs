//! Reading single rules of other programs, by their handles. The rule set as a whole is never read.

use std::collections::BTreeMap;
use std::io;
use std::ops::ControlFlow;

use netlink_packet_netfilter::nftables::{
    NfTablesMessage, RuleAttribute, RuleMessage, SetElementList, SetElementMessage,
};
use nodenet_core::model::{Family, FirewallRule, clip};

use super::attributes::Attributes;
use super::events::Place;
use super::netlink::{BRIDGE, INET, IPV4, IPV6, NETDEV, Netfilter};
use super::owner::owner;
use super::rule_text::{self, Element, RuleText};

pub const NFTA_RULE_HANDLE: u16 = 3;
const NFTA_SET_ELEM_LIST_ELEMENTS: u16 = 3;
const NFTA_LIST_ELEM: u16 = 1;
/// A larger set is not spelt out.
const MOST_ELEMENTS: usize = 32;

pub struct Ruleset {
    socket: Netfilter,
    read: BTreeMap<(Place, Family), RuleText>,
}

impl Ruleset {
    pub fn open() -> io::Result<Self> {
        Ok(Self { socket: Netfilter::open()?, read: BTreeMap::new() })
    }

    /// The rule as a packet of this family that came by these chains meets it, and whether it changes destinations.
    pub fn rule(&mut self, place: &Place, chains: &[String], family: Family) -> (FirewallRule, bool) {
        let socket = &mut self.socket;
        let read = self.read.entry((place.clone(), family)).or_insert_with(|| read(socket, place, family));
        let rule = FirewallRule {
            family: family_name(place.family).into(),
            table: place.table.as_str().into(),
            chain: place.chain.as_str().into(),
            handle: place.handle,
            rule: clip(&read.text).into(),
            owner: owner(place, chains, &read.text),
        };
        (rule, read.diverts)
    }
}

fn family_name(family: u8) -> &'static str {
    match family {
        INET => "inet",
        IPV4 => "ip",
        IPV6 => "ip6",
        BRIDGE => "bridge",
        NETDEV => "netdev",
        _ => "unknown",
    }
}

fn read(socket: &mut Netfilter, place: &Place, family: Family) -> RuleText {
    let Some(handle) = place.handle else { return RuleText { text: "policy drop".into(), diverts: false } };
    let attributes = vec![
        RuleAttribute::Table(place.table.clone()),
        RuleAttribute::Chain(place.chain.clone()),
        RuleAttribute::Handle(handle),
    ];
    match socket.get(place.family, NfTablesMessage::GetRule(RuleMessage { attributes })) {
        Ok(rule) => rule_text::render(&rule, family, &|set| elements(place, set)),
        Err(error) => RuleText { text: format!("(it could not be read, and may be gone: {error})"), diverts: false },
    }
}

fn elements(place: &Place, set: &str) -> Option<Vec<Element>> {
    let attributes = vec![SetElementList::Table(place.table.clone()), SetElementList::Set(set.into())];
    let mut all = Vec::new();
    let dumped =
        Netfilter::dump(place.family, NfTablesMessage::GetSetElement(SetElementMessage { attributes }), |part| {
            let list = Attributes(part.attributes()).nested(NFTA_SET_ELEM_LIST_ELEMENTS);
            all.extend(list.all(NFTA_LIST_ELEM).map(Element::parse));
            if all.len() > MOST_ELEMENTS { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
    (dumped.is_ok() && all.len() <= MOST_ELEMENTS).then_some(all)
}
