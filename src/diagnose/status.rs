//! Each check's status, the verdict, and the notes that say what could not be seen.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use strum::IntoEnumIterator;

use super::case::Case;
use super::judge::Cause;
use super::words;
use crate::model::ProbeKind::*;
use crate::model::{
    Canary, Check, CniConfig, Finding, Ipam, Note, Observed, ProbeKind, Reason, Severity, Status, Vantage,
};

/// Failing for this long is no longer a lost packet, even while the cause is still being confirmed.
const KEEPS_FAILING: Duration = Duration::from_secs(6);
const WRONG_FOLDER: &str = "if the CNI keeps its config elsewhere, set the chart's `platform` or `hostPaths.cniConf`";

fn check_of(kind: ProbeKind) -> Option<Check> {
    match kind {
        DnsNameserver | DnsService | DnsReplica | DnsSearch | DnsWildcard => Some(Check::Dns),
        ApiService | ApiEndpoint | CanaryService => Some(Check::Service),
        Peer | PeerMtu => Some(Check::Peers),
        Target | TargetEndpoint => Some(Check::Targets),
        DnsUpstream | DnsZone | ReplicaPod | CanaryPod | KubeProxy => None,
    }
}

pub fn checks_of(cause: &Cause) -> BTreeSet<Check> {
    let by_probes = cause.suspicion.covers.iter().filter_map(|probe| check_of(probe.id.kind));
    cause.rule.checks.iter().copied().chain(by_probes).collect()
}

pub fn verdict(case: &Case, checks: &BTreeMap<Check, Status>, findings: &[Finding]) -> Status {
    let has = |status| checks.values().any(|own| *own == status);
    match findings.iter().map(|finding| finding.severity).min() {
        Some(Severity::Critical) => Status::Failing,
        _ if case.is_joining() => Status::Unknown,
        Some(Severity::Warning) => Status::Degraded,
        None if has(Status::Degraded) => Status::Degraded,
        None if has(Status::Healthy) => Status::Healthy,
        None => Status::Unknown,
    }
}

pub fn checks(case: &Case, causes: &[Cause], findings: &[Finding]) -> (BTreeMap<Check, Status>, Vec<Note>) {
    let mut notes: Vec<Note> = general_notes(case).into_iter().map(|text| Note { check: None, text }).collect();
    let mut checks = BTreeMap::new();
    for check in Check::iter() {
        let (mut status, mut texts) = match check {
            Check::Dns | Check::Service => probed(case, check),
            Check::Pool => pool(case),
            Check::Dualstack => dualstack(case),
            Check::Peers => peers(case),
            Check::Targets => targets(case),
        };
        match findings.iter().filter(|finding| finding.checks.contains(&check)).map(|finding| finding.severity).min() {
            Some(Severity::Critical) => status = Status::Failing,
            Some(Severity::Warning) => status = Status::Degraded,
            None if case.is_joining() && causes.iter().any(|cause| checks_of(cause).contains(&check)) => {
                status = Status::Unknown
            }
            None if awaits_a_cause(case, causes, check) => {
                status = Status::Degraded;
                texts.push("probes are failing; the cause is being confirmed".into());
            }
            None => {}
        }
        checks.insert(check, status);
        notes.extend(texts.into_iter().map(|text| Note { check: Some(check), text }));
    }
    (checks, notes)
}

fn awaits_a_cause(case: &Case, causes: &[Cause], check: Check) -> bool {
    let settled = |cause: &&Cause| cause.onset.open || cause.ignored || cause.held_long;
    case.probes.dead().iter().any(|probe| {
        probe.id.kind.is_essential()
            && check_of(probe.id.kind) == Some(check)
            && case.failing_for(probe) >= KEEPS_FAILING
            && !causes.iter().filter(settled).any(|cause| cause.suspicion.covers.contains(probe))
    })
}

fn unknown(what: &str, observed: Option<&str>) -> Option<String> {
    observed.map(|reason| format!("{what} unknown: {reason}"))
}

fn general_notes(case: &Case) -> Vec<String> {
    let mut notes = Vec::new();
    if !case.in_cluster() {
        notes.push("not in a cluster: only this machine's own state and the given targets are judged".to_owned());
    } else if matches!(case.canary, Canary::Disabled) {
        notes.push("host vantage only: the canary is off, so faults that only pods meet are not seen".to_owned());
    }
    if let Canary::Absent { reason, .. } = &case.canary {
        notes.push(format!("nothing is probed from a pod: {reason}"));
    }
    if case.is_joining() {
        notes.push("the node has only just joined, and is not Ready yet".to_owned());
    }
    if let Some(since) = case.cluster.api.stale_since {
        let error = case.cluster.api.error.as_deref().unwrap_or("no answer");
        notes.push(format!("what is known of the cluster is {} old: {error}", words::span(case.age(since))));
    }
    notes.extend(case.cluster.api.denied.iter().cloned());
    if case.cluster.node == Observed::Present(None) {
        notes.push(format!("the API has no Node named {}", case.node));
    }
    notes.extend(unknown("the Node is", case.cluster.node.why_unknown()));
    notes.extend(unknown("this node's pods are", case.cluster.pods.why_unknown()));
    notes.extend(unknown("links are", case.host.links.why_unknown()));
    notes.extend(unknown("conntrack is", case.host.conntrack.why_unknown()));
    notes.extend(unknown("the neighbour tables are", case.host.neighbour_tables.why_unknown()));
    notes.extend(
        case.host
            .sysctls
            .iter()
            .filter_map(|(name, value)| unknown(&format!("{name} is"), value.why_unknown()))
            .take(3),
    );
    notes.extend(words::quote(&case.excused.because(&[Reason::Local]), &case.excused));
    notes
}

fn probed(case: &Case, check: Check) -> (Status, Vec<String>) {
    if !case.in_cluster() {
        return (Status::NotApplicable, Vec::new());
    }
    let cluster = &case.cluster;
    let gaps = if check == Check::Dns {
        vec![
            unknown(
                "pods' nameservers are",
                case.host.resolver.why_unknown().filter(|_| case.pod_resolver().is_none()),
            ),
            unknown("the DNS Service is", cluster.dns_service.why_unknown()),
            unknown("the DNS replicas are", case.dns_service().and_then(|service| service.endpoints.why_unknown())),
        ]
    } else {
        vec![
            cluster
                .api
                .servers
                .is_empty()
                .then(|| "the API servers' own addresses are unknown; set `api.addresses`".into()),
            unknown("the canary Service is", cluster.canary_service.why_unknown()),
        ]
    };
    let status = if !case.probes.iter().any(|probe| check_of(probe.id.kind) == Some(check)) {
        Status::Unknown
    } else if matches!(case.canary, Canary::Absent { .. }) {
        Status::Degraded
    } else {
        Status::Healthy
    };
    (status, gaps.into_iter().flatten().collect())
}

fn pool(case: &Case) -> (Status, Vec<String>) {
    let (status, note) = match &case.cni.config {
        Observed::Present(CniConfig::Active(network)) => match &network.ipam {
            Ipam::Other(name) => {
                (Status::NotApplicable, Some(format!("pod addresses come from {name}, which nodenet cannot count")))
            }
            Ipam::HostLocal(host_local) => {
                let gap = unknown("the ranges are", host_local.range_sets.why_unknown())
                    .or(unknown("the leases are", case.cni.leases.why_unknown()));
                (if gap.is_none() && !case.pools.is_empty() { Status::Healthy } else { Status::Unknown }, gap)
            }
        },
        Observed::Present(CniConfig::Invalid { file, reason }) => (Status::Unknown, Some(format!("{file}: {reason}"))),
        Observed::NotApplicable(reason) => (Status::NotApplicable, Some(reason.clone())),
        _ if !case.in_cluster() => (Status::NotApplicable, unknown("the CNI config is", case.cni.config.why_unknown())),
        Observed::Present(CniConfig::Missing { folder }) => {
            (Status::Unknown, Some(format!("no CNI config in {folder}; {WRONG_FOLDER}")))
        }
        config => (Status::Unknown, unknown("the CNI config is", config.why_unknown())),
    };
    let counted_from_netlink = status == Status::NotApplicable && !case.pools.is_empty();
    (if counted_from_netlink { Status::Healthy } else { status }, note.into_iter().collect())
}

fn dualstack(case: &Case) -> (Status, Vec<String>) {
    let status = match case.own_node() {
        _ if !case.in_cluster() => Status::NotApplicable,
        Some(_) if case.host.links.get().is_some() => Status::Healthy,
        _ => Status::Unknown,
    };
    (status, unknown("the Service ranges are", case.cluster.service_cidrs.why_unknown()).into_iter().collect())
}

fn peers(case: &Case) -> (Status, Vec<String>) {
    let probes = case.probes.of(&[Peer]);
    match &case.cluster.peers {
        Observed::NotApplicable(_) => (Status::NotApplicable, Vec::new()),
        _ if case.policy.mesh_port.is_none() => (Status::NotApplicable, Vec::new()),
        peers @ (Observed::Unknown(_) | Observed::Pending) => {
            (Status::Unknown, unknown("the peers are", peers.why_unknown()).into_iter().collect())
        }
        Observed::Present(peers) if peers.is_empty() => {
            (Status::NotApplicable, vec!["no other node has a canary".into()])
        }
        Observed::Present(_) if !probes.any_passed() => (Status::Unknown, vec!["no peer is answering".into()]),
        Observed::Present(_) => {
            let hosts = probes.from(Vantage::Host);
            let filtered = hosts.any() && !hosts.ever_passed();
            let note = filtered
                .then(|| "no peer's own address has ever answered on the mesh port; it may be filtered".to_owned());
            (Status::Healthy, note.into_iter().collect())
        }
    }
}

fn targets(case: &Case) -> (Status, Vec<String>) {
    let probes = case.probes.of(&[Target, TargetEndpoint]);
    let unprobed = case.policy.targets.iter().filter(|target| !probes.iter().any(|probe| probe.id.name == target.name));
    let notes: Vec<String> = unprobed
        .map(|target| format!("{} has not been probed: {}", target.name, super::rules::why_unprobed(case, target)))
        .collect();
    let status = match notes.is_empty() {
        _ if case.policy.targets.is_empty() => Status::NotApplicable,
        true => Status::Healthy,
        false => Status::Unknown,
    };
    (status, notes)
}
