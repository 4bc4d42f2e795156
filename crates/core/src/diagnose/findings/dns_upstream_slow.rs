//! Cluster DNS is quick with cluster names, and waits long for its upstream.

use super::prelude::*;
use super::shared::samples::is_with_most_peers;
use super::shared::upstream::{keeps_being, lookups, only_some_replicas, read_corefile, start_at_the_cache};
use crate::analysis::outside_names::{SLOW_UPSTREAM, slow_runs};
use crate::diagnose::phrases::round_trip;

pub static FINDING: Definition = Definition {
    rank: Rank::Outside,
    scope: Scope::Cluster,
    checks: &[Check::Dns],
    is_rate: true,
    explained_by: &[&dns_upstream_failing::FINDING, &dns_overloaded::FINDING],
    shows_in_a_pod: true,
    raise,
    affects: Affects::OutsideNames,
    extent: Extent::Delay,
    ..Definition::named("dns-upstream-slow")
};

/// With this long since the last slow lookup, it is over.
const CALM: Duration = Duration::from_secs(17);

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let all = lookups(view, &[DnsLookup]);
    let is_open = view.is_open(&FINDING);
    let slow = all.filter(|probe| {
        let runs = slow_runs(view, probe);
        keeps_being(view, probe, |wait| runs.contains(&wait))
            || (is_open && runs.last().is_some_and(|last| view.age(last.at) <= CALM))
    });
    let mut times: Vec<u64> = slow.iter().flat_map(|probe| slow_runs(view, probe)).map(|wait| wait.millis).collect();
    times.sort_unstable();
    // A slow link out of this node delays its own replica's queries too.
    let Some(usual) =
        times.get(times.len() / 2).filter(|_| !is_with_most_peers(&view.probes.slow(), &view.probes.of(&[Peer])))
    else {
        return Vec::new();
    };
    let usual = round_trip(usual * 1000);
    let quick = all.without(&slow).filter(|probe| probe.passed() && slow_runs(view, probe).is_empty());
    let through = only_some_replicas(&slow, &quick).map(|replicas| format!(" through {replicas}")).unwrap_or_default();
    let summary = format!("Outside names take about {usual}{through}: cluster DNS is quick, and its upstream is slow.");

    let cluster_name = view.probes.of(&[DnsService, DnsNameserver]).over(Protocol::Udp);
    let cluster_name = cluster_name.iter().filter_map(|probe| probe.micros).min().map(round_trip);
    let own_resolver = view.probes.of(&[NodeLookup]).first().and_then(|probe| {
        let (ip, micros) = (probe.ip()?, probe.micros?);
        let reading = match Duration::from_micros(micros) >= SLOW_UPSTREAM {
            true => "so the resolver or the way to it is slow",
            false => "so cluster DNS uses another one too, or takes another way",
        };
        Some(Fact::Probe(format!(
            "this node's own resolver {ip} takes {} from the host, {reading}",
            round_trip(micros)
        )))
    });
    let suspicion = Suspicion::warning(summary)
        .fact(Fact::Probe(format!(
            "{} for names that no cache holds took about {usual}",
            count(times.len(), "lookup", "lookups")
        )))
        .facts(cluster_name.map(|time| Fact::Probe(format!("a cluster name takes {time}"))))
        .facts(own_resolver)
        .fact("a pod pays that once for each of the node's search domains, and once more for the name itself")
        .next_steps(start_at_the_cache(
            view,
            [
                read_corefile(view),
                step("On the node, time each of them with a name that no cache holds.")
                    .command(steps::dig_made_up_name("invalid")),
                step("Repair or replace the slow one. More DNS replicas will not help."),
            ],
        ))
        .shown_by(slow)
        .extends_to([Hop::Upstream.has(Effect::Delays, Flows::ALL)]);
    vec![suspicion]
}
