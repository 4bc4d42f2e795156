//! A check that applies cannot see what it needs, so its silence means nothing.

use strum::IntoEnumIterator;

use super::prelude::*;
use crate::analysis::next_pod;
use crate::diagnose::{overrides, phrases, status};

pub static FINDING: Definition = Definition {
    rank: Rank::Blindness,
    // An API server that is starting denies everything for a moment.
    hold: Duration::from_secs(5),
    raise,
    affects: Affects::Nothing,
    ..Definition::named("check-blind")
};

/// A watch that has broken is made again well within this.
const STALE: Duration = Duration::from_secs(60);

const FROM_THE_API: [(Source, &[Check]); 7] = [
    (Source::DnsService, &[Check::Dns]),
    (Source::CanaryService, &[Check::Service]),
    (Source::Node, &[Check::Pool, Check::Dualstack]),
    (Source::Pods, &[Check::Pool]),
    (Source::ServiceRanges, &[Check::Dualstack]),
    (Source::Peers, &[Check::Peers]),
    (Source::TargetServices, &[Check::Targets]),
];

type Gap = (&'static [Check], String);

fn raise<'a>(view: &View<'a>) -> Vec<Suspicion<'a>> {
    // A command's notes say what its rights did not reach.
    if view.mode().runs_as_user() {
        return Vec::new();
    }
    let (from_the_api, on_the_node) =
        if view.in_cluster() { (api_gaps(view), node_gaps(view)) } else { Default::default() };
    let again = |probe: &ProbeResult| probe.failing_since != Some(probe.at) || view.is_open(&FINDING);
    let unsent = view.unsent().filter(again);
    let unprobeable = target_failing::never_probed(view);
    let checks: BTreeSet<Check> = (from_the_api.iter().chain(&on_the_node))
        .flat_map(|(checks, _)| checks.iter().copied())
        .chain(Check::iter().filter(|check| view.unsent_for(*check).filter(again).any()))
        .chain((!unprobeable.is_empty()).then_some(Check::Targets))
        .collect();
    if checks.is_empty() {
        return Vec::new();
    }
    let read_values = || {
        step("Read this release's values with helm get values. This finds its name.")
            .command("helm list -A --filter nodenet")
    };
    let steps = match view.own_node().and_then(|node| node.preset.as_deref()) {
        _ if view.awaits_the_api() && view.cluster.api.stale_since.is_some() => vec![
            step("Find the API servers' addresses.")
                .command("kubectl get endpointslices -n default -l kubernetes.io/service-name=kubernetes"),
            step("Give them as the chart's api.addresses."),
        ],
        _ if !from_the_api.is_empty() && !from_the_api.iter().any(|(_, why)| is_refusal(why)) => vec![
            step("See whether the API server is ready.").command("kubectl get --raw '/readyz?verbose'"),
            step("Read the agent's log. The evidence says how the read fails."),
        ],
        _ if !from_the_api.is_empty() => vec![
            step("See which of the agent's role bindings exist.")
                .command("kubectl get clusterrolebinding,rolebinding -A -l app.kubernetes.io/name=nodenet"),
            step("Run helm upgrade with the same values, which brings back what is missing."),
        ],
        _ if unsent.any() => {
            let prober = if unsent.from(Vantage::Host).any() { "agent" } else { "canary" };
            vec![
                step(format!("Compare the {prober}'s limits with the error in the evidence."))
                    .command(format!("kubectl describe pods -A -l {}", steps::own_component(prober))),
            ]
        }
        _ if on_the_node.is_empty() => vec![read_values(), step("Give each of these targets a TCP port.")],
        Some(preset) => vec![read_values(), step(format!("Set platform={preset}, the preset that this node needs."))],
        None => {
            vec![step("Compare what each check reads with the chart's platform and hostPaths.").runbook(FINDING.id)]
        }
    };
    let (names, is) = (list(&checks, 6), if checks.len() == 1 { "check is" } else { "checks are" });
    let fact = |(checks, why): &Gap| format!("{}: {why}", list(*checks, 6));
    let mut suspicion = Suspicion::warning(format!(
        "The {names} {is} blind on this node, wholly or in part, so a fault there could go unseen."
    ))
    .facts(from_the_api.iter().chain(&on_the_node).map(fact))
    .facts(phrases::quote(&unsent, &view.excused).into_iter().map(Fact::Probe))
    .facts(unprobeable.iter().map(|name| format!("targets: {name} is not a TCP port, so it cannot be probed")))
    .next_steps(steps);
    suspicion.checks.extend(checks);
    vec![suspicion]
}

fn api_gaps(view: &View) -> Vec<Gap> {
    // Then another finding says why the API is out of reach.
    if view.probes.of(&[ApiService, ApiEndpoint]).from(Vantage::Host).failing().any() {
        return Vec::new();
    }
    let is_stale = view.cluster.api.stale_since.is_some_and(|since| view.age(since) >= STALE);
    let stale = Source::LiveApi.why_unreadable(view).filter(|_| is_stale);
    let stale = stale.map(|why| (&[Check::Dns, Check::Pool, Check::Dualstack][..], why));
    FROM_THE_API
        .into_iter()
        .filter_map(|(source, checks)| Some((checks, source.why_failed(view)?)))
        .chain(stale)
        .collect()
}

fn node_gaps(view: &View) -> Vec<Gap> {
    let is_ready = view.own_node().is_some_and(|node| node.ready);
    let wrong_folder = match view.cni.config.get() {
        Some(CniConfig::Missing { folder }) if is_ready && !view.history.had_cni_config => {
            Some(format!("the node is Ready, but there is no CNI config in {folder}; {}", status::wrong_folder(view)))
        }
        _ => None,
    };
    let unreadable = |source: Source| source.why_failed(view).filter(|_| view.settings.runs_as_root);
    // Ranges that wait for a pod CIDR are a finding of their own.
    let leases = unreadable(Source::Leases).filter(|_| !view.pod_cidrs().is_empty());
    // A stray config may name an IPAM that the cluster does not have, which is a finding of its own too.
    let is_stray =
        || !overrides::of(view, cni_config_changed::FINDING.id).ignore && next_pod::difference(view).is_some();
    let records = Source::IpamRecords
        .why_failed(view)
        .filter(|_| (view.api_is_fresh() || view.cni.ipamd.is_some()) && !is_stray());
    let forwarding = view.host.sysctls.get("net.ipv4.ip_forward").and_then(Observed::why_failed);
    let gaps: [(&'static [Check], Option<String>); 5] = [
        (&[Check::Pool], unreadable(Source::CniConfig).or(wrong_folder)),
        (&[Check::Pool], leases),
        (&[Check::Pool], records),
        (&[Check::Service, Check::Dualstack], Source::Links.why_failed(view)),
        (&[Check::Service], forwarding.map(|why| format!("sysctls cannot be read: {why}"))),
    ];
    gaps.into_iter().filter_map(|(checks, why)| Some((checks, why?))).collect()
}

/// Whether the API server turns down the agent's token or its rights.
fn is_refusal(why: &str) -> bool {
    ["RBAC", "(401)", "(403)"].iter().any(|mark| why.contains(mark))
}
