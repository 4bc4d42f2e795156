//! Kernel tables that drop packets when they fill.

use crate::diagnose::case::Case;
use crate::diagnose::memory::{CONNTRACK_DROPS, neighbour_overflows};
use crate::diagnose::rule::{FAMILIES, Rule, Suspicion};
use crate::diagnose::selection::Probes;
use crate::model::{Check, NeighbourTable};

pub static CONNTRACK_FULL: Rule = Rule {
    id: "conntrack-full",
    checks: &[Check::Service],
    explains: &["node-isolated"],
    suspect: conntrack_full,
    ..Rule::USUAL
};

fn percent(part: u64, whole: u64) -> u64 {
    part.saturating_mul(100).checked_div(whole).unwrap_or(0)
}

fn conntrack_full<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let Some(table) = case.host.conntrack.get() else { return Vec::new() };
    let full = percent(table.entries, table.limit);
    if full < 80 {
        return Vec::new();
    }
    let losing = case.probes.losing();
    let counted = case.is_rising(CONNTRACK_DROPS);
    // Many kernels lack the drop counters; a table at its limit beside lost probes tells the same.
    let dropping = counted || (full >= 99 && case.hurts(&losing));
    let summary = if dropping {
        "The connection tracking table is full, and new connections are being dropped.".to_owned()
    } else {
        format!("The connection tracking table is {full}% full; at 100% new connections are dropped.")
    };
    let lost = if dropping { losing } else { Probes::default() };
    let suspicion = Suspicion::critical_if(dropping, summary)
        .fact(format!("conntrack holds {} of {} entries", table.entries, table.limit))
        .facts(table.dropped.filter(|_| counted).map(|dropped| format!("its drop counters are rising, now {dropped}")))
        .facts(case.quote(&lost))
        .next_step("conntrack -L | awk '{print $5}' | sort | uniq -c | sort -rn | head shows the heaviest clients; stop them, or raise net.netfilter.nf_conntrack_max")
        .covers(lost)
        .hides_if(dropping);
    vec![suspicion]
}

pub static NEIGHBOUR_TABLE_FULL: Rule = Rule {
    id: "neighbour-table-full",
    checks: &[Check::Service],
    explains: &["node-isolated"],
    suspect: neighbour_table_full,
    ..Rule::USUAL
};

fn neighbour_table_full<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |table: &NeighbourTable| {
        let overflowing = case.is_rising(&neighbour_overflows(table.family));
        let lost = if overflowing { case.path_failures(table.family) } else { Probes::default() };
        let state = if overflowing { "overflowing, so packets to new neighbours are dropped" } else { "nearly full" };
        (overflowing || percent(table.entries, table.limit) >= 90).then(|| {
            Suspicion::critical_if(overflowing, format!("The {FAMILIES} neighbour table is {state}."))
                .family(table.family)
                .fact(format!(
                    "the {} table holds {} entries, and gc_thresh3 is {}",
                    table.family, table.entries, table.limit
                ))
                .facts(overflowing.then(|| format!("table_fulls is rising, now {}", table.table_fulls)))
                .facts(case.quote(&lost))
                .next_step(format!(
                    "sysctl -w net.{}.neigh.default.gc_thresh3={}, and raise gc_thresh2 with it",
                    table.family.label(),
                    table.limit.saturating_mul(2)
                ))
                .covers(lost)
                .hides_if(overflowing)
        })
    };
    case.host.neighbour_tables.items().iter().filter_map(suspicion).collect()
}
