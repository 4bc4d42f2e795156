//! How the network that the next pod would get differs from the one that running pods have.

use std::collections::BTreeSet;
use std::net::IpAddr;

use crate::model::{Doubt, Ipam, Link, Network, Phase, Pod, ProvenConfig, RangeSet, Snapshot};

const CONFIGS_KEPT: usize = 2;

pub struct Difference<'a> {
    /// The file that running pods got their network from, if it is still there and now sorts later.
    pub displaced: Option<&'a str>,
    pub evidence: Vec<String>,
}

fn running(snapshot: &Snapshot) -> impl Iterator<Item = &Pod> {
    snapshot.live_pods().filter(|pod| !pod.addresses.is_empty() && !pod.terminating)
}

fn doubts(snapshot: &Snapshot) -> BTreeSet<Doubt> {
    let details = &snapshot.cni.details;
    let widest = snapshot.uplinks().map(|link| link.mtu).max();
    let too_large = details.mtu.filter(|mtu| widest.is_some_and(|widest| *mtu > widest));
    details.doubts.iter().cloned().chain(too_large.map(Doubt::MtuAboveUplink)).collect()
}

/// A config is proven by a pod that gets its address under it. What such a pod would still suffer from is only
/// settled by a new canary, whose probes then judge it.
pub fn remember(snapshot: &mut Snapshot) {
    let Some(network) = snapshot.network().filter(|_| snapshot.cluster.pods.get().is_some()) else { return };
    let doubts = doubts(snapshot);
    let pods: BTreeSet<IpAddr> = snapshot.live_pods().filter_map(|pod| pod.addresses.first().copied()).collect();
    let known = &snapshot.history.proven_configs;
    let is_proven_by_a_pod = |last: &ProvenConfig| {
        let is_new = |pod: &&Pod| !last.pods.contains(&pod.addresses[0]);
        let lasts = |doubt: &Doubt| matches!(doubt, Doubt::NoDefaultRoute | Doubt::MtuAboveUplink(_));
        let needs_canary = doubts.difference(&last.doubts).any(lasts);
        last.pods.is_empty() || running(snapshot).filter(is_new).any(|pod| pod.canary || !needs_canary)
    };
    // Going back to a config that running pods still have is no change.
    let is_still_proven = |(index, proven): &(usize, &ProvenConfig)| {
        (index + 1 == known.len() || !proven.pods.is_disjoint(&pods)) && changes(snapshot, network, proven).is_empty()
    };
    let kept = match known.iter().enumerate().find(is_still_proven) {
        Some((index, _)) => index,
        None if known.last().map_or_else(|| difference(snapshot).is_none(), is_proven_by_a_pod) => known.len(),
        None => return,
    };
    let proven = ProvenConfig { network: network.clone(), doubts, mtu: snapshot.cni.details.mtu, pods };
    let known = &mut snapshot.history.proven_configs;
    known.truncate(kept);
    known.push(proven);
    known.drain(..known.len().saturating_sub(CONFIGS_KEPT));
}

pub fn difference(snapshot: &Snapshot) -> Option<Difference<'_>> {
    let active = snapshot.network()?;
    let pods: Vec<&Pod> = running(snapshot).filter(|pod| pod.phase == Phase::Running).collect();
    let proven = snapshot.history.proven_configs.last();
    let passed_over = &snapshot.cni.details.passed_over;
    let mut evidence = proven.map(|proven| changes(snapshot, active, proven)).unwrap_or_default();
    let mut displaced = proven.filter(|_| !evidence.is_empty()).map(|proven| &proven.network.file);

    // What follows needs no memory, so it also holds after a restart.
    let strangers: Vec<&Pod> = pods.iter().copied().filter(|pod| leases_to(active, pod) == Some(false)).collect();
    if let Some(stranger) = strangers.first() {
        let source = passed_over.iter().find(|other| leases_to(other, stranger) == Some(true));
        if source.is_some() || strangers.len() == pods.len() {
            let subnets = ranges(active).iter().flat_map(|set| &set.0).take(3).map(|range| range.subnet.to_string());
            let (subnets, address) = (subnets.collect::<Vec<_>>().join(", "), stranger.addresses[0]);
            evidence.push(format!("it hands out {subnets}, while running pods have addresses such as {address}"));
            displaced = displaced.or(source.map(|source| &source.file));
        }
    }
    if let Some(bridge) = bridge_of(snapshot, &pods).filter(|bridge| active.bridge.as_ref() != Some(&bridge.name)) {
        let source = passed_over.iter().find(|other| other.bridge.as_ref() == Some(&bridge.name));
        // Some plugins make a bridge that their config does not name.
        if source.is_some() || active.bridge.is_some() {
            evidence.push(format!("running pods are on the bridge {}, which it does not use", bridge.name));
            displaced = displaced.or(source.map(|source| &source.file));
        }
    }
    let displaced =
        displaced.filter(|file| passed_over.iter().any(|other| other.file == **file)).map(|file| file.as_str());
    (!evidence.is_empty()).then_some(Difference { displaced, evidence })
}

fn ranges(network: &Network) -> &[RangeSet] {
    match &network.ipam {
        Ipam::HostLocal(host_local) => host_local.range_sets.items(),
        Ipam::Other(_) => &[],
    }
}

/// `None` where the ranges are unknown.
fn leases_to(network: &Network, pod: &Pod) -> Option<bool> {
    let subnets: Vec<_> = ranges(network).iter().flat_map(|set| &set.0).map(|range| range.subnet).collect();
    let holds = |address: &IpAddr| subnets.iter().any(|subnet| subnet.contains(*address));
    (!subnets.is_empty()).then(|| pod.addresses.iter().any(holds))
}

/// The bridge that has a port and a gateway for every one of these pods.
fn bridge_of<'a>(snapshot: &'a Snapshot, pods: &[&Pod]) -> Option<&'a Link> {
    let serves = |link: &&Link| {
        let is_gateway = |pod: &&Pod| link.addresses.iter().any(|address| address.cidr.contains(pod.addresses[0]));
        !pods.is_empty() && link.ports as usize >= pods.len() && pods.iter().all(is_gateway)
    };
    snapshot.pod_bridge().into_iter().chain(snapshot.host.links.items()).find(serves)
}

fn changes(snapshot: &Snapshot, active: &Network, proven: &ProvenConfig) -> Vec<String> {
    let parts = |network: &Network| {
        let ipam = if let Ipam::Other(name) = &network.ipam { name } else { "host-local" };
        let bridge = network.bridge.as_deref().unwrap_or("none");
        [("plugin", &*network.plugin), ("IPAM", ipam), ("bridge", bridge), ("network name", &*network.name)]
            .map(|(what, value)| (what, value.chars().take(64).collect::<String>()))
    };
    let changed = parts(active).into_iter().zip(parts(&proven.network)).filter(|(now, before)| now != before);
    let changed = changed.map(|((what, now), (_, before))| format!("its {what} is {now:?}, where pods got {before:?}"));
    let doubts = doubts(snapshot);
    // An MTU that pods already have is too large only because the uplink has changed.
    let is_the_configs = |doubt: &&Doubt| !matches!(doubt, Doubt::MtuAboveUplink(mtu) if proven.mtu == Some(*mtu));
    let new_doubts = doubts.difference(&proven.doubts).filter(is_the_configs).map(|doubt| match doubt {
        Doubt::UnknownPlugin(name) => format!("it adds the plugin {name:.64}, which no pod has started with"),
        Doubt::UnknownVersion(version) => format!("its cniVersion, {version:.64}, is not one that nodenet knows"),
        Doubt::NoDefaultRoute => "it gives pods no default route".to_owned(),
        Doubt::MtuAboveUplink(mtu) => format!("it gives pods an MTU of {mtu}, which is more than any uplink's"),
    });
    changed.chain(new_doubts).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Address, CniConfig, HostLocal, Observed, Range, RangeSource};

    fn bridged(file: &str, bridge: &str, subnet: &str) -> Network {
        let range_sets = Observed::Present(vec![RangeSet(vec![Range::whole(subnet.parse().unwrap())])]);
        let ipam =
            Ipam::HostLocal(HostLocal { lease_folder: Default::default(), source: RangeSource::Config, range_sets });
        Network { file: file.into(), name: "pods".into(), plugin: "bridge".into(), bridge: Some(bridge.into()), ipam }
    }

    fn own() -> Network {
        bridged("10-own", "cni0", "10.244.1.0/24")
    }

    fn cilium() -> Network {
        Network {
            plugin: "cilium-cni".into(),
            bridge: None,
            ipam: Ipam::Other("cilium-cni".into()),
            ..bridged("05", "", "::/0")
        }
    }

    fn start_pod(snapshot: &mut Snapshot, address: &str, canary: bool) {
        let pod = Pod { addresses: vec![address.parse().unwrap()], phase: Phase::Running, canary, ..Pod::default() };
        snapshot.cluster.pods = Observed::Present([snapshot.cluster.pods.items(), &[pod]].concat().into());
        remember(snapshot);
    }

    fn activate(snapshot: &mut Snapshot, network: Network, passed_over: &[Network]) {
        snapshot.cni.config = Observed::Present(CniConfig::Active(network));
        snapshot.cni.details.passed_over = passed_over.to_vec();
        remember(snapshot);
    }

    fn node() -> Snapshot {
        let mut snapshot = Snapshot::default();
        let addresses = vec![Address { cidr: "10.244.1.1/24".parse().unwrap(), duplicate: false }];
        snapshot.host.links =
            Observed::Present(vec![Link { name: "cni0".into(), ports: 1, addresses, ..Link::default() }]);
        activate(&mut snapshot, own(), &[cilium()]);
        start_pod(&mut snapshot, "10.244.1.2", true);
        assert!(difference(&snapshot).is_none());
        snapshot
    }

    #[test]
    fn a_config_that_sorts_first_is_seen_with_or_without_memory_until_it_goes() {
        for stray in [cilium(), bridged("05", "cni0", "10.88.0.0/16"), bridged("05", "br9", "10.244.1.0/24")] {
            let mut snapshot = node();
            activate(&mut snapshot, stray, &[own()]);
            assert_eq!(difference(&snapshot).unwrap().displaced, Some("10-own"));
            snapshot.history = Default::default();
            remember(&mut snapshot);
            assert_eq!(difference(&snapshot).unwrap().displaced, Some("10-own"));
            activate(&mut snapshot, own(), &[]);
            assert!(difference(&snapshot).is_none());
        }
    }

    #[test]
    fn a_migration_is_settled_by_the_first_pod_and_a_copy_is_no_change() {
        let mut snapshot = node();
        activate(&mut snapshot, Network { file: "05-copy".into(), ..own() }, &[own()]);
        assert!(difference(&snapshot).is_none());
        activate(&mut snapshot, cilium(), &[own()]);
        start_pod(&mut snapshot, "10.0.0.7", false);
        assert!(difference(&snapshot).is_none());
        activate(&mut snapshot, own(), &[]);
        assert!(difference(&snapshot).is_none(), "the first pod still has it");
    }

    #[test]
    fn a_missing_route_is_only_settled_by_a_new_canary() {
        let mut snapshot = node();
        snapshot.cni.details.doubts.insert(Doubt::NoDefaultRoute);
        start_pod(&mut snapshot, "10.244.1.3", false);
        assert_eq!(difference(&snapshot).unwrap().evidence, ["it gives pods no default route"]);
        start_pod(&mut snapshot, "10.244.1.4", true);
        assert!(difference(&snapshot).is_none());
    }
}
