//! What outlasts a restart, and when it is worth writing.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use super::baselines::Baselines;
use super::worked::WhatWorked;
use super::{Action, Now, timeline};
use crate::model::{Change, History, Onset, SavedState, Severity, Stage, TimelineEntry, Uptime};

/// Between two writes, when a finding has opened or closed, or something has worked for the first time.
const GAP: Duration = Duration::from_secs(3);
/// The same when only the timeline has grown.
const TIMELINE_GAP: Duration = Duration::from_secs(300);

/// What this agent has seen so far stays, since a slow disk may give the saved state after the first looks.
pub fn restore(history: &mut History, baselines: &mut Baselines, saved: SavedState, now: Now) -> WhatWorked {
    // Times since the start of another process mean nothing in this one.
    let resumed = |onset: Onset| Onset {
        uptime: now.uptime,
        stage: Stage::Open { restored: true },
        outages: Vec::new(),
        evidence_since: None,
        ..onset
    };
    for old in saved.onsets.into_iter().filter(|onset| onset.stage.is_open()) {
        match history.onsets.iter_mut().find(|new| new.is_same(&old)) {
            Some(new) if new.stage.is_ongoing() => {
                new.stage.confirm();
                (new.time, new.change) = (old.time, old.change);
            }
            Some(_) => {}
            None => history.onsets.push(resumed(old)),
        }
    }
    history.had_pod_routes.extend(saved.had_pod_routes);
    history.default_route_carried_pods.extend(saved.default_route_carried_pods);
    history.fitting_uplink_mtu = history.fitting_uplink_mtu.or(saved.fitting_uplink_mtu);
    for TimelineEntry { time, kind, text, about } in std::mem::replace(&mut history.timeline, saved.timeline) {
        timeline::note(&mut history.timeline, time, Change { kind, about, text: text.into() });
    }
    baselines.recall(saved.baselines, now.time);
    WhatWorked::restored(saved.worked, now.time)
}

/// The default one takes nothing for saved.
#[derive(Clone, Default)]
pub struct Saver {
    at: Option<Uptime>,
    /// A digest of what must not be lost, as it was last saved.
    gist: u64,
    last_entry: Option<TimelineEntry>,
}

fn gist(history: &History, worked: &WhatWorked, baselines: &Baselines) -> u64 {
    let mut digest = DefaultHasher::new();
    (worked.revision, &history.had_pod_routes, &history.default_route_carried_pods).hash(&mut digest);
    (history.fitting_uplink_mtu, baselines.revision).hash(&mut digest);
    for onset in history.onsets.iter().filter(|onset| onset.stage.is_open()) {
        let is_critical = onset.claim.as_ref().is_some_and(|claim| claim.severity == Severity::Critical);
        (&onset.id, onset.family, &onset.subject, onset.time, is_critical).hash(&mut digest);
    }
    digest.finish()
}

impl Saver {
    pub fn new(history: &History, worked: &WhatWorked, baselines: &Baselines) -> Self {
        Self { at: None, gist: gist(history, worked, baselines), last_entry: history.timeline.last().cloned() }
    }

    pub fn save_if_due(
        &mut self,
        history: &History,
        worked: &WhatWorked,
        baselines: &Baselines,
        now: Uptime,
    ) -> Option<Action> {
        let has_waited = |gap| self.at.is_none_or(|at| now.since(at) >= gap);
        let gist = gist(history, worked, baselines);
        let is_due = (gist != self.gist && has_waited(GAP))
            || (history.timeline.last() != self.last_entry.as_ref() && has_waited(TIMELINE_GAP));
        if !is_due {
            return None;
        }
        *self = Self { at: Some(now), gist, last_entry: history.timeline.last().cloned() };
        Some(Action::Save(Box::new(SavedState {
            worked: worked.sorts.clone(),
            had_pod_routes: history.had_pod_routes.clone(),
            default_route_carried_pods: history.default_route_carried_pods.clone(),
            fitting_uplink_mtu: history.fitting_uplink_mtu,
            baselines: baselines.all.clone(),
            onsets: history.onsets.iter().filter(|onset| onset.stage.is_open()).cloned().collect(),
            timeline: history.timeline.clone(),
        })))
    }
}
