//! Pods could not trust the API server's certificate.

use super::prelude::*;

pub static FINDING: Definition = Definition {
    scope: Scope::Cluster,
    checks: &[Check::Service],
    shows_in_a_pod: true,
    raise,
    ..Definition::named("apiserver-cert-invalid")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let rejected = view.probes.of(&[ApiService, ApiEndpoint]).because(&[Reason::Certificate]);
    let (Some(api), true) = (view.cluster.api.service, rejected.any()) else { return Vec::new() };
    let suspicion = Suspicion::critical(format!("Pods cannot trust the API server's certificate at https://{api}."))
        .facts(view.quote(&rejected))
        .next_step(format!(
            "openssl s_client -connect {api} </dev/null | openssl x509 -noout -issuer -dates -ext subjectAltName; reissue it from the cluster's CA with {}",
            api.ip()
        ))
        .shown_by(rejected);
    vec![suspicion]
}
