//! What findings and checks read, and why one of those cannot be read.

use std::time::Duration;

use super::view::View;
use crate::model::{Canary, Uptime};

/// After a restart, rates and grace periods need this long to build up again.
const WARM_UP: Duration = Duration::from_secs(25);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Source {
    Links,
    Routes,
    PolicyRules,
    TunnelEntries,
    ReversePathDrops,
    Conntrack,
    /// The inspector's count of conntrack's entries.
    Census,
    NeighbourTables,
    /// The samples of the links' and the kernel's counters.
    Traffic,
    NodeResolver,
    CniConfig,
    Leases,
    /// What Calico, Cilium or the AWS VPC CNI says of this node.
    IpamRecords,
    Node,
    Pods,
    ServiceRanges,
    DnsService,
    CanaryService,
    Peers,
    TargetServices,
    /// The API as it is now, rather than what it last said.
    LiveApi,
    Canary,
    /// What the agent has seen in the last seconds, which a restart loses.
    RecentPast,
}

impl Source {
    /// `None` also where it does not apply, or the user has switched it off.
    pub fn why_unreadable(self, view: &View) -> Option<String> {
        self.why(view, true)
    }

    /// The same, but `None` while its first read is still under way.
    pub fn why_failed(self, view: &View) -> Option<String> {
        self.why(view, false)
    }

    fn why(self, view: &View, also_pending: bool) -> Option<String> {
        let (host, cluster) = (&view.host, &view.cluster);
        let (what, why) = match self {
            Self::Links => ("the node's links", host.links.why_absent(also_pending)),
            Self::Routes => {
                let lookups = || host.routes.values().find_map(|value| value.why_absent(also_pending));
                ("the node's routes", host.default_routes.why_absent(also_pending).or_else(lookups))
            }
            Self::PolicyRules => ("the policy rules", host.routing.diversions.why_absent(also_pending)),
            Self::TunnelEntries => {
                let mut entries = host.routing.tunnel_entries.values();
                ("a tunnel's entries", entries.find_map(|value| value.why_absent(also_pending)))
            }
            Self::ReversePathDrops => {
                ("the kernel's counters", host.routing.reverse_path_drops.why_absent(also_pending))
            }
            Self::Conntrack => ("conntrack", host.conntrack.why_absent(also_pending)),
            Self::Census => {
                ("conntrack's list", view.inspection.as_ref().and_then(|seen| seen.census_trouble.as_deref()))
            }
            Self::NeighbourTables => ("the neighbour tables", host.neighbour_tables.why_absent(also_pending)),
            Self::Traffic => ("the links' counters", host.traffic.why_absent(also_pending)),
            Self::NodeResolver => ("the node's resolv.conf", host.node_resolver.why_absent(also_pending)),
            Self::CniConfig => ("the CNI config", view.cni.config.why_absent(also_pending)),
            Self::Leases => {
                let ranges = view.host_local().map(|host_local| host_local.range_sets.why_absent(also_pending));
                ("the pool", ranges.and_then(|ranges| ranges.or(view.cni.leases.why_absent(also_pending))))
            }
            Self::IpamRecords => ("the pool", view.records().and_then(|records| records.why_absent(also_pending))),
            Self::Node => ("the Node", cluster.node.why_absent(also_pending)),
            Self::Pods => {
                ("this node's pods", cluster.pods.why_absent(also_pending).filter(|_| view.settings.reads_pods))
            }
            Self::ServiceRanges => ("the Service ranges", cluster.service_cidrs.why_absent(also_pending)),
            Self::DnsService => {
                let endpoints = || view.dns_service()?.endpoints.why_absent(also_pending);
                ("the DNS Service", cluster.dns_service.why_absent(also_pending).or_else(endpoints))
            }
            Self::CanaryService => ("the canary Service", cluster.canary_service.why_absent(also_pending)),
            Self::Peers => {
                ("the peers", cluster.peers.why_absent(also_pending).filter(|_| view.settings.mesh_port.is_some()))
            }
            Self::TargetServices => (
                "a target's Service",
                cluster.target_services.values().find_map(|value| value.why_absent(also_pending)),
            ),
            Self::LiveApi => {
                let error = cluster.api.error.as_deref().unwrap_or("no answer");
                ("the API", cluster.api.stale_since.map(|_| error))
            }
            Self::Canary => {
                let Canary::Absent { reason, .. } = &view.canary else { return None };
                return Some(format!("nothing is probed from a pod: {reason}"));
            }
            Self::RecentPast => {
                return (view.age(Uptime(0)) < WARM_UP).then(|| "the agent has only just started".to_owned());
            }
        };
        why.map(|why| format!("{what} cannot be read: {why}"))
    }
}
