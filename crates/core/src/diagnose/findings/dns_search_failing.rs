//! One of pods' search domains gives neither an address nor NXDOMAIN for a name that does not exist.

use super::prelude::*;
use super::shared::dns::PAST_THE_CACHE;
use super::shared::node_cache::may_live_on_memory;
use crate::diagnose::phrases;

pub static FINDING: Definition = Definition {
    rank: Rank::Outside,
    checks: &[Check::Dns],
    explained_by: &[&dns_upstream_failing::FINDING, &dns_domain_mismatch::FINDING],
    shows_in_a_pod: true,
    raise,
    affects: Affects::OutsideNames,
    extent: Extent::Partial,
    ..Definition::named("dns-search-failing")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let outside_names_resolve = view.probes.of(&[DnsUpstream]).any_passed();
    let suspicion = |probe: &'a ProbeResult| {
        let (domain, failure) = (&probe.id.name, probe.failure.as_ref()?);
        let is_empty = failure.reason == Reason::NoData;
        // Without an upstream every search domain fails, which is another fault or an air gap.
        if failure.reason == Reason::WrongAnswer || !(is_empty || outside_names_resolve) {
            return None;
        }
        let glibc = match failure.reason {
            Reason::Timeout => {
                "glibc waits 10s or more, skips the remaining search domains, and then tries the name as it is"
            }
            Reason::DnsRefused => "glibc skips the remaining search domains, and tries the name as it is",
            _ => "glibc goes on to the next search domain",
        };
        let reply = phrases::failure(failure);
        let suspicion = Suspicion::warning(format!(
            "The search domain {domain} does not say NXDOMAIN, so outside names do not resolve in pods that use musl, such as Alpine."
        ))
        .subject(domain)
        .fact(Fact::Probe(format!("a made-up name under {domain} {reply}")))
        .fact(format!("pods try example.org.{domain} before example.org; musl gives up there"))
        .fact(glibc)
        .next_steps([step("On the node, ask for a made-up name under that domain. The status should be NXDOMAIN.").command(steps::dig_made_up_name(domain))])
        // A cached outside name outlives its upstream.
        .hold((!is_empty).then_some(PAST_THE_CACHE))
        .shown_by([probe].into_iter().collect());
        Some(suspicion)
    };
    view.probes
        .of(&[DnsWildcard])
        .dead()
        .iter()
        .filter(|probe| !may_live_on_memory(view, probe))
        .filter_map(suspicion)
        .collect()
}
