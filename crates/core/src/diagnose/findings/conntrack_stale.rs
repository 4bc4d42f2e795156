//! Old conntrack entries send UDP traffic to a pod that has gone. Probes, with their fresh ports, never feel it.

use super::prelude::*;
use super::shared::holder;
use crate::model::{StaleEntry, WatchedEntry};

pub static FINDING: Definition = Definition {
    rank: Rank::SomeWorkloads,
    checks: &[Check::Service],
    // Two censuses have shown it already.
    hold: Duration::ZERO,
    reads: &[Source::Census],
    raise,
    affects: Affects::Services,
    ..Definition::named("conntrack-stale")
};

/// An entry that no packet has renewed for this long is only waiting to expire, until its client's pace is known.
const IDLE_SECONDS: u64 = 35;
const LEAST_IDLE_SECONDS: u64 = 14;
const MOST_SHOWN: usize = 3;

fn is_in_use(watched: &WatchedEntry) -> bool {
    let idle =
        watched.longest_pause.map_or(IDLE_SECONDS, |pause| pause.saturating_add(pause / 2).max(LEAST_IDLE_SECONDS));
    watched.used.is_some_and(|used| watched.seen.since(used).as_secs() < idle)
}

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    // Only the platform's Services are subjects, since a subject is shown to everyone.
    let mut groups: BTreeMap<(Family, Option<&str>), Vec<StaleEntry>> = BTreeMap::new();
    let watched = view.inspection.iter().flat_map(|seen| &seen.stale_entries);
    for entry in watched.filter(|watched| is_in_use(watched)).map(|watched| watched.entry) {
        let ip = entry.service.ip();
        let service = view.watched_services().find(|service| service.addresses.contains(&ip));
        // Where new flows fail too, the rules are at fault.
        if view.probes.to(ip).losing().none() {
            groups.entry((Family::of(ip), service.map(|service| &*service.name))).or_default().push(entry);
        }
    }
    groups.into_iter().map(|((family, service), entries)| suspicion(view, service, &entries).family(family)).collect()
}

fn suspicion<'a>(view: &View, service: Option<&str>, entries: &[StaleEntry]) -> Suspicion<'a> {
    let what = service.map_or("to a pod".into(), |name| format!("{name}'s traffic to an endpoint"));
    let summary = format!("Clients that keep their UDP socket still send {what} that has gone; new sockets work.");
    let in_use = count(entries.len(), "such conntrack entry is", "such conntrack entries are");
    let shown = entries.iter().filter(|entry| !entry.client.ip().is_unspecified());
    let is_hidden = shown.clone().count() < entries.len();
    let suspicion = Suspicion::warning(summary)
        .subject(service.unwrap_or_default())
        .facts(shown.take(MOST_SHOWN).map(|entry| describe(view, entry)))
        .fact(format!("at least {in_use} in use"))
        .facts(is_hidden.then_some("their clients are shown only on the node"));
    let ways: BTreeSet<(IpAddr, IpAddr)> = entries.iter().map(|entry| (entry.service.ip(), entry.endpoint)).collect();
    if ways.iter().any(|(front, _)| front.is_unspecified()) {
        let ask = step("The flows are tenants', and are shown only on the node. Ask there.");
        return suspicion.next_steps([ask.command("nodenet check")]);
    }
    let commands = |verb: &str| {
        let command = |(front, gone): &_| format!("conntrack {verb} -p udp --orig-dst {front} --reply-src {gone}");
        ways.iter().take(MOST_SHOWN).map(command).collect::<Vec<_>>().join("; ")
    };
    suspicion.next_steps([
        step("List the stale entries.").command(commands("-L")),
        step("Delete them, so that the clients' next packets reach a live endpoint.").command(commands("-D")),
    ])
}

fn describe(view: &View, entry: &StaleEntry) -> String {
    let StaleEntry { client, service: front, endpoint, .. } = *entry;
    let fronted = view.cluster.owners.fronts.iter().find(|fronted| fronted.front == front);
    let of = fronted.map(|fronted| format!(" (Service {})", fronted.service.name)).unwrap_or_default();
    let goes = match endpoint == front.ip() {
        true => "is not translated at all".into(),
        false => format!("still goes to {}", holder(view, endpoint)),
    };
    format!("what {} sends from port {} to {front}{of} {goes}", holder(view, client.ip()), client.port())
}
