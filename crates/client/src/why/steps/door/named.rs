//! A question about an Ingress, an HTTPRoute or a Gateway by its name, which covers all of its rules.

use nodenet_core::analysis::policy::PortRef;
use nodenet_k8s::kind::{DOORS, GATEWAY, INGRESS, SERVICE};
use nodenet_k8s::{Meta, Service};

use super::doors::Doors;
use super::passage::{Passage, Sample};
use super::request::Port;
use super::walk::Behind;
use super::{controller, entrance, gateway, ingress, other_routes};
use crate::why::cause::FlowCause;
use crate::why::flow::{Context, Stop};
use crate::why::phrases::did_you_mean;
use crate::why::question::{self, Host, Object, To};
use crate::why::report::{Stage, State, Step};
use crate::why::steps::pods::missing_namespace;

pub struct Named {
    doors: Doors,
    object: Object,
    port: Option<PortRef>,
}

impl Named {
    /// `None` if TO is anything else. `ingress/NAME` is also how a Service in the namespace `ingress` is written.
    pub async fn read(context: &Context<'_>, to: &mut To) -> Result<Option<Self>, Stop> {
        let object = match &to.host {
            Host::Object(object) if DOORS.contains(&object.kind) => object.clone(),
            _ => return Ok(None),
        };
        let (source, namespace) = (context.source, object.namespace.clone().unwrap_or_default());
        let named = Self { doors: Doors::read(context, &namespace).await, object, port: to.port.clone() };
        let Object { kind, name, .. } = &named.object;
        if named.exists() {
            let no_listener = || Stop::Usage(format!("the {} {name} has no such listener or port", kind.name));
            return if named.passages().is_empty() { Err(no_listener()) } else { Ok(Some(named)) };
        }
        for namespace in kind.spellings() {
            if let Ok(Some(_)) = source.get::<Service>(&namespace, name).await {
                to.host = Host::Object(Object { namespace: Some(namespace), kind: SERVICE, name: name.clone() });
                return Ok(None);
            }
        }
        if let Some(unread) = named.unread(context).await {
            return Err(unread);
        }
        let hint = did_you_mean(name, source.names(kind, &namespace).await);
        let absent = Stop::Usage(format!("there is no {} {name} in the namespace {namespace}{hint}", kind.name));
        Err(missing_namespace(source, &namespace).await.unwrap_or(absent))
    }

    /// Where the lists have not shown the object, and that is no proof.
    async fn unread(&self, context: &Context<'_>) -> Option<Stop> {
        let Object { kind, name, namespace } = &self.object;
        let read = context.source.get_as::<nodenet_k8s::Named>(kind, namespace.as_deref()?, name).await;
        let unread = match read {
            Ok(found) => self.doors.unread().filter(|_| found.is_some())?.clone(),
            Err(unread) => unread,
        };
        Some(unread.step(Stage::Door).into())
    }

    fn is_it(&self, object: &Meta) -> bool {
        object.name == self.object.name && self.object.namespace.as_ref() == Some(&object.namespace)
    }

    fn exists(&self) -> bool {
        let Doors { ingresses, gateways, routes, .. } = &self.doors;
        match self.object.kind {
            INGRESS => ingresses.found.iter().any(|it| self.is_it(&it.metadata)),
            GATEWAY => gateways.found.iter().any(|it| self.is_it(&it.metadata)),
            _ => routes.found.iter().any(|it| self.is_it(&it.metadata)),
        }
    }

    fn passages(&self) -> Vec<Passage<'_>> {
        let (doors, port) = (&self.doors, self.port.as_ref());
        match self.object.kind {
            INGRESS => {
                let own = doors.ingresses.found.iter().filter(|it| self.is_it(&it.metadata));
                own.filter_map(|it| Some(ingress::whole(it, self.ingress_port(!it.spec.tls.is_empty())?))).collect()
            }
            GATEWAY => {
                let own = doors.gateways.found.iter().filter(|it| self.is_it(&it.metadata));
                own.filter_map(|it| gateway::whole(doors, it, port)).collect()
            }
            _ => {
                let own = doors.routes.found.iter().filter(|it| self.is_it(&it.metadata));
                own.flat_map(|it| gateway::whole_route(doors, it, port)).collect()
            }
        }
    }

    fn ingress_port(&self, has_tls: bool) -> Option<Port> {
        let Some(given) = &self.port else { return Some(Port::usual(has_tls)) };
        [false, true].map(Port::usual).into_iter().find(|port| match given {
            PortRef::Number(number) => *number == port.number,
            PortRef::Name(name) => port.is_named(name),
        })
    }

    /// A URL that it should serve, for the client's own steps and for the probe.
    pub fn sample(&self, context: &Context) -> Option<To> {
        if context.flow.client().is_outside() && !context.args.probe {
            return None;
        }
        self.passages().iter().find_map(|passage| {
            let (door, &Sample { port, host, path }) = (passage.door?, passage.sample.as_ref()?);
            // No certificate is for the address that stands in for a host.
            let host = if host.is_empty() { *door.addresses().first().filter(|_| !port.tls)? } else { host };
            let host = if host.contains(':') { format!("[{host}]") } else { host.into() };
            let outer = controller::service(&self.doors, door).and_then(|it| entrance::service_port(it, port, false));
            let number = outer.map_or(port.number, |outer| outer.port);
            question::to(&format!("{}://{host}:{number}{path}", port.scheme())).ok()
        })
    }

    pub async fn follow(&self, context: &Context<'_>) -> Behind {
        let mut behind = Behind::default();
        for mut passage in self.passages() {
            let is_routed = !passage.backends.is_empty();
            if self.object.kind == GATEWAY
                && let Some(doubt) =
                    other_routes::doubt(context.source, &self.doors, &self.object.name, &[], is_routed).await
            {
                passage.steps.retain(|step| step.stage != Stage::Route || step.state != State::Failed);
                passage.steps.push(doubt);
            }
            behind.walk(context, &self.doors, passage, false).await;
        }
        // Routes are often added only once the listeners work.
        let is_amiss =
            |step: &Step| step.stage == Stage::Listener && matches!(step.state, State::Failed | State::Unknown);
        if self.object.kind == GATEWAY && behind.steps.iter().any(is_amiss) {
            let unused = behind.steps.iter_mut().filter(|step| step.is(&FlowCause::NoRouteMatches));
            unused.for_each(|step| step.state = State::Unknown);
        }
        match context.flow.url.as_ref().filter(|_| context.args.probe) {
            Some(url) => behind.notes.push(format!("the probe requests one rule's path, on {}:{}", url.host, url.port)),
            None if context.args.probe => {
                let step = Stage::Connect.unknown("no rule gives a host and a path to request, so nothing was sent");
                behind.steps.push(step.next("Give a URL as TO."));
            }
            None => {}
        }
        behind
    }
}
