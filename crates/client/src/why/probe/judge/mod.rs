//! What the results of a probe mean.

mod backend;
mod balancer;
mod causes;
mod connect;
mod forward;
mod link;
mod name;
mod path;
mod settle;
mod spread;
mod words;

use std::net::IpAddr;

use nodenet_k8s::Pod;

use self::path::Path;
use self::settle::Tried;
use super::order::{MOST_BACKENDS, legs_of};
use super::trust::{self, Trusted};
use super::wire::{Order, Results};
use crate::why::flow::{Context, Flow};
use crate::why::report::{Record, Stage, Step};
use crate::why::source::Read;
use crate::why::steps::policy::Policies;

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

/// All that is known once the packets have been sent.
struct Case<'a> {
    flow: &'a Flow,
    policies: &'a Policies,
    origins: &'a [Origin],
    tried: Tried,
    paths: Vec<Path<'a>>,
    idle: Option<std::time::Duration>,
    /// What was asked afterwards, where the paths gave reason to.
    backends: backend::Answers,
    node_labels: spread::NodeLabels,
    trusted: Option<Trusted>,
}

/// Adds the steps that the packets show, and sets aside those that they disprove.
///
/// `beside` carries out an order in a backend pod's own network. It is called only for a few backends that stall.
pub(super) async fn conclude(
    context: &mut Context<'_>,
    policies: &Policies,
    origins: &[Origin],
    beside: impl AsyncFn(&Pod, &Order) -> Read<Results>,
) {
    context.record.probed = true;
    let legs: Vec<_> = origins.iter().map(|origin| legs_of(&context.flow, &context.record, origin.client)).collect();
    if let Some((tried, left_out)) = legs.iter().find(|(_, left_out)| !left_out.is_empty()) {
        let all = tried.len() + left_out.len();
        let step = Stage::Connect.unknown(format!("only {MOST_BACKENDS} of the {all} backends were probed"));
        context.record.add(Step { beyond_probes: true, ..step.next("Give one of the other pods as TO.") });
    }
    place_outside_name(&mut context.flow, &mut context.record, policies, origins);

    let mut record = std::mem::take(&mut context.record);
    let flow = &context.flow;
    let tried = Tried::new(flow, origins, legs.iter().flat_map(|(_, left_out)| left_out).copied());
    let paths = origins.iter().zip(&legs).flat_map(|(origin, (legs, _))| path::of(flow, origin, legs, &mut record));
    let mut case = Case {
        flow,
        policies,
        origins,
        tried,
        paths: paths.collect(),
        idle: context.args.request.effort().idle,
        backends: backend::Answers::default(),
        node_labels: spread::NodeLabels::default(),
        trusted: None,
    };
    case.settle(&mut record);
    case.backends = backend::ask(&case, &record, context.source.api(), beside).await;
    case.node_labels = spread::read_nodes(&case, context.source).await;
    if let Some(path) = case.paths.iter().find(|path| path.is_untrusted()) {
        case.trusted = Some(trust::of(context, path.from).await);
    }
    case.conclude(&mut record);
    record.notes.extend(balancer::caveat(&case, context.source).await);
    if context.args.request.insecure && flow.url.as_ref().is_some_and(|url| url.tls) {
        record.note("the certificate was not checked");
    }
    context.record = record;
}

impl Case<'_> {
    fn conclude(&self, record: &mut Record) {
        record.measurements = self.paths.iter().map(|path| words::measurement(self.flow, path)).collect();
        let cut_off = self.cut_off_clients(record);
        self.name(record, &cut_off);
        self.connections(record, &cut_off);
    }
}

/// An outside name's addresses are known only now, and an ipBlock can be judged by them.
fn place_outside_name(flow: &mut Flow, record: &mut Record, policies: &Policies, origins: &[Origin]) {
    // A client falls back on the next address.
    let best = |origin: &Origin| -> Option<IpAddr> {
        let client = &flow.clients[origin.client];
        let usable = origin.results.connections.iter().filter(|connection| {
            client.is_outside() || client.address_towards(Some(connection.address.ip())).is_some()
        });
        Some(usable.min_by_key(|connection| connection.opened == 0)?.address.ip())
    };
    let found: Vec<_> = origins.iter().filter_map(|origin| Some((origin.client, best(origin)?))).collect();
    let mut is_changed = false;
    for leg in flow.legs.iter_mut().filter(|leg| leg.address.is_none() && leg.to.is_outside()) {
        let own = found.iter().find(|(client, _)| *client == leg.client);
        leg.address = own.or(found.first()).map(|(_, address)| *address);
        is_changed |= leg.address.is_some();
    }
    if is_changed {
        record.steps.retain(|step| !matches!(step.stage, Stage::Egress | Stage::Ingress));
        policies.judge_legs(flow, record);
    }
}
