//! The Files step: what in the manifests keeps the other steps' answer from being the whole one.

use std::collections::BTreeSet;

use nodenet_core::analysis::policy::Direction;
use nodenet_core::analysis::selector::Selector;
use nodenet_core::model::Advice;
use nodenet_k8s::kind::{Kind, POLICY, SERVICE, WORKLOADS};
use nodenet_k8s::{NetworkPolicy, Pod, Workload};

use super::resolver::DNS_NAMESPACE;
use crate::why::cause::FlowCause;
use crate::why::flow::{Context, Flow, FlowEnd};
use crate::why::phrases::list;
use crate::why::report::{PolicyVerdict, Record, Stage, State, Step};
use crate::why::source::{PolicyFlaw, Source};

const MOST_SHOWN: usize = 5;
const ASK_THE_CLUSTER: &str =
    "Ask the cluster, with --with in place of -f, or add those objects from `kubectl get -o yaml`.";

/// Runs last, since only what could bear on the flow's ends counts.
pub async fn review(context: &mut Context<'_>) {
    let source = context.source;
    let mut namespaces: BTreeSet<&str> = ends(&context.flow).map(Pod::namespace).collect();
    namespaces.extend(context.flow.asks_cluster_dns().then_some(DNS_NAMESPACE));
    let near =
        source.manifests.doubts.iter().filter(|it| it.namespace.as_deref().is_none_or(|own| namespaces.contains(own)));
    for (index, doubt) in near.enumerate() {
        if doubt.flaw != PolicyFlaw::StrayKey {
            let stages = [Stage::Name, Stage::Egress, Stage::Ingress];
            doubt_denials(&mut context.record, if doubt.may_allow { &stages[..] } else { &[] });
        }
        if index >= MOST_SHOWN {
            continue;
        }
        let step = Stage::Files.unknown(&doubt.summary);
        context.record.add(match doubt.flaw {
            PolicyFlaw::StrayKey => {
                step.cause(FlowCause::PolicyHasUnknownKey).next("Correct the key, since kubectl refuses this policy.")
            }
            PolicyFlaw::Unfilled => step.next("Give the output of `oc process`."),
            PolicyFlaw::Embedded => step.next("Give the policy as it is made, in place of what holds it."),
            PolicyFlaw::UnknownGroup => {
                step.next("Correct its apiVersion, or leave it out if it is no network policy.")
            }
        });
    }
    if source.manifests.assumed_namespace.is_some() {
        doubt_policies_without_a_namespace(context).await;
        doubt_other_policies_without_a_namespace(context).await;
    }
    if !context.args.with.is_empty() {
        let files = list(context.args.with.iter().map(|path| path.display()));
        context.record.note(format!("this is the answer after applying and rolling out {files}; nothing was changed"));
    }
    let refusals =
        source.refusals().map(|refusal| format!("kubectl apply would refuse {refusal}; it is judged as if made anew"));
    refusals.chain(source.manifests.notes.iter().cloned()).take(MOST_SHOWN).for_each(|note| context.record.note(note));
}

fn ends(flow: &Flow) -> impl Iterator<Item = &Pod> {
    flow.clients.iter().chain(flow.legs.iter().map(|leg| &*leg.to)).filter_map(FlowEnd::on_pod_network)
}

/// One that selects nothing where it lands, and would select an end, was probably meant for that end's namespace.
async fn doubt_policies_without_a_namespace(context: &mut Context<'_>) {
    let (source, flow, record) = (context.source, &context.flow, &mut context.record);
    let mut shown = 0;
    for written in source.manifests.all(POLICY, None).filter(|written| written.is_defaulted()) {
        let Ok(NetworkPolicy { spec, .. }) = written.decode() else { continue };
        let meant = |direction: Direction| {
            let pods: Vec<&FlowEnd> = match direction {
                Direction::Egress => flow.clients.iter().collect(),
                Direction::Ingress => flow.legs.iter().map(|leg| &*leg.to).collect(),
            };
            let mut pods = pods.into_iter().filter(|_| spec.applies_to(direction)).filter_map(FlowEnd::on_pod_network);
            pods.find(|pod| pod.namespace() != written.namespace && spec.pod_selector.matches(&pod.metadata.labels))
        };
        let Some(pod) = meant(Direction::Ingress).or_else(|| meant(Direction::Egress)) else { continue };
        let (place, name, landed, namespace) = (written.place(), written.name, written.namespace, pod.namespace());
        let summary = format!("{place}: the NetworkPolicy {name} names no namespace, so it is in {landed}");
        if source.pods(landed, spec.pod_selector.clone()).await.is_ok_and(|pods| !pods.is_empty()) {
            record
                .note(format!("policies that name no namespace are in {landed}, not in {namespace}; -n changes that"));
            continue;
        }
        let may_allow = |direction| meant(direction).is_some() && !spec.rules(direction).is_empty();
        doubt_denials(record, if may_allow(Direction::Egress) { &[Stage::Name, Stage::Egress] } else { &[] });
        doubt_denials(record, if may_allow(Direction::Ingress) { &[Stage::Ingress] } else { &[] });
        shown += 1;
        if shown <= MOST_SHOWN {
            let step = Stage::Files.unknown(format!("{summary}; in {namespace} it would select {}", pod.name()));
            record.add(step.next(choose(namespace, landed)));
        }
    }
}

/// Other vendors' selectors are not read here, so one of theirs is in doubt if it lands where there is no pod.
async fn doubt_other_policies_without_a_namespace(context: &mut Context<'_>) {
    let source = context.source;
    let kinds = Kind::in_manifests().filter(|kind| kind.namespaced && *kind != POLICY && kind.name.ends_with("Policy"));
    let mut all = kinds.flat_map(|kind| source.manifests.all(kind, None).map(move |written| (kind.name, written)));
    let Some((kind, written)) = all.find(|(_, written)| written.is_defaulted()) else { return };
    let (place, name, landed) = (written.place(), written.name, written.namespace);
    let Some(meant) = ends(&context.flow).map(Pod::namespace).find(|own| *own != landed) else { return };
    if source.pods(landed, Selector::default()).await.is_ok_and(|pods| !pods.is_empty()) {
        return;
    }
    let summary = format!("{place}: the {kind} {name} names no namespace, so it is in {landed}, which has no pods");
    let step = Stage::Files.unknown(summary).next(choose(meant, landed));
    doubt_denials(&mut context.record, &[]);
    context.record.add(step);
}

/// A policy was not judged, and could allow what these stages deny. It could also deny what is allowed.
fn doubt_denials(record: &mut Record, stages: &[Stage]) {
    let denials = record.steps.iter_mut().filter(|step| stages.contains(&step.stage) && is_denial(step));
    denials.for_each(|step| step.state = State::Unknown);
    let is_denied = record.steps.iter().any(is_denial);
    record.policy = record.policy.filter(|verdict| *verdict == PolicyVerdict::Denied && is_denied);
}

fn is_denial(step: &Step) -> bool {
    let denials = [FlowCause::PolicyDeniesDns, FlowCause::PolicyDeniesEgress, FlowCause::PolicyDeniesIngress];
    step.state == State::Failed && denials.iter().any(|cause| step.is(cause))
}

/// The step for a Service that is missing. It is unknown if the cluster could have that Service all the same.
pub fn doubt_missing_service(source: &Source, namespace: &str, name: &str, step: Step) -> Step {
    let assumed = source.manifests.assumed_namespace.as_deref();
    match assumed.and_then(|assumed| source.manifests.get(SERVICE, Some(assumed), name)).filter(|it| it.is_defaulted())
    {
        Some(written) => misplaced(step, &format!("the one in {}", written.place()), written.namespace, namespace),
        None => doubt_what_others_make(source, namespace, name, step),
    }
}

/// The same for a selector that matches no pod.
pub fn doubt_missing_pods(source: &Source, namespace: &str, selector: &Selector, step: Step) -> Step {
    let assumed = source.manifests.assumed_namespace.as_deref().filter(|assumed| *assumed != namespace);
    let all = WORKLOADS.into_iter().flat_map(|kind| source.manifests.all(kind, assumed).map(move |it| (kind, it)));
    let is_selected =
        |kind, workload: Workload| workload.stand_ins(kind).iter().any(|pod| selector.matches(&pod.metadata.labels));
    let mut defaulted = all.filter(|(_, written)| assumed.is_some() && written.is_defaulted());
    match defaulted.find(|(kind, written)| written.decode().is_ok_and(|workload| is_selected(kind, workload))) {
        Some((kind, it)) => misplaced(step, &format!("{}/{}", kind.short, it.name), it.namespace, namespace),
        None => doubt_what_others_make(source, namespace, &selector.to_string(), step),
    }
}

pub fn misplaced(step: Step, object: &str, landed: &str, namespace: &str) -> Step {
    doubted(step, &format!("{object} is in {landed} only because it names no namespace"))
        .next(choose(namespace, landed))
}

fn choose(meant: &str, landed: &str) -> String {
    format!("Give -n {meant} if it is applied there, or else -n {landed}.")
}

fn doubt_what_others_make(source: &Source, namespace: &str, wanted: &str, step: Step) -> Step {
    let makers = source.manifests.may_make_more(namespace, wanted);
    let advice = if source.is_live() { "Ask again when that is applied." } else { ASK_THE_CLUSTER };
    if !makers.is_empty() {
        doubted(step, &format!("an operator may make it from {}", list(makers))).next(advice)
    } else if namespace == DNS_NAMESPACE && !source.is_live() {
        doubted(step, "the cluster may have its own").next(advice)
    } else {
        step
    }
}

fn doubted(step: Step, reason: &str) -> Step {
    Step {
        state: State::Unknown,
        summary: format!("{}, but {reason}", step.summary),
        advice: Advice::default(),
        ..step
    }
}
