//! What a rule tests, and how the values that it is compared with are written.

use std::net::IpAddr;

use nodenet_core::model::Family;

use crate::inspector::attributes::c_text;

type Names = &'static [(u64, &'static str)];

const PROTOCOLS: Names =
    &[(1, "icmp"), (4, "ipip"), (6, "tcp"), (17, "udp"), (50, "esp"), (58, "icmpv6"), (132, "sctp")];
const FAMILIES: Names = &[(2, "ipv4"), (10, "ipv6")];
const ETHER_TYPES: Names = &[(0x0800, "ip"), (0x0806, "arp"), (0x86dd, "ip6")];
const ADDRESS_TYPES: Names = &[(1, "unicast"), (2, "local"), (3, "broadcast"), (4, "anycast"), (5, "multicast")];
const STATES: Names = &[(1, "invalid"), (2, "established"), (4, "related"), (8, "new"), (64, "untracked")];
const STATUSES: Names =
    &[(1, "expected"), (2, "seen-reply"), (4, "assured"), (8, "confirmed"), (16, "snat"), (32, "dnat")];
pub const TCP_FLAGS: Names = &[(1, "fin"), (2, "syn"), (4, "rst"), (8, "psh"), (16, "ack"), (32, "urg")];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    Address,
    /// In the network's byte order.
    Number,
    HostNumber,
    Mark,
    LinkName,
    Protocol,
    Named(Names),
    HostNamed(Names),
    Flags(Names),
    Bytes,
}

#[derive(Debug, Clone)]
pub struct Operand {
    pub name: String,
    pub kind: Kind,
    /// For a known field of a header: the header, the offset of the field after it, and its own length.
    pub field: Option<(u32, u32, u32)>,
    mask: Option<Vec<u8>>,
    constant: Option<Vec<u8>>,
}

impl Operand {
    pub fn new(name: impl Into<String>, kind: Kind) -> Self {
        Self { name: name.into(), kind, field: None, mask: None, constant: None }
    }

    pub fn constant(bytes: &[u8]) -> Self {
        Self { constant: Some(bytes.into()), ..Self::new(hex(bytes), Kind::Bytes) }
    }

    pub fn payload(base: u32, offset: u32, length: u32, family: Family, transport: &str) -> Self {
        let (name, kind, whole) = match (base, offset, family) {
            (0, 0, _) => ("ether daddr".into(), Kind::Bytes, 6),
            (0, 6, _) => ("ether saddr".into(), Kind::Bytes, 6),
            (0, 12, _) => ("ether type".into(), Kind::Named(ETHER_TYPES), 2),
            (1, 2, Family::Ipv4) => ("ip length".into(), Kind::Number, 2),
            (1, 8, Family::Ipv4) => ("ip ttl".into(), Kind::Number, 1),
            (1, 9, Family::Ipv4) => ("ip protocol".into(), Kind::Protocol, 1),
            (1, 12, Family::Ipv4) => ("ip saddr".into(), Kind::Address, 4),
            (1, 16, Family::Ipv4) => ("ip daddr".into(), Kind::Address, 4),
            (1, 4, Family::Ipv6) => ("ip6 length".into(), Kind::Number, 2),
            (1, 6, Family::Ipv6) => ("ip6 nexthdr".into(), Kind::Protocol, 1),
            (1, 7, Family::Ipv6) => ("ip6 hoplimit".into(), Kind::Number, 1),
            (1, 8, Family::Ipv6) => ("ip6 saddr".into(), Kind::Address, 16),
            (1, 24, Family::Ipv6) => ("ip6 daddr".into(), Kind::Address, 16),
            (2, 0, _) => (format!("{transport} sport"), Kind::Number, 2),
            (2, 2, _) => (format!("{transport} dport"), Kind::Number, 2),
            (2, 13, _) if transport == "tcp" => ("tcp flags".into(), Kind::Flags(TCP_FLAGS), 1),
            _ => {
                let header = ["ll", "nh", "th"].get(base as usize).unwrap_or(&"ih");
                return Self::new(
                    format!("@{header},{},{}", u64::from(offset) * 8, u64::from(length) * 8),
                    Kind::Bytes,
                );
            }
        };
        Self { field: Some((base, offset + whole, whole)), ..Self::new(name, kind) }
    }

    pub fn meta(key: u32) -> Self {
        let (name, kind) = match key {
            0 => ("meta length", Kind::HostNumber),
            1 => ("meta protocol", Kind::Named(ETHER_TYPES)),
            3 => ("meta mark", Kind::Mark),
            4 => ("iif", Kind::HostNumber),
            5 => ("oif", Kind::HostNumber),
            6 => ("iifname", Kind::LinkName),
            7 => ("oifname", Kind::LinkName),
            10 => ("meta skuid", Kind::HostNumber),
            11 => ("meta skgid", Kind::HostNumber),
            15 => ("meta nfproto", Kind::Named(FAMILIES)),
            16 => ("meta l4proto", Kind::Protocol),
            17 => ("meta ibrname", Kind::LinkName),
            18 => ("meta obrname", Kind::LinkName),
            19 => ("meta pkttype", Kind::HostNumber),
            24 => ("meta random", Kind::HostNumber),
            _ => return Self::new(format!("[meta {key}]"), Kind::Bytes),
        };
        Self::new(name, kind)
    }

    pub fn conntrack(key: u32, direction: Option<u8>) -> Self {
        let (name, kind) = match key {
            0 => ("state", Kind::Flags(STATES)),
            1 => ("direction", Kind::Named(&[(0, "original"), (1, "reply")])),
            2 => ("status", Kind::Flags(STATUSES)),
            3 => ("mark", Kind::Mark),
            8 | 19 | 21 => ("saddr", Kind::Address),
            9 | 20 | 22 => ("daddr", Kind::Address),
            11 => ("proto-src", Kind::Number),
            12 => ("proto-dst", Kind::Number),
            _ => return Self::new(format!("[ct {key}]"), Kind::Bytes),
        };
        let direction = direction.map_or("", |direction| if direction == 0 { "original " } else { "reply " });
        Self::new(format!("ct {direction}{name}"), kind)
    }

    pub fn fib(result: u32, flags: u32) -> Self {
        let keys = bits(flags.into(), &[(1, "saddr"), (2, "daddr"), (4, "mark"), (8, "iif"), (16, "oif")]);
        let (name, kind) = match result {
            1 => ("oif", Kind::HostNamed(&[(0, "missing")])),
            2 => ("oifname", Kind::LinkName),
            _ => ("type", Kind::HostNamed(ADDRESS_TYPES)),
        };
        Self::new(format!("fib {} {name}", keys.replace(',', " . ")), kind)
    }

    pub fn masked(self, mask: &[u8], xor: &[u8]) -> Self {
        if mask.is_empty() || xor.iter().any(|byte| *byte != 0) {
            return Self::new(format!("[{} with bits changed]", self.name), self.kind);
        }
        Self { mask: Some(mask.into()), field: None, ..self }
    }

    pub fn swapped(self) -> Self {
        Self { kind: if self.kind == Kind::HostNumber { Kind::Number } else { Kind::Bytes }, ..self }
    }

    /// What is written for it where it is assigned to `target`.
    pub fn as_value_of(&self, target: &Self) -> String {
        self.constant.as_ref().map_or_else(|| self.name.clone(), |bytes| target.show(bytes))
    }

    pub fn test(&self, operator: u32, bytes: &[u8]) -> Option<String> {
        let (name, sign) = (&self.name, ["", "!= ", "< ", "<= ", "> ", ">= "].get(operator as usize)?);
        let whole = self.field.map_or(bytes.len(), |(_, _, length)| length as usize);
        Some(match (&self.mask, self.kind) {
            (Some(mask), Kind::Flags(_)) if operator <= 1 && bytes.iter().all(|byte| *byte == 0) => {
                format!("{name} {}{}", if operator == 0 { "! " } else { "" }, self.show(mask))
            }
            (Some(mask), Kind::Address) if prefix_length(mask).is_some() => {
                format!("{name} {sign}{}/{}", self.show(bytes), prefix_length(mask)?)
            }
            (Some(mask), _) => {
                format!("{name} & {} {}{}", self.show(mask), if operator == 0 { "== " } else { sign }, self.show(bytes))
            }
            // A prefix of whole bytes is tested by reading no more than those.
            (None, Kind::Address) if bytes.len() < whole => {
                let padded = [bytes, &vec![0; whole - bytes.len()]].concat();
                format!("{name} {sign}{}/{}", self.show(&padded), bytes.len() * 8)
            }
            (None, _) => format!("{name} {sign}{}", self.show(bytes)),
        })
    }

    pub fn show(&self, bytes: &[u8]) -> String {
        let named = |number: u64, names: Names| {
            names.iter().find(|(known, _)| *known == number).map_or(number.to_string(), |(_, name)| (*name).into())
        };
        match self.kind {
            Kind::Address => address(bytes).map_or_else(|| hex(bytes), |ip| ip.to_string()),
            Kind::LinkName => format!("\"{}{}\"", c_text(bytes), if bytes.contains(&0) { "" } else { "*" }),
            _ if bytes.len() > 8 => hex(bytes),
            Kind::Number => big_endian(bytes).to_string(),
            Kind::HostNumber => native(bytes).to_string(),
            Kind::Mark => format!("{:#x}", native(bytes)),
            Kind::Protocol => named(big_endian(bytes), PROTOCOLS),
            Kind::Named(names) => named(big_endian(bytes), names),
            Kind::HostNamed(names) => named(native(bytes), names),
            Kind::Flags(names) => bits(native(bytes), names),
            Kind::Bytes => hex(bytes),
        }
    }
}

pub fn address(bytes: &[u8]) -> Option<IpAddr> {
    <[u8; 4]>::try_from(bytes).map(IpAddr::from).or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}

fn prefix_length(mask: &[u8]) -> Option<u8> {
    ipnetwork::ip_mask_to_prefix(address(mask)?).ok()
}

fn big_endian(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0, |number, byte| number << 8 | u64::from(*byte))
}

pub fn native(bytes: &[u8]) -> u64 {
    let reversed: Vec<u8> = bytes.iter().rev().copied().collect();
    big_endian(if cfg!(target_endian = "little") { &reversed } else { bytes })
}

pub fn bits(number: u64, names: Names) -> String {
    let known = names.iter().filter(|(bit, _)| number & bit != 0).map(|(_, name)| (*name).to_owned());
    let rest = names.iter().fold(number, |rest, (bit, _)| rest & !bit);
    known.chain((rest != 0 || number == 0).then(|| format!("{rest:#x}"))).collect::<Vec<_>>().join(",")
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold("0x".into(), |text, byte| format!("{text}{byte:02x}"))
}
