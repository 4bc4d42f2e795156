//! Any name resolves under one of pods' search domains.

use super::prelude::*;

pub static FINDING: Definition =
    Definition { checks: &[Check::Dns], shows_in_a_pod: true, raise, ..Definition::named("dns-search-hijacked") };

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |probe: &'a ProbeResult| {
        let domain = &probe.id.name;
        Suspicion::warning(format!("Any name resolves under the search domain {domain}, so pods get the wrong address for outside names."))
            .subject(domain)
            .facts(probe.failure.iter().map(|failure| Fact::Probe(format!("a made-up name under {domain} {}", failure.detail))))
            .fact(format!("pods try example.org.{domain} before example.org"))
            .next_step(format!("dig no-such-name.{domain} on the node; if it gives an address, remove {domain} from the search line of kubelet's resolvConf file and recreate the pods, or remove the wildcard record"))
            .shown_by([probe].into_iter().collect())
    };
    view.probes.of(&[DnsWildcard]).because(&[Reason::WrongAnswer]).iter().map(suspicion).collect()
}
