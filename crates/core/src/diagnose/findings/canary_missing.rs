//! The canary is enabled, and has not connected.

use super::prelude::*;

pub static FINDING: Definition = Definition {
    rank: Rank::Blindness,
    checks: &[Check::Dns, Check::Service],
    // Longer than a rollout takes to replace one.
    hold: Duration::from_secs(30),
    raise,
    affects: Affects::Nothing,
    ..Definition::named("canary-missing")
};

/// The agents and the canaries are replaced at their own paces.
const UPGRADE: Duration = Duration::from_secs(5 * 60);

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let Canary::Absent { since, reason, other_version } = &view.canary else { return Vec::new() };
    if *other_version && view.age(*since) < UPGRADE {
        return Vec::new();
    }
    let pod = view.cluster.pods.items().iter().filter(|pod| pod.canary).min_by_key(|pod| pod.terminating);
    let state = match pod {
        Some(pod) => {
            let sandbox = view.cluster.sandbox_failures.iter().find(|failure| failure.pod == pod.name);
            let why = sandbox.map(|failure| failure.message.as_str()).or(pod.trouble.as_deref());
            Some(format!("pod {}: {}", pod.name, why.map_or_else(|| format!("{:?}", pod.phase), excerpt)))
        }
        None => view.cluster.pods.get().map(|_| "no canary pod is placed on this node".to_owned()),
    };
    let steps = [match pod {
        Some(pod) => step("See what keeps the canary's pod from running.")
            .command(format!("kubectl describe pod {}", kubectl_name(&pod.name))),
        None => step("See why its DaemonSet has no pod here.")
            .command(format!("kubectl describe daemonset -A -l {}", steps::own_component("canary"))),
    }];
    let suspicion =
        Suspicion::warning("The canary is not connected, so faults that only pods meet go unseen on this node.")
            .fact(format!("for {}: {reason}", span(view.age(*since))))
            .facts(state)
            .next_steps(steps);
    vec![suspicion]
}
