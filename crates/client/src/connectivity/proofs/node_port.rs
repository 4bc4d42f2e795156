//! `node-port`: each node's ports, from pods on its neighbours, with both traffic policies.

use futures_util::{StreamExt, TryStreamExt, stream};

use super::new_service::{PATIENCE, best_backend};
use crate::api::Read;
use crate::connectivity::locate::on_paths;
use crate::connectivity::nodes::pairs;
use crate::connectivity::objects::ServicePlan;
use crate::connectivity::rig::{Rig, Scope};
use crate::connectivity::tally::Tally;
use crate::connectivity::trial::{Trial, Via};
use crate::connectivity::wire::Probe;

const MADE_AT_ONCE: usize = 16;

pub async fn run(rig: &Rig<'_>, scope: &Scope, tally: &mut Tally) {
    if scope.sites.len() < 2 {
        return tally.moot = Some("it needs two nodes that have passed the earlier tests".into());
    }
    match trials(rig, scope).await {
        Ok(trials) => tally.record(&rig.send(trials).await, on_paths),
        Err(unread) => scope.give_up(tally, &unread.reason),
    }
}

async fn trials(rig: &Rig<'_>, scope: &Scope) -> Read<Vec<Trial>> {
    let Some(backend) = best_backend(scope.sites.iter()) else { return Ok(Vec::new()) };
    let shared = rig.workspace.create_service(ServicePlan::NodePort(backend.number)).await?;
    let locals =
        stream::iter(&scope.sites).map(|site| rig.workspace.create_service(ServicePlan::LocalNodePort(site.number)));
    let locals: Vec<_> = locals.buffered(MADE_AT_ONCE).try_collect().await?;
    let entries = Vec::from_iter(scope.sites.iter().zip(&locals));
    let mut trials = Vec::new();
    for ((from, _), (to, local)) in pairs(&entries) {
        for (what, service, pod) in
            [("Cluster node ports", &shared, &backend.server), ("Local node ports", *local, &to.server)]
        {
            let port = service.spec.ports.first().and_then(|port| port.node_port);
            let port = port.ok_or_else(|| format!("the Service {} has got no node port", service.metadata.name))?;
            let served = pod.dialable(&service.cluster_ips(), port);
            let is_served =
                |address: &&std::net::IpAddr| served.iter().any(|front| front.is_ipv4() == address.is_ipv4());
            let addresses = Vec::from_iter(to.node_addresses.iter().filter(is_served).copied());
            let probe = |address| Probe::reaches(address, pod, PATIENCE);
            trials.extend(Trial::each(from, Some(to), (Via::NodePort, what), (&addresses, port), probe));
        }
    }
    Ok(trials)
}
