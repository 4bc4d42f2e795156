//! Trying one address, or looking one name up, again and again, and summing that up.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use nodenet_core::analysis::policy::Transport;
use nodenet_core::model::DNS_PORT;
use tokio::time::{Instant, sleep};

use super::Run;
use super::attempt::{Manner, Try};
use super::schedule::Schedule;
use crate::request::wire::{Connection, Fault, Lookup, Lookups, Micros, Phases, Query, STALL, Spared, Url};

const TRIES_IF_GREETED: usize = 3;
/// A server whose faults all differ must not make the results grow.
const MOST_FAULTS: usize = 8;
/// The smallest comes several times, since a server that hangs only now and then passes once by chance. The others
/// are the usual MTUs of tunnels.
const PACKET_SIZES: [u16; 11] = [576, 576, 576, 576, 576, 1280, 1360, 1400, 1420, 1450, 1480];
const SURE_AFTER: usize = 5;
const PACKET_GAP: Duration = Duration::from_millis(150);
/// glibc would go on for minutes with three dead servers and a long search list.
const LOOKUP_PATIENCE: Duration = Duration::from_secs(45);

pub async fn of_tries(run: &Run<'_>, address: SocketAddr, url: Option<&Url>, schedule: Schedule) -> Connection {
    let (mut tries, mut last, mut failed, mut spared) = (Vec::<Try>::new(), None, 0, None);
    let manner = Manner { url, packet: None };
    while spared.is_none() && schedule.next(&mut last, tries.len(), failed).await {
        let mut this = run.dialler.attempt(address, manner).await;
        let is_first = tries.is_empty();
        let is_datagram = run.order.transport == Transport::Udp;
        if is_datagram && is_first && this.fault == Some(Fault::Timeout) && address.port() != DNS_PORT {
            this.fault = Some(Fault::Undecided("silence over UDP proves nothing".into()));
        }
        // ICMP refusals are rate-limited, so a second datagram may only meet silence.
        let is_final = match &this.fault {
            Some(Fault::Undecided(_)) => is_first,
            Some(Fault::Refused | Fault::Unreachable) => is_datagram,
            _ => false,
        };
        spared = match this.status {
            Some(429) => Some(Spared::TooManyRequests),
            _ => (this.is_greeted && schedule.is_free && tries.len() + 1 >= TRIES_IF_GREETED).then_some(Spared::Greets),
        };
        failed += usize::from(this.fault.is_some());
        run.count(this.fault.is_some() || this.is_resent || this.times.total >= STALL);
        tries.push(this);
        if is_final {
            break;
        }
    }
    let hangs = tries.iter().any(|this| this.is_unfinished || matches!(this.fault, Some(Fault::Hung(_))));
    let never_ends = tries.iter().all(|this| this.is_unfinished || this.fault.is_some());
    let passing_packet = if hangs && never_ends { passing_packet(run, address, manner).await } else { None };
    for this in tries.iter_mut().filter(|this| this.is_unfinished && passing_packet.is_none()) {
        this.fault =
            Some(Fault::Undecided("the reply begins and then stops, as a hung server's or a stream's does".into()));
    }
    Connection { spared, passing_packet, ..sum_up(address, &tries) }
}

/// Asks again in small packets, and then in larger ones until that hangs too.
async fn passing_packet(run: &Run<'_>, address: SocketAddr, manner: Manner<'_>) -> Option<u16> {
    let mut passing = None;
    for (passed, size) in (1..).zip(PACKET_SIZES) {
        let this = run.dialler.attempt(address, Manner { packet: Some(size), ..manner }).await;
        // A certificate or an error that arrives has passed too.
        let has_arrived = matches!(this.fault, None | Some(Fault::Certificate { .. } | Fault::Status(_)));
        if !has_arrived || this.is_unfinished {
            return passing;
        }
        passing = (passed >= SURE_AFTER).then_some(size);
        sleep(PACKET_GAP).await;
    }
    // Every size passes, so the server may simply have come back.
    let usual = run.dialler.attempt(address, manner).await;
    passing.filter(|_| usual.is_unfinished || matches!(usual.fault, Some(Fault::Hung(_))))
}

fn sum_up(address: SocketAddr, tries: &[Try]) -> Connection {
    let mut faults: Vec<(Fault, usize)> = Vec::new();
    for fault in tries.iter().filter_map(|this| this.fault.as_ref()) {
        let known = faults.iter().position(|(known, _)| known == fault);
        match known.or((faults.len() == MOST_FAULTS).then_some(MOST_FAULTS - 1)) {
            Some(index) => faults[index].1 += 1,
            None => faults.push((fault.clone(), 1)),
        }
    }
    faults.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    let passed = || tries.iter().filter(|this| this.fault.is_none());
    let median = |phase: fn(&Phases) -> Micros| percentile(passed().map(|this| phase(&this.times)), 50);
    let opened = || tries.iter().filter(|this| this.is_opened);
    Connection {
        address,
        tries: tries.len(),
        opened: opened().count(),
        faults,
        resent: opened().filter(|this| this.is_resent).count(),
        slow: passed().filter(|this| !this.is_resent && this.times.total >= STALL + 4 * this.round_trip).count(),
        median: Phases {
            connect: median(|times| times.connect),
            tls: median(|times| times.tls),
            reply: median(|times| times.reply),
            body: median(|times| times.body),
            total: median(|times| times.total),
        },
        worst: passed().map(|this| this.times).max_by_key(|times| times.total).unwrap_or_default(),
        round_trip: percentile(opened().filter(|this| !this.is_resent).map(|this| this.round_trip), 90),
        status: tries.iter().rev().find_map(|this| this.status),
        is_ignored: opened().next().is_some() && opened().all(|this| this.is_left_open),
        spared: None,
        passing_packet: None,
        held: Vec::new(),
    }
}

fn percentile(times: impl Iterator<Item = Micros>, percent: usize) -> Micros {
    let mut times: Vec<Micros> = times.collect();
    times.sort_unstable();
    times.get(times.len().saturating_sub(1) * percent / 100).copied().unwrap_or_default()
}

#[derive(Default)]
pub struct LookupSeries {
    so_far: Lookups,
    times: Vec<Micros>,
    last: Option<Instant>,
}

impl LookupSeries {
    pub fn resolved(&self) -> &[IpAddr] {
        &self.so_far.resolved
    }

    /// Makes the lookup, if one more is due.
    pub async fn go_on(&mut self, run: &Run<'_>, schedule: &Schedule, lookup: impl Future<Output = Lookup>) -> bool {
        let all = &mut self.so_far;
        if !schedule.next(&mut self.last, all.tries, all.failed).await {
            return false;
        }
        let started = run.clock.now();
        let lookup = run.clock.within(LOOKUP_PATIENCE, lookup).await.unwrap_or_else(|| {
            let name = run.order.name.clone().unwrap_or_default();
            let micros = run.clock.since(started);
            let query = Query { name, micros, answer: "given up".into(), unanswered: true, ..Default::default() };
            Lookup { queries: vec![query], resolved: Vec::new() }
        });
        let time = run.clock.since(started);
        let (is_failed, is_stalled) = (lookup.resolved.is_empty(), time >= STALL);
        run.count(is_failed || is_stalled);
        if all.resolved.is_empty() {
            all.resolved.clone_from(&lookup.resolved);
        }
        if all.failed == 0 && (is_failed || time >= all.worst) {
            all.example = lookup;
        }
        all.tries += 1;
        all.failed += usize::from(is_failed);
        all.stalled += usize::from(is_stalled && !is_failed);
        all.worst = all.worst.max(time);
        self.times.push(time);
        true
    }

    pub fn sum_up(self) -> Lookups {
        Lookups { median: percentile(self.times.into_iter(), 50), ..self.so_far }
    }
}
