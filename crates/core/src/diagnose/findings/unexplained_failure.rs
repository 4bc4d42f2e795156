//! The finding of last resort: essential probes fail, and nothing else says why.

use super::prelude::*;
use crate::diagnose::one_shot;

/// Raised by [`raise_for`], after every other finding has been weighed.
pub static FINDING: Definition = Definition {
    rank: Rank::Symptom,
    // Gives watches and slow probes time to bring the evidence that another finding needs.
    hold: Duration::from_secs(7),
    traced: Some(SummaryEdit::Replaced),
    ..Definition::named("unexplained-failure")
};

const SUMMARY: &str =
    "Probes keep failing on this node, and no known cause fits. The path shows where they may be lost.";

pub(crate) fn raise_for<'a>(view: &View<'a>, failing: Probes<'a>) -> Option<Suspicion<'a>> {
    failing.first()?;
    let working = view.probes.filter(|probe| probe.id.kind.is_essential() && probe.passed());
    // A failing probe is already quoted beside its twin.
    let differing = working
        .filter(|good| !failing.iter().any(|bad| bad.id.is_twin(&good.id)))
        .filter(|good| failing.iter().any(|bad| bad.id.kind == good.id.kind || bad.ip() == good.ip()));
    let stops = view.all_stops().iter().filter(|stop| stop.probes.iter().any(|probe| failing.contains(probe)));
    let (summary, steps) = one_shot::unexplained(view, &failing).unwrap_or_else(|| {
        let compare = step("On the node, compare the probes that fail with those that pass.");
        let follow = failing.silent().addresses().first().map(|address| {
            step("See how far the packets get. If they leave and nothing returns, the fault is beyond this node.")
                .command(format!("timeout 15 tcpdump -ni any -c 20 host {address}"))
        });
        (SUMMARY.into(), [compare.command("curl 'localhost:9977/healthz?verbose'")].into_iter().chain(follow).collect())
    });
    let suspicion = Suspicion::critical(summary)
        .family(failing.sole_family())
        .facts(view.quote(&failing))
        .facts(view.quote(&differing).into_iter().map(|fact| Fact::Probe(format!("for comparison: {fact}"))))
        .next_steps(steps)
        .lost_at(stops);
    Some(suspicion.shown_by(failing))
}
