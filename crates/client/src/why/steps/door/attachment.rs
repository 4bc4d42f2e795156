//! Whether a Gateway takes a route, and on which of its listeners.

use nodenet_core::analysis::policy::NAMESPACE_NAME;
use nodenet_k8s::gateway::{FromNamespaces, Gateway, HttpRoute, Listener, ObjectRef};
use nodenet_k8s::kind::{GATEWAY, HTTP_ROUTE};

use super::doors::{Doors, describe_command};
use super::request::match_host;
use crate::why::cause::FlowCause;
use crate::why::phrases::{did_you_mean, list};
use crate::why::report::{Stage, State, Step};
use crate::why::steps::files::misplaced;

/// One `parentRef` of a route, as its Gateway takes it.
pub struct Attachment<'a> {
    pub route: &'a HttpRoute,
    /// Empty if it is refused.
    pub listeners: Vec<&'a Listener>,
    /// Why it is refused, or may be.
    pub objection: Option<Step>,
}

impl Attachment<'_> {
    pub fn is_on(&self, listener: &Listener) -> bool {
        self.listeners.iter().any(|own| own.name == listener.name)
    }
}

pub fn name(route: &HttpRoute) -> String {
    format!("the HTTPRoute {}", route.metadata.key())
}

/// The Gateways that a route names, each with its `namespace/name`.
pub fn parents(route: &HttpRoute) -> impl Iterator<Item = (String, &ObjectRef)> {
    let gateways = route.spec.parent_refs.iter().filter(|parent| parent.is_of(GATEWAY));
    gateways.map(|parent| (format!("{}/{}", parent.namespace_or(&route.metadata.namespace), parent.name), parent))
}

pub fn all_of<'a>(doors: &'a Doors, gateway: &'a Gateway) -> Vec<Attachment<'a>> {
    let key = gateway.metadata.key();
    let named = doors.routes.found.iter().flat_map(|route| parents(route).map(move |parent| (route, parent)));
    named.filter(|(_, (own, _))| *own == key).map(|(route, (_, parent))| of(doors, gateway, route, parent)).collect()
}

/// The controller's condition decides where there is one. The specs say which listeners are meant, and why not.
pub fn of<'a>(doors: &Doors, gateway: &'a Gateway, route: &'a HttpRoute, parent: &ObjectRef) -> Attachment<'a> {
    let is_meant = |listener: &&Listener| {
        parent.section_name.as_ref().is_none_or(|name| *name == listener.name)
            && parent.port.is_none_or(|port| port == listener.port)
    };
    let (mut listeners, mut reasons) = (Vec::new(), Vec::new());
    for listener in gateway.spec.listeners.iter().filter(is_meant) {
        match refusal(doors, gateway, listener, route) {
            Some(why) => reasons.push(format!("the listener {} {why}", listener.name)),
            None => listeners.push(listener),
        }
    }
    if listeners.is_empty() && reasons.is_empty() {
        reasons.push(no_such_listener(gateway, parent));
    }
    let (route_name, key) = (name(route), gateway.metadata.key());
    let refused = not_attached(route, format!("the Gateway {key} does not take {route_name}"));
    let perhaps = |why: String| {
        let summary = format!("the Gateway {key} may not take {route_name}: {why}");
        Some(Step { state: State::Unknown, ..not_attached(route, summary) })
    };
    let selects = |listener: &&Listener| listener.allowed_routes.namespaces.from == FromNamespaces::Selector;
    // A controller also refuses the routes of a listener that is itself broken, which has its own cause.
    let is_broken = |it: &&Listener| gateway.listener_condition(it, "ResolvedRefs").is_some_and(|refs| refs.fails());
    let accepted = route.condition(parent, "Accepted").filter(|_| !gateway.metadata.unapplied);
    let objection = match (accepted, &doors.namespaces) {
        _ if listeners.is_empty() => {
            let said = accepted.map(|condition| format!("its controller says: {condition}"));
            let state = if accepted.is_some_and(|it| it.holds()) { State::Unknown } else { State::Failed };
            let step = Step { state, ..refused.details(reasons).details(said) };
            let is_for_its_namespace = |listener: &Listener| {
                refusal(doors, gateway, listener, route)
                    == namespace_refusal(doors, gateway, listener, &route.metadata.namespace)
            };
            let could_move = gateway.spec.listeners.iter().filter(is_meant).any(is_for_its_namespace);
            Some(if could_move { doubt_namespace(doors, route, gateway, step) } else { step })
        }
        _ if listeners.iter().all(is_broken) => None,
        (Some(condition), _) if condition.fails() => {
            listeners.retain(|_| doors.complaint != State::Failed);
            Some(Step { state: doors.complaint, ..refused.details([format!("its controller says: {condition}")]) })
        }
        (Some(condition), _) if condition.holds() => None,
        (_, Err(unread)) if listeners.iter().all(selects) => perhaps(unread.reason.clone()),
        _ if route.metadata.unapplied || gateway.metadata.unapplied || gateway.status.conditions.are_pending() => None,
        _ => perhaps("its controller has not said that it accepts the route as it is now".into()),
    };
    Attachment { route, listeners, objection }
}

pub fn not_attached(route: &HttpRoute, summary: String) -> Step {
    Stage::Route
        .failed(FlowCause::RouteNotAttached, summary)
        .next_command("Read the route's parents and conditions.", describe_command(HTTP_ROUTE, &route.metadata))
        .next("Make its parentRefs and hostnames agree with a listener and its allowedRoutes.")
}

/// Makes the step unknown if the route names no namespace, and may be meant for that of the Gateway.
pub fn doubt_namespace(doors: &Doors, route: &HttpRoute, gateway: &Gateway, step: Step) -> Step {
    let (landed, meant) = (&route.metadata.namespace, &gateway.metadata.namespace);
    match landed != meant && doors.defaulted_routes.contains(&route.metadata.key()) {
        true => misplaced(step, &format!("the route {}", route.metadata.name), landed, meant),
        false => step,
    }
}

/// Whether the route would name this Gateway if it were in the same namespace.
pub fn would_name(route: &HttpRoute, gateway: &Gateway) -> bool {
    parents(route).any(|(_, parent)| parent.namespace.is_none() && parent.name == gateway.metadata.name)
}

/// For a parent that is not among the Gateways. An app's own manifests seldom hold any.
pub fn no_such_gateway(doors: &Doors, route: &HttpRoute, key: &str) -> Step {
    let names = format!("{} names the Gateway {key}", name(route));
    let (namespace, own) = key.split_once('/').unwrap_or_default();
    let would_be_held = !doors.gateways.found.is_empty() && doors.written_namespaces.iter().any(|it| it == namespace);
    match &doors.gateways.unread {
        Some(unread) => Step { summary: format!("{names}, and {}", unread.reason), ..unread.step(Stage::Route) },
        None if !doors.is_live && !would_be_held => {
            Stage::Route.unknown(format!("{names}, which is not among the files")).next("Add its manifest with -f.")
        }
        None => {
            let known = doors.gateways.found.iter().map(|gateway| gateway.metadata.key());
            let hint = did_you_mean(own, known);
            match doors.gateways.found.iter().find(|it| it.metadata.name == own && would_name(route, it)) {
                Some(gateway) if doors.defaulted_routes.contains(&route.metadata.key()) => {
                    doubt_namespace(doors, route, gateway, not_attached(route, format!("{names}, and there is none")))
                }
                _ => not_attached(route, format!("{names}, and there is none{hint}")),
            }
        }
    }
}

fn no_such_listener(gateway: &Gateway, parent: &ObjectRef) -> String {
    let section = parent.section_name.as_ref().map(|name| format!(" named {name}")).unwrap_or_default();
    let port = parent.port.map(|port| format!(" on port {port}")).unwrap_or_default();
    let own = gateway.spec.listeners.iter().map(|listener| format!("{} ({})", listener.name, listener.port));
    format!("it has no listener{section}{port}, only {}", list(own))
}

fn refusal(doors: &Doors, gateway: &Gateway, listener: &Listener, route: &HttpRoute) -> Option<String> {
    let (kinds, hosts) = (&listener.allowed_routes.kinds, &route.spec.hostnames);
    let overlaps =
        |host: &String| match_host(&listener.hostname, host).or(match_host(host, &listener.hostname)).is_some();
    if !listener.speaks_http() {
        Some(format!("speaks {}", listener.protocol))
    } else if !kinds.is_empty() && !kinds.iter().any(|kind| kind.is_of(HTTP_ROUTE)) {
        Some(format!("allows only the kinds {}", list(kinds.iter().flat_map(|kind| &kind.kind))))
    } else if !hosts.is_empty() && !hosts.iter().any(overlaps) {
        Some(format!("serves {}, and the route {}", listener.hostname, list(hosts)))
    } else {
        namespace_refusal(doors, gateway, listener, &route.metadata.namespace)
    }
}

fn namespace_refusal(doors: &Doors, gateway: &Gateway, listener: &Listener, namespace: &str) -> Option<String> {
    let (allowed, own) = (&listener.allowed_routes.namespaces, &gateway.metadata.namespace);
    match (allowed.from, &allowed.selector) {
        (FromNamespaces::All, _) => None,
        (FromNamespaces::Same, _) => (own != namespace).then(|| format!("allows routes only from the namespace {own}")),
        (FromNamespaces::Selector, Some(selector)) => {
            let object = doors.namespaces.as_ref().ok()?.iter().find(|object| object.name == namespace);
            let mut labels = object.map(|object| object.labels.clone()).unwrap_or_default();
            labels.insert(NAMESPACE_NAME.into(), namespace.into());
            (!selector.matches(&labels)).then(|| {
                format!("allows namespaces with {selector}, and {namespace} has {}", selector.differences(&labels))
            })
        }
        (FromNamespaces::Selector | FromNamespaces::None, _) => Some("allows no namespace".into()),
    }
}
