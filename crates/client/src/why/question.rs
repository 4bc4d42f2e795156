//! FROM and TO, as they are typed.

use std::net::IpAddr;

use nodenet_core::analysis::policy::{PortRef, Transport};
use nodenet_k8s::kind::{DOORS, Kind, POD, SERVICE};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::phrases::did_you_mean;
use super::probe::wire::Url;

const LONGEST_NAME: usize = 253;

#[derive(Debug, Clone, PartialEq)]
pub struct Object {
    pub namespace: Option<String>,
    pub kind: &'static Kind,
    pub name: String,
}

#[derive(Debug, PartialEq)]
pub enum From {
    Object(Object),
    Address(IpAddr),
    /// The user's own machine. A pod of that name is `pod/here`.
    Here,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Host {
    Object(Object),
    Name(String),
    Address(IpAddr),
}

#[derive(Debug, Clone, PartialEq)]
pub struct To {
    pub host: Host,
    pub port: Option<PortRef>,
    pub transport: Option<Transport>,
    /// Of a URL.
    pub scheme: Option<String>,
    /// A URL's path and query, which are sent and never printed.
    path: String,
}

impl To {
    /// A TCP port of a destination that is already known.
    pub fn port(port: PortRef) -> Self {
        let (port, transport) = (Some(port), Some(Transport::Tcp));
        Self { host: Host::Name(String::new()), port, transport, scheme: None, path: String::new() }
    }

    /// What to request, if this is an HTTP URL.
    pub fn url(&self) -> Option<Url> {
        const NOT_IN_A_PATH: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');
        let tls = match self.scheme.as_deref()? {
            "http" | "ws" => false,
            "https" | "wss" => true,
            _ => return None,
        };
        let host = match &self.host {
            Host::Name(name) => name.clone(),
            Host::Address(address) => address.to_string(),
            Host::Object(_) => return None,
        };
        let Some(PortRef::Number(port)) = self.port else { return None };
        let path = self.path.strip_prefix('/').unwrap_or(&self.path);
        Some(Url { tls, host, port, path: format!("/{}", utf8_percent_encode(path, NOT_IN_A_PATH)) })
    }
}

pub fn from(text: &str) -> Result<From, String> {
    if text == "here" {
        return Ok(From::Here);
    }
    if let Some(address) = address(text) {
        return Ok(From::Address(address));
    }
    if text.contains(':') {
        return Err("FROM takes no port: expected [NAMESPACE/]KIND/NAME, an address, or here".into());
    }
    match object(text, POD)? {
        Object { kind, .. } if kind == SERVICE => Err("a Service sends nothing: name a pod or a workload".into()),
        object => Ok(From::Object(object)),
    }
}

pub fn to(text: &str) -> Result<To, String> {
    if let Some((scheme, rest)) = text.split_once("://") {
        return url(&scheme.to_lowercase(), rest);
    }
    let (host, port) = split_port(text)?;
    let (port, transport) = match port.and_then(|port| port.split_once('/')) {
        Some((port, transport)) => {
            (Some(port), Some(transport.parse().map_err(|_| format!("{transport:?} is not tcp, udp or sctp"))?))
        }
        None => (port, None),
    };
    let host = if host.contains('/') { Host::Object(object(host, SERVICE)?) } else { name_or_address(host)? };
    Ok(To { host, port: port.map(parse_port).transpose()?, transport, scheme: None, path: String::new() })
}

/// The user name and password are dropped here, so that nothing can print or send them.
fn url(scheme: &str, rest: &str) -> Result<To, String> {
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    let (host, port) = split_port(authority.rsplit('@').next().unwrap_or_default())?;
    let usual = match scheme {
        "http" | "ws" => Some(80),
        "https" | "wss" => Some(443),
        "postgres" | "postgresql" => Some(5432),
        "mysql" => Some(3306),
        "redis" | "rediss" => Some(6379),
        "mongodb" => Some(27017),
        "amqp" => Some(5672),
        _ => None,
    };
    let bad = |_| "the URL has no valid host and port".to_owned();
    let number = |port: &str| port.parse::<std::num::NonZeroU16>().map_err(|error| bad(error.to_string()));
    let port = port.map(number).transpose()?.map(u16::from).or(usual).map(PortRef::Number);
    let transport = Some(scheme.parse().unwrap_or_default());
    let path = rest[authority.len()..].split('#').next().unwrap_or_default().into();
    Ok(To { host: name_or_address(host).map_err(bad)?, port, transport, scheme: Some(scheme.into()), path })
}

fn split_port(text: &str) -> Result<(&str, Option<&str>), String> {
    const BRACKETS: &str = "an IPv6 address goes in brackets, as in [2001:db8::1]:443";
    let host_end =
        if text.starts_with('[') { text.find(']').ok_or(BRACKETS)? + 1 } else { text.find(':').unwrap_or(text.len()) };
    match text.split_at(host_end) {
        (host, "") => Ok((host, None)),
        (host, rest) => Ok((host, Some(rest.strip_prefix(':').filter(|port| !port.contains(':')).ok_or(BRACKETS)?))),
    }
}

fn parse_port(text: &str) -> Result<PortRef, String> {
    match text.parse() {
        Ok(number @ 1..) => Ok(PortRef::Number(number)),
        _ if is_name(text) && text.contains(|c: char| c.is_ascii_alphabetic()) => Ok(PortRef::Name(text.into())),
        _ => Err(format!("{text:?} is neither a port from 1 to 65535 nor a port's name")),
    }
}

fn address(text: &str) -> Option<IpAddr> {
    let bare = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text);
    bare.parse().ok().map(|address: IpAddr| address.to_canonical())
}

fn name_or_address(text: &str) -> Result<Host, String> {
    match address(text) {
        Some(address) => Ok(Host::Address(address)),
        None if is_name(text.strip_suffix('.').unwrap_or(text)) && text.contains(|c: char| c.is_ascii_alphabetic()) => {
            Ok(Host::Name(text.to_lowercase()))
        }
        None => Err(format!("{text:?} is neither a DNS name nor an address")),
    }
}

/// Also keeps a name from changing the path of a request.
pub fn is_name(text: &str) -> bool {
    let is_label =
        |label: &str| !label.is_empty() && label.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    text.len() <= LONGEST_NAME && text.split('.').all(is_label)
}

/// Only a destination, whose `usual` kind is Service, may be a door.
fn kind(word: &str, usual: &Kind) -> Option<&'static Kind> {
    let word = word.to_lowercase();
    // `kubectl get -o name` prints deployment.apps/web.
    let (word, group) = word.split_once('.').map_or((word.as_str(), None), |(word, group)| (word, Some(group)));
    let in_group = |kind: &&Kind| group.is_none_or(|group| group == kind.group);
    let doors = DOORS.into_iter().filter(|_| usual == SERVICE);
    Kind::ends().chain(doors).filter(in_group).find(|kind| kind.spellings().iter().any(|spelling| spelling == word))
}

pub fn kind_spellings() -> impl Iterator<Item = String> {
    Kind::ends().chain(DOORS).flat_map(Kind::spellings)
}

fn object(text: &str, usual: &'static Kind) -> Result<Object, String> {
    let (namespace, kind, name) = match text.split('/').collect::<Vec<_>>()[..] {
        [name] => (None, usual, name),
        [first, name] => kind(first, usual).map_or((Some(first), usual, name), |kind| (None, kind, name)),
        [namespace, word, name] => {
            let unknown = || format!("unknown kind {word:?}{}", did_you_mean(word, kind_spellings()));
            (Some(namespace), kind(word, usual).ok_or_else(unknown)?, name)
        }
        _ => return Err("expected [NAMESPACE/]KIND/NAME".into()),
    };
    match namespace.into_iter().chain([name]).find(|part| !is_name(part)) {
        Some(bad) => Err(format!("{bad:?} is not a name that Kubernetes allows")),
        None => Ok(Object { namespace: namespace.map(Into::into), kind, name: name.into() }),
    }
}

#[cfg(test)]
mod tests {
    use nodenet_k8s::kind::DEPLOYMENT;

    use super::*;

    fn named(namespace: Option<&str>, kind: &'static Kind, name: &str) -> Object {
        Object { namespace: namespace.map(Into::into), kind, name: name.into() }
    }

    #[test]
    fn kubectls_spellings_name_the_same_object() {
        for kind in ["deploy", "deployment", "deployments", "Deployment", "deployment.apps"] {
            assert_eq!(from(&format!("shop/{kind}/web")), Ok(From::Object(named(Some("shop"), DEPLOYMENT, "web"))));
            assert_eq!(from(&format!("{kind}/web")), Ok(From::Object(named(None, DEPLOYMENT, "web"))));
        }
        assert_eq!((from("here"), from("pod/here")), (Ok(From::Here), Ok(From::Object(named(None, POD, "here")))));
        assert_eq!(from("web-1"), Ok(From::Object(named(None, POD, "web-1"))));
        assert_eq!(from("fd00::1"), Ok(From::Address("fd00::1".parse().unwrap())));
    }

    #[test]
    fn a_destination_is_an_object_a_name_an_address_or_a_url() {
        let parts = |text| to(text).map(|to| (to.host, to.port, to.transport)).unwrap();
        let (db, number) = (Host::Object(named(Some("shop"), SERVICE, "db")), |port| Some(PortRef::Number(port)));
        assert_eq!(parts("shop/svc/db:53/udp"), (db.clone(), number(53), Some(Transport::Udp)));
        assert_eq!(parts("shop/db:pg"), (db, Some(PortRef::Name("pg".into())), None));
        assert_eq!(parts("DB.shop."), (Host::Name("db.shop.".into()), None, None));
        assert_eq!(parts("[::1]:9/SCTP"), (Host::Address("::1".parse().unwrap()), number(9), Some(Transport::Sctp)));
        assert_eq!(parts("https://me:secret@pay/a:b?c"), (Host::Name("pay".into()), number(443), Some(Transport::Tcp)));
    }

    #[test]
    fn only_an_http_url_is_requested_and_without_its_credentials() {
        let request =
            |text| to(text).unwrap().url().map(|url| format!("{} {} {} {}", url.tls, url.host, url.port, url.path));
        assert_eq!(request("https://me:secret@pay/a b/é?c=%20#d").unwrap(), "true pay 443 /a%20b/%C3%A9?c=%20");
        assert_eq!(request("http://[::1]:81?a").unwrap(), "false ::1 81 /?a");
        assert_eq!((request("postgres://db/orders"), request("db:80")), (None, None));
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, cause) in [
            ("db:0", "1 to 65535"),
            ("db:65536", "1 to 65535"),
            ("db:80/icmp", "not tcp, udp or sctp"),
            ("fd00::1:443", "brackets"),
            ("10.0.0.256:80", "neither a DNS name nor an address"),
            ("shop/svc/..:80", "not a name"),
            ("shop/servce/db", "did you mean service?"),
            ("http://me:sec/ret@db", "the URL has no valid host and port"),
        ] {
            assert!(to(text).unwrap_err().contains(cause), "{text}: {:?}", to(text));
        }
        assert!(from("svc/db").unwrap_err().contains("sends nothing"));
    }
}
