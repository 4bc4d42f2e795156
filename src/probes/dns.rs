//! One DNS query on one socket. A resolver's own retries would hide the very loss that this is to find.

use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::time::Duration;

use hickory_resolver::proto::op::{Message, MessageType, Query, ResponseCode};
use hickory_resolver::proto::rr::{Name, RData, Record, RecordType};
use nodenet_core::model::{Failure, Family, Learnt, Protocol, Reason};
use nodenet_core::request::Question;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::exchange::{Answer, Exchange};
use super::kernel_time::{self, Departure};
use super::stopwatch::Stopwatch;
use super::{Outcome, connect, failure, io_failure, stopwatch};

/// Stray datagrams that one try puts up with.
pub const MOST_STRAYS: usize = 16;

pub async fn ask(
    server: SocketAddr,
    protocol: Protocol,
    name: &str,
    question: &Question,
    timeout: Duration,
) -> Outcome {
    let query = query(name, question)?;
    let mut reply = match protocol {
        Protocol::Udp => {
            let exchange = send(server, &query).await?;
            exchange.let_answers_gather().await;
            await_reply(exchange, &query, timeout).await?
        }
        // Boxed, so that a burst of datagrams does not reserve the room of a connection for each.
        _ => Box::pin(over_tcp(server, &query, timeout)).await?,
    };
    // An outside name may rightly have a long answer; the cluster's one address never does.
    if reply.metadata.truncation
        && matches!(question, Question::HasAddress(_) | Question::KnowsService(_))
        && reply.answers.is_empty()
    {
        reply = again_over_tcp(server, &query, timeout).await?;
    }
    if let (Question::KnowsService(address), ResponseCode::NXDomain) = (question, reply.metadata.response_code)
        && has_reverse_record(server, *address, &parse_name(name)?, timeout).await
    {
        return Ok(None);
    }
    judge(&reply, question)
}

/// CoreDNS's `ignore empty_service` hides a Service's name, and not its reverse record.
async fn has_reverse_record(server: SocketAddr, address: IpAddr, name: &Name, timeout: Duration) -> bool {
    let query = message(Name::from(address), RecordType::PTR);
    // Timed apart: an unknown address may be forwarded to a silent upstream, and the try has had its answer.
    let reply = Box::pin(Stopwatch::new(false).time(over_udp(server, &query, timeout))).await;
    let is_the_name = |record: &Record| matches!(&record.data, RData::PTR(found) if found.eq_ignore_root(name));
    reply.is_ok_and(|reply| reply.answers.iter().any(is_the_name))
}

/// The addresses that one server gives for an absolute name, over TCP if the answer is too long for UDP.
pub async fn addresses_of(
    server: SocketAddr,
    name: &str,
    family: Family,
    timeout: Duration,
) -> Result<Vec<IpAddr>, Failure> {
    let query = message(parse_name(name)?, record_type(family));
    let mut reply = over_udp(server, &query, timeout).await?;
    if reply.metadata.truncation {
        reply = again_over_tcp(server, &query, timeout).await?;
    }
    match reply.metadata.response_code {
        ResponseCode::NoError => Ok(addresses(&reply.answers)),
        code => Err(code_failure(code)),
    }
}

pub fn record_type(family: Family) -> RecordType {
    match family {
        Family::Ipv4 => RecordType::A,
        Family::Ipv6 => RecordType::AAAA,
    }
}

pub fn query(name: &str, question: &Question) -> Result<Message, Failure> {
    Ok(match question {
        Question::ZoneOf(address) => message(Name::from(*address), RecordType::PTR),
        Question::HasAddress(address) | Question::KnowsService(address) => {
            message(parse_name(name)?, record_type(Family::of(*address)))
        }
        Question::IsAbsent(family) => message(parse_name(name)?, record_type(*family)),
        Question::Exists | Question::BothTypes { .. } => message(parse_name(name)?, RecordType::A),
        Question::Nameservers => message(parse_name(name)?, RecordType::NS),
    })
}

pub fn parse_name(name: &str) -> Result<Name, Failure> {
    Name::from_ascii(name).map_err(|error| failure(Reason::Local, format!("{name} is not a DNS name: {error}")))
}

pub fn message(mut name: Name, kind: RecordType) -> Message {
    name.set_fqdn(true);
    let mut message = Message::query();
    message.metadata.recursion_desired = true;
    message.add_query(Query::query(name, kind));
    message
}

pub fn encode(query: &Message) -> Result<Vec<u8>, Failure> {
    query.to_vec().map_err(|error| failure(Reason::Local, error.to_string()))
}

/// The reply in these bytes, if it is one and answers this query.
pub fn reply_to(query: &Message, bytes: &[u8]) -> Result<Message, Failure> {
    let reply = Message::from_vec(bytes).map_err(|_| failure(Reason::Malformed, "not a DNS message"))?;
    // A server that rejects a query may leave the question out.
    let same_question = reply.queries == query.queries
        || (reply.queries.is_empty() && reply.metadata.response_code != ResponseCode::NoError);
    if reply.metadata.message_type == MessageType::Response && reply.metadata.id == query.metadata.id && same_question {
        Ok(reply)
    } else {
        Err(failure(Reason::Malformed, "a reply to another question"))
    }
}

/// Takes the answer as soon as it comes, for a step of a longer lookup.
async fn over_udp(server: SocketAddr, query: &Message, timeout: Duration) -> Result<Message, Failure> {
    await_reply(send(server, query).await?, query, timeout).await
}

async fn send(server: SocketAddr, query: &Message) -> Result<Exchange, Failure> {
    Exchange::send(server, &[encode(query)?]).await.map_err(io_failure)
}

async fn await_reply(mut exchange: Exchange, query: &Message, timeout: Duration) -> Result<Message, Failure> {
    let mut so_far = failure(Reason::Timeout, "");
    // As a stub resolver does, wait on past what is not the answer.
    for _ in 0..MOST_STRAYS {
        let received = stopwatch::answer(exchange.sent(), timeout, so_far, pin!(exchange.receive())).await?;
        let Answer { bytes, took } = received.map_err(io_failure)?;
        stopwatch::note(exchange.sent(), took);
        match reply_to(query, &bytes) {
            Ok(reply) => return Ok(reply),
            Err(stray) => so_far = stray,
        }
    }
    Err(so_far)
}

pub async fn over_tcp(server: SocketAddr, query: &Message, timeout: Duration) -> Result<Message, Failure> {
    let bytes = encode(query)?;
    let length = u16::try_from(bytes.len()).unwrap_or(u16::MAX);
    let mut stream = connect::tcp(server, timeout).await?;
    kernel_time::stamp_arrivals(&stream);
    let sent = Departure::now();
    stream.write_all(&[&length.to_be_bytes(), &bytes[..]].concat()).await.map_err(io_failure)?;
    let receive = pin!(async {
        let arrival = kernel_time::peek(&stream).await?;
        stopwatch::note(sent.instant, sent.until(&arrival));
        let mut reply = vec![0; stream.read_u16().await?.into()];
        stream.read_exact(&mut reply).await?;
        Ok(reply)
    });
    let received = stopwatch::answer(sent.instant, timeout, failure(Reason::NoReply, ""), receive).await?;
    reply_to(query, &received.map_err(io_failure)?)
}

async fn again_over_tcp(server: SocketAddr, query: &Message, timeout: Duration) -> Result<Message, Failure> {
    Box::pin(over_tcp(server, query, timeout)).await.map_err(|_| failure(Reason::Malformed, "truncated, and TCP fails"))
}

pub fn addresses(records: &[Record]) -> Vec<IpAddr> {
    records.iter().filter_map(|record| record.data.ip_addr()).collect()
}

pub fn code_failure(code: ResponseCode) -> Failure {
    match code {
        ResponseCode::NXDomain => failure(Reason::Nxdomain, ""),
        ResponseCode::ServFail => failure(Reason::Servfail, ""),
        ResponseCode::Refused => failure(Reason::DnsRefused, ""),
        ResponseCode::NoError => failure(Reason::WrongAnswer, "no address"),
        other => failure(Reason::WrongAnswer, other.to_string()),
    }
}

pub fn expect_only(found: &[IpAddr], expected: IpAddr) -> Outcome {
    match found.iter().find(|address| **address != expected) {
        Some(other) => Err(failure(Reason::WrongAnswer, other.to_string())),
        None if found.is_empty() => Err(code_failure(ResponseCode::NoError)),
        None => Ok(None),
    }
}

pub fn judge(reply: &Message, question: &Question) -> Outcome {
    let found = addresses(&reply.answers);
    match (question, reply.metadata.response_code) {
        (Question::IsAbsent(_), code) => match (found.first(), code) {
            (Some(address), _) => Err(failure(Reason::WrongAnswer, format!("resolves to {address}"))),
            (None, ResponseCode::NXDomain) => Ok(None),
            (None, ResponseCode::NoError) => Err(failure(Reason::NoData, "")),
            (None, ResponseCode::ServFail | ResponseCode::Refused) => Err(code_failure(code)),
            (None, other) => Err(failure(Reason::Malformed, other.to_string())),
        },
        (Question::Nameservers, ResponseCode::NoError | ResponseCode::NXDomain) => {
            let server = |record: &Record| {
                let RData::NS(name) = &record.data else { return None };
                let name = name.to_lowercase().to_ascii().trim_end_matches('.').to_owned();
                // Some stubs refuse to ask for the address of a name with one label.
                (name.contains('.') && !name.contains('\\')).then_some(name)
            };
            Ok(reply.answers.iter().filter_map(server).min().map(|name| Learnt::Name(name.into())))
        }
        (Question::Exists, ResponseCode::NoError) => Ok(None),
        (Question::HasAddress(expected) | Question::KnowsService(expected), ResponseCode::NoError) => {
            expect_only(&found, *expected)
        }
        (Question::ZoneOf(_), ResponseCode::NoError) => {
            let zone = |record: &Record| {
                let RData::PTR(name) = &record.data else { return None };
                Some(
                    name.to_lowercase()
                        .to_ascii()
                        .strip_prefix("kubernetes.default.svc.")?
                        .trim_end_matches('.')
                        .to_owned(),
                )
            };
            let zone =
                reply.answers.iter().find_map(zone).ok_or_else(|| failure(Reason::WrongAnswer, "no cluster name"))?;
            Ok(Some(Learnt::Name(zone.into())))
        }
        (_, code) => Err(code_failure(code)),
    }
}
