//! A pod gets no network, and nothing shows that the node is at fault.

use super::prelude::*;
use super::shared::addressing::{about_sandboxes, sandbox_failures};

pub static FINDING: Definition = Definition {
    rank: Rank::NewPods,
    checks: &[Check::Pool],
    reads: &[Source::Pods],
    raise,
    affects: Affects::Nothing,
    ..Definition::named("pod-sandbox-failing")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let failures = sandbox_failures(view).of_single_pods;
    if failures.is_empty() {
        return Vec::new();
    }
    // A subject is a metric's label, which a pod's name must never be.
    let pods = list(failures.iter().map(|failure| &failure.pod), 3);
    let summary = format!("The network of {pods} cannot be set up; nothing shows that other pods would fail.");
    vec![about_sandboxes(Suspicion::warning(summary), &failures)]
}
