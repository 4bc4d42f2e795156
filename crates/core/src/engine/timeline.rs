//! The bounded record of what changed, and when.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::model::{Change, CniConfig, Ipam, Observed, Service, Setting, Snapshot, TimelineEntry, TimelineKind};

/// Of each kind, so that a storm of route changes does not push the findings out.
const MOST_OF_A_KIND: usize = 20;

pub fn note(timeline: &mut Vec<TimelineEntry>, time: Timestamp, change: Change) {
    note_sparing(timeline, time, change, |_| false);
}

/// A spared entry is pushed out only when all of its kind are spared.
pub fn note_sparing(
    timeline: &mut Vec<TimelineEntry>,
    time: Timestamp,
    Change { kind, about, text }: Change,
    is_spared: impl Fn(&TimelineEntry) -> bool,
) {
    let of_kind = timeline.iter().enumerate().filter(|(_, entry)| entry.kind == kind);
    if of_kind.clone().count() >= MOST_OF_A_KIND
        && let Some((oldest, _)) = of_kind.min_by_key(|(_, entry)| is_spared(entry))
    {
        timeline.remove(oldest);
    }
    timeline.push(TimelineEntry { time, kind, text: text.into(), about });
}

/// What differs between two snapshots, among the things that netlink does not announce.
pub fn changes(before: &Snapshot, now: &Snapshot) -> Vec<Change> {
    let mut changes = Vec::new();
    if before.cluster.api.servers != now.cluster.api.servers && !before.cluster.api.servers.is_empty() {
        let servers: Vec<String> = now.cluster.api.servers.iter().map(ToString::to_string).collect();
        changes.push(Change::new(TimelineKind::Endpoints, format!("the API servers are now {}", servers.join(", "))));
    }
    if let (Observed::Present(before), Observed::Present(now)) = (&before.cluster.dns_service, &now.cluster.dns_service)
    {
        changes
            .extend(dns_change(before.as_ref(), now.as_ref()).map(|text| Change::new(TimelineKind::Endpoints, text)));
    }
    // Ranges that come from the Node are no change when the Node is first read.
    let has_node = !before.cluster.node.is_pending();
    if let (Observed::Present(before), Observed::Present(now)) = (&before.cni.config, &now.cni.config)
        && before != now
        && has_node
    {
        changes.push(Change::new(TimelineKind::Cni, describe_config(now)));
    }
    let sysctls = now.host.sysctls.iter().filter_map(|(name, value)| Some((name, before.sysctl(name)?, *value.get()?)));
    let changed = sysctls.filter(|(_, was, is)| was != is);
    changes.extend(changed.map(|(name, was, is)| Change {
        kind: TimelineKind::Sysctl,
        about: Some(Setting::Sysctl(name.clone())),
        text: format!("{name} went from {was} to {is}"),
    }));
    changes
}

fn dns_change(before: Option<&Service>, now: Option<&Service>) -> Option<String> {
    let ready = |service: &Service| -> Option<BTreeSet<_>> {
        let ready = service.endpoints.get()?.iter().filter(|endpoint| endpoint.ready);
        Some(
            ready.map(|endpoint| endpoint.pod.clone().unwrap_or_else(|| endpoint.address.to_string().into())).collect(),
        )
    };
    match (before, now) {
        (Some(before), None) => Some(format!("the DNS Service {} was deleted", before.name)),
        (None, Some(now)) => Some(format!("the DNS Service {} was created", now.name)),
        (Some(before), Some(now)) if !now.polled && before.endpoints != now.endpoints => {
            let (was, is) = (ready(before)?, ready(now)?);
            let (gained, lost) = (is.difference(&was).count(), was.difference(&is).count());
            (was != is).then(|| {
                format!(
                    "the ready endpoints of {} went from {} to {} ({gained} new, {lost} gone)",
                    now.name,
                    was.len(),
                    is.len()
                )
            })
        }
        _ => None,
    }
}

fn describe_config(config: &CniConfig) -> String {
    match config {
        CniConfig::Missing { folder } => format!("the CNI config was removed from {folder}"),
        CniConfig::Invalid { file, .. } => format!("{file} became invalid"),
        CniConfig::Active(network) => {
            let sets = match &network.ipam {
                Ipam::HostLocal(host_local) => host_local.range_sets.items(),
                Ipam::Other(_) => &[],
            };
            let subnets = sets.iter().flat_map(|set| &set.0).take(4).map(|range| format!(", {}", range.subnet));
            format!("the CNI config changed: {}{}", network.file, subnets.collect::<String>())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_storm_of_one_kind_pushes_out_only_its_own() {
        let mut timeline = Vec::new();
        note(&mut timeline, Timestamp::UNIX_EPOCH, Change::new(TimelineKind::Opened, "a finding".into()));
        for route in 0..1000 {
            note(&mut timeline, Timestamp::UNIX_EPOCH, Change::new(TimelineKind::Route, route.to_string()));
        }
        let texts: Vec<&str> = timeline.iter().map(|entry| entry.text.as_str()).collect();
        assert_eq!((texts.len(), texts[0], texts[1], texts[20]), (21, "a finding", "980", "999"));
    }
}
