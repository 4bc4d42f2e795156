//! The second hop: from the controller's pods to the endpoints of one Service.

use std::collections::BTreeSet;

use nodenet_core::analysis::policy::{Direction, PortRef, Rule, Vendor};
use nodenet_core::analysis::selector::Selector;
use nodenet_core::model::Advice;
use nodenet_k8s::kind::{HTTP_ROUTE, INGRESS, POLICY, SERVICE};
use nodenet_k8s::policy_kinds::{self, ADMIN_GROUP};
use nodenet_k8s::{NetworkPolicy, Pod, Service};

use super::controller::has_no_pods;
use super::doors::{Door, Doors};
use super::passage::Backend;
use super::references::{Reference, lacks_grant};
use crate::why::cause::FlowCause;
use crate::why::flow::{Context, FlowEnd, Leg, Stop, needed};
use crate::why::phrases::list;
use crate::why::question::To;
use crate::why::report::{PolicyVerdict, Record, Stage, State, Step};
use crate::why::source::{Query, Source};
use crate::why::steps::client::MOST_CLIENTS;
use crate::why::steps::files::misplaced;
use crate::why::steps::service::{self, Entry, Visit};
use crate::why::steps::{judge, unknown_name};

const CONTROLLER: &str = "the controller";

/// `controller` is empty where its pods are not known.
pub async fn follow(
    outer: &Context<'_>,
    doors: &Doors,
    door: Option<Door<'_>>,
    controller: &[Pod],
    backend: &Backend<'_>,
) -> Record {
    let mut seen = BTreeSet::new();
    let distinct = controller.iter().filter(|pod| seen.insert((&pod.spec.node_name, &pod.metadata.labels)));
    let mut clients = Vec::from_iter(distinct.take(MOST_CLIENTS).cloned().map(FlowEnd::of));
    if controller.is_empty() {
        // Any pod may dial an endpoint, which a client outside could not.
        clients.push(FlowEnd { name: CONTROLLER.into(), pod: Some(Pod::default()), ..FlowEnd::default() });
    }
    let mut context = outer.for_hop(clients);
    let followed = to_endpoints(&mut context, backend).await;
    context.stop_at(followed, Stage::Service);
    for step in context.record.steps.iter_mut().filter(|step| !step.summary.contains(backend.name)) {
        step.summary = format!("{}/{}: {}", backend.namespace, backend.name, step.summary);
    }
    let is_unseen_pod = controller.is_empty() && !door.is_some_and(|door| has_no_pods(doors, door));
    if controller.is_empty() {
        context.flow.clients[0] = FlowEnd { name: CONTROLLER.into(), is_unseen_pod, ..FlowEnd::default() };
    }
    judge(&mut context).await;
    if controller.is_empty() && !context.flow.legs.is_empty() {
        doubt_policies(&mut context, doors, backend.namespace).await;
        if is_unseen_pod && !doors.is_live {
            context.record.steps.extend(doubt_egress(context.source, backend.namespace).await);
        }
        if context.record.steps.iter().any(|step| is_about_policies(step) && step.state == State::Unknown) {
            context.record.policy.take_if(|verdict| *verdict == PolicyVerdict::Allowed);
        }
    }
    for step in context.record.steps.iter_mut().filter(|step| is_about_policies(step)) {
        step.summary = format!("from the controller: {}", step.summary);
    }
    context.record
}

fn is_about_policies(step: &Step) -> bool {
    matches!(step.stage, Stage::Egress | Stage::Ingress)
}

async fn to_endpoints(context: &mut Context<'_>, backend: &Backend<'_>) -> Result<(), Stop> {
    let (source, &Backend { from, namespace, name, is_resolved, .. }) = (context.source, backend);
    let reference = Reference { from: HTTP_ROUTE, from_namespace: from, to: SERVICE, namespace, name, is_resolved };
    context.record.steps.extend(lacks_grant(source, &reference, Stage::Route).await);
    let Some(service) = needed(Stage::Service, source.get::<Service>(namespace, name).await)? else {
        let step = unknown_name::not_found(source, namespace, name).await;
        let mut defaulted = source.manifests.defaulted(INGRESS).chain(source.manifests.defaulted(HTTP_ROUTE));
        let is_defaulted = defaulted.any(|written| written.namespace == namespace) && from == namespace;
        return Err(match source.manifests.get(SERVICE, None, name).filter(|_| is_defaulted) {
            Some(meant) => misplaced(step, "the object that leads to it", namespace, meant.namespace).into(),
            None => step.into(),
        });
    };
    let ports = &service.spec.ports;
    let port = ports.iter().find(|own| match &backend.port {
        Some(PortRef::Number(number)) => own.port == *number,
        Some(PortRef::Name(name)) => own.name == *name,
        None => false,
    });
    if let Some(alias) = service.alias() {
        let summary = format!("{} is an ExternalName for {alias}, which some controllers refuse", service.key());
        return Err(Stage::Service.unknown(summary).next("Try the URL with --probe.").into());
    }
    let Some(port) = port.map(|own| PortRef::Number(own.port)) else {
        let wanted = backend.port.as_ref().map_or("no port".into(), |port| format!("the port {port}"));
        let summary = format!("the rule names {wanted}, and {} exposes {}", service.key(), list(ports));
        let step = Stage::Service.failed(FlowCause::PortNotExposed, summary);
        return Err(step.next("Name one of the Service's own ports, not that of its pods.").into());
    };
    service::follow(context, Visit::new(service.without_front(), Entry::Name), &mut To::port(port)).await.map(drop)
}

/// Without the controller's labels, a denial is sure only where no rule admits anyone to the port.
async fn doubt_policies(context: &mut Context<'_>, doors: &Doors, namespace: &str) {
    let policies = context.source.list::<NetworkPolicy>(Query::within(namespace)).await.unwrap_or_default();
    let flow = &context.flow;
    let has_port = |rule: &Rule, leg: &Leg| {
        rule.ports.is_empty() || rule.ports.iter().any(|port| port.covers(leg.port, flow.transport, &leg.to.ports))
    };
    let may_admit = |NetworkPolicy { spec, .. }: &NetworkPolicy| {
        flow.legs.iter().any(|leg| {
            leg.to.pod.as_ref().is_some_and(|pod| spec.pod_selector.matches(&pod.metadata.labels))
                && spec.rules(Direction::Ingress).iter().any(|rule| has_port(rule, leg))
        })
    };
    let has_admin_policies = doors.groups.iter().any(|group| group == ADMIN_GROUP);
    let is_open = has_admin_policies || policies.iter().any(may_admit);
    let record = &mut context.record;
    record.steps.retain(|step| step.stage != Stage::Egress);
    for step in record.steps.iter_mut().filter(|step| step.stage == Stage::Ingress) {
        let is_doubtful = match step.state {
            State::Failed => is_open,
            _ => has_admin_policies && !doors.is_live,
        };
        if is_doubtful || step.state == State::Failed {
            let advice = match is_doubtful {
                true => "Check that a rule admits the controller. Its manifests, or --probe, would decide it.",
                false => "Add a policy that admits the controller's namespace and pods.",
            };
            (step.suggested_policy, step.advice) = (None, Advice::from([nodenet_core::model::step(advice)]));
        }
        if is_doubtful {
            step.details = vec!["the controller's pods are not known, so neither is whether a rule admits them".into()];
            (step.state, record.policy) = (State::Unknown, None);
        }
    }
}

/// A controller that the files leave out may run in any namespace of which they hold no pod.
async fn doubt_egress(source: &Source, backends: &str) -> Option<Step> {
    let vendors = policy_kinds::ALL.into_iter().filter(|(vendor, _)| *vendor != Vendor::Kubernetes);
    let mut with_pods = BTreeSet::from([backends]);
    for kind in vendors.map(|(_, kind)| kind).chain([POLICY]) {
        for written in source.manifests.all(kind, None) {
            let limits_egress = |policy: NetworkPolicy| policy.spec.applies_to(Direction::Egress);
            if with_pods.contains(written.namespace) || (kind == POLICY && !written.decode().is_ok_and(limits_egress)) {
                continue;
            }
            if !kind.namespaced
                || source.pods(written.namespace, Selector::default()).await.is_ok_and(|it| it.is_empty())
            {
                let summary =
                    format!("the {} {} may select its pods, which are not among the files", kind.name, written.name);
                return Some(Stage::Egress.unknown(summary).next("Add the controller's manifests with -f."));
            }
            with_pods.insert(written.namespace);
        }
    }
    None
}
