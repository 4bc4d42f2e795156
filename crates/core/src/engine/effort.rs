//! How hard to look: which probes run now, and with how many tries.

use std::time::Duration;

use super::plan::{Cadence, Planned};
use crate::model::{CallsFor, DNS_PORT, Group, ProbeId, ProbeKind, ProbeResult, Protocol, Reason, Tries, Uptime};
use crate::request::{BURST, ProbeAction};

/// A failure older than this has been named; going on with bursts would only add to an outage's load.
const FRESH: Duration = Duration::from_secs(20);
/// The runs that find a failure and confirm it begin within this time.
const JUST_BEGUN: Duration = Duration::from_secs(2);

pub fn is_fresh(result: &ProbeResult, now: Uptime) -> bool {
    result.failing_since.is_some_and(|since| now.since(since) < FRESH)
}

/// Overloaded servers get no burst and no query out of turn, since every node would send them.
pub fn sparing_dns(planned: &Planned, last: Option<&ProbeResult>, turn: Turn, tries: u32) -> Option<u32> {
    if !matches!(planned.action, ProbeAction::Dns { .. } | ProbeAction::Search { .. }) {
        return Some(tries);
    }
    let is_new = last.is_none() && planned.cadence != Cadence::InTrouble;
    (is_new || matches!(turn, Turn::Round(round) if planned.cadence.is_due(round))).then_some(1)
}

/// Whether the probe gets a burst while loss is being measured. These reach nothing but nodenet itself.
pub fn measures_loss(id: &ProbeId, last: Option<&ProbeResult>) -> bool {
    id.protocol == Protocol::Udp
        && matches!(id.kind, ProbeKind::Peer | ProbeKind::CanaryService)
        && last.is_some_and(|last| !last.all_failed() || last.last_lost_at_random().is_some())
}

/// How hard to look at a group of probes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    /// Those whose turn it is.
    #[default]
    Routine,
    /// All of them at once, so that any two can be compared.
    Everything,
    /// All of them, in bursts that tell none, some and all lost apart.
    Bursts,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Efforts {
    /// The service network, and the API behind it.
    core: Effort,
    dns: Effort,
    mesh: Effort,
    mtu: Effort,
}

/// Whose turn it is, beside the probes that are new to the plan.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Turn {
    Round(u64),
    /// The quick probes that run in every round, and those that fail.
    Watch,
    /// Only the echoes that measure loss.
    Measure,
    Between,
}

impl Efforts {
    pub const THOROUGH: Self =
        Self { core: Effort::Bursts, dns: Effort::Bursts, mesh: Effort::Bursts, mtu: Effort::Routine };

    pub fn max(self, other: Self) -> Self {
        let Self { core, dns, mesh, mtu } = other;
        Self { core: self.core.max(core), dns: self.dns.max(dns), mesh: self.mesh.max(mesh), mtu: self.mtu.max(mtu) }
    }

    /// For a round with this known trouble. Confirming the API's trouble takes no more of DNS than finding it did.
    pub fn raised_to(self, at_least: Self, only_the_api_fails: bool) -> Self {
        let raised = self.max(at_least);
        if self.dns < self.core || only_the_api_fails { Self { dns: self.dns, ..raised } } else { raised }
    }

    pub fn of(self, id: &ProbeId) -> Effort {
        let traits = id.kind.traits();
        match traits.group {
            _ if traits.handshakes && id.protocol == Protocol::Https => Effort::Routine,
            Group::Core => self.core,
            Group::Dns => self.dns,
            Group::Mesh => self.mesh,
            Group::CoreAndMesh => self.mesh.max(self.core),
            Group::Mtu => self.mtu,
            Group::Alone => Effort::Routine,
        }
    }

    /// What this failing probe calls for.
    pub fn called_for_by(result: &ProbeResult, now: Uptime) -> Self {
        let is_fresh = is_fresh(result, now);
        let own = if is_fresh { Effort::Bursts } else { Effort::Everything };
        let beside = if is_fresh { Effort::Everything } else { Effort::Routine };
        // Every node loses the API at once, or its peers in a rollout, and would flood DNS to learn nothing new.
        // A slow probe's first failure stays its last result for several rounds.
        let is_old_news = result.id.is_slow() && now.since(result.at) >= 2 * JUST_BEGUN;
        let has_just_begun =
            !is_old_news && result.failing_since.is_some_and(|since| result.at.since(since) < JUST_BEGUN);
        let at_first = if has_just_begun { beside } else { Effort::Routine };
        match result.id.kind.traits().calls_for {
            // The prober failed, or the server was reached and said what is wrong. The network needs no closer look.
            _ if matches!(result.reason(), Some(Reason::Local | Reason::Status | Reason::Certificate)) => {
                Self::default()
            }
            // The way is open, and more echoes will tell the rate. Other probes would only add to the load.
            CallsFor::Mesh if result.id.protocol == Protocol::Udp && !result.all_failed() => Self::default(),
            called_for @ (CallsFor::Everything | CallsFor::Api) => Self {
                core: own,
                dns: if called_for == CallsFor::Api { at_first } else { own },
                mesh: own,
                mtu: if result.reason() == Some(Reason::Tls) { beside } else { Effort::Routine },
            },
            CallsFor::Mesh => Self { core: beside, dns: at_first, mesh: own, mtu: Effort::Routine },
            CallsFor::Mtu => Self {
                core: Effort::Routine,
                dns: Effort::Routine,
                mesh: beside,
                mtu: if result.learnt.is_some() { Effort::Everything } else { Effort::Routine },
            },
            CallsFor::DnsIfOnItsPort if result.id.address.is_some_and(|address| address.port() == DNS_PORT) => {
                Self { core: beside, dns: beside, ..Self::default() }
            }
            CallsFor::ComparisonIfItWorked if result.ever_passed => {
                Self { core: beside, dns: beside, mesh: beside, mtu: Effort::Routine }
            }
            _ => Self::default(),
        }
    }

    /// How many tries the probe gets now, if any. When `eager`, no new probe waits for its turn.
    pub fn tries(
        self,
        planned: &Planned,
        last: Option<&ProbeResult>,
        turn: Turn,
        eager: bool,
        now: Uptime,
    ) -> Option<u32> {
        let (id, traits) = (&planned.id, planned.id.kind.traits());
        if planned.cadence == Cadence::Once {
            return last.is_none().then_some(1);
        }
        if id.kind.is_aside() {
            let is_due = last.is_none() || matches!(turn, Turn::Round(round) if planned.cadence.is_due(round));
            let in_doubt = traits.tries == Tries::HalfBurst && planned.cadence == Cadence::ALWAYS;
            return is_due.then_some(if in_doubt && last.is_some_and(ProbeResult::silent) { BURST / 2 } else { 1 });
        }
        let effort = self.of(id);
        // On some healthy clusters these never pass, and are then not worth asking out of turn.
        let may_never_pass =
            id.kind.is_informational() || traits.may_never_pass || last.is_some_and(ProbeResult::may_lack_an_upstream);
        let failing = last.filter(|last| !last.passed() && (last.ever_passed || !may_never_pass));
        let has_lost =
            |last: &ProbeResult| last.recent.iter().any(|run| run.failed + run.slow > 0 && now.since(run.at) < FRESH);
        let lossy = turn != Turn::Watch && id.protocol == Protocol::Udp && last.is_some_and(has_lost);
        let is_new = last.is_none() && planned.cadence != Cadence::InTrouble && (eager || !traits.rotates);
        let is_due = match turn {
            Turn::Round(round) => planned.cadence.is_due(round) || failing.is_some() || lossy,
            // An old failure beside new passes would look like a fault of that one target.
            Turn::Watch => {
                (planned.cadence == Cadence::ALWAYS || failing.is_some())
                    && !id.is_slow()
                    && traits.group != Group::Alone
            }
            Turn::Measure | Turn::Between => false,
        };
        if !(is_new || is_due || effort != Effort::Routine) {
            return None;
        }
        let is_cheap =
            matches!(id.protocol, Protocol::Udp | Protocol::Tcp) && !id.is_slow() && traits.tries != Tries::One;
        let picks_a_backend = traits.tries == Tries::PicksABackend;
        let long_dead = |last: &ProbeResult| {
            let since = last.failing_since.max(last.last_passed);
            last.all_failed() && since.is_some_and(|since| now.since(since) >= FRESH)
        };
        Some(match failing {
            Some(_) if traits.tries == Tries::HalfBurst => BURST / 2,
            _ if !is_cheap => 1,
            // Unbound has room for ten connections, so bursts would cause the failures that keep them going.
            _ if (id.kind, id.protocol) == (ProbeKind::DnsNameserver, Protocol::Tcp) => {
                1 + u32::from(failing.is_some())
            }
            Some(last) if id.kind.is_informational() || (long_dead(last) && !picks_a_backend) => 2,
            Some(_) if turn == Turn::Watch && planned.cadence != Cadence::ALWAYS && !picks_a_backend => 2,
            Some(last) if long_dead(last) => BURST / 2,
            Some(_) => BURST,
            None if lossy => BURST,
            None if effort == Effort::Bursts
                && (picks_a_backend || (traits.tries, id.protocol) == (Tries::MeasuresLoss, Protocol::Udp)) =>
            {
                BURST
            }
            None if effort == Effort::Bursts => 2,
            None => 1,
        })
    }
}
