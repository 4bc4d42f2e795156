//! The kernel does not forward pods' packets.

use super::prelude::*;

pub static FINDING: Definition = Definition {
    rank: Rank::Routing,
    peers: PeerRole::Causes(Reachability::PodsLost),
    ownership: Ownership::ThisNodes,
    checks: &[Check::Service],
    explains: &[&forward_blocked::FINDING],
    raise,
    ..Definition::named("ip-forwarding-off")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |family: Family| {
        let broken = [Hop::Forwarding.drops(family)];
        let keys = forwarding_keys_off(view, family, &broken);
        let first = keys.first()?;
        let idle =
            in_family(family, |ip| format!("Forwarding is off for {ip}, which pods need in order to leave this node."));
        let felt = in_family(family, |ip| format!("Pods cannot leave this node over {ip}: forwarding is off."));
        let suspicion = Suspicion::warning(idle)
            .critical_saying(Escalation::Felt, felt)
            .family(family)
            .facts(keys.iter().map(|key| Fact::sysctl(key, 0)))
            .next_steps([steps::read_sysctl(first), steps::set_sysctl(first, 0, 1), step("Find what reset it.")])
            .breaks(broken);
        Some(suspicion.hurts_peers())
    };
    view.pod_families().into_iter().filter_map(suspicion).collect()
}

/// The link that receives a packet decides. The global switch sets them all, and some CNIs set only their own.
fn forwarding_keys_off(view: &View, family: Family, broken: &[Break]) -> Vec<String> {
    let (global, version, switch) = match family {
        Family::Ipv4 => ("net.ipv4.ip_forward", "ipv4", "forwarding"),
        Family::Ipv6 => ("net.ipv6.conf.all.forwarding", "ipv6", "force_forwarding"),
    };
    let is_off = |key: &String| view.sysctl(key) == Some(0);
    let key_of = |link: &Link| format!("net.{version}.conf.{}.{switch}", link.name);
    let global_is_off = view.sysctl(global) == Some(0);
    if family == Family::Ipv6 && !global_is_off {
        return Vec::new();
    }
    let mut keys: Vec<String> = view.pod_bridge().into_iter().chain(view.uplinks()).map(key_of).collect();
    if view.host.links.items().iter().map(key_of).any(|key| !keys.contains(&key) && is_off(&key)) {
        let failing = view.explained_by(broken).failing();
        let ends =
            failing.addresses().into_iter().chain(view.canary.pod().into_iter().flat_map(|pod| pod.addresses.clone()));
        let crossed = ends.filter(|ip| Family::of(*ip) == family).filter_map(|ip| view.link_toward(ip));
        let others: BTreeSet<String> = crossed.map(key_of).filter(|key| !keys.contains(key)).collect();
        keys.extend(others.into_iter().filter(|_| view.hurts(&failing)));
    }
    let is_set_by_link = keys.iter().any(|key| view.sysctl(key) == Some(1));
    keys.retain(is_off);
    if global_is_off && !is_set_by_link { vec![global.to_owned()] } else { keys }
}
