//! What a finding says when a snapshot raises it.

use std::time::Duration;

use super::selection::Probes;
use super::stops::Stop;
use crate::model::{Advice, Break, Check, Fact, Family, FirewallRule, Headline, HopState, NextStep, Severity};

/// Which of the findings that can be its symptoms a suspicion may hide.
#[derive(Debug, Clone, Copy)]
pub enum Hides {
    All,
    SameSubject,
    Nothing,
}

/// When a warning becomes critical, judged by the probes that its breaks explain.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Escalation {
    /// Some probe that workloads depend on fails.
    Felt,
    /// This node's pods have no DNS or no API server left.
    DnsOrApiLost,
}

#[derive(Debug, Clone)]
pub struct Suspicion<'a> {
    pub severity: Severity,
    pub escalation: Option<(Escalation, Option<Headline>)>,
    pub family: Option<Family>,
    pub subject: String,
    pub summary: Headline,
    pub facts: Vec<Fact>,
    pub advice: Advice,
    /// The checks that it affects beside its definition's.
    pub checks: Vec<Check>,
    /// The failing probes that it rests on. A cause hides it only by explaining all of them.
    pub shown_by: Probes<'a>,
    pub breaks: Vec<Break>,
    /// In place of the definition's; zero also skips confirmation.
    pub hold: Option<Duration>,
    pub hides: Hides,
    pub hurts_peers: bool,
    pub firewall: Vec<FirewallRule>,
}

/// A summary that names its family, and both when the finding shows in both.
pub fn in_family(family: Family, write: impl Fn(&str) -> String) -> Headline {
    Headline { text: write(&family.to_string()), for_both_families: Some(write("IPv4 and IPv6")) }
}

impl<'a> Suspicion<'a> {
    pub fn critical(summary: impl Into<Headline>) -> Self {
        Self::critical_if(true, summary)
    }

    pub fn warning(summary: impl Into<Headline>) -> Self {
        Self::critical_if(false, summary)
    }

    pub fn critical_if(critical: bool, summary: impl Into<Headline>) -> Self {
        Self {
            severity: if critical { Severity::Critical } else { Severity::Warning },
            escalation: None,
            family: None,
            subject: String::new(),
            summary: summary.into(),
            facts: Vec::new(),
            advice: Advice::default(),
            checks: Vec::new(),
            shown_by: Probes::default(),
            breaks: Vec::new(),
            hold: None,
            hides: Hides::All,
            hurts_peers: false,
            firewall: Vec::new(),
        }
    }

    pub fn critical_when(mut self, escalation: Escalation) -> Self {
        self.escalation = Some((escalation, None));
        self
    }

    /// The same, with another summary for that case.
    pub fn critical_saying(mut self, escalation: Escalation, summary: impl Into<Headline>) -> Self {
        self.escalation = Some((escalation, Some(summary.into())));
        self
    }

    pub fn family(mut self, family: impl Into<Option<Family>>) -> Self {
        self.family = family.into();
        self
    }

    pub fn subject(mut self, subject: impl Into<String>) -> Self {
        self.subject = subject.into();
        self
    }

    pub fn fact(self, fact: impl Into<Fact>) -> Self {
        self.facts([fact])
    }

    pub fn facts(mut self, facts: impl IntoIterator<Item = impl Into<Fact>>) -> Self {
        self.facts.extend(facts.into_iter().map(Into::into));
        self
    }

    /// In place of any that it had. The first must only read.
    pub fn next_steps(mut self, steps: impl IntoIterator<Item = NextStep>) -> Self {
        self.advice = steps.into_iter().collect();
        self
    }

    pub fn shown_by(mut self, probes: Probes<'a>) -> Self {
        self.shown_by = probes;
        self
    }

    /// Evidence beside silence shows that packets stop there.
    pub fn breaks(self, breaks: impl IntoIterator<Item = Break>) -> Self {
        self.marked(breaks, Some(HopState::Broken))
    }

    /// Packets stop at one of these hops, by the probes alone.
    pub fn suspects(self, breaks: impl IntoIterator<Item = Break>) -> Self {
        self.marked(breaks, Some(HopState::Suspect))
    }

    /// The same fault may well reach these hops too. The path does not mark them.
    pub fn extends_to(self, breaks: impl IntoIterator<Item = Break>) -> Self {
        self.marked(breaks, None)
    }

    /// Suspects the hops that the probes have narrowed these faults down to.
    pub fn lost_at<'s>(self, stops: impl IntoIterator<Item = &'s Stop<'a>>) -> Self
    where
        'a: 's,
    {
        self.suspects(stops.into_iter().flat_map(Stop::breaks))
    }

    fn marked(mut self, breaks: impl IntoIterator<Item = Break>, state: Option<HopState>) -> Self {
        self.breaks.extend(breaks.into_iter().map(|broken| Break { state, ..broken }));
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
    pub fn hurts_peers(self) -> Self {
        self.hurts_peers_if(true)
    }

    pub fn hurts_peers_if(mut self, hurts: bool) -> Self {
        self.hurts_peers = hurts;
        self
    }
}
