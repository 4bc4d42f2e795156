//! What a finding's definition holds, and what a rule says when it suspects one.

use std::time::Duration;

use super::case::Case;
use super::selection::Probes;
use crate::model::{Check, Family, Scope, Severity};

pub struct Rule {
    pub id: &'static str,
    pub scope: Scope,
    /// The checks that it always affects; the probes that it covers add theirs.
    pub checks: &'static [Check],
    /// How long it must last before it opens.
    pub hold: Duration,
    /// The findings whose failing probes can be its symptoms. Their symptoms are its own too.
    pub explains: &'static [&'static str],
    /// The findings that rest on no probe and follow from it.
    pub causes: &'static [&'static str],
    /// It judges by a rate over recent rounds rather than by the latest one.
    pub is_rate: bool,
    pub(super) suspect: for<'a> fn(&Case<'a>) -> Vec<Suspicion<'a>>,
}

impl Rule {
    /// The usual values, for a definition to start from.
    pub(super) const USUAL: Self = Self {
        id: "",
        scope: Scope::Node,
        checks: &[],
        // Long enough for a second look, which weeds out a fault that began or ended in mid-round.
        hold: Duration::from_secs(1),
        explains: &[],
        causes: &[],
        is_rate: false,
        suspect: |_| Vec::new(),
    };
}

/// In a summary, this becomes "IPv4", "IPv6" or "IPv4 and IPv6" once the families' suspicions are merged.
pub const FAMILIES: &str = "\u{1}";

/// Which of the findings that its rule explains a suspicion may hide.
#[derive(Debug, Clone, Copy)]
pub enum Hides {
    All,
    SameSubject,
    Nothing,
}

#[derive(Debug, Clone)]
pub struct Suspicion<'a> {
    pub severity: Severity,
    pub family: Option<Family>,
    pub subject: String,
    pub summary: String,
    pub evidence: Vec<String>,
    pub next_step: String,
    /// The failing probes that it rests on. A cause hides it only by covering all of them.
    pub shown_by: Probes<'a>,
    /// The failing probes that it would account for.
    pub covers: Probes<'a>,
    /// In place of the rule's; zero also skips confirmation.
    pub hold: Option<Duration>,
    pub hides: Hides,
    pub hurts_peers: bool,
}

impl<'a> Suspicion<'a> {
    pub fn critical(summary: impl Into<String>) -> Self {
        Self::critical_if(true, summary)
    }

    pub fn warning(summary: impl Into<String>) -> Self {
        Self::critical_if(false, summary)
    }

    pub fn critical_if(critical: bool, summary: impl Into<String>) -> Self {
        Self {
            severity: if critical { Severity::Critical } else { Severity::Warning },
            family: None,
            subject: String::new(),
            summary: summary.into(),
            evidence: Vec::new(),
            next_step: String::new(),
            shown_by: Probes::default(),
            covers: Probes::default(),
            hold: None,
            hides: Hides::All,
            hurts_peers: false,
        }
    }

    pub fn family(mut self, family: impl Into<Option<Family>>) -> Self {
        self.family = family.into();
        self
    }

    pub fn subject(mut self, subject: impl Into<String>) -> Self {
        self.subject = subject.into();
        self
    }

    pub fn fact(self, fact: impl Into<String>) -> Self {
        self.facts([fact.into()])
    }

    pub fn facts(mut self, facts: impl IntoIterator<Item = String>) -> Self {
        self.evidence.extend(facts);
        self
    }

    pub fn next_step(mut self, step: impl Into<String>) -> Self {
        self.next_step = step.into();
        self
    }

    pub fn shown_by(mut self, probes: Probes<'a>) -> Self {
        self.shown_by = probes.clone();
        self.covers(probes)
    }

    pub fn covers(mut self, probes: Probes<'a>) -> Self {
        self.covers = self.covers.and(&probes.failing());
        self
    }

    pub fn hold(mut self, hold: impl Into<Option<Duration>>) -> Self {
        self.hold = hold.into();
        self
    }

    pub fn hides(mut self, hides: Hides) -> Self {
        self.hides = hides;
        self
    }

    pub fn hides_if(self, hides: bool) -> Self {
        self.hides(if hides { Hides::All } else { Hides::Nothing })
    }

    /// Marks a fault of this node that makes other nodes' probes fail; the responder tells them so.
    pub fn hurts_peers(mut self) -> Self {
        self.hurts_peers = true;
        self
    }
}
