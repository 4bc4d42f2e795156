//! The probes as a table: what was asked, by where from and in which family. What fails comes first.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};
use nodenet_core::model::{Family, ProbeKind, ProbeReport, Report, Severity, Status, Vantage};

use super::{labels, seconds_since, state};
use crate::{plain, text};

/// Two rounds at the default interval. An older result is shown with its age.
const RECENT_SECONDS: u64 = 10;

/// Ordered worst first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Outcome {
    Failed,
    SomeLost,
    Slow,
    /// It passed, but before a critical finding began, so it says nothing of now.
    Outdated,
    /// It failed, as it does on some healthy clusters.
    Harmless,
    Passed,
}

struct Judged<'a> {
    probe: &'a ProbeReport,
    outcome: Outcome,
}

fn judge(probe: &ProbeReport, outage_age: Option<u64>) -> Judged<'_> {
    let outcome = match probe.failed {
        _ if probe.slow.is_some() => Outcome::Slow,
        0 if outage_age.is_some_and(|age| probe.age_seconds > age) => Outcome::Outdated,
        0 => Outcome::Passed,
        _ if probe.informational => Outcome::Harmless,
        failed if failed < probe.sent => Outcome::SomeLost,
        _ => Outcome::Failed,
    };
    Judged { probe, outcome }
}

pub fn render(report: &Report) -> Markup {
    let outages = report.findings.iter().filter(|finding| finding.severity == Severity::Critical);
    let outage_age = outages.map(|finding| seconds_since(report, finding.since)).min();
    let column = |probe: &ProbeReport| (probe.vantage, probe.family);
    let columns: BTreeSet<_> = report.probes.iter().map(column).collect();
    let mut rows: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for probe in &report.probes {
        rows.entry((probe.probe, subject(probe))).or_default().push(judge(probe, outage_age));
    }
    let mut rows: Vec<_> = rows.into_iter().collect();
    rows.sort_by_key(|(_, probes)| probes.iter().map(|judged| judged.outcome).min());
    html! {
        section #probes {
            h2 { "Probes" }
            @if rows.is_empty() { p.quiet { "Nothing was probed." } } @else {
                table {
                    tr.headings {
                        th scope="col" { "What was tried" }
                        @for (vantage, family) in &columns { th scope="col" { (heading(*vantage, *family)) } }
                    }
                    @for ((kind, subject), probes) in &rows {
                        tr {
                            th scope="row" { (kind.traits().title) " " span.quiet { (plain(subject)) } }
                            @for wanted in &columns {
                                @let own: Vec<_> = probes.iter().filter(|judged| column(judged.probe) == *wanted).collect();
                                @let worst = own.iter().map(|judged| judged.outcome as u8).min().unwrap_or_default();
                                // On a phone the cells are stacked, each with its heading, in this order.
                                td data-from=(heading(wanted.0, wanted.1)) style={ "order:" (worst) } { (cell(&own)) }
                            }
                        }
                    }
                }
                p.quiet { "✓ passed · ▲ slow, or some tries lost · ✕ failed · ? not tried since the fault began · – failed, which is no fault by itself" }
            }
        }
    }
}

fn heading(vantage: Vantage, family: Option<Family>) -> String {
    let from = if vantage == Vantage::Pod { "From a pod" } else { "From the node" };
    family.map_or(from.into(), |family| format!("{from}, {family}"))
}

/// What one row is about. Addresses differ by family, so they go in the cells.
fn subject(probe: &ProbeReport) -> &str {
    match probe.probe {
        ProbeKind::Target | ProbeKind::TargetEndpoint => &probe.target,
        _ => probe.node.as_deref().unwrap_or_default(),
    }
}

fn cell(probes: &[&Judged]) -> Markup {
    let mut by_target: BTreeMap<_, Vec<&Judged>> = BTreeMap::new();
    for judged in probes {
        by_target.entry(&judged.probe.target).or_default().push(judged);
    }
    html! {
        @for (target, probes) in by_target {
            div {
                @for judged in &probes { (result(judged)) " " }
                @if probes.iter().any(|judged| subject(judged.probe) != target) { code.address { (plain(target)) } }
            }
        }
    }
}

fn result(Judged { probe, outcome }: &Judged) -> Markup {
    let (protocol, age) = (probe.protocol.to_string().to_uppercase(), labels::age(probe.age_seconds));
    let status = match outcome {
        Outcome::Outdated => return state(Status::Unknown, &format!("{protocol} passed {age}, before the fault")),
        Outcome::Failed => Status::Failing,
        Outcome::SomeLost | Outcome::Slow => Status::Degraded,
        Outcome::Harmless => Status::NotApplicable,
        Outcome::Passed => Status::Healthy,
    };
    let age = if probe.age_seconds > RECENT_SECONDS { format!(", {age}") } else { String::new() };
    state(status, &format!("{protocol} {}{age}", text::probe_outcome(probe)))
}

#[cfg(test)]
mod tests {
    use nodenet_core::model::SlowReport;
    use nodenet_sim::samples;

    use super::*;

    #[test]
    fn an_old_pass_has_its_age_and_no_tick_if_an_outage_has_begun_since() {
        let old = ProbeReport { age_seconds: 40, ..samples::probe(ProbeKind::ApiService, Vantage::Pod, 0) };
        let shown = |mut report: Report| {
            report.probes.push(old.clone());
            render(&report).into_string()
        };
        assert!(shown(samples::healthy()).contains("✓ UDP 0.4 ms, 40s ago"));
        let failing = shown(samples::failing());
        assert!(failing.contains("? UDP passed 40s ago, before the fault") && failing.contains("✓ UDP 0.4 ms<"));
    }

    #[test]
    fn a_slow_probe_has_no_tick_and_gives_its_usual_time() {
        let mut report = samples::healthy();
        let slow = Some(SlowReport { seconds: 0.3, usual_seconds: Some(0.0002) });
        report.probes.push(ProbeReport { slow, ..samples::probe(ProbeKind::Peer, Vantage::Pod, 0) });
        let page = render(&report).into_string();
        assert!(page.find("▲ UDP 300 ms, was 0.2 ms").unwrap() < page.find("✓ UDP").unwrap());
    }

    #[test]
    fn a_row_that_fails_comes_before_those_that_pass() {
        let mut report = samples::healthy();
        report.probes.push(samples::probe(ProbeKind::Peer, Vantage::Pod, 8));
        let page = render(&report).into_string();
        assert!(page.find("✕ UDP").unwrap() < page.find("✓ UDP").unwrap());
    }
}
