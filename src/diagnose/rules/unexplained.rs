//! The finding of last resort.

use std::time::Duration;

use crate::diagnose::case::Case;
use crate::diagnose::rule::{Rule, Suspicion};
use crate::diagnose::selection::Probes;
use crate::diagnose::words::is_twin;

/// Raised by [`unexplained`] after every other rule has spoken.
pub static UNEXPLAINED_FAILURE: Rule = Rule {
    id: "unexplained-failure",
    // Gives watches and slow probes time to bring the evidence that another rule needs.
    hold: Duration::from_secs(7),
    ..Rule::USUAL
};

pub fn unexplained<'a>(case: &Case<'a>, covered: &Probes<'a>) -> Option<Suspicion<'a>> {
    let failing = case.probes.filter(|probe| probe.id.kind.is_essential()).dead().without(covered);
    failing.any().then(|| {
        let working = case.probes.filter(|probe| probe.id.kind.is_essential() && probe.passed());
        // A failing probe is already quoted beside its twin.
        let differing = working
            .filter(|good| !failing.iter().any(|bad| is_twin(&bad.id, &good.id)))
            .filter(|good| failing.iter().any(|bad| bad.id.kind == good.id.kind || bad.ip() == good.ip()));
        Suspicion::critical("Probes keep failing on this node, and no known cause fits.")
            .family(failing.sole_family())
            .facts(case.quote(&failing))
            .facts(case.quote(&differing).into_iter().map(|line| format!("for comparison: {line}")))
            .next_step("curl 'localhost:9977/healthz?verbose' on the node, and compare the probes that fail with those that pass")
            .shown_by(failing)
    })
}
