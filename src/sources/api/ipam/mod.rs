//! The records of the IPAMs that keep them in the API. Nothing is read until the CNI config names one.

mod calico;
mod cilium;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use nodenet_core::model::{IpamKind, IpamRecords, Observed, clip};
use nodenet_k8s::kind::Kind;
use nodenet_k8s::{ApiGroup, Resource};
use tokio::task::JoinSet;

use super::context::Context;
use crate::apiserver::Client;

#[derive(Default)]
pub(super) struct Follower {
    ipam_kind: Option<IpamKind>,
    task: JoinSet<()>,
}

impl Follower {
    pub(super) fn follow(&mut self, context: &Arc<Context>, ipam_kind: Option<IpamKind>) {
        if ipam_kind == self.ipam_kind {
            return;
        }
        *self = Self { ipam_kind, task: JoinSet::new() };
        match ipam_kind {
            Some(IpamKind::Calico) => self.task.spawn(calico::follow(context.clone())),
            Some(IpamKind::Cilium) => self.task.spawn(cilium::follow(context.clone())),
            _ => return context.set(|cluster| &mut cluster.ipam, None),
        };
        publish(context, Observed::Pending);
    }
}

fn publish(context: &Context, records: Observed<IpamRecords>) {
    context.set(|cluster| &mut cluster.ipam, Some(records));
}

/// Tells a missing CRD from one of another version. `what` names the objects, of which `kind` is one.
async fn why_not_served(client: &Client, what: &str, kind: &Kind) -> String {
    let Kind { group, version, .. } = *kind;
    let served = client.get_of::<ApiGroup>(ApiGroup::KIND, group, &mut 0).await.ok().flatten();
    let served: Vec<String> = served.into_iter().flat_map(|group| group.versions).map(|it| it.version).collect();
    if served.is_empty() || served.iter().any(|served| served == version) {
        format!("the API server does not serve {what} in {group}/{version}: the CRD is missing")
    } else {
        format!("the API server has {group} in version {}, and nodenet knows only {version}", clip(&served.join(", ")))
    }
}
