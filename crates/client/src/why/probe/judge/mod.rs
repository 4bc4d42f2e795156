//! What the results of a probe mean.

mod compare;
mod forward;

use std::net::SocketAddr;

use nodenet_core::analysis::policy::Transport;
use nodenet_k8s::Pod;

use super::order::{MOST_BACKENDS, legs_of};
use super::wire::{Order, Outcome, Results};
use crate::why::flow::{Context, Leg};
use crate::why::report::{Stage, Step};
use crate::why::source::Read;
use crate::why::steps::policy::Policies;

const MOST_FORWARDS: usize = 4;

/// One place that carried out its order.
pub struct Origin {
    /// Its index among the flow's clients, which give its name, pod and node.
    pub client: usize,
    pub place: Place,
    pub results: Results,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Place {
    /// The client pod's own network.
    Pod,
    /// Another pod on the client's node, which says nothing of the client's own link or counters.
    StandIn,
    /// The user's machine.
    Here,
}

/// Adds the steps that the packets show, and sets aside those that they disprove.
///
/// `beside` carries out an order in a backend pod's own network. It is called only for a few backends that stall.
pub(super) async fn conclude(
    context: &mut Context<'_>,
    policies: &Policies,
    origins: &[Origin],
    _beside: impl AsyncFn(&Pod, &Order) -> Read<Results>,
) {
    let Some(Origin { client: index, results, .. }) = origins.first() else { return };
    let (flow, record, index) = (&mut context.flow, &mut context.record, *index);
    let client = flow.clients[index].clone();
    let (tried, left_out) = legs_of(flow, record, index);
    if !left_out.is_empty() {
        record.note(format!("only {MOST_BACKENDS} of the {} backends were probed", tried.len() + left_out.len()));
    }
    let legs = std::mem::take(&mut flow.legs).into_iter().enumerate();
    flow.legs = legs.filter(|(leg, _)| tried.contains(leg)).map(|(_, leg)| leg).collect();
    let usable = |socket: &SocketAddr| client.address_towards(Some(socket.ip())).is_some();
    let covers = |step: &Step| {
        let any = |legs: &[usize]| legs.iter().any(|leg| step.concerns.legs.contains(leg));
        (step.concerns.clients.is_empty() || step.concerns.clients.contains(&index)) && (!any(&left_out) || any(&tried))
    };
    record.probed = true;
    let untried: Vec<_> = record.steps.extract_if(.., |step| !covers(step)).collect();

    // An outside name's addresses are known only now, and an ipBlock can be judged by them.
    if let Some(leg) =
        flow.legs.first().filter(|leg| leg.address.is_none() && leg.to.is_outside() && !results.resolved.is_empty())
    {
        let (to, port) = (leg.to.clone(), leg.port);
        let resolved = results.resolved.iter().filter(|address| usable(&SocketAddr::new(**address, port)));
        let mut legs: Vec<Leg> =
            resolved.map(|address| Leg { client: index, to: to.clone(), address: Some(*address), port }).collect();
        // A client falls back on the next address.
        let connects = |leg: &Leg| leg.socket().and_then(|socket| results.outcome(socket)) == Some(Outcome::Connected);
        legs.sort_by_key(|leg| !connects(leg));
        legs.truncate(1);
        if !legs.is_empty() {
            flow.legs = legs;
            record.steps.retain(|step| !matches!(step.stage, Stage::Egress | Stage::Ingress));
            let read = record.policy;
            policies.judge_legs(flow, record);
            if untried.iter().any(|step| matches!(step.stage, Stage::Egress | Stage::Ingress)) {
                record.policy = read;
            }
        }
    }
    let refuses = |leg: &&Leg| {
        flow.transport == Transport::Tcp
            && leg.socket().and_then(|socket| results.outcome(socket)) == Some(Outcome::Refused)
    };
    let forwards = flow
        .legs
        .iter()
        .filter(refuses)
        .filter_map(|leg| Some((leg.socket()?, leg.to.pod.as_ref()?, context.source.api()?)))
        .take(MOST_FORWARDS);
    let forwards = forwards.map(async |(socket, pod, api)| (socket, forward::accepts(api, pod, socket.port()).await));
    let forwards = futures_util::future::join_all(forwards).await;
    compare::Probed { flow, client: &client, policies, results, forwards: &forwards }.outrank(record);
    record.steps.extend(untried);
}
