//! What the Service step says, with the evidence for it.

use nodenet_core::analysis::policy::PortRef;
use nodenet_core::analysis::selector::Selector;
use nodenet_core::analysis::service::Flaw;
use nodenet_core::model::Family;
use nodenet_core::prose::{count, shell_word};
use nodenet_k8s::kind::{DEPLOYMENT, STATEFUL_SET};
use nodenet_k8s::{Pod, ServicePort, Workload};

use super::backends::Backends;
use super::files;
use super::service::{Entry, Visit};
use crate::why::cause::FlowCause;
use crate::why::flow::{Flow, FlowEnd};
use crate::why::phrases::{kubectl, list};
use crate::why::report::{Stage, State, Step};
use crate::why::source::{Query, Source};

const MOST_SHOWN: usize = 3;

/// The step for a Service that has neither pods nor endpoints.
pub async fn without_backends(source: &Source, visit: &Visit, backends: &Backends) -> Option<Step> {
    if !backends.all.is_empty() || !backends.selected.is_empty() {
        return None;
    }
    let (service, key) = (&visit.service, visit.service.key());
    let (namespace, selector) = (&service.metadata.namespace, service.selector());
    if selector.is_empty() {
        let state = if source.is_live() && !service.metadata.unapplied { State::Failed } else { State::Unknown };
        let step =
            Stage::Service.step(state, format!("{key} has no selector, and no EndpointSlice lists an address for it"));
        let label = format!("kubernetes.io/service-name={}", service.metadata.name);
        return Some(
            step.cause(FlowCause::NoReadyEndpoint)
                .next(format!("Add a selector, or an EndpointSlice with the label {label}.")),
        );
    }
    // The selector is right if it matches the pods that a workload would make.
    for kind in [DEPLOYMENT, STATEFUL_SET] {
        for workload in source.list_as::<Workload>(kind, Query::within(namespace)).await.unwrap_or_default() {
            if workload.stand_ins(kind).iter().any(|pod| selector.matches(&pod.metadata.labels)) {
                let name = format!("{}/{}", kind.short, workload.metadata.name);
                let why = if workload.is_scaled_to_zero() { "is scaled to zero" } else { "has none" };
                let step = Stage::Service
                    .failed(FlowCause::NoReadyEndpoint, format!("{key} selects the pods of {name}, which {why}"));
                return Some(step.next_command("See why it has no pods.", kubectl(namespace, "describe", &name)));
            }
        }
    }
    let mut pods = source.pods(namespace, Selector::default()).await.unwrap_or_default();
    pods.retain(|pod| !pod.is_finished());
    let distance = |pod: &Pod| {
        let labels = &pod.metadata.labels;
        let slips = selector.unmet(labels).map(|key| {
            let wanted = format!("{key}={}", service.spec.selector[key]);
            let each =
                labels.iter().map(|(key, value)| strsim::damerau_levenshtein(&wanted, &format!("{key}={value}")));
            each.min().unwrap_or(usize::MAX / 1024)
        });
        (selector.unmet(labels).count(), slips.sum::<usize>())
    };
    pods.sort_by_cached_key(distance);
    let nearest = pods.iter().take(MOST_SHOWN).filter(|pod| distance(pod) == distance(&pods[0])).map(|pod| {
        let labels = &pod.metadata.labels;
        let lacks_key = selector.unmet(labels).any(|key| !labels.contains_key(key));
        let all = if lacks_key {
            format!("; its labels are {}", list(labels.iter().map(|(key, value)| format!("{key}={value}"))))
        } else {
            String::new()
        };
        format!("nearest: {} has {}{all}", pod.name(), selector.differences(labels))
    });
    let step = Stage::Service.failed(
        FlowCause::SelectorMatchesNothing,
        format!("{key} selects {selector}, and no pod in {namespace} has that"),
    );
    let mut step = step.details(nearest);
    if source.is_live() {
        step =
            step.next_command("Read the pods' labels.", format!("{} --show-labels", kubectl(namespace, "get", "pods")));
    }
    Some(files::doubt_missing_pods(
        source,
        namespace,
        &selector,
        step.next("Make the selector and the pods' labels agree."),
    ))
}

fn declared(pods: &[&Pod]) -> String {
    let named = |name: &str| if name.is_empty() { String::new() } else { format!(" ({name})") };
    list(
        pods.iter()
            .flat_map(|pod| pod.ports())
            .map(|port| format!("{}/{}{}", port.number, port.protocol, named(&port.name))),
    )
}

/// `flaws` is not empty.
pub fn flaw(flaws: &[(Flaw, &FlowEnd)], visit: &Visit, port: &ServicePort, backends: &Backends) -> Step {
    let ((flaw, client), service, key) = (flaws[0], &visit.service, visit.service.key());
    let failed = |summary: String| Stage::Service.failed(flaw.into(), summary);
    let selected: Vec<&Pod> = backends.selected.iter().collect();
    match flaw {
        Flaw::FamilyMismatch => {
            let offered = service.families().into_iter().filter(|family| !client.families().contains(family));
            failed(format!(
                "it is reached over {}, and {} has only {}",
                list(offered),
                client.name,
                list(client.families())
            ))
            .next("Give the Service the client's family, with ipFamilyPolicy: PreferDualStack.")
        }
        Flaw::NoReadyEndpoint if selected.is_empty() => failed(format!("{key} has no ready endpoint in its family"))
            .next_command("Look at the Service's endpoints.", visit.describe_command()),
        Flaw::NoReadyEndpoint => {
            let reason = |pod: &&Pod| match pod.is_ready() && !pod.is_terminating() {
                true => format!("{} is ready, but no EndpointSlice lists it so in the Service's family", pod.name()),
                false => format!("{}: {}", pod.name(), pod.trouble()),
            };
            let selector = service.selector().to_string();
            failed(format!("{key} selects {}, and has no ready endpoint", count(selected.len(), "pod", "pods")))
                .details(selected.iter().take(MOST_SHOWN).map(reason))
                .next_command(
                    "See why its pods are not ready.",
                    format!(
                        "{} -l {}",
                        kubectl(&service.metadata.namespace, "describe", "pods"),
                        shell_word(&selector)
                    ),
                )
        }
        Flaw::TargetPortWrong if selected.is_empty() => {
            failed(format!("the Service's port is {port}, and its endpoints have {}", list(&backends.listed_ports)))
                .next("Give the EndpointSlice's port the name and protocol of the Service's.")
        }
        Flaw::TargetPortWrong => {
            failed(format!("{} -> port {}, but the pods declare {}", port.port, port.target(), declared(&selected)))
                .next("Set targetPort to a port that the pods have.")
        }
        Flaw::NoLocalEndpoint => {
            let (policy, nodes) = match &visit.entry {
                Entry::NodePort(Some((node, _))) => ("externalTrafficPolicy", node.clone()),
                _ => ("internalTrafficPolicy", list(flaws.iter().filter_map(|(_, client)| client.node.as_ref()))),
            };
            let ready = backends.all.iter().filter(|backend| backend.ready).filter_map(|backend| backend.node.as_ref());
            failed(format!("{policy} is Local, and no ready endpoint is on {nodes}; they are on {}", list(ready)))
                .next(format!("Run a backend on {nodes}, or set {policy}: Cluster."))
        }
    }
}

/// The step for a Service that has backends for every client.
pub fn served(flow: &Flow, visit: &Visit, port: &ServicePort, backends: &Backends) -> Step {
    let legs = || flow.legs.iter().filter(|leg| leg.client == 0);
    let pods: Vec<&Pod> = legs().filter_map(|leg| leg.to.pod.as_ref()).collect();
    let (numbers, target) = (list(legs().map(|leg| leg.port)), port.target());
    let noun = match pods.first() {
        None => "endpoint",
        Some(pod) if pod.stand_in => "pod template",
        Some(pod) if pod.is_manifest() => "pod",
        Some(pod) if pod.is_terminating() => "terminating pod",
        Some(_) if pods.iter().all(|pod| pod.is_ready()) => "ready pod",
        Some(_) => "published pod",
    };
    let on = count(legs().count(), noun, &format!("{noun}s"));
    let door = match &visit.entry {
        Entry::NodePort(_) if port.node_port.is_none() => {
            format!("a node port of {}, which has no number yet: ", visit.service.key())
        }
        Entry::NodePort(_) => format!("node port {} of {}: ", flow.port.unwrap_or_default(), visit.service.key()),
        Entry::Balancer(_) => format!("load balancer of {}: ", visit.service.key()),
        Entry::ClusterIp(address) | Entry::ExternalIp(address) => format!("{address} is {}: ", visit.service.key()),
        Entry::Name => String::new(),
    };
    let summary = match &target {
        _ if visit.service.is_headless() => format!("headless, so the client dials {numbers} on {on}"),
        PortRef::Name(_) => format!("{door}{} -> port {target} ({numbers}) on {on}", port.port),
        PortRef::Number(_) => format!("{door}{} -> port {numbers} on {on}", port.port),
    };
    let undeclared: Vec<&Pod> =
        legs().filter_map(|leg| leg.to.pod.as_ref().filter(|pod| !pod.declares(leg.port, flow.transport))).collect();
    let translated =
        undeclared.first().and_then(|pod| pod.port(&target, flow.transport)).filter(|meant| *meant != port.port);
    if let Some(meant) = translated.filter(|_| visit.service.is_headless()) {
        let step = Stage::Service
            .failed(FlowCause::TargetPortWrong, format!("{summary}; nothing translates it to the targetPort, {meant}"));
        return step.next(format!("Dial {meant}."));
    }
    // A process may listen on a port that it does not declare, so this is no more than a suspicion.
    if undeclared.iter().any(|pod| pod.spec.containers.iter().all(|container| !container.ports.is_empty())) {
        let step = Stage::Service.unknown(format!("{summary}, but the pods declare only {}", declared(&undeclared)));
        return step
            .cause(FlowCause::TargetPortWrong)
            .next("Set targetPort to a declared port. If the pods do listen there, --probe shows it.");
    }
    let unready =
        backends.selected.iter().filter(|pod| !pod.is_ready() && !visit.service.spec.publish_not_ready_addresses);
    let portless = backends
        .selected
        .iter()
        .filter(|pod| pod.port(&target, flow.transport).is_none() && !visit.service.is_headless());
    let family = legs().next().and_then(|leg| leg.address).map(Family::of);
    let hinted = backends.all.iter().filter(|one| one.ready && one.port.is_some() && one.hints.is_some());
    let hinted = hinted.filter(|one| one.address.map(Family::of) == family).count();
    Stage::Service
        .ok(summary)
        .details(
            (!visit.is_local() && hinted > legs().count())
                .then(|| format!("topology hints keep the client to {} of {hinted} ready endpoints", legs().count())),
        )
        .details(unready.take(MOST_SHOWN).map(|pod| format!("{} is left out: {}", pod.name(), pod.trouble())))
        .details(portless.take(MOST_SHOWN).map(|pod| format!("{} is left out: it has no port {target}", pod.name())))
}
