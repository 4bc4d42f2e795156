//! A lasting share of DNS queries is lost or slow.

use super::prelude::*;
use super::shared::dns::dns_pods;
use crate::diagnose::loss::{self, LOSS_WINDOW, Leak, Loss};
use crate::diagnose::memory::CONNTRACK_INSERT_FAILURES;
use crate::model::{DNS_PORT, Onset};

pub static FINDING: Definition = Definition {
    rank: Rank::Loss,
    checks: &[Check::Dns],
    is_rate: true,
    traced: Some(SummaryEdit::Added),
    raise,
    extent: Extent::Partial,
    ..Definition::named("dns-lossy")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |family: Family| {
        let asked = view.probes.family(family).of(&[DnsNameserver, DnsService]).over(Protocol::Udp);
        let probes = asked.filter(ProbeResult::has_suffered);
        let is_known = |onset: &&Onset| onset.id == FINDING.id && onset.family == Some(family) && onset.stage.is_open();
        let known = view.history.onsets.iter().find(is_known);
        let loss = match known {
            Some(_) => Loss::continuing(&probes, view.uptime)?,
            None => Loss::lasting(&probes, view.uptime)?,
        };
        let place = if loss.lost > loss.slow { locate(view, &probes, &loss)? } else { Place::default() };
        let races = view
            .host
            .conntrack
            .get()
            .and_then(|table| table.insert_failed)
            .filter(|_| view.is_rising(CONNTRACK_INSERT_FAILURES));
        let steps = match (races, place.node) {
            (Some(_), _) => [
                step("On the node, confirm that insert_failed rises.").command("conntrack -S"),
                step(match view.node_nameservers().next() {
                    Some(_) => "Avoid this race with the resolver option single-request-reopen.",
                    None => "Avoid this race with NodeLocal DNSCache, or the resolver option single-request-reopen.",
                }),
            ],
            (None, Some(node)) => [
                steps::ask_node(node),
                step("If it is healthy, see whether the DNS pod there is overloaded.")
                    .command(format!("kubectl top pods {}", dns_pods(view))),
            ],
            (None, None) => [
                step("See whether the DNS pods are overloaded.")
                    .command(format!("kubectl top pods {}", dns_pods(view))),
                step("On the node, look for drops.").command("ip -s link; conntrack -S"),
            ],
        };
        let at = place.node.map(|node| format!(", on the way to the replica on {node} or in it")).unwrap_or_default();
        let is_critical = loss::loses_dns_or_api(view, &asked) || loss::stays_critical(known, &loss);
        let suspicion = Suspicion::critical_if(
            is_critical,
            format!("About {}% of this node's DNS queries are lost or slow{at}.", loss.percent()),
        )
        .family(family)
        .fact(Fact::Probe(format!(
            "of {} queries to {} in the last {}, {} failed and {} were slow",
            loss.sent,
            list(probes.addresses(), 2),
            span(loss.over),
            loss.lost,
            loss.slow
        )))
        .facts(races.map(|failures| format!("conntrack's insert_failed is rising, now {failures}")))
        .facts(super::shared::overlay::checksum_doubt(view, &probes))
        .next_steps(steps)
        .facts(place.facts)
        .shown_by(probes)
        .suspects(place.breaks)
        .extends_to([Hop::Pod, Hop::Host].map(|hop| hop.has(Effect::DropsSome, Flows::from(family).on_port(DNS_PORT))));
        Some(suspicion)
    };
    Family::ALL.into_iter().filter_map(suspicion).collect()
}

/// Where the queries are lost, as far as the counts tell.
#[derive(Default)]
struct Place<'a> {
    breaks: Vec<Break>,
    /// That of the one replica that loses them.
    node: Option<&'a str>,
    facts: Vec<Fact>,
}

/// `None` where other packets are lost with them, or may yet turn out to be. That is for `packet-loss` to say.
fn locate<'a>(view: &View<'a>, queries: &Probes<'a>, loss: &Loss) -> Option<Place<'a>> {
    let counted = view.probes.of(&[DnsNameserver, DnsService, DnsReplica, Peer, CanaryService]).over(Protocol::Udp);
    let counted = counted.filter(|probe| probe.id.family == queries.sole_family());
    let meets_queries = |leak: &&Leak| leak.probes.iter().any(|probe| queries.contains(probe));
    let loses_echoes = |leak: &Leak| loss::count_within(&leak.probes.of(&[Peer]), view.uptime, LOSS_WINDOW).lost > 1;
    let ranked = Leak::ranked(view, &counted);
    let Some(best) = ranked.iter().find(meets_queries) else { return Some(Place::default()) };
    let rivals = || best.rivals(&ranked).filter(meets_queries);
    if loses_echoes(best) || (loss.over < LOSS_WINDOW * 3 / 4 && rivals().any(loses_echoes)) {
        return None;
    }
    let replicas = counted.of(&[DnsReplica]);
    let behind = |leak: &Leak| replicas.filter(|probe| leak.probes.contains(probe));
    let (lossy, others) = (behind(best), replicas.without(&behind(best)));
    let is_one = lossy.nodes().len() == 1
        && others.iter().any(|other| other.id.node != lossy.first().and_then(|probe| probe.id.node.clone()))
        && rivals().all(|rival| behind(rival).nodes() == lossy.nodes());
    let tell = |probes: &Probes| {
        let count = loss::count_within(probes, view.uptime, LOSS_WINDOW);
        Fact::Probe(format!(
            "of {} queries straight to {}, {} failed",
            count.sent,
            list(probes.addresses(), 2),
            count.lost
        ))
    };
    Some(Place {
        breaks: [best].into_iter().chain(rivals()).flat_map(Leak::breaks).collect(),
        node: lossy.nodes().first().copied().filter(|_| is_one),
        facts: if is_one { vec![tell(&lossy), tell(&others)] } else { Vec::new() },
    })
}
