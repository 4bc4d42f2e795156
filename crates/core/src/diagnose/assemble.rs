//! Writing the report from the causes.

use std::collections::BTreeSet;

use super::cause::Cause;
use super::life_cycle::Presence;
use super::view::View;
use super::{families, firewall, loss, next_steps, pending, phrases, status};
use crate::analysis::{ipam, path};
use crate::model::{
    Aim, Finding, Note, ProbeKind, ProbeReport, ProbeResult, REPORT_SCHEMA, Reason, Report, SlowReport,
};

pub fn report(view: &View, causes: &[Cause]) -> Report {
    let findings = findings(view, causes, false);
    let (checks, mut notes) = status::checks(view, causes, &findings);
    notes.extend(view.names_hidden.then(Note::names_hidden));
    // A peer that is restarting, or a family that a target does not have, is not a failure to show.
    let shown = view.probes.and(&view.excused.because(&[Reason::Local]));
    let topology = if findings.is_empty() { path::topology(view) } else { path::full_topology(view) };
    Report {
        topology: Some(topology),
        schema: REPORT_SCHEMA,
        node: view.node.to_string(),
        location: view.location.clone(),
        verdict: status::verdict(view, causes, &checks, &findings),
        checks,
        findings,
        pools: view.pools.iter().map(ipam::PoolCount::report).collect(),
        time: view.taken,
        version: view.version.clone(),
        ignored: self::findings(view, causes, true),
        notes,
        api_url: view.cluster.api.service.map(|address| format!("https://{address}")),
        families: families::report(view, causes),
        probes: shown.iter().map(|probe| probe_report(view, probe)).collect(),
        timeline: view.history.timeline.clone(),
        pending: pending::report(view, causes),
    }
}

/// One finding for each id and subject, however many families it shows in; worst first, then causes first.
/// None is left out here: the verdict and the Events follow from this list.
pub fn findings(view: &View, causes: &[Cause], ignored: bool) -> Vec<Finding> {
    let mut groups: Vec<Vec<&Cause>> = Vec::new();
    for cause in causes.iter().filter(|cause| cause.onset.stage.is_open() && cause.overrides.ignore == ignored) {
        let is_same =
            |other: &Cause| other.definition == cause.definition && other.onset.subject == cause.onset.subject;
        match groups.iter_mut().find(|group| is_same(group[0])) {
            Some(group) => group.push(cause),
            None => groups.push(vec![cause]),
        }
    }
    // IPv4's evidence and steps come first.
    groups.iter_mut().for_each(|group| group.sort_by_key(|cause| cause.onset.family));
    let mut findings: Vec<Finding> = groups.iter().filter_map(|group| finding(view, group)).collect();
    findings.sort_by_key(|finding| finding.severity);
    findings
}

fn finding(view: &View, group: &[&Cause]) -> Option<Finding> {
    let worst = group.iter().min_by_key(|cause| cause.severity())?;
    let first = &group.iter().min_by_key(|cause| (cause.onset.time, cause.onset.uptime))?.onset;
    let family = worst.onset.family.filter(|family| group.iter().all(|cause| cause.onset.family == Some(*family)));
    let flapping = group.iter().find(|cause| cause.onset.stage.is_flapping());
    let unverifiable = match &worst.presence {
        Presence::Unverifiable(why) => Some(format!("unverifiable, so this is what was last seen: {why}")),
        _ => None,
    };
    let outages = flapping.and_then(|cause| {
        let (outages, ongoing) = (&cause.onset.outages, usize::from(cause.presence != Presence::Paused));
        let span = phrases::span(view.age(outages.first()?.began));
        Some(format!(
            "it flaps: {} in the last {span}",
            crate::prose::count(outages.len() + ongoing, "outage", "outages")
        ))
    });
    let facts = group.iter().flat_map(|cause| &cause.claim.facts).map(ToString::to_string);
    let change = first.change.iter().map(|change| format!("just before, at {}: {}", change.time, change.text));
    let mut evidence: Vec<String> = Vec::new();
    for line in unverifiable.clone().into_iter().chain(outages).chain(facts).chain(change) {
        if !evidence.contains(&line) {
            evidence.push(line);
        }
    }
    let steps: Vec<_> = group.iter().map(|cause| (cause.onset.family, &*cause.claim.advice)).collect();
    let explains: BTreeSet<&String> = group.iter().flat_map(|cause| &cause.claim.explains).collect();
    let checks: BTreeSet<_> = group.iter().flat_map(|cause| cause.claim.checks.iter().copied()).collect();
    let summary = &worst.claim.summary;
    let summary = summary.for_both_families.as_ref().filter(|_| family.is_none()).unwrap_or(&summary.text);
    let paths = [worst].into_iter().chain(group).map(|cause| &cause.claim.path);
    Some(Finding {
        id: worst.definition.id.into(),
        severity: worst.severity(),
        scope: worst.definition.scope,
        family: family.map_or("", |family| family.label()).into(),
        subject: worst.onset.subject.clone(),
        since: first.time,
        summary: if flapping.is_some() {
            format!("{summary} The fault flaps: it keeps coming and going.")
        } else {
            summary.clone()
        },
        evidence,
        advice: next_steps::merged(&steps).into_iter().chain(firewall::hint(view, worst.definition)).collect(),
        explains: explains.into_iter().cloned().collect(),
        checks: checks.into_iter().collect(),
        change: first.change.clone(),
        path: paths.into_iter().find(|path| !path.is_empty()).cloned().unwrap_or_default(),
        breaks: group.iter().flat_map(|cause| &cause.claim.breaks).cloned().collect(),
        firewall: firewall::merged(group.iter().flat_map(|cause| &cause.claim.firewall)),
        flapping: flapping.is_some(),
        unverifiable: unverifiable.is_some(),
    })
}

fn probe_report(view: &View, probe: &ProbeResult) -> ProbeReport {
    let is_evidence =
        view.history.onsets.iter().filter(|onset| onset.stage.is_open()).filter_map(|onset| onset.claim.as_ref());
    let is_evidence = probe.id.kind.traits().aim == Aim::OutsideName
        && is_evidence.into_iter().any(|claim| claim.probes.contains(&probe.id));
    let air_gapped = match probe.id.kind {
        ProbeKind::DnsUpstream => !probe.ever_passed && view.settings.external_names.is_empty(),
        _ => probe.may_lack_an_upstream() && !view.probes.of(&[ProbeKind::DnsUpstream]).ever_passed(),
    };
    ProbeReport {
        probe: probe.id.kind,
        vantage: probe.id.vantage,
        family: probe.id.family,
        protocol: probe.id.protocol,
        target: phrases::target(&probe.id),
        node: probe.id.node.as_ref().map(String::from),
        sent: probe.sent,
        failed: probe.failed,
        error: probe.failure.as_ref().map(phrases::failure),
        seconds: probe.micros.map(|micros| micros as f64 / 1e6),
        age_seconds: view.age(probe.at).as_secs(),
        informational: (probe.id.kind.is_informational() || air_gapped) && !is_evidence,
        slow: probe.slowness().map(|delay| SlowReport {
            seconds: delay.micros as f64 / 1e6,
            usual_seconds: probe.usual_micros.map(|micros| micros as f64 / 1e6),
        }),
        loss: loss::report(probe, view.uptime),
    }
}
