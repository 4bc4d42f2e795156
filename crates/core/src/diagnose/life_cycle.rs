//! A finding's life: suspected, open, closed, and in between flapping or unverifiable.

use std::time::Duration;

use jiff::SignedDuration;

use super::definition::Definition;
use super::loss::LOSS_WINDOW;
use super::selection::Probes;
use super::source::Source;
use super::suspicion::Suspicion;
use super::view::View;
use crate::model::ProbeKind::{DnsReplica, DnsService, Peer, PeerMtu};
use crate::model::{
    Claim, Fact, Hop, Observed, Onset, Outage, ProbeId, Reason, Scope, Severity, Stage, Uptime, Vantage,
};

/// A third outage that begins this soon after the first is flapping.
const THREE_WITHIN: Duration = Duration::from_secs(24);
/// So is a second that begins this soon after the first began, if the first was certain.
const TWO_WITHIN: Duration = Duration::from_secs(11);
/// A flapping finding closes once it has stayed away this long.
const CALM: Duration = Duration::from_secs(20);
/// A longer hold is there to let brief spells pass, so those do not count as outages.
const CONFIRMING_HOLD: Duration = Duration::from_secs(2);
const MOST_OUTAGES: usize = 8;
/// How long an open finding outlasts its evidence while none of its probes passes. Another opens in that time.
const HANDOVER: Duration = Duration::from_secs(10);
/// After a restart, probes that still fail get this long to raise their finding again.
const RAISED_AGAIN_WITHIN: Duration = Duration::from_secs(20);

/// Why a finding counts in this diagnosis.
#[derive(Debug, Clone, PartialEq)]
pub enum Presence {
    Raised,
    /// It is open, and what would show whether it still holds cannot be read.
    Unverifiable(String),
    /// It is open, and the probes no longer single it out, but none of them has passed either. Pods that come and go
    /// do that, and so does a fault that turns out to have another cause.
    Doubted,
    /// It flaps, and is between two outages.
    Paused,
    /// It has closed or come to nothing, but explains the probes that were sent before that.
    Fading,
}

/// The onset of a suspicion that this snapshot raises, before it is known whether it opens.
pub fn raised(view: &View, definition: &Definition, suspicion: &Suspicion) -> Onset {
    let is_this = |onset: &&Onset| {
        onset.id == definition.id && onset.family == suspicion.family && onset.subject == suspicion.subject
    };
    let new = |outages| Onset {
        id: definition.id.into(),
        family: suspicion.family,
        subject: suspicion.subject.as_str().into(),
        uptime: view.uptime,
        time: view.taken,
        outages,
        evidence_since: Some(view.uptime),
        ..Onset::default()
    };
    let Some(earlier) = view.history.onsets.iter().find(is_this) else { return new(Vec::new()) };
    let flapping = Stage::Flapping { mid_round: false };
    let (stage, time) = match earlier.stage {
        Stage::Suspected { .. } => (Stage::Suspected { mid_round: false }, earlier.time),
        Stage::Open { .. } | Stage::Doubted { .. } => (Stage::Open { restored: false }, earlier.time),
        Stage::Flapping { .. } | Stage::Paused { .. } => (flapping, earlier.time),
        Stage::Fading { .. } => {
            let Some(began) = flapping_since(view, &earlier.outages) else { return new(earlier.outages.clone()) };
            let ago = SignedDuration::from_secs(i64::try_from(view.age(began).as_secs()).unwrap_or_default());
            (flapping, view.taken.checked_sub(ago).unwrap_or(view.taken).min(earlier.time))
        }
    };
    let mut onset = Onset { stage, time, ..earlier.clone() };
    let state =
        |facts: &[Fact]| facts.iter().filter(|fact| !matches!(fact, Fact::Probe(_))).cloned().collect::<Vec<_>>();
    let is_same = |claim: &Claim| claim.breaks == suspicion.breaks && state(&claim.facts) == state(&suspicion.facts);
    let came_back = !earlier.stage.is_ongoing();
    if came_back || earlier.stage.is_mid_round() {
        onset.uptime = view.uptime;
    }
    if came_back || earlier.stage.is_restored() || !earlier.claim.as_ref().is_some_and(is_same) {
        onset.evidence_since = Some(view.uptime);
    }
    onset
}

fn flapping_since(view: &View, outages: &[Outage]) -> Option<Uptime> {
    match outages {
        [.., first, _] if view.age(first.began) <= THREE_WITHIN => Some(first.began),
        [.., last] if last.certain && view.age(last.began) <= TWO_WITHIN => Some(last.began),
        _ => None,
    }
}

/// Opens it if it is confirmed and has outlasted its hold time, and says how much of that is left.
pub fn open_if_due(
    view: &View,
    definition: &Definition,
    shown_by: &Probes,
    hold: Duration,
    onset: &mut Onset,
) -> Duration {
    if definition.scope == Scope::Node && view.is_joining() && !view.mode().is_one_shot() {
        return Duration::MAX;
    }
    let left = hold.saturating_sub(view.age(onset.uptime));
    let failed_again = shown_by
        .iter()
        .any(|probe| probe.at >= onset.uptime && probe.failing_since.is_some_and(|since| since < probe.at));
    let confirmed = failed_again || shown_by.none() || definition.is_rate || hold.is_zero();
    if view.mode().is_one_shot() || (confirmed && left.is_zero()) {
        onset.stage.confirm();
    }
    left
}

/// What becomes of an onset that this snapshot does not raise. `None` once it is forgotten.
pub fn not_raised(view: &View, definition: &Definition, earlier: &Onset) -> Option<(Onset, Presence)> {
    let claim = earlier.claim.as_ref()?;
    let at = |stage| Onset { stage, ..earlier.clone() };
    let (stage, restored) = (earlier.stage, earlier.stage.is_restored());
    if stage.is_open() && stage.is_ongoing() {
        if let Some(why) = why_unverifiable(view, definition, earlier, claim) {
            let stage = if stage.is_flapping() { stage } else { Stage::Open { restored } };
            return Some((at(stage), Presence::Unverifiable(why)));
        }
        let may_go_on =
            claim.from_probes && !definition.is_rate && !stage.is_flapping() && shows_no_recovery(view, claim);
        let since = if let Stage::Doubted { since, .. } = stage { since } else { view.uptime };
        if may_go_on && view.age(since) < HANDOVER {
            return Some((at(Stage::Doubted { since, restored }), Presence::Doubted));
        }
    }
    ended(view, definition, earlier.clone())
}

/// The probes that showed it, or that have taken their place since a pod was replaced.
pub fn probes_like<'a>(view: &View<'a>, claim: &Claim) -> Probes<'a> {
    let is_like = |one: &ProbeId, other: &ProbeId| {
        (one.kind, one.vantage, one.family, one.protocol) == (other.kind, other.vantage, other.family, other.protocol)
            && one.name == other.name
            && (one.address == other.address || (one.node.is_some() && one.node == other.node))
    };
    view.probes.filter(|probe| claim.probes.iter().any(|known| is_like(known, &probe.id)))
}

fn shows_no_recovery(view: &View, claim: &Claim) -> bool {
    let probes = probes_like(view, claim);
    // A broken pod takes its fault with it, and a broken way to it does not.
    let is_on_the_way = claim.breaks.iter().any(|broken| !matches!(broken.hop, Hop::Backend(_) | Hop::Upstream));
    let is_awaited =
        |id: &ProbeId| claim.probes.iter().any(|known| (known.kind, known.address) == (id.kind, id.address));
    if probes.none() {
        is_on_the_way || view.history.awaited.iter().any(is_awaited)
    } else {
        probes.iter().all(|probe| !probe.passed())
    }
}

/// An onset from the moment that its fault is taken to be over.
pub fn ended(view: &View, definition: &Definition, mut onset: Onset) -> Option<(Onset, Presence)> {
    let claim = onset.claim.as_ref()?;
    let (stage, restored) = (onset.stage, onset.stage.is_restored());
    let is_outage = !restored && !definition.is_rate && (stage.is_open() || claim.hold <= CONFIRMING_HOLD);
    if stage.is_ongoing() && is_outage {
        let was_felt = !claim.from_probes && claim.severity == Severity::Critical;
        let certain = (stage.is_open() || was_felt) && !claim.probes.is_empty();
        onset.outages.push(Outage { began: onset.uptime, ended: view.uptime, certain });
        onset.outages.drain(..onset.outages.len().saturating_sub(MOST_OUTAGES));
    }
    let since = stage.quiet_since().unwrap_or(view.uptime);
    let (stage, presence, kept_for) = match stage.is_flapping() {
        true => (Stage::Paused { since }, Presence::Paused, CALM),
        false => (Stage::Fading { since, restored }, Presence::Fading, THREE_WITHIN),
    };
    (view.age(since) < kept_for).then_some((Onset { stage, ..onset }, presence))
}

/// Whether all of these failures are older than a sign that the finding's fault is over. Slow probes lag like that.
pub fn are_out_of_date(view: &View, definition: &Definition, failing: &Probes) -> bool {
    let over_at = |onset: &Onset| {
        let rested_on =
            probes_like(view, onset.claim.as_ref()?).filter(|probe| onset.stage.is_open() && probe.passed());
        rested_on.iter().map(|probe| probe.at).chain(onset.outages.last().map(|outage| outage.ended)).max()
    };
    let over_at = view.history.onsets.iter().filter(|onset| onset.id == definition.id).filter_map(over_at).max();
    failing.iter().all(|probe| Some(probe.at) < over_at)
}

/// Whether the probes that showed how grave it is are missing, as while the canary restarts, and none has passed.
pub fn lacks_its_probes(view: &View, claim: &Claim) -> bool {
    let was_failing = |id: &ProbeId| claim.probes.contains(id);
    (view.history.awaited.iter().any(was_failing) || why_unsent(view, claim, was_failing).is_some())
        && !probes_like(view, claim).any_passed()
}

fn why_unsent(view: &View, claim: &Claim, was_failing: impl Fn(&ProbeId) -> bool) -> Option<String> {
    let unsent = view.excused.because(&[Reason::Local]).filter(|probe| was_failing(&probe.id));
    let needs = |id: &ProbeId| {
        let canary = (id.vantage == Vantage::Pod).then_some(Source::Canary);
        let list = match id.kind {
            DnsService | DnsReplica => Some(Source::DnsService),
            Peer | PeerMtu => Some(Source::Peers),
            _ => None,
        };
        canary.into_iter().chain(list)
    };
    let unplanned = claim.probes.iter().filter(|id| !view.probes.iter().any(|probe| probe.id == **id));
    (unplanned.flat_map(needs).find_map(|source| source.why_unreadable(view)))
        .or_else(|| view.quote(&unsent).first().map(Fact::to_string))
}

fn why_unverifiable(view: &View, definition: &Definition, onset: &Onset, claim: &Claim) -> Option<String> {
    let was_failing =
        |id: &ProbeId| claim.probes.iter().any(|known| known == id || (onset.stage.is_restored() && known.is_twin(id)));
    let now = view.probes.filter(|probe| was_failing(&probe.id));
    let is_awaited = view.history.awaited.iter().any(was_failing);
    if let Some(why) = why_unsent(view, claim, was_failing) {
        return Some(why);
    }
    // Only a few DNS replicas are probed at a time, and a new agent starts with others.
    let awaits_its_turn = |id: &ProbeId| {
        let mut replicas = view.dns_service().into_iter().flat_map(|service| service.endpoints.items());
        let is_listed =
            replicas.any(|replica| replica.ready && id.address.is_some_and(|to| to.ip() == replica.address));
        id.kind == DnsReplica && is_listed && now.none()
    };
    let may_return =
        is_awaited || claim.probes.iter().any(awaits_its_turn) || now.failing().any() || definition.is_rate;
    let patience = if definition.is_rate { LOSS_WINDOW } else { RAISED_AGAIN_WITHIN };
    if onset.stage.is_restored() && may_return && view.age(Uptime(0)) < patience {
        return Some("the agent has only just started".into());
    }
    // Probes that pass again show that it is over, whatever else cannot be read.
    if now.all_passed() {
        return None;
    }
    let unreadable_sysctl = |fact: &Fact| {
        let Fact::Sysctl { key, .. } = fact else { return None };
        // A link's own keys are not listed while the links are unknown.
        let why = view.host.sysctls.get(key).map_or(view.host.links.why_unknown(), Observed::why_unknown)?;
        Some(format!("{key} cannot be read: {why}"))
    };
    let sources = definition.reads.iter().filter(|source| onset.stage.is_restored() || **source != Source::RecentPast);
    claim
        .facts
        .iter()
        .find_map(unreadable_sysctl)
        .or_else(|| sources.clone().find_map(|source| source.why_unreadable(view)))
}
