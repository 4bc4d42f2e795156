//! One look at the node: read, probe, probe harder if that shows trouble, read again, diagnose.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::time::Duration;

use super::effort::{Efforts, Turn, measures_loss, sparing_dns};
use super::plan::{self, Cadence, Planned};
use super::schedule::Look;
use super::vetting::Vetting;
use super::{Action, Engine, Now, Observation, timeline};
use crate::analysis::{outside_names, slow_dns, taken};
use crate::diagnose::{self, Measuring};
use crate::model::ProbeKind::*;
use crate::model::{Aim, ApiQueries, Attempt, Change, Host, ProbeId, ProbeResult, Protocol, Snapshot, Uptime};
use crate::request::BURST;

/// How long a run waits for slow probes, which on a healthy node is long enough. Later ones report by themselves.
const SLOW_GRACE: Duration = Duration::from_millis(200);
/// A suspicion that is this close to opening is looked at again without waiting for the next round.
const SOON: Duration = Duration::from_secs(3);
/// Between two sweeps of the DNS Service's backends.
const SWEEP_GAP: Duration = Duration::from_secs(30);
/// Bounds the readings that a storm of kernel events can cause during one run.
const MOST_MID_ROUND_READS: u8 = 3;

#[derive(Debug, Clone)]
pub enum Phase {
    Idle,
    Reading(Reading),
    Probing(Run),
    /// The run is over, and waits for the API's word on what failed in it.
    Vetting(Run, Vetting),
}

#[derive(Debug, Clone)]
pub struct Reading {
    /// The addresses whose routes were asked for.
    routed: BTreeSet<IpAddr>,
    then: AfterReading,
}

#[derive(Debug, Clone)]
enum AfterReading {
    Probe(Turn, Efforts),
    /// The kernel's state changed in mid-run.
    GoOn(Run),
    Vet(Run, Vetting),
    Conclude,
}

#[derive(Debug, Clone)]
pub struct Run {
    began: Uptime,
    /// A command waits for every probe, however slow.
    pub grace_ends: Option<Uptime>,
    /// For a look's first run, the effort that was known to be needed. More than that calls for a second.
    expected: Option<Efforts>,
    mid_round_reads_left: u8,
}

impl Engine {
    /// Takes the next step, if the time for it has come.
    pub(super) fn advance(&mut self, now: Now, actions: &mut Vec<Action>) {
        match &self.phase {
            Phase::Idle if now.uptime >= self.schedule.due() => self.begin_look(now, actions),
            Phase::Probing(run) if !self.in_flight.awaits_quick_probes() => {
                let has_waited = run.grace_ends.is_some_and(|end| now.uptime >= end);
                if has_waited || !self.in_flight.awaits_probes_from(run.began) {
                    self.vet_or_end_run(now, run.clone(), actions);
                }
            }
            Phase::Vetting(run, vetting) if now.uptime >= vetting.until => {
                self.read(AfterReading::Vet(run.clone(), vetting.clone()), actions);
            }
            _ => {}
        }
    }

    fn begin_look(&mut self, now: Now, actions: &mut Vec<Action>) {
        let (is_round, asked) = self.schedule.begin(now.uptime);
        self.context.round += u64::from(is_round);
        let turn = match asked {
            _ if is_round => Turn::Round(self.context.round),
            Some(Look::Confirm) => Turn::Round(self.context.round),
            Some(Look::Watch) => Turn::Watch,
            Some(Look::Measure | Look::Follow) => Turn::Measure,
            _ => Turn::Between,
        };
        let at_least = if asked == Some(Look::Confirm) { Efforts::THOROUGH } else { Efforts::default() };
        self.read(AfterReading::Probe(turn, at_least), actions);
    }

    fn read(&mut self, then: AfterReading, actions: &mut Vec<Action>) {
        let routed = routed_addresses(&self.plan, &self.snapshot);
        actions.push(Action::Read(routed.clone()));
        self.phase = Phase::Reading(Reading { routed, then });
    }

    pub(super) fn observed(&mut self, now: Now, observation: Observation, actions: &mut Vec<Action>) {
        let Phase::Reading(reading) = &mut self.phase else { return };
        let snapshot = &mut self.snapshot;
        (snapshot.taken, snapshot.uptime) = (now.time, now.uptime);
        let before = Snapshot {
            cluster: std::mem::replace(&mut snapshot.cluster, observation.cluster),
            cni: std::mem::replace(&mut snapshot.cni, observation.cni),
            host: std::mem::replace(&mut snapshot.host, observation.host),
            ..Snapshot::default()
        };
        snapshot.canary = observation.canary;
        snapshot.history.saving_trouble = observation.saving_trouble.map(Into::into);
        note_changes(snapshot, &before, now);

        self.plan = plan::plan(snapshot, self.context);
        let needed = routed_addresses(&self.plan, &self.snapshot);
        if needed.is_subset(&reading.routed) {
            self.go_on_after_reading(now, actions);
        } else {
            actions.push(Action::ReadHost(needed));
        }
    }

    pub(super) fn host_observed(&mut self, now: Now, host: Host, actions: &mut Vec<Action>) {
        let before = Snapshot { host: std::mem::replace(&mut self.snapshot.host, host), ..Snapshot::default() };
        note_changes(&mut self.snapshot, &before, now);
        self.go_on_after_reading(now, actions);
    }

    fn go_on_after_reading(&mut self, now: Now, actions: &mut Vec<Action>) {
        let Phase::Reading(reading) = std::mem::replace(&mut self.phase, Phase::Idle) else { return };
        if std::mem::take(&mut self.host_changed) && !matches!(reading.then, AfterReading::Conclude) {
            self.snapshot.history.onsets = diagnose::onsets_mid_round(&self.snapshot);
        }
        match reading.then {
            AfterReading::Probe(turn, at_least) => {
                actions.push(Action::Query(self.queries()));
                let known = self.results.efforts(now.uptime);
                let efforts = if matches!(turn, Turn::Round(_)) {
                    known.raised_to(at_least, self.results.only_the_api_fails())
                } else {
                    at_least
                };
                self.start_run(now, turn, efforts, Some(known.max(efforts)), actions);
            }
            AfterReading::GoOn(run) => self.phase = Phase::Probing(run),
            AfterReading::Vet(run, vetting) => self.vet(now, run, vetting, actions),
            AfterReading::Conclude => self.conclude(now, actions),
        }
    }

    fn start_run(
        &mut self,
        now: Now,
        turn: Turn,
        efforts: Efforts,
        expected: Option<Efforts>,
        actions: &mut Vec<Action>,
    ) {
        let (history, is_one_shot) = (&self.snapshot.history, self.snapshot.mode().is_one_shot());
        // A new agent owes a verdict on everything, and cannot wait for each probe's turn.
        let eager = is_one_shot
            || history.starting == Some(true)
            || history.onsets.iter().any(|onset| onset.stage.is_restored());
        let spares_dns =
            slow_dns::is_strained(&self.snapshot) || (turn == Turn::Watch && self.results.only_the_api_fails());
        let is_measuring = self.measuring != Measuring::No && turn != Turn::Between;
        for planned in &self.plan {
            let to_time_it = self.delays.tries(&planned.id).filter(|_| matches!(turn, Turn::Round(_)));
            let last = self.results.last(&planned.id);
            let burst = (is_measuring && measures_loss(&planned.id, last)).then_some(BURST);
            let wanted = efforts.tries(planned, last, turn, eager, now.uptime).max(to_time_it).max(burst);
            let allowed =
                wanted.and_then(|tries| if spares_dns { sparing_dns(planned, last, turn, tries) } else { wanted });
            let once_more = last.is_some_and(|last| self.results.outages.outdate(last)).then_some(1);
            if let Some(tries) = allowed.or(once_more).filter(|_| !self.in_flight.contains(&planned.id)) {
                actions.push(self.in_flight.launch(planned, tries, self.probe_timeout, now.uptime));
            }
        }
        let grace_ends = (!is_one_shot).then(|| now.uptime + SLOW_GRACE);
        self.phase =
            Phase::Probing(Run { began: now.uptime, grace_ends, expected, mid_round_reads_left: MOST_MID_ROUND_READS });
    }

    pub(super) fn probed(&mut self, now: Now, id: ProbeId, attempts: &[Attempt]) {
        let Some(began) = self.in_flight.land(&id) else { return };
        let is_aside = id.kind.is_aside();
        let disowned = taken::disown_answers(&self.snapshot, &id, attempts);
        let attempts = disowned.as_deref().unwrap_or(attempts);
        let changed = self.results.record(id.clone(), began, attempts, self.probe_timeout / 2, now.time);
        if let Some(limit) = plan::max_latency(&self.snapshot, &id).filter(|_| !attempts.is_empty()) {
            self.results.last_mut(&id).into_iter().for_each(|result| result.judge_latency(limit));
        }
        self.delays.record(&id, began, attempts);
        if changed && matches!(self.phase, Phase::Idle) {
            if is_aside {
                // The next plan may want a probe to compare it with.
                self.snapshot.probes = self.results.all();
            }
            let is_trouble = self.results.efforts(now.uptime) != Efforts::default();
            self.schedule.ask(now.uptime, if is_trouble { Look::Confirm } else { Look::News });
        }
    }

    pub(super) fn kernel_changed(&mut self, now: Now, changes: Vec<Change>, actions: &mut Vec<Action>) {
        for change in changes {
            timeline::note(&mut self.snapshot.history.timeline, now.time, change);
        }
        self.schedule.ask(now.uptime, Look::Sooner);
        self.host_changed = true;
        if let Phase::Probing(run) = &self.phase
            && let Some(mid_round_reads_left) = run.mid_round_reads_left.checked_sub(1)
        {
            self.read(AfterReading::GoOn(Run { mid_round_reads_left, ..run.clone() }), actions);
        }
    }

    pub(super) fn cluster_changed(&mut self, now: Now, actions: &mut Vec<Action>) {
        self.schedule.ask(now.uptime, Look::News);
        if let Phase::Vetting(run, vetting) = &self.phase {
            self.read(AfterReading::Vet(run.clone(), vetting.clone()), actions);
        }
    }

    fn vet_or_end_run(&mut self, now: Now, run: Run, actions: &mut Vec<Action>) {
        if run.expected == Some(Efforts::default()) && self.results.efforts(now.uptime) != Efforts::default() {
            self.snapshot.probes = self.results.all();
            if let Some(vetting) = Vetting::of(&self.snapshot, now.uptime) {
                let mut queries = self.queries();
                queries.failing.extend(&vetting.failing);
                actions.push(Action::Query(queries));
                self.phase = Phase::Vetting(run, vetting);
                return;
            }
        }
        self.end_run(now, run, actions);
    }

    fn vet(&mut self, now: Now, run: Run, vetting: Vetting, actions: &mut Vec<Action>) {
        if !vetting.is_over(&self.snapshot, now.uptime) {
            self.phase = Phase::Vetting(run, vetting);
            return;
        }
        for address in vetting.failing.into_keys().filter(|address| Vetting::has_left(&self.snapshot, *address)) {
            self.results.forget_address(address);
        }
        self.end_run(now, run, actions);
    }

    fn end_run(&mut self, now: Now, run: Run, actions: &mut Vec<Action>) {
        self.results.forget_what_stalls_lost(self.probe_timeout);
        self.context.sweep = false;
        let called_for = self.results.efforts(now.uptime);
        if called_for == Efforts::default() {
            return self.conclude(now, actions);
        }
        self.snapshot.probes = self.results.all();
        let Some(expected) = run.expected else {
            // Probes that fail take seconds, and whatever broke them may have changed since the first reading.
            return self.read(AfterReading::Conclude, actions);
        };
        let is_new_trouble = called_for.max(expected) != expected;
        self.context.sweep = self.is_sweep_due(now.uptime);
        if !is_new_trouble && !self.context.sweep {
            return self.read(AfterReading::Conclude, actions);
        }
        if is_new_trouble && is_more_than_a_stray_loss(&self.snapshot.probes) {
            self.schedule.watch(now.uptime);
        }
        // Everything runs again at once, so that the results that are compared were all taken after the fault began.
        self.plan = plan::plan(&self.snapshot, self.context);
        let efforts = match is_new_trouble {
            true if plan::has_lost_a_stand_in(&self.snapshot) => called_for.max(Efforts::THOROUGH),
            true => called_for,
            false => Efforts::default(),
        };
        self.start_run(now, Turn::Between, efforts, None, actions);
        self.advance(now, actions);
    }

    /// Loss through the DNS Service may be the share of one backend among many that are not in view.
    fn is_sweep_due(&mut self, now: Uptime) -> bool {
        let is_lost =
            |probe: &ProbeResult| (probe.id.kind, probe.id.protocol) == (DnsService, Protocol::Udp) && !probe.passed();
        let probes = &self.snapshot.probes;
        let is_due = probes.iter().any(is_lost)
            && !probes.iter().any(|probe| probe.id.kind == DnsReplica && probe.all_failed())
            && !plan::has_lost_a_stand_in(&self.snapshot)
            && plan::has_replicas_out_of_view(&self.snapshot)
            && self.last_sweep.is_none_or(|last| now.since(last) >= SWEEP_GAP);
        if is_due {
            self.last_sweep = Some(now);
        }
        is_due
    }

    fn conclude(&mut self, now: Now, actions: &mut Vec<Action>) {
        self.phase = Phase::Idle;
        self.results.follow(&self.plan, now.uptime);
        let snapshot = &mut self.snapshot;
        (snapshot.taken, snapshot.uptime, snapshot.probes) = (now.time, now.uptime, self.results.all());
        let is_awaited =
            |planned: &&Planned| planned.cadence != Cadence::InTrouble && self.results.last(&planned.id).is_none();
        snapshot.history.awaited = self.plan.iter().filter(is_awaited).map(|planned| planned.id.clone()).collect();
        self.delays.judge(snapshot);
        diagnose::remember(snapshot);
        let is_fine = |probe: &ProbeResult| {
            let is_odd = probe.has_answered_slowly() || outside_names::is_in_doubt(snapshot, probe);
            (probe.passed() || probe.id.kind.is_informational()) && !is_odd
        };
        if snapshot.mode().is_one_shot() && self.schedule.is_first_look() && !snapshot.probes.iter().all(is_fine) {
            // The API gets the time of a second look to say whether what fails should answer.
            self.schedule.ask_at_once(now.uptime, Look::Confirm);
            return actions.push(Action::Query(self.queries()));
        }

        self.inspecting.tidy(snapshot);
        let mut diagnosis = diagnose::examine(snapshot);
        snapshot.history.onsets = diagnosis.onsets;
        snapshot.history.starting = Some(diagnosis.still_starting);
        self.results.forget_losses(&diagnosis.accounted_for);
        self.wants_pod_list = diagnosis.wants_pod_list;
        if diagnosis.next_opening.is_some_and(|left| left <= SOON) {
            self.schedule.ask(now.uptime, Look::Confirm);
        } else {
            self.schedule.ask(now.uptime, Look::Watch);
        }
        self.measuring = diagnosis.measuring;
        match self.measuring {
            Measuring::No => {}
            Measuring::OnSuspicion => self.schedule.ask(now.uptime, Look::Measure),
            Measuring::ToFollow => self.schedule.ask(now.uptime, Look::Follow),
        }
        if !snapshot.mode().is_one_shot() {
            self.announcer.announce(&diagnosis.report, &mut snapshot.history.timeline, now, actions);
            actions.extend(self.saver.save_if_due(
                &snapshot.history,
                &self.results.worked,
                &self.delays.baselines,
                now.uptime,
            ));
        }
        diagnosis.report.timeline.clone_from(&snapshot.history.timeline);
        actions.extend(self.inspecting.job(snapshot, &self.plan, diagnosis.trace_needs).map(Action::Inspect));
        actions.push(Action::AdmitFault(diagnosis.at_fault));
        actions.push(Action::Query(self.queries()));
        actions.push(Action::Publish(Box::new(diagnosis.report)));
    }

    fn queries(&self) -> ApiQueries {
        // A slow or lossy peer stays in view, as one that fails does.
        let mut failing: BTreeMap<IpAddr, Uptime> =
            self.delays.slow().chain(diagnose::lossy_peers(&self.snapshot)).collect();
        for probe in self.snapshot.probes.iter().filter(|probe| probe.id.kind.traits().may_leave && probe.all_failed())
        {
            if let (Some(ip), Some(since)) = (probe.ip(), probe.failing_since) {
                failing.entry(ip).and_modify(|latest| *latest = since.max(*latest)).or_insert(since);
            }
        }
        ApiQueries {
            nameservers: self.snapshot.nameservers().to_vec(),
            failing,
            fresh_pod_list: self.wants_pod_list,
            dns_pods: slow_dns::is_strained(&self.snapshot) || outside_names::fail_in_the_cluster_alone(&self.snapshot),
            newest_service_is_doubted: self.snapshot.probes.iter().any(ProbeResult::shows_stale_record),
            balancer_fails: self.snapshot.probes.iter().any(|probe| probe.id.kind == ApiBalancer && probe.silent()),
            owners: taken::queries(&self.snapshot),
        }
    }
}

fn note_changes(snapshot: &mut Snapshot, before: &Snapshot, now: Now) {
    diagnose::remember_counters(snapshot, &before.host);
    for change in timeline::changes(before, snapshot) {
        timeline::note(&mut snapshot.history.timeline, now.time, change);
    }
}

/// DNS pods that are being replaced lose packets too, and are no reason to watch the network.
fn is_more_than_a_stray_loss(probes: &[ProbeResult]) -> bool {
    let lost =
        || probes.iter().filter(|probe| probe.silent() && (probe.id.kind.is_essential() || probe.id.kind == Peer));
    lost().count() >= 2 && lost().any(|probe| matches!(probe.id.kind, ApiService | CanaryService | Peer))
}

/// What is probed, and the canary, to which the answers go.
fn routed_addresses(plan: &[Planned], snapshot: &Snapshot) -> BTreeSet<IpAddr> {
    let is_routed =
        |planned: &&Planned| planned.id.kind.traits().aim != Aim::Loopback && planned.cadence != Cadence::Once;
    let canary = snapshot.canary.pod().into_iter().flat_map(|pod| pod.addresses.iter().copied());
    let own_pods = canary.chain(snapshot.unready_pods().flat_map(|pod| pod.addresses.iter().copied()));
    plan.iter().filter(is_routed).filter_map(|planned| Some(planned.id.address?.ip())).chain(own_pods).collect()
}
