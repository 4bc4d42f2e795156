//! What one node has shown since the gate began. A report says little of a fault that is younger than its probes.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use nodenet_core::model::ProbeKind::{ApiEndpoint, Peer, PeerMtu, Target};
use nodenet_core::model::{Pending, ProbeReport, Protocol, Report};
use tokio::time::Instant;

use super::Doubt;

/// Both ends send this many, and 40 echoes all pass a link that loses a tenth of them 1.5 times in 100.
const LEAST_ECHOES: u32 = 20;
/// Times and ages are in whole seconds, so a run is surely after a report only if it seems this much later.
const ROUNDING: i64 = 2;
/// How long an agent that does not say what it suspects must show no new failure.
const CALM: Duration = Duration::from_secs(20);
/// How long an agent that shows no probes must keep its verdict: a turn of every probe, and time to name a fault.
const BLIND: Duration = Duration::from_secs(45);

pub struct Trial {
    /// The first report's time. All seconds here are by the node's own clock.
    began: i64,
    echoes: u32,
    counted_until: i64,
    failing: usize,
    troubled: Option<Instant>,
    good_since: Option<Instant>,
    lacks_peers: bool,
    doubt: Option<Doubt>,
    /// It stays proven while its verdict is good. Among thousands of nodes, some node has always just lost a packet.
    is_proven: bool,
}

impl Trial {
    pub fn new(first: &Report) -> Self {
        Self::from(first.time)
    }

    fn from(time: Timestamp) -> Self {
        Self {
            began: time.as_second(),
            echoes: 0,
            counted_until: time.as_second(),
            failing: 0,
            troubled: None,
            good_since: None,
            lacks_peers: false,
            doubt: None,
            is_proven: false,
        }
    }

    pub fn reopen(&mut self) {
        (self.is_proven, self.good_since) = (false, None);
    }

    /// Loss is never more than a warning, so only a strict gate waits to rule it out.
    pub fn see(&mut self, report: &Report, restricted: bool, is_good: bool, strict: bool) {
        if report.time.as_second() < self.began {
            *self = Self::from(report.time);
        }
        self.count(report);
        if !is_good {
            return self.reopen();
        }
        let good_for = self.good_since.get_or_insert_with(Instant::now).elapsed();
        let pending = report.pending.clone().unwrap_or_else(|| inferred(report));
        if pending.peers != std::mem::replace(&mut self.lacks_peers, pending.peers) {
            self.is_proven = false;
        }
        if !self.is_proven {
            self.doubt = match restricted {
                true => (good_for < BLIND).then(|| Doubt::Passing("the agent does not show its probes".into())),
                false => binding(&pending, strict).map(Doubt::Binding).or_else(|| self.passing(report, strict)),
            };
            self.is_proven = self.doubt.is_none();
        }
    }

    /// `has_company`: there are other nodes that it could probe.
    pub fn doubt(&self, has_company: bool) -> Option<Doubt> {
        let alone = (self.lacks_peers && has_company).then(|| Doubt::Binding("no peer has been probed yet".into()));
        alone.or_else(|| self.doubt.clone())
    }

    fn count(&mut self, report: &Report) {
        let is_new_echo = |probe: &&ProbeReport| {
            (probe.probe, probe.protocol) == (Peer, Protocol::Udp) && ran_after(report, probe, self.counted_until)
        };
        let sent = report.probes.iter().filter(is_new_echo).fold(0, |sum, probe| probe.sent.saturating_add(sum));
        if sent > 0 {
            (self.echoes, self.counted_until) = (self.echoes.saturating_add(sent), report.time.as_second());
        }
        let failing: Vec<_> = judged(report).filter(|probe| probe.failed > 0).collect();
        if failing.len() > self.failing || failing.iter().any(|probe| probe.failed < probe.sent) {
            self.troubled = Some(Instant::now());
        }
        self.failing = failing.len();
    }

    fn passing(&self, report: &Report, strict: bool) -> Option<Doubt> {
        let mut has_run = BTreeMap::new();
        for probe in judged(report) {
            let sort = (
                probe.probe,
                // A bare connection to an API server comes round in minutes, and its /readyz in every round.
                (probe.probe != ApiEndpoint).then_some(probe.protocol),
                matches!(probe.probe, Peer | PeerMtu).then_some((probe.vantage, probe.family)),
                (probe.probe == Target).then_some(&probe.target),
            );
            *has_run.entry(sort).or_insert(false) |= ran_after(report, probe, self.began);
        }
        let has_peers = judged(report).any(|probe| probe.probe == Peer);
        let is_silent_on_doubts = report.pending.is_none() && report.findings.is_empty();
        let text = if has_run.values().any(|has_run| !has_run) {
            "not every kind of probe has run since this command began"
        } else if is_silent_on_doubts && self.troubled.is_some_and(|at| at.elapsed() < CALM) {
            "a probe has just failed"
        } else if strict && has_peers && self.echoes < LEAST_ECHOES {
            "too few echoes have been sent to rule out loss"
        } else {
            return None;
        };
        Some(Doubt::Passing(text.into()))
    }
}

fn binding(pending: &Pending, strict: bool) -> Option<String> {
    if pending.probes.iter().any(|kind| kind == "canary") {
        Some("nothing has been probed from a pod, since the canary is not connected".into())
    } else if !pending.probes.is_empty() {
        Some(format!("these probes have never run: {}", pending.probes.join(", ")))
    } else if !pending.suspicions.is_empty() {
        Some(format!("the agent is still confirming: {}", pending.suspicions.join(", ")))
    } else {
        (strict && pending.loss).then(|| "packets have just been lost".into())
    }
}

/// What the report of an agent from before `pending` gives away.
fn inferred(report: &Report) -> Pending {
    let has_note = |start: &str| report.notes.iter().any(|note| note.text.starts_with(start));
    let lacks_full_size = |echo: &ProbeReport| {
        let is_twin = |it: &ProbeReport| (it.probe, it.vantage, it.family) == (PeerMtu, echo.vantage, echo.family);
        echo.probe == Peer && echo.failed == 0 && !report.probes.iter().any(is_twin)
    };
    let does_without = report.ignored.iter().any(|finding| finding.id == "canary-missing");
    let never_run = [
        ("canary", has_note("nothing is probed from a pod") && !does_without),
        (PeerMtu.into(), report.probes.iter().any(lacks_full_size)),
    ];
    Pending {
        probes: never_run.into_iter().filter(|(_, is_so)| *is_so).map(|(kind, _)| kind.into()).collect(),
        peers: has_note("no other node has a canary") || has_note("the peers are unknown"),
        ..Pending::default()
    }
}

fn judged(report: &Report) -> impl Iterator<Item = &ProbeReport> {
    report.probes.iter().filter(|probe| !probe.informational)
}

fn ran_after(report: &Report, probe: &ProbeReport, second: i64) -> bool {
    report.time.as_second().saturating_sub_unsigned(probe.age_seconds) >= second + ROUNDING
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;
    use nodenet_core::model::Vantage;
    use nodenet_sim::samples;

    use super::*;

    /// The report at this second, with five echoes from just now and a full-size packet of this age.
    fn at(second: i64, full_size_age: Option<u64>, pending: Option<Pending>) -> Report {
        let mut report = Report { pending, ..samples::healthy() };
        report.time += SignedDuration::from_secs(second);
        report.probes.extend(vec![samples::probe(Peer, Vantage::Pod, 0); 5]);
        let full_size = |age_seconds| ProbeReport { age_seconds, ..samples::probe(PeerMtu, Vantage::Pod, 0) };
        report.probes.extend(full_size_age.map(full_size));
        report
    }

    fn settled(second: i64) -> Report {
        at(second, Some(0), Some(Pending::default()))
    }

    fn after(strict: bool, reports: &[Report]) -> Option<Doubt> {
        let mut trial = Trial::new(&reports[0]);
        reports.iter().for_each(|report| trial.see(report, false, true, strict));
        trial.doubt(true)
    }

    fn is_passing(doubt: Option<Doubt>, words: &str) -> bool {
        matches!(doubt, Some(Doubt::Passing(text)) if text.contains(words))
    }

    #[test]
    fn results_from_before_the_gate_prove_nothing() {
        assert!(is_passing(after(false, &[settled(0), settled(1)]), "not every kind"));
        assert!(is_passing(after(false, &[settled(0), at(10, Some(15), Some(Pending::default()))]), "not every kind"));
        assert_eq!(after(false, &[settled(0), settled(5)]), None);
        assert_eq!(after(false, &[settled(3600), settled(0), settled(5)]), None);
    }

    #[test]
    fn a_strict_gate_counts_each_echo_once_and_waits_out_loss() {
        assert!(is_passing(after(true, &[0, 5, 5, 6, 10, 10, 15].map(settled)), "too few echoes"));
        assert_eq!(after(true, &[0, 5, 10, 15, 20].map(settled)), None);
        let lossy =
            [0, 5, 10, 15, 20].map(|second| at(second, Some(0), Some(Pending { loss: true, ..Pending::default() })));
        assert!(matches!(after(true, &lossy), Some(Doubt::Binding(_))));
        assert_eq!(after(false, &lossy), None);
    }

    #[test]
    fn a_proven_node_is_doubted_again_only_after_a_bad_verdict() {
        let suspicious = at(10, Some(0), Some(Pending { suspicions: vec!["peer".into()], ..Pending::default() }));
        let mut trial = Trial::new(&settled(0));
        trial.see(&settled(5), false, true, false);
        trial.see(&suspicious, false, true, false);
        assert_eq!(trial.doubt(true), None);
        trial.see(&suspicious, false, false, false);
        trial.see(&suspicious, false, true, false);
        assert_eq!(trial.doubt(true), Some(Doubt::Binding("the agent is still confirming: peer".into())));
    }

    #[tokio::test(start_paused = true)]
    async fn an_older_agent_is_judged_by_its_probes_and_a_restricted_one_by_time() {
        let never_run = Doubt::Binding("these probes have never run: peer_mtu".into());
        assert_eq!(after(false, &[at(0, None, None), at(5, None, None)]), Some(never_run));
        let mut failed = at(5, Some(0), None);
        failed.probes.push(samples::probe(Peer, Vantage::Pod, 1));
        let (mut older, mut restricted) = (Trial::new(&settled(0)), Trial::new(&Report::default()));
        for is_doubted in [true, false] {
            older.see(&failed, false, true, false);
            restricted.see(&Report::default(), true, true, false);
            assert_eq!([&older, &restricted].map(|trial| trial.doubt(true).is_some()), [is_doubted; 2]);
            tokio::time::advance(BLIND).await;
        }
    }

    #[test]
    fn a_node_without_peers_is_doubted_only_where_there_are_others() {
        let mut trial = Trial::new(&settled(0));
        trial.see(&at(5, Some(0), Some(Pending { peers: true, ..Pending::default() })), false, true, false);
        assert_eq!((trial.doubt(false), trial.doubt(true).is_some()), (None, true));
    }
}
