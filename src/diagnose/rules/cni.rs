//! The CNI's config and the addresses that it hands out.

use std::net::IpAddr;
use std::time::Duration;

use ipnetwork::IpNetwork;

use crate::analysis::ipam::PoolCount;
use crate::diagnose::case::Case;
use crate::diagnose::memory::is_leased;
use crate::diagnose::rule::{Rule, Suspicion};
use crate::diagnose::words::{excerpt, kubectl_name, list, span};
use crate::model::{Canary, Check, CniConfig, Family, Phase, Pod, ProbeKind, RangeSource, SandboxFailure, Vantage};

/// A CNI's installer may take its file away for a moment while it rewrites it.
const REWRITE: Duration = Duration::from_secs(4);

pub static POD_CIDR_MISSING: Rule = Rule {
    id: "pod-cidr-missing",
    checks: &[Check::Pool],
    hold: REWRITE,
    causes: &["cni-not-ready", "canary-missing"],
    suspect: pod_cidr_missing,
    ..Rule::USUAL
};

fn pod_cidr_missing<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let lacks_cidr = case.own_node().is_some_and(|node| node.pod_cidrs.is_empty());
    let needs_cidr = case.host_local().is_some_and(|host_local| host_local.source == RangeSource::PodCidr);
    let file = match case.cni.config.get() {
        Some(CniConfig::Active(network)) if needs_cidr => &network.file,
        // flannel writes its subnet file only once the Node has a pod CIDR.
        Some(CniConfig::Invalid { file, reason }) if reason.contains("subnet.env") => file,
        _ => return Vec::new(),
    };
    let suspicion = Suspicion::critical("This node has no pod CIDR, so its CNI has no addresses to give.")
        .fact("the Node's spec.podCIDRs is empty")
        .fact(format!("{file} takes its ranges from it"))
        .next_step("check that kube-controller-manager has --allocate-node-cidrs and a --cluster-cidr with room left: kubectl get events -A --field-selector reason=CIDRNotAvailable");
    if lacks_cidr { vec![suspicion] } else { Vec::new() }
}

pub static POOL_CIDR_MISMATCH: Rule = Rule {
    id: "pool-cidr-mismatch",
    checks: &[Check::Pool],
    explains: &["node-isolated"],
    causes: &["cni-not-ready", "canary-missing"],
    suspect: pool_cidr_mismatch,
    ..Rule::USUAL
};

fn pool_cidr_mismatch<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let (Some(network), Some(host_local)) = (case.network(), case.host_local()) else { return Vec::new() };
    if host_local.source == RangeSource::Fixed {
        return Vec::new();
    }
    let suspicion = |cidr: &IpNetwork| {
        let family = Family::of(cidr.ip());
        let ranges = case.range_sets().iter().filter(|set| set.family() == Some(family)).flat_map(|set| &set.0);
        let (inside, outside): (Vec<_>, Vec<_>) =
            ranges.partition(|range| cidr.contains(range.start) && cidr.contains(range.end));
        // A range beside the pod CIDR is an addition by the platform; only one in its place is a mismatch.
        let is_foreign = |ip: IpAddr| {
            let added = !inside.is_empty() && outside.iter().any(|range| range.subnet.contains(ip));
            Family::of(ip) == family && !cidr.contains(ip) && !added
        };
        let failures = case
            .path_failures(family)
            .filter(|probe| probe.id.vantage == Vantage::Pod || !case.remote().contains(probe));
        let mut facts = Vec::new();
        if inside.is_empty() && !outside.is_empty() {
            facts.push(format!("{} hands out {}", network.file, list(outside.iter().map(|range| range.subnet), 3)));
        }
        if let Some(bridge) = case.pod_bridge() {
            let foreign: Vec<IpNetwork> =
                bridge.addresses_in(family).filter(|address| is_foreign(address.ip())).collect();
            let has_own = bridge.addresses_in(family).any(|address| cidr.contains(address.ip()));
            // The bridge plugin refuses a second IPv4 address, but lets IPv6 ones stand side by side.
            if !foreign.is_empty() && (family == Family::Ipv4 || !has_own) {
                facts.push(format!("{} has {}", bridge.name, list(foreign, 3)));
            } else if !has_own && !inside.is_empty() && bridge.ports > 0 && case.hurts(&failures) {
                facts.push(format!("{} has no {family} address, so pods have no gateway", bridge.name));
            }
        }
        let strays: Vec<&str> = case
            .live_pods()
            .filter(|pod| pod.addresses.iter().any(|ip| is_foreign(*ip)))
            .map(|pod| pod.name.as_str())
            .collect();
        if !strays.is_empty() {
            facts.push(format!("pods with an address outside it: {}", list(strays, 5)));
        }
        let bridge = network.bridge.as_deref().map(|bridge| format!("ip link del {bridge}, ")).unwrap_or_default();
        (!facts.is_empty()).then(|| {
            let critical = case.hurts(&failures) || !case.cluster.sandbox_failures.is_empty();
            Suspicion::critical_if(critical, format!("This node's pod network does not match its pod CIDR {cidr}."))
                .family(family)
                .subject(cidr.to_string())
                .facts(facts)
                .facts(case.quote(&failures))
                .next_step(format!("drain the node, correct {}, then {bridge}and recreate its pods", network.file))
                .covers(failures)
                .hurts_peers()
        })
    };
    case.pod_cidrs().iter().filter_map(suspicion).collect()
}

pub static CNI_NOT_READY: Rule = Rule {
    id: "cni-not-ready",
    checks: &[Check::Pool],
    hold: REWRITE,
    causes: &["canary-missing"],
    suspect: cni_not_ready,
    ..Rule::USUAL
};

fn cni_not_ready<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    // Kubelet retries a sandbox about every 12 s, so a failure that outlasts this has happened again.
    const SANDBOX_RETRY: Duration = Duration::from_secs(15);
    let mentions_network =
        |text: &str| ["network", "cni", "plugin"].iter().any(|word| text.to_lowercase().contains(word));
    let kubelet_says =
        case.own_node().and_then(|node| node.not_ready_reason.as_deref()).filter(|reason| mentions_network(reason));
    let kubelet_fact = kubelet_says.map(|reason| format!("kubelet says: {}", excerpt(reason)));
    let has_room = |pool: &PoolCount| pool.used.is_some_and(|used| used < pool.capacity);
    let is_mended = |failure: &SandboxFailure| {
        failure.message.contains("no IP addresses available")
            && !case.pools.is_empty()
            && case.pools.iter().all(has_room)
    };
    let sandboxes: Vec<&SandboxFailure> = case
        .cluster
        .sandbox_failures
        .iter()
        .filter(|failure| mentions_network(&failure.message) && !is_mended(failure))
        .collect();
    let find_installer = format!(
        "kubectl get pods -A -o wide --field-selector spec.nodeName={}, and read the log of the CNI's pod",
        case.node
    );

    let suspicion = match (case.cni.config.get(), sandboxes.first()) {
        (Some(CniConfig::Invalid { file, reason }), _) => {
            Suspicion::critical("The CNI config is invalid, so new pods get no network.")
                .fact(format!("{file}: {}", excerpt(reason)))
                .next_step(format!("correct or remove {file}"))
        }
        // On a Ready node where no config was ever seen, the likelier fault is that we look in the wrong folder.
        (Some(CniConfig::Missing { folder }), _) if case.history.had_cni_config || kubelet_says.is_some() => {
            Suspicion::critical("This node has no CNI config, so new pods get no network.")
                .fact(format!("{folder} holds no .conf, .conflist or .json file"))
                .facts(
                    case.own_node()
                        .filter(|node| node.pod_cidrs.is_empty())
                        .map(|_| "the Node has no pod CIDR, which many CNIs wait for".into()),
                )
                .next_step(find_installer)
        }
        (_, Some(first)) => Suspicion::critical("Pod sandboxes keep failing on this node, so new pods get no network.")
            .facts(sandboxes.iter().map(|failure| format!("{}: {}", failure.pod, excerpt(&failure.message))))
            .next_step(format!("kubectl describe pod {}", kubectl_name(&first.pod)))
            .hold((first.count < 2).then_some(SANDBOX_RETRY)),
        // Kubelet takes up to 10 s to notice a config that has come back.
        _ if kubelet_says.is_some() && case.api_is_fresh() && case.network().is_none() => {
            Suspicion::critical("The container runtime has no working CNI, so new pods get no network.")
                .next_step(find_installer)
        }
        _ => return Vec::new(),
    };
    vec![suspicion.facts(kubelet_fact)]
}

pub static POD_ADDRESS_DUPLICATE: Rule = Rule {
    id: "pod-address-duplicate",
    checks: &[Check::Pool],
    explains: &["forward-blocked", "service-rules-stale"],
    suspect: pod_address_duplicate,
    ..Rule::USUAL
};

fn pod_address_duplicate<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    // A pod that ends gives its address back some seconds before its status says so.
    const STATUS_LAG: Duration = Duration::from_secs(8);
    if !case.api_is_fresh() {
        return Vec::new();
    }
    let holders = |address: &IpAddr| -> Vec<&str> {
        let holds = |pod: &&Pod| pod.phase == Phase::Running && !pod.terminating && pod.addresses.contains(address);
        case.live_pods().filter(holds).map(|pod| pod.name.as_str()).collect()
    };
    let lasting = case
        .history
        .address_in_doubt
        .iter()
        .filter(|(_, since)| case.history.single_look || case.age(**since) >= STATUS_LAG);
    let (shared, unleased): (Vec<_>, Vec<_>) = lasting
        .map(|(address, _)| (*address, holders(address)))
        .filter(|(address, pods)| pods.len() > 1 || (pods.len() == 1 && is_leased(case, *address) == Some(false)))
        .partition(|(_, pods)| pods.len() > 1);
    let Some((_, pods)) = shared.first().or(unleased.first()) else { return Vec::new() };
    let summary = match shared.first() {
        Some((address, _)) => format!("Several pods on this node have the address {address}."),
        None => "Running pods have no lease, so their addresses can be given to new pods.".to_owned(),
    };
    let to_shared = case.probes.filter(|probe| shared.iter().any(|(address, _)| probe.ip() == Some(*address)));
    let canary_shares =
        case.canary.pod().is_some_and(|canary| shared.iter().any(|(address, _)| canary.addresses.contains(address)));
    let mut families = shared.iter().chain(&unleased).map(|(address, _)| Family::of(*address));
    let family = families.next().filter(|first| families.all(|other| other == *first));
    let suspicion = Suspicion::critical_if(!shared.is_empty(), summary)
        .family(family)
        .facts(shared.iter().take(5).map(|(address, pods)| format!("{address} belongs to {}", list(pods, 4))))
        .facts(
            unleased.iter().take(5).map(|(address, pods)| format!("{address} of {} has no lease file", list(pods, 1))),
        )
        .next_step(format!(
            "kubectl delete pod {}, and the others named, then find what removed the lease files",
            kubectl_name(pods.first().copied().unwrap_or_default())
        ))
        .covers(to_shared)
        .covers(case.probes.losing().filter(|probe| {
            canary_shares && (probe.id.vantage == Vantage::Pod || probe.id.kind == ProbeKind::CanaryService)
        }));
    vec![if shared.is_empty() { suspicion.hides_if(false) } else { suspicion.hurts_peers() }]
}

pub static CANARY_MISSING: Rule = Rule {
    id: "canary-missing",
    checks: &[Check::Dns, Check::Service],
    // Longer than a rollout takes to replace one.
    hold: Duration::from_secs(30),
    suspect: canary_missing,
    ..Rule::USUAL
};

fn canary_missing<'a>(case: &Case<'a>) -> Vec<Suspicion<'a>> {
    let Canary::Absent { since, reason } = &case.canary else { return Vec::new() };
    let pod = case.cluster.pods.items().iter().filter(|pod| pod.canary).min_by_key(|pod| pod.terminating);
    let state = match pod {
        Some(pod) => {
            let sandbox = case.cluster.sandbox_failures.iter().find(|failure| failure.pod == pod.name);
            let why = sandbox.map(|failure| failure.message.as_str()).or(pod.trouble.as_deref());
            Some(format!("pod {}: {}", pod.name, why.map_or_else(|| format!("{:?}", pod.phase), excerpt)))
        }
        None => case.cluster.pods.get().map(|_| "no canary pod is placed on this node".to_owned()),
    };
    let step = match pod {
        Some(pod) => format!("kubectl describe pod {}", kubectl_name(&pod.name)),
        None => "kubectl describe daemonset -A -l app.kubernetes.io/name=nodenet,app.kubernetes.io/component=canary"
            .to_owned(),
    };
    let suspicion =
        Suspicion::warning("The canary is not connected, so faults that only pods meet go unseen on this node.")
            .fact(format!("for {}: {reason}", span(case.age(*since))))
            .facts(state)
            .next_step(step);
    vec![suspicion]
}
