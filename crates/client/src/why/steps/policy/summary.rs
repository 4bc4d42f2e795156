//! The one step that all the cases of a direction come to: the worst of them.

use nodenet_core::analysis::policy::{Direction, Ruling};

use super::{Case, Policies, admin, standard};
use crate::why::cause::FlowCause;
use crate::why::phrases::list;
use crate::why::report::{Stage, State, Step};

pub const TRY_IT: &str = "Ask the cluster with --probe, which decides it.";

pub fn step(policies: &Policies, cases: &[Case], stage: Stage) -> Step {
    let surely = Vec::from_iter(cases.iter().filter(|case| case.allows() == Some(false)));
    let denied = if surely.is_empty() { cases.iter().filter(|case| case.is_denied()).collect() } else { surely };
    if let Some(case) = denied.first() {
        let some = (denied.len() < cases.len()).then(|| {
            let pairs = denied.iter().map(|case| format!("{} to {}", case.client.name, case.backend.name));
            format!("only some connections fail, {} of {} pairs: {}", denied.len(), cases.len(), list(pairs))
        });
        return doubted(denial(policies, case, stage).details(some), case);
    }
    match cases.iter().find(|case| case.allows().is_none()) {
        Some(case) if case.decision.allows.is_none() => undecided(policies, case, stage),
        Some(case) => doubted(admission(std::slice::from_ref(case), stage), case),
        None => admission(cases, stage),
    }
}

fn doubted(step: Step, case: &Case) -> Step {
    let Some(doubt) = &case.doubt else { return step };
    let advice = std::iter::once(nodenet_core::model::step(TRY_IT)).chain(step.advice.iter().cloned()).collect();
    Step { state: State::Unknown, summary: format!("{}; but {doubt}", step.summary), advice, ..step }
}

fn denial(policies: &Policies, case: &Case, stage: Stage) -> Step {
    let cause = match case.direction {
        Direction::Egress => FlowCause::PolicyDeniesEgress,
        Direction::Ingress => FlowCause::PolicyDeniesIngress,
    };
    let step = match &case.ruling {
        Ok(Ruling::Denied(denial)) if case.decision.reaches_standard => {
            standard::denial(policies, case, denial, stage).details(case.decision.hits.iter().map(admin::does))
        }
        _ => admin::denial(case, stage),
    };
    step.cause(cause)
}

fn undecided(policies: &Policies, case: &Case, stage: Stage) -> Step {
    let step = match &case.ruling {
        Err(unread) if case.decision.reaches_standard => unread.step(stage),
        Ok(Ruling::Undecided(found)) if case.decision.reaches_standard => {
            standard::undecided(policies, case, found, stage)
        }
        _ => return admin::undecided(policies, case, stage),
    };
    step.details(case.decision.hits.iter().map(admin::does))
}

fn admission(cases: &[Case], stage: Stage) -> Step {
    let mut reasons = Vec::new();
    for case in cases {
        reasons.extend(case.decision.hits.iter().map(admin::does));
        match &case.ruling {
            _ if !case.decision.reaches_standard => {}
            Ok(Ruling::Allowed(found)) => reasons.push(standard::admits(found, case.direction)),
            Ok(Ruling::Local) => {
                reasons.push(format!("no policy applies between {} and itself or its own node", case.ends().0.name))
            }
            _ => {}
        }
    }
    let own = || cases.iter().map(|case| case.ends().0);
    stage.ok(match () {
        () if !reasons.is_empty() => list(reasons),
        () if own().all(|end| end.on_pod_network().is_none()) => {
            format!("no policy applies off the pod network, so none covers {}", list(own().map(|end| &end.name)))
        }
        () => format!("no policy isolates {}", list(own().map(|end| &end.name))),
    })
}
