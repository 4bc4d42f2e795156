//! Tells the log, the timeline and the Node's Events what has opened and closed.

use std::time::Duration;

use super::{Action, Now, Transition, timeline};
use crate::diagnose;
use crate::model::{Change, Finding, Report, Severity, Snapshot, TimelineEntry, TimelineKind, Uptime};

/// A finding that opens again this soon after closing writes no more Events.
pub const CLOSING_EVENT_DELAY: Duration = Duration::from_secs(15);

#[derive(Clone, Default)]
pub struct Announcer {
    open: Vec<Finding>,
    closing: Vec<(Finding, Uptime)>,
}

fn is_same(one: &Finding, other: &Finding) -> bool {
    (&one.id, &one.subject) == (&other.id, &other.subject)
}

impl Announcer {
    /// The findings from before a restart have been announced already.
    pub fn resume(&mut self, snapshot: &Snapshot) {
        let mut restored = diagnose::last_findings(snapshot);
        restored.retain(|old| !self.open.iter().any(|open| is_same(open, old)));
        self.open.extend(restored);
    }

    pub fn announce(
        &mut self,
        report: &Report,
        timeline: &mut Vec<TimelineEntry>,
        now: Now,
        actions: &mut Vec<Action>,
    ) {
        let before = std::mem::replace(&mut self.open, report.findings.clone());
        for closed in before.iter().filter(|old| !report.findings.iter().any(|new| is_same(old, new))) {
            let text = format!("{} {}", closed.id, closed.subject).trim_end().to_owned();
            // An override that begins to hold has mended nothing, and no Event may say so.
            if report.ignored.iter().any(|ignored| is_same(ignored, closed)) {
                timeline::note(timeline, now.time, Change::new(TimelineKind::Closed, text + TimelineEntry::IGNORED));
                continue;
            }
            timeline::note(timeline, now.time, Change::new(TimelineKind::Closed, text));
            actions.push(Action::Log(Box::new(closed.clone()), Transition::Closed));
            self.closing.push((closed.clone(), now.uptime));
        }
        let opening = |finding: &Finding| format!("{}: {}", finding.id, finding.summary);
        let critical = report.findings.iter().filter(|finding| finding.severity == Severity::Critical);
        let is_of_an_outage = |entry: &TimelineEntry| critical.clone().any(|finding| opening(finding) == entry.text);
        for opened in report.findings.iter().filter(|new| !before.iter().any(|old| is_same(old, new))) {
            let change = Change::new(TimelineKind::Opened, opening(opened));
            timeline::note_sparing(timeline, now.time, change, is_of_an_outage);
            actions.push(Action::Log(Box::new(opened.clone()), Transition::Opened));
            match self.closing.iter().position(|(closed, _)| is_same(closed, opened)) {
                Some(index) => drop(self.closing.remove(index)),
                None => actions.push(Action::WriteEvent(Box::new(opened.clone()), Transition::Opened)),
            }
        }
        for open in &mut self.open {
            let Some(old) = before.iter().find(|old| is_same(old, open)) else { continue };
            if open.severity < old.severity {
                actions.push(Action::Log(Box::new(open.clone()), Transition::Worsened));
                actions.push(Action::WriteEvent(Box::new(open.clone()), Transition::Worsened));
            }
            // A severity that goes up and down is announced once.
            open.severity = open.severity.min(old.severity);
        }
        let due = self.closing.extract_if(.., |(_, at)| now.uptime.since(*at) >= CLOSING_EVENT_DELAY);
        actions.extend(due.map(|(closed, _)| Action::WriteEvent(Box::new(closed), Transition::Closed)));
    }
}
