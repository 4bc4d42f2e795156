//! One path's results, as a line of text and as figures.

use super::Place;
use super::path::Path;
pub use crate::request::words::fault;
use crate::why::flow::Flow;
use crate::why::phrases::list;
use crate::why::probe::wire::{Connection, Fault, Held, Micros, Phases, Spared};
use crate::why::report::Measurement;

pub fn time(micros: Micros) -> String {
    match micros {
        0..1_000_000 => format!("{}.{} ms", micros / 1000, micros % 1000 / 100),
        _ => format!("{}.{} s", micros / 1_000_000, micros % 1_000_000 / 100_000),
    }
}

/// What mostly becomes of it.
pub fn fate(connection: &Connection) -> String {
    match connection.faults.first() {
        _ if connection.is_refused() => fault(&Fault::Refused),
        Some((commonest, _)) => fault(commonest),
        None => "answers".into(),
    }
}

pub fn phases(flow: &Flow, times: &Phases) -> String {
    let tls = flow.url.as_ref().filter(|url| url.tls).map_or(String::new(), |_| format!(", TLS {}", time(times.tls)));
    format!("connect {}{tls}, reply {}, body {}", time(times.connect), time(times.reply), time(times.body))
}

fn who(flow: &Flow, path: &Path) -> String {
    match (path.to(), &flow.service) {
        (Some(to), _) => to.name.clone(),
        (None, Some(service)) => format!("Service {}", service.key()),
        (None, None) => "the destination".into(),
    }
}

pub fn line(flow: &Flow, path: &Path, names_origin: bool) -> String {
    let connection = path.connection;
    let Connection { address, tries, median, worst, .. } = connection;
    let from = if names_origin { format!("from {}: ", path.from.name) } else { String::new() };
    let (head, failed) = (format!("{from}{address} ({})", who(flow, path)), connection.failed());
    if failed == *tries {
        return format!("{head} {}: {failed} of {tries} failed", fate(connection));
    }
    let mut line =
        format!("{head} answers{}", connection.status.map_or(String::new(), |status| format!(" HTTP {status}")));
    line += &format!(": {failed} of {tries} failed");
    if failed > 0 {
        line += &format!(" (it {})", fate(connection));
    }
    if let stalled @ 1.. = connection.resent + connection.slow {
        line += &format!(", {stalled} stalled");
    }
    line += &format!("; median {}", time(median.total));
    if flow.url.is_some() {
        line += &format!(" ({})", phases(flow, median));
    }
    line += &format!(", worst {}", time(worst.total));
    let held = connection.held.iter().map(|held| match held {
        Held::Works => "works".into(),
        Held::Closed(after) => format!("is closed by the other side after {} s", after / 1_000_000),
        Held::Reset => "is reset".into(),
        Held::Dropped => "is dropped".into(),
    });
    if connection.held.is_empty() { line } else { format!("{line}; held idle, it {}", list(held)) }
}

pub fn sparing(spared: Spared) -> &'static str {
    match spared {
        Spared::Greets => {
            "few tries were made, since a server that speaks first may ban a client that keeps hanging up; --count makes more"
        }
        Spared::TooManyRequests => "the tries ended when the server answered 429 Too Many Requests",
    }
}

pub fn retransmissions(path: &Path) -> Option<String> {
    let counters = path.origin.results.counters.filter(|counters| counters.segments_resent > 0)?;
    let whose = if path.origin.place == Place::Pod { &path.from.name } else { "the probe's own pod" };
    Some(format!(
        "{whose} sent {} TCP segments meanwhile, and {} again (RetransSegs)",
        counters.segments_sent, counters.segments_resent
    ))
}

pub fn measurement(flow: &Flow, path: &Path) -> Measurement {
    let connection = path.connection;
    let millis = |micros: Micros| (connection.failed() < connection.tries).then_some(micros as f64 / 1000.0);
    let of_request = |micros| flow.url.as_ref().and(millis(micros));
    Measurement {
        from: path.from.name.clone(),
        node: path.from.node.clone(),
        to: who(flow, path),
        address: connection.address,
        tries: connection.tries,
        failed: connection.failed(),
        stalled: connection.resent + connection.slow,
        status: connection
            .faults
            .iter()
            .find_map(|(fault, _)| if let Fault::Status(code) = fault { Some(*code) } else { None })
            .or(connection.status),
        median_ms: millis(connection.median.total),
        worst_ms: millis(connection.worst.total),
        connect_ms: millis(connection.median.connect),
        tls_ms: of_request(connection.median.tls).filter(|_| flow.url.as_ref().is_some_and(|url| url.tls)),
        reply_ms: of_request(connection.median.reply),
        body_ms: of_request(connection.median.body),
    }
}
