//! What was read of the door, held against the probe's replies. A connection that opens proves nothing behind it.

use super::walk::Behind;
use crate::why::cause::FlowCause;
use crate::why::flow::Context;
use crate::why::report::{Measurement, Stage, State, Step};

/// A controller answers 404 for each of these.
const UNROUTED: [FlowCause; 3] =
    [FlowCause::IngressClassMissing, FlowCause::NoRouteMatches, FlowCause::RouteNotAttached];

/// `is_url` if the request was the whole question, and not a sample of an object's rules.
pub fn settle(context: &mut Context, behind: &mut Behind, is_url: bool) {
    let measurements = &context.record.measurements;
    let all = |holds: fn(u16) -> bool| {
        let is_so = |it: &Measurement| it.failed == 0 && it.status.is_some_and(holds);
        !measurements.is_empty() && measurements.iter().all(is_so)
    };
    let (is_served, is_not_found, is_answered) = (all(|it| it / 100 == 2), all(|it| it == 404), all(|it| it != 404));
    let (has_one_backend, is_insecure) = (behind.backends <= 1, context.args.request.insecure);
    let is_disproved = |step: &Step| match step.stage {
        _ if step.beyond_probes || step.stage == Stage::Connect => false,
        Stage::Listener if is_insecure => false,
        Stage::Door | Stage::Listener if step.state == State::Unknown && is_url => is_answered,
        Stage::Door | Stage::Listener | Stage::Route if is_url => is_served,
        _ => is_served && has_one_backend && (is_url || step.state == State::Unknown || is_denial(step)),
    };
    for step in behind.steps.iter_mut().filter(|step| matches!(step.state, State::Failed | State::Unknown)) {
        if is_disproved(step) {
            if let Some(cause) = step.cause.as_ref().filter(|_| step.state == State::Failed) {
                let why = if is_denial(step) {
                    "; the CNI does not enforce this policy, or another overrides it"
                } else {
                    ""
                };
                context.record.disagreements.push(format!("{cause} was read, but the request is served{why}"));
            }
            step.state = State::Overruled;
        } else if is_not_found && UNROUTED.iter().any(|cause| step.is(cause)) {
            step.state = State::Failed;
        }
    }
    if behind.steps.iter().any(|step| step.state == State::Failed) {
        context.record.forget_surprises();
    }
}

fn is_denial(step: &Step) -> bool {
    step.cause.as_ref().is_some_and(FlowCause::is_denial_by_policy)
}
