//! A lasting share of DNS queries is lost or slow.

use super::prelude::*;
use super::shared::dns::dns_pods;
use crate::diagnose::loss::{LOSS_WINDOW, Loss};
use crate::diagnose::memory::CONNTRACK_INSERT_FAILURES;
use crate::model::DNS_PORT;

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
        let probes = view
            .probes
            .family(family)
            .of(&[DnsNameserver, DnsService])
            .over(Protocol::Udp)
            .filter(|probe| !probe.recent.is_empty());
        let loss = Loss::lasting(&probes, view.uptime)?;
        // Loss between nodes may be the cause, and can take a little longer to count as lasting.
        let peer_losses =
            view.probes.of(&[Peer]).iter().flat_map(|probe| &probe.recent).filter(|run| run.failed > 0).count();
        if peer_losses > 1 && loss.over < LOSS_WINDOW * 3 / 4 {
            return None;
        }
        let races = view
            .host
            .conntrack
            .get()
            .and_then(|table| table.insert_failed)
            .filter(|_| view.is_rising(CONNTRACK_INSERT_FAILURES));
        let steps = match races {
            Some(_) => [
                step("On the node, confirm that insert_failed rises.").command("conntrack -S"),
                step("Avoid this race with NodeLocal DNSCache, or the resolver option single-request-reopen."),
            ],
            None => [
                step("See whether the DNS pods are overloaded.")
                    .command(format!("kubectl top pods {}", dns_pods(view))),
                step("On the node, look for drops.").command("ip -s link; conntrack -S"),
            ],
        };
        let suspicion =
            Suspicion::warning(format!("About {}% of this node's DNS queries are lost or slow.", loss.percent()))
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
                .shown_by(probes)
                .extends_to(
                    [Hop::Pod, Hop::Host].map(|hop| hop.has(Effect::DropsSome, Flows::from(family).on_port(DNS_PORT))),
                );
        Some(suspicion)
    };
    Family::ALL.into_iter().filter_map(suspicion).collect()
}
