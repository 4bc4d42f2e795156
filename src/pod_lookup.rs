//! A lookup as glibc makes it: the hosts file, then A and AAAA from one socket for each suffix, with its waits.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use hickory_resolver::proto::op::{Message, ResponseCode};
use nodenet_client::request::wire::{Lookup, Query};
use nodenet_client::why::{candidates, list};
use nodenet_core::model::{DNS_PORT, Family};
use nodenet_core::request::Question;
use tokio::net::UdpSocket;
use tokio::time::{Instant, timeout_at};

use crate::probes::dns;
use crate::sources::resolv_conf;

/// When one of the two replies is missing, glibc asks twice more before it makes do with the other.
const ROUNDS: usize = 3;

pub async fn look_up(name: &str) -> Lookup {
    let resolved = in_hosts_file(name);
    if !resolved.is_empty() {
        return Lookup { queries: Vec::new(), resolved };
    }
    let conf = std::fs::read("/etc/resolv.conf").map_err(|error| error.to_string());
    match conf.and_then(|bytes| Stub::new(&bytes, DNS_PORT)) {
        Ok(stub) => stub.look_up(name).await,
        Err(cause) => {
            let answer = format!("resolv.conf: {cause}");
            Lookup {
                queries: vec![Query { name: name.into(), answer, unanswered: true, ..Query::default() }],
                resolved,
            }
        }
    }
}

fn in_hosts_file(name: &str) -> Vec<IpAddr> {
    let entry = |line: &str| {
        let mut words = line.split('#').next()?.split_whitespace();
        let address = words.next()?.parse().ok()?;
        words.any(|word| word.eq_ignore_ascii_case(name)).then_some(address)
    };
    std::fs::read_to_string("/etc/hosts").unwrap_or_default().lines().filter_map(entry).collect()
}

struct Stub {
    servers: Vec<SocketAddr>,
    search: Vec<String>,
    ndots: usize,
    timeout: Duration,
    attempts: usize,
    families: &'static [Family],
    /// `single-request`: the second query waits for the first one's reply.
    is_serial: bool,
    is_tcp: bool,
}

/// The addresses that one reply gives, or its code.
type Reply = Result<Vec<IpAddr>, String>;

const NXDOMAIN: &str = "NXDOMAIN";

impl Stub {
    fn new(bytes: &[u8], port: u16) -> Result<Self, String> {
        let (conf, text) = (resolv_conf::parse(bytes)?, String::from_utf8_lossy(bytes));
        let options = text.lines().filter_map(|line| line.strip_prefix("options")).flat_map(str::split_whitespace);
        let options: Vec<&str> = options.collect();
        let number =
            |name: &str| options.iter().rev().find_map(|option| option.strip_prefix(name)?.parse::<u16>().ok());
        Ok(Self {
            servers: conf.nameservers.iter().map(|server| SocketAddr::new(*server, port)).collect(),
            search: conf.search.iter().map(ToString::to_string).collect(),
            ndots: conf.ndots.into(),
            timeout: Duration::from_secs(number("timeout:").map_or(5, |seconds| seconds.clamp(1, 30)).into()),
            attempts: number("attempts:").map_or(2, |attempts| attempts.clamp(1, 5)).into(),
            families: if options.contains(&"no-aaaa") { &[Family::Ipv4] } else { &Family::ALL },
            is_serial: options.iter().any(|option| option.starts_with("single-request")),
            is_tcp: options.contains(&"use-vc"),
        })
    }

    /// Asks for each suffix in turn, until one has an address or no server replies.
    async fn look_up(&self, name: &str) -> Lookup {
        let mut lookup = Lookup::default();
        for full in candidates(name, &self.search, self.ndots) {
            let started = Instant::now();
            let mut query = Query { name: full, ..Query::default() };
            let mut replies = Vec::new();
            for server in self.servers.iter().cycle().take(self.servers.len() * self.attempts) {
                let latest = self.ask(*server, &mut query).await;
                replies = if latest.is_empty() { replies } else { latest };
                if replies.iter().any(is_final) {
                    break;
                }
            }
            lookup.resolved = replies.iter().flatten().flatten().copied().collect();
            query.unanswered = replies.is_empty();
            query.answer = match replies.into_iter().min_by_key(|reply| !is_final(reply)) {
                _ if !lookup.resolved.is_empty() => list(&lookup.resolved),
                Some(Ok(_)) => "no address".into(),
                Some(Err(code)) => code,
                None => "no reply".into(),
            };
            query.micros = u64::try_from(started.elapsed().as_micros()).unwrap_or(u64::MAX);
            lookup.queries.push(query);
            if !lookup.resolved.is_empty() || lookup.is_unanswered() {
                break;
            }
        }
        lookup
    }

    /// The replies of one server, A before AAAA.
    async fn ask(&self, server: SocketAddr, query: &mut Query) -> Vec<Reply> {
        let message = |family: &Family| Some((*family, dns::query(&query.name, &Question::IsAbsent(*family)).ok()?));
        let mut open: Vec<(Family, Message)> = self.families.iter().filter_map(message).collect();
        let mut replies = Vec::new();
        let any: IpAddr = if server.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
        let Ok(socket) = UdpSocket::bind((any, 0)).await else { return Vec::new() };
        let mut rounds = if socket.connect(server).await.is_ok() { ROUNDS } else { 0 };
        while rounds > 0 && !open.is_empty() {
            let mut sent: Vec<_> = open.drain(..if self.is_serial || self.is_tcp { 1 } else { open.len() }).collect();
            let deadline = Instant::now() + self.timeout;
            let exchange = async {
                for (_, message) in sent.iter().filter(|_| !self.is_tcp) {
                    socket.send(&message.to_vec().ok()?).await.ok()?;
                }
                while !sent.is_empty() {
                    let (index, reply) = self.next_reply(&socket, server, &sent).await?;
                    let (family, _) = sent.remove(index);
                    query.last = Some((family, reply.clone().err().filter(|_| !is_final(&reply))));
                    replies.push((family, reply));
                }
                Some(())
            };
            match timeout_at(deadline, exchange).await {
                Ok(Some(())) => {}
                // The port is closed, so there is nothing to wait for.
                Ok(None) => break,
                Err(_) => {
                    query.missed.extend(sent.iter().map(|(family, _)| (*family, server.ip())));
                    rounds = if replies.is_empty() { 0 } else { rounds - 1 };
                    open.append(&mut sent);
                }
            }
        }
        replies.sort_by_key(|(family, _)| *family);
        replies.into_iter().map(|(_, reply)| reply).collect()
    }

    /// With the index of the query that it answers.
    async fn next_reply(
        &self,
        socket: &UdpSocket,
        server: SocketAddr,
        sent: &[(Family, Message)],
    ) -> Option<(usize, Reply)> {
        let mut buffer = [0; 4096];
        // The caller's deadline is the one that counts.
        let over_tcp = async |index: usize| dns::over_tcp(server, &sent[index].1, self.timeout * 2).await.ok();
        let (index, reply) = loop {
            if self.is_tcp {
                break (0, over_tcp(0).await?);
            }
            let length = socket.recv(&mut buffer).await.ok()?;
            let answers =
                |(index, (_, query)): (usize, &(_, _))| Some((index, dns::reply_to(query, &buffer[..length]).ok()?));
            match sent.iter().enumerate().find_map(answers) {
                Some((index, reply)) if reply.metadata.truncation => break (index, over_tcp(index).await?),
                Some(found) => break found,
                None => {}
            }
        };
        let reply = match reply.metadata.response_code {
            ResponseCode::NoError => Ok(dns::addresses(&reply.answers)),
            code => Err(format!("{code:?}").to_uppercase()),
        };
        Some((index, reply))
    }
}

/// After any other reply, the next server is asked.
fn is_final(reply: &Reply) -> bool {
    !reply.as_ref().is_err_and(|code| code != NXDOMAIN)
}

#[cfg(test)]
mod tests {
    use hickory_resolver::proto::op::MessageType;
    use hickory_resolver::proto::rr::{RData, Record, RecordType};

    use super::*;

    /// Looks `api` up at a server that knows only api.two, and stays silent where `drops` says so.
    async fn look_up_with(options: &str, mut drops: impl FnMut(&str, RecordType) -> bool) -> Lookup {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let conf = format!("nameserver 127.0.0.1\nsearch one two\noptions timeout:1 {options}\n");
        let stub = Stub::new(conf.as_bytes(), socket.local_addr().unwrap().port()).unwrap();
        let serve = async {
            let mut buffer = [0; 512];
            loop {
                let (length, client) = socket.recv_from(&mut buffer).await.unwrap();
                let mut message = Message::from_vec(&buffer[..length]).unwrap();
                let (name, kind) = (message.queries[0].name().clone(), message.queries[0].query_type());
                message.metadata.message_type = MessageType::Response;
                match (name.to_ascii().as_str(), kind) {
                    (text, _) if drops(text, kind) => continue,
                    ("api.two.", RecordType::A) => {
                        message.add_answer(Record::from_rdata(name, 5, RData::A(Ipv4Addr::new(192, 0, 2, 7).into())));
                    }
                    ("api.two.", _) => {}
                    _ => message.metadata.response_code = ResponseCode::NXDomain,
                }
                socket.send_to(&message.to_vec().unwrap(), client).await.unwrap();
            }
        };
        tokio::select! { lookup = stub.look_up("api") => lookup, never = serve => never }
    }

    fn answers(lookup: &Lookup) -> Vec<String> {
        let missed = |query: &Query| list(query.missed.iter().map(|(family, _)| dns::record_type(*family)));
        lookup
            .queries
            .iter()
            .map(|query| format!("{}: {}, missed {}", query.name, query.answer, missed(query)))
            .collect()
    }

    #[tokio::test]
    async fn a_lost_query_costs_the_resolvers_timeout_and_is_named() {
        for options in ["", "single-request"] {
            let mut is_first = true;
            let lookup =
                look_up_with(options, |_, kind| kind == RecordType::AAAA && std::mem::take(&mut is_first)).await;
            assert_eq!(answers(&lookup), ["api.one: NXDOMAIN, missed AAAA", "api.two: 192.0.2.7, missed none"]);
            assert!(lookup.queries[0].micros >= 1_000_000);
        }
    }

    #[tokio::test]
    async fn one_type_is_enough_in_the_end() {
        let lookup = look_up_with("", |name, kind| name == "api.two." && kind == RecordType::AAAA).await;
        assert_eq!((lookup.resolved.len(), lookup.queries[1].missed.len()), (1, ROUNDS));
        let lookup = look_up_with("no-aaaa", |_, kind| kind == RecordType::AAAA).await;
        assert!(lookup.resolved.len() == 1 && !lookup.has_missed_a_reply());
    }

    #[tokio::test]
    async fn silence_ends_the_search() {
        let lookup = look_up_with("attempts:1", |_, _| true).await;
        assert_eq!(answers(&lookup), ["api.one: no reply, missed A and AAAA"]);
        assert!(lookup.is_unanswered());
    }
}
