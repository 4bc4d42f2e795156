//! Engines that are wrong on purpose, to show that the properties can fail. Each spoils the real engine's reports.

use nodenet_core::model::{HopState, ProbeReport, Report, Severity};
use nodenet_sim::samples;

use super::blame::is_marked;
use super::cluster::ModelCluster;
use super::degraded::{CALLED_AN_OUTAGE, MISPLACED, NOISE_RAISES};
use super::judge::*;

#[derive(Clone, Copy)]
pub struct WrongEngine {
    pub name: &'static str,
    /// What must catch it.
    pub breaks: &'static str,
    spoil: fn(&Past, &mut Report),
}

/// What a wrong engine remembers.
#[derive(Clone, Default)]
pub struct Past {
    was_blind: bool,
    most_faults: usize,
    faults: usize,
    /// The last report before any mending.
    worst: Report,
    was_calm_again: bool,
}

impl WrongEngine {
    pub fn report(&self, past: &mut Past, cluster: &ModelCluster, right: &Report) -> Report {
        past.was_blind |= cluster.unreadable.is_some();
        past.faults = cluster.faults.len();
        past.most_faults = past.most_faults.max(past.faults);
        if !past.is_mending() {
            past.worst = right.clone();
        }
        let mut report = right.clone();
        (self.spoil)(past, &mut report);
        past.was_calm_again |= past.is_mending() && past.faults == 0 && right.findings.is_empty();
        report
    }
}

impl Past {
    fn is_mending(&self) -> bool {
        self.faults < self.most_faults
    }
}

pub const ALL: [WrongEngine; 9] = [
    WrongEngine {
        name: "never_recovers_from_blindness",
        breaks: STAYS_BLIND,
        spoil: |past, report| blame_the_sender(report, past.was_blind),
    },
    WrongEngine {
        name: "blames_every_hop",
        breaks: NOT_LOCATED,
        spoil: |_, report| {
            let hops = report.findings.iter_mut().flat_map(|finding| &mut finding.path);
            hops.filter(|hop| !is_marked(hop)).for_each(|hop| hop.state = HopState::Suspect);
        },
    },
    WrongEngine {
        name: "shows_another_hop_than_it_has_found",
        breaks: WRONG_PLACE,
        spoil: |_, report| blame_the_sender(report, true),
    },
    WrongEngine {
        name: "blames_another_hop_while_mending",
        breaks: WRONG_WHILE_MENDING,
        spoil: |past, report| blame_the_sender(report, past.is_mending()),
    },
    WrongEngine {
        name: "keeps_a_mended_fault_while_another_lasts",
        breaks: STAYS_OPEN,
        spoil: |past, report| repeat_the_worst(past, report, past.is_mending() && past.faults > 0),
    },
    WrongEngine {
        name: "opens_again_after_mending",
        breaks: FALSE_ALARM,
        spoil: |past, report| repeat_the_worst(past, report, past.was_calm_again),
    },
    WrongEngine {
        name: "blames_the_firewall_for_a_probe_that_loses_every_try",
        breaks: CALLED_AN_OUTAGE,
        spoil: |_, report| raise_if(report, "forward-blocked", |probe| probe.sent > 1 && probe.failed == probe.sent),
    },
    WrongEngine {
        name: "looks_for_loss_at_the_sender",
        breaks: MISPLACED,
        spoil: |_, report| blame_the_sender(report, true),
    },
    WrongEngine {
        name: "reports_every_lost_packet",
        breaks: NOISE_RAISES,
        spoil: |_, report| raise_if(report, "packet-loss", |probe| probe.failed > 0),
    },
];

fn blame_the_sender(report: &mut Report, applies: bool) {
    for finding in report.findings.iter_mut().filter(|_| applies) {
        for (index, hop) in finding.path.iter_mut().enumerate() {
            hop.state = if index == 0 { HopState::Suspect } else { HopState::Clear };
        }
    }
}

fn raise_if(report: &mut Report, id: &str, shows_it: fn(&ProbeReport) -> bool) {
    if report.probes.iter().any(shows_it) {
        report.findings.push(samples::finding(id, Severity::Warning));
    }
}

fn repeat_the_worst(past: &Past, report: &mut Report, applies: bool) {
    if applies {
        (report.verdict, report.findings) = (past.worst.verdict, past.worst.findings.clone());
    }
}
