//! A and AAAA for one name, sent together on one socket as glibc and musl send them.

use std::net::SocketAddr;
use std::time::Duration;

use hickory_resolver::proto::op::{Message, ResponseCode};
use hickory_resolver::proto::rr::RecordType;
use nodenet_core::model::{Attempt, Failure, Learnt, Reason};

use super::dns::{self, MOST_STRAYS};
use super::exchange::{Answer, Exchange};
use super::{Outcome, failure, io_failure, stopwatch};
use crate::patience;

/// Two queries for a name that no cache holds take about as long as each other.
const LATE: Duration = Duration::from_millis(400);

pub async fn ask(server: SocketAddr, name: &str, is_uncached: bool, timeout: Duration) -> Outcome {
    let name = dns::parse_name(name)?;
    let queries = [RecordType::A, RecordType::AAAA].map(|kind| dns::message(name.clone(), kind));
    let [a, aaaa] = exchange(server, &queries, timeout).await?;
    let (a, a_took) = a.ok_or_else(|| failure(Reason::Timeout, ""))?;
    if !is_answer(&a) {
        return Err(dns::code_failure(a.metadata.response_code));
    }
    let Some((aaaa, took)) = aaaa else { return Ok(Some(Learnt::AaaaFails(Reason::Timeout))) };
    // musl then forgets the addresses that it has just been given.
    let is_denied = aaaa.metadata.response_code == ResponseCode::NXDomain && !dns::addresses(&a.answers).is_empty();
    if is_denied || !is_answer(&aaaa) {
        return Ok(Some(Learnt::AaaaFails(dns::code_failure(aaaa.metadata.response_code).reason)));
    }
    Ok((is_uncached && took.saturating_sub(a_took) >= LATE).then_some(Learnt::AaaaLate))
}

/// An outcome cannot both fail and say what it has learnt.
pub fn fail_without_aaaa(mut attempt: Attempt) -> Attempt {
    if let Some(Learnt::AaaaFails(reason)) = attempt.learnt {
        attempt.failure = Some(failure(reason, "for AAAA alone"));
    }
    attempt
}

fn is_answer(reply: &Message) -> bool {
    matches!(reply.metadata.response_code, ResponseCode::NoError | ResponseCode::NXDomain)
}

/// Each query's reply, and how long it took.
async fn exchange(
    server: SocketAddr,
    queries: &[Message; 2],
    timeout: Duration,
) -> Result<[Option<(Message, Duration)>; 2], Failure> {
    let [a, aaaa] = queries.each_ref().map(dns::encode);
    let mut exchange = Exchange::send(server, &[a?, aaaa?]).await.map_err(io_failure)?;
    exchange.let_answers_gather().await;
    let mut replies = [None, None];
    for _ in 0..MOST_STRAYS {
        let received = patience::by(exchange.sent() + timeout, exchange.receive()).await;
        let Some(Answer { bytes, took }) = received.transpose().map_err(io_failure)? else {
            stopwatch::note(exchange.sent(), timeout);
            break;
        };
        stopwatch::note(exchange.sent(), took);
        for (query, reply) in queries.iter().zip(&mut replies).filter(|(_, reply)| reply.is_none()) {
            *reply = dns::reply_to(query, &bytes).ok().map(|message| (message, took));
        }
        if replies.iter().all(Option::is_some) {
            break;
        }
    }
    Ok(replies)
}
