//! Pods could not trust the API server's certificate.

use super::prelude::*;

pub static FINDING: Definition = Definition {
    rank: Rank::Services,
    scope: Scope::Cluster,
    checks: &[Check::Service],
    shows_in_a_pod: true,
    traced: Some(SummaryEdit::Replaced),
    raise,
    affects: Affects::ApiServer,
    extent: Extent::Partial,
    ..Definition::named("apiserver-cert-invalid")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let rejected = view.probes.of(&[ApiService, ApiEndpoint]).because(&[Reason::Certificate]);
    let (Some(api), true) = (view.cluster.api.service, rejected.any()) else { return Vec::new() };
    let suspicion = Suspicion::critical(format!("Pods cannot trust the API server's certificate at https://{api}."))
        .facts(view.quote(&rejected))
        .next_steps([
            step("Read the certificate's issuer, dates and names.").command(steps::read_certificate(api)),
            step(format!("Reissue it from the cluster's CA, with {} among its names.", api.ip())),
        ])
        .shown_by(rejected);
    vec![suspicion]
}
