//! What differs between a healthy snapshot and a later one, in words. Settings come first and their effects last.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use crate::model::{
    Canary, CniConfig, Difference, Family, Link, Node, Observed, Route, RouteLookup, Snapshot, Vantage, clip,
};

const MOST: usize = 30;
const MOST_LISTED: usize = 8;
const NONE: &str = "none";

/// Values by what they are of. What only one snapshot looked at is no difference.
type Facts = BTreeMap<String, String>;

pub fn between(before: &Snapshot, after: &Snapshot) -> Vec<Difference> {
    let changed = |facts: fn(&Snapshot) -> Facts| compare(facts(before), facts(after));
    let all = [
        node_wide_first(changed(sysctls)),
        links(before, after),
        changed(set_up),
        changed(routes),
        changed(cluster),
        pods(before, after),
        changed(probes),
    ];
    // Each sort keeps a share, so that a hundred routes leave room for the probes.
    let share = if all.iter().map(Vec::len).sum::<usize>() > MOST { MOST / 3 } else { MOST };
    all.into_iter().flat_map(|sort| sort.into_iter().take(share)).take(MOST).collect()
}

fn compare(before: Facts, mut after: Facts) -> Vec<Difference> {
    let differing = before.into_iter().filter_map(|(what, before)| {
        let after = after.remove(&what).filter(|after| *after != before)?;
        Some(Difference { what, before: clip(&before), after: clip(&after) })
    });
    differing.collect()
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    Some(crate::prose::list(items, MOST_LISTED)).filter(|listed| !listed.is_empty()).unwrap_or_else(|| NONE.into())
}

fn note<T>(facts: &mut Facts, what: impl Into<String>, observed: &Observed<T>, say: impl FnOnce(&T) -> String) {
    let value = match observed {
        Observed::Present(value) => say(value),
        Observed::NotApplicable(_) => NONE.into(),
        Observed::Unknown(_) => "unreadable".into(),
        Observed::Pending => return,
    };
    facts.insert(what.into(), value);
}

fn sysctls(snapshot: &Snapshot) -> Facts {
    let mut facts = Facts::new();
    snapshot.host.sysctls.iter().for_each(|(key, value)| note(&mut facts, key, value, i64::to_string));
    facts
}

/// Writing one of those writes every link's too.
fn node_wide_first(mut sysctls: Vec<Difference>) -> Vec<Difference> {
    sysctls.sort_by_key(|sysctl| sysctl.what.contains(".conf.") && !sysctl.what.contains(".conf.all."));
    sysctls
}

fn links(before: &Snapshot, after: &Snapshot) -> Vec<Difference> {
    let (Some(old), Some(new)) = (before.host.links.get(), after.host.links.get()) else { return Vec::new() };
    let facts = |own: &[Link], other: &[Link]| {
        let mut facts: Facts = other.iter().map(|link| (format!("link {}", link.name), "absent".into())).collect();
        for Link { name, up, carrier, mtu, addresses, ports_without_hairpin, .. } in own {
            let state = match (up, carrier) {
                (false, _) => "down",
                (true, false) => "without carrier",
                (true, true) => "up",
            };
            facts.insert(format!("link {name}"), state.into());
            facts.insert(format!("the MTU of {name}"), mtu.to_string());
            facts.insert(format!("ports of {name} without hairpin mode"), ports_without_hairpin.len().to_string());
            // IPVS mode's dummy holds every ClusterIP.
            if name != "kube-ipvs0" {
                facts.insert(format!("the addresses of {name}"), list(addresses.iter().map(|address| address.cidr)));
            }
        }
        facts
    };
    compare(facts(old, new), facts(new, old))
}

fn way(snapshot: &Snapshot, route: &Route) -> String {
    let link = snapshot.host.links.items().iter().find(|link| Some(link.index) == route.link);
    let via = route.gateway.map(|gateway| format!(" via {gateway}")).unwrap_or_default();
    format!("{}{via}{}", route.destination, link.map(|link| format!(" on {}", link.name)).unwrap_or_default())
}

fn set_up(snapshot: &Snapshot) -> Facts {
    let (mut facts, host) = (Facts::new(), &snapshot.host);
    for family in Family::ALL {
        note(&mut facts, format!("the {family} default route"), &host.default_routes, |routes| {
            let own = routes.iter().filter(|route| Family::of(route.destination.ip()) == family);
            list(own.map(|route| way(snapshot, route)))
        });
    }
    note(&mut facts, "the node's nameservers", &host.node_resolver, |resolver| list(&resolver.nameservers));
    if let Some(resolver) = snapshot.pod_resolver() {
        facts.insert("pods' nameservers".into(), list(&resolver.nameservers));
        facts.insert("pods' search list".into(), list(&resolver.search));
    }
    note(&mut facts, "the CNI config", &snapshot.cni.config, |config| match config {
        CniConfig::Missing { .. } => NONE.into(),
        CniConfig::Invalid { file, .. } => format!("{file}, which is invalid"),
        CniConfig::Active(network) => format!("{} ({})", network.file, network.plugin),
    });
    let subnets = snapshot.range_sets().iter().flat_map(|set| &set.0).map(|range| range.subnet);
    facts.insert("the ranges for pods".into(), list(subnets));
    note(&mut facts, "leased addresses", &snapshot.cni.leases, |leases| leases.len().to_string());
    note(&mut facts, "the conntrack limit", &host.conntrack, |table| table.limit.to_string());
    facts
}

fn routes(snapshot: &Snapshot) -> Facts {
    let mut facts = Facts::new();
    for (address, lookup) in &snapshot.host.routes {
        note(&mut facts, format!("the route to {address}"), lookup, |lookup| match lookup {
            RouteLookup::Found(route) => way(snapshot, route),
            RouteLookup::Local => "local".into(),
            RouteLookup::Unusable(why) => why.into(),
        });
    }
    let macs = snapshot.host.routing.neighbours.iter();
    facts.extend(macs.map(|(address, mac)| (format!("the MAC of {address}"), mac.to_string())));
    facts
}

fn cluster(snapshot: &Snapshot) -> Facts {
    let (mut facts, cluster) = (Facts::new(), &snapshot.cluster);
    let peers = cluster.peers.items().iter().map(|peer| &peer.node);
    for Node { name, ready, addresses, pod_cidrs, .. } in snapshot.own_node().into_iter().chain(peers) {
        facts.insert(format!("Node {name}"), if *ready { "Ready" } else { "not Ready" }.into());
        facts.insert(format!("the addresses of Node {name}"), list(addresses));
        facts.insert(format!("the pod CIDRs of Node {name}"), list(pod_cidrs));
    }
    facts.insert("the API".into(), if cluster.api.stale_since.is_some() { "silent" } else { "answers" }.into());
    facts.insert("the API servers".into(), list(&cluster.api.servers));
    facts.insert("denied permissions".into(), list(&cluster.api.denied));
    let targets = cluster.target_services.iter().map(|(name, service)| (format!("Service {name}"), service));
    for (what, service) in targets.chain([("the DNS Service".into(), &cluster.dns_service)]) {
        note(&mut facts, &what, service, |it| it.as_ref().map_or("absent".into(), |it| list(&it.addresses)));
        if let Some(Some(service)) = service.get() {
            note(&mut facts, format!("the ready endpoints of {what}"), &service.endpoints, |endpoints| {
                let ready = endpoints.iter().filter(|endpoint| endpoint.ready).map(|endpoint| endpoint.address);
                list(ready.collect::<BTreeSet<_>>())
            });
        }
    }
    let canary = match snapshot.canary {
        Canary::Disabled => "switched off",
        Canary::Absent { .. } => "absent",
        Canary::Connected { .. } => "connected",
    };
    facts.extend([("the canary".into(), canary.into()), ("nodenet's version".into(), snapshot.version.clone())]);
    facts
}

/// The pods that left, and those that came.
fn pods(before: &Snapshot, after: &Snapshot) -> Vec<Difference> {
    let names = |snapshot: &Snapshot| -> Option<BTreeSet<_>> {
        Some(snapshot.cluster.pods.get()?.iter().map(|pod| pod.name.clone()).collect())
    };
    let changed = names(before).zip(names(after)).filter(|(old, new)| old != new).map(|(old, new)| Difference {
        what: "pods that left and came".into(),
        before: clip(&list(old.difference(&new))),
        after: clip(&list(new.difference(&old))),
    });
    changed.into_iter().collect()
}

fn probes(snapshot: &Snapshot) -> Facts {
    let mut tallies: BTreeMap<String, (bool, bool)> = BTreeMap::new();
    for probe in snapshot.probes.iter().filter(|probe| !probe.id.kind.is_informational()) {
        let from = if probe.id.vantage == Vantage::Pod { "a pod" } else { "the host" };
        let over = probe.id.family.map(|family| format!(" over {family}")).unwrap_or_default();
        let what = format!("probes from {from}{over} ({})", probe.id.kind.traits().title);
        let (all_pass, all_fail) = tallies.entry(what).or_insert((true, true));
        (*all_pass, *all_fail) = (*all_pass && probe.passed(), *all_fail && probe.all_failed());
    }
    let outcome = |tally| match tally {
        (true, _) => "pass",
        (_, true) => "fail",
        _ => "some fail",
    };
    tallies.into_iter().map(|(what, tally)| (what, outcome(tally).into())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recorded() -> Snapshot {
        let json = include_str!("../../../../tests/released/3e29454/snapshots/together/two-nodes/cp.json");
        serde_json::from_str(json).unwrap()
    }

    fn lines(before: &Snapshot, after: &Snapshot) -> Vec<String> {
        between(before, after).iter().map(|it| format!("{}: {} > {}", it.what, it.before, it.after)).collect()
    }

    #[test]
    fn changed_settings_are_named_and_counters_and_rotated_peers_are_not() {
        let (mut before, mut after) = (recorded(), recorded());
        after.host.routes.pop_last();
        after.cluster.peers = after.cluster.peers.map(|peers| peers[1..].to_vec());
        after.probes.iter_mut().for_each(|probe| probe.micros = Some(1));
        assert_eq!(lines(&before, &after), [""; 0]);

        after.host.sysctls.insert("net.ipv4.ip_forward".into(), Observed::Present(0));
        before.host.sysctls.insert("net.ipv4.conf.eth0.forwarding".into(), Observed::Present(1));
        after.host.sysctls.insert("net.ipv4.conf.eth0.forwarding".into(), Observed::Present(0));
        after.host.links = after.host.links.map(|links| vec![links[0].clone(), Link { mtu: 1300, ..links[1].clone() }]);
        let lines = lines(&before, &after);
        assert_eq!(lines[..2], ["net.ipv4.ip_forward: 1 > 0", "net.ipv4.conf.eth0.forwarding: 1 > 0"]);
        assert_eq!(lines[2..4], ["link cni0: up > absent", "the MTU of eth0: 1500 > 1300"]);
    }

    #[test]
    fn a_flood_of_one_sort_leaves_room_for_the_others() {
        let (mut before, mut after) = (recorded(), recorded());
        for (snapshot, value) in [(&mut before, 0), (&mut after, 1)] {
            snapshot.host.sysctls.extend((0..100).map(|n| (format!("key{n}").into(), Observed::Present(value))));
        }
        after.canary = Canary::Disabled;
        let lines = lines(&before, &after);
        assert!(lines.len() <= MOST && lines.contains(&"the canary: connected > switched off".into()), "{lines:?}");
    }
}
