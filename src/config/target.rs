//! The user's own targets.

use std::collections::BTreeSet;
use std::net::{IpAddr, Ipv6Addr};
use std::ops::{Deref, RangeInclusive};

use nodenet_core::analysis::selector::{Labels, Selector};
use nodenet_core::model::{Family, Severity, Target, TargetHost, TargetKind, Vantage};
use serde::{Deserialize, Deserializer, de};
use serde_value::Value;

use super::Error;
use super::error::quote;
use super::form::{self, As, DnsName, Form, List, MINUTE, ObjectName, OneOf, Parsed, ServiceName, Time};
use super::selector::NodeSelector;
use super::shape::{Items, TextOrKeys};

pub const MOST_TARGETS: usize = 50;
pub const LONGEST_TARGET: usize = 2048;
pub const FORMS: &str = "expected a DNS name, host:port, an http or https URL, or namespace/service:port";

pub const STATUS_FORMS: &str = "an HTTP status from 200 to 599 or a class such as 2xx, or a list of them";

pub type MaxLatency = Time<1, MINUTE>;

/// A target with its selector, which may name nodes and so stays out of snapshots.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeTarget {
    pub target: Target,
    selector: Option<Selector>,
}

impl From<Target> for NodeTarget {
    fn from(target: Target) -> Self {
        Self { target, selector: None }
    }
}

impl Deref for NodeTarget {
    type Target = Target;

    fn deref(&self) -> &Target {
        &self.target
    }
}

/// The places of those whose selector matches a Node with these labels.
pub fn selected_targets(targets: &[NodeTarget], labels: &Labels) -> BTreeSet<usize> {
    let selects = |one: &NodeTarget| one.selector.as_ref().is_some_and(|selector| selector.matches(labels));
    targets.iter().enumerate().filter(|(_, one)| selects(one)).map(|(place, _)| place).collect()
}

/// A target with the default name, severity and vantage.
pub fn parse_target(text: &str) -> Result<Target, Error> {
    parse(text.trim()).map_err(|cause| Error::bad_value(text, &cause).at("target"))
}

/// The rules that span the list.
pub fn check_targets(targets: &[NodeTarget]) -> Result<(), Error> {
    check_count(targets.len()).map_err(|cause| Error(cause).at("targets"))?;
    first_namesake(targets).map_or(Ok(()), |(_, error)| Err(error))
}

/// The place of the first that is named as an earlier one.
pub fn first_namesake(targets: &[NodeTarget]) -> Option<(usize, Error)> {
    let place = (0..targets.len()).find(|&place| targets[..place].iter().any(|it| it.name == targets[place].name))?;
    let name = quote(&targets[place].name);
    Some((place, Error(format!("targets: two are named {name}; drop one, or give each its own `name`"))))
}

fn check_count(count: usize) -> Parsed<()> {
    if count > MOST_TARGETS {
        return Err(format!("{count} are given, and at most {MOST_TARGETS} are allowed"));
    }
    Ok(())
}

/// The targets in a flag or a variable.
pub fn split(text: &str) -> Result<Vec<&str>, Error> {
    // A comma in a password or a query splits a URL, so the whole list is quoted, which hides both.
    let checked = form::items(text).map(|item| parse(item).map(|_| item)).collect::<Parsed<_>>();
    checked.map_err(|cause| Error::bad_value(text, &cause).at("targets"))
}

pub fn list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<NodeTarget>, D::Error> {
    let Items::<Item>(items) = Items::deserialize(deserializer)?;
    check_count(items.len()).map_err(de::Error::custom)?;
    Ok(items.into_iter().map(|item| item.0).collect())
}

#[derive(Deserialize)]
#[serde(try_from = "TextOrKeys<LongForm>")]
struct Item(NodeTarget);

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct LongForm {
    target: As<ShortForm>,
    name: Option<As<TargetName>>,
    severity: Option<As<OneOf<Severity>>>,
    vantage: Option<As<OneOf<Vantage>>>,
    family: Option<As<OneOf<Family>>>,
    max_latency: Option<As<MaxLatency>>,
    expect_status: Option<As<Statuses>>,
    node_selector: Option<NodeSelector>,
}

impl TryFrom<TextOrKeys<LongForm>> for Item {
    type Error = Error;

    fn try_from(item: TextOrKeys<LongForm>) -> Result<Self, Error> {
        let LongForm { target: As(target), name, severity, vantage, family, max_latency, expect_status, node_selector } =
            match item {
                TextOrKeys::Text(text) => {
                    return parse(text.trim()).map(|it| Self(it.into())).map_err(|it| Error::bad_value(&text, &it));
                }
                TextOrKeys::Keys(long_form) => long_form,
            };
        if let Some(As(family)) = family
            && let TargetKind::Tcp { host, .. } | TargetKind::Http { host, .. } = &target.kind
            && let TargetHost::Address(address) = host
            && Family::of(*address) != family
        {
            return Err(Error(format!("{address} is not an {family} address, as `family` asks")));
        }
        if expect_status.is_some() && !matches!(target.kind, TargetKind::Http { .. }) {
            return Err(Error("`expectStatus` needs an http or https URL as the target".into()));
        }
        let target = Target {
            name: name.map_or(target.name, |name| name.0.into()),
            severity: severity.map_or(target.severity, |severity| severity.0),
            vantage: vantage.map_or(target.vantage, |vantage| vantage.0),
            family: family.map(|family| family.0),
            max_latency: max_latency.map(|limit| limit.0),
            expect_status: expect_status.map(|statuses| statuses.0).unwrap_or_default(),
            by_label: node_selector.is_some(),
            kind: target.kind,
        };
        Ok(Self(NodeTarget { target, selector: node_selector.map(|selector| selector.0) }))
    }
}

struct TargetName;

impl Form for TargetName {
    type Value = String;

    fn parse(text: &str) -> Parsed<String> {
        if (1..=253).contains(&text.len()) && !text.contains(char::is_control) {
            Ok(text.into())
        } else {
            Err("expected one line of at most 253 characters".into())
        }
    }
}

struct Status;

impl Form for Status {
    type Value = RangeInclusive<u16>;

    fn parse(text: &str) -> Parsed<Self::Value> {
        let code = |text: String| text.parse().ok().filter(|code| text.len() == 3 && (200..600).contains(code));
        let (first, last) = match text.strip_suffix("xx") {
            Some(class) => (code(format!("{class}00")), code(format!("{class}99"))),
            None => (code(text.into()), code(text.into())),
        };
        first.zip(last).map(|(first, last)| first..=last).ok_or_else(|| format!("expected {STATUS_FORMS}"))
    }
}

struct Statuses;

impl Form for Statuses {
    type Value = Vec<RangeInclusive<u16>>;

    fn parse(text: &str) -> Parsed<Self::Value> {
        let statuses = List::<Status>::parse(text)?;
        if statuses.is_empty() { Err(format!("expected {STATUS_FORMS}")) } else { Ok(statuses) }
    }

    /// A status is a number, and a class is text.
    fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
        let word = |value: Value| match value {
            Value::String(text) => Ok(text),
            other => serde_json::to_string(&other).map_err(de::Error::custom),
        };
        match Value::deserialize(deserializer)? {
            Value::Seq(items) => Ok(items.into_iter().map(word).collect::<Result<Vec<_>, D::Error>>()?.join(",")),
            one => word(one),
        }
    }
}

struct ShortForm;

impl Form for ShortForm {
    type Value = Target;

    fn parse(text: &str) -> Parsed<Target> {
        parse(text)
    }
}

fn parse(text: &str) -> Parsed<Target> {
    if text.len() > LONGEST_TARGET {
        return Err(format!("expected at most {LONGEST_TARGET} characters"));
    }
    let kind = if let Some((scheme, rest)) = text.split_once("://") {
        url(scheme, rest)?
    } else if text.contains('/') {
        service(text)?
    } else {
        match host_and_port(text)? {
            (host, Some(port)) => TargetKind::Tcp { host, port },
            (TargetHost::Name(name), None) => TargetKind::Dns { name },
            (TargetHost::Address(_), None) => return Err("an address needs a port, as in 192.0.2.1:443".into()),
        }
    };
    let name = text.split(['?', '#']).next().unwrap_or(text).to_owned();
    Ok(Target::new(name, kind))
}

fn url(scheme: &str, rest: &str) -> Parsed<TargetKind> {
    let (tls, default_port) = match scheme.to_ascii_lowercase().as_str() {
        "http" => (false, 80),
        "https" => (true, 443),
        _ => return Err(FORMS.into()),
    };
    let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    if authority.contains('@') {
        return Err("a URL may not hold a user name or a password".into());
    }
    let (host, port) = host_and_port(authority)?;
    let path = path.split('#').next().unwrap_or(path);
    let path = format!("/{}", path.strip_prefix('/').unwrap_or(path));
    if !path.is_ascii() || path.parse::<http::uri::PathAndQuery>().is_err() {
        return Err("the URL's path has a character that must be percent-encoded".into());
    }
    Ok(TargetKind::Http { host, port: port.unwrap_or(default_port), tls, path })
}

fn service(text: &str) -> Parsed<TargetKind> {
    let (service, port) = text.split_once(':').ok_or(FORMS)?;
    let service = ServiceName::parse(service).map_err(|_| FORMS)?;
    let numbered = port.bytes().all(|byte| byte.is_ascii_digit());
    let port = if numbered { form::port(port)?.to_string() } else { ObjectName::parse(port)? };
    Ok(TargetKind::Service { service: service.into(), port: port.into() })
}

fn host_and_port(text: &str) -> Parsed<(TargetHost, Option<u16>)> {
    const BRACKETS: &str = "an IPv6 address goes in brackets, as in [2001:db8::1]:443";
    let (host, port) = if let Some(bracketed) = text.strip_prefix('[') {
        let (address, rest) = bracketed.split_once(']').ok_or(BRACKETS)?;
        let address = address.parse::<Ipv6Addr>().map_err(|_| "the brackets do not hold an IPv6 address")?;
        let port = if rest.is_empty() { None } else { Some(rest.strip_prefix(':').ok_or(BRACKETS)?) };
        (TargetHost::Address(address.to_canonical()), port)
    } else if text.matches(':').count() > 1 {
        return Err(BRACKETS.into());
    } else {
        let (host, port) = text.split_once(':').map_or((text, None), |(host, port)| (host, Some(port)));
        match host.parse::<IpAddr>() {
            Ok(address) => (TargetHost::Address(address), port),
            Err(_) => (TargetHost::Name(DnsName::parse(host).map_err(|_| FORMS)?.into()), port),
        }
    };
    Ok((host, port.map(form::port).transpose()?))
}
