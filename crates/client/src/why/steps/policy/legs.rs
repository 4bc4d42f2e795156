//! The policies between the clients and the backends.

use std::collections::BTreeSet;
use std::net::IpAddr;

use nodenet_core::analysis::policy::{Direction, Ruling};
use nodenet_core::model::{Advice, Family, step};

use super::cni::Enforcement;
use super::{Case, Policies, admin, summary};
use crate::why::flow::Flow;
use crate::why::report::{Concerns, PolicyVerdict, Record, Stage, State, Step};

impl Policies {
    /// `flow` is the one that the policies were read for.
    pub fn judge_legs(&self, flow: &Flow, record: &mut Record) {
        if flow.legs.is_empty() {
            return;
        }
        let [egress, ingress] = [Direction::Egress, Direction::Ingress].map(|direction| {
            let cases = flow.legs.iter().map(|leg| self.of_leg(flow, leg, leg.address, direction));
            Vec::from_iter(cases.map(|case| Case { doubt: self.doubt(&case, flow), ..case }))
        });
        let mut told = BTreeSet::new();
        for (cases, opposite, stage) in [(&egress, &ingress, Stage::Egress), (&ingress, &egress, Stage::Ingress)] {
            let mut step = summary::step(self, cases, stage);
            let is_meant =
                |case: &Case| if step.state == State::Failed { case.allows() == Some(false) } else { case.is_denied() };
            step.concerns = Concerns::legs(flow.legs.iter().enumerate().filter(|(index, _)| is_meant(&cases[*index])));
            if step.suggested_policy.is_some() && step.concerns.legs.iter().all(|leg| admin::forbids(&opposite[*leg])) {
                (step.suggested_policy, step.advice) = (None, Advice::default());
            }
            self.qualify(&mut step, flow, cases);
            if let (State::Failed, Enforcement::Unseen(note)) = (step.state, &self.cni.enforcement) {
                record.note(note);
            }
            record.add(step);
            record.steps.extend(self.skipped.step(cases, stage, &mut told));
            record.steps.extend(self.mesh_step(cases, stage, flow.url.is_some()));
        }
        record.policy = standard_verdict(egress.iter().chain(&ingress));
    }

    /// What address translation and a second family can change.
    fn qualify(&self, own: &mut Step, flow: &Flow, cases: &[Case]) {
        let rulings = || cases.iter().filter(|case| case.decision.reaches_standard).flat_map(|case| &case.ruling);
        if own.stage == Stage::Ingress && flow.masqueraded && rulings().any(|it| !matches!(it, Ruling::NotIsolated)) {
            own.details.push(
                "externalTrafficPolicy is Cluster, so the backend may see a node's address in place of the client's"
                    .into(),
            );
            if own.state == State::Ok
                && rulings().any(|it| matches!(it, Ruling::Allowed(found) if found.is_by_address()))
            {
                own.state = State::Unknown;
                own.advice = [step("Set externalTrafficPolicy: Local to keep the client's address.")].into();
            }
        }
        let mut refused = flow.legs.iter().zip(cases).filter(|_| own.state == State::Ok).flat_map(|(leg, case)| {
            let is_usable =
                |other: &&IpAddr| Some(**other) != leg.address && case.client.address_towards(Some(**other)).is_some();
            let others = leg.to.addresses.iter().filter(is_usable).copied();
            others
                .filter(|other| self.of_leg(flow, leg, Some(*other), case.direction).is_denied())
                .take(1)
                .collect::<Vec<_>>()
        });
        if let Some(other) = refused.next() {
            own.state = State::Warning;
            own.details.push(format!("over {} it is denied, because a block covers one family", Family::of(other)));
        }
    }
}

/// What the NetworkPolicies alone say.
fn standard_verdict<'a>(mut cases: impl Iterator<Item = &'a Case<'a>> + Clone) -> Option<PolicyVerdict> {
    if cases.clone().any(|case| matches!(case.ruling, Ok(Ruling::Denied(_)))) {
        return Some(PolicyVerdict::Denied);
    }
    cases.all(|case| !matches!(case.ruling, Err(_) | Ok(Ruling::Undecided(_)))).then_some(PolicyVerdict::Allowed)
}
