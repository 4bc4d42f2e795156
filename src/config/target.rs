//! The user's own targets.

use std::net::{IpAddr, Ipv6Addr};

use nodenet_core::model::{Family, Severity, Target, TargetHost, TargetKind, Vantage};
use serde::{Deserialize, Deserializer, de};

use super::Error;
use super::error::quote;
use super::form::{self, As, DnsName, Form, ObjectName, OneOf, Parsed, ServiceName};
use super::shape::{Items, TextOrKeys};

pub const MOST_TARGETS: usize = 50;
pub const LONGEST_TARGET: usize = 2048;
pub const FORMS: &str = "expected a DNS name, host:port, an http or https URL, or namespace/service:port";

/// A target with the default name, severity and vantage.
pub fn parse_target(text: &str) -> Result<Target, Error> {
    parse(text.trim()).map_err(|cause| Error::bad_value(text, &cause).at("target"))
}

/// The rules that span the list.
pub fn check_targets(targets: &[Target]) -> Result<(), Error> {
    check_count(targets.len()).map_err(|cause| Error(cause).at("targets"))?;
    first_namesake(targets).map_or(Ok(()), |(_, error)| Err(error))
}

/// The place of the first that is named as an earlier one.
pub fn first_namesake(targets: &[Target]) -> Option<(usize, Error)> {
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

pub fn list<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<Target>, D::Error> {
    let Items::<Item>(items) = Items::deserialize(deserializer)?;
    check_count(items.len()).map_err(de::Error::custom)?;
    Ok(items.into_iter().map(|item| item.0).collect())
}

#[derive(Deserialize)]
#[serde(try_from = "TextOrKeys<LongForm>")]
struct Item(Target);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LongForm {
    target: As<ShortForm>,
    name: Option<As<TargetName>>,
    severity: Option<As<OneOf<Severity>>>,
    vantage: Option<As<OneOf<Vantage>>>,
    family: Option<As<OneOf<Family>>>,
}

impl TryFrom<TextOrKeys<LongForm>> for Item {
    type Error = Error;

    fn try_from(item: TextOrKeys<LongForm>) -> Result<Self, Error> {
        let LongForm { target: As(target), name, severity, vantage, family } = match item {
            TextOrKeys::Text(text) => return parse(text.trim()).map(Self).map_err(|it| Error::bad_value(&text, &it)),
            TextOrKeys::Keys(long_form) => long_form,
        };
        if let Some(As(family)) = family
            && let TargetKind::Tcp { host, .. } | TargetKind::Http { host, .. } = &target.kind
            && let TargetHost::Address(address) = host
            && Family::of(*address) != family
        {
            return Err(Error(format!("{address} is not an {family} address, as `family` asks")));
        }
        Ok(Self(Target {
            name: name.map_or(target.name, |name| name.0.into()),
            severity: severity.map_or(target.severity, |severity| severity.0),
            vantage: vantage.map_or(target.vantage, |vantage| vantage.0),
            family: family.map(|family| family.0),
            kind: target.kind,
        }))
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
    Ok(Target { name: name.into(), kind, severity: Severity::Warning, vantage: Vantage::Pod, family: None })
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
