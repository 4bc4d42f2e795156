//! One parser for each kind of value. Flags, variables and the file all go through these.

use std::fmt::Display;
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use bytesize::ByteSize;
use nodenet_core::model::{Family, Severity, Vantage};

use super::LogFormat;

/// The error says what was expected.
pub type Parsed<T> = Result<T, String>;

pub const LONGEST_LIST: usize = 50;

fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Parsed<T> {
    choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|(_, value)| *value).ok_or_else(|| {
        format!("expected one of {}", choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", "))
    })
}

pub fn switch(text: &str) -> Parsed<bool> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("expected true or false".into()),
    }
}

pub fn severity(text: &str) -> Parsed<Severity> {
    choice(text, &[("critical", Severity::Critical), ("warning", Severity::Warning)])
}

pub fn vantage(text: &str) -> Parsed<Vantage> {
    choice(text, &[("pod", Vantage::Pod), ("host", Vantage::Host)])
}

pub fn family(text: &str) -> Parsed<Family> {
    choice(text, &Family::ALL.map(|family| (family.label(), family)))
}

pub fn log_format(text: &str) -> Parsed<LogFormat> {
    choice(text, &[("text", LogFormat::Text), ("json", LogFormat::Json)])
}

pub fn log_level(text: &str) -> Parsed<tracing::Level> {
    use tracing::Level;
    choice(text, &[Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE].map(|it| (it.as_str(), it)))
        .map_err(|expected| expected.to_lowercase())
}

pub fn number<T: FromStr + PartialOrd + Display>(text: &str, range: RangeInclusive<T>) -> Parsed<T> {
    let number = text.parse().ok().filter(|number| range.contains(number));
    number.ok_or_else(|| format!("expected a whole number from {} to {}", range.start(), range.end()))
}

pub fn port(text: &str) -> Parsed<u16> {
    number(text, 1..=u16::MAX).map_err(|_| "expected a port from 1 to 65535".into())
}

pub fn duration(text: &str, least: Duration, most: Duration) -> Parsed<Duration> {
    let duration = humantime::parse_duration(text).ok().filter(|duration| (least..=most).contains(duration));
    duration.ok_or_else(|| {
        let [least, most] = [least, most].map(humantime::format_duration);
        format!("expected a duration with its unit, such as 30s, from {least} to {most}")
    })
}

pub fn size(text: &str, least: u64, most: u64) -> Parsed<u64> {
    let size = text.parse::<ByteSize>().ok().map(|size| size.0).filter(|size| (least..=most).contains(size));
    size.ok_or_else(|| {
        format!("expected a size with its unit, such as 16MiB, from {} to {}", ByteSize(least), ByteSize(most))
    })
}

pub fn path(text: &str) -> Parsed<PathBuf> {
    if text.is_empty() || text.contains('\0') { Err("expected a path".into()) } else { Ok(text.into()) }
}

pub fn node_path(text: &str) -> Parsed<PathBuf> {
    path(text).ok().filter(|path| path.is_absolute()).ok_or_else(|| "expected an absolute path on the node".into())
}

pub fn address(text: &str) -> Parsed<IpAddr> {
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
    let address = bare.parse::<IpAddr>().map_err(|_| format!("{} is not an IP address", super::error::quote(text)))?;
    if address.is_unspecified() {
        return Err(format!("{address} is not the address of one machine"));
    }
    Ok(address.to_canonical())
}

pub fn socket_address(text: &str) -> Parsed<SocketAddr> {
    let address = text.parse::<SocketAddr>().ok().filter(|it| it.port() != 0 && !it.ip().is_unspecified());
    address.ok_or_else(|| "expected an address and a port, such as 192.0.2.1:6443 or [2001:db8::1]:6443".into())
}

fn is_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && !text.starts_with('-')
        && !text.ends_with('-')
        && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
}

/// The name of a namespace, a Service or a Service's port.
pub fn label(text: &str) -> Parsed<String> {
    let expected = "expected a Kubernetes name: at most 63 lower-case letters, digits and inner hyphens";
    if is_label(text) { Ok(text.into()) } else { Err(expected.into()) }
}

/// Stands for itself in `--help`. No Node can have this name.
pub const HOST_NAME: &str = "the host's name";

/// Kubelet too puts the host's name in lower case.
pub fn node_name(text: &str) -> Parsed<String> {
    if text == HOST_NAME {
        return Ok(super::host::name().to_lowercase());
    }
    let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-.".contains(&byte);
    if (1..=253).contains(&text.len()) && text.bytes().all(allowed) {
        Ok(text.to_ascii_lowercase())
    } else {
        Err("expected the name of a Node: letters, digits, hyphens and dots".into())
    }
}

pub fn service(text: &str) -> Parsed<String> {
    match text.split_once('/') {
        Some((namespace, name)) if is_label(namespace) && is_label(name) => Ok(text.into()),
        _ => Err("expected namespace/name, in lower case".into()),
    }
}

/// A final dot is kept, because it turns the search list off.
pub fn dns_name(text: &str) -> Parsed<String> {
    let name = text.to_ascii_lowercase();
    let bare = name.strip_suffix('.').unwrap_or(&name);
    let ends_in_number = bare.rsplit('.').next().is_some_and(|last| last.bytes().all(|byte| byte.is_ascii_digit()));
    if bare.len() <= 253 && !ends_in_number && bare.split('.').all(|part| is_label(&part.replace('_', "x"))) {
        Ok(name)
    } else {
        Err("expected a DNS name in ASCII, such as db.example.org".into())
    }
}

pub fn link_name(text: &str) -> Parsed<String> {
    if (1..=15).contains(&text.len()) && !text.contains(['/', ':']) {
        Ok(text.into())
    } else {
        Err("expected interface names of at most 15 characters".into())
    }
}

pub fn optional<T>(text: &str, parse: fn(&str) -> Parsed<T>) -> Parsed<Option<T>> {
    (!text.is_empty()).then(|| parse(text)).transpose()
}

pub fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty())
}

/// Repeated items count once.
pub fn list<T: PartialEq>(text: &str, parse: fn(&str) -> Parsed<T>) -> Parsed<Vec<T>> {
    let mut list = Vec::new();
    for item in items(text).map(parse) {
        let item = item?;
        if !list.contains(&item) {
            list.push(item);
        }
        if list.len() > LONGEST_LIST {
            return Err(format!("expected at most {LONGEST_LIST} items"));
        }
    }
    Ok(list)
}
