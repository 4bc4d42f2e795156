//! Masquerading has no port left for another connection to one destination.

use super::prelude::*;
use super::shared::holder;
use crate::diagnose::firewall::protocol_name;
use crate::diagnose::memory::CONNTRACK_INSERT_FAILURES;
use crate::model::Mapping;

pub static FINDING: Definition = Definition {
    rank: Rank::SomeWorkloads,
    checks: &[Check::Service],
    hold: Duration::ZERO,
    reads: &[Source::Census, Source::Conntrack],
    raise,
    affects: Affects::Egress,
    ..Definition::named("source-ports-exhausted")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let fullest = view.inspection.as_ref().and_then(|seen| seen.fullest_mapping);
    // Ports in a row may be a client's own choice; only refused connections show that there are no others.
    let Some(mapping) = fullest.filter(|mapping| mapping.is_exhausted() && view.is_rising(CONNTRACK_INSERT_FAILURES))
    else {
        return Vec::new();
    };
    let Mapping { source, destination, entries, lowest_port, highest_port, client, .. } = mapping;
    let protocol = protocol_name(mapping.protocol);
    let summary = format!("This node has no source port left for new masqueraded connections to {destination}.");
    let suspicion = Suspicion::warning(summary)
        .family(Family::of(source))
        .fact(format!("{entries} connections to {destination}/{protocol} leave as {source}, on ports {lowest_port} to {highest_port}"))
        .fact(format!("their clients include {}", holder(view, client)))
        .fact("conntrack's insert_failed is rising")
        .next_steps([step("See whose connections they are.").command(format!("conntrack -L -p {protocol} --reply-src {} --reply-dst {source} | head", destination.ip())),
step("Have that client reuse its connections, or give the masquerade more ports or addresses."),]);
    vec![suspicion]
}
