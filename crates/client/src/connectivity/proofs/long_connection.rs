//! `long-connection`: busy and idle connections survive, to a neighbour's pod and through a Service.

use std::time::Duration;

use super::new_service::PATIENCE;
use crate::connectivity::locate::{at_senders, on_paths};
use crate::connectivity::nodes::pairs;
use crate::connectivity::objects::ServicePlan;
use crate::connectivity::rig::{Rig, Scope};
use crate::connectivity::tally::Tally;
use crate::connectivity::trial::{Trial, Via};
use crate::connectivity::wire::{Goal, Probe, WEB_PORT};
use crate::request::wire::Effort;

pub async fn run(rig: &Rig<'_>, scope: &Scope, hold: Duration, tally: &mut Tally) {
    let pools = match rig.workspace.create_services(scope.sites.iter().map(|site| ServicePlan::Pool(site.number))).await
    {
        Ok(pools) => pools,
        Err(unread) => return scope.give_up(tally, &unread.reason),
    };
    let ends = Vec::from_iter(scope.sites.iter().zip(pools.iter().map(nodenet_k8s::Service::cluster_ips)));
    let alone = ends.first().filter(|_| ends.len() == 1).map(|end| (end, end));
    let (mut openings, mut held) = (Vec::new(), Vec::new());
    for ((from, _), (to, cluster_ips)) in pairs(&ends).chain(alone) {
        let fronts = Vec::from_iter(to.server.dialable(cluster_ips, WEB_PORT).iter().map(|front| front.ip()));
        let opens =
            |address| Probe::repeat(nodenet_core::request::ProbeAction::Connect { address }, Goal::Open, PATIENCE);
        openings.extend(Trial::each(from, Some(to), (Via::Service, "a new ClusterIP"), (&fronts, WEB_PORT), opens));
        for (state, is_busy) in [("busy", true), ("idle", false)] {
            let probe = |address| {
                Probe::fetches(address, "/", Effort { count: Some(1), span: None, idle: Some(hold), is_busy })
            };
            let (direct, served) = (format!("{state} connections"), format!("{state} connections through a Service"));
            held.extend(Trial::each(from, Some(to), (Via::Pod, &direct), (&to.server.addresses, WEB_PORT), probe));
            held.extend(Trial::each(from, Some(to), (Via::Service, &served), (&fronts, WEB_PORT), probe));
        }
    }
    let opened = rig.send(openings).await;
    tally.record(&opened, at_senders);
    let unserved = Vec::from_iter(opened.iter().filter(|it| it.passed_after().is_none()).map(|it| &it.trial.from.node));
    held.retain(|trial| trial.via == Via::Pod || !unserved.contains(&&trial.from.node));
    let (direct, served): (Vec<_>, Vec<_>) =
        rig.hold(held, hold).await.into_iter().partition(|it| it.trial.via == Via::Pod);
    tally.record(&direct, on_paths);
    // A Service adds only the client's own node to a way that works.
    tally.record(&served, if direct.iter().all(|it| it.failure().is_none()) { at_senders } else { on_paths });
}
