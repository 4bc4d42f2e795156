//! The commonest of iptables' matches and targets, which iptables-nft hands to the kernel as C structs.

use std::net::SocketAddr;

use nodenet_core::model::Family;

use super::operand::{TCP_FLAGS, address, bits, native};

/// `None` for one that is not known, or that tests more than is written here.
pub fn render(name: &str, revision: u32, info: &[u8], family: Family, transport: &str) -> Option<String> {
    let number = |offset: usize, length: usize| info.get(offset..offset + length).map(native);
    let not = |inverted: u64| if inverted == 0 { "" } else { "!= " };
    let words: Vec<String> = match (name, revision) {
        ("tcp" | "udp", 0) => {
            let inverted = number(if name == "tcp" { 11 } else { 8 }, 1)?;
            let mut words = Vec::new();
            for (side, offset, bit) in [("sport", 0, 1), ("dport", 4, 2)] {
                let (low, high) = (number(offset, 2)?, number(offset + 2, 2)?);
                let ports = if low == high { low.to_string() } else { format!("{low}-{high}") };
                words.extend(
                    ((low, high) != (0, 0xffff)).then(|| format!("{name} {side} {}{ports}", not(inverted & bit))),
                );
            }
            if name == "tcp" && number(9, 1)? != 0 {
                let (mask, set) = (bits(number(9, 1)?, TCP_FLAGS), bits(number(10, 1)?, TCP_FLAGS));
                words.push(format!("tcp flags & {mask} {} {set}", if inverted & 4 == 0 { "==" } else { "!=" }));
            }
            words
        }
        ("multiport", 1) => {
            let side = ["sport", "dport", "port"].get(usize::from(*info.first()?))?;
            let mut ports = String::new();
            for index in 0..usize::from(*info.get(1)?).min(15) {
                let starts_a_range = number(32 + index, 1)? != 0;
                ports += &format!("{}{}", number(2 + index * 2, 2)?, if starts_a_range { "-" } else { ", " });
            }
            vec![format!("{transport} {side} {}{{ {} }}", not(number(47, 1)?), ports.trim_end_matches(", "))]
        }
        ("conntrack", 2 | 3) => {
            // The other flag only says that the rule was written as `-m state`.
            let (state, alias) = (1, 1 << 13);
            if number(146, 2)? & !alias != state {
                return None;
            }
            let names = &[
                (1, "invalid"),
                (2, "established"),
                (4, "related"),
                (8, "new"),
                (64, "snat"),
                (128, "dnat"),
                (256, "untracked"),
            ];
            vec![format!("ct state {}{}", not(number(148, 2)? & state), bits(number(150, 2)?, names))]
        }
        ("mark", 1) => {
            let sign = if number(8, 1)? == 0 { "==" } else { "!=" };
            vec![format!("meta mark & {:#x} {sign} {:#x}", number(4, 4)?, number(0, 4)?)]
        }
        ("addrtype", 1) => {
            let names = &[(2, "unicast"), (4, "local"), (8, "broadcast"), (16, "anycast"), (32, "multicast")];
            let inverted = number(4, 4)?;
            let sides = [("saddr", number(0, 2)?, 1), ("daddr", number(2, 2)?, 2)].into_iter();
            let test = |(side, types, bit)| format!("fib {side} type {}{}", not(inverted & bit), bits(types, names));
            sides.filter(|(_, types, _)| *types != 0).map(test).collect()
        }
        ("DNAT", 1 | 2) => {
            let ip = address(info.get(4..if family == Family::Ipv4 { 8 } else { 20 })?)?;
            let port = u16::from_be_bytes(*info.get(36..)?.first_chunk()?);
            vec![if port == 0 { format!("dnat to {ip}") } else { format!("dnat to {}", SocketAddr::new(ip, port)) }]
        }
        ("REJECT" | "REDIRECT" | "MASQUERADE" | "DNAT" | "SNAT" | "TPROXY" | "LOG", _) => vec![name.to_lowercase()],
        ("NFQUEUE", _) => vec!["queue".into()],
        _ => return None,
    };
    Some(words.join(" "))
}
