//! How a node's record of a finding follows that node's reports.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;

use crate::model::{Finding, FirewallRule, Incident, Name, Spell};

/// A finding that opens again this soon after closing goes on in the same record.
const REOPENS_WITHIN: Duration = Duration::from_secs(10 * 60);
const MOST_SPELLS: usize = 100;

impl Incident {
    /// With no evidence yet. The low 24 bits of `random` end its id.
    pub fn opened(node: Name, finding: Finding, random: u32) -> Self {
        let start = finding.since;
        Self {
            id: format!("{}-{:06x}", start.strftime("%Y%m%d-%H%M%S"), random & 0xff_ffff),
            node,
            start,
            end: None,
            end_unseen: false,
            worsened: None,
            openings: 1,
            spells: vec![Spell { start, end: None, severity: Some(finding.severity) }],
            unlisted_seconds: 0,
            finding,
            last_healthy: None,
            differences: Vec::new(),
            kept: BTreeSet::new(),
            from_events: false,
        }
    }

    pub fn is_of(&self, finding: &Finding) -> bool {
        (&self.finding.id, &self.finding.subject) == (&finding.id, &finding.subject)
    }

    pub fn is_continued_by(&self, finding: &Finding) -> bool {
        let families = [&self.finding.family, &finding.family];
        let shares_a_family = families[0] == families[1] || families.iter().any(|family| family.is_empty());
        let is_recent = |end: Timestamp| finding.since.duration_since(end).unsigned_abs() <= REOPENS_WITHIN;
        let may_reopen = |end| shares_a_family && is_recent(end) && !self.names_other_rules_than(finding);
        self.is_of(finding) && self.end.is_none_or(may_reopen)
    }

    /// Returns whether the finding has grown worse.
    pub fn follow(&mut self, finding: &Finding, now: Timestamp) -> bool {
        if let Some(end) = self.end.take() {
            if self.spells.len() >= MOST_SPELLS {
                self.unlisted_seconds =
                    self.unlisted_seconds.saturating_add(self.spells.remove(1).length(now).as_secs());
            }
            self.spells.push(Spell::new(finding.since.max(end), None));
            (self.openings, self.end_unseen) = (self.openings.saturating_add(1), false);
        }
        if let Some(spell) = self.spells.last_mut() {
            spell.severity = spell.severity.into_iter().chain([finding.severity]).min();
        }
        let flapping = self.finding.flapping || finding.flapping;
        // The inspector may name the rule only a moment after the finding has opened.
        let rank = |finding: &Finding| (finding.severity, !finding.family.is_empty(), finding.firewall.is_empty());
        let is_worse = rank(finding) < rank(&self.finding);
        if is_worse {
            (self.finding, self.worsened) = (finding.clone(), Some(now));
        }
        self.finding.flapping = flapping;
        is_worse
    }

    pub fn close(&mut self, now: Timestamp) {
        self.end = Some(self.spells.last().map_or(now, |spell| spell.start.max(now)));
        self.spells.last_mut().into_iter().for_each(|spell| spell.end = self.end);
    }

    /// Takes back a reopening that turns out to be another rule's doing, and so another fault. True if it did.
    pub fn disown(&mut self, finding: &Finding) -> bool {
        let [.., before, Spell { end: None, start, .. }] = self.spells[..] else { return false };
        let is_anothers = self.is_of(finding) && self.seen_at() < start && self.names_other_rules_than(finding);
        if is_anothers {
            self.spells.pop();
            (self.end, self.openings) = (before.end, self.openings.saturating_sub(1));
        }
        is_anothers
    }

    fn names_other_rules_than(&self, finding: &Finding) -> bool {
        // A rule that is put back has a new handle.
        let is_same = |one: &FirewallRule, other: &FirewallRule| {
            (&one.table, &one.chain, &one.rule) == (&other.table, &other.chain, &other.rule)
        };
        let (known, named) = (&self.finding.firewall, &finding.firewall);
        !known.is_empty() && !named.is_empty() && !known.iter().any(|one| named.iter().any(|other| is_same(one, other)))
    }
}
