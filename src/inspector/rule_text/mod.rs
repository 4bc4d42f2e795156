//! A rule in words, close to how `nft list` prints it. An expression that is not known here shows as `[its name]`.
//!
//! The numbers of attributes are those of the kernel's `nf_tables.h`.

mod operand;
mod xtables;

use nodenet_core::model::Family;
use operand::{Kind, Operand};

use super::attributes::{Attributes, c_text};

const NFTA_RULE_EXPRESSIONS: u16 = 4;
const NFTA_RULE_USERDATA: u16 = 7;
const NFTA_LIST_ELEM: u16 = 1;
const NFTA_DATA_VALUE: u16 = 1;
const NFTA_DATA_VERDICT: u16 = 2;
/// As many as the kernel allows.
const MOST_EXPRESSIONS: usize = 128;

pub struct RuleText {
    pub text: String,
    /// It gives packets another destination.
    pub diverts: bool,
}

/// A member of a set, or the end of a range of members.
pub struct Element {
    key: Vec<u8>,
    is_end: bool,
    verdict: Option<String>,
}

impl Element {
    pub fn parse(bytes: &[u8]) -> Self {
        let (element, key, data, flags) = (Attributes(bytes), 1, 2, 3);
        Self {
            key: value(element, key).into(),
            is_end: element.u32(flags).is_some_and(|flags| flags & 1 != 0),
            verdict: verdict(element.nested(data)),
        }
    }
}

/// Gives the members of a set without a name, unless they are too many.
pub type Sets<'a> = &'a dyn Fn(&str) -> Option<Vec<Element>>;

/// `rule` is a rule's attributes, and `family` that of a packet that it matched.
pub fn render(rule: &[u8], family: Family, sets: Sets) -> RuleText {
    let rule = Attributes(rule);
    let mut writer =
        Writer { family, sets, words: Vec::new(), loaded: Vec::new(), transport: None, comment: None, diverts: false };
    for expression in rule.nested(NFTA_RULE_EXPRESSIONS).all(NFTA_LIST_ELEM).map(Attributes).take(MOST_EXPRESSIONS) {
        let name = expression.text(1).unwrap_or_default();
        if writer.write(&name, expression.nested(2)).is_none() {
            writer.words.push(format!("[{name}]"));
        }
    }
    let comment = writer.comment.or_else(|| comment(rule.bytes(NFTA_RULE_USERDATA)?));
    writer.words.extend(comment.map(|comment| format!("comment \"{comment}\"")));
    RuleText { text: writer.words.join(" "), diverts: writer.diverts }
}

/// User data is a list of type, length and value. Type 0 is the comment.
fn comment(mut data: &[u8]) -> Option<String> {
    loop {
        let ([kind, length], rest) = data.split_first_chunk()?;
        let (value, rest) = rest.split_at_checked(usize::from(*length))?;
        if *kind == 0 {
            return Some(c_text(value));
        }
        data = rest;
    }
}

fn value(attributes: Attributes<'_>, kind: u16) -> &[u8] {
    attributes.nested(kind).bytes(NFTA_DATA_VALUE).unwrap_or_default()
}

fn verdict(data: Attributes) -> Option<String> {
    let verdict = data.nested(NFTA_DATA_VERDICT);
    let chain = || verdict.text(2).unwrap_or_default();
    Some(match verdict.u32(1)?.cast_signed() {
        0 => "drop".into(),
        1 => "accept".into(),
        -3 => format!("jump {}", chain()),
        -4 => format!("goto {}", chain()),
        -5 => "return".into(),
        _ => "continue".into(),
    })
}

struct Writer<'a> {
    family: Family,
    sets: Sets<'a>,
    words: Vec<String>,
    /// What the registers hold, in the order in which they were loaded.
    loaded: Vec<(u32, Operand)>,
    /// `tcp` or `udp`, once the rule has said so.
    transport: Option<String>,
    comment: Option<String>,
    diverts: bool,
}

/// The four long registers are other names for every fourth of the short ones.
fn register(number: u32) -> u32 {
    if (1..=4).contains(&number) { 4 + number * 4 } else { number }
}

impl Writer<'_> {
    fn write(&mut self, name: &str, data: Attributes) -> Option<()> {
        let word = match name {
            "counter" | "last" => return Some(()),
            "payload" | "meta" | "ct" | "fib" | "numgen" => return self.load_or_set(name, data),
            "immediate" if data.u32(1)? != 0 => return self.load(data.u32(1), Operand::constant(value(data, 2))),
            "immediate" => verdict(data.nested(2))?,
            "bitwise" => return self.load(data.u32(2), self.held(data.u32(1))?.masked(value(data, 4), value(data, 5))),
            "byteorder" => return self.load(data.u32(2), self.held(data.u32(1))?.swapped()),
            "cmp" => return self.compare(self.held(data.u32(1))?, data.u32(2)?, value(data, 3)),
            "range" => {
                let (operand, not) = (self.held(data.u32(1))?, if data.u32(2)? == 0 { "" } else { "!= " });
                format!("{} {not}{}-{}", operand.name, operand.show(value(data, 3)), operand.show(value(data, 4)))
            }
            "lookup" => return self.look_up(data),
            "limit" => {
                let over = if data.u32(5).is_some_and(|flags| flags & 1 != 0) { "over " } else { "" };
                let bytes = if data.u32(4) == Some(1) { " bytes" } else { "" };
                let units = [(1, "second"), (60, "minute"), (3600, "hour"), (86_400, "day"), (604_800, "week")];
                let (_, unit) = units.into_iter().find(|(seconds, _)| Some(*seconds) == data.u64(2))?;
                format!("limit rate {over}{}{bytes}/{unit}", data.u64(1)?)
            }
            "log" => data.text(2).map_or("log".into(), |prefix| format!("log prefix \"{prefix}\"")),
            "reject" if data.u32(1) == Some(1) => "reject with tcp reset".into(),
            "reject" | "queue" | "notrack" => name.into(),
            "masq" => "masquerade".into(),
            "nat" if data.u32(1)? == 0 => self.translation("snat", data.u32(3), data.u32(5)),
            "nat" => self.translation("dnat", data.u32(3), data.u32(5)),
            "redir" => self.translation("redirect", None, data.u32(1)),
            "tproxy" => self.translation("tproxy", data.u32(2), data.u32(3)),
            "match" if data.text(1)? == "comment" => {
                self.comment = data.text(3);
                return Some(());
            }
            "match" | "target" => {
                let name = data.text(1)?;
                self.diverts |= ["DNAT", "REDIRECT", "TPROXY", "NETMAP"].contains(&name.as_str());
                let transport = self.transport.as_deref().unwrap_or("th");
                let text = xtables::render(&name, data.u32(2)?, data.bytes(3)?, self.family, transport);
                text.unwrap_or_else(|| format!("[{name}]"))
            }
            _ => return None,
        };
        self.say(word);
        Some(())
    }

    /// `tcp dport 22` needs no `meta l4proto tcp` before it.
    fn say(&mut self, word: String) {
        let implied = match word.split(' ').next() {
            Some("ip") => "meta nfproto ipv4".into(),
            Some("ip6") => "meta nfproto ipv6".into(),
            first => format!("meta l4proto {}", first.unwrap_or_default()),
        };
        self.words.retain(|earlier| *earlier != implied);
        self.words.extend((!word.is_empty()).then_some(word));
    }

    fn load(&mut self, into: Option<u32>, operand: Operand) -> Option<()> {
        let into = register(into?);
        self.loaded.retain(|(register, _)| *register < into);
        self.loaded.push((into, operand));
        Some(())
    }

    fn held(&self, number: Option<u32>) -> Option<Operand> {
        let wanted = register(number?);
        self.loaded.iter().find(|(register, _)| *register == wanted).map(|(_, operand)| operand.clone())
    }

    fn load_or_set(&mut self, name: &str, data: Attributes) -> Option<()> {
        let (operand, source) = match name {
            "payload" => (self.payload(data.u32(2)?, data.u32(3)?, data.u32(4)?), data.u32(5)),
            "meta" => (Operand::meta(data.u32(2)?), data.u32(3)),
            "ct" => (Operand::conntrack(data.u32(2)?, data.bytes(3).and_then(<[u8]>::first).copied()), data.u32(4)),
            "fib" => (Operand::fib(data.u32(2)?, data.u32(3)?), None),
            _ => {
                let how = if data.u32(3)? == 1 { "random" } else { "inc" };
                (Operand::new(format!("numgen {how} mod {}", data.u32(2)?), Kind::HostNumber), None)
            }
        };
        if source.is_none() {
            return self.load(data.u32(1), operand);
        }
        let word = format!("{} set {}", operand.name, self.held(source)?.as_value_of(&operand));
        self.say(word);
        Some(())
    }

    fn payload(&self, base: u32, offset: u32, length: u32) -> Operand {
        Operand::payload(base, offset, length, self.family, self.transport.as_deref().unwrap_or("th"))
    }

    fn compare(&mut self, mut operand: Operand, operator: u32, mut bytes: &[u8]) -> Option<()> {
        // nft joins the tests of neighbouring fields into one.
        while let Some((base, next_offset, length)) = operand.field.filter(|_| operator == 0)
            && let Some((own, rest)) = bytes.split_at_checked(length as usize).filter(|(_, rest)| !rest.is_empty())
        {
            self.say(operand.test(operator, own)?);
            (operand, bytes) = (self.payload(base, next_offset, u32::try_from(rest.len()).ok()?), rest);
        }
        if operand.kind == Kind::Protocol && operator == 0 {
            self.transport = Some(operand.show(bytes));
        }
        self.say(operand.test(operator, bytes)?);
        Some(())
    }

    fn look_up(&mut self, data: Attributes) -> Option<()> {
        let (set, first) = (data.text(1)?, register(data.u32(2)?));
        let keys = self.loaded.iter().filter(|(register, _)| *register >= first);
        let keys: Vec<&Operand> = keys.map(|(_, operand)| operand).collect();
        let key = keys.iter().map(|operand| operand.name.as_str()).collect::<Vec<_>>().join(" . ");
        let members = match keys[..] {
            _ if !set.starts_with("__") => format!("@{set}"),
            [only] => (self.sets)(&set).map_or("{ ... }".into(), |elements| members(only, elements)),
            _ => "{ ... }".into(),
        };
        match data.u32(3) {
            Some(0) => self.say(format!("{key} vmap {members}")),
            Some(into) => return self.load(Some(into), Operand::new(format!("{key} map {members}"), Kind::Bytes)),
            None if data.u32(5).is_some_and(|flags| flags & 1 != 0) => self.say(format!("{key} != {members}")),
            None => self.say(format!("{key} {members}")),
        }
        Some(())
    }

    fn translation(&mut self, verb: &str, address: Option<u32>, port: Option<u32>) -> String {
        self.diverts |= verb != "snat";
        let address = self.held(address).map(|held| held.as_value_of(&Operand::new("", Kind::Address)));
        let port = self.held(port).map(|held| held.as_value_of(&Operand::new("", Kind::Number)));
        match (address, port) {
            (None, None) => verb.into(),
            (Some(address), None) => format!("{verb} to {address}"),
            (Some(address), Some(port)) if address.contains(':') => format!("{verb} to [{address}]:{port}"),
            (address, Some(port)) => format!("{verb} to {}:{port}", address.unwrap_or_default()),
        }
    }
}

/// A range is kept as its first member, and an end that is one past its last.
fn members(key: &Operand, mut elements: Vec<Element>) -> String {
    elements.sort_by(|one, other| (&one.key, !one.is_end).cmp(&(&other.key, !other.is_end)));
    let has_ranges = elements.iter().any(|element| element.is_end);
    let member = |(index, element): (usize, &Element)| {
        let last = match elements.get(index + 1).filter(|next| next.is_end) {
            Some(end) => before(&end.key),
            None if has_ranges => vec![0xff; element.key.len()],
            None => element.key.clone(),
        };
        let verdict = element.verdict.as_ref().map(|verdict| format!(" : {verdict}")).unwrap_or_default();
        let upto = if last == element.key { String::new() } else { format!("-{}", key.show(&last)) };
        format!("{}{upto}{verdict}", key.show(&element.key))
    };
    let members: Vec<String> = elements.iter().enumerate().filter(|(_, element)| !element.is_end).map(member).collect();
    format!("{{ {} }}", members.join(", "))
}

fn before(number: &[u8]) -> Vec<u8> {
    let mut lower = number.to_vec();
    for byte in lower.iter_mut().rev() {
        *byte = byte.wrapping_sub(1);
        if *byte != 0xff {
            break;
        }
    }
    lower
}
