//! From suspicions to causes: hides symptoms, and opens what is confirmed and has outlasted its hold time.

use std::collections::BTreeSet;
use std::time::Duration;

use super::case::Case;
use super::rule::{Hides, Rule, Suspicion};
use super::rules::{self, catalogue};
use super::selection::Probes;
use crate::model::{Onset, Scope, TimelineEntry, TimelineKind};

/// A cause whose own hold is longer than this lets its symptoms show meanwhile, so that real harm is not kept quiet.
const SHORT_HOLD: Duration = Duration::from_secs(15);
/// A change older than this is unlikely to be what broke things.
const RECENT_CHANGE_SECONDS: i64 = 15;

/// A suspicion that nothing else explains.
pub struct Cause<'a> {
    pub rule: &'static Rule,
    pub suspicion: Suspicion<'a>,
    pub onset: Onset,
    /// It is held for long, and on purpose, rather than only to be confirmed.
    pub held_long: bool,
    hides_while_held: bool,
    was_open: bool,
    pub hold_left: Duration,
    pub ignored: bool,
    pub explains: BTreeSet<&'static str>,
}

pub fn judge<'a>(case: &Case<'a>) -> Vec<Cause<'a>> {
    let mut causes: Vec<Cause> = Vec::new();
    // The catalogue lists causes before their symptoms.
    for rule in catalogue() {
        for suspicion in (rule.suspect)(case) {
            let cause = weigh(case, rule, suspicion);
            if !hide_behind(&mut causes, &cause) {
                causes.push(cause);
            }
        }
    }
    let covered = causes.iter().fold(Probes::default(), |all, cause| all.and(&cause.suspicion.covers));
    causes.extend(
        rules::unexplained(case, &covered).map(|suspicion| weigh(case, &rules::UNEXPLAINED_FAILURE, suspicion)),
    );
    causes
}

fn weigh<'a>(case: &Case<'a>, rule: &'static Rule, mut suspicion: Suspicion<'a>) -> Cause<'a> {
    let wishes = case.policy.findings.get(rule.id).cloned().unwrap_or_default();
    suspicion.severity = wishes.severity.unwrap_or(suspicion.severity);
    suspicion.covers = case.with_dependents(&suspicion.covers);
    let hold = wishes.hold.or(suspicion.hold).unwrap_or(rule.hold);

    let is_this =
        |onset: &&Onset| onset.id == rule.id && onset.family == suspicion.family && onset.subject == suspicion.subject;
    let mut onset = case.history.onsets.iter().find(is_this).cloned().unwrap_or_else(|| Onset {
        id: rule.id.into(),
        family: suspicion.family,
        subject: suspicion.subject.clone(),
        uptime: case.uptime,
        time: case.taken,
        open: false,
        change: change_just_before(case, &suspicion),
    });
    let hold_left = hold.saturating_sub(case.age(onset.uptime));
    let failed_again = suspicion
        .shown_by
        .iter()
        .any(|probe| probe.at >= onset.uptime && probe.failing_since.is_some_and(|since| since < probe.at));
    let confirmed = failed_again || suspicion.shown_by.none() || rule.is_rate || hold.is_zero();
    let excused_as_new = rule.scope == Scope::Node && case.is_joining();
    let was_open = onset.open;
    onset.open |= case.history.single_look || (confirmed && hold_left.is_zero() && !excused_as_new);
    let hold_left = if excused_as_new { Duration::MAX } else { hold_left };
    let held_long = hold > SHORT_HOLD;
    let hides_while_held = !held_long || wishes.hold.is_some();
    Cause {
        rule,
        suspicion,
        onset,
        held_long,
        hides_while_held,
        was_open,
        hold_left,
        ignored: wishes.ignore,
        explains: BTreeSet::new(),
    }
}

/// Of the recent changes, the one that has most names and addresses in common with the suspicion, else the last.
fn change_just_before(case: &Case, suspicion: &Suspicion) -> Option<TimelineEntry> {
    let is_recent_change = |entry: &&TimelineEntry| {
        let age = case.taken.as_second() - entry.time.as_second();
        !matches!(entry.kind, TimelineKind::Opened | TimelineKind::Closed) && (0..=RECENT_CHANGE_SECONDS).contains(&age)
    };
    let is_mentioned = |word: &&str| {
        word.contains(['.', '/', ':'])
            && suspicion.evidence.iter().chain([&suspicion.summary]).any(|line| line.contains(word))
    };
    let in_common = |entry: &&TimelineEntry| entry.text.split([' ', ',']).filter(is_mentioned).count();
    case.history.timeline.iter().filter(is_recent_change).max_by_key(in_common).cloned()
}

/// Files the symptom under the causes that account for it, if there are any.
fn hide_behind<'a>(causes: &mut [Cause<'a>], symptom: &Cause<'a>) -> bool {
    let shown_by = &symptom.suspicion.shown_by;
    let mut accounting: Vec<&mut Cause> = causes.iter_mut().filter(|cause| could_explain(cause, symptom)).collect();
    let left = accounting.iter().fold(shown_by.failing(), |left, cause| left.without(&cause.suspicion.covers));
    if accounting.is_empty() || left.any() {
        return false;
    }
    for cause in &mut accounting {
        cause.explains.insert(symptom.rule.id);
        cause.suspicion.covers = cause.suspicion.covers.and(&symptom.suspicion.covers);
    }
    true
}

fn could_explain(cause: &Cause, symptom: &Cause) -> bool {
    let (one, other) = (&cause.suspicion, &symptom.suspicion);
    // An open finding stays until its cause opens, so that the verdict has no gap.
    let in_force = cause.onset.open || (cause.hides_while_held && !symptom.was_open);
    let follows = if other.shown_by.none() {
        // With no probe to tie the two together, only a direct symptom in the same place counts.
        let same_family = one.family.is_none() || other.family.is_none() || one.family == other.family;
        let same_subject = one.subject.is_empty() || other.subject.is_empty() || one.subject == other.subject;
        same_family
            && same_subject
            && other.covers.iter().all(|probe| one.covers.contains(probe))
            && cause.rule.causes.contains(&symptom.rule.id)
    } else {
        other.shown_by.iter().any(|probe| one.covers.contains(probe)) && rules::can_explain(cause.rule, symptom.rule.id)
    };
    let may_hide = match one.hides {
        Hides::All => true,
        Hides::SameSubject => one.subject == other.subject,
        Hides::Nothing => false,
    };
    may_hide && in_force && follows
}
