//! The series that restate a report.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::Timestamp;
use nodenet_core::model::{Family, Pool, ProbeKind, Report, Status};
use strum::IntoEnumIterator;

use super::probe_labels::ProbeLabels;
use super::scrape::Scrape;

/// A dual-stack node with Docker has four.
const MOST_POOLS: usize = 8;

pub fn verdict(scrape: &Scrape, report: &Report, last_round: Option<Timestamp>) {
    let serving = matches!(report.verdict, Status::Healthy | Status::Degraded);
    scrape.gauge("nodenet_healthy", "1 while /healthz answers 200.", []).set([], serving);
    let build = scrape.gauge("nodenet_build_info", "Always 1.", ["version"]);
    build.set([env!("CARGO_PKG_VERSION")], 1);
    if let Some(time) = last_round {
        let round = scrape.gauge("nodenet_last_round_timestamp_seconds", "When the last round ended.", []);
        round.set([], time.as_second());
    }
    let checks = scrape.gauge("nodenet_check_status", "1 for a check's current status.", ["check", "status"]);
    for (check, current) in &report.checks {
        for status in Status::iter() {
            checks.set([check.into(), status.into()], status == *current);
        }
    }
}

/// Makes at most `room` series. Every cause gets its worst finding in, and then critical ones go before warnings.
pub fn findings(scrape: &Scrape, report: &Report, room: usize) {
    let labels = ["id", "level", "scope", "family", "subject"];
    let active = scrape.gauge("nodenet_finding", "1 while a finding is active.", labels);
    let since = scrape.gauge("nodenet_finding_since_timestamp_seconds", "When a finding began.", labels);
    let mut seen = BTreeMap::new();
    let mut ranked = Vec::new();
    for finding in &report.findings {
        let rank = seen.entry(&finding.id).and_modify(|rank| *rank += 1).or_insert(0);
        ranked.push((*rank, finding));
    }
    ranked.sort_by_key(|(rank, finding)| (*rank > 0, finding.severity, *rank));
    for (_, finding) in ranked.into_iter().take(room / 2) {
        let values = [&*finding.id, finding.severity.into(), finding.scope.into(), &finding.family, &finding.subject];
        active.set(values, 1);
        since.set(values, finding.since.as_second());
    }
}

pub fn probes(scrape: &Scrape, report: &Report) {
    let help = "1 when every try of the latest run passed, at every address asked.";
    let success = scrape.gauge("nodenet_probe_success", help, ["probe", "vantage", "family", "protocol"]);
    success.set_all_passed(report.probes.iter().filter(|probe| !probe.informational).filter_map(|probe| {
        let labels = ProbeLabels::of(probe.probe, probe.vantage, probe.family, probe.protocol)?;
        Some((labels.values(), probe.failed == 0))
    }));
}

pub fn outside_lookup(scrape: &Scrape, report: &Report) {
    let help = "How long the latest lookup of a made-up outside name took, A and AAAA together, if it passed.";
    let duration = scrape.gauge("nodenet_dns_outside_lookup_seconds", help, []);
    let lookups = report.probes.iter().filter(|probe| probe.probe == ProbeKind::DnsLookup);
    if let Some(seconds) = lookups.filter_map(|probe| probe.seconds).reduce(f64::max) {
        duration.set_fraction([], seconds);
    }
}

/// Makes at most `room` series, those of failures first.
pub fn targets(scrape: &Scrape, report: &Report, room: usize) {
    let help = "1 when every try of a configured target's latest run passed.";
    let success = scrape.gauge("nodenet_target_success", help, ["target", "family"]);
    let mut targets: Vec<_> = report.probes.iter().filter(|probe| probe.probe == ProbeKind::Target).collect();
    targets.sort_by_key(|probe| probe.failed == 0);
    let kept = targets.into_iter().take(room);
    success.set_all_passed(
        kept.map(|probe| ([&*probe.target, probe.family.map_or("", Family::label)], probe.failed == 0)),
    );
}

/// Makes at most `room` series.
pub fn target_durations(scrape: &Scrape, report: &Report, room: usize) {
    let help = "How long a configured target took in its latest run, in the slower family of those that passed.";
    let duration = scrape.gauge("nodenet_target_duration_seconds", help, ["target"]);
    let mut slowest = BTreeMap::new();
    for probe in report.probes.iter().filter(|probe| probe.probe == ProbeKind::Target) {
        if let Some(seconds) = probe.seconds {
            slowest.entry(&probe.target).and_modify(|known: &mut f64| *known = known.max(seconds)).or_insert(seconds);
        }
    }
    slowest.into_iter().take(room).for_each(|(target, seconds)| duration.set_fraction([target], seconds));
}

/// Those with the worst findings, and then the fullest.
fn worst_pools(report: &Report) -> Vec<&Pool> {
    let mut pools: Vec<&Pool> = report.pools.iter().collect();
    pools.sort_by_cached_key(|pool| {
        let finding = report.findings.iter().position(|finding| finding.subject == pool.cidr);
        let per_mille = pool.used.zip(pool.capacity).map(|(used, all)| used.saturating_mul(1000) / all.max(1));
        (finding.unwrap_or(usize::MAX), !pool.limit.is_fixed(), Reverse(per_mille))
    });
    pools.truncate(MOST_POOLS);
    pools
}

pub fn pools(scrape: &Scrape, report: &Report) {
    let pools = worst_pools(report);
    let gauge = |name, help, figure: fn(&Pool) -> Option<u64>| {
        let gauge = scrape.gauge(name, help, ["family", "cidr"]);
        for pool in &pools {
            if let Some(addresses) = figure(pool) {
                gauge.set([pool.family.label(), &pool.cidr], i64::try_from(addresses).unwrap_or(i64::MAX));
            }
        }
    };
    let help = "1 for a pool that does no harm by being full.";
    let may_fill = scrape.gauge("nodenet_pool_may_fill", help, ["family", "cidr", "limit"]);
    for pool in pools.iter().filter(|pool| !pool.limit.is_fixed()) {
        may_fill.set([pool.family.label(), &pool.cidr, pool.limit.into()], 1);
    }
    gauge("nodenet_pool_capacity_addresses", "Addresses that a pool can give out.", |pool| pool.capacity);
    gauge("nodenet_pool_used_addresses", "Addresses given out, the leaked ones included.", |pool| pool.used);
    gauge("nodenet_pool_leaked_addresses", "Addresses given out that no pod holds.", |pool| pool.leaked);
}

pub fn families(scrape: &Scrape, report: &Report) {
    let expected = scrape.gauge("nodenet_family_expected", "1 when the cluster declares a family.", ["family"]);
    let present = scrape.gauge("nodenet_family_present", "1 when a layer has a family.", ["family", "layer"]);
    for family in &report.families {
        if let Some(declared) = family.expected {
            expected.set([family.family.label()], declared);
        }
        for (layer, has) in &family.present {
            present.set([family.family.label(), layer.into()], *has);
        }
    }
}
