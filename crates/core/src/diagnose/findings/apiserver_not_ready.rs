//! An API server is reached, and says that it is not ready.

use super::prelude::*;
use super::shared::api_servers::{RESTART, another_is_ready, backends, servers};

pub static FINDING: Definition = Definition {
    rank: Rank::Services,
    scope: Scope::Cluster,
    checks: &[Check::Service],
    shows_in_a_pod: true,
    raise,
    ..Definition::named("apiserver-not-ready")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let unready = servers(view).over(Protocol::Https).because(&[Reason::Status, Reason::NoReply, Reason::Malformed]);
    if unready.none() {
        return Vec::new();
    }
    let critical = !another_is_ready(view, &unready);
    let summary = if critical {
        "The API server is reachable but not ready, so nothing can be created or changed."
    } else {
        "One API server is reachable but not ready; another is serving."
    };
    // The server's own word needs no second look, and asking again takes it seconds.
    let said_so = unready.because(&[Reason::Status]).any();
    let suspicion = Suspicion::critical_if(critical, summary)
        .facts(view.quote(&unready))
        .fact("the TLS handshake succeeds, so the network path works")
        .next_steps([
            step("See which of its checks fails.").command("kubectl get --raw '/readyz?verbose'"),
            step("Mend what that check tests, which is most often etcd."),
        ])
        .hold(if critical { said_so.then_some(Duration::ZERO) } else { Some(RESTART) })
        .breaks(
            backends(&unready)
                .into_iter()
                .map(|broken| Break { flows: Flows { only_large: true, ..broken.flows }, ..broken }),
        )
        .shown_by(unready);
    vec![suspicion]
}
