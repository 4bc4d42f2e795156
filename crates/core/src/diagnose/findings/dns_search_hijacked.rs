//! Any name resolves under one of pods' search domains.

use super::prelude::*;

pub static FINDING: Definition = Definition {
    rank: Rank::Outside,
    checks: &[Check::Dns],
    shows_in_a_pod: true,
    raise,
    affects: Affects::OutsideNames,
    ..Definition::named("dns-search-hijacked")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |probe: &'a ProbeResult| {
        let domain = &probe.id.name;
        Suspicion::warning(format!(
            "Any name resolves under the search domain {domain}, so pods get the wrong address for outside names."
        ))
        .subject(domain)
        .facts(
            probe
                .failure
                .iter()
                .map(|failure| Fact::Probe(format!("a made-up name under {domain} {}", failure.detail))),
        )
        .fact(format!("pods try example.org.{domain} before example.org"))
        .next_steps([
            step("On the node, ask for a made-up name under that domain.").command(steps::dig_made_up_name(domain)),
            step("If it gives an address, remove the wildcard record."),
            step(format!(
                "Or remove {domain} from the search line of kubelet's resolvConf file, and recreate the pods."
            )),
        ])
        .shown_by([probe].into_iter().collect())
    };
    view.probes.of(&[DnsWildcard]).because(&[Reason::WrongAnswer]).iter().map(suspicion).collect()
}
