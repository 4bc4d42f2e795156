//! What a command's single look has in place of the agent's pod.

use nodenet_core::engine::Observation;
use nodenet_core::model::{Cni, Host, Location, Observed, Place, ResolvConf};

use crate::apiserver::Login;

pub struct OneShot {
    pub location: Location,
    /// In place of the pod's service account.
    pub login: Option<Login>,
    /// What pods are given, where this process's own resolv.conf is the node's.
    pub pod_resolver: Option<Observed<ResolvConf>>,
}

impl OneShot {
    /// Keeps what was read here from passing for what the agent would have read.
    pub(super) fn correct_host(&self, host: Host) -> Host {
        let resolver = self.pod_resolver.clone().unwrap_or(host.resolver);
        if self.location.place != Place::Pod {
            return Host { resolver, ..host };
        }
        Host {
            resolver,
            links: unseen(),
            default_routes: unseen(),
            conntrack: unseen(),
            neighbour_tables: unseen(),
            node_resolver: unseen(),
            ..Host::default()
        }
    }

    pub(super) fn correct(&self, seen: Observation) -> Observation {
        let is_pod = self.location.place == Place::Pod;
        let cni = if is_pod { Cni { config: unseen(), leases: unseen(), ..Cni::default() } } else { seen.cni };
        Observation { cni, host: self.correct_host(seen.host), ..seen }
    }
}

fn unseen<T>() -> Observed<T> {
    Observed::NotApplicable("a pod cannot see its node".into())
}
