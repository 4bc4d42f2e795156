//! What was read, held against the packets. A success clears only the path that it took.

use std::collections::BTreeSet;

use super::path::{Path, Trouble, is_answered_by_sidecar};
use super::{Case, Origin, Place};
use crate::why::cause::FlowCause;
use crate::why::flow::Flow;
use crate::why::report::{Basis, Record, SURPRISE, Stage, State, Step};

pub struct Tried {
    clients: BTreeSet<usize>,
    /// With the clients on the same nodes.
    neighbours: BTreeSet<usize>,
    left_out_legs: BTreeSet<usize>,
}

impl Tried {
    pub fn new(flow: &Flow, origins: &[Origin], left_out_legs: impl Iterator<Item = usize>) -> Self {
        let clients: BTreeSet<usize> = origins.iter().map(|origin| origin.client).collect();
        let node = |client: &usize| &flow.clients[*client].node;
        let neighbours =
            (0..flow.clients.len()).filter(|other| clients.iter().any(|client| node(client) == node(other)));
        Self { neighbours: neighbours.collect(), clients, left_out_legs: left_out_legs.collect() }
    }

    /// Whether all that this step was read against was tried.
    fn covers(&self, step: &Step) -> bool {
        let (clients, legs) = (&step.concerns.clients, &step.concerns.legs);
        match step.stage {
            // A policy treats all backends with the same labels alike.
            Stage::Egress | Stage::Ingress | Stage::Name => clients.is_subset(&self.clients),
            _ => clients.is_subset(&self.neighbours) && legs.is_disjoint(&self.left_out_legs),
        }
    }
}

pub fn concerns(step: &Step, origin: &Origin) -> bool {
    step.concerns.clients.is_empty() || step.concerns.clients.contains(&origin.client)
}

/// A finding that was read against the lookup alone.
pub fn is_dns_finding(step: &Step) -> bool {
    step.stage == Stage::Nodes && step.cause.is_some() && step.concerns.legs.is_empty()
}

/// The steps that were read as failed, and that a probe can meet.
pub fn failures<'a>(record: &'a Record, stages: &'a [Stage]) -> impl Iterator<Item = &'a Step> {
    let is_read = |step: &&Step| step.source == Basis::Read && !step.beyond_probes;
    record.steps.iter().filter(is_read).filter(|step| step.state == State::Failed && stages.contains(&step.stage))
}

/// Adds a failure that no object foretold.
pub fn surprise(record: &mut Record, step: Step) {
    if let Some(cause) = step.cause.as_ref().filter(|_| step.state == State::Failed) {
        let text = format!("{SURPRISE}, but the probe finds {cause}");
        if !record.disagreements.contains(&text) {
            record.disagreements.push(text);
        }
    }
    record.add(step.probed());
}

impl Case<'_> {
    /// Sets aside what the packets disprove, and confirms the suspicions that they bear out.
    pub fn settle(&self, record: &mut Record) {
        for step in &mut record.steps {
            if !matches!(step.state, State::Failed | State::Unknown) || step.beyond_probes {
                continue;
            }
            if let Some(seen) = self.disproof(step).filter(|_| self.tried.covers(step)) {
                if let Some(cause) = step.cause.as_ref().filter(|_| step.state == State::Failed) {
                    let why = match cause.is_denial_by_policy() {
                        true => "; the CNI does not enforce this policy, or another kind of policy overrides it",
                        false => "",
                    };
                    record.disagreements.push(format!("{cause} was read, but {seen}{why}"));
                }
                step.state = State::Overruled;
            } else if step.cause.is_some() && self.bears_out(step) {
                step.state = State::Failed;
            }
        }
    }

    fn disproof(&self, step: &Step) -> Option<&'static str> {
        let origins = || self.origins.iter().filter(|origin| concerns(step, origin));
        let all = |holds: &dyn Fn(&Origin) -> bool| origins().next().is_some() && origins().all(holds);
        let resolves = self.flow.lookup.is_some() && all(&|origin| self.name_trouble(origin).is_none());
        if step.is(&FlowCause::PolicyDeniesDns) {
            let is_answered =
                |origin: &Origin| origin.results.lookups.example.queries.iter().any(|query| !query.unanswered);
            return (resolves || all(&is_answered)).then_some("DNS replies");
        }
        if step.stage == Stage::Name {
            let has_address =
                |origin: &Origin| !origin.results.lookups.resolved.is_empty() && !self.resolves_elsewhere(origin);
            return all(&has_address).then_some("the name resolves");
        }
        if is_dns_finding(step) && resolves && self.flow.asks_dns() {
            return Some("the name resolves");
        }
        // A connection to an address says nothing against the finding that explains a failed lookup.
        if step.stage == Stage::Nodes && self.flow.lookup.is_some() && !resolves {
            return None;
        }
        let gets_through = |origin: &Origin| {
            let own = || self.paths.iter().filter(|path| path.origin.client == origin.client);
            let mut met = own().filter(|path| self.meets(step, path)).peekable();
            met.peek().is_some() && met.all(|path| self.clears(step, path))
        };
        all(&gets_through).then_some("the connection gets through")
    }

    /// Whether this path crosses what the step was read against. A Service's address counts for a step about some
    /// backends only where those were not dialled themselves.
    pub fn meets(&self, step: &Step, path: &Path) -> bool {
        let legs = &step.concerns.legs;
        let dials_backends = || self.paths.iter().any(|other| other.shares_origin_with(path) && other.leg.is_some());
        concerns(step, path.origin)
            && (legs.is_empty() || path.leg.map_or_else(|| !dials_backends(), |(leg, _)| legs.contains(&leg)))
    }

    fn clears(&self, step: &Step, path: &Path) -> bool {
        let has_sidecar =
            path.origin.place == Place::Pod && path.from.pod.as_ref().is_some_and(|pod| pod.sidecar().is_some());
        let connection = path.connection;
        match step.stage {
            // So a mesh, or a policy that reads HTTP, refuses a request.
            Stage::Egress | Stage::Ingress if step.cause.is_none() && connection.status == Some(403) => false,
            _ if has_sidecar => path.troubles.is_empty() && !is_answered_by_sidecar(self.flow, path.origin),
            Stage::Nodes => {
                connection.opened > 0
                    && path.troubles.iter().all(|trouble| trouble.is_the_servers() || *trouble == Trouble::Undecided)
            }
            _ if path.leg.is_some() => connection.opened > 0,
            _ => connection.opened == connection.tries,
        }
    }

    fn bears_out(&self, step: &Step) -> bool {
        let lookups = || {
            let origins = self.origins.iter().filter(|origin| concerns(step, origin));
            origins.map(|origin| &origin.results.lookups).filter(|lookups| lookups.failed > 0)
        };
        let fails = || {
            let is_stopped = |path: &Path| path.has(Trouble::Dead) || path.has(Trouble::Flaky);
            self.paths.iter().any(|path| self.meets(step, path) && is_stopped(path))
        };
        match step.stage {
            Stage::Name => lookups().next().is_some(),
            Stage::Nodes => fails() || lookups().any(|lookups| lookups.example.is_unanswered()),
            // A refusal is as likely to come from a closed port.
            Stage::Egress | Stage::Ingress => {
                let is_dropped = |path: &Path| path.has(Trouble::Dead) && !path.connection.is_refused();
                self.paths.iter().any(|path| self.meets(step, path) && is_dropped(path))
            }
            _ => (step.is(&FlowCause::NoLocalEndpoint) || step.is(&FlowCause::PodNotRunning)) && fails(),
        }
    }

    /// Whether a step that was read says why this path does not open.
    pub fn is_foretold(&self, record: &Record, path: &Path, stages: &[Stage]) -> bool {
        failures(record, stages)
            .any(|step| self.meets(step, path) || (path.leg.is_none() && concerns(step, path.origin)))
    }
}
