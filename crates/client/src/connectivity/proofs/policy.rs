//! `policy`: a deny is enforced, and an allow opens the way again.

use std::time::Duration;

use nodenet_core::model::Protocol;
use nodenet_core::prose::{count, list};
use nodenet_core::request::ProbeAction;
use nodenet_k8s::kind::POLICY;
use nodenet_k8s::{Meta, Named};

use super::pod_to_pod::paths;
use crate::api::{Query, Read, Unread};
use crate::connectivity::locate::at_receivers;
use crate::connectivity::objects::{PolicyPlan, RUN_LABEL};
use crate::connectivity::rig::{Rig, Scope};
use crate::connectivity::tally::{Fault, Tally};
use crate::connectivity::trial::{Trial, Tried, Via};
use crate::connectivity::wire::{ECHO_PORT, Goal, Probe};

/// Enforcers act within a second or two. Only where nothing would be held against the cluster is this the last word.
const FIRST_LOOK: Duration = Duration::from_secs(6);
const PATIENCE: Duration = Duration::from_secs(20);

pub async fn run(rig: &Rig<'_>, scope: &Scope, tally: &mut Tally) {
    if let Err(unread) = deny_and_allow(rig, scope, tally).await {
        scope.give_up(tally, &unread.reason);
    }
}

async fn deny_and_allow(rig: &Rig<'_>, scope: &Scope, tally: &mut Tally) -> Read<()> {
    let apply = async |plan| rig.workspace.create::<Named>(rig.workspace.blueprint.policy(plan)).await;
    let denied = async |patience| send(rig, scope, "TCP that a NetworkPolicy denies", Goal::Blocked, patience).await;
    let is_ignored = |tried: &[Tried]| tried.iter().all(|it| it.failure().is_some());
    apply(PolicyPlan::Deny).await?;
    let (mut tried, others) = tokio::join!(denied(FIRST_LOOK), other_policies(rig));
    if is_ignored(&tried) && others.as_ref().is_ok_and(Vec::is_empty) {
        tally.moot = Some("nothing enforces NetworkPolicies, and the cluster has none".into());
        return Ok(());
    }
    if tried.iter().any(|it| it.failure().is_some()) {
        tried = denied(PATIENCE).await;
    }
    if is_ignored(&tried) {
        let others = others.map_err(|unread| format!("nothing enforces NetworkPolicies, and {}", unread.reason))?;
        let (count, names) = (count(others.len(), "policy does", "policies do"), list(others.iter().map(Meta::key), 3));
        let cause = format!("nothing enforces NetworkPolicies, so the cluster's {count} nothing: {names}");
        tally.faults.push(Fault::new(scope.sites.iter().map(|site| site.node.clone()).collect(), cause, Vec::new()));
        return Ok(());
    }
    tally.record(&tried, at_receivers);
    apply(PolicyPlan::Allow).await?;
    tally.record(&send(rig, scope, "TCP that a NetworkPolicy allows again", Goal::Open, PATIENCE).await, at_receivers);
    Ok(())
}

async fn send(rig: &Rig<'_>, scope: &Scope, what: &str, goal: Goal, patience: Duration) -> Vec<Tried> {
    let probe = |address| Probe::repeat(ProbeAction::Echo { address, protocol: Protocol::Tcp }, goal, patience);
    let trials = paths(&scope.sites)
        .flat_map(|(from, to)| Trial::each(from, Some(to), (Via::Pod, what), (&to.server.addresses, ECHO_PORT), probe));
    rig.send(trials).await
}

/// Those that no run of this command has made.
async fn other_policies(rig: &Rig<'_>) -> Read<Vec<Meta>> {
    let api = rig.workspace.api;
    let policies = api.list_metadata(POLICY, Query { labels: Some(format!("!{RUN_LABEL}")), ..Query::default() }).await;
    policies.map_err(|error| Unread::of(&error, api, "list", &POLICY.resource(), None))
}
