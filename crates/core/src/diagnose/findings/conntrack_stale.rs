//! Old conntrack entries send a Service's UDP traffic to an endpoint that has gone. Probes, with their fresh ports,
//! never feel it.

use super::prelude::*;
use super::shared::holder;
use crate::model::StaleEntry;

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

/// An entry that no packet has renewed between two censuses this far apart is only waiting to expire.
const IDLE: Duration = Duration::from_secs(35);

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let watched = || view.inspection.iter().flat_map(|seen| &seen.stale_entries);
    let suspicion = |service: &Service, ip: IpAddr| {
        let in_use = watched().filter(|watched| watched.used.is_some_and(|used| watched.seen.since(used) < IDLE));
        let entries: Vec<StaleEntry> =
            in_use.map(|watched| watched.entry).filter(|entry| entry.service.ip() == ip).collect();
        // Where new flows fail too, the rules are at fault.
        if entries.is_empty() || view.probes.to(ip).losing().any() {
            return None;
        }
        let line = |entry: &StaleEntry| {
            let goes = if entry.endpoint == ip {
                "is not translated at all".into()
            } else {
                format!("still goes to {}", entry.endpoint)
            };
            let (client, port) = (holder(view, entry.client.ip()), entry.client.port());
            format!("what {client} sends from port {port} to {} {goes}", entry.service)
        };
        let gone: BTreeSet<IpAddr> = entries.iter().map(|entry| entry.endpoint).collect();
        let commands = |verb: &str| {
            let command = |endpoint: &IpAddr| format!("conntrack {verb} -p udp --orig-dst {ip} --reply-src {endpoint}");
            gone.iter().take(3).map(command).collect::<Vec<_>>().join("; ")
        };
        let summary = format!(
            "Clients that keep their UDP socket still send {}'s traffic to an endpoint that has gone; new sockets work.",
            service.name
        );
        let suspicion = Suspicion::warning(summary)
            .family(Family::of(ip))
            .subject(&service.name)
            .facts(entries.iter().take(3).map(line))
            .fact(format!(
                "at least {} in use",
                count(entries.len(), "such conntrack entry is", "such conntrack entries are")
            ))
            .next_steps([
                step("List the stale entries.").command(commands("-L")),
                step("Delete them, so that the clients' next packets reach a live endpoint.").command(commands("-D")),
            ]);
        Some(suspicion)
    };
    // The DNS Service may be among the targets too.
    let addresses: BTreeMap<IpAddr, &Service> =
        view.watched_services().flat_map(|service| service.addresses.iter().map(move |ip| (*ip, service))).collect();
    addresses.into_iter().filter_map(|(ip, service)| suspicion(service, ip)).collect()
}
