//! `--agents`: asking agents at their own addresses, which works with no API server.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Display, Formatter};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures_util::{StreamExt, stream};
use nodenet_core::model::AGENT_HTTP_PORT;
use serde::Deserialize;
use tokio::net::TcpStream;

use super::{Args, Contact, Member, Unreached};
use crate::api::{Reply, no_answer_in};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Host {
    name: String,
    port: u16,
}

impl Host {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (text, usual) = (text.trim(), AGENT_HTTP_PORT);
        let text = text.strip_prefix("http://").map_or(text, |rest| rest.trim_end_matches('/'));
        let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(text);
        if let Ok(ip) = bare.parse::<IpAddr>() {
            return Ok(Self { name: ip.to_string(), port: usual });
        }
        let (name, port) = match (text.parse::<SocketAddr>(), text.split_once(':')) {
            (Ok(address), _) => (Some(address.ip().to_string()), Some(address.port())),
            (_, Some((name, port))) => (dns_name(name), port.parse().ok()),
            (_, None) => (dns_name(text), Some(usual)),
        };
        let host = name.zip(port.filter(|port| *port > 0)).map(|(name, port)| Self { name, port });
        host.ok_or_else(|| "give a name or an address, such as w1, 10.0.0.5:9977 or [fd00::5]:9977".into())
    }

    pub async fn get(&self, path: &str, timeout: Duration) -> Result<Reply, Unreached> {
        let request = async {
            let stream = TcpStream::connect((&*self.name, self.port)).await.map_err(|error| error.to_string())?;
            Reply::get(stream, &self.with_port(), path).await
        };
        let reply = tokio::time::timeout(timeout, request).await.unwrap_or_else(|_| Err(no_answer_in(timeout)));
        reply.map_err(Unreached::Silent)
    }

    fn with_port(&self) -> String {
        let Self { name, port } = self;
        if name.contains(':') { format!("[{name}]:{port}") } else { format!("{name}:{port}") }
    }
}

fn dns_name(text: &str) -> Option<String> {
    let is_name = text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    (is_name && (1..=254).contains(&text.len())).then(|| text.to_owned())
}

impl Display for Host {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        if self.port == AGENT_HTTP_PORT { f.write_str(&self.name) } else { f.write_str(&self.with_port()) }
    }
}

/// Each goes by its host, so none is waited for.
pub fn unnamed_members(args: &Args) -> Vec<Member> {
    let member = |host: &Host| Member { node: host.to_string(), contact: Contact::Host(host.clone()) };
    BTreeSet::from_iter(&args.agents).into_iter().map(member).collect()
}

/// Each goes by its node's name, which is what other agents call it. One that does not say goes by its host.
pub async fn members(args: &Args) -> Vec<Member> {
    #[derive(Deserialize)]
    struct Named {
        node: String,
    }
    let name_of = async |host: &Host| {
        let reply = host.get("/status", args.request_timeout).await?;
        Ok(serde_json::from_slice::<Named>(&reply.body).ok().map(|named| named.node))
    };
    let hosts = stream::iter(BTreeSet::from_iter(&args.agents));
    let named = hosts.map(async |host| (host, name_of(host).await)).buffered(args.concurrency.into());
    let mut contacts = BTreeMap::new();
    for (host, name) in named.collect::<Vec<_>>().await {
        let (name, contact) = match name {
            Ok(name) => (name, Contact::Host(host.clone())),
            Err(why) => (None, Contact::None(why)),
        };
        let names = name.into_iter().chain([host.to_string(), host.with_port()]);
        let free = names.into_iter().find(|name| !name.is_empty() && !contacts.contains_key(name));
        contacts.insert(free.unwrap_or_else(|| host.with_port()), contact);
    }
    contacts.into_iter().map(|(node, contact)| Member { node, contact }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hosts_are_read_as_people_write_them() {
        for (text, wanted) in [
            ("w1", "w1:9977"),
            (" w1.example.com:80", "w1.example.com:80"),
            ("192.0.2.1", "192.0.2.1:9977"),
            ("http://192.0.2.1:9000/", "192.0.2.1:9000"),
            ("fd00::1", "[fd00::1]:9977"),
            ("[fd00::1]", "[fd00::1]:9977"),
            ("[fd00::1]:80", "[fd00::1]:80"),
        ] {
            assert_eq!(Host::parse(text).map(|host| host.with_port()), Ok(wanted.into()));
        }
        for text in ["", "w1:", "w1:0", "w1:70000", "w1 w2", "https://w1", "me@w1", "w1/status", "[w1]"] {
            assert!(Host::parse(text).is_err(), "{text}");
        }
    }
}
