//! What a Policy step says of the admin's policies: the deciding rule, and who can change it.

use nodenet_core::analysis::policy::admin::{Action, Doubt, Hit, Tier};
use nodenet_core::prose::shell_word;
use nodenet_k8s::policy_kinds::ADMIN_GROUP;

use super::summary::TRY_IT;
use super::{Case, Policies};
use crate::why::report::{Stage, State, Step};

/// Whether it is denied before any NetworkPolicy is asked.
pub fn forbids(case: &Case) -> bool {
    case.allows() == Some(false) && !case.decision.reaches_standard
}

/// "ingress rule 1 of AdminNetworkPolicy guard (priority 10) denies it".
pub fn does(hit: &Hit) -> String {
    let verb = match hit.action {
        Action::Allow => "allow",
        Action::Deny => "deny",
        Action::Pass => "pass on",
    };
    let why = if hit.fails_closed { ", since a rule with an unknown peer fails closed" } else { "" };
    match (hit.doubt, hit.action) {
        (Some(_), _) => format!("{hit} may {verb} the flow{why}"),
        (None, Action::Allow) => format!("{hit} allows the flow"),
        (None, Action::Deny) => format!("{hit} denies the flow{why}"),
        (None, Action::Pass) => format!("{hit} passes the flow on"),
    }
}

pub fn denial(case: &Case, stage: Stage) -> Step {
    let hits = &case.decision.hits;
    let denying = || hits.iter().filter(|hit| hit.action == Action::Deny);
    let Some(deciding) = denying().find(|hit| hit.doubt.is_none()).or(denying().next()) else {
        return stage.step(State::Failed, "an admin policy denies the flow");
    };
    let others = hits.iter().filter(|hit| !std::ptr::eq(*hit, deciding)).map(does);
    let policy = deciding.policy;
    let object = format!("{}.{ADMIN_GROUP}/{}", policy.kind.to_lowercase(), policy.name);
    let remedy = match policy.tier {
        Tier::Admin => {
            "If this flow should be allowed, ask the cluster's admin for a rule that comes before that one. \
                        No NetworkPolicy can override it."
                .into()
        }
        Tier::Baseline => format!(
            "If this flow should be allowed, ask the cluster's admin, or give {} a NetworkPolicy. That replaces the \
             baseline for the pod, so it must allow all the {} that the pod needs.",
            case.ends().0.name,
            case.direction
        ),
    };
    let step =
        stage.step(State::Failed, format!("from {} to {}, {}", case.client.name, case.backend.name, does(deciding)));
    step.details(others)
        .next_command("Read the policy.", format!("kubectl get -o yaml {}", shell_word(&object)))
        .next(remedy)
}

pub fn undecided(policies: &Policies, case: &Case, stage: Stage) -> Step {
    let hits = &case.decision.hits;
    let Some((hit, doubt)) = hits.iter().find_map(|hit| Some((hit, hit.doubt?))) else {
        let step = stage.unknown("admin policies with the same priority disagree, and the CNI may take any of them");
        return step
            .details(hits.iter().map(does))
            .next("Ask the cluster's admin to give each its own priority.")
            .next(TRY_IT);
    };
    let other = &case.ends().1.name;
    let unknown = |reason: String| stage.unknown(reason).next(TRY_IT);
    let step = match (doubt, &policies.nodes) {
        (Doubt::NamespaceLabels(name), _) => match policies.namespaces.get(name).map(|namespace| &namespace.labels) {
            Some(Err(unread)) => unread.step(stage),
            _ => unknown(format!("the labels of the namespace {name} are not known")),
        },
        (Doubt::Node, Err(unread)) => unread.step(stage),
        (Doubt::Node, Ok(_)) => unknown(format!("it selects nodes, and no Node is known for {other}")),
        (Doubt::Address, _) => unknown(format!("the address of {other} is not known")),
        (Doubt::DomainName, _) => stage
            .unknown(format!("it goes by domain names, and those of {other} are not known"))
            .next("Give the name that the client looks up as TO."),
        (Doubt::UnknownPeer, _) => unknown("nodenet does not know one of its peers, and the CNI may or may not".into()),
    };
    let others = hits.iter().filter(|own| own.action != hit.action || own.to_string() != hit.to_string()).map(does);
    Step { summary: format!("{}: {}", does(hit), step.summary), ..step.details(others) }
}
