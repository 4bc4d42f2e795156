//! A neighbour table is filling, or overflows.

use super::prelude::*;
use super::shared::percent;
use crate::diagnose::memory::neighbour_overflows;
use crate::model::NeighbourTable;

pub static FINDING: Definition = Definition {
    rank: Rank::Kernel,
    ownership: Ownership::ThisNodes,
    checks: &[Check::Service],
    explains: &[&node_isolated::FINDING],
    reads: &[Source::NeighbourTables, Source::RecentPast],
    raise,
    ..Definition::named("neighbour-table-full")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |table: &NeighbourTable| {
        let overflowing = view.is_rising(&neighbour_overflows(table.family));
        let links = [Hop::Uplink, Hop::Bridge].into_iter().filter(|_| overflowing);
        // Each sender needs an entry for its next hop, even on loopback.
        let senders = [Hop::Host, Hop::Pod].into_iter().filter(|_| overflowing);
        let state = if overflowing { "overflowing, so packets to new neighbours are dropped" } else { "nearly full" };
        let counted = table.entries.saturating_sub(table.exempt);
        (overflowing || percent(counted, table.limit) >= 90).then(|| {
            Suspicion::critical_if(
                overflowing,
                in_family(table.family, |ip| format!("The {ip} neighbour table is {state}.")),
            )
            .family(table.family)
            .fact(format!(
                "the {} table holds {} entries, and gc_thresh3 is {}",
                table.family, table.entries, table.limit
            ))
            .facts((table.exempt > 0).then(|| format!("{} of them are permanent, and do not count", table.exempt)))
            .facts(overflowing.then(|| format!("table_fulls is rising, now {}", table.table_fulls)))
            .next_steps([
                step("Count the neighbours.").command("ip neighbour | wc -l"),
                step("If the node needs that many, raise the limit.").command(format!(
                    "sysctl -w net.{}.neigh.default.gc_thresh3={}",
                    table.family.label(),
                    table.limit.saturating_mul(2)
                )),
                step("Raise gc_thresh2 with it."),
            ])
            .suspects(links.map(|hop| hop.has(Effect::DropsAtTimes, table.family)))
            .extends_to(senders.map(|hop| hop.has(Effect::DropsAtTimes, table.family)))
            .hides_if(overflowing)
        })
    };
    view.host.neighbour_tables.items().iter().filter_map(suspicion).collect()
}
