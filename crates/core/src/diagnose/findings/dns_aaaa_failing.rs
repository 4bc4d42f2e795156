//! A queries are answered, and the AAAA queries that a C library sends beside them are not.

use super::prelude::*;
use super::shared::upstream::{keeps_being, lookups, only_some_replicas, read_corefile, read_dns_log};
use crate::diagnose::phrases::{self, round_trip};
use crate::model::{DNS_PORT, Reply, Wait};

pub static FINDING: Definition = Definition {
    rank: Rank::Outside,
    scope: Scope::Cluster,
    checks: &[Check::Dns],
    // The runs that raise it are its confirmation.
    hold: Duration::ZERO,
    explains: &[&target_failing::FINDING, &dns_search_failing::FINDING],
    shows_in_a_pod: true,
    raise,
    affects: Affects::OutsideNames,
    extent: Extent::Partial,
    ..Definition::named("dns-aaaa-failing")
};

/// An error that takes this long is cluster DNS giving up on its upstream.
const GAVE_UP: Duration = Duration::from_millis(1900);

fn lacks_aaaa(wait: &Wait) -> bool {
    wait.reply == Reply::OnlyA
}

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let all = lookups(view, &[DnsLookup, DnsKnownLookup]);
    let lacking = all.filter(|probe| probe.last_wait_is(lacks_aaaa));
    // Chance loses A queries as often.
    let is_sure = lacking.iter().any(|probe| keeps_being(view, probe, lacks_aaaa))
        && !all
            .filter(|probe| probe.ever_passed || lacking.contains(probe))
            .iter()
            .flat_map(|probe| &probe.waits)
            .any(Wait::is_failure);
    let Some(worst) = lacking.iter().max_by_key(|probe| (stalls(probe), probe.all_failed())) else { return Vec::new() };
    if !is_sure && !view.is_open(&FINDING) {
        return Vec::new();
    }
    let is_cluster_name = |probe: &ProbeResult| {
        view.probes.of(&[DnsService, DnsNameserver]).iter().any(|query| query.id.name == probe.id.name)
    };
    let in_the_cluster = lacking.filter(is_cluster_name).any();
    let sound = all.of(&[DnsLookup]).filter(|probe| !probe.waits.iter().any(lacks_aaaa));
    let replicas = only_some_replicas(&lacking, &sound);
    let only_ipv6 = !view.pod_families().contains(&Family::Ipv4);
    let (what, harm) = match worst.reason() {
        _ if stalls(worst) => ("get no answer", "lookups take 5 s or more with glibc, and fail with musl"),
        None => ("are answered late", "every lookup waits for them"),
        Some(_) if only_ipv6 => ("fail", "pods get no address that they can use"),
        Some(_) => ("fail", "lookups fail in pods that use musl, such as Alpine"),
    };
    let summary = format!(
        "AAAA queries{} {what}{}, so {harm}. A queries work.",
        if in_the_cluster { "" } else { " for outside names" },
        replicas.as_ref().map(|replicas| format!(" through {replicas}")).unwrap_or_default(),
    );
    let is_outage = stalls(worst) || (only_ipv6 && worst.all_failed());

    let own_resolver = view.probes.of(&[NodeLookup]).first().filter(|_| lacking.of(&[DnsLookup]).any());
    let place = match own_resolver.and_then(|probe| Some((probe.ip()?, probe))) {
        _ if in_the_cluster => {
            Some("cluster names suffer too, so the fault is in cluster DNS or on the way to it".into())
        }
        Some((ip, probe)) if probe.last_wait_is(lacks_aaaa) => Some(format!(
            "this node's own resolver {ip} does the same to the host, so the fault is outside the cluster"
        )),
        Some((ip, probe)) if probe.passed() => Some(format!("this node's own resolver {ip} answers both to the host")),
        _ => None,
    };
    let name = shell_word(&worst.id.name);
    let on_port_53 = Hop::Pod.has(Effect::Delays, Flows::ALL.on_port(DNS_PORT));
    let suspicion = Suspicion::critical_if(is_outage && replicas.is_none(), summary)
        .facts(lacking.iter().take(3).filter_map(evidence))
        .facts(place)
        .fact("C libraries ask for both at once and wait for both, also where pods have no IPv6")
        .next_steps([
            step("On the node, ask for both types, and compare the status and the time.")
                .command(format!("dig +tries=1 {name} A {name} AAAA")),
            read_dns_log(view),
            read_corefile(view),
            step("Have the resolver, and any firewall before it, answer AAAA queries. An empty success will do."),
        ])
        .shown_by(lacking)
        .extends_to([Hop::Upstream.spoils(Flows::ALL)].into_iter().chain(in_the_cluster.then_some(on_port_53)));
    vec![suspicion]
}

/// CoreDNS repeats a failure at once for some seconds, so an earlier run may tell better than the last.
fn stalls(probe: &ProbeResult) -> bool {
    let gave_up = |wait: &Wait| lacks_aaaa(wait) && wait.time() >= GAVE_UP;
    probe.reason() == Some(Reason::Timeout) || (probe.all_failed() && probe.waits.iter().any(gave_up))
}

fn evidence(probe: &ProbeResult) -> Option<Fact> {
    let aaaa = match &probe.failure {
        Some(failure) => phrases::failure(&crate::model::Failure { detail: Default::default(), ..failure.clone() }),
        None => format!("takes {}", round_trip(probe.micros?)),
    };
    let server = probe.id.node.as_ref().map(|node| format!(" (DNS replica on {node})")).unwrap_or_default();
    Some(Fact::Probe(format!("{} at {}{server}: A is answered, AAAA {aaaa}", probe.id.name, probe.ip()?)))
}
