//! Whether a pod that gets no network is alone in that, or the node is at fault.
//!
//! Only an Event says why a sandbox fails, and whoever may edit the pod's namespace can write any Event there.

use super::{next_pod, tenants};
use crate::model::{Doubt, Ipam, Network, Pod, SandboxFailure, Snapshot};

/// Words of errors that come from the pod's own spec or annotations.
pub const OF_THE_POD: [&str; 7] = [
    "bandwidth request",
    "unreasonably",
    "annotation",
    "network-attachment-definition",
    "network selection",
    "hostport",
    "pod/network config",
];
/// Words of errors that no pod on the node could escape.
pub const OF_THE_NODE: [&str; 8] = [
    "failed to find plugin",
    "not initialized",
    "subnet.env",
    "no ip addresses available",
    "already has an ip address different",
    "incompatible cni versions",
    "connection refused",
    "/var/lib/calico/nodename",
];
/// The AWS plugin's words whatever went wrong: a full node, or a pod whose own interface is still being made.
const OF_EITHER: &str = "failed to assign an ip address";
/// Words of IPAMs that fetch more addresses as they are needed.
const WHILE_GROWING: [&str; 3] = [OF_EITHER, "no ips currently available", "cidr ranges are exhausted"];
/// A supply that grows refuses a burst of pods once or twice while it does so.
pub const REFUSALS_WHILE_GROWING: u32 = 3;

#[derive(Default)]
pub struct Failures<'a> {
    pub of_the_node: Vec<&'a SandboxFailure>,
    /// Those that are not the node's, and rest on more than one tenant's word.
    pub of_single_pods: Vec<&'a SandboxFailure>,
    /// Those that rest on a tenant's word alone.
    pub of_tenants: Vec<&'a SandboxFailure>,
}

pub fn mentions_network(text: &str) -> bool {
    mentions(text, &["network", "cni", "plugin", "bandwidth"])
}

fn mentions(text: &str, words: &[&str]) -> bool {
    let text = text.to_lowercase();
    words.iter().any(|word| text.contains(word))
}

fn quoted_after<'a>(message: &'a str, words: &str) -> Option<&'a str> {
    message.split_once(words)?.1.trim_start_matches([' ', '\\', '"']).split(['"', '\\']).next()
}

/// The plugin that the runtime cannot find, and the first folder that it looked in. Both are safe in a command.
pub fn plugin_in(message: &str) -> Option<(&str, &str)> {
    let plugin = quoted_after(message, "failed to find plugin")?;
    let folder = message.split_once(" in path [")?.1.split([' ', ']']).next()?;
    let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "/._-".contains(c));
    (is_plain(plugin) && is_plain(folder)).then_some((plugin, folder))
}

/// The advice is to install it, so one tenant's word counts only for a plugin that the CNI config uses.
pub fn missing_plugin<'a>(snapshot: &Snapshot, failures: &[&'a SandboxFailure]) -> Option<(&'a str, &'a str)> {
    let is_used = |plugin: &str| {
        let is_the_networks =
            |network: &Network| network.plugin == plugin || network.ipam == Ipam::Other(plugin.into());
        plugin == "loopback"
            || snapshot.network().is_some_and(is_the_networks)
            || snapshot.cni.details.doubts.contains(&Doubt::UnknownPlugin(plugin.into()))
    };
    let is_vouched_for = |missing| {
        let alike = failures.iter().filter(|failure| plugin_in(&failure.message) == Some(missing));
        tenants::is_beyond_one_tenant(snapshot, &Vec::from_iter(alike.map(|failure| &*failure.pod)))
    };
    let named = || failures.iter().filter_map(|failure| plugin_in(&failure.message));
    named().find(|missing| is_vouched_for(*missing)).or_else(|| named().find(|(plugin, _)| is_used(plugin)))
}

pub fn is_by_a_second_network(snapshot: &Snapshot, failure: &SandboxFailure) -> bool {
    let named = quoted_after(&failure.message, "error adding container to network");
    named.zip(snapshot.network()).is_some_and(|(named, own)| named != own.name && !own.plugin.starts_with("multus"))
}

/// Leaves out the failures that have nothing to do with the network.
pub fn sort_out(snapshot: &Snapshot) -> Failures<'_> {
    let pod_of = |failure: &SandboxFailure| snapshot.live_pods().find(|pod| pod.name == failure.pod);
    let is_the_platforms = |failure: &SandboxFailure| tenants::is_the_platforms(snapshot, &failure.pod);
    let is_config_unproven = || {
        snapshot.network().is_some()
            && (snapshot.history.proven_configs.is_empty() || next_pod::difference(snapshot).is_some())
    };
    let (mut failures, mut unclear, mut refused) = (Failures::default(), Vec::new(), Vec::new());
    for failure in snapshot.cluster.sandbox_failures.iter().filter(|failure| mentions_network(&failure.message)) {
        // The pod's name is its owner's to choose, and must not pass for the error.
        let name = failure.pod.rsplit('/').next().unwrap_or_default();
        let error = failure.message.replace(&format!("/{name}"), "");
        let has_later_pod = |pod: &Pod| {
            let is_later = |other: &Pod| pod.created.is_some() && other.created > pod.created;
            snapshot.live_pods().any(|other| is_later(other) && !other.addresses.is_empty())
        };
        match pod_of(failure) {
            _ if mentions(&error, &WHILE_GROWING) && failure.count < REFUSALS_WHILE_GROWING => {}
            Some(pod) if pod.canary => failures.of_the_node.push(failure),
            _ if mentions(&error, &[OF_EITHER]) => refused.push(failure),
            _ if mentions(&error, &OF_THE_POD) || is_by_a_second_network(snapshot, failure) => {
                failures.of_single_pods.push(failure)
            }
            _ if mentions(&error, &OF_THE_NODE) && (is_the_platforms(failure) || is_config_unproven()) => {
                failures.of_the_node.push(failure)
            }
            Some(pod) if has_later_pod(pod) => failures.of_single_pods.push(failure),
            _ => unclear.push(failure),
        }
    }
    // One team's pods may all share a mistake; several teams' hardly do.
    let is_the_nodes =
        tenants::span_namespaces(unclear.iter().map(|failure| &*failure.pod)) || !failures.of_the_node.is_empty();
    if is_the_nodes { &mut failures.of_the_node } else { &mut failures.of_single_pods }.extend(unclear);
    (failures.of_single_pods, failures.of_tenants) =
        failures.of_single_pods.into_iter().partition(|failure| is_the_platforms(failure));
    add_refused(snapshot, &mut failures, refused);
    failures
}

/// However many they are, such refusals do not show the node at fault. The IPAM's own counters do.
fn add_refused<'a>(snapshot: &Snapshot, failures: &mut Failures<'a>, refused: Vec<&'a SandboxFailure>) {
    let pods = Vec::from_iter(refused.iter().map(|failure| &*failure.pod));
    match (failures.of_the_node.is_empty(), tenants::is_beyond_one_tenant(snapshot, &pods)) {
        (false, _) => failures.of_the_node.extend(refused),
        (true, true) => failures.of_single_pods.extend(refused),
        (true, false) => failures.of_tenants.extend(refused),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Observed;

    const VAGUE: &str = "failed to setup network for sandbox: plugin type=\"x\" failed (add): timed out";
    const NO_LOOPBACK: &str = "failed to setup network for sandbox \"1f\": plugin type=\"loopback\" failed (add): \
        failed to find plugin \"loopback\" in path [/opt/cni/bin /usr/lib/cni]";
    const TYPO: &str = "failed to setup network for sandbox \"1f\": get cni namespace options: \
        failed to get bandwidth info from annotations: resource is unreasonably small (< 1kbit)";

    /// How many of the failures are the node's, beside a pod that started before or after them.
    fn blamed_on_the_node(failures: &[(&str, &str)], started_at: i64) -> usize {
        let pod = |name: &str, second| Pod {
            name: name.into(),
            created: jiff::Timestamp::from_second(second).ok(),
            canary: name.ends_with("canary"),
            ..Pod::default()
        };
        let started = Pod { addresses: vec!["10.0.0.2".parse().unwrap()], ..pod("z/fine", started_at) };
        let mut snapshot = Snapshot::default();
        snapshot.cluster.pods =
            Observed::Present(failures.iter().map(|(name, _)| pod(name, 100)).chain([started]).collect());
        let failure =
            |(pod, message): &(&str, &str)| SandboxFailure { pod: (*pod).into(), message: (*message).into(), count: 2 };
        snapshot.cluster.sandbox_failures = failures.iter().map(failure).collect();
        let sorted = sort_out(&snapshot);
        assert_eq!(sorted.of_the_node.len() + sorted.of_single_pods.len() + sorted.of_tenants.len(), failures.len());
        sorted.of_the_node.len()
    }

    #[test]
    fn a_pods_own_mistake_is_never_the_nodes() {
        assert_eq!(blamed_on_the_node(&[("a/one", TYPO), ("b/two", TYPO)], 50), 0);
        assert_eq!(blamed_on_the_node(&[("a/one", TYPO), ("kube-system/two", NO_LOOPBACK)], 50), 1);
        let named_as_an_error = ("default/subnet.env", "plugin multus: [default/subnet.env]: timed out");
        assert_eq!(blamed_on_the_node(&[named_as_an_error], 50), 0);
    }

    #[test]
    fn an_unknown_error_is_the_nodes_when_the_canary_or_several_namespaces_have_it() {
        assert_eq!(blamed_on_the_node(&[("a/one", VAGUE), ("a/two", VAGUE)], 50), 0);
        assert_eq!(blamed_on_the_node(&[("a/one", VAGUE), ("b/two", VAGUE)], 50), 2);
        assert_eq!(blamed_on_the_node(&[("a/one", VAGUE), ("b/two", VAGUE)], 150), 0);
        assert_eq!(blamed_on_the_node(&[("nodenet/canary", VAGUE)], 50), 1);
    }

    #[test]
    fn a_missing_plugin_is_named_unless_its_name_could_be_a_command() {
        assert_eq!(plugin_in(NO_LOOPBACK), Some(("loopback", "/opt/cni/bin")));
        assert_eq!(plugin_in("failed to find plugin \"x\" in path [/a;reboot]"), None);
    }
}
