//! The forms that a value can take. A field names its form with `#[serde(with = "As::<Form>")]`.

use std::marker::PhantomData;
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use nodenet_core::model::{Family, Severity, Vantage};
use serde::{Deserialize, Deserializer, de};

use super::Error;
use super::error::quote;
use super::shape::Items;

/// The error says what was expected.
pub type Parsed<T> = Result<T, String>;

/// `schema/forms.rs` describes each to Helm.
pub trait Form {
    type Value;

    fn parse(text: &str) -> Parsed<Self::Value>;

    fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
        String::deserialize(deserializer)
    }
}

/// A value that was read in the form `F`.
pub struct As<F: Form>(pub F::Value);

impl<F: Form> As<F> {
    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<F::Value, D::Error> {
        let text = F::text(deserializer)?;
        F::parse(text.trim()).map_err(|cause| de::Error::custom(Error::bad_value(&text, &cause)))
    }
}

impl<'de, F: Form> Deserialize<'de> for As<F> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::deserialize(deserializer).map(Self)
    }
}

/// Empty text is none.
pub struct Optional<F>(PhantomData<F>);

impl<F: Form> Form for Optional<F> {
    type Value = Option<F::Value>;

    fn parse(text: &str) -> Parsed<Self::Value> {
        (!text.is_empty()).then(|| F::parse(text)).transpose()
    }
}

/// A YAML list, or items between commas or spaces. Repeated items count once.
pub struct List<F>(PhantomData<F>);

pub const LONGEST_LIST: usize = 50;

pub fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty())
}

impl<F: Form<Value: PartialEq>> Form for List<F> {
    type Value = Vec<F::Value>;

    fn parse(text: &str) -> Parsed<Self::Value> {
        let mut list = Vec::new();
        for item in items(text).map(F::parse) {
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

    fn text<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
        Items::<String>::deserialize(deserializer).map(|items| items.0.join(","))
    }
}

/// One of a few words, in any letter case.
pub trait Choice: Copy + PartialEq + 'static {
    const WORDS: &[(&str, Self)];
}

pub struct OneOf<T>(PhantomData<T>);

impl<T: Choice> Form for OneOf<T> {
    type Value = T;

    fn parse(text: &str) -> Parsed<T> {
        T::WORDS.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|(_, value)| *value).ok_or_else(|| {
            format!("expected one of {}", T::WORDS.iter().map(|(word, _)| *word).collect::<Vec<_>>().join(", "))
        })
    }
}

impl Choice for Severity {
    const WORDS: &[(&str, Self)] = &[("critical", Self::Critical), ("warning", Self::Warning)];
}

impl Choice for Vantage {
    const WORDS: &[(&str, Self)] = &[("pod", Self::Pod), ("host", Self::Host)];
}

impl Choice for Family {
    const WORDS: &[(&str, Self)] = &[("ipv4", Self::Ipv4), ("ipv6", Self::Ipv6)];
}

impl Choice for tracing::Level {
    const WORDS: &[(&str, Self)] = &[
        ("error", Self::ERROR),
        ("warn", Self::WARN),
        ("info", Self::INFO),
        ("debug", Self::DEBUG),
        ("trace", Self::TRACE),
    ];
}

pub struct Switch;

impl Form for Switch {
    type Value = bool;

    fn parse(text: &str) -> Parsed<bool> {
        match text.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err("expected true or false".into()),
        }
    }
}

/// It may be spelt as any YAML number, such as `0x50` or `80.0`.
pub struct Number<T, const LEAST: u64, const MOST: u64>(PhantomData<T>);

pub type Port = Number<u16, 1, 65_535>;
pub type Uid = Number<u32, 0, { u32::MAX as u64 - 1 }>;

impl<T: TryFrom<u64>, const LEAST: u64, const MOST: u64> Form for Number<T, LEAST, MOST> {
    type Value = T;

    fn parse(text: &str) -> Parsed<T> {
        let plain = text.replace('_', "");
        let in_radix = |prefix, radix| u64::from_str_radix(plain.strip_prefix(prefix)?, radix).ok();
        let decimal = plain.parse::<f64>().ok().filter(|it| it.fract() == 0.0 && *it >= 0.0).map(|it| it as u64);
        let number = decimal.or(in_radix("0x", 16)).or(in_radix("0o", 8)).or(in_radix("0b", 2));
        (number.filter(|number| (LEAST..=MOST).contains(number)).and_then(|number| number.try_into().ok()))
            .ok_or_else(|| format!("expected a whole number from {LEAST} to {MOST}"))
    }
}

/// The port in an address or a URL.
pub fn port(text: &str) -> Parsed<u16> {
    text.parse().ok().filter(|port| *port != 0).ok_or_else(|| "expected a port from 1 to 65535".into())
}

/// A duration, with its limits in milliseconds.
pub struct Time<const LEAST: u64, const MOST: u64>;

pub const SECOND: u64 = 1000;
pub const MINUTE: u64 = 60 * SECOND;
pub const HOUR: u64 = 60 * MINUTE;
pub const DAY: u64 = 24 * HOUR;
pub const YEAR: u64 = 8766 * HOUR;

impl<const LEAST: u64, const MOST: u64> Time<LEAST, MOST> {
    const RANGE: RangeInclusive<Duration> = Duration::from_millis(LEAST)..=Duration::from_millis(MOST);

    pub fn range_in_words() -> String {
        let [least, most] = [*Self::RANGE.start(), *Self::RANGE.end()].map(humantime::format_duration);
        format!("from {least} to {most}")
    }
}

impl<const LEAST: u64, const MOST: u64> Form for Time<LEAST, MOST> {
    type Value = Duration;

    fn parse(text: &str) -> Parsed<Duration> {
        let duration = humantime::parse_duration(text).ok().filter(|duration| Self::RANGE.contains(duration));
        duration.ok_or_else(|| format!("expected a duration with its unit, such as 30s, {}", Self::range_in_words()))
    }
}

/// In bytes.
pub struct Size;

impl Size {
    pub const IN_WORDS: &str = "a size with its unit, such as 16MiB, from 1.0 MiB to 1.0 GiB";
}

impl Form for Size {
    type Value = u64;

    fn parse(text: &str) -> Parsed<u64> {
        let size = text.parse::<ByteSize>().ok().map(|size| size.0).filter(|size| (1 << 20..=1 << 30).contains(size));
        size.ok_or_else(|| format!("expected {}", Self::IN_WORDS))
    }
}

pub struct AnyPath;

impl Form for AnyPath {
    type Value = PathBuf;

    fn parse(text: &str) -> Parsed<PathBuf> {
        if text.is_empty() || text.contains('\0') { Err("expected a path".into()) } else { Ok(text.into()) }
    }
}

pub struct NodePath;

impl Form for NodePath {
    type Value = PathBuf;

    fn parse(text: &str) -> Parsed<PathBuf> {
        let path = AnyPath::parse(text).ok().filter(|_| text.starts_with('/'));
        path.ok_or_else(|| "expected an absolute path on the node".into())
    }
}

pub struct Address;

impl Form for Address {
    type Value = IpAddr;

    fn parse(text: &str) -> Parsed<IpAddr> {
        let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
        let address = bare.parse::<IpAddr>().map_err(|_| format!("{} is not an IP address", quote(text)))?;
        if address.is_unspecified() {
            return Err(format!("{address} is not the address of one machine"));
        }
        Ok(address.to_canonical())
    }
}

pub struct AddressAndPort;

impl AddressAndPort {
    pub const IN_WORDS: &str = "an address and a port, such as 192.0.2.1:6443 or [2001:db8::1]:6443";
}

impl Form for AddressAndPort {
    type Value = SocketAddr;

    fn parse(text: &str) -> Parsed<SocketAddr> {
        let address = text.parse::<SocketAddr>().ok().filter(|it| it.port() != 0 && !it.ip().is_unspecified());
        address.ok_or_else(|| format!("expected {}", Self::IN_WORDS))
    }
}

fn is_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && !text.starts_with('-')
        && !text.ends_with('-')
        && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
}

/// The name of a namespace, a Service or a Service's port.
pub struct ObjectName;

impl Form for ObjectName {
    type Value = String;

    fn parse(text: &str) -> Parsed<String> {
        let expected = "expected a Kubernetes name: at most 63 lower-case letters, digits and inner hyphens";
        if is_label(text) { Ok(text.into()) } else { Err(expected.into()) }
    }
}

pub struct NodeName;

impl Form for NodeName {
    type Value = String;

    fn parse(text: &str) -> Parsed<String> {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-.".contains(&byte);
        if (1..=253).contains(&text.len()) && text.bytes().all(allowed) {
            Ok(text.to_ascii_lowercase())
        } else {
            Err("expected the name of a Node: letters, digits, hyphens and dots".into())
        }
    }
}

/// With its namespace.
pub struct ServiceName;

impl Form for ServiceName {
    type Value = String;

    fn parse(text: &str) -> Parsed<String> {
        match text.split_once('/') {
            Some((namespace, name)) if is_label(namespace) && is_label(name) => Ok(text.into()),
            _ => Err("expected namespace/name, in lower case".into()),
        }
    }
}

/// A final dot is kept, because it turns the search list off.
pub struct DnsName;

impl Form for DnsName {
    type Value = String;

    fn parse(text: &str) -> Parsed<String> {
        let name = text.to_ascii_lowercase();
        let bare = name.strip_suffix('.').unwrap_or(&name);
        let ends_in_number = bare.rsplit('.').next().is_some_and(|last| last.bytes().all(|it| it.is_ascii_digit()));
        if bare.len() <= 253 && !ends_in_number && bare.split('.').all(|part| is_label(&part.replace('_', "x"))) {
            Ok(name)
        } else {
            Err("expected a DNS name in ASCII, such as db.example.org".into())
        }
    }
}

pub struct LinkName;

impl Form for LinkName {
    type Value = String;

    fn parse(text: &str) -> Parsed<String> {
        if (1..=15).contains(&text.len()) && !text.contains(['/', ':']) {
            Ok(text.into())
        } else {
            Err("expected interface names of at most 15 characters".into())
        }
    }
}
