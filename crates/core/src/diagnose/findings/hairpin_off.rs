//! A pod cannot reach itself through a Service.

use super::prelude::*;

pub static FINDING: Definition = Definition {
    rank: Rank::SomeWorkloads,
    checks: &[Check::Service],
    traced: Some(SummaryEdit::Replaced),
    takes: Takes::ByHop(takes),
    raise,
    extent: Extent::Total,
    ..Definition::named("hairpin-off")
};

fn takes(_: &View, stop: &Stop) -> bool {
    stop.hop == Hop::Hairpin
}

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let port = view.canary.pod().and_then(|canary| canary.host_link);
    let bridge =
        view.pod_bridge().filter(|bridge| port.is_some_and(|port| bridge.ports_without_hairpin.contains(&port)));
    let steps = || match view.pod_bridge() {
        Some(_) => [
            step("List the bridge ports without hairpin mode.").command("bridge -d link show | grep -B1 'hairpin off'"),
            step("Set \"hairpinMode\": true in the CNI config, and recreate the pods."),
        ],
        None => [steps::list_policies(), step("Check that the Service proxy masquerades a pod's packets to itself.")],
    };
    let suspicion = |family: Family| {
        let stop = view.stops(&FINDING, family).next()?;
        view.probes.family(family).of(&[CanaryService]).from(Vantage::Host).any_passed().then_some(())?;
        let suspicion = Suspicion::warning("Pods on this node cannot reach themselves through their own Service.")
            .family(family)
            .facts(view.quote(&stop.probes))
            .next_steps(steps())
            .shown_by(stop.probes.clone());
        Some(match bridge {
            Some(bridge) => suspicion
                .fact(format!("hairpin mode is off on the canary's port of {}", bridge.name))
                .breaks([Hop::Hairpin.drops(family)]),
            None => suspicion
                .fact("hairpin mode is not seen to be off: missing masquerading fits too, as does a NetworkPolicy on the canary")
                .lost_at([stop]),
        })
    };
    Family::ALL.into_iter().filter_map(suspicion).collect()
}
