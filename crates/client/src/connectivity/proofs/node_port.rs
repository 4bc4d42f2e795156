//! `node-port`: each node's ports, from pods on its neighbours, with both traffic policies.

use super::new_service::{PATIENCE, best_backend};
use crate::api::Read;
use crate::connectivity::locate::on_node_ports;
use crate::connectivity::nodes::pairs;
use crate::connectivity::objects::ServicePlan;
use crate::connectivity::rig::{Rig, Scope};
use crate::connectivity::tally::Tally;
use crate::connectivity::trial::{Trial, Via};
use crate::connectivity::wire::Probe;

pub async fn run(rig: &Rig<'_>, scope: &Scope, tally: &mut Tally) {
    if scope.sites.len() < 2 {
        return tally.moot = Some("it needs two nodes that have passed the earlier tests".into());
    }
    match trials(rig, scope).await {
        Ok(trials) => tally.record(&rig.send(trials).await, on_node_ports),
        Err(unread) => scope.give_up(tally, &unread.reason),
    }
}

async fn trials(rig: &Rig<'_>, scope: &Scope) -> Read<Vec<Trial>> {
    let Some(backend) = best_backend(scope.sites.iter()) else { return Ok(Vec::new()) };
    let shared = rig.workspace.create_service(ServicePlan::NodePort(backend.number)).await?;
    let locals = scope.sites.iter().map(|site| ServicePlan::LocalNodePort(site.number));
    let locals = rig.workspace.create_services(locals).await?;
    let entries = Vec::from_iter(scope.sites.iter().zip(&locals));
    let mut trials = Vec::new();
    for ((from, _), (to, local)) in pairs(&entries) {
        for (what, service, end) in [("Cluster node ports", &shared, backend), ("Local node ports", *local, *to)] {
            let pod = &end.server;
            let port = service.spec.ports.first().and_then(|port| port.node_port);
            let port = port.ok_or_else(|| format!("the Service {} has got no node port", service.metadata.name))?;
            let served = pod.dialable(&service.cluster_ips(), port);
            let is_served =
                |address: &&std::net::IpAddr| served.iter().any(|front| front.is_ipv4() == address.is_ipv4());
            let addresses = Vec::from_iter(to.node_addresses.iter().filter(is_served).copied());
            let probe = |address| Probe::reaches(address, pod, PATIENCE);
            let each = Trial::each(from, Some(to), (Via::NodePort, what), (&addresses, port), probe);
            let backend = (end.node != to.node).then_some(end);
            trials.extend(each.into_iter().map(|trial| Trial { backend: backend.cloned(), ..trial }));
        }
    }
    Ok(trials)
}
