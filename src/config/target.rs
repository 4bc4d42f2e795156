//! The user's own targets.

use std::net::{IpAddr, Ipv6Addr};

use nodenet_core::model::{Family, Severity, Target, TargetHost, TargetKind, Vantage};

use super::Error;
use super::error::quote;
use super::value::{self, Parsed};
use super::yaml::{Misread, Node};

pub const MOST_TARGETS: usize = 50;
pub const LONGEST_TARGET: usize = 2048;
pub const FORMS: &str = "expected a DNS name, host:port, an http or https URL, or namespace/service:port";

/// A target with the default name, severity and vantage.
pub fn parse_target(text: &str) -> Result<Target, Error> {
    parse(text.trim()).map_err(|cause| Error::bad_value("target", text, &cause))
}

/// The rules that span the list.
pub fn check_targets(targets: &[Target]) -> Result<(), Error> {
    check_count(targets.len())?;
    for (index, target) in targets.iter().enumerate() {
        if targets[..index].iter().any(|earlier| earlier.name == target.name) {
            let name = quote(&target.name);
            return Err(Error(format!("targets: two are named {name}; drop one, or give each its own `name`")));
        }
    }
    Ok(())
}

fn check_count(count: usize) -> Result<(), Error> {
    if count > MOST_TARGETS {
        return Err(Error(format!("targets: {count} are given, and at most {MOST_TARGETS} are allowed")));
    }
    Ok(())
}

pub fn from_list(text: &str) -> Result<Vec<Target>, Error> {
    // A comma in a password or a query splits a URL, so the whole list is quoted, which hides both.
    let targets = value::items(text).map(parse).collect::<Parsed<Vec<_>>>();
    let targets = targets.map_err(|cause| Error::bad_value("targets", text, &cause))?;
    check_targets(&targets).map(|()| targets)
}

pub fn from_yaml(node: &Node) -> Result<Vec<Target>, Misread> {
    let items = node.items("targets")?;
    check_count(items.len()).map_err(|error| node.blame(error))?;
    let mut targets = Vec::new();
    for item in items {
        targets.push(if item.text("targets").is_ok() { item.parse("targets", parse)? } else { from_map(item)? });
        check_targets(&targets).map_err(|error| item.blame(error))?;
    }
    Ok(targets)
}

fn from_map(item: &Node) -> Result<Target, Misread> {
    // A space after the colon turns `host:port` into a key with a value.
    if let [(host, port)] = item.entries("targets")?
        && let Ok(port) = port.text("targets")
        && host != "name"
        && host != "target"
        && value::port(port).is_ok()
    {
        let joined = quote(&format!("{host}:{port}"));
        return Err(item.blame(Error(format!("targets: write {joined}, with no space after the colon"))));
    }
    let [target, own_name, severity, vantage, family] =
        item.fields("targets", ["target", "name", "severity", "vantage", "family"])?;
    let target = target.parse(parse)?.ok_or_else(|| item.blame(Error("targets: an item has no `target`".into())))?;
    Ok(Target {
        name: own_name.parse(name)?.unwrap_or(target.name.into()).into(),
        severity: severity.parse(value::severity)?.unwrap_or(target.severity),
        vantage: vantage.parse(value::vantage)?.unwrap_or(target.vantage),
        family: family.parse(|text| family_for(&target.kind, text))?,
        kind: target.kind,
    })
}

fn name(text: &str) -> Parsed<String> {
    if (1..=253).contains(&text.len()) && !text.contains(char::is_control) {
        Ok(text.into())
    } else {
        Err("expected one line of at most 253 characters".into())
    }
}

fn family_for(kind: &TargetKind, text: &str) -> Parsed<Family> {
    let family = value::family(text)?;
    match kind {
        TargetKind::Tcp { host: TargetHost::Address(address), .. }
        | TargetKind::Http { host: TargetHost::Address(address), .. }
            if Family::of(*address) != family =>
        {
            Err(format!("{address} is not an {family} address"))
        }
        _ => Ok(family),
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
    let service = value::service(service).map_err(|_| FORMS)?;
    let numbered = port.bytes().all(|byte| byte.is_ascii_digit());
    let port = if numbered { value::port(port)?.to_string() } else { value::label(port)? };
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
            Err(_) => (TargetHost::Name(value::dns_name(host).map_err(|_| FORMS)?.into()), port),
        }
    };
    Ok((host, port.map(value::port).transpose()?))
}
