//! A Service proxy that no longer keeps the rules, while the rules that it left still work.

use super::cluster_ips::{read_replacements_log, replacement};
use crate::analysis::service_proxy::possible_replacement;
use crate::analysis::tenants::kube_proxy_pods;
use crate::diagnose::findings::prelude::*;

/// The wait with which it reconnects to the API.
const RECONNECT: Duration = Duration::from_secs(30);
/// Longer than a restart.
const RESTART: Duration = Duration::from_secs(40);
/// A new pod may have to pull its image.
const ROLLOUT: Duration = Duration::from_secs(300);
/// What kube-proxy lets a change wait before it gives 503. Calico gives it after a second.
const LATE_SYNC: Duration = Duration::from_secs(60);
const EFFECT: &str = "Its old rules work, but new and changed Services will not.";

fn proxy_pod<'v>(view: &'v View) -> Option<&'v Pod> {
    kube_proxy_pods(view).filter(|pod| pod.host_network).max_by_key(|pod| pod.created)
}

pub fn gone<'a>(view: &View<'a>) -> Option<Suspicion<'a>> {
    let refused = view.probes.of(&[KubeProxy]).because(&[Reason::Refused]).dead();
    let pod = proxy_pod(view);
    // Where a tenant's host ports hide kube-proxy's, its own pod's status still tells.
    let is_hidden = view.probes.of(&[KubeProxy]).none() && !view.history.taken_proxy_ports.is_empty();
    if refused.none() && !(is_hidden && pod.is_some()) {
        return None;
    }
    let is_missed = match pod {
        // One that runs has only moved its health port.
        Some(pod) => !pod.ready,
        None => view.history.had_kube_proxy && possible_replacement(view).is_none(),
    };
    let is_starting =
        pod.is_some_and(|pod| matches!(pod.trouble.as_deref(), None | Some("ContainerCreating" | "PodInitializing")));
    let is_leaving = view.own_node().is_some_and(|node| node.leaving);
    // A single look cannot wait for the rollout to end.
    if !is_missed || is_leaving || (is_starting && view.mode().is_one_shot()) {
        return None;
    }
    let suspicion = Suspicion::warning(format!("kube-proxy is not running on this node. {EFFECT}"))
        .facts(view.quote(&refused))
        .fact(match pod {
            Some(pod) => format!("pod {}: {}", pod.name, pod.trouble.as_deref().map_or("not ready".into(), excerpt)),
            None => "it has answered here before".into(),
        })
        .next_steps([steps::find_kube_proxy()])
        .hold(if is_starting { ROLLOUT } else { RESTART })
        .shown_by(refused);
    Some(suspicion)
}

pub fn stuck<'a>(view: &View<'a>) -> Option<Suspicion<'a>> {
    let other = replacement(view).filter(|_| view.history.had_other_proxy);
    let health = view.probes.of(&[KubeProxy]).dead().filter(|_| view.history.had_kube_proxy || other.is_some());
    let frozen = health.because(&[Reason::NoReply, Reason::Timeout]);
    let behind = health.filter(|probe| probe.got_status(503));
    let deaf = view.probes.filter(ProbeResult::shows_deaf_proxy);
    let (state, failing, hold) = if frozen.any() {
        ("seems frozen", frozen, Some(RESTART))
    } else if behind.any() {
        ("cannot write its rules", behind, other.map(|_| LATE_SYNC))
    } else if deaf.any() && (view.api_is_fresh() || view.is_open(&service_rules_stale::FINDING)) {
        ("no longer hears from the API", deaf, Some(RECONNECT))
    } else {
        return None;
    };
    let arrival = view.cluster.service_arrival.as_ref().filter(|_| failing.of(&[KubeProxySync]).any());
    let (who, read_log) = match other {
        Some(name) => (format!("This node's {name} pod"), read_replacements_log(name)),
        None => ("kube-proxy on this node".into(), steps::read_kube_proxy_log(view)),
    };
    let suspicion = Suspicion::warning(format!("{who} {state}. {EFFECT}"))
        .facts(view.quote(&failing))
        .facts(arrival.map(|new| format!("the Service {} was created after {:.0}", new.name, new.absent_at)))
        .next_steps([read_log])
        .hold(hold)
        .shown_by(failing);
    Some(suspicion)
}
