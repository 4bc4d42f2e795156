//! Traffic on the pods' bridge skips netfilter, and with it the Services' NAT.

use super::prelude::*;
use crate::model::bridge_netfilter_key;

pub static FINDING: Definition = Definition {
    rank: Rank::Routing,
    ownership: Ownership::ThisNodes,
    checks: &[Check::Service],
    explains: &[&forward_blocked::FINDING],
    reads: &[Source::CniConfig, Source::Links],
    raise,
    ..Definition::named("bridge-netfilter-off")
};

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    let Some(bridge) = view.pod_bridge().filter(|bridge| bridge.ports > 0) else { return Vec::new() };
    let suspicion = |family: Family| {
        let key = bridge_netfilter_key(family);
        let (fact, steps) = match view.host.sysctls.get(key)? {
            Observed::Present(0) => (
                Fact::sysctl(key, 0),
                [steps::read_sysctl(key), steps::set_sysctl(key, 0, 1), step("Make that last, in /etc/sysctl.d.")],
            ),
            Observed::NotApplicable(_) => (
                "the br_netfilter module is not loaded".into(),
                [
                    step("See whether the module is loaded.").command("ls /proc/sys/net/bridge"),
                    step("If that folder is missing, load it.")
                        .command(format!("modprobe br_netfilter && sysctl -w {key}=1")),
                    step("Make that last, in /etc/modules-load.d and /etc/sysctl.d."),
                ],
            ),
            _ => return None,
        };
        let summary = |effect: &str| {
            in_family(family, |ip| {
                format!(
                    "{ip} traffic on {} skips netfilter, so pods {effect} to reach Services through a backend on this node.",
                    bridge.name
                )
            })
        };
        let suspicion = Suspicion::warning(summary("will fail"))
            .critical_saying(Escalation::Felt, summary("fail"))
            .family(family)
            .fact(fact)
            .next_steps(steps)
            .breaks([Hop::BridgeNetfilter.drops(family)]);
        Some(suspicion)
    };
    view.pod_families().into_iter().filter_map(suspicion).collect()
}
