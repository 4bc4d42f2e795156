//! Cluster names resolve, and outside names do not.

use jiff::{SignedDuration, Timestamp};

use super::prelude::*;
use super::shared::dns::{dns_pods, may_be_overloaded, same_way};
use super::shared::node_cache::may_live_on_memory;
use super::shared::upstream::{
    keeps_being, lookups, only_some_replicas, read_corefile, read_dns_log, start_at_the_cache,
};
use crate::analysis::outside_names::{was_kept_waiting, witness};
use crate::model::Wait;

pub static FINDING: Definition = Definition {
    rank: Rank::Outside,
    scope: Scope::Cluster,
    checks: &[Check::Dns],
    explains: &[&target_failing::FINDING],
    shows_in_a_pod: true,
    raise,
    affects: Affects::OutsideNames,
    extent: Extent::Total,
    ..Definition::named("dns-upstream-failing")
};

/// When a closed site opens, cluster DNS remembers the failure for 5 s after the node's resolver has begun to answer.
const PAST_A_CACHED_FAILURE: Duration = Duration::from_secs(7);
/// A new node's resolv.conf is newer than the DNS pods without having changed.
const SETTING_UP: SignedDuration = SignedDuration::from_secs(10);

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let dead = dead_names(view);
    let made_up = lookups(view, &[DnsLookup]).filter(|probe| !may_live_on_memory(view, probe));
    let is_open = view.is_open(&FINDING);
    if !is_open && view.probes.of(&[DnsUpstream]).iter().any(|probe| may_be_overloaded(view, probe)) {
        return Vec::new();
    }
    let unresolved = made_up.filter(|probe| {
        keeps_being(view, probe, Wait::is_failure) || (is_open && probe.last_wait_is(Wait::is_failure))
    });
    let resolved = made_up.filter(ProbeResult::passed);
    // One replica resolves outside names, and another has yet to show whether it does.
    if !is_open && !resolved.nodes().is_empty() && view.history.awaited.iter().any(|id| id.kind == DnsLookup) {
        return Vec::new();
    }
    let named = dead.filter(|_| !view.settings.external_names.is_empty());
    let others_resolve = view.probes.of(&[DnsUpstream]).without(&dead).any_passed();
    let is_missed = |probe: &ProbeResult| probe.ever_passed || shows_a_fault(view, probe);

    let of_some_replicas = only_some_replicas(&made_up.filter(|probe| probe.last_wait_is(Wait::is_failure)), &resolved);
    let suspicion = if let Some(replicas) = of_some_replicas {
        let failing = unresolved.filter(|probe| probe.id.node.is_some());
        // Until that lasts, a whole burst through the Service may have met those replicas by chance.
        if failing.none() {
            return Vec::new();
        }
        let summary = format!("Outside names do not resolve through {replicas}, so a share of their lookups fail.");
        upstream(view, Suspicion::warning(summary), failing)
            .facts(view.quote(&resolved.filter(|probe| probe.id.node.is_some())).into_iter().take(1))
    } else if named.any() && (others_resolve || named.all(|probe| probe.reason() == Some(Reason::Nxdomain))) {
        only_these_names(view, named)
    } else if named.any() {
        upstream(view, Suspicion::critical(do_not_resolve(&named)), named)
    } else if dead.filter(is_missed).any() {
        let summary = match dead.ever_passed() {
            true => "Cluster names resolve, but outside names have stopped resolving.",
            false => "Cluster DNS resolves no outside name, though this node's own resolver does.",
        };
        let hold = (!dead.ever_passed()).then_some(PAST_A_CACHED_FAILURE);
        upstream(view, Suspicion::critical(summary), dead).hold(hold)
    } else {
        // The usual question is answered from a cache, or is one that this site's resolver never answered.
        let failing = unresolved.filter(|probe| is_missed(probe) && (is_open || was_kept_waiting(probe)));
        if failing.none() || resolved.any() {
            return Vec::new();
        }
        let summary = "Cluster names resolve, but outside names that no cache holds do not.";
        let named_ones_resolve = others_resolve && !view.settings.external_names.is_empty();
        upstream(view, Suspicion::critical_if(!named_ones_resolve, summary), failing)
    };
    vec![suspicion]
}

fn dead_names<'a>(view: &View<'a>) -> Probes<'a> {
    let cluster_names_resolve =
        |probe: &ProbeResult| same_way(view, probe).of(&[DnsService, DnsNameserver]).over(Protocol::Udp).any_passed();
    view.probes.of(&[DnsUpstream]).dead().filter(|it| cluster_names_resolve(it) && !may_live_on_memory(view, it))
}

/// For a question that cluster DNS has never answered. It says no at once where it is not meant to forward.
fn shows_a_fault(view: &View, probe: &ProbeResult) -> bool {
    let resolvers = view.probes.of(&[NodeResolver]);
    let turns_pods_away = resolvers.from(Vantage::Pod).because(&[Reason::DnsRefused]).any();
    witness(view, probe).is_some()
        && (was_kept_waiting(probe) || turns_pods_away || resolver_change(view).is_some() || view.is_open(&FINDING))
}

/// Where the node could resolve outside names and cluster DNS declines to, which may or may not be meant.
pub(crate) fn note(view: &View) -> Option<String> {
    let is_declined =
        |probe: &ProbeResult| !probe.ever_passed && witness(view, probe).is_some() && !shows_a_fault(view, probe);
    (view.settings.external_names.is_empty() && dead_names(view).all(is_declined)).then(|| {
        "cluster DNS turns outside names down at once, as one with no forward does, though the node's resolver answers; \
         if pods need them, set `dns.externalNames`"
            .to_owned()
    })
}

fn do_not_resolve(names: &Probes) -> String {
    let names: BTreeSet<&Name> = names.iter().map(|probe| &probe.id.name).collect();
    let verb = if names.len() == 1 { "does" } else { "do" };
    format!("Cluster names resolve, but {} {verb} not.", list(names, 3))
}

fn only_these_names<'a>(view: &View<'a>, names: Probes<'a>) -> Suspicion<'a> {
    let name = names.first().map(|probe| shell_word(&probe.id.name)).unwrap_or_default();
    Suspicion::critical(do_not_resolve(&names))
        .facts(view.quote(&names))
        .fact("the upstream answers, so the fault lies with that name or its zone")
        .next_steps([
            step("On the node, ask for the name.").command(format!("dig {name}")),
            step("Correct its record, or take it out of dns.externalNames if it is gone on purpose."),
        ])
        .shown_by(names)
        .suspects([Hop::Upstream.spoils(Flows::ALL)])
}

fn upstream<'a>(view: &View<'a>, suspicion: Suspicion<'a>, failing: Probes<'a>) -> Suspicion<'a> {
    let answers = failing.iter().find_map(|probe| witness(view, probe)).and_then(ProbeResult::ip);
    let resolvers = view.probes.of(&[NodeResolver]).from(Vantage::Host);
    let own_resolver = match (answers, view.host.node_resolver.why_unknown()) {
        (Some(ip), _) => Some(format!("this node's own resolver {ip} answers")),
        (_, Some(why)) => Some(format!("this node's own resolver is unknown: {why}")),
        _ => resolvers
            .all_dead()
            .then(|| format!("this node's own resolver {} fails too", list(resolvers.addresses(), 3))),
    };
    let change = resolver_change(view);
    let renew = change.as_ref().filter(|_| answers.is_some()).map(|_| {
        step("If the log names the old resolver, list the DNS pods and replace the older ones, one at a time.")
            .command(format!("kubectl get pods {} -o wide", dns_pods(view)))
    });
    let behind_the_stub = answers
        .filter(IpAddr::is_loopback)
        .map(|_| step("On the node, compare that with the servers behind its stub.").command("resolvectl dns"));
    let steps = start_at_the_cache(view, [read_dns_log(view), read_corefile(view)]);
    suspicion
        .facts(view.quote(&failing))
        .facts(own_resolver)
        .facts(change)
        .next_steps(steps.into_iter().chain(behind_the_stub).chain(renew))
        .shown_by(failing)
        .suspects([Hop::Upstream.spoils(Flows::ALL)])
}

/// Says so if the node's resolver changed after some DNS pod had taken its copy of the file.
fn resolver_change(view: &View) -> Option<String> {
    let resolver = view.host.node_resolver.get()?;
    // The file of a stub stays the same when the servers behind it change.
    resolver.nameservers.iter().find(|ip| !ip.is_loopback())?;
    let now = list(&resolver.nameservers, 3);
    let before = view.history.dns_worked_with.as_ref().filter(|servers| **servers != resolver.nameservers);
    let before = before.map(|servers| format!("from {} ", list(servers, 3)));
    let Some(pods) = view.cluster.dns_pods.get() else {
        return Some(format!(
            "this node's resolver has changed {}to {now}, and a DNS pod keeps the one that it started with",
            before?
        ));
    };
    let joined = view.own_node().and_then(|node| node.created).unwrap_or(Timestamp::MIN);
    let written = resolver.written.filter(|written| written.duration_since(joined) > SETTING_UP)?;
    let endpoints = view.dns_service()?.endpoints.items();
    let serves = |pod: &Pod| endpoints.iter().any(|replica| replica.ready && pod.addresses.contains(&replica.address));
    let is_older = |pod: &&Pod| serves(pod) && !pod.own_nameservers && pod.created.is_some_and(|made| made < written);
    let older = Some(pods.iter().filter(is_older).count()).filter(|older| *older > 0)?;
    Some(format!(
        "this node's resolver changed {}to {now} at {written:.0}, after {} started; a pod keeps the one that it started with",
        before.unwrap_or_default(),
        count(older, "DNS replica", "DNS replicas")
    ))
}
