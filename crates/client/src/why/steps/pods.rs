//! The pods that an object's name stands for, and dialling them with no Service in between.

use std::collections::BTreeSet;

use nodenet_core::analysis::policy::PortRef;
use nodenet_core::prose::count;
use nodenet_k8s::kind::{Kind, NAMESPACE, POD, SERVICE};
use nodenet_k8s::{Pod, Workload};

use crate::why::cause::FlowCause;
use crate::why::flow::{Context, FlowEnd, Stop, needed};
use crate::why::phrases::{did_you_mean, kubectl, list};
use crate::why::question::{Object, To, kind_spellings};
use crate::why::report::{Stage, State};
use crate::why::source::Source;

/// Never empty: a workload without pods gives those that it would make.
pub async fn of(context: &Context<'_>, object: &Object, stage: Stage) -> Result<Vec<Pod>, Stop> {
    let (source, namespace) = (context.source, object.namespace.as_deref().unwrap_or_default());
    if object.kind == POD {
        let found = needed(stage, source.pod(namespace, &object.name).await)?;
        return if let Some(pod) = found { Ok(vec![pod]) } else { Err(not_found(source, object).await) };
    }
    let Some(workload) = needed(stage, source.get_as::<Workload>(object.kind, namespace, &object.name).await)? else {
        return Err(not_found(source, object).await);
    };
    needed(stage, source.pods_of(object.kind, &workload).await)
}

/// The usage error for a namespace that does not exist.
pub async fn missing_namespace(source: &Source, namespace: &str) -> Option<Stop> {
    if source.has_namespace(namespace).await.unwrap_or(true) {
        return None;
    }
    // In `deplyo/web` the first word may have been meant as a kind.
    let kinds = kind_spellings().filter(|kind| strsim::damerau_levenshtein(kind, namespace) == 1);
    let mut message = format!("there is no namespace {namespace}");
    message += &did_you_mean(namespace, source.names(NAMESPACE, "").await.into_iter().chain(kinds));
    if let Some(usual) = &source.manifests.defaulted_to {
        message += &format!(" Objects that name none are in {usual}; -n changes that");
    }
    Some(Stop::Usage(message))
}

async fn not_found(source: &Source, object: &Object) -> Stop {
    let namespace = object.namespace.as_deref().unwrap_or_default();
    if let Some(stop) = missing_namespace(source, namespace).await {
        return stop;
    }
    // The kind may be the mistake, so the others are offered too, after its own.
    let kinds = [object.kind].into_iter().chain(Kind::ends().filter(|kind| *kind != object.kind && *kind != SERVICE));
    let names = futures_util::future::join_all(kinds.map(async |kind| {
        let names = source.names(kind, namespace).await;
        names.into_iter().map(|name| format!("{namespace}/{}/{name}", kind.name.to_lowercase())).collect::<Vec<_>>()
    }));
    let hint = did_you_mean(&object.name, names.await.concat());
    Stop::Usage(format!("there is no {} {} in the namespace {namespace}{hint}", object.kind.name, object.name))
}

pub fn dial(context: &mut Context, pods: Vec<Pod>, to: &To) -> Result<(), Stop> {
    let (flow, source) = (&mut context.flow, context.source);
    let declared =
        || pods.iter().flat_map(Pod::ports).filter(|port| to.transport.is_none_or(|wanted| wanted == port.protocol));
    let name = pods.first().map_or("", Pod::name).to_owned();
    let wanted = match &to.port {
        Some(PortRef::Name(wanted)) => {
            let Some(port) = declared().find(|port| port.name == *wanted) else {
                let names = declared().map(|port| port.name.clone()).filter(|name| !name.is_empty());
                return Err(Stop::Usage(format!("{name} has no port named {wanted}{}", did_you_mean(wanted, names))));
            };
            flow.transport = port.protocol;
            PortRef::Name(wanted.clone())
        }
        Some(number) => number.clone(),
        None => {
            let ports: BTreeSet<_> = declared().map(|port| format!("{}/{}", port.number, port.protocol)).collect();
            let Some(port) = declared().next().filter(|_| ports.len() == 1) else {
                return Err(Stop::Usage(format!("TO needs a :PORT; {name} declares {}", list(ports))));
            };
            flow.transport = port.protocol;
            PortRef::Number(port.number)
        }
    };
    let answers = |pod: &Pod| pod.is_running() && !source.is_absent(pod);
    flow.idle = !pods.iter().any(answers);
    for pod in pods.iter().filter(|pod| answers(pod) || !pods.iter().any(answers)) {
        if let Some(port) = pod.port(&wanted, flow.transport) {
            flow.port = Some(port);
            flow.lead_to(FlowEnd::of(pod.clone()), port);
        }
    }
    let Some((leg, pod)) = flow.legs.first().and_then(|leg| Some((leg, leg.to.pod.as_ref()?))) else {
        return Err(Stop::Usage(format!("no running pod has a port named {wanted}")));
    };
    let (client, port) = (flow.client(), format!("{}/{}", leg.port, flow.transport));
    let describe = kubectl(
        pod.namespace(),
        "describe",
        &if name.contains('/') { name.clone() } else { format!("pod/{}", pod.name()) },
    );
    let stopped = |pod: &Pod| pod.stopped_container().filter(|_| pod.spec.containers.len() == 1);
    let step = if flow.idle {
        let why = if pod.stand_in { "it has no pods".into() } else { pod.trouble() };
        Stage::Backend
            .failed(FlowCause::PodNotRunning, format!("{name} is not running: {why}"))
            .next_command("See why it is not running.", describe)
    } else if let Some(why) = stopped(pod).filter(|_| pods.iter().all(|pod| stopped(pod).is_some())) {
        Stage::Backend
            .failed(FlowCause::PodNotRunning, format!("{name} is not running: {why}"))
            .next_command("See why it is not running.", describe)
    } else if leg.address.is_some() && !client.addresses.is_empty() && client.address_towards(leg.address).is_none() {
        let summary = format!(
            "{name} has only {}, and {} only {}",
            list(leg.to.families()),
            client.name,
            list(client.families())
        );
        Stage::Backend.failed(FlowCause::FamilyMismatch, summary).next("Give both pods an address of one family.")
    } else if !pod.is_ready() {
        Stage::Backend
            .step(State::Warning, format!("{name} is not ready: {}", pod.trouble()))
            .next_command("See why it is not ready.", describe)
    } else if pod.declares(leg.port, flow.transport) {
        Stage::Backend
            .ok(format!("{port} is declared by {}", count(flow.legs.len() / flow.clients.len(), "pod", "pods")))
    } else {
        Stage::Backend.step(State::Warning, format!("{name} does not declare {port}, though it may listen there"))
    };
    context.record.add(step);
    Ok(())
}
