//! Which program keeps this node's Service rules. kube-proxy's replacements open its health port too, for load balancers.

use super::tenants::kube_proxy_pods;
use crate::model::{ProbeKind, ProbeResult, Reason, Snapshot};

/// A CNI that is able to do kube-proxy's work.
pub struct Replacement {
    pub name: &'static str,
    /// Part of its plugin's name, or the start of one of its links'.
    sign: &'static str,
    /// It runs kube-proxy's own health server, and the sign shows only where kube-proxy has been replaced.
    has_livez: bool,
}

const REPLACEMENTS: [Replacement; 5] = [
    Replacement { name: "Cilium", sign: "cilium", has_livez: false },
    Replacement { name: "OVN", sign: "ovn", has_livez: false },
    Replacement { name: "Antrea", sign: "antrea", has_livez: false },
    Replacement { name: "kube-router", sign: "kuberouter", has_livez: false },
    Replacement { name: "Calico", sign: "bpfin.cali", has_livez: true },
];

pub fn possible_replacement(snapshot: &Snapshot) -> Option<&'static Replacement> {
    let plugin = snapshot.network().map(|network| format!("{} {}", network.plugin, network.file)).unwrap_or_default();
    let has_link = |sign: &str| snapshot.host.links.items().iter().any(|link| link.name.starts_with(sign));
    REPLACEMENTS.iter().find(|cni| plugin.contains(cni.sign) || has_link(cni.sign))
}

/// Whoever answered last counts, since a cluster may move from one to the other.
pub fn remember(snapshot: &mut Snapshot) {
    let Some(probe) = snapshot.probes.iter().find(|probe| probe.id.kind == ProbeKind::KubeProxy) else { return };
    if probe.passed() || probe.reason() == Some(Reason::Status) {
        let is_another = is_anothers_answer(snapshot, probe);
        (snapshot.history.had_kube_proxy, snapshot.history.had_other_proxy) = (!is_another, is_another);
    } else if !snapshot.history.had_other_proxy {
        snapshot.history.had_kube_proxy |= !probe.silent() || probe.ever_passed;
    }
}

fn is_anothers_answer(snapshot: &Snapshot, probe: &ProbeResult) -> bool {
    let has_no_proxy_pod = snapshot.cluster.pods.get().is_some() && kube_proxy_pods(snapshot).next().is_none();
    probe.shows_other_proxy() || (has_no_proxy_pod && possible_replacement(snapshot).is_some_and(|cni| cni.has_livez))
}
