//! Pods share an address, or soon could.

use super::prelude::*;
use crate::analysis::ipam::is_leased;

pub static FINDING: Definition = Definition {
    rank: Rank::Addressing,
    ownership: Ownership::ThisNodes,
    checks: &[Check::Pool],
    explains: &[&forward_blocked::FINDING, &service_rules_stale::FINDING],
    reads: &[Source::CniConfig, Source::Leases, Source::Pods, Source::LiveApi, Source::RecentPast],
    raise,
    ..Definition::named("pod-address-duplicate")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    // A pod that ends gives its address back some seconds before its status says so.
    const STATUS_LAG: Duration = Duration::from_secs(8);
    if !view.api_is_fresh() {
        return Vec::new();
    }
    let holders = |address: &IpAddr| -> Vec<&str> {
        let holds = |pod: &&Pod| pod.phase == Phase::Running && !pod.terminating && pod.addresses.contains(address);
        view.live_pods().filter(holds).map(|pod| pod.name.as_str()).collect()
    };
    let lasting = view
        .history
        .address_in_doubt
        .iter()
        .filter(|(_, since)| view.mode().is_one_shot() || view.age(**since) >= STATUS_LAG);
    let (shared, unleased): (Vec<_>, Vec<_>) = lasting
        .map(|(address, _)| (*address, holders(address)))
        .filter(|(address, pods)| pods.len() > 1 || (pods.len() == 1 && is_leased(view, *address) == Some(false)))
        .partition(|(_, pods)| pods.len() > 1);
    let Some((_, pods)) = shared.first().or(unleased.first()) else { return Vec::new() };
    let summary = match shared.first() {
        Some((address, _)) => format!("Several pods on this node have the address {address}."),
        None => "Running pods have no lease, so their addresses can be given to new pods.".to_owned(),
    };
    let is_canary = |address: &IpAddr| view.canary.pod().is_some_and(|canary| canary.addresses.contains(address));
    // Which of the holders gets a packet depends on which last answered for the address.
    let contested = shared.iter().flat_map(|(address, _)| {
        let canary = is_canary(address).then(|| Hop::Pod.has(Effect::DropsAtTimes, Family::of(*address)));
        canary.into_iter().chain([Hop::Backend(*address).spoils(Flows::ALL)])
    });
    let mut families = shared.iter().chain(&unleased).map(|(address, _)| Family::of(*address));
    let family = families.next().filter(|first| families.all(|other| other == *first));
    let suspicion = Suspicion::critical_if(!shared.is_empty(), summary)
        .family(family)
        .facts(shared.iter().take(5).map(|(address, pods)| format!("{address} belongs to {}", list(pods, 4))))
        .facts(
            unleased.iter().take(5).map(|(address, pods)| format!("{address} of {} has no lease file", list(pods, 1))),
        )
        .next_steps([
            step("Read this pod's address, and those of the others named.").command(format!(
                "kubectl get pod {} -o wide",
                kubectl_name(pods.first().copied().unwrap_or_default())
            )),
            step("If they still have that address, recreate them."),
            step("Find what removed the lease files."),
        ])
        .breaks(contested);
    vec![if shared.is_empty() { suspicion.hides_if(false) } else { suspicion.hurts_peers() }]
}
