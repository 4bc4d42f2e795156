//! The kernel does not forward pods' packets.

use super::prelude::*;

pub static FINDING: Definition = Definition {
    checks: &[Check::Service],
    explains: &[&forward_blocked::FINDING],
    raise,
    ..named!("ip-forwarding-off")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |family: Family| {
        let broken = [Hop::Forwarding.drops(family)];
        let keys = forwarding_keys_off(view, family, || view.hurts(&view.explained_by(&broken).failing()));
        let first = keys.first()?;
        let idle =
            in_family(family, |ip| format!("Forwarding is off for {ip}, which pods need in order to leave this node."));
        let felt = in_family(family, |ip| format!("Pods cannot leave this node over {ip}: forwarding is off."));
        let suspicion = Suspicion::warning(idle)
            .critical_saying(Escalation::Felt, felt)
            .family(family)
            .facts(keys.iter().map(|key| Fact::sysctl(key, 0)))
            .next_step(format!("sysctl {first}; if it is 0, sysctl -w {first}=1, then find what reset it"))
            .breaks(broken);
        Some(suspicion.hurts_peers())
    };
    view.pod_families().into_iter().filter_map(suspicion).collect()
}

fn forwarding_keys_off(view: &View, family: Family, probes_fail: impl Fn() -> bool) -> Vec<String> {
    let is_off = |key: &String| view.sysctl(key) == Some(0);
    if family == Family::Ipv6 {
        return ["net.ipv6.conf.all.forwarding".to_owned()].into_iter().filter(is_off).collect();
    }
    // For IPv4 the receiving interface decides; the global switch only sets them all.
    let key_of = |name: &str| format!("net.ipv4.conf.{name}.forwarding");
    let on_the_way: Vec<String> =
        view.pod_bridge().into_iter().chain(view.uplinks()).map(|link| key_of(&link.name)).collect();
    let others = view
        .host
        .links
        .items()
        .iter()
        .map(|link| key_of(&link.name))
        .filter(|key| !on_the_way.contains(key) && is_off(key) && probes_fail());
    let off: Vec<String> = on_the_way.iter().cloned().chain(others).filter(is_off).collect();
    let global = "net.ipv4.ip_forward".to_owned();
    let overridden = off.is_empty() && on_the_way.iter().any(|key| view.sysctl(key).is_some());
    if is_off(&global) && !overridden { vec![global] } else { off }
}
