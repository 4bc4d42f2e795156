//! Hidden copies of snapshots, reports and incidents. nodenet's sentences in them are dropped, and made again.

use nodenet_runbooks::Runbook;

use super::{Error, Hider, rewrite};
use crate::analysis::{differences, no_proxy};
use crate::diagnose;
use crate::diagnose::definition;
use crate::model::{
    Advice, Fact, Finding, Incident, Lease, Name, Observed, Onset, Part, Report, Snapshot, TimelineEntry, TimelineKind,
    WholeIncident, step,
};

/// What a finding says when the snapshot at hand does not raise it.
struct Outline {
    summary: String,
    evidence: &'static str,
    advice: Advice,
}

impl Outline {
    fn of(id: &str) -> Self {
        let definition = definition(id);
        Self {
            summary: definition
                .and_then(|definition| Runbook::named(definition.id))
                .map(Runbook::summary)
                .unwrap_or_default()
                .into(),
            evidence: "what was seen earlier may hold names, and is hidden",
            advice: [step("Read the runbook.").runbook(id)].into(),
        }
    }
}

pub fn snapshot(original: &Snapshot, hider: &mut dyn Hider) -> Result<Snapshot, Error> {
    let mut bare = original.clone();
    for claim in bare.history.onsets.iter_mut().filter_map(|onset| onset.claim.as_mut()) {
        (claim.summary, claim.advice) = ("".into(), Advice::default());
        claim.facts.retain(|fact| matches!(fact, Fact::Sysctl { .. }));
    }
    bare.history.timeline.clear();
    no_proxy::digest(&mut bare);
    if hider.hides_flows() {
        bare.hide_flows();
    }
    let leases = std::mem::take(&mut bare.cni.leases);
    let mut hidden = rewrite(&bare, hider)?;
    hidden.cni.leases = one_by_one(leases, hider)?;
    hidden.history.timeline =
        original.history.timeline.iter().map(|entry| timeline_entry(entry, hider)).collect::<Result<_, _>>()?;
    for onset in &mut hidden.history.onsets {
        let (Some(claim), outline) = (&mut onset.claim, Outline::of(&onset.id)) else { continue };
        (claim.summary, claim.advice) = (outline.summary.into(), outline.advice);
        claim.facts.push(outline.evidence.into());
    }
    if !hidden.history.onsets.is_empty() {
        let raised_again = diagnose::examine(&hidden).onsets;
        hidden.history.onsets.iter_mut().for_each(|onset| take_sentences(onset, &raised_again));
    }
    Ok(hidden)
}

/// There may be over 100,000, and their text at once would not fit the agent's memory.
fn one_by_one(leases: Observed<Vec<Lease>>, hider: &mut dyn Hider) -> Result<Observed<Vec<Lease>>, Error> {
    let Observed::Present(mut leases) = leases else { return rewrite(&leases, hider) };
    for lease in &mut leases {
        *lease = rewrite(lease, hider)?;
    }
    leases.sort_unstable_by_key(|lease| lease.address);
    Ok(Observed::Present(leases))
}

fn take_sentences(onset: &mut Onset, raised_again: &[Onset]) {
    let is_same =
        |other: &&Onset| (&other.id, other.family, &other.subject) == (&onset.id, onset.family, &onset.subject);
    let again = raised_again.iter().find(is_same).and_then(|other| other.claim.clone());
    if let Some((claim, again)) = onset.claim.as_mut().zip(again) {
        (claim.summary, claim.facts, claim.advice) = (again.summary, again.facts, again.advice);
    }
}

/// An entry about a finding is its id, and then its summary or its subject.
fn timeline_entry(original: &TimelineEntry, hider: &mut dyn Hider) -> Result<TimelineEntry, Error> {
    let (id, rest) = original.text.split_at(original.text.find([':', ' ']).unwrap_or(original.text.len()));
    let text = match original.kind {
        TimelineKind::Opened => format!("{}: {}", hider.text(None, id), Outline::of(id).summary),
        TimelineKind::Closed => {
            let subject = rest.strip_suffix(TimelineEntry::IGNORED).unwrap_or(rest);
            let hidden = rewrite(&Name::from(subject.trim_start()), hider)?;
            format!("{} {hidden}", hider.text(None, id)).trim_end().to_owned() + &rest[subject.len()..]
        }
        _ => return rewrite(original, hider),
    };
    Ok(TimelineEntry { text: text.into(), about: None, ..*original })
}

/// `hidden` is the hidden copy of the snapshot that the report was made of. What the report judges is never changed.
pub fn report(original: &Report, hidden: &Snapshot, hider: &mut dyn Hider) -> Result<Report, Error> {
    let again = diagnose::diagnose(hidden);
    let mut findings = |originals: &[Finding], again: &[Finding]| -> Result<Vec<_>, _> {
        originals.iter().map(|original| said_again(original, again, hider)).collect()
    };
    Ok(Report {
        verdict: original.verdict,
        checks: original.checks.clone(),
        findings: findings(&original.findings, &again.findings)?,
        ignored: findings(&original.ignored, &again.ignored)?,
        pending: rewrite(&original.pending, hider)?,
        ..again
    })
}

/// `hidden` is the hidden copy of the snapshot that it was said of, if that is at hand.
pub fn finding(original: &Finding, hidden: Option<&Snapshot>, hider: &mut dyn Hider) -> Result<Finding, Error> {
    said_again(original, &hidden.map(diagnose::diagnose).unwrap_or_default().findings, hider)
}

fn said_again(original: &Finding, again: &[Finding], hider: &mut dyn Hider) -> Result<Finding, Error> {
    let (summary, evidence, advice) = Default::default();
    let hidden = rewrite(&Finding { summary, evidence, advice, ..original.clone() }, hider)?;
    let is_same = |other: &&Finding| {
        (&other.id, &other.subject, other.severity) == (&hidden.id, &hidden.subject, hidden.severity)
    };
    Ok(match again.iter().find(is_same).cloned() {
        Some(Finding { summary, evidence, advice, .. }) => Finding { summary, evidence, advice, ..hidden },
        None => {
            let Outline { summary, evidence, advice } = Outline::of(&hidden.id);
            Finding { summary, evidence: vec![evidence.into()], advice, ..hidden }
        }
    })
}

/// The snapshots are hidden ones: that of its finding, and the two that its differences lie between. Without those,
/// the differences keep only known words.
pub fn incident(
    original: &Incident,
    worst: Option<&Snapshot>,
    compared: Option<(&Snapshot, &Snapshot)>,
    hider: &mut dyn Hider,
) -> Result<Incident, Error> {
    let finding = finding(&original.finding, worst, hider)?;
    let differences = match compared {
        Some((healthy, opening)) => differences::between(healthy, opening),
        None => rewrite(&original.differences, hider)?,
    };
    let (id, node) = (hider.text(None, &original.id), rewrite(&original.node, hider)?);
    Ok(Incident { id, node, finding, differences, ..original.clone() })
}

/// A report whose snapshot was not kept is left out.
pub fn whole_incident(original: WholeIncident, hider: &mut dyn Hider) -> Result<WholeIncident, Error> {
    let mut pair = |said: Option<Report>, seen: Option<Snapshot>| {
        let seen = seen.map(|seen| snapshot(&seen, hider)).transpose()?;
        Ok((said.zip(seen.as_ref()).map(|(said, seen)| report(&said, seen, hider)).transpose()?, seen))
    };
    let (report, snapshot) = pair(original.report, original.snapshot)?;
    let (worst_report, worst_snapshot) = pair(original.worst_report, original.worst_snapshot)?;
    let (_, healthy_snapshot) = pair(None, original.healthy_snapshot)?;
    let (worst, compared) =
        (worst_snapshot.as_ref().or(snapshot.as_ref()), healthy_snapshot.as_ref().zip(snapshot.as_ref()));
    let mut incident = incident(&original.incident, worst, compared, hider)?;
    incident.kept.retain(|part| match part {
        Part::Report => report.is_some(),
        Part::WorstReport => worst_report.is_some(),
        _ => true,
    });
    let incident_format = original.incident_format;
    Ok(WholeIncident { incident_format, incident, report, snapshot, worst_report, worst_snapshot, healthy_snapshot })
}
