//! Keeps each DNS probe's recent waits.

use std::time::Duration;

use crate::model::ProbeKind::*;
use crate::model::{Attempt, Learnt, ProbeId, Reason, Reply, Uptime, Wait};

/// Seven rounds.
const WINDOW: Duration = Duration::from_secs(35);
const MOST: usize = 24;

/// The waits with this run added, from the first that was no quick answer.
pub fn record(id: &ProbeId, mut waits: Vec<Wait>, at: Uptime, attempts: &[&Attempt]) -> Vec<Wait> {
    let is_timed = matches!(
        id.kind,
        DnsNameserver | DnsService | DnsReplica | ReplicaPod | DnsUpstream | DnsLookup | DnsKnownLookup | NodeLookup
    );
    let tries = attempts.iter().filter(|_| is_timed).filter_map(|attempt| wait_of(attempt, at));
    waits.extend(tries.max_by_key(|wait| (!wait.is_failure(), wait.reply, wait.millis)));
    let expired = waits.iter().take_while(|wait| at.since(wait.at) > WINDOW).count();
    waits.drain(..expired.max(waits.len().saturating_sub(MOST)));
    if waits.iter().all(Wait::is_quick_answer) { Vec::new() } else { waits }
}

/// A try of the run that was launched then has been answered after its timeout.
pub fn amend(waits: &mut [Wait], launched: Uptime, answer: &Attempt) {
    let silent = waits.iter_mut().rfind(|wait| wait.at <= launched).filter(|wait| wait.reply == Reply::Silence);
    if let Some((silent, late)) = silent.zip(wait_of(answer, launched)) {
        *silent = Wait { at: silent.at, ..late };
    }
}

fn wait_of(attempt: &Attempt, at: Uptime) -> Option<Wait> {
    let reply = match (&attempt.learnt, attempt.failure.as_ref().map(|failure| failure.reason)) {
        (Some(Learnt::AaaaFails(_) | Learnt::AaaaLate), _) => Reply::OnlyA,
        (_, None) => Reply::Answer,
        (_, Some(Reason::Local)) => return None,
        (_, Some(Reason::Timeout | Reason::NoReply)) => Reply::Silence,
        (_, Some(_)) => Reply::Error,
    };
    Some(Wait { at, millis: attempt.micros / 1000, reply })
}
