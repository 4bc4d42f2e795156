//! The inspector's own tables. They belong to its socket, so the kernel removes them when that closes.
//!
//! Their rules only set `meta nftrace`, and their chains accept, which leaves every other chain its say.

use std::collections::BTreeMap;
use std::io;
use std::ops::ControlFlow;

use netlink_packet_core::DefaultNla;
use netlink_packet_netfilter::nftables::{
    Bitwise, ChainAttribute, ChainMessage, Cmp, DataAttribute, ExpressionAttribute, Expressions, Hook as HookAttribute,
    HookNumber, Immediate, ListAttribute, Meta, MetaKey, NfTablesMessage, Operator, Payload, Register, RuleAttribute,
    RuleMessage, TableAttribute, TableFlags, TableMessage, Verdict, VerdictAttribute,
};
use nodenet_core::model::Hook;

use super::attributes::Attributes;
use super::netlink::{BRIDGE, INET, NETDEV, Netfilter};
use super::ruleset::NFTA_RULE_HANDLE;
use super::taps::{Condition, Field, Tap};

pub const TABLE: &str = "nodenet-trace";
pub const TAPS: &str = "taps";
/// For each tap. A packet may meet its tap on up to four hooks.
const PACKETS_A_SECOND: u64 = 20;
const BURST: u32 = 40;
/// Keeps a transaction within the socket's buffer.
const RULES_AT_ONCE: usize = 128;
/// The outermost priorities are the kernel's own.
const FIRST: i32 = i32::MIN + 1;
const LAST: i32 = i32::MAX - 1;
const ACCEPT: u32 = 1;

/// A chain before or after all others on its hook. A traced packet that passes it shows how far it got.
pub struct Checkpoint {
    pub chain: &'static str,
    pub hook: Hook,
    pub is_last: bool,
    /// A reply to a masqueraded probe has the agent's port again only at input.
    has_taps: bool,
}

pub const CHECKPOINTS: [Checkpoint; 9] = {
    const fn at(chain: &'static str, hook: Hook, is_last: bool, has_taps: bool) -> Checkpoint {
        Checkpoint { chain, hook, is_last, has_taps }
    }
    [
        at("before-prerouting", Hook::Prerouting, false, true),
        at("after-prerouting", Hook::Prerouting, true, false),
        at("before-input", Hook::Input, false, true),
        at("after-input", Hook::Input, true, false),
        at("before-forward", Hook::Forward, false, false),
        at("before-output", Hook::Output, false, true),
        at("after-output", Hook::Output, true, false),
        at("before-postrouting", Hook::Postrouting, false, false),
        at("after-postrouting", Hook::Postrouting, true, false),
    ]
};

pub struct Tables {
    /// Dropping it removes the tables.
    _owner: Netfilter,
    /// The index of the tap, by the family and handle of its rule.
    pub taps: BTreeMap<(u8, u64), usize>,
}

impl Tables {
    pub fn create(taps: &[Tap], links: &[String]) -> io::Result<Self> {
        let (mut owner, mut handles) = (Netfilter::open()?, BTreeMap::new());
        fill(&mut owner, INET, taps, &mut handles)?;
        let checkpoint = |point: &Checkpoint| {
            let chain = base_chain(point.chain, number(point.hook), if point.is_last { LAST } else { FIRST }, None);
            [chain].into_iter().chain(point.has_taps.then(|| jump_to_taps(point.chain)))
        };
        owner.create(INET, CHECKPOINTS.iter().flat_map(checkpoint))?;

        // A kernel that lacks one of these families has no rule in it either. Hook 0 is the first of both.
        let entrance = |chain: &str, link| [base_chain(chain, 0, FIRST, link), jump_to_taps(chain)];
        if !taps.is_empty() && fill(&mut owner, BRIDGE, taps, &mut handles).is_ok() {
            let _ = owner.create(BRIDGE, entrance("bridge", None));
        }
        if !links.is_empty() && fill(&mut owner, NETDEV, taps, &mut handles).is_ok() {
            for (index, link) in links.iter().enumerate() {
                let _ = owner.create(NETDEV, entrance(&format!("ingress-{index}"), Some(link.clone())));
            }
        }
        Ok(Self { _owner: owner, taps: handles })
    }
}

fn number(hook: Hook) -> u32 {
    match hook {
        Hook::Prerouting | Hook::Link => 0,
        Hook::Input => 1,
        Hook::Forward => 2,
        Hook::Output => 3,
        Hook::Postrouting => 4,
    }
}

fn fill(owner: &mut Netfilter, family: u8, taps: &[Tap], handles: &mut BTreeMap<(u8, u64), usize>) -> io::Result<()> {
    // The kernel refuses this if a table of that name exists that is not this socket's.
    let attributes = vec![TableAttribute::Name(TABLE.into()), TableAttribute::Flags(TableFlags::Owner)];
    owner.create(family, [NfTablesMessage::NewTable(TableMessage { attributes }), chain(TAPS, Vec::new())])?;
    for some in taps.chunks(RULES_AT_ONCE) {
        owner.create(family, some.iter().map(|tap| rule(TAPS, tap_expressions(tap))))?;
    }
    let attributes = vec![RuleAttribute::Table(TABLE.into()), RuleAttribute::Chain(TAPS.into())];
    let mut indexes = 0..taps.len();
    Netfilter::dump(family, NfTablesMessage::GetRule(RuleMessage { attributes }), |message| {
        let handle = Attributes(message.attributes()).u64(NFTA_RULE_HANDLE);
        handles.extend(handle.map(|handle| (family, handle)).zip(indexes.next()));
        ControlFlow::Continue(())
    })
}

fn chain(name: &str, more: Vec<ChainAttribute>) -> NfTablesMessage {
    let named = vec![ChainAttribute::Table(TABLE.into()), ChainAttribute::Name(name.into())];
    NfTablesMessage::NewChain(ChainMessage { attributes: [named, more].concat() })
}

fn base_chain(name: &str, hook: u32, priority: i32, link: Option<String>) -> NfTablesMessage {
    let place = [HookAttribute::Number(HookNumber::Other(hook)), HookAttribute::Priority(priority.cast_unsigned())];
    let hook = ChainAttribute::Hook(place.into_iter().chain(link.map(HookAttribute::NetDeviceName)).collect());
    chain(name, vec![hook, ChainAttribute::Type("filter".into()), ChainAttribute::Policy(ACCEPT)])
}

type Expression = (&'static str, Expressions);

fn rule(chain: &str, expressions: Vec<Expression>) -> NfTablesMessage {
    let element = |(name, data): Expression| {
        ListAttribute::Element(vec![ExpressionAttribute::Name(name.into()), ExpressionAttribute::Data(data)])
    };
    let attributes = vec![
        RuleAttribute::Table(TABLE.into()),
        RuleAttribute::Chain(chain.into()),
        RuleAttribute::Expressions(expressions.into_iter().map(element).collect()),
    ];
    NfTablesMessage::NewRule(RuleMessage { attributes })
}

fn jump_to_taps(chain: &str) -> NfTablesMessage {
    let jump = vec![VerdictAttribute::Code(Verdict::Jump), VerdictAttribute::Chain(TAPS.into())];
    rule(chain, vec![immediate(Register::Verdict, DataAttribute::Verdict(jump))])
}

fn tap_expressions(tap: &Tap) -> Vec<Expression> {
    let mut all = Vec::new();
    for condition in &tap.conditions {
        all.extend(match condition {
            Condition::EtherType(kind) => {
                vec![meta(MetaKey::EtherTypeProtocol), compare(Operator::Equal, &kind.to_be_bytes())]
            }
            Condition::Protocol(protocol) => vec![meta(MetaKey::L4Proto), compare(Operator::Equal, &[*protocol])],
            Condition::Equals(field, bytes) => vec![load(*field, bytes.len() as u32), compare(Operator::Equal, bytes)],
            Condition::Within(field, ports) if ports.start() == ports.end() => {
                vec![load(*field, 2), compare(Operator::Equal, &ports.start().to_be_bytes())]
            }
            Condition::Within(field, ports) => vec![
                load(*field, 2),
                compare(Operator::GreatherThanEqual, &ports.start().to_be_bytes()),
                compare(Operator::LessThanEqual, &ports.end().to_be_bytes()),
            ],
            Condition::HasBit(field, bit) => vec![load(*field, 1), keep(*bit), compare(Operator::NotEqual, &[0])],
        });
    }
    let set_trace = vec![Meta::Key(MetaKey::NftraceBit), Meta::SourceRegister(Register::Reg1)];
    all.push(limit());
    all.push(immediate(Register::Reg1, DataAttribute::Value(vec![1])));
    all.push(("meta", Expressions::Meta(set_trace)));
    all
}

fn meta(key: MetaKey) -> Expression {
    ("meta", Expressions::Meta(vec![Meta::Key(key), Meta::DestinationRegister(Register::Reg1)]))
}

fn load(field: Field, length: u32) -> Expression {
    let (base, offset) = match field {
        Field::Network(offset) => (1, offset),
        Field::Transport(offset) => (2, offset),
    };
    let into = Payload::DestinationRegister(Register::Reg1);
    ("payload", Expressions::Payload(vec![into, Payload::Base(base), Payload::Offset(offset), Payload::Len(length)]))
}

fn compare(operator: Operator, bytes: &[u8]) -> Expression {
    let data = Cmp::Data(DataAttribute::Value(bytes.into()));
    ("cmp", Expressions::Cmp(vec![Cmp::SourceRegister(Register::Reg1), Cmp::Op(operator), data]))
}

fn keep(bits: u8) -> Expression {
    let attributes = vec![
        Bitwise::SourceRegister(Register::Reg1),
        Bitwise::DestinationRegister(Register::Reg1),
        Bitwise::Length(1),
        Bitwise::Mask(DataAttribute::Value(vec![bits])),
        Bitwise::Xor(DataAttribute::Value(vec![0])),
    ];
    ("bitwise", Expressions::Bitwise(attributes))
}

fn immediate(register: Register, data: DataAttribute) -> Expression {
    ("immediate", Expressions::Immediate(vec![Immediate::DestinationRegister(register), Immediate::Data(data)]))
}

fn limit() -> Expression {
    let (rate, unit_seconds, burst) = (1, 2, 3);
    let attributes = vec![
        DefaultNla::new(rate, PACKETS_A_SECOND.to_be_bytes().into()),
        DefaultNla::new(unit_seconds, 1_u64.to_be_bytes().into()),
        DefaultNla::new(burst, BURST.to_be_bytes().into()),
    ];
    ("limit", Expressions::Unknown(attributes))
}
