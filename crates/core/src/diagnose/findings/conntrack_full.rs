//! The connection tracking table is filling, or drops new connections.

use super::prelude::*;
use super::shared::{holder, percent};
use crate::diagnose::memory::CONNTRACK_DROPS;

pub static FINDING: Definition = Definition {
    rank: Rank::Kernel,
    ownership: Ownership::ThisNodes,
    checks: &[Check::Service],
    explains: &[&node_isolated::FINDING],
    reads: &[Source::Conntrack, Source::RecentPast],
    raise,
    affects: Affects::Everything,
    extent: Extent::Partial,
    ..Definition::named("conntrack-full")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let Some(table) = view.host.conntrack.get() else { return Vec::new() };
    let full = percent(table.entries, table.limit);
    if full < 80 {
        return Vec::new();
    }
    let losing = view.probes.losing();
    let counted = view.is_rising(CONNTRACK_DROPS);
    // Many kernels lack the drop counters; a table at its limit beside lost probes tells the same.
    let dropping = counted || (full >= 99 && view.hurts(&losing));
    let summary = if dropping {
        "The connection tracking table is full, and new connections are being dropped.".to_owned()
    } else {
        format!("The connection tracking table is {full}% full; at 100% new connections are dropped.")
    };
    // Every new connection needs an entry, whoever makes it.
    let senders = [Hop::Host, Hop::Pod].into_iter().filter(|_| dropping);
    let suspicion = Suspicion::critical_if(dropping, summary)
        .fact(format!("conntrack holds {} of {} entries", table.entries, table.limit))
        .facts(table.dropped.filter(|_| counted).map(|dropped| format!("its drop counters are rising, now {dropped}")))
        .facts(heaviest(view, table.entries))
        .next_steps([
            step("Find the heaviest clients.")
                .command("conntrack -L | awk '{print $5}' | sort | uniq -c | sort -rn | head"),
            step("Stop them, or raise net.netfilter.nf_conntrack_max."),
        ])
        .extends_to(senders.map(|hop| hop.has(Effect::DropsAtTimes, Flows::ALL)))
        .hides_if(dropping);
    vec![suspicion]
}

/// Only the inspector can read the entries.
fn heaviest(view: &View, all: u64) -> Option<String> {
    let seen = view.inspection.as_ref().filter(|seen| !seen.heaviest_sources.is_empty())?;
    let share = |source: &crate::model::SourceCount| {
        format!("{} with {} ({}%)", holder(view, source.address), source.entries, percent(source.entries, all).min(100))
    };
    let among = if seen.census_is_partial { " among the entries that there was time to read" } else { "" };
    Some(format!("the heaviest clients{among} are {}", list(seen.heaviest_sources.iter().take(3).map(share), 3)))
}
