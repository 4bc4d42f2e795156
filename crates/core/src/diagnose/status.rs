//! Each check's status, the verdict, and the notes that say what could not be seen.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use strum::IntoEnumIterator;

use super::cause::Cause;
use super::excuses::is_filtered_udp;
use super::findings::target_failing::why_unprobed;
use super::findings::{check_blind, path_slow};
use super::view::View;
use super::{one_shot, overrides, phrases, pool_status, traffic};
use crate::model::ProbeKind::*;
use crate::model::{
    Canary, Check, CniConfig, Family, Finding, Ipam, Note, Observed, Place, ProbeKind, ProbeResult, Reason, Severity,
    Status, Vantage,
};

/// Failing for this long is no longer a lost packet, even while the cause is still being confirmed.
const KEEPS_FAILING: Duration = Duration::from_secs(6);

/// What to set where the CNI's config is not found.
pub fn wrong_folder(view: &View) -> String {
    match view.own_node().and_then(|node| node.preset.as_deref()) {
        Some(preset) => format!("this node needs the chart's `platform={preset}`, or else `hostPaths.cniConf`"),
        None => "if the CNI keeps its config elsewhere, set the chart's `platform` or `hostPaths.cniConf`".into(),
    }
}

/// While the agent is new: the checks that it cannot call healthy yet.
pub fn doubts_at_start(view: &View, causes: &[Cause]) -> BTreeSet<Check> {
    if !view.is_starting() {
        return BTreeSet::new();
    }
    let is_named = |probe| causes.iter().any(|cause| cause.onset.stage.is_open() && cause.stands_for(probe));
    let failing = view.probes.iter().filter(|probe| probe.all_failed() && !is_named(probe)).map(|probe| &probe.id);
    let unproven = failing.chain(&view.history.awaited).filter(|id| id.kind.is_essential());
    let suspected = causes.iter().filter(|cause| cause.is_suspected() && !cause.overrides.ignore);
    let unread =
        [(view.cluster.dns_service.is_pending(), Check::Dns), (view.cluster.node.is_pending(), Check::Service)];
    (unproven.filter_map(|id| id.kind.traits().check))
        .chain(suspected.flat_map(|cause| cause.claim.checks.iter().copied()))
        .chain(unread.into_iter().filter(|(is_unread, _)| *is_unread && view.in_cluster()).map(|(_, check)| check))
        .collect()
}

pub fn verdict(view: &View, causes: &[Cause], checks: &BTreeMap<Check, Status>, findings: &[Finding]) -> Status {
    let has = |status| checks.values().any(|own| *own == status);
    match findings.iter().map(|finding| finding.severity).min() {
        Some(Severity::Critical) => Status::Failing,
        _ if view.is_joining() || view.awaits_the_api() => Status::Unknown,
        _ if view.unsent().any() && view.probes.none() => Status::Unknown,
        Some(Severity::Warning) => Status::Degraded,
        None if has(Status::Degraded) => Status::Degraded,
        None if Check::iter().any(|check| is_blind(view, check)) => Status::Unknown,
        None if one_shot::saw_too_little(view, checks) => Status::Unknown,
        None if has(Status::Healthy) && doubts_at_start(view, causes).is_empty() => Status::Healthy,
        None => Status::Unknown,
    }
}

pub fn checks(view: &View, causes: &[Cause], findings: &[Finding]) -> (BTreeMap<Check, Status>, Vec<Note>) {
    let mut notes: Vec<Note> = general_notes(view).into_iter().map(|text| Note::new(None, text)).collect();
    notes.extend(super::firewall::notes(view));
    let mut checks = BTreeMap::new();
    let doubts = doubts_at_start(view, causes);
    for check in Check::iter() {
        let (mut status, mut texts) = one_shot::status(view, check).unwrap_or_else(|| match check {
            Check::Dns | Check::Service => probed(view, check),
            Check::Pool => pool(view),
            Check::Dualstack => dualstack(view),
            Check::Peers => peers(view),
            Check::Targets => targets(view),
        });
        if status == Status::Healthy && is_blind(view, check) {
            // An agent is about to raise `check-blind`, which a single look never does.
            status = if view.mode().runs_as_user() { Status::Unknown } else { Status::Degraded };
        }
        // Being blind does not make a check that is unknown any better known.
        let says_more = |finding: &&Finding| status != Status::Unknown || finding.id != check_blind::FINDING.id;
        let affecting = findings.iter().filter(|finding| finding.checks.contains(&check)).filter(says_more);
        match affecting.map(|finding| finding.severity).min() {
            Some(Severity::Critical) => status = Status::Failing,
            Some(Severity::Warning) => status = Status::Degraded,
            None if view.is_joining()
                && causes.iter().any(|cause| cause.is_suspected() && cause.claim.checks.contains(&check)) =>
            {
                status = Status::Unknown
            }
            None if awaits_a_cause(view, causes, check) => {
                status = Status::Degraded;
                texts.push("probes are failing; the cause is being confirmed".into());
            }
            None if status == Status::Healthy && doubts.contains(&check) => {
                status = Status::Unknown;
                texts.push("the agent has only just started, and has not seen this work yet".into());
            }
            None => {}
        }
        checks.insert(check, status);
        notes.extend(texts.into_iter().map(|text| Note::new(Some(check), text)));
    }
    (checks, notes)
}

fn is_blind(view: &View, check: Check) -> bool {
    view.unsent_for(check).any() && !overrides::of(view, check_blind::FINDING.id).ignore
}

fn awaits_a_cause(view: &View, causes: &[Cause], check: Check) -> bool {
    let is_of_check = |kind: ProbeKind| kind.is_essential() && kind.traits().check == Some(check);
    let lost = match check {
        Check::Dualstack => traffic::lost_alone(view, Family::Ipv4).and(&traffic::lost_alone(view, Family::Ipv6)),
        _ => view.probes.dead().filter(|probe| is_of_check(probe.id.kind)),
    };
    // An outage that outlasts the finding that told of it is no lost packet either.
    let was_told = |probe: &ProbeResult| {
        let mut outages = causes.iter().filter_map(|cause| cause.onset.outages.last()).filter(|outage| outage.certain);
        outages.any(|outage| probe.failing_since.is_some_and(|since| since < probe.at.min(outage.ended)))
    };
    lost.iter().any(|probe| {
        (view.failing_for(probe) >= KEEPS_FAILING || was_told(probe))
            && !causes.iter().any(|cause| cause.onset.stage.is_open() && cause.stands_for(probe))
    })
}

fn unknown(what: &str, observed: Option<&str>) -> Option<String> {
    observed.map(|reason| format!("{what} unknown: {reason}"))
}

fn general_notes(view: &View) -> Vec<String> {
    let mut notes = Vec::new();
    if !view.in_cluster() {
        notes.push("not in a cluster: only this machine's own state and the given targets are judged".to_owned());
    } else if view.mode().is_at(Place::Pod) {
        notes.extend(view.is_pod_with_other_dns().then(|| one_shot::OTHER_DNS.to_owned()));
    } else if matches!(view.canary, Canary::Disabled) {
        notes.push("host vantage only: the canary is off, so faults that only pods meet are not seen".to_owned());
    }
    if let Canary::Absent { reason, .. } = &view.canary {
        notes.push(format!("nothing is probed from a pod: {reason}"));
    }
    if view.awaits_the_api() {
        notes
            .push("DNS and Services are not probed until the API has told the kubernetes Service's address".to_owned());
    }
    if view.is_joining() {
        notes.push("the node has only just joined, and is not Ready yet".to_owned());
    }
    if let Some(since) = view.cluster.api.stale_since {
        let error = view.cluster.api.error.as_deref().unwrap_or("no answer");
        notes.push(format!("what is known of the cluster is {} old: {error}", phrases::span(view.age(since))));
    }
    notes.extend(overrides::notes(view));
    notes.extend(view.history.saving_trouble.iter().map(String::from));
    notes.extend(super::findings::shared::tenants::notes(view));
    notes.extend(view.cluster.api.denied.iter().filter(|_| !view.mode().runs_as_user()).map(String::from));
    if view.cluster.node == Observed::Present(None) {
        notes.push(format!("the API has no Node named {}", view.node));
    }
    notes.extend(unknown("the Node is", view.cluster.node.why_unknown()));
    notes.extend(unknown("this node's pods are", view.cluster.pods.why_unknown()));
    notes.extend(unknown("links are", view.host.links.why_unknown()));
    notes.extend(unknown("conntrack is", view.host.conntrack.why_unknown()));
    notes.extend(unknown("the neighbour tables are", view.host.neighbour_tables.why_unknown()));
    notes.extend(
        view.host
            .sysctls
            .iter()
            .filter_map(|(name, value)| unknown(&format!("{name} is"), value.why_unknown()))
            .take(3),
    );
    notes.extend(phrases::quote(&view.excused.because(&[Reason::Local]), &view.excused));
    notes
}

fn probed(view: &View, check: Check) -> (Status, Vec<String>) {
    if !view.in_cluster() {
        return (Status::NotApplicable, Vec::new());
    }
    let cluster = &view.cluster;
    let gaps = if check == Check::Dns {
        vec![
            unknown(
                "pods' nameservers are",
                view.host.resolver.why_unknown().filter(|_| view.pod_resolver().is_none()),
            ),
            unknown("the DNS Service is", cluster.dns_service.why_unknown()),
            unknown("the DNS replicas are", view.dns_service().and_then(|service| service.endpoints.why_unknown())),
            super::findings::dns_upstream_failing::note(view),
        ]
    } else {
        vec![
            (cluster.api.servers.is_empty() && !view.mode().is_at(Place::Pod))
                .then(|| "the API servers' own addresses are unknown; set `api.addresses`".into()),
            unknown("the canary Service is", cluster.canary_service.why_unknown()),
        ]
    };
    let status = if !view.probes.iter().any(|probe| probe.id.kind.traits().check == Some(check)) {
        Status::Unknown
    } else if matches!(view.canary, Canary::Absent { .. }) {
        Status::Degraded
    } else {
        Status::Healthy
    };
    (status, gaps.into_iter().flatten().collect())
}

fn pool(view: &View) -> (Status, Vec<String>) {
    let (status, note) = match &view.cni.config {
        Observed::Present(CniConfig::Active(network)) => match &network.ipam {
            Ipam::Other(name) => return counted_from_netlink(view, pool_status::without_leases(view, name)),
            Ipam::HostLocal(_) if matches!(view.cni.leases, Observed::NotApplicable(_)) => {
                let (status, notes) = pool_status::without_leases(view, "host-local");
                return (if status == Status::NotApplicable { Status::Unknown } else { status }, notes);
            }
            Ipam::HostLocal(host_local) => {
                let gap = unknown("the ranges are", host_local.range_sets.why_unknown())
                    .or(unknown("the leases are", view.cni.leases.why_unknown()));
                (if gap.is_none() && !view.pools.is_empty() { Status::Healthy } else { Status::Unknown }, gap)
            }
        },
        Observed::Present(CniConfig::Invalid { file, reason }) => (Status::Unknown, Some(format!("{file}: {reason}"))),
        Observed::NotApplicable(reason) => (Status::NotApplicable, Some(reason.into())),
        _ if !view.in_cluster() => (Status::NotApplicable, unknown("the CNI config is", view.cni.config.why_unknown())),
        Observed::Present(CniConfig::Missing { folder }) => {
            (Status::Unknown, Some(format!("no CNI config in {folder}; {}", wrong_folder(view))))
        }
        config => (Status::Unknown, unknown("the CNI config is", config.why_unknown())),
    };
    counted_from_netlink(view, (status, note.into_iter().collect()))
}

fn counted_from_netlink(view: &View, (status, notes): (Status, Vec<String>)) -> (Status, Vec<String>) {
    (if status == Status::NotApplicable && !view.pools.is_empty() { Status::Healthy } else { status }, notes)
}

fn dualstack(view: &View) -> (Status, Vec<String>) {
    let status = match view.own_node() {
        _ if !view.in_cluster() => Status::NotApplicable,
        Some(_) if view.host.links.get().is_some() => Status::Healthy,
        _ => Status::Unknown,
    };
    let note = match &view.cluster.service_cidrs {
        Observed::NotApplicable(_) if view.own_node().is_some() => {
            Some("the API has no ServiceCIDRs, so only the known ClusterIPs are tested for overlap".to_owned())
        }
        ranges => unknown("the Service ranges are", ranges.why_unknown()),
    };
    (status, note.into_iter().collect())
}

fn peers(view: &View) -> (Status, Vec<String>) {
    let probes = view.probes.of(&[Peer]);
    match &view.cluster.peers {
        Observed::NotApplicable(_) => (Status::NotApplicable, Vec::new()),
        _ if view.settings.mesh_port.is_none() => (Status::NotApplicable, Vec::new()),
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
            (Status::Healthy, note.into_iter().chain(filtered_udp(view)).chain(path_slow::note(view)).collect())
        }
    }
}

fn filtered_udp(view: &View) -> Option<String> {
    let all = view.probes.and(&view.excused);
    let nodes = view.excused.filter(|probe| is_filtered_udp(&all, probe)).nodes();
    let port = view.settings.mesh_port.filter(|_| !nodes.is_empty())?;
    Some(format!(
        "port {port} on {} answers over TCP and never has over UDP; allow UDP {port} between nodes to measure loss and MTU",
        crate::prose::list(nodes, 3)
    ))
}

fn targets(view: &View) -> (Status, Vec<String>) {
    let probes = view.probes.of(&[Target, TargetEndpoint]);
    let may_be_selected = view.settings.targets.iter().filter(|target| target.by_label && view.own_node().is_none());
    let unprobed = view
        .own_targets()
        .chain(may_be_selected)
        .filter(|target| !probes.iter().any(|probe| probe.id.name == target.name));
    let notes: Vec<String> =
        unprobed.map(|target| format!("{} has not been probed: {}", target.name, why_unprobed(view, target))).collect();
    let status = match notes.is_empty() {
        true if view.own_targets().next().is_none() => Status::NotApplicable,
        true => Status::Healthy,
        false => Status::Unknown,
    };
    (status, notes)
}
