//! What one node has shown since the gate began. A report says little of a fault that is younger than its probes.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use nodenet_core::model::ProbeKind::{ApiEndpoint, Peer, PeerMtu, Target};
use nodenet_core::model::{Pending, ProbeReport, Protocol, Report};
use tokio::time::Instant;

use super::Doubt;
use crate::cluster::Access;

/// Both ends send this many, and 40 echoes all pass a link that loses a tenth of them 1.5 times in 100.
const LEAST_ECHOES: u32 = 20;
/// Times and ages are in whole seconds, so a run is surely after a report only if it seems this much later.
const ROUNDING: i64 = 2;
/// How long an agent that shows no probes must keep its verdict: a turn of every probe, and time to name a fault.
const BLIND: Duration = Duration::from_secs(45);

pub struct Trial {
    /// The first report's time. All seconds here are by the node's own clock.
    began: i64,
    echoes: u32,
    counted_until: i64,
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
    pub fn see(&mut self, report: &Report, access: Access, is_good: bool, strict: bool) {
        if report.time.as_second() < self.began {
            *self = Self::from(report.time);
        }
        self.count(report);
        if !is_good {
            return self.reopen();
        }
        let good_for = self.good_since.get_or_insert_with(Instant::now).elapsed();
        let lacks_peers = report.pending.as_ref().is_some_and(|pending| pending.peers);
        if lacks_peers != std::mem::replace(&mut self.lacks_peers, lacks_peers) {
            self.is_proven = false;
        }
        if !self.is_proven {
            self.doubt = match (access, &report.pending) {
                (Access::Restricted, _) => {
                    (good_for < BLIND).then(|| Doubt::Passing("the agent does not show its probes".into()))
                }
                (Access::Full, None) => {
                    Some(Doubt::Binding("the agent is too old to say what it has yet to probe; upgrade it".into()))
                }
                (Access::Full, Some(pending)) => {
                    binding(pending, strict).map(Doubt::Binding).or_else(|| self.passing(report, strict))
                }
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
        let text = if has_run.values().any(|has_run| !has_run) {
            "not every kind of probe has run since this command began"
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
        reports.iter().for_each(|report| trial.see(report, Access::Full, true, strict));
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
        trial.see(&settled(5), Access::Full, true, false);
        trial.see(&suspicious, Access::Full, true, false);
        assert_eq!(trial.doubt(true), None);
        trial.see(&suspicious, Access::Full, false, false);
        trial.see(&suspicious, Access::Full, true, false);
        assert_eq!(trial.doubt(true), Some(Doubt::Binding("the agent is still confirming: peer".into())));
    }

    #[test]
    fn an_agent_that_does_not_say_what_is_pending_never_passes() {
        let doubt = after(false, &[0, 5, 60].map(|second| at(second, Some(0), None)));
        assert!(matches!(doubt, Some(Doubt::Binding(text)) if text.ends_with("upgrade it")));
    }

    #[tokio::test(start_paused = true)]
    async fn a_restricted_agent_is_judged_by_time() {
        let mut trial = Trial::new(&Report::default());
        for is_doubted in [true, false] {
            trial.see(&Report::default(), Access::Restricted, true, false);
            assert_eq!(trial.doubt(true).is_some(), is_doubted);
            tokio::time::advance(BLIND).await;
        }
    }

    #[test]
    fn a_node_without_peers_is_doubted_only_where_there_are_others() {
        let mut trial = Trial::new(&settled(0));
        trial.see(&at(5, Some(0), Some(Pending { peers: true, ..Pending::default() })), Access::Full, true, false);
        assert_eq!((trial.doubt(false), trial.doubt(true).is_some()), (None, true));
    }
}
