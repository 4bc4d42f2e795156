//! Writing the report from the causes.

use std::collections::BTreeSet;

use super::case::Case;
use super::judge::Cause;
use super::rule::FAMILIES;
use super::{families, status, words};
use crate::analysis::ipam;
use crate::model::{Finding, ProbeKind, ProbeReport, ProbeResult, REPORT_SCHEMA, Reason, Report};

/// Subjects are metric labels, so their number is bounded.
const MOST_SUBJECTS: usize = 10;

pub fn report(case: &Case, causes: &[Cause]) -> Report {
    let findings = merged(causes.iter().filter(|cause| cause.onset.open && !cause.ignored));
    let (checks, notes) = status::checks(case, causes, &findings);
    // A peer that is restarting, or a family that a target does not have, is not a failure to show.
    let shown = case.probes.and(&case.excused.because(&[Reason::Local]));
    Report {
        schema: REPORT_SCHEMA,
        node: case.node.clone(),
        verdict: status::verdict(case, &checks, &findings),
        checks,
        findings,
        pools: case.pools.iter().map(ipam::PoolCount::report).collect(),
        time: case.taken,
        version: case.version.clone(),
        ignored: merged(causes.iter().filter(|cause| cause.onset.open && cause.ignored)),
        notes,
        api_url: case.cluster.api.service.map(|address| format!("https://{address}")),
        families: families::report(case),
        probes: shown.iter().map(|probe| probe_report(case, probe)).collect(),
        timeline: case.history.timeline.clone(),
    }
}

/// One finding for each id and subject, however many families it shows in; worst first, then causes first.
fn merged<'a>(causes: impl Iterator<Item = &'a Cause<'a>>) -> Vec<Finding> {
    let mut groups: Vec<Vec<&Cause>> = Vec::new();
    for cause in causes {
        let same_id = |group: &Vec<&Cause>| group[0].rule.id == cause.rule.id;
        let subjects = groups.iter().filter(|group| same_id(group)).count();
        match groups.iter_mut().find(|group| same_id(group) && group[0].suspicion.subject == cause.suspicion.subject) {
            Some(group) => group.push(cause),
            None if subjects < MOST_SUBJECTS => groups.push(vec![cause]),
            None => {}
        }
    }
    let mut findings: Vec<Finding> = groups.iter().filter_map(|group| finding(group)).collect();
    findings.sort_by_key(|finding| finding.severity);
    findings
}

fn finding(group: &[&Cause]) -> Option<Finding> {
    let worst = group.iter().min_by_key(|cause| cause.suspicion.severity)?;
    let onset = &group.iter().min_by_key(|cause| cause.onset.uptime)?.onset;
    let family =
        worst.suspicion.family.filter(|family| group.iter().all(|cause| cause.suspicion.family == Some(*family)));
    let mut evidence: Vec<String> = Vec::new();
    let cited_change = onset.change.iter().map(|change| format!("just before, at {}: {}", change.time, change.text));
    for line in group.iter().flat_map(|cause| cause.suspicion.evidence.iter().cloned()).chain(cited_change) {
        if !evidence.contains(&line) {
            evidence.push(line);
        }
    }
    let mut steps: Vec<&str> = group.iter().map(|cause| cause.suspicion.next_step.as_str()).collect();
    steps.dedup();
    let explains: BTreeSet<&str> = group.iter().flat_map(|cause| cause.explains.iter().copied()).collect();
    let checks: BTreeSet<_> = group.iter().flat_map(|cause| status::checks_of(cause)).collect();
    let families = family.map_or_else(|| "IPv4 and IPv6".to_owned(), |family| family.to_string());
    Some(Finding {
        id: worst.rule.id.into(),
        severity: worst.suspicion.severity,
        scope: worst.rule.scope,
        family: family.map_or("", |family| family.label()).into(),
        subject: worst.suspicion.subject.clone(),
        since: onset.time,
        summary: worst.suspicion.summary.replace(FAMILIES, &families),
        evidence,
        next_step: steps.join("; for IPv6: "),
        explains: explains.into_iter().map(String::from).collect(),
        checks: checks.into_iter().collect(),
        change: onset.change.clone(),
        path: Vec::new(),
        flapping: false,
        unverifiable: false,
    })
}

fn probe_report(case: &Case, probe: &ProbeResult) -> ProbeReport {
    let air_gapped =
        probe.id.kind == ProbeKind::DnsUpstream && !probe.ever_passed && case.policy.external_names.is_empty();
    ProbeReport {
        probe: probe.id.kind,
        vantage: probe.id.vantage,
        family: probe.id.family,
        protocol: probe.id.protocol,
        target: words::target(&probe.id),
        node: probe.id.node.clone(),
        sent: probe.sent,
        failed: probe.failed,
        error: probe.failure.as_ref().map(words::failure),
        seconds: probe.micros.map(|micros| micros as f64 / 1e6),
        age_seconds: case.age(probe.at).as_secs(),
        informational: probe.id.kind.is_informational() || air_gapped,
    }
}
