//! One finding in one diagnosis: what it says, what it explains, and where it stands in its life.

use std::collections::BTreeSet;
use std::time::Duration;

use super::definition::Definition;
use super::life_cycle::{self, Presence};
use super::selection::Probes;
use super::suspicion::{Escalation, Hides, Suspicion};
use super::view::View;
use super::{firewall, overrides, recent_change, shown_path};
use crate::model::{Break, Claim, Fact, FindingOverride, Onset, ProbeResult, Severity};

/// Enough to tell whether the fault is over, when nothing else can be read.
const MOST_PROBES_KEPT: usize = 8;

pub struct Cause<'a> {
    pub definition: &'static Definition,
    pub claim: Claim,
    pub onset: Onset,
    pub presence: Presence,
    pub shown_by: Probes<'a>,
    /// The probes that it rests on, and those that its breaks explain.
    pub explained: Probes<'a>,
    /// As the evidence has it, before the user's settings.
    pub own_severity: Severity,
    pub hides: Hides,
    pub was_open: bool,
    pub hold_left: Duration,
    pub overrides: FindingOverride,
}

impl<'a> Cause<'a> {
    pub fn raised(view: &View<'a>, definition: &'static Definition, mut suspicion: Suspicion<'a>) -> Self {
        let overrides = overrides::of(view, definition.id);
        let mut onset = life_cycle::raised(view, definition, &suspicion);
        let earlier = onset.claim.take();
        let from_probes = suspicion.shown_by.any();
        let unchanged_since = onset.evidence_since.filter(|_| !from_probes && !onset.stage.is_flapping());
        let explained = suspicion.shown_by.and(&view.explained_since(&suspicion.breaks, unchanged_since));
        let failing = explained.failing();
        if let Some((escalation, summary)) = suspicion.escalation.take() {
            let applies = match escalation {
                Escalation::Felt => view.hurts(&failing),
                Escalation::DnsOrApiLost => {
                    view.loses_dns_or_api(&failing) || view.cuts_off_outside_names(&suspicion.breaks, &failing)
                }
            };
            if applies {
                suspicion.severity = Severity::Critical;
                suspicion.summary = summary.unwrap_or(suspicion.summary);
            }
        }
        if !suspicion.facts.iter().any(|fact| matches!(fact, Fact::Probe(_))) {
            suspicion.facts.extend(view.quote(&failing));
        }
        if earlier.is_none() && !onset.stage.is_open() && onset.change.is_none() && onset.uptime == view.uptime {
            onset.change = recent_change::behind(view, &suspicion, &failing);
        }
        firewall::explain(view, definition, &mut suspicion);
        let hold = overrides.hold.or(suspicion.hold).unwrap_or(definition.hold);
        let was_open = onset.stage.is_open();
        let hold_left = life_cycle::open_if_due(view, definition, &suspicion.shown_by, hold, &mut onset);
        let kept = if from_probes {
            suspicion.shown_by.clone()
        } else {
            failing.dead().filter(|probe| view.paths(probe).len() == 1)
        };
        let claim = Claim {
            severity: suspicion.severity,
            path: shown_path::of(view, &suspicion, &explained),
            firewall: suspicion.firewall,
            summary: suspicion.summary,
            facts: suspicion.facts,
            advice: suspicion.advice,
            breaks: suspicion.breaks,
            from_probes,
            probes: kept.iter().take(MOST_PROBES_KEPT).map(|probe| probe.id.clone()).collect(),
            hold,
            checks: definition.checks.iter().copied().chain(suspicion.checks).collect(),
            explains: BTreeSet::new(),
            hurts_peers: suspicion.hurts_peers,
        };
        // A flapping fault is as grave as its worst outage, also in one that no probe has met yet.
        // Nor does a fault get milder because the probes that felt it cannot be sent.
        let is_unfelt = |earlier: &Claim| {
            let is_same = earlier.breaks.iter().map(Break::harm).eq(claim.breaks.iter().map(Break::harm));
            was_open && !from_probes && is_same && life_cycle::lacks_its_probes(view, earlier)
        };
        let graver = earlier.filter(|earlier| earlier.severity < claim.severity);
        let claim = graver.filter(|earlier| onset.stage.is_flapping() || is_unfelt(earlier)).unwrap_or(claim);
        let mut cause = Self {
            definition,
            own_severity: claim.severity,
            claim,
            onset,
            presence: Presence::Raised,
            shown_by: suspicion.shown_by,
            explained: Probes::default(),
            hides: suspicion.hides,
            was_open,
            hold_left,
            overrides,
        };
        cause.explain(&explained);
        cause
    }

    /// A finding that this snapshot does not raise, for as long as it still counts.
    pub fn lingering(view: &View<'a>, definition: &'static Definition, earlier: &Onset) -> Option<Self> {
        let (onset, presence) = life_cycle::not_raised(view, definition, earlier)?;
        Self::as_claimed(view, definition, onset, presence)
    }

    /// Closes it in favour of another finding.
    pub fn superseded(self, view: &View<'a>) -> Option<Self> {
        let definition = self.definition;
        // That is no outage of its own, so it does not count towards flapping.
        let outages = self.onset.outages.clone();
        let (onset, presence) = life_cycle::ended(view, definition, self.into_onset())?;
        Self::as_claimed(view, definition, Onset { outages, ..onset }, presence)
    }

    pub fn as_claimed(
        view: &View<'a>,
        definition: &'static Definition,
        mut onset: Onset,
        presence: Presence,
    ) -> Option<Self> {
        let mut claim = onset.claim.take()?;
        let was_there =
            |probe: &ProbeResult| presence != Presence::Fading || Some(probe.at) < onset.stage.quiet_since();
        let rested_on = view.probes.failing().filter(|probe| claim.probes.contains(&probe.id));
        let explained = rested_on.and(&view.explained_by(&claim.breaks)).filter(was_there);
        // An outage can be over before the probes that it lost have timed out.
        if presence == Presence::Paused && !claim.from_probes && view.hurts(&explained.failing()) {
            claim.severity = Severity::Critical;
        }
        Some(Self {
            definition,
            own_severity: claim.severity,
            // What only probes showed has been weighed again, and must not outweigh what they show now.
            hides: match presence {
                Presence::Fading | Presence::Doubted if claim.from_probes => Hides::Nothing,
                _ => Hides::All,
            },
            claim,
            was_open: onset.stage.is_open(),
            onset,
            presence,
            shown_by: Probes::default(),
            explained,
            hold_left: Duration::ZERO,
            overrides: overrides::of(view, definition.id),
        })
    }

    pub fn explain(&mut self, probes: &Probes<'a>) {
        self.claim.checks.extend(probes.failing().iter().filter_map(|probe| probe.id.kind.traits().check));
        self.explained = self.explained.and(probes);
    }

    pub fn severity(&self) -> Severity {
        self.overrides.severity.unwrap_or(self.claim.severity)
    }

    pub fn is_partial(&self) -> bool {
        self.definition.is_partial(&self.claim.breaks)
    }

    /// It is raised, and waits to be confirmed or for its hold time.
    pub fn is_suspected(&self) -> bool {
        self.presence == Presence::Raised && !self.onset.stage.is_open()
    }

    /// Whether it may stand for this failing probe, so that nothing else has to. The user who ignores a finding
    /// accepts the failures that show it, but not an outage that the finding might merely be the cause of.
    pub fn stands_for(&self, probe: &ProbeResult) -> bool {
        let is_a_guess = self.overrides.ignore && !self.claim.from_probes && probe.id.kind.is_essential();
        self.explained.contains(probe) && !is_a_guess
    }

    pub fn into_onset(self) -> Onset {
        Onset { claim: Some(self.claim), ..self.onset }
    }
}
