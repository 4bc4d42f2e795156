//! Putting measurements into words.

use super::selection::Probes;
use crate::model::{Aim, Failure, ProbeId, ProbeKind, ProbeResult, Reason, Vantage};
pub use crate::prose::span;

/// More lines than this bury the point.
const MOST_QUOTED: usize = 4;

/// Such as "0.3 ms", "42 ms" or "1.5 s".
pub fn round_trip(micros: u64) -> String {
    match micros {
        ..9_950 => format!("{:.1} ms", micros.max(100) as f64 / 1e3),
        9_950..999_500 => format!("{:.0} ms", micros as f64 / 1e3),
        _ => format!("{:.1} s", micros as f64 / 1e6),
    }
}

/// Text from elsewhere, cut to a length that a report can carry.
pub fn excerpt(text: &str) -> String {
    const MOST_CHARACTERS: usize = 400;
    match text.char_indices().nth(MOST_CHARACTERS) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

pub fn failure(failure: &Failure) -> String {
    let verb = match failure.reason {
        Reason::Timeout => "times out",
        Reason::Refused => "is refused",
        Reason::Unreachable => "is unreachable",
        Reason::NoReply => "connects but never answers",
        Reason::Nxdomain => "answers NXDOMAIN",
        Reason::Servfail => "answers SERVFAIL",
        Reason::DnsRefused => "answers REFUSED",
        Reason::WrongAnswer => "gives a wrong answer",
        Reason::NoData => "gets an empty success in place of NXDOMAIN",
        Reason::Malformed => "gives a malformed answer",
        Reason::Certificate => "has a bad certificate",
        Reason::Tls => "fails the TLS handshake",
        Reason::Status => "answers with an error",
        Reason::Local => "could not be probed",
    };
    if failure.detail.is_empty() { verb.to_owned() } else { format!("{verb} ({})", excerpt(&failure.detail)) }
}

pub fn target(id: &ProbeId) -> String {
    match (id.kind, id.address) {
        (ProbeKind::Target, _) | (_, None) => id.name.to_string(),
        (kind, _) if kind.traits().aim == Aim::OutsideName => id.name.to_string(),
        (_, Some(address)) => address.to_string(),
    }
}

fn role(id: &ProbeId) -> String {
    let role = match (id.kind.traits().aim, id.vantage) {
        (Aim::Peer, Vantage::Pod) => "canary",
        (Aim::Peer, Vantage::Host) => "agent",
        _ => id.kind.traits().role,
    };
    let place = id.node.as_ref().map(|node| format!(" on {node}")).unwrap_or_default();
    format!("{role}{place}, {}", id.protocol.to_string().to_uppercase())
}

fn outcome(probe: &ProbeResult) -> String {
    let from = match probe.id.vantage {
        Vantage::Host => "from the host",
        Vantage::Pod => "from a pod",
    };
    match &probe.failure {
        None => format!("answers {from}"),
        Some(cause) if probe.all_failed() => format!("{} {from}", failure(cause)),
        Some(cause) => format!("{} in {} of {} tries {from}", failure(cause), probe.failed, probe.sent),
    }
}

/// One line for each target, such as "10.96.0.1:443 (kubernetes Service, TCP) answers from the host, times out from a pod".
pub fn quote(probes: &Probes, all: &Probes) -> Vec<String> {
    // One line of each kind says more than four of one.
    let mut ranked: Vec<(usize, &ProbeResult)> = Vec::new();
    for probe in probes.iter() {
        if !ranked.iter().any(|(_, other)| probe.id.is_twin(&other.id)) {
            ranked.push((ranked.iter().filter(|(_, other)| other.id.kind == probe.id.kind).count(), probe));
        }
    }
    ranked.sort_by_key(|(rank, probe)| (probe.id.kind.is_informational(), *rank));
    let line = |(_, probe): &(usize, &ProbeResult)| {
        let twins = all.filter(|other| probe.id.is_twin(&other.id));
        // A pass from before the failure began would suggest a difference between the vantages.
        let began = twins.iter().filter_map(|twin| twin.failing_since).min();
        let outcomes: Vec<String> = twins.iter().filter(|twin| Some(twin.at) >= began).map(outcome).collect();
        format!("{} ({}) {}", target(&probe.id), role(&probe.id), outcomes.join(", "))
    };
    ranked.iter().take(MOST_QUOTED).map(line).collect()
}
