//! The probes as a table: what was asked, by where from and in which family.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};

use super::state;
use crate::model::{ProbeKind, ProbeReport, Status};
use crate::sinks::{plain, text};

pub fn render(probes: &[ProbeReport]) -> Markup {
    let column = |probe: &ProbeReport| (probe.vantage, probe.family);
    let columns: BTreeSet<_> = probes.iter().map(column).collect();
    let mut rows: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for probe in probes {
        rows.entry((probe.probe, subject(probe))).or_default().push(probe);
    }
    html! {
        section #probes {
            h2 { "Probes" }
            @if probes.is_empty() { p.quiet { "Nothing was probed." } } @else {
                div.scroll { table {
                    caption.quiet { "✓ passed · ▲ some tries lost · ✕ failed · – failed, which is no fault by itself · empty: not probed" }
                    tr {
                        th scope="col" { "Target" }
                        @for (vantage, family) in &columns {
                            th scope="col" { "From " (vantage) @if let Some(family) = family { ", " (family) } }
                        }
                    }
                    @for ((kind, subject), probes) in &rows {
                        tr {
                            th scope="row" { (kind.traits().title) " " span.quiet { (plain(subject)) } }
                            @for wanted in &columns {
                                td { (cell(probes.iter().copied().filter(|probe| column(probe) == *wanted))) }
                            }
                        }
                    }
                } }
            }
        }
    }
}

/// What one row is about. Addresses differ by family, so they go in the cells.
fn subject(probe: &ProbeReport) -> &str {
    match probe.probe {
        ProbeKind::Target | ProbeKind::TargetEndpoint => &probe.target,
        _ => probe.node.as_deref().unwrap_or_default(),
    }
}

fn cell<'a>(probes: impl Iterator<Item = &'a ProbeReport>) -> Markup {
    let mut by_target: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for probe in probes {
        by_target.entry(&probe.target).or_default().push(probe);
    }
    html! {
        @for (target, probes) in by_target {
            @for probe in &probes {
                (state(status(probe), &format!("{} {}", probe.protocol, text::probe_outcome(probe)))) " "
            }
            @if probes.iter().any(|probe| subject(probe) != target) { code.address { (plain(target)) } }
        }
    }
}

fn status(probe: &ProbeReport) -> Status {
    match probe.failed {
        0 => Status::Healthy,
        _ if probe.informational => Status::NotApplicable,
        failed if failed < probe.sent => Status::Degraded,
        _ => Status::Failing,
    }
}
