//! What a Policy step says of NetworkPolicies: who isolates, which rule comes nearest, and what would allow the flow.

use nodenet_core::analysis::policy::{Denial, Direction, Fit, Match, NAMESPACE_NAME, Peer, Transport, smallest_policy};
use nodenet_core::analysis::selector::Selector;

use super::summary::TRY_IT;
use super::{Case, Policies};
use crate::why::phrases::list;
use crate::why::report::{Stage, State, Step};

pub const BLOCKS_AND_PODS: &str =
    "CNIs differ on whether an ipBlock matches a pod: Calico goes by its address, and Cilium never matches";

pub fn undecided(policies: &Policies, case: &Case, found: &Match, stage: Stage) -> Step {
    let other = case.ends().1;
    let namespace = other.on_pod_network().and_then(|pod| policies.namespaces.get(pod.namespace()));
    let step = match namespace.map(|namespace| &namespace.labels) {
        Some(_) if found.is_by_address() => stage
            .unknown(BLOCKS_AND_PODS)
            .next(TRY_IT)
            .next(format!("To allow it on every CNI, select {} by its labels.", other.name)),
        Some(Err(unread)) => unread.step(stage),
        _ => stage
            .unknown(format!("the address of {} is not known", other.name))
            .next("Give the address in place of the name, or try it with --probe."),
    };
    Step { summary: format!("{}, and {}", admits(found, case.direction), step.summary), ..step }
}

pub fn denial(policies: &Policies, case: &Case, denial: &Denial, stage: Stage) -> Step {
    let ((own, other), direction) = (case.ends(), case.direction);
    let isolating = list(denial.isolating.iter().map(|policy| &policy.name));
    let summary = match &denial.nearest {
        None => format!("{} is isolated by {isolating}, with no {direction} rule", own.name),
        Some(nearest) => format!("{}; {}", admits(nearest, direction), shortfall(case, nearest, direction)),
    };
    let isolated = denial.nearest.filter(|_| denial.isolating.len() > 1).map(|nearest| {
        format!("{} is isolated by {isolating}; the nearest rule is in {}", own.name, nearest.policy.name)
    });
    let by_namespace = denial.nearest.and_then(|nearest| nearest.peer?.namespace_selector.as_ref());
    let implied = other.on_pod_network().map(|pod| pod.namespace()).filter(|name| {
        policies.is_implied(name)
            && by_namespace.is_some_and(|selector| selector.keys().any(|key| key != NAMESPACE_NAME))
    });
    let implied =
        implied.map(|name| format!("the manifests have no Namespace {name}, so its only label is {NAMESPACE_NAME}"));
    // An answer that is too long for UDP is asked for again over TCP.
    let transports = if stage == Stage::Name { &[Transport::Udp, Transport::Tcp][..] } else { &[case.flow.transport] };
    let suggested_policy =
        denial.isolating.first().and_then(|policy| smallest_policy(&case.flow, direction, policy, transports));
    let next = match suggested_policy {
        Some(_) => "If this flow should be allowed, review and apply the policy below. nodenet applies nothing.".into(),
        None => format!("If this flow should be allowed, add an ipBlock with the addresses of {}.", other.name),
    };
    let step = stage.step(State::Failed, summary).details(isolated).details(implied).next(next);
    Step { suggested_policy, ..step }
}

/// "db-only admits app=api on 5432/TCP".
pub fn admits(found: &Match, direction: Direction) -> String {
    let verb = if direction == Direction::Ingress { "admits" } else { "allows egress to" };
    let ports = if found.rule.ports.is_empty() { String::new() } else { format!(" on {}", list(&found.rule.ports)) };
    format!(
        "{} {verb} {}{ports}",
        found.policy.name,
        found.peer.map_or("anyone".into(), |peer| peers(peer, &found.policy.namespace))
    )
}

fn peers(peer: &Peer, own_namespace: &str) -> String {
    let narrow = |selector: &Option<Selector>| {
        selector.as_ref().filter(|selector| !selector.is_empty()).map(Selector::to_string)
    };
    match (&peer.ip_block, narrow(&peer.pod_selector), &peer.namespace_selector) {
        (Some(block), ..) => block.to_string(),
        (_, Some(pods), None) => pods,
        (_, None, None) => format!("every pod in {own_namespace}"),
        (_, pods, Some(_)) => {
            let namespaces = narrow(&peer.namespace_selector)
                .map_or("any namespace".into(), |labels| format!("namespaces with {labels}"));
            format!("{} in {namespaces}", pods.unwrap_or("every pod".into()))
        }
    }
}

/// What the flow has in place of what the rule wants.
fn shortfall(case: &Case, nearest: &Match, direction: Direction) -> String {
    let (name, end) = (&case.ends().1.name, case.flow.ends(direction).1);
    let mut parts = Vec::new();
    match (nearest.peer.filter(|_| matches!(nearest.peer_fit, Fit::Misses(_))), end.pod) {
        (None, _) => {}
        (Some(peer), _) if peer.ip_block.is_some() => parts.push(match end.address {
            Some(address) if address.to_string() == *name => format!("{address} is not in that"),
            Some(address) => format!("{name} is {address}"),
            None => format!("{name} is a pod"),
        }),
        (Some(_), None) if case.ends().1.is_unseen_pod => parts.push(format!("the labels of {name} are not known")),
        (Some(_), None) => parts.push(format!("{name} is not on the pod network, so only an ipBlock can match it")),
        (Some(peer), Some(pod)) => {
            let unmet = peer.pod_selector.as_ref().filter(|selector| !selector.matches(pod.labels));
            parts.extend(unmet.map(|selector| format!("{name} has {}", selector.differences(pod.labels))));
            match (&peer.namespace_selector, pod.namespace_labels) {
                (None, _) if pod.namespace != nearest.policy.namespace => {
                    parts.push(format!("{name} is in {}, and the rule has no namespaceSelector", pod.namespace));
                }
                (Some(selector), Some(labels)) if !selector.matches(labels) => {
                    parts.push(format!("the namespace {} has {}", pod.namespace, selector.differences(labels)));
                }
                (Some(_), None) => parts.push(format!("{name} is in {}", pod.namespace)),
                _ => {}
            }
        }
    }
    parts.extend((!nearest.port_fits).then(|| format!("the flow is to {}/{}", case.flow.port, case.flow.transport)));
    parts.join(", and ")
}
