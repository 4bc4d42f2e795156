//! Pools that are empty, filling, too small or leaking.

use crate::analysis::ipam::{MOST_BRIDGE_PORTS, PoolCount};
use crate::diagnose::case::Case;
use crate::diagnose::rule::{Hides, Rule, Suspicion};
use crate::diagnose::words::{count, list, span};
use crate::model::{Check, Family, Link, Pool};

/// Anything that pods use up: a range set's addresses, or a bridge's ports.
struct Supply<'a> {
    subject: &'a str,
    family: Option<Family>,
    unit: &'static str,
    capacity: u64,
    used: Option<u64>,
    leaked: Option<u64>,
    /// The bridge whose ports are the measure.
    bridge: Option<&'a str>,
    serves_pods: bool,
}

fn supplies<'a>(case: &'a Case) -> Vec<Supply<'a>> {
    let addresses = |pool: &'a PoolCount| Supply {
        subject: &pool.cidr,
        family: Some(pool.family),
        unit: "addresses",
        capacity: pool.capacity,
        used: pool.used,
        leaked: pool.leaked(),
        bridge: pool.counted_bridge.as_deref(),
        serves_pods: pool.serves_pods,
    };
    let is_pod_bridge = |link: &Link| case.pod_bridge().is_some_and(|bridge| bridge.index == link.index);
    let ports = |bridge: &'a Link| Supply {
        subject: &bridge.name,
        family: None,
        unit: "bridge ports",
        capacity: MOST_BRIDGE_PORTS,
        used: Some(bridge.ports.into()),
        leaked: None,
        bridge: Some(&bridge.name),
        serves_pods: is_pod_bridge(bridge),
    };
    let bridges = case
        .host
        .links
        .items()
        .iter()
        .filter(|link| is_pod_bridge(link) || case.policy.counted_bridges.contains(&link.name));
    case.pools.iter().map(addresses).chain(bridges.map(ports)).collect()
}

impl Supply<'_> {
    fn is_nearly_full(&self, case: &Case, used: u64) -> bool {
        used > 0 && u128::from(used) * 100 >= u128::from(self.capacity) * u128::from(case.policy.nearly_full_percent)
    }

    fn describe<'a>(&self, case: &Case, suspicion: Suspicion<'a>) -> Suspicion<'a> {
        let counted = match (self.bridge, case.host_local()) {
            (Some(bridge), _) => format!(", by the ports of {bridge}"),
            (None, Some(host_local)) => format!(", by the leases in {}", host_local.lease_folder),
            (None, None) => String::new(),
        };
        let leaked = match self.leaked {
            Some(leaked) => Some(format!("{leaked} of them leaked")),
            None => self.bridge.is_none().then(|| "how many are leaked is unknown".to_owned()),
        };
        let step = match (self.bridge, self.leaked) {
            (Some(bridge), _) => {
                format!("ip link show master {bridge}; remove containers, or give the bridge a larger range")
            }
            (None, Some(1..)) => "free the leaked leases as `nodenet explain pool-leaked` shows".to_owned(),
            (None, _) => format!(
                "kubectl get pods -A --field-selector spec.nodeName={}; move pods away, or give the node a larger range",
                case.node
            ),
        };
        let of_all = if self.capacity < Pool::MOST_REPORTED { format!(" of {}", self.capacity) } else { String::new() };
        suspicion
            .family(self.family)
            .subject(self.subject)
            .facts(self.used.map(|used| format!("{used}{of_all} {} are in use{counted}", self.unit)))
            .facts(leaked)
            .next_step(step)
    }
}

fn leak_list(case: &Case, subject: &str) -> Option<String> {
    let leaks = case.pools.iter().find(|pool| pool.cidr == subject)?.leaks.as_ref()?;
    (!leaks.certain.is_empty()).then(|| format!("leased to no pod: {}", list(&leaks.certain, 20)))
}

pub static POOL_EXHAUSTED: Rule = Rule {
    id: "pool-exhausted",
    checks: &[Check::Pool],
    causes: &["cni-not-ready", "canary-missing", "pool-leaked", "pool-nearly-full", "pool-too-small"],
    suspect: pool_exhausted,
    ..Rule::USUAL
};

fn pool_exhausted<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let waiting = case.live_pods().filter(|pod| pod.addresses.is_empty() && !pod.terminating).count();
    let suspicion = |supply: &Supply| {
        let who = if supply.serves_pods { "pods" } else { "containers on it" };
        let summary = format!(
            "All {} {} of {} are in use, so new {who} cannot start.",
            supply.capacity, supply.unit, supply.subject
        );
        supply
            .describe(case, Suspicion::critical(summary))
            .hides(if supply.serves_pods { Hides::All } else { Hides::SameSubject })
            .facts(leak_list(case, supply.subject))
            .facts(
                (supply.serves_pods && waiting > 0)
                    .then(|| format!("{} for an address", count(waiting, "pod waits", "pods wait"))),
            )
    };
    supplies(case)
        .iter()
        .filter(|supply| supply.used.is_some_and(|used| used >= supply.capacity))
        .map(suspicion)
        .collect()
}

pub static POOL_NEARLY_FULL: Rule =
    Rule { id: "pool-nearly-full", checks: &[Check::Pool], suspect: pool_nearly_full, ..Rule::USUAL };

fn pool_nearly_full<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |supply: &Supply| {
        let used = supply.used.filter(|used| supply.is_nearly_full(case, *used))?;
        let summary = format!(
            "Only {} of the {} {} of {} are left.",
            supply.capacity.saturating_sub(used),
            supply.capacity,
            supply.unit,
            supply.subject
        );
        Some(supply.describe(case, Suspicion::warning(summary)))
    };
    supplies(case).iter().filter_map(suspicion).collect()
}

pub static POOL_TOO_SMALL: Rule =
    Rule { id: "pool-too-small", checks: &[Check::Pool], suspect: pool_too_small, ..Rule::USUAL };

fn pool_too_small<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let Some(most_pods) = case.own_node().and_then(|node| node.max_pods) else { return Vec::new() };
    let suspicion = |supply: &Supply| {
        let summary = format!(
            "This node accepts {most_pods} pods, but {} has only {} {}.",
            supply.subject, supply.capacity, supply.unit
        );
        supply
            .describe(case, Suspicion::warning(summary))
            .fact(format!("the Node allows {most_pods} pods, so the scheduler will place more than can start"))
            .next_step(format!(
                "set kubelet's maxPods to {} or less, or give the node a larger pod CIDR",
                supply.capacity
            ))
    };
    supplies(case).iter().filter(|supply| supply.serves_pods && supply.capacity < most_pods).map(suspicion).collect()
}

pub static POOL_LEAKED: Rule = Rule {
    id: "pool-leaked",
    checks: &[Check::Pool],
    causes: &["pool-nearly-full"],
    suspect: pool_leaked,
    ..Rule::USUAL
};

fn pool_leaked<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let suspicion = |(pool, supply): (&PoolCount, &Supply)| {
        let leaks = pool.leaks.as_ref().filter(|leaks| leaks.total() > 0)?;
        let summary =
            format!("In {}, {} leased to no pod.", pool.cidr, count(leaks.total(), "address is", "addresses are"));
        let doubtful = (leaks.among_doubtful > 0).then(|| {
            format!(
                "{} more cannot be named, since starting pods may hold some of the newer leases",
                leaks.among_doubtful
            )
        });
        let suspicion = supply
            .describe(case, Suspicion::warning(summary))
            .facts(leak_list(case, &pool.cidr))
            .facts(doubtful)
            .fact(format!(
                "each is older than {}, and a pod list taken since shows no holder",
                span(case.policy.leak_grace)
            ))
            .hides_if(!supply.is_nearly_full(case, pool.used?.saturating_sub(leaks.total())));
        Some(suspicion)
    };
    case.pools.iter().zip(&supplies(case)).filter_map(suspicion).collect()
}
